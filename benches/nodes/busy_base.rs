//! A node for a Base with about twenty USDC transfers a block, which keeps a tally of what it is asked.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use alloy_primitives::keccak256;
use serde_json::{Value, json};
use settlewatch_devchain::{Chain, Tx, USDC};

use crate::support::node::{calls, log_range};
use crate::support::records::{DOLLAR, quantity};
use crate::support::runtime::Server;

pub const FIRST_BLOCK: u64 = 55_600_000;
pub const BLOCKS_A_MINUTE: u64 = 300;
pub const RANGE_LIMIT: u64 = 10_000;
const FIRST_BLOCK_MS: u64 = 1_794_312_000_000;

/// The address of the nth watched wallet. Once a minute, one of the first ten is paid.
pub fn watched(n: u64) -> [u8; 20] {
    keccak256(n.to_be_bytes())[..20].try_into().expect("it has twenty bytes")
}

#[derive(Default)]
pub struct Tally {
    /// Each request of a batch is one call.
    pub calls: BTreeMap<String, u64>,
    /// JSON in both directions, uncompressed.
    pub bytes: u64,
    /// The calls from each request for the latest block until the next.
    pub polls: Vec<u64>,
}

pub struct BusyBase {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Holds only the transfers to watched wallets. The others are made up when an answer needs them.
    chain: Chain,
    running: Option<Clock>,
    tally: Tally,
}

struct Clock {
    since: Instant,
    head_then: u64,
    speed_up: u64,
}

impl BusyBase {
    /// The chain stands still at first.
    pub fn start() -> Self {
        let state = State { chain: Chain::new(FIRST_BLOCK, FIRST_BLOCK_MS), running: None, tally: Tally::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let answer = move |request: &Value| shared.lock().unwrap().answer(request);
        Self { server: Server::spawn(|listener| settlewatch_devchain::serve(listener, answer)), state }
    }

    pub fn mine(&self, blocks: u64) {
        let mut state = self.state();
        let head = state.chain.head() + blocks;
        state.mine_to(head);
    }

    /// From now on it makes five blocks a second, times `speed_up`.
    pub fn run(&self, speed_up: u64) {
        let mut state = self.state();
        state.running = Some(Clock { since: Instant::now(), head_then: state.chain.head(), speed_up });
    }

    pub fn stand_still(&self) {
        self.state().running = None;
    }

    pub fn head(&self) -> u64 {
        self.state().chain.head()
    }

    /// How many transfers to watched wallets there are.
    pub fn watched_transfers(&self) -> usize {
        self.state().chain.transactions().count()
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.state().tally)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn mine_to(&mut self, head: u64) {
        for block in self.chain.head() + 1..=head {
            match watched_transfer(block) {
                Some(tx) => self.chain.include(tx),
                None => self.chain.mine(1),
            }
        }
        // `safe` trails by two to three minutes, and jumps once a minute.
        self.chain.safe_lag = 2 * BLOCKS_A_MINUTE + self.chain.head() % BLOCKS_A_MINUTE;
    }

    fn answer(&mut self, request: &Value) -> Value {
        if let Some(clock) = &self.running {
            self.mine_to(clock.head_then + clock.since.elapsed().as_millis() as u64 * clock.speed_up / 200);
        }
        let is_for_latest = |call: &Value| call["method"] == "eth_getBlockByNumber" && call["params"][0] == "latest";
        if calls(request).iter().any(is_for_latest) {
            self.tally.polls.push(0);
        }
        let mut answers = Vec::new();
        for call in calls(request) {
            *self.tally.calls.entry(call["method"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
            answers.push(self.answer_call(call));
        }
        if let Some(poll) = self.tally.polls.last_mut() {
            *poll += answers.len() as u64;
        }
        let answer = if request.is_array() { answers.into() } else { answers.remove(0) };
        self.tally.bytes += (request.to_string().len() + answer.to_string().len()) as u64;
        answer
    }

    fn answer_call(&self, call: &Value) -> Value {
        let blocks = match call["method"].as_str() {
            Some("eth_getLogs") => {
                let range = log_range(call).expect("logs are asked for by block numbers");
                if range.end().saturating_sub(*range.start()) >= RANGE_LIMIT {
                    let error = json!({"code": -32614, "message": "eth_getLogs is limited to a 10,000 range"});
                    return json!({"jsonrpc": "2.0", "id": call["id"], "error": error});
                }
                let topics = &call["params"][0]["topics"];
                (topics[1].is_null() && topics[2].is_null()).then_some(range)
            }
            Some("eth_getBlockByNumber" | "eth_getBlockReceipts") => {
                let header = self.chain.answer(&json!({"method": "eth_getBlockByNumber", "params": call["params"]}));
                header["result"].get("number").map(quantity).map(|block| block..=block)
            }
            _ => None,
        };
        match blocks {
            Some(blocks) => self.with_everyones_transfers(blocks).answer(call),
            None => self.chain.answer(call),
        }
    }

    /// The same chain, with all of the transfers in `blocks` and no others.
    fn with_everyones_transfers(&self, blocks: RangeInclusive<u64>) -> Chain {
        let head = self.chain.head();
        let mut chain = Chain::new(head, self.chain.time_ms(head));
        chain.safe_lag = self.chain.safe_lag;
        for block in blocks.take_while(|block| *block <= head) {
            watched_transfer(block).into_iter().chain(strangers_transfers(block)).for_each(|tx| chain.place(block, tx));
        }
        chain
    }
}

fn watched_transfer(block: u64) -> Option<Tx> {
    (block > FIRST_BLOCK && block % BLOCKS_A_MINUTE == 7).then(|| {
        let payee = watched(block / BLOCKS_A_MINUTE % 10);
        Tx::new(keccak256(block.to_le_bytes()).0).transfer(USDC, [0xaa; 20], payee, DOLLAR)
    })
}

fn strangers_transfers(block: u64) -> impl Iterator<Item = Tx> {
    let mut random = fastrand::Rng::with_seed(block);
    (0..random.u8(15..=25)).map(move |_| {
        let (mut hash, mut from, mut to) = ([0; 32], [0; 20], [0; 20]);
        [&mut hash[..], &mut from, &mut to].into_iter().for_each(|bytes| random.fill(bytes));
        Tx::new(hash).transfer(USDC, from, to, random.u128(1..1000 * DOLLAR))
    })
}
