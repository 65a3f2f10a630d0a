//! Reading the chain through nodes that cannot be trusted to answer, or to answer in full. Knows no orders.

mod audit;
mod blocks;
mod contracts;
mod escrow;
mod fault;
mod limits;
mod logs;
mod looks;
mod node;
mod pool;
mod transfers;
mod transport;
mod websocket;

pub use audit::AuditRequest;
pub use blocks::{Anchor, Header, Tips};
pub use fault::Fault;
pub use looks::{LookRequest, Sighting};
pub use node::{Node, Session};
pub use pool::{Pool, Priority};
pub use transfers::{Depth, Found, RangeRequest, Watched};
#[cfg(test)]
pub use transport::Transport;
pub use websocket::wake_on_new_heads;

/// A node's log index is put to the test for blocks older than this, five minutes' worth.
pub const RECENT_BLOCKS: u64 = 1_500;
