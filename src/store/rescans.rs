//! Rescans, handed from the `rescan` command to the daemon, which alone may change the books.

use anyhow::Result;

use super::Store;
use super::lease::Lease;
use super::sql::query;

pub struct Rescan {
    pub id: String,
    pub next_block: u64,
    pub last_block: u64,
    pub repaired: u64,
    pub error: Option<String>,
}

type Row = (String, i64, i64, i64, Option<String>);

fn read((id, next_block, last_block, repaired, error): Row) -> Rescan {
    let [next_block, last_block, repaired] = [next_block, last_block, repaired].map(i64::unsigned_abs);
    Rescan { id, next_block, last_block, repaired, error }
}

impl Store {
    pub async fn request_rescan(&self, first: u64, last: u64) -> Result<String> {
        let id = format!("{:016x}", fastrand::u64(..));
        let insert = query("INSERT INTO rescans (id, next_block, last_block, repaired) VALUES ($1, $2, $3, 0)");
        insert.bind(&id).bind(i64::try_from(first)?).bind(i64::try_from(last)?).execute(&self.pool).await?;
        Ok(id)
    }

    pub async fn rescan(&self, id: &str) -> Result<Rescan> {
        let select = query("SELECT id, next_block, last_block, repaired, error FROM rescans WHERE id = $1");
        Ok(read(select.bind(id).fetch_one(&self.pool).await?))
    }

    pub async fn unfinished_rescan(&self) -> Result<Option<Rescan>> {
        let select = query(
            "SELECT id, next_block, last_block, repaired, error FROM rescans WHERE next_block <= last_block AND error IS NULL LIMIT 1",
        );
        Ok(select.fetch_optional(&self.pool).await?.map(read))
    }

    pub async fn save_rescan(&self, rescan: &Rescan, lease: &Lease) -> Result<()> {
        let update = query("UPDATE rescans SET next_block = $1, repaired = $2, error = $3 WHERE id = $4");
        let update = update.bind(i64::try_from(rescan.next_block)?).bind(i64::try_from(rescan.repaired)?);
        self.write_under(lease, update.bind(&rescan.error).bind(&rescan.id)).await
    }
}
