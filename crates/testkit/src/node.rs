//! A node that misbehaves in the ways that real ones do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use alloy_json_rpc::{RequestPacket, ResponsePacket};
use futures_util::future::BoxFuture;
use reqwest::StatusCode;
use serde_json::{Value, json};
use settlewatch_chain::transport::{Reply, Transport};
use settlewatch_chain::{Fault, explorer};
use settlewatch_core::domain::Hash;
use settlewatch_core::testing::hash;
use settlewatch_devchain::Chain;
use tokio::time::Instant;

use super::providers::profiles::{Profile, UNLIMITED};
use super::providers::{Backend, Provider, number};

/// An index loses old blocks, not those of the last minutes.
const BLOCKS_ALWAYS_INDEXED: u64 = 1_600;

/// Numbers named `…_percent` are the share of requests that a fault strikes.
#[derive(Clone, Debug, Default)]
pub struct Quirks {
    /// The provider whose limits it has, on top of these faults.
    pub profile: Option<Profile>,
    /// Its logs and its index of transfers lack a block for this many seconds after its header is served.
    pub index_lag_seconds: u64,
    /// A backend behind the balancer is this far behind.
    pub lag_blocks: u64,
    pub lag_percent: u8,
    /// Only requests that ask for logs reach that backend.
    pub lags_for_logs_only: bool,
    /// It refuses a range past its head, where others give what they have.
    pub refuses_past_head: bool,
    pub old_branch_percent: u8,
    pub tip_without_logs_percent: u8,
    pub index_broken_before: u64,
    pub pruned_before: u64,
    pub state_blocks: Option<u64>,
    pub most_blocks: Option<u64>,
    pub most_addresses: Option<usize>,
    pub most_results: Option<usize>,
    /// How it says that a query is too large. `None` is a timeout of the whole request.
    pub too_large: Option<&'static str>,
    pub cuts_at: Option<usize>,
    pub cut_keeps_newest: bool,
    /// Logs come twice, along with removed ones and some that nobody asked for.
    pub pads_logs: bool,
    pub receipts_count_logs_from: u64,
    pub zero_hash_percent: u8,
    /// Its index still holds the logs of blocks that a reorg removed.
    pub keeps_orphaned_logs: bool,
    pub head_stuck_at: Option<u64>,
    pub safe_stuck_at_zero: bool,
    pub safe_jitter_blocks: u64,
    pub rate_limit_percent: u8,
    /// Single calls are throttled, with no word of how long to wait.
    pub throttled_calls_percent: u8,
    /// Whole requests are.
    pub throttled_requests_percent: u8,
    /// Later calls in a batch are refused as over the rate.
    pub calls_per_batch: Option<usize>,
    pub outage_percent: u8,
    pub refuses_batches: bool,
    pub refuses_block_receipts: bool,
    pub refuses_all_receipts: bool,
    pub other_chain: bool,
    /// From this block on, every balance is a unit lower than the transfers give.
    pub balances_drop_at: Option<u64>,
}

pub struct World {
    pub chain: Chain,
    /// The chain as it was before the last reorg.
    pub old_branch: Option<Chain>,
    pub quirks: Vec<Quirks>,
    /// Whether every block has some other contract's log, as on Base.
    pub is_busy: bool,
    pub random: fastrand::Rng,
    /// Each call: the node's index, the method and the parameters.
    pub calls: Vec<(usize, String, Value)>,
    /// By the node's index, for those that have a profile.
    pub providers: BTreeMap<usize, Provider>,
    began: Instant,
    /// Each head with its hash, and when a request first found the chain there.
    heads_seen: Vec<(u64, [u8; 32], Instant)>,
}

pub struct FaultyNode {
    pub index: usize,
    pub world: Arc<Mutex<World>>,
}

impl Transport for FaultyNode {
    fn send(&self, packet: RequestPacket) -> BoxFuture<'_, Result<ResponsePacket, Fault>> {
        let mut world = self.world.lock().unwrap();
        let reply = |(status, body): (u16, Value)| Reply {
            status: StatusCode::from_u16(status).unwrap(),
            retry_after: None,
            body: body.to_string().into(),
        };
        let answer = match world.quirks[self.index].is_explorer() {
            true => {
                let request = &packet.requests()[0];
                let url = explorer::url_for(&"http://127.0.0.1/api?apikey=k".parse().unwrap(), request);
                world
                    .answer(
                        self.index,
                        &json!({"method": "tokentx", "params": url.query_pairs().collect::<BTreeMap<_, _>>()}),
                    )
                    .and_then(|answer| explorer::read(request, reply(answer)))
            }
            false => world.answer(self.index, &json!(packet)).and_then(|answer| reply(answer).packet()),
        };
        Box::pin(async move { answer })
    }
}

impl Quirks {
    pub fn of(profile: Profile) -> Self {
        Self { profile: Some(profile), ..Self::default() }
    }

    pub fn is_explorer(&self) -> bool {
        self.profile.is_some_and(|profile| profile.is_explorer)
    }
}

fn error(id: &Value, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

impl World {
    pub fn new(seed: u64, chain: Chain, quirks: Vec<Quirks>) -> Self {
        let (random, began) = (fastrand::Rng::with_seed(seed), Instant::now());
        let (calls, providers, heads_seen) = Default::default();
        Self { chain, old_branch: None, quirks, is_busy: true, random, calls, providers, began, heads_seen }
    }

    /// The newest block that an index with this lag has. It catches up in time, even if the chain stands still, and
    /// never loses a block that it has had.
    fn indexed(&self, lag_seconds: u64) -> u64 {
        let (lag, mut indexed) = (Duration::from_secs(lag_seconds), 0);
        let is_on_chain = |&&(head, hash, _): &&_| head <= self.chain.head() && self.chain.hash(head) == hash;
        for (head, _, seen_at) in self.heads_seen.iter().rev().filter(is_on_chain) {
            let behind = lag.saturating_sub(seen_at.elapsed());
            indexed = indexed.max(head - behind.as_millis().div_ceil(200) as u64);
            if behind.is_zero() {
                break;
            }
        }
        indexed
    }

    fn strikes(&mut self, percent: u8) -> bool {
        percent > 0 && self.random.u8(..100) < percent
    }

    fn answer(&mut self, node: usize, packet: &Value) -> Result<(u16, Value), Fault> {
        let (head, hash) = (self.chain.head(), self.chain.hash(self.chain.head()));
        if self.heads_seen.last().is_none_or(|&(_, seen, _)| seen != hash) {
            self.heads_seen.push((head, hash, Instant::now()));
        }
        let quirks = self.quirks[node].clone();
        let calls = packet.as_array().map_or(std::slice::from_ref(packet), Vec::as_slice);
        self.calls.extend(
            calls.iter().map(|call| (node, call["method"].as_str().unwrap().to_owned(), call["params"].clone())),
        );
        if self.strikes(quirks.outage_percent) {
            let faults = [Fault::Unreachable("down".into()), Fault::Refused("HTTP 502".into()), Fault::Timeout];
            return Err(self.random.choice(faults).unwrap());
        }
        if self.strikes(quirks.rate_limit_percent / 2) {
            return Err(Fault::RateLimited { retry_after: Some(Duration::from_secs(self.random.u64(1..5))) });
        }
        if self.strikes(quirks.throttled_requests_percent) {
            return Ok((429, error(&Value::Null, -32016, "over rate limit")));
        }
        if quirks.refuses_batches && packet.is_array() {
            return Ok((200, error(&Value::Null, -32600, "batch requests are not supported")));
        }

        let chain = self.backend(&quirks, calls.iter().any(|call| call["method"] == "eth_getLogs"));
        let backend =
            Backend { chain: &chain, indexed: self.indexed(quirks.index_lag_seconds), now: self.began.elapsed() };
        let mut provider = self.providers.remove(&node).unwrap_or(Provider::new(UNLIMITED));
        provider.profile = quirks.profile.unwrap_or(UNLIMITED);
        let mut place = 0;
        let answer_call = |call: &Value| {
            place += 1;
            let is_throttled = self.strikes(quirks.rate_limit_percent / 2)
                || self.strikes(quirks.throttled_calls_percent)
                || quirks.calls_per_batch.is_some_and(|most| place > most);
            if is_throttled {
                Ok(error(&call["id"], -32016, "over rate limit"))
            } else {
                self.answer_call(&quirks, backend, call)
            }
        };
        let mut reply = match quirks.is_explorer() {
            true => Ok(provider.explore(backend, &serde_json::from_value(packet["params"].clone()).unwrap())),
            false => provider.answer(backend, packet, answer_call),
        };
        self.providers.insert(node, provider);
        if let Ok((_, Value::Array(answers))) = &mut reply {
            self.random.shuffle(answers);
        }
        reply
    }

    /// The chain as the backend that gets this request sees it.
    fn backend(&mut self, quirks: &Quirks, asks_for_logs: bool) -> Chain {
        let is_on_old_branch = self.strikes(quirks.old_branch_percent);
        let mut chain = self.old_branch.as_ref().filter(|_| is_on_old_branch).unwrap_or(&self.chain).clone();
        let lags = self.strikes(quirks.lag_percent) && (asks_for_logs || !quirks.lags_for_logs_only);
        let behind = quirks
            .head_stuck_at
            .map_or(if lags { quirks.lag_blocks } else { 0 }, |stuck| chain.head().saturating_sub(stuck));
        if behind > 0 {
            chain.reorg(behind);
        }
        chain.safe_lag = if quirks.safe_stuck_at_zero {
            chain.head()
        } else {
            chain.safe_lag + self.random.u64(..=quirks.safe_jitter_blocks)
        };
        chain
    }

    fn answer_call(&mut self, quirks: &Quirks, backend: Backend<'_>, call: &Value) -> Result<Value, Fault> {
        let (id, params, chain) = (&call["id"], &call["params"], backend.chain);
        let mut answer = chain.answer(call);
        match call["method"].as_str().unwrap() {
            "eth_getLogs" => return self.answer_logs(quirks, backend, call, answer),
            "eth_chainId" if quirks.other_chain => answer["result"] = json!("0x1"),
            "eth_call" if quirks.state_blocks.is_some_and(|kept| number(&params[1]).unwrap() + kept < chain.head()) => {
                return Ok(error(id, -32000, "missing trie node"));
            }
            "eth_call" if quirks.balances_drop_at.is_some_and(|block| number(&params[1]) >= Some(block)) => {
                let balance = answer["result"].as_str().and_then(settlewatch_core::domain::amount_in_word);
                balance
                    .into_iter()
                    .for_each(|balance| answer["result"] = json!(format!("{:#066x}", balance.units() - 1)));
            }
            "eth_getBlockReceipts" if number(&params[0]).unwrap() < quirks.pruned_before => {
                return Ok(error(id, 4444, "pruned history unavailable"));
            }
            "eth_getBlockReceipts" | "eth_getTransactionReceipt" if quirks.refuses_all_receipts => {
                return Ok(error(id, -32000, "backend response too large"));
            }
            "eth_getBlockReceipts" if quirks.refuses_block_receipts => {
                return Ok(error(id, -32601, "the method eth_getBlockReceipts does not exist/is not available"));
            }
            "eth_getBlockByNumber" if self.is_busy => {
                answer
                    .pointer_mut("/result/logsBloom")
                    .into_iter()
                    .for_each(|bloom| *bloom = json!(format!("{}f", &bloom.as_str().unwrap()[..513])));
            }
            "eth_getTransactionReceipt" => {
                for log in answer.pointer_mut("/result/logs").and_then(Value::as_array_mut).into_iter().flatten() {
                    log["logIndex"] =
                        json!(format!("{:#x}", number(&log["logIndex"]).unwrap() + quirks.receipts_count_logs_from));
                }
            }
            _ => {}
        }
        // Every transaction here is a deposit, the kind that plain Ethereum types refuse.
        let receipts = match answer.get_mut("result") {
            Some(Value::Array(receipts)) => &mut receipts[..],
            Some(receipt) => std::slice::from_mut(receipt),
            None => &mut [],
        };
        receipts
            .iter_mut()
            .filter(|receipt| receipt["logs"].is_array())
            .for_each(|receipt| receipt["type"] = json!("0x7e"));
        Ok(answer)
    }

    fn answer_logs(
        &mut self,
        quirks: &Quirks,
        backend: Backend<'_>,
        call: &Value,
        mut answer: Value,
    ) -> Result<Value, Fault> {
        let (id, filter, chain) = (&call["id"], &call["params"][0], backend.chain);
        let (first, last) = (number(&filter["fromBlock"]).unwrap(), number(&filter["toBlock"]).unwrap());
        if first < quirks.pruned_before {
            return Ok(error(id, 4444, "pruned history unavailable"));
        }
        if quirks.refuses_past_head && last > chain.head() {
            return Ok(error(id, -32602, "block range extends beyond current head block"));
        }
        let mut logs = answer["result"].as_array().cloned().unwrap_or_default();
        let addresses =
            filter["topics"].as_array().and_then(|topics| topics[1..].last()?.as_array()).map_or(0, Vec::len);
        if quirks.most_blocks.is_some_and(|most| last - first >= most)
            || quirks.most_addresses.is_some_and(|most| addresses > most)
            || quirks.most_results.is_some_and(|most| logs.len() > most)
        {
            return quirks.too_large.map(|words| error(id, -32000, words)).ok_or(Fault::Timeout);
        }

        if filter["address"].is_null() && self.is_busy {
            logs.push(json!({"blockNumber": filter["fromBlock"]}));
        }
        if let Some(old) = self.old_branch.as_ref().filter(|_| quirks.keeps_orphaned_logs) {
            let is_orphan =
                |log: &Value| log["blockHash"] != json!(Hash(chain.hash(number(&log["blockNumber"]).unwrap())));
            logs.extend(
                old.answer(call)["result"].as_array().into_iter().flatten().filter(|log| is_orphan(log)).cloned(),
            );
        }
        let broken_before = quirks.index_broken_before.min(chain.head() - BLOCKS_ALWAYS_INDEXED);
        let hidden_tip = self.strikes(quirks.tip_without_logs_percent).then(|| chain.head());
        logs.retain(|log| {
            number(&log["blockNumber"])
                .is_some_and(|block| (broken_before..=backend.indexed).contains(&block) && Some(block) != hidden_tip)
        });
        if self.strikes(quirks.zero_hash_percent) {
            logs.iter_mut().for_each(|log| log["blockHash"] = json!(Hash::default()));
        }
        if let Some(model) = logs.last().filter(|log| quirks.pads_logs && log["topics"].is_array()).cloned() {
            let variant = |field: &str, value: Value| {
                let mut log = model.clone();
                (log["transactionHash"], log[field]) = (json!(hash(field)), value);
                log
            };
            logs.extend([
                variant("removed", json!(true)),
                variant("blockNumber", json!(format!("{:#x}", first.saturating_sub(5)))),
                model.clone(),
            ]);
        }
        if let Some(most) = quirks.cuts_at.filter(|&most| logs.len() > most) {
            logs = if quirks.cut_keeps_newest { logs.split_off(logs.len() - most) } else { logs[..most].to_vec() };
        }
        answer["result"] = logs.into();
        Ok(answer)
    }
}
