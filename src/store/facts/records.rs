//! Records by their numbers and names.

use anyhow::Result;
use settlewatch_core::domain::{
    Address, Amount, Nomination, Nominator, Order, OrderBook, Refund, RefundBook, Transfer, Wallet,
};

use super::{integers, jsons, texts};
use crate::store::format::books::{self, Booked};
use crate::store::index::Fact;
use crate::store::sql::{Connection, FromRow, Json, Value, query};
use crate::store::{Ruling, Stored};

#[derive(Default)]
pub struct FactSeqs {
    pub orders: Vec<u64>,
    pub refunds: Vec<u64>,
    pub transfers: Vec<u64>,
    pub rulings: Vec<u64>,
}

impl FromIterator<Fact> for FactSeqs {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        let (mut seqs, mut facts) = (Self::default(), Vec::from_iter(facts));
        facts.sort_unstable();
        facts.dedup();
        for fact in facts {
            match fact {
                Fact::Order(seq) => seqs.orders.push(seq),
                Fact::Refund(seq) => seqs.refunds.push(seq),
                Fact::Transfer(seq) => seqs.transfers.push(seq),
                Fact::Ruling(seq) => seqs.rulings.push(seq),
            }
        }
        seqs
    }
}

/// Each with its `seq`.
#[derive(Default)]
pub struct StoredFacts {
    pub orders: Vec<(u64, Stored<Order, OrderBook>)>,
    pub refunds: Vec<(u64, Stored<Refund, RefundBook>)>,
    pub transfers: Vec<(u64, Transfer)>,
    pub rulings: Vec<(u64, Ruling)>,
}

pub(super) fn numbered<T>(rows: Vec<(i64, Json<T>)>) -> Vec<(u64, T)> {
    rows.into_iter().map(|(number, Json(record))| (number.unsigned_abs(), record)).collect()
}

impl Connection {
    /// `select` ends with the column that must have one of the values.
    pub(in crate::store) async fn among<T: FromRow>(
        &mut self,
        select: &str,
        values: impl Into<Value>,
    ) -> Result<Vec<T>> {
        let values = values.into();
        if values.is_empty_list() { Ok(Vec::new()) } else { query(select).among(values).fetch_all(self).await }
    }

    pub async fn booked<R: Booked>(&mut self, column: &str, values: Value) -> Result<Vec<(u64, Stored<R, R::Book>)>> {
        if values.is_empty_list() {
            return Ok(Vec::new());
        }
        books::load(self, query(format!("SELECT * FROM {} WHERE {column}", R::TABLE)).among(values)).await
    }

    /// One that has no row is left out.
    pub async fn facts(&mut self, FactSeqs { orders, refunds, transfers, rulings }: &FactSeqs) -> Result<StoredFacts> {
        Ok(StoredFacts {
            orders: self.booked("seq", integers(orders).into()).await?,
            refunds: self.booked("seq", integers(refunds).into()).await?,
            transfers: self.transfers_among("seq", integers(transfers).into()).await?,
            rulings: numbered(self.among("SELECT seq, record FROM decisions WHERE seq", integers(rulings)).await?),
        })
    }

    /// The orders and refunds that have allocations of these transfers, each once. A transfer that has been removed or
    /// seen again may be named by any `seq` that it has had.
    pub async fn allocated_to(&mut self, transfer_seqs: &[u64]) -> Result<FactSeqs> {
        let mut found = FactSeqs::default();
        if transfer_seqs.is_empty() {
            return Ok(found);
        }
        let mut select = query("SELECT owner FROM allocations WHERE transfer_seq").among(integers(transfer_seqs));
        for table in ["transfers", "past_transfers"] {
            select.push(format_args!(
                " UNION SELECT owner FROM past_transfers AS asked JOIN {table} AS later ON later.id = asked.id \
                 JOIN allocations ON transfer_seq = later.seq WHERE asked.seq"
            ));
            select.push_among_same();
        }
        for owner in select.fetch_all::<i64>(self).await? {
            if owner > 0 { &mut found.orders } else { &mut found.refunds }.push(owner.unsigned_abs());
        }
        Ok(found)
    }

    /// As `allocated_to`.
    pub async fn holders_of(&mut self, transfer_seqs: &[u64]) -> Result<Vec<Fact>> {
        let FactSeqs { orders, refunds, .. } = self.allocated_to(transfer_seqs).await?;
        Ok(orders.into_iter().map(Fact::Order).chain(refunds.into_iter().map(Fact::Refund)).collect())
    }

    /// The newest `seq` of orders, refunds, write-offs, classifications and events.
    pub async fn last_numbers(&mut self) -> Result<[u64; 5]> {
        let tables = ["orders", "refunds", "write_offs", "classifications", "events"];
        let select =
            format!("SELECT {}", tables.map(|table| format!("(SELECT COALESCE(MAX(seq), 0) FROM {table})")).join(", "));
        let numbers: (i64, i64, i64, i64, i64) = query(select).fetch_one(self).await?;
        Ok(<[i64; 5]>::from(numbers).map(i64::unsigned_abs))
    }

    pub async fn orders_named(&mut self, ids: &[&str]) -> Result<Vec<(u64, Stored<Order, OrderBook>)>> {
        self.booked("id", texts(ids).into()).await
    }

    pub async fn refunds_named(&mut self, ids: &[&str]) -> Result<Vec<(u64, Stored<Refund, RefundBook>)>> {
        self.booked("id", texts(ids).into()).await
    }

    pub async fn order_of_payment(&mut self, payment_id: &impl ToString) -> Result<Option<String>> {
        let select = query("SELECT id FROM orders WHERE payment_id = $1 LIMIT 1").bind(payment_id.to_string());
        select.fetch_optional(self).await
    }

    /// The `seq`s of the newest.
    pub async fn expired_orders(&mut self, amount: Amount, most: usize) -> Result<Vec<u64>> {
        let select =
            query("SELECT seq FROM orders WHERE status = 'expired' AND amount = $1 ORDER BY seq DESC LIMIT $2");
        let seqs = select.bind(amount).bind(i64::try_from(most)?).fetch_all(self).await?;
        Ok(seqs.into_iter().map(i64::unsigned_abs).collect())
    }

    pub async fn wallets(&mut self, addresses: &[Address]) -> Result<Vec<Wallet>> {
        let rows = self.among("SELECT record FROM wallets WHERE address", texts(addresses)).await?;
        Ok(rows.into_iter().map(|Json(wallet)| wallet).collect())
    }

    /// Oldest first.
    pub async fn nominations(&mut self, of: &[Nominator]) -> Result<Vec<Nomination>> {
        let mut rows = numbered(self.among("SELECT seq, record FROM nominations WHERE nominator", jsons(of)?).await?);
        rows.sort_unstable_by_key(|(seq, _)| *seq);
        Ok(rows.into_iter().map(|(_, nomination)| nomination).collect())
    }
}
