//! The x402 protocol's objects as records, and a buyer's question about its caps.

pub mod limits;
mod links;
mod merge;
mod payment;
mod report;
mod wire;

pub use merge::merge;
pub use report::PaymentReport;
