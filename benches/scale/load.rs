//! Load from several connections at once, and the times that it yields.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::daemon::Daemon;
use crate::http::{Client, Door};
use crate::node::Sales;

const WRITERS_PAUSE: Duration = Duration::from_millis(10);

pub struct Load {
    pub door: Door,
    pub connections: usize,
    pub requests: u64,
    /// No request is begun after this long.
    pub longest: Duration,
    /// With a pace, each request is timed from when it was due, so that a queue counts against the server.
    pub per_second: Option<u32>,
}

pub struct Outcome {
    pub times: Times,
    pub took: Duration,
}

impl Load {
    /// `request` is given each number once, in rising order.
    pub fn run(&self, request: impl Fn(&mut Client, u64) -> Result<()> + Sync) -> Result<Outcome> {
        let clients = (0..self.connections).map(|_| Client::connect(&self.door)).collect::<Result<Vec<_>>>()?;
        let (next, began) = (AtomicU64::new(0), Instant::now());
        let work = |mut client: Client| -> Result<Vec<Duration>> {
            let mut times = Vec::new();
            while began.elapsed() < self.longest {
                let number = next.fetch_add(1, Relaxed);
                if number >= self.requests {
                    break;
                }
                let due = self.per_second.map_or_else(Instant::now, |pace| began + Duration::from_secs(number) / pace);
                sleep_until(due);
                request(&mut client, number).inspect_err(|_| next.store(self.requests, Relaxed))?;
                times.push(due.elapsed());
            }
            Ok(times)
        };
        let times = thread::scope(|scope| {
            let threads: Vec<_> = clients.into_iter().map(|client| scope.spawn(|| work(client))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
        })?;
        Ok(Outcome { took: began.elapsed(), times: times.into_iter().flatten().collect() })
    }
}

impl Outcome {
    pub fn per_second(&self) -> f64 {
        self.times.count() as f64 / self.took.as_secs_f64()
    }
}

/// Does the work while another client posts these orders, from the second on. Returns that client's waits too.
pub fn beside_a_writer<T>(daemon: &Daemon, orders: &Sales, work: impl FnOnce() -> Result<T>) -> Result<(T, Times)> {
    let (is_done, mut client) = (AtomicBool::new(false), daemon.client()?);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut times = Vec::new();
            while !is_done.load(Relaxed) {
                let (order, began) = (orders.order(1 + times.len() as u64), Instant::now());
                client.post("/v1/orders", &order)?;
                times.push(began.elapsed());
                thread::sleep(WRITERS_PAUSE);
            }
            anyhow::Ok(Times::from_iter(times))
        });
        let outcome = work();
        is_done.store(true, Relaxed);
        Ok((outcome?, writer.join().unwrap()?))
    })
}

pub fn sleep_until(instant: Instant) {
    thread::sleep(instant.saturating_duration_since(Instant::now()));
}

/// Sorted.
pub struct Times(Vec<Duration>);

impl FromIterator<Duration> for Times {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        Self(times)
    }
}

impl Times {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// In milliseconds, by nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100).max(1);
        self.0.get(rank - 1).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
    }

    pub fn summary(&self) -> String {
        let [median, p99, most] = [50, 99, 100].map(|percent| self.percentile(percent));
        format!("p99 {p99:.1} ms, median {median:.1} ms, most {most:.1} ms, of {}", self.count())
    }
}
