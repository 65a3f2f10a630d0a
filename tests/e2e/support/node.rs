//! The built-in chain on loopback.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use settlewatch_devchain::{Chain, Tx, USDC};

use super::runtime::Server;

const FIRST_HEAD: u64 = 60_000_000;
const FIRST_HEAD_MS: u64 = 1_795_190_400_000;

pub struct Node {
    chain: Arc<Mutex<Chain>>,
    server: Server,
}

impl Node {
    pub fn start() -> Self {
        Self::serving(Chain::new(FIRST_HEAD, FIRST_HEAD_MS))
    }

    pub fn serving(chain: Chain) -> Self {
        let chain = Arc::new(Mutex::new(chain));
        let served = chain.clone();
        let answer = move |request: &Value| served.lock().unwrap().answer(request);
        Self { chain, server: Server::spawn(|listener| settlewatch_devchain::serve(listener, answer)) }
    }

    /// Another door to the same chain. `gate` sees each request first, and may answer in the node's place.
    pub fn behind(&self, gate: impl Fn(&Value) -> Option<Response> + Send + Sync + 'static) -> Server {
        let (chain, gate) = (self.chain.clone(), Arc::new(gate));
        let handler = post(move |Json(request): Json<Value>| async move {
            gate(&request).unwrap_or_else(|| Json(chain.lock().unwrap().answer(&request)).into_response())
        });
        Server::spawn(|listener| axum::serve(listener, Router::new().fallback(handler)).into_future())
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn chain(&self) -> MutexGuard<'_, Chain> {
        self.chain.lock().unwrap()
    }

    pub fn head(&self) -> u64 {
        self.chain().head()
    }

    /// The head's time, in seconds.
    pub fn now(&self) -> u64 {
        let chain = self.chain();
        chain.time_ms(chain.head()) / 1000
    }

    pub fn pass(&self, seconds: u64) {
        self.chain().mine(seconds * 5);
    }

    /// Mines a transfer of USDC, with a second of blocks on either side, and returns its hash.
    pub fn transfer(&self, from: [u8; 20], to: [u8; 20], units: u128) -> [u8; 32] {
        let mut chain = self.chain();
        let hash = alloy_primitives::keccak256(chain.hash(chain.head())).0;
        chain.mine(5);
        chain.include(Tx::new(hash).transfer(USDC, from, to, units));
        chain.mine(5);
        hash
    }
}

/// The calls in a request, which may be a batch.
pub fn calls(request: &Value) -> &[Value] {
    request.as_array().map_or(std::slice::from_ref(request), Vec::as_slice)
}

/// The blocks that an `eth_getLogs` call asks for by number.
pub fn log_range(call: &Value) -> Option<std::ops::RangeInclusive<u64>> {
    let bound = |name| u64::from_str_radix(call["params"][0].get(name)?.as_str()?.strip_prefix("0x")?, 16).ok();
    Some(bound("fromBlock")?..=bound("toBlock")?)
}
