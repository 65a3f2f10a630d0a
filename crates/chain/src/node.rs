//! One node or explorer: its health, and what has been learnt of it.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use settlewatch_core::domain::{Network, Quantity};
use tokio::time::Instant;
use url::Url;

use super::ability::{Ability, Service};
use super::limits::Limits;
use super::metrics::NODE_METRICS;
use super::pace::Turns;
use super::survey::Schedule;
use super::transport::Transport;
use super::{Fault, Method, Priority, Session};
use crate::{ChainConfig, retry};

/// The free plans of Etherscan and Blockscout both allow this.
const EXPLORER_CALLS_PER_SECOND: u32 = 3;

pub struct Node {
    /// "node 1" or "index 1". Its URL is a secret.
    pub label: String,
    /// Only of the keyless endpoints that are asked by default.
    pub public_host: Option<String>,
    pub network: &'static Network,
    /// It serves `tokentx`, and nothing else.
    pub(super) is_explorer: bool,
    pub(super) transport: Box<dyn Transport>,
    pub(super) timeout: Duration,
    pub(super) time_per_call: Duration,
    pub(super) next_id: AtomicU64,
    pub(super) turns: Turns,
    pub(super) method_turns: Vec<Turns>,
    pub(super) surveying: tokio::sync::Mutex<()>,
    secrets: Vec<String>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub limits: Limits,
    abilities: Vec<Ability>,
    pub survey: Schedule,
    is_on_our_chain: bool,
    /// It has asked, by `Retry-After`, to be sent nothing before this.
    pub held_until: Instant,
    /// Its words, when to ask again, and how often in a row its allowance has been found spent.
    pub spent: Option<(String, Instant, u32)>,
    resting_until: Instant,
    pub demoted_until: Instant,
    pub failures: u32,
    pub last_fault: Option<Fault>,
}

impl State {
    pub fn ability(&mut self, method: Method) -> &mut Ability {
        &mut self.abilities[method as usize]
    }
}

impl Node {
    pub fn new(number: usize, url: &Url, transport: Box<dyn Transport>, config: &ChainConfig) -> Self {
        let public_host = url.host_str().filter(|_| config.uses_public_nodes).map(str::to_owned);
        Self {
            public_host,
            ..Self::with_rate(format!("node {number}"), url, transport, config, config.requests_per_second)
        }
    }

    pub fn explorer(number: usize, url: &Url, transport: Box<dyn Transport>, config: &ChainConfig) -> Self {
        let rate = config.requests_per_second.min(EXPLORER_CALLS_PER_SECOND);
        Self { is_explorer: true, ..Self::with_rate(format!("index {number}"), url, transport, config, rate) }
    }

    fn with_rate(label: String, url: &Url, transport: Box<dyn Transport>, config: &ChainConfig, rate: u32) -> Self {
        let (now, time_per_call) = (Instant::now(), Duration::from_secs(1) / rate);
        // Providers repeat parts of the URL in their errors, as they were sent or decoded.
        let parts = url.as_str().split(['/', '?', '&', '=', '@', ':']).filter(|part| part.len() >= 6);
        let decoded = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let secrets = parts.flat_map(|part| [part.to_owned(), decoded(part), decoded(part).replace('+', " ")]);
        Self {
            label,
            public_host: None,
            network: config.network,
            is_explorer: false,
            transport,
            timeout: config.request_timeout,
            time_per_call,
            next_id: AtomicU64::new(1),
            turns: Turns::new(),
            method_turns: Method::ALL.iter().map(|_| Turns::new()).collect(),
            surveying: tokio::sync::Mutex::new(()),
            secrets: secrets.collect(),
            state: Mutex::new(State {
                limits: Limits::default(),
                abilities: Method::ALL.iter().map(|_| Ability::new(time_per_call)).collect(),
                survey: Schedule::default(),
                is_on_our_chain: false,
                held_until: now,
                spent: None,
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

    pub(super) fn serves(&self, method: Method) -> bool {
        self.state().ability(method).service == Service::Served
    }

    /// Why it is not worth asking for this method now.
    pub(super) fn refusal(&self, method: Method) -> Option<Fault> {
        self.state().ability(method).refusal().map(|words| Fault::Unserved(format!("{method} ({words})")))
    }

    /// Whether it has lately refused this method for a block no further below the head than this.
    pub(super) fn refuses_depth(&self, method: Method, depth: u64) -> bool {
        self.state().ability(method).refused_depth().is_some_and(|refused| refused <= depth)
    }

    /// The method by which it may list an address's transfers.
    pub(super) fn listing_method(&self) -> Method {
        if self.is_explorer { Method::TokenTx } else { Method::AssetTransfers }
    }

    /// Puts the other nodes first for a while. Unlike a resting node, it is still used if they fail.
    pub fn demote(&self, span: Duration) {
        self.state().demoted_until = Instant::now() + span;
    }

    /// A session, unless the node is resting or its allowance is spent.
    pub async fn open(&self, priority: Priority) -> Result<Session<'_>, Fault> {
        let obstacle = {
            let (state, now) = (self.state(), Instant::now());
            let spent = state.spent.as_ref().filter(|(_, until, _)| *until > now);
            let lasting = state.last_fault.clone().filter(Fault::is_lasting);
            (spent.map(|(words, ..)| Fault::Spent(words.clone())))
                .or_else(|| (state.resting_until > now).then(|| lasting.unwrap_or(Fault::Resting)))
        };
        match obstacle {
            Some(fault) => Err(fault),
            None => self.session(priority).await,
        }
    }

    /// Starts a piece of work, after making sure that the node is on our chain.
    pub async fn session(&self, priority: Priority) -> Result<Session<'_>, Fault> {
        if !self.is_explorer && !self.state().is_on_our_chain {
            let Quantity(found) = Session::new(self, priority).call(Method::ChainId, json!([])).await?;
            if found != self.network.chain_id {
                return Err(Fault::WrongChain { found, wanted: self.network.chain_id });
            }
            self.state().is_on_our_chain = true;
        }
        Ok(Session::new(self, priority))
    }

    /// Records how the node did at the head. Only that decides its health, so a backfill's trouble never stops the head.
    pub fn report(&self, outcome: Result<(), &Fault>) {
        let mut state = self.state();
        let now = Instant::now();
        match outcome {
            Ok(()) => {
                let is_routine = |fault: &Fault| matches!(fault, Fault::Behind | Fault::RateLimited { .. });
                if state.last_fault.take().is_some_and(|fault| !is_routine(&fault)) {
                    tracing::info!("{} is answering again", self.label);
                    if state.survey.fault.take().is_some() {
                        state.survey.doubt();
                    }
                }
                state.failures = 0;
            }
            Err(Fault::Resting) => return,
            Err(Fault::WrongChain { .. }) if state.resting_until > now => return,
            // The first is ordinary behind a load balancer, and the second has slowed the pace already.
            Err(fault @ (Fault::Behind | Fault::RateLimited { .. })) => state.last_fault = Some(fault.clone()),
            Err(fault @ Fault::Spent(_)) => {
                state.failures += 1;
                state.last_fault = Some(fault.clone());
            }
            Err(fault) => {
                if state.last_fault.as_ref() != Some(fault) {
                    tracing::warn!("{} {fault}", self.label);
                }
                state.failures += 1;
                let pause = retry::pause(state.failures, Duration::from_millis(250), Duration::from_secs(30));
                state.resting_until = state.resting_until.max(now + pause);
                state.last_fault = Some(fault.clone());
            }
        }
        NODE_METRICS.up.with_label_values(&[&self.label]).set(i64::from(state.failures == 0));
    }

    /// Takes note of what one answer says of the node, and returns it free of secrets.
    pub(super) fn learn<T>(&self, method: Method, answer: Result<T, Fault>) -> Result<T, Fault> {
        let clean = |text: String| -> String {
            let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "…"));
            text.trim_end_matches('.').chars().filter(|c| !c.is_control()).take(200).collect()
        };
        let (mut state, now) = (self.state(), Instant::now());
        state.ability(method).calls += 1;
        let fault = match answer {
            Ok(answer) => {
                state.ability(method).record_answer();
                // Some plans answer `eth_chainId` for nothing.
                state.spent.take_if(|_| method != Method::ChainId);
                return Ok(answer);
            }
            Err(fault) => fault,
        };
        Err(match fault {
            Fault::Refused(text) => Fault::Refused(clean(text)),
            Fault::Unreachable(text) => {
                // Whatever answers at that address next may be another node.
                state.is_on_our_chain = false;
                Fault::Unreachable(clean(text))
            }
            Fault::RateLimited { retry_after } => {
                state.ability(method).throttled += 1;
                state.held_until = state.held_until.max(now + retry_after.unwrap_or_default());
                fault
            }
            Fault::Unserved(text) => {
                let words = clean(text);
                let fault = Fault::Unserved(format!("{method} ({words})"));
                state.ability(method).record_refusal(words);
                fault
            }
            Fault::Spent(text) => {
                let words = clean(text);
                if state.spent.is_none() {
                    tracing::warn!("{} has spent its plan's allowance: {words}", self.label);
                }
                if state.spent.as_ref().is_none_or(|(_, until, _)| *until <= now) {
                    let times = state.spent.as_ref().map_or(0, |(.., times)| *times) + 1;
                    let pause = retry::pause(times, Duration::from_secs(30), Duration::from_secs(900));
                    state.spent = Some((words.clone(), now + pause, times));
                }
                Fault::Spent(words)
            }
            other => other,
        })
    }
}
