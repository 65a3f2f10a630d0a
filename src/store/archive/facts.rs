//! Records by their names, and the dossiers that lead to them.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{
    Address, AlertView, Amount, Nomination, Nominator, Order, OrderBook, Refund, RefundBook, Subject, Transfer, Wallet,
};

use super::opening::DEALT_WITH;
use super::{integer, integers, jsons, texts};
use crate::store::common::{BookedRow, alerts};
use crate::store::sql::{Json, Value, query};
use crate::store::{Ruling, Stored, Writer};

#[derive(Default)]
pub struct FactSeqs {
    pub orders: Vec<u64>,
    pub refunds: Vec<u64>,
    pub transfers: Vec<u64>,
    pub rulings: Vec<u64>,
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

impl Writer {
    async fn booked<R: DeserializeOwned, B: DeserializeOwned, V: Ord>(
        &mut self,
        from: &str,
        values: Vec<V>,
    ) -> Result<Vec<(u64, Stored<R, B>)>>
    where
        Vec<V>: Into<Value>,
    {
        let rows = self.among(&format!("SELECT seq, record, first_record, book FROM {from}"), values).await?;
        let stored = |(seq, Json(record), first, Json(book)): BookedRow<R, B>| {
            (seq.unsigned_abs(), Stored { record, first_record: first.map(|Json(first)| first), book: Some(book) })
        };
        Ok(rows.into_iter().map(stored).collect())
    }

    /// One that has no row is left out.
    pub async fn facts(&mut self, FactSeqs { orders, refunds, transfers, rulings }: &FactSeqs) -> Result<StoredFacts> {
        Ok(StoredFacts {
            orders: self.booked("orders WHERE seq", integers(orders)).await?,
            refunds: self.booked("refunds WHERE seq", integers(refunds)).await?,
            transfers: numbered(self.among("SELECT seq, record FROM transfers WHERE seq", integers(transfers)).await?),
            rulings: numbered(self.among("SELECT seq, record FROM decisions WHERE seq", integers(rulings)).await?),
        })
    }

    pub async fn orders_named(&mut self, ids: &[&str]) -> Result<Vec<(u64, Stored<Order, OrderBook>)>> {
        self.booked("orders WHERE id", texts(ids)).await
    }

    pub async fn refunds_named(&mut self, ids: &[&str]) -> Result<Vec<(u64, Stored<Refund, RefundBook>)>> {
        self.booked("refunds WHERE id", texts(ids)).await
    }

    pub async fn order_of_payment(&mut self, payment_id: &impl ToString) -> Result<Option<String>> {
        let select = query("SELECT id FROM orders WHERE payment_id = $1 LIMIT 1").bind(payment_id.to_string());
        select.fetch_optional(&mut *self.connection().await?).await
    }

    /// The `seq`s of the newest.
    pub async fn expired_orders(&mut self, amount: Amount, most: usize) -> Result<Vec<u64>> {
        let select =
            query("SELECT seq FROM orders WHERE status = 'expired' AND amount = $1 ORDER BY seq DESC LIMIT $2");
        let select = select.bind(amount.to_string()).bind(i64::try_from(most)?);
        Ok(select.fetch_all(&mut *self.connection().await?).await?.into_iter().map(i64::unsigned_abs).collect())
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

    pub async fn dealt_with_alerts(&mut self, subjects: &[Subject]) -> Result<Vec<(Subject, i64, AlertView)>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let select = query(format!("SELECT subject, seq, record {DEALT_WITH} AND subject")).among(jsons(subjects)?);
        alerts(&mut *self.connection().await?, select).await
    }

    /// The first row of each that has any.
    pub async fn dossiers<T: DeserializeOwned>(&mut self, links: &[u64]) -> Result<Vec<(u64, T)>> {
        Ok(numbered(self.among("SELECT link, record FROM dossiers WHERE place = 0 AND link", integers(links)).await?))
    }

    pub async fn later_dossier_rows<T: DeserializeOwned>(&mut self, links: &[u64]) -> Result<Vec<T>> {
        let rows = self.among("SELECT record FROM dossiers WHERE place > 0 AND link", integers(links)).await?;
        Ok(rows.into_iter().map(|Json(row)| row).collect())
    }

    /// A page of all rows, each with its link and place.
    pub async fn dossier_rows<T: DeserializeOwned>(
        &mut self,
        (link, place): (i64, u64),
        most: usize,
    ) -> Result<Vec<(u64, u64, T)>> {
        let select =
            "SELECT link, place, record FROM dossiers WHERE (link, place) > ($1, $2) ORDER BY link, place LIMIT $3";
        let select = query(select).bind(link).bind(integer(place)).bind(i64::try_from(most)?);
        let rows: Vec<(i64, i64, Json<T>)> = select.fetch_all(&mut *self.connection().await?).await?;
        Ok(rows.into_iter().map(|(link, place, Json(row))| (link.unsigned_abs(), place.unsigned_abs(), row)).collect())
    }
}
