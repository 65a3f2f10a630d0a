//! One node: its pace, its health and what has been learnt of it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use alloy_json_rpc::{Id, Request, RequestPacket, Response, ResponsePacket, ResponsePayload};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::limits::Limits;
use super::transport::Transport;
use super::{Fault, Priority};
use crate::config::ChainConfig;
use crate::domain::{Network, Quantity};
use crate::metrics::METRICS;
use crate::retry;

pub type Call = (&'static str, Value);
pub type Answer = Result<Box<RawValue>, Fault>;

const CALLS_IN_A_POLL: usize = 5;

pub struct Node {
    /// "node 1". Its URL is a secret.
    pub label: String,
    pub network: &'static Network,
    transport: Box<dyn Transport>,
    secrets: Vec<String>,
    timeout: Duration,
    time_per_call: Duration,
    next_id: AtomicU64,
    is_on_our_chain: AtomicBool,
    state: Mutex<State>,
}

pub(super) struct State {
    pub limits: Limits,
    /// When the calls made so far will have been paid for, at the configured rate.
    busy_until: Instant,
    pub resting_until: Instant,
    pub demoted_until: Instant,
    pub failures: u32,
    pub last_fault: Option<Fault>,
}

impl Node {
    pub fn new(number: usize, url: &Url, transport: Box<dyn Transport>, config: &ChainConfig) -> Self {
        let now = Instant::now();
        // Providers repeat parts of the URL in their errors.
        let secrets = url.as_str().split(['/', '?', '&', '=', '@', ':']).filter(|part| part.len() >= 6);
        Self {
            label: format!("node {number}"),
            network: config.network,
            transport,
            secrets: secrets.map(str::to_owned).collect(),
            timeout: config.request_timeout,
            time_per_call: Duration::from_secs(1) / config.requests_per_second,
            next_id: AtomicU64::new(1),
            is_on_our_chain: AtomicBool::new(false),
            state: Mutex::new(State {
                limits: Limits::default(),
                busy_until: now,
                resting_until: now,
                demoted_until: now,
                failures: 0,
                last_fault: None,
            }),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts the other nodes first for a while. Unlike a resting node, it is still used if they fail.
    pub fn demote(&self, span: Duration) {
        self.state().demoted_until = Instant::now() + span;
    }

    /// Starts a piece of work, after making sure that the node is on our chain.
    pub async fn session(&self, priority: Priority) -> Result<Session<'_>, Fault> {
        let session = Session { node: self, priority, calls: AtomicUsize::new(0) };
        if !self.is_on_our_chain.load(Relaxed) {
            let Quantity(found) = session.call("eth_chainId", json!([])).await?;
            if found != self.network.chain_id {
                return Err(Fault::WrongChain { found, wanted: self.network.chain_id });
            }
            self.is_on_our_chain.store(true, Relaxed);
            session.calls.store(0, Relaxed);
        }
        Ok(session)
    }

    fn scrub(&self, fault: Fault) -> Fault {
        let clean = |text: String| {
            let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "…"));
            text.chars().filter(|c| !c.is_control()).take(200).collect()
        };
        match fault {
            Fault::Refused(text) => Fault::Refused(clean(text)),
            Fault::Unreachable(text) => {
                // Whatever answers at that address next may be another node.
                self.is_on_our_chain.store(false, Relaxed);
                Fault::Unreachable(clean(text))
            }
            other => other,
        }
    }
}

/// One piece of work on one node.
pub struct Session<'n> {
    pub node: &'n Node,
    priority: Priority,
    calls: AtomicUsize,
}

impl Session<'_> {
    pub fn calls_made(&self) -> usize {
        self.calls.load(Relaxed)
    }

    /// Asks again after a passing fault. Work of many calls would never finish on a flaky node if each
    /// stumble threw it all away. A fresh poll has nothing to lose, and a large query is better made smaller.
    pub(super) async fn persist<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        may_be_large: bool,
        ask: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut retries = match self.priority {
            _ if self.calls_made() > CALLS_IN_A_POLL => 6,
            Priority::Head => 0,
            Priority::Background | Priority::SecondOpinion => 1,
        };
        loop {
            match ask().await {
                Err(Fault::Behind | Fault::OtherBranch | Fault::Unreachable(_)) if retries > 0 => retries -= 1,
                Err(fault) if fault.may_be_size() && !may_be_large && retries > 0 => retries -= 1,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T, Fault> {
        parse(self.answer((method, params)).await)
    }

    pub(super) async fn answer(&self, call: Call) -> Answer {
        self.batch(&[call], 0).await.remove(0)
    }

    /// One answer for each call. A batch reaches one backend, even behind a load balancer.
    ///
    /// The first `witnesses` calls are headers that vouch for the rest.
    pub(super) async fn batch(&self, calls: &[Call], witnesses: usize) -> Vec<Answer> {
        let mut answers = self.send_together(calls).await;
        // The head soon turns to another node. Other work has more to lose, and can wait.
        let (retries, longest_wait) = if self.priority == Priority::Head { (3, 2) } else { (12, 10) };
        let longest_wait = Duration::from_secs(longest_wait);
        for attempt in 1..=retries {
            let limited: Vec<usize> =
                (0..calls.len()).filter(|&i| matches!(answers[i], Err(Fault::RateLimited { .. }))).collect();
            let Some(&Err(Fault::RateLimited { retry_after })) = limited.first().map(|&i| &answers[i]) else { break };
            let pause = retry_after.unwrap_or_else(|| retry::pause(attempt, Duration::from_millis(250), longest_wait));
            self.node.state().resting_until = Instant::now() + pause;
            if pause > longest_wait {
                break;
            }
            sleep(pause).await;
            // A witness vouches only for the answers that came with it. So it is asked again with the
            // rest, and if it was itself refused, nothing is kept.
            let redo_all = limited[0] < witnesses;
            let again: Vec<usize> =
                (0..calls.len()).filter(|i| redo_all || limited.contains(i) || *i < witnesses).collect();
            let retried = self.send_together(&again.iter().map(|&i| calls[i].clone()).collect::<Vec<_>>()).await;
            for (index, answer) in again.into_iter().zip(retried) {
                let agrees =
                    matches!((&answers[index], &answer), (Ok(first), Ok(second)) if first.get() == second.get());
                let is_vouching = index < witnesses && !redo_all && answer.is_ok();
                answers[index] = if is_vouching && !agrees { Err(Fault::Behind) } else { answer };
            }
        }
        answers
    }

    async fn send_together(&self, calls: &[Call]) -> Vec<Answer> {
        if calls.len() == 1 || self.node.state().limits.takes_batches {
            let answers = self.send(calls).await;
            let refuses_batch =
                |answer: &Answer| matches!(answer, Err(Fault::Refused(text)) if text.to_lowercase().contains("batch"));
            if calls.len() == 1 || !answers.iter().all(refuses_batch) {
                return answers;
            }
            tracing::warn!("{} takes no batches, so its logs cannot be tied to one backend's headers", self.node.label);
            self.node.state().limits.takes_batches = false;
        }
        let mut answers = Vec::new();
        for call in calls {
            answers.extend(self.send(std::slice::from_ref(call)).await);
        }
        answers
    }

    async fn send(&self, calls: &[Call]) -> Vec<Answer> {
        let node = self.node;
        self.wait_for_turn(calls.len()).await;
        self.calls.fetch_add(calls.len(), Relaxed);
        let first_id = node.next_id.fetch_add(calls.len() as u64, Relaxed);
        let mut requests: Vec<_> = (calls.iter().zip(first_id..))
            .map(|((method, params), id)| {
                Request::new(*method, Id::Number(id), params).serialize().expect("a Value serializes")
            })
            .collect();
        let packet = if requests.len() == 1 {
            RequestPacket::Single(requests.remove(0))
        } else {
            RequestPacket::Batch(requests)
        };

        let timer = METRICS.rpc_duration.with_label_values(&[&node.label]).start_timer();
        let outcome = timeout(node.timeout, node.transport.send(packet)).await.unwrap_or_else(|_| {
            node.transport.reset();
            Err(Fault::Timeout)
        });
        timer.observe_duration();

        let answers = match outcome {
            Ok(ResponsePacket::Single(response)) => sort_by_id(vec![response], first_id, calls.len()),
            Ok(ResponsePacket::Batch(responses)) => sort_by_id(responses, first_id, calls.len()),
            Err(fault) => vec![Err(fault); calls.len()],
        };
        (answers.into_iter().zip(calls))
            .map(|(answer, (method, _))| {
                let result = answer.as_ref().map_or_else(Fault::metric_label, |_| "ok");
                METRICS.rpc_requests.with_label_values(&[&node.label, *method, result]).inc();
                answer.map_err(|fault| node.scrub(fault))
            })
            .collect()
    }

    /// The head may run a second ahead of the rate and other work may not, so the head never queues behind it.
    async fn wait_for_turn(&self, calls: usize) {
        let credit = if self.priority == Priority::Head { Duration::from_secs(1) } else { Duration::ZERO };
        loop {
            let turn = {
                let (mut state, now) = (self.node.state(), Instant::now());
                let debt = state.busy_until.saturating_duration_since(now);
                if debt <= credit {
                    state.busy_until = now + debt + self.node.time_per_call * calls as u32;
                    return;
                }
                now + (debt - credit)
            };
            sleep_until(turn).await;
        }
    }
}

/// An error with no id of ours stands for every call that got no answer.
fn sort_by_id(responses: Vec<Response>, first_id: u64, count: usize) -> Vec<Answer> {
    let mut answers: Vec<Option<Answer>> = vec![None; count];
    let mut for_the_rest = Fault::RateLimited { retry_after: None };
    for Response { id, payload } in responses {
        let answer = match payload {
            ResponsePayload::Success(result) => Ok(result),
            ResponsePayload::Failure(error) => Err(Fault::from_error(error.code, &error.message)),
        };
        let index = id.as_number().and_then(|id| usize::try_from(id.checked_sub(first_id)?).ok());
        match (index.and_then(|index| answers.get_mut(index)), answer) {
            (Some(slot), answer) => *slot = Some(answer),
            (None, Err(fault)) => for_the_rest = fault,
            (None, Ok(_)) => for_the_rest = Fault::Unbelievable("an answer to another request".into()),
        }
    }
    answers.into_iter().map(|answer| answer.unwrap_or_else(|| Err(for_the_rest.clone()))).collect()
}

pub(super) fn parse<T: DeserializeOwned>(answer: Answer) -> Result<T, Fault> {
    // The parser's own words would quote the answer, which may repeat the URL.
    serde_json::from_str(answer?.get())
        .map_err(|error| Fault::Unbelievable(format!("malformed at column {}", error.column())))
}
