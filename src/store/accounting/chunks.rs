//! Lists that are too long for one row or one transaction.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::sql::query;
use crate::store::{Reader, Store, decode};

impl Store {
    /// Returns the list's name.
    pub(super) async fn write_list(&self, chunks: impl Iterator<Item = impl Serialize>) -> Result<String> {
        let list = format!("{:032x}", fastrand::u128(..));
        for (chunk, place) in chunks.zip(0i64..) {
            let insert = query("INSERT INTO pieces (list, place, record) VALUES ($1, $2, $3)");
            insert.bind(&list).bind(place).bind(serde_json::to_string(&chunk)?).execute(&self.pool).await?;
        }
        Ok(list)
    }

    pub(super) async fn delete_list(&self, list: &str) -> Result<()> {
        query("DELETE FROM pieces WHERE list = $1").bind(list).execute(&self.pool).await?;
        Ok(())
    }
}

impl Reader {
    pub async fn each_chunk<T: DeserializeOwned>(&mut self, list: &str, mut visit: impl FnMut(T)) -> Result<()> {
        for place in 0i64.. {
            let select = query("SELECT record FROM pieces WHERE list = $1 AND place = $2");
            let Some(json): Option<String> = select.bind(list).bind(place).fetch_optional(&mut self.0).await? else {
                break;
            };
            visit(decode(&json)?);
        }
        Ok(())
    }
}
