//! The real watcher, engine and store against faulty nodes, one step at a time and on a paused clock.

mod busy_history;
mod faults;
mod observed_wallets;
mod on_providers;
mod rig;
mod seeds;
mod stories;
mod truth;
