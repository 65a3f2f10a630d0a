//! What exports and reports read, imports on their way to the daemon, and closed months.

mod chunks;
mod customers;
mod imports;
mod months;
mod payments;
mod scans;

pub use payments::{PaymentChanges, PaymentRole, PaymentTotal, name_key};
pub use scans::{Scan, Table};
