//! How often a key may call, and an address may fail to sign in. Each refusal says how long to wait.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use governor::clock::{Clock, MonotonicClock};
use governor::middleware::NoOpMiddleware;
use governor::state::keyed::HashMapStateStore;
use governor::{Quota, RateLimiter};
use tokio::time::Instant;

const FAILURE_WINDOW: Duration = Duration::from_secs(60);
const MAX_FAILING_PEERS: usize = 10_000;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each key's requests, by its name. A key may spend a second's worth at once.
pub struct Requests<C: Clock = MonotonicClock>(
    RateLimiter<String, HashMapStateStore<String>, C, NoOpMiddleware<C::Instant>>,
);

impl<C: Clock + Default> Requests<C> {
    pub fn new(per_second: u32) -> Self {
        let quota = Quota::per_second(NonZeroU32::new(per_second).unwrap_or(NonZeroU32::MIN));
        Self(RateLimiter::hashmap_with_clock(quota, C::default()))
    }

    pub fn count(&self, key: &str) -> Result<(), Duration> {
        self.0.check_key(&key.to_owned()).map_err(|refusal| refusal.wait_time_from(self.0.clock().now()))
    }
}

/// Each peer's attempts that have not succeeded, counted in windows that all peers share.
#[derive(Default)]
pub struct SignIns(Mutex<Window>);

#[derive(Default)]
struct Window {
    ends: Option<Instant>,
    by_peer: HashMap<IpAddr, u32>,
}

/// One IPv6 subscriber has a whole /64.
fn subscriber(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl SignIns {
    /// Counts an attempt before it is judged, so that many at once cannot pass the limit.
    pub fn begin(&self, peer: IpAddr, most_failures: u32) -> Result<(), Duration> {
        let (mut window, now, peer) = (lock(&self.0), Instant::now(), subscriber(peer));
        if window.ends.take_if(|ends| *ends <= now).is_some() {
            window.by_peer.clear();
        }
        let left = *window.ends.get_or_insert(now + FAILURE_WINDOW) - now;
        let count = window.by_peer.get(&peer).copied().unwrap_or(0);
        if count >= most_failures || (count == 0 && window.by_peer.len() >= MAX_FAILING_PEERS) {
            return Err(left);
        }
        window.by_peer.insert(peer, count + 1);
        Ok(())
    }

    pub fn succeeded(&self, peer: IpAddr) {
        lock(&self.0).by_peer.entry(subscriber(peer)).and_modify(|count| *count = count.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use governor::clock::FakeRelativeClock;
    use tokio::time::advance;

    use super::*;

    #[test]
    fn a_key_gets_a_seconds_worth_at_once_and_then_its_rate() {
        let requests = Requests::<FakeRelativeClock>::new(10);
        let admitted = |key| (0..100).filter(|_| requests.count(key).is_ok()).count();
        assert_eq!([admitted("billing"), admitted("support")], [10, 10]);
        assert_eq!(requests.count("billing"), Err(Duration::from_millis(100)));
        requests.0.clock().advance(Duration::from_millis(300));
        assert_eq!(admitted("billing"), 3);
        requests.0.clock().advance(Duration::from_secs(60));
        assert_eq!(admitted("billing"), 10);
    }

    #[tokio::test(start_paused = true)]
    async fn one_peers_failures_shut_out_that_peer_for_a_minute() {
        let sign_ins = SignIns::default();
        let begin = |peer: &str| sign_ins.begin(peer.parse().unwrap(), 3);
        (1..=3).for_each(|host| begin(&format!("2001:db8::{host}")).unwrap());
        assert_eq!(begin("2001:db8::4"), Err(FAILURE_WINDOW));
        assert_eq!(begin("2001:db8:0:1::4"), Ok(()));
        advance(FAILURE_WINDOW).await;
        assert_eq!(begin("2001:db8::4"), Ok(()));
    }
}
