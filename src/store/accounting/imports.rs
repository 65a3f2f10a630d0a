//! Imports, handed from the `import` command to the daemon, which alone may change the books.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::lease::Lease;
use crate::store::sql::query;
use crate::store::{Store, decode};

impl Store {
    /// Returns the import's id, which also names its list of chunks.
    pub async fn request_import(&self, chunks: impl Iterator<Item = impl Serialize>) -> Result<String> {
        let id = self.write_list(chunks).await?;
        let insert = query("INSERT INTO imports (id, created_ms) VALUES ($1, $2)");
        insert.bind(&id).bind(crate::clock::now().millis()).execute(&self.pool).await?;
        Ok(id)
    }

    pub async fn waiting_import(&self) -> Result<Option<String>> {
        let select = query("SELECT id FROM imports WHERE outcome IS NULL ORDER BY created_ms LIMIT 1");
        select.fetch_optional(&self.pool).await
    }

    pub async fn finish_import(&self, id: &str, outcome: &impl Serialize, lease: &Lease) -> Result<()> {
        let update = query("UPDATE imports SET outcome = $1 WHERE id = $2");
        self.write_under(lease, update.bind(serde_json::to_string(outcome)?).bind(id)).await?;
        self.delete_list(id).await
    }

    pub async fn import_outcome<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        let select = query("SELECT outcome FROM imports WHERE id = $1");
        let outcome: Option<String> = select.bind(id).fetch_one(&self.pool).await?;
        outcome.as_deref().map(decode).transpose()
    }
}
