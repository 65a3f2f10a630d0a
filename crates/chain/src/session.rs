//! One piece of work on one node: its calls, in batches that the node takes and at a pace that it bears.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use alloy_json_rpc::{Id, Request, RequestPacket, Response, ResponsePacket, ResponsePayload};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use settlewatch_core::domain::Hash;
use tokio::time::{Instant, sleep, timeout};

use super::metrics::NODE_METRICS;
use super::{Fault, Method, Node, Priority};

pub type Call = (Method, Value);
pub type Answer = Result<Box<RawValue>, Fault>;

/// Work of more calls than a poll of the head has more to lose by a stumble.
const CALLS_IN_A_POLL: usize = 6;
/// A backend that lacks a block usually has it after about this long.
const TIME_FOR_A_BLOCK: Duration = Duration::from_millis(200);
/// However short the patience, a throttled call is sent this often.
const FEWEST_TRIES: u32 = 6;
/// A rate limit lets its largest batch through after this long.
const TIME_TO_REFILL: Duration = Duration::from_secs(1);

pub struct Session<'n> {
    pub node: &'n Node,
    priority: Priority,
    calls: AtomicUsize,
    is_known_long: AtomicBool,
}

fn is_throttled(answer: &Answer) -> bool {
    matches!(answer, Err(Fault::RateLimited { .. }))
}

fn block_hash(header: &Answer) -> Option<Hash> {
    #[derive(Deserialize)]
    struct Hashed {
        hash: Hash,
    }
    parse::<Hashed>(header.clone()).ok().map(|header| header.hash)
}

impl<'n> Session<'n> {
    pub(super) fn new(node: &'n Node, priority: Priority) -> Self {
        Self { node, priority, calls: AtomicUsize::new(0), is_known_long: AtomicBool::new(false) }
    }

    /// Throttled ones do not count.
    pub fn calls_made(&self) -> usize {
        self.calls.load(Relaxed)
    }

    /// Says that many calls will follow, so that even the first of them are worth some patience.
    pub(super) fn expect_long_work(&self) {
        self.is_known_long.store(true, Relaxed);
    }

    fn is_long(&self) -> bool {
        self.is_known_long.load(Relaxed) || self.calls_made() > CALLS_IN_A_POLL
    }

    /// A fresh poll soon turns to another node. Other work, and a long catch-up, have more to lose.
    fn is_impatient(&self) -> bool {
        self.priority == Priority::Head && !self.is_long()
    }

    /// How long to wait out throttling.
    fn patience(&self) -> Duration {
        Duration::from_secs(if self.is_impatient() { 2 } else { 10 })
    }

    /// A poll is a few calls, each of which counts, so it lets the limit refill. A backfill is thousands, so its pause
    /// grows from nothing, and only by squares: with doubling, the rare long runs of refusals would take most of its time.
    fn pause(&self, tries: u32, gap: Duration) -> Duration {
        let gap = gap.max(Duration::from_millis(1));
        let pause = match self.priority {
            Priority::Head => gap * CALLS_IN_A_POLL as u32 * tries,
            Priority::Background | Priority::SecondOpinion => gap * tries.saturating_sub(4).pow(2),
        };
        pause.min(self.patience() / 4)
    }

    /// Asks again after a passing fault. Work of many calls would never finish on a flaky node if each
    /// stumble threw it all away. A fresh poll has little to lose, and a large query is better made smaller.
    pub(super) async fn persist<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        may_be_large: bool,
        ask: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let retries = match self.priority {
            _ if self.is_long() => 6,
            Priority::Head => 0,
            Priority::Background | Priority::SecondOpinion => 1,
        };
        let mut failures = 0;
        loop {
            match ask().await {
                // The witness may be the newest block of another node, which is a moment ahead.
                Err(Fault::Behind) if failures < retries.max(2) => sleep(TIME_FOR_A_BLOCK * (failures + 1)).await,
                Err(Fault::OtherBranch | Fault::Unreachable(_)) if failures < retries => {}
                Err(fault) if fault.may_be_size() && !may_be_large && failures < retries => {}
                outcome => return outcome,
            }
            failures += 1;
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, method: Method, params: Value) -> Result<T, Fault> {
        parse(self.answer((method, params)).await)
    }

    pub(super) async fn answer(&self, call: Call) -> Answer {
        self.batch(&[call], 0).await.remove(0)
    }

    /// One answer for each call. A batch reaches one backend, even behind a load balancer.
    ///
    /// The first `witnesses` calls are headers that vouch for the rest. A witness vouches only for the answers that
    /// came with it, so it goes along with each part of a batch that is split or sent again.
    pub(super) async fn batch(&self, calls: &[Call], witnesses: usize) -> Vec<Answer> {
        let Some(&(method, _)) = calls.last() else { return Vec::new() };
        if let Some(fault) = self.node.refusal(method) {
            return vec![Err(fault); calls.len()];
        }
        let mut witnesses = if witnesses == calls.len() { 0 } else { witnesses };
        let mut answers: Vec<Answer> = vec![Err(Fault::RateLimited { retry_after: None }); calls.len()];
        let mut pending = Vec::from_iter(witnesses..calls.len());
        let mut throttled: Option<(Instant, u32)> = None;
        let mut whole_refusals = 0;
        while !pending.is_empty() {
            let room = self.node.state().ability(method).room_beside(witnesses);
            if room == 0 {
                pending.splice(..0, 0..std::mem::take(&mut witnesses));
                continue;
            }
            let sent = Vec::from_iter((0..witnesses).chain(pending.iter().copied().take(room)));
            let Some(got) = self.send(method, sent.iter().map(|&index| &calls[index]).collect()).await else { break };
            if self.is_too_large(method, &got) {
                continue;
            }
            let refused = got.iter().filter(|answer| is_throttled(answer)).count();
            whole_refusals = if refused == got.len() { whole_refusals + 1 } else { 0 };
            if throttled.is_none() {
                self.node.state().ability(method).record_first_try(got.len() as u32, refused as u32);
            }
            let waiting = pending.len();
            if !got[..witnesses].iter().any(is_throttled) {
                for (&index, answer) in sent.iter().zip(got).filter(|(_, answer)| !is_throttled(answer)) {
                    let has_changed = index < witnesses
                        && answers[index].is_ok()
                        && answer.is_ok()
                        && block_hash(&answers[index]) != block_hash(&answer);
                    answers[index] = if has_changed { Err(Fault::Behind) } else { answer };
                    pending.retain(|&other| other != index);
                }
                if answers[..witnesses].iter().any(Result::is_err) {
                    break;
                }
            }
            if pending.len() < waiting {
                throttled = None;
                self.node.state().ability(method).burst.accepted(sent.len() as u64);
                continue;
            }
            let (since, tries) = throttled.get_or_insert((Instant::now(), 0));
            *tries += 1;
            if *tries >= FEWEST_TRIES && since.elapsed() > self.patience() {
                break;
            }
            let gap = {
                let mut state = self.node.state();
                let ability = state.ability(method);
                if since.elapsed() > TIME_TO_REFILL && sent.len() > witnesses + 1 {
                    ability.record_stuck_batch(sent.len() as u64, whole_refusals);
                }
                ability.pace.gap()
            };
            let pause = self.pause(*tries, gap);
            if !pause.is_zero() {
                sleep(pause).await;
            }
        }
        answers
    }

    /// Whether the node refused the batch for its size. Either way, its limit is learnt.
    fn is_too_large(&self, method: Method, answers: &[Answer]) -> bool {
        let size = answers.len() as u64;
        let mut state = self.node.state();
        let limit = &mut state.ability(method).batch;
        let is_refused = size > 1 && answers.iter().any(|answer| answer.as_ref().is_err_and(Fault::is_about_the_batch));
        if is_refused {
            limit.refused(size);
        } else if answers.iter().any(Result::is_ok) {
            limit.accepted(size);
        }
        is_refused
    }

    /// Sends one request. `None` if the node has asked for a longer wait than this work can bear.
    async fn send(&self, method: Method, calls: Vec<&Call>) -> Option<Vec<Answer>> {
        let (node, count) = (self.node, calls.len());
        self.wait_for_turn(method, count as u32).await?;
        let first_id = node.next_id.fetch_add(count as u64, Relaxed);
        let mut requests: Vec<_> = (calls.iter().zip(first_id..))
            .map(|((method, params), id)| {
                Request::new(method.name(), Id::Number(id), params).serialize().expect("a Value serializes")
            })
            .collect();
        let packet =
            if count == 1 { RequestPacket::Single(requests.remove(0)) } else { RequestPacket::Batch(requests) };

        let timer = NODE_METRICS.duration.with_label_values(&[&node.label]).start_timer();
        let outcome = timeout(node.timeout, node.transport.send(packet)).await.unwrap_or_else(|_| {
            node.transport.reset();
            Err(Fault::Timeout)
        });
        timer.observe_duration();

        let answers = match outcome {
            Ok(ResponsePacket::Single(response)) => sort_by_id(vec![response], first_id, count),
            Ok(ResponsePacket::Batch(responses)) => sort_by_id(responses, first_id, count),
            Err(fault) => vec![Err(fault); count],
        };
        self.calls.fetch_add(answers.iter().filter(|answer| !is_throttled(answer)).count(), Relaxed);
        let learn = |(answer, (called, _)): (Answer, &Call)| {
            let result = answer.as_ref().map_or_else(Fault::metric_label, |_| "ok");
            NODE_METRICS.requests.with_label_values(&[&node.label, called.name(), result]).inc();
            // One refusal may stand for a whole batch, and then it is not about the witness's method.
            node.learn(if matches!(answer, Err(Fault::Unserved(_))) { method } else { *called }, answer)
        };
        Some(answers.into_iter().zip(calls).map(learn).collect())
    }

    async fn wait_for_turn(&self, method: Method, calls: u32) -> Option<()> {
        let (node, is_urgent) = (self.node, self.priority == Priority::Head);
        let pace = node.state().ability(method).pace;
        if pace.is_slowed() {
            node.method_turns[method as usize].take(pace.gap() * calls, is_urgent.then_some(Duration::ZERO)).await;
        }
        // A poll's few requests go out at once, and the rate is kept on average.
        let lead = (node.time_per_call * CALLS_IN_A_POLL as u32).min(Duration::from_secs(1));
        node.turns.take(node.time_per_call * calls, is_urgent.then_some(lead)).await;
        loop {
            let hold = node.state().held_until.saturating_duration_since(Instant::now());
            if hold.is_zero() || hold > self.patience() {
                return hold.is_zero().then_some(());
            }
            sleep(hold).await;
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
        // Some nodes refuse a whole batch under the id of its first call.
        if let Some(fault) =
            answer.as_ref().err().filter(|fault| fault.is_about_the_batch() || matches!(fault, Fault::Spent(_)))
        {
            for_the_rest = fault.clone();
        }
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
