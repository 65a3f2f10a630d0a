//! A loopback node with Base-like traffic, which costs little enough not to be the limit.

mod chain;
mod objects;
mod rpc;
mod sales;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use crate::http::Server;
use chain::Chain;
pub use chain::{BLOCK_TIME, BLOCKS_A_DAY, PRESENT, Party, SHOP, SLOTS_PER_BLOCK, Transfer, time_of};
pub use objects::Event;
pub use sales::{CENT, Refunds, Sales, tokens};

pub struct Node {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Clone)]
struct State {
    chain: Chain,
    is_down: bool,
}

impl Node {
    /// The chain stands still at `head`. Port 0 is any free one.
    pub fn start(port: u16, sales: &[Sales], head: u64) -> Result<Self> {
        let chain = Chain { sales: sales.to_vec(), base: head, running_since: None, checkpoints: Arc::default() };
        let state = Arc::new(Mutex::new(State { chain, is_down: false }));
        let shared = state.clone();
        let server = Server::start(port, move |body: Bytes| {
            let State { chain, is_down } = shared.lock().unwrap().clone();
            match serde_json::from_slice(&body) {
                _ if is_down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                Ok(request) => ([(header::CONTENT_TYPE, "application/json")], chain.answer(&request)).into_response(),
                Err(_) => StatusCode::BAD_REQUEST.into_response(),
            }
        })?;
        Ok(Self { server, state })
    }

    pub fn set_down(&self, is_down: bool) {
        self.state().is_down = is_down;
    }

    /// They must lie after the head, in slots that no other sales have.
    pub fn add(&self, sales: Sales) {
        self.state().chain.sales.push(sales);
    }

    pub fn head(&self) -> u64 {
        self.state().chain.head()
    }

    /// Moves the head on to `block`, where it stands still.
    pub fn jump_to(&self, block: u64) {
        let chain = &mut self.state().chain;
        (chain.base, chain.running_since) = (block.max(chain.head()), None);
    }

    /// Makes five blocks a second, the first of them one `BLOCK_TIME` after the instant returned.
    pub fn run(&self) -> Instant {
        let (chain, now) = (&mut self.state().chain, Instant::now());
        (chain.base, chain.running_since) = (chain.head(), Some(now));
        now
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
