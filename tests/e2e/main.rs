//! End-to-end tests: the real binary, over loopback, against the built-in chain, recorded Base data and anvil.

#[path = "../../src/devchain/mod.rs"]
mod devchain;
#[path = "../../src/simulation/providers/mod.rs"]
mod provider;
mod support;

mod accounting;
mod adoption;
mod alerts;
mod api;
mod api_access;
mod api_limits;
mod cases;
mod channels;
mod check;
mod console;
mod copies;
mod crashes;
mod decisions;
mod demo;
mod deploy;
mod escrow;
mod events;
mod evidence;
mod failover;
mod hops;
mod http_faults;
mod lifecycle;
mod match_api;
mod on_anvil;
mod postgres;
mod prometheus;
mod providers;
mod queue;
mod real_base;
mod refund_cases;
mod repair;
mod settlements;
mod stripe;
mod upgrade;
mod wallets;
mod websocket_faults;
mod x402;
mod x402_package;
