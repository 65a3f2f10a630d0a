//! Write-offs, classifications and holds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use settlewatch_core::domain::{Classification, Transfer, WriteOff};
use settlewatch_core::matching::check::Reservation;

use super::records::numbered;
use crate::store::Connection;
use crate::store::common::keyed;
use crate::store::sql::Json;

impl Connection {
    pub async fn write_off(&mut self, id: &str) -> Result<Option<(u64, WriteOff)>> {
        Ok(numbered(self.among("SELECT seq, record FROM write_offs WHERE id", vec![id.to_owned()]).await?).pop())
    }

    /// Oldest first.
    pub async fn write_offs_of(&mut self, order_ids: &[String]) -> Result<Vec<WriteOff>> {
        let found = numbered(self.among("SELECT seq, record FROM write_offs WHERE order_id", order_ids).await?);
        Ok(BTreeMap::from_iter(found).into_values().collect())
    }

    pub async fn classification(&mut self, id: &str) -> Result<Option<(u64, Classification)>> {
        Ok(numbered(self.among("SELECT seq, record FROM classifications WHERE id", vec![id.to_owned()]).await?).pop())
    }

    /// Those of these transfers, and of their parties, by `seq`.
    pub async fn classifications_of<'t>(
        &mut self,
        transfers: impl IntoIterator<Item = &'t Transfer>,
    ) -> Result<BTreeMap<u64, Classification>> {
        let subjects =
            transfers.into_iter().flat_map(|sent| [sent.from.to_string(), sent.to.to_string(), sent.id.to_string()]);
        let subjects = Vec::from_iter(BTreeSet::from_iter(subjects));
        Ok(numbered(self.among("SELECT seq, record FROM classifications WHERE subject", subjects).await?)
            .into_iter()
            .collect())
    }

    /// By order. Some may have run out.
    pub async fn reservations(&mut self, order_ids: &[String]) -> Result<Vec<(String, Vec<Reservation>)>> {
        let rows = self.among("SELECT order_id, record FROM reservations WHERE order_id", order_ids).await?;
        Ok(rows.into_iter().map(|(order_id, Json(holds))| (order_id, holds)).collect())
    }

    pub async fn all_reservations(&mut self) -> Result<Vec<(String, Vec<Reservation>)>> {
        keyed(self, "SELECT order_id, record FROM reservations").await
    }
}
