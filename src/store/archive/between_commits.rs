//! The engine's reads, on the writer's connection and outside any transaction.

use anyhow::Result;
use settlewatch_core::domain::{
    Address, Amount, Hash, Nomination, Nominator, Order, OrderBook, Refund, RefundBook, Timestamp, Transfer,
    TransferId, Wallet,
};

use super::{FactSeqs, StoredFacts};
use crate::store::{Stored, Writer};

macro_rules! on_own_connection {
    ($($name:ident($($argument:ident: $type:ty),*) -> $found:ty;)*) => {
        impl Writer {$(
            pub async fn $name(&mut self, $($argument: $type),*) -> Result<$found> {
                self.connection().await?.$name($($argument),*).await
            }
        )*}
    };
}

on_own_connection! {
    facts(seqs: &FactSeqs) -> StoredFacts;
    orders_named(ids: &[&str]) -> Vec<(u64, Stored<Order, OrderBook>)>;
    refunds_named(ids: &[&str]) -> Vec<(u64, Stored<Refund, RefundBook>)>;
    order_of_payment(payment_id: &impl ToString) -> Option<String>;
    expired_orders(amount: Amount, most: usize) -> Vec<u64>;
    wallets(addresses: &[Address]) -> Vec<Wallet>;
    nominations(of: &[Nominator]) -> Vec<Nomination>;
    transfers_named(ids: &[TransferId]) -> Vec<(u64, Transfer)>;
    transfer_seqs_in(transactions: &[Hash]) -> Vec<u64>;
    transfer_seqs_between(first: u64, last: u64) -> Vec<u64>;
    transfer_seqs_to(to: Address, since: Timestamp, fits: impl Fn(Amount, Option<Hash>) -> bool) -> Vec<u64>;
    transfers_between(first: u64, last: u64, most: usize) -> Vec<Transfer>;
    transfers_of(address: Address, after: u64, most: usize) -> Vec<Transfer>;
}
