//! Closed months, and what a report needs beyond whole tables.

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{Address, Month};
use settlewatch_core::matching::Coverage;

use crate::store::common::keyed;
use crate::store::sql::{Json, query};
use crate::store::{Reader, Store};

impl Store {
    /// Returns false, and keeps nothing, unless just `closed_before` months were closed until now.
    pub async fn close_month(
        &self,
        month: Month,
        closed_before: usize,
        record: &impl Serialize,
        entries: impl Iterator<Item = impl Serialize>,
    ) -> Result<bool> {
        let list = self.write_list(entries).await?;
        let insert = query(
            "INSERT INTO months (month, entries, record) SELECT $1, $2, $3 WHERE (SELECT COUNT(*) FROM months) = $4",
        );
        let insert = insert.bind(month.to_string()).bind(&list).bind(serde_json::to_string(record)?);
        let mut transaction = self.pool.get().await?;
        transaction.begin_in_turn("months").await?;
        let is_closed = insert.bind(i64::try_from(closed_before)?).execute(&mut transaction).await? == 1;
        transaction.commit().await?;
        drop(transaction);
        if !is_closed {
            self.delete_list(&list).await?;
        }
        Ok(is_closed)
    }
}

impl Reader {
    /// Oldest first, each with the name of its list of entries.
    pub async fn closed_months<T: DeserializeOwned>(&mut self) -> Result<Vec<(String, T)>> {
        let select = query("SELECT entries, record FROM months ORDER BY month");
        Ok(select.fetch_all(&mut self.0).await?.into_iter().map(|(list, Json(month))| (list, month)).collect())
    }

    pub async fn coverage(&mut self) -> Result<HashMap<Address, Coverage>> {
        keyed(&mut self.0, "SELECT address, record FROM watches").await
    }
}
