//! A provider in front of the built-in chain: its limits, its prices and its index.
//!
//! It names nothing in the crate but the chain, so that the end-to-end tests and the benchmarks can include it by path.

mod index;
pub mod profiles;
pub mod real_week;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use settlewatch_devchain::Chain;

use profiles::{ARCHIVE_ONLY, Profile, Refusal};

/// An HTTP status, and a body.
pub type Reply = (u16, Value);

pub struct Provider {
    pub profile: Profile,
    /// The plan's units that have been spent.
    pub units: u64,
    /// The calls that were not refused for a rate or an allowance.
    pub calls: u64,
    /// In millionths of a unit, at the time beside it.
    saved_up: Option<(u64, Duration)>,
}

/// The chain as a provider has it at one moment.
#[derive(Clone, Copy)]
pub struct Backend<'c> {
    pub chain: &'c Chain,
    /// The newest block in its index of transfers.
    pub indexed: u64,
    /// The time, since any fixed moment.
    pub now: Duration,
}

pub fn number(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}

fn error(id: &Value, (_, code, words): Refusal) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": words}})
}

impl Provider {
    pub fn new(profile: Profile) -> Self {
        Self { profile, units: 0, calls: 0, saved_up: None }
    }

    /// Answers a JSON-RPC request or batch. `node` answers the calls that the provider lets through.
    pub fn answer<E>(
        &mut self,
        backend: Backend<'_>,
        request: &Value,
        mut node: impl FnMut(&Value) -> Result<Value, E>,
    ) -> Result<Reply, E> {
        let calls = request.as_array().map_or(std::slice::from_ref(request), Vec::as_slice);
        let methods = calls.iter().map(|call| call["method"].as_str().unwrap_or_default());
        let whole = |refusal: Refusal| Ok((refusal.0, error(&request["id"], refusal)));
        if let Some((_, refusal)) = self.profile.batch.filter(|&(most, _)| calls.len() > most) {
            return whole(refusal);
        }
        if request.is_array() && methods.clone().any(|method| method == "alchemy_getAssetTransfers") {
            return whole((400, -32600, "this method cannot be sent with others"));
        }
        if let Err(refusal) = self.charge(methods.map(self.profile.price).sum(), backend.now) {
            return whole(refusal);
        }
        self.calls += calls.len() as u64;
        let mut answers = Vec::new();
        for call in calls {
            answers.push(match self.refusal(backend.chain, call) {
                Some(refusal) if !request.is_array() || refusal.0 == 429 => return whole(refusal),
                Some(refusal) => error(&call["id"], refusal),
                None if self.profile.has_asset_transfers && call["method"] == "alchemy_getAssetTransfers" => {
                    json!({"jsonrpc": "2.0", "id": call["id"], "result": index::asset_transfers(backend, &call["params"][0])})
                }
                None => node(call)?,
            });
        }
        Ok((200, if request.is_array() { answers.into() } else { answers.remove(0) }))
    }

    /// Answers an Etherscan-style GET.
    pub fn explore(&mut self, backend: Backend<'_>, query: &HashMap<String, String>) -> Reply {
        if let Err((status, _, words)) = self.charge((self.profile.price)("tokentx"), backend.now) {
            return (status, json!({"error": words}));
        }
        self.calls += 1;
        (200, index::tokentx(backend, query))
    }

    /// A request that is refused here costs nothing.
    fn charge(&mut self, units: u64, now: Duration) -> Result<(), Refusal> {
        if let Some((_, refusal)) = self.profile.allowance.filter(|&(most, _)| self.units + units > most) {
            return Err(refusal);
        }
        if let Some((per_second, most, refusal)) = self.profile.rate {
            let refilled = |(saved, then): (u64, Duration)| saved + per_second * (now - then).as_micros() as u64;
            let saved = self.saved_up.map_or(u64::MAX, refilled).min(most * 1_000_000);
            self.saved_up = Some((saved.checked_sub(units * 1_000_000).ok_or(refusal)?, now));
        }
        self.units += units;
        Ok(())
    }

    fn refusal(&self, chain: &Chain, call: &Value) -> Option<Refusal> {
        let Profile { log_blocks, state_blocks, keeps_no_history, .. } = self.profile;
        let is_old =
            |block: &Value| number(block).zip(state_blocks).is_some_and(|(block, kept)| block + kept < chain.head());
        let params = &call["params"];
        let is_archive = match call["method"].as_str()? {
            "eth_call" | "eth_getCode" => is_old(&params[1]),
            "eth_getBlockReceipts" => keeps_no_history && is_old(&params[0]),
            "eth_getTransactionReceipt" => keeps_no_history && is_old(&chain.answer(call)["result"]["blockNumber"]),
            "eth_getLogs" if keeps_no_history && is_old(&params[0]["fromBlock"]) => true,
            "eth_getLogs" => {
                let blocks = (number(&params[0]["toBlock"])? + 1).saturating_sub(number(&params[0]["fromBlock"])?);
                return log_blocks.filter(|&(most, _)| blocks > most).map(|(_, refusal)| refusal);
            }
            _ => false,
        };
        is_archive.then_some(ARCHIVE_ONLY)
    }
}
