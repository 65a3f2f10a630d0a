//! What each customer paid, was refunded, is owed and lost, for any period.
//!
//! No query sums a million orders by customer in the time that a page may take. So each order's figures are kept in
//! memory, from the first question on, and the event log says which orders to read again.

mod figures;
mod ledger;
mod roster;
mod summary;

use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

use crate::store::Store;
pub use ledger::Ledger;
pub use summary::{Customer, CustomerQuery, CustomerSort, CustomersTotal};

#[derive(Default)]
pub struct Customers(Mutex<Ledger>);

impl Customers {
    /// The ledger as of now. The caller must hold no connection, since whoever has the ledger may be waiting for one.
    pub async fn read(&self, store: &Store) -> Result<MutexGuard<'_, Ledger>> {
        let mut ledger = self.0.lock().await;
        ledger.catch_up(&mut store.reader().await?).await?;
        Ok(ledger)
    }
}
