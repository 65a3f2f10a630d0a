//! End-to-end tests: the real binary, over loopback, against the built-in chain, recorded Base data and anvil.

#[path = "../../src/devchain/mod.rs"]
mod devchain;
mod support;

mod alerts;
mod api;
mod api_access;
mod cases;
mod check;
mod crashes;
mod decisions;
mod demo;
mod events;
mod http_faults;
mod lifecycle;
mod match_api;
mod on_anvil;
mod prometheus;
mod real_base;
mod repair;
mod websocket_faults;
