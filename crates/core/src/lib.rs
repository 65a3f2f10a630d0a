//! The rules of settlewatch: money, records, matching, wallet health and payment rails.
//!
//! Every function here is pure. The crate has no I/O and no clock, which its dependencies and `clippy.toml` enforce.

#[macro_use]
pub mod domain;

pub mod escrow;
pub mod health;
pub mod matching;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod x402;
