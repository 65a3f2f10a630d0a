//! Payouts, and what has left the wallets that are to pay them. Each comes with its `seq`.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{Address, Timestamp, Transfer};

use super::Connection;
use super::format::transfers;
use super::sql::{Json, Query, query};

/// What a payout is searched by.
#[derive(Clone, Copy)]
pub struct PayoutRow<'a> {
    pub id: &'a str,
    pub seq: i64,
    pub status: &'a str,
    pub watched_until: Timestamp,
}

/// A transfer's `seq` is an event's number too. PostgreSQL's index has only its quotient.
fn outflows(columns: &str, from: Address, after_event: i64) -> Query {
    let select = format!("SELECT {columns} FROM transfers WHERE from_address = $1 AND seq > $2 AND seq / 512 >= $3");
    query(select).bind(from).bind(after_event).bind(after_event / 512)
}

impl Connection {
    async fn payout_records<T: DeserializeOwned>(&mut self, select: Query) -> Result<Vec<(i64, T)>> {
        Ok(select.fetch_all(self).await?.into_iter().map(|(seq, Json(record))| (seq, record)).collect())
    }

    pub async fn payout_count(&mut self) -> Result<i64> {
        query("SELECT COUNT(*) FROM payouts").fetch_one(self).await
    }

    pub async fn payout<T: DeserializeOwned, D: DeserializeOwned>(&mut self, id: &str) -> Result<Option<(i64, T, D)>> {
        let found =
            query("SELECT seq, record, details FROM payouts WHERE id = $1").bind(id).fetch_optional(self).await?;
        Ok(found.map(|(seq, Json(record), Json(details))| (seq, record, details)))
    }

    /// Newest first.
    pub async fn payouts<T: DeserializeOwned>(
        &mut self,
        status: Option<&str>,
        before: i64,
        most: usize,
    ) -> Result<Vec<(i64, T)>> {
        let mut select = query("SELECT seq, record FROM payouts WHERE seq < $1").bind(before);
        status.map(|status| select.push(" AND status = ").push_bind(status));
        select.push(" ORDER BY seq DESC LIMIT ").push_bind(i64::try_from(most)?);
        self.payout_records(select).await
    }

    pub async fn watched_payouts<T: DeserializeOwned>(&mut self, now: Timestamp) -> Result<Vec<(i64, T)>> {
        self.payout_records(query("SELECT seq, record FROM payouts WHERE watched_until_ms > $1").bind(now)).await
    }

    /// Those that were stored after this event.
    pub async fn outflows(&mut self, from: Address, after_event: i64) -> Result<Vec<Transfer>> {
        let found = transfers::load(self, outflows("*", from, after_event)).await?;
        Ok(found.into_iter().map(|(_, transfer)| transfer).collect())
    }

    /// How many there are, and the newest `seq`. One of the two changes whenever they do.
    pub async fn outflow_tally(&mut self, from: Address, after_event: i64) -> Result<(i64, i64)> {
        outflows("COUNT(*), COALESCE(MAX(seq), 0)", from, after_event).fetch_one(self).await
    }
}
