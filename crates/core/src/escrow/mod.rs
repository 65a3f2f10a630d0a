//! Payments that pass through an `AuthCaptureEscrow`: its events, the transfers that each causes, and their sum.
//! Also the events of `batch-settlement` channels, which are read with them. No I/O.

pub mod channels;
mod events;
mod legs;
mod payment;

pub use events::{CONTRACTS, Event, SIGNATURES};
pub use legs::legs;
pub use payment::book;
