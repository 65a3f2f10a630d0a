//! The imports that have been stored, and what each of them made.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::Handling;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use super::sql::query;
use super::{Page, Reader};

named_enum! {
    ImportKind { Orders = "orders", Refunds = "refunds", Wallets = "wallets" }
}

named_enum! {
    /// An undoing cannot fail once it has begun. It goes on after a restart.
    ImportState { Stored = "stored", Undoing = "undoing", Undone = "undone" }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredImport {
    pub id: String,
    pub kind: ImportKind,
    /// The file's name, if the request gave it.
    pub file: Option<String>,
    /// How many records it added or replaced.
    pub records: u64,
    pub state: ImportState,
    #[serde(flatten)]
    pub made: Handling,
    pub undone: Option<Handling>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LoggedImport {
    pub seq: u64,
    pub import: StoredImport,
    /// The first and last `seq` of each run of its orders, its refunds, or its wallets' events. Undoing uses them up.
    pub rows: Vec<(u64, u64)>,
}

impl LoggedImport {
    /// Takes its first rows, up to this many.
    pub fn take_rows(&mut self, most: usize) -> Vec<u64> {
        let taken = Vec::from_iter(self.rows.iter().flat_map(|&(first, last)| first..=last).take(most));
        let next = taken.last().map_or(0, |last| last + 1);
        self.rows.retain(|&(_, last)| last >= next);
        self.rows.iter_mut().for_each(|(first, _)| *first = next.max(*first));
        taken
    }
}

impl Reader {
    pub async fn last_import(&mut self) -> Result<u64> {
        let last: i64 = query("SELECT COALESCE(MAX(seq), 0) FROM import_log").fetch_one(&mut self.0).await?;
        Ok(last.unsigned_abs())
    }

    /// Newest first.
    pub async fn imports(&mut self, before: Option<i64>, limit: usize) -> Result<Page<LoggedImport>> {
        let select = query("SELECT record FROM import_log WHERE seq < $1 ORDER BY seq DESC LIMIT $2");
        let select = select.bind(before.unwrap_or(i64::MAX)).bind(i64::try_from(limit)? + 1);
        let mut rows: Vec<LoggedImport> = select.records(&mut self.0).await?;
        let next = rows.get(limit).map(|first_of_next| first_of_next.seq.cast_signed() + 1);
        rows.truncate(limit);
        Ok(Page { rows, next })
    }

    /// The later imports of its kind that have not been undone, oldest first.
    pub async fn imports_after(&mut self, first: &LoggedImport) -> Result<Vec<LoggedImport>> {
        let select = query("SELECT record FROM import_log WHERE seq > $1 ORDER BY seq").bind(first.seq.cast_signed());
        let mut later: Vec<LoggedImport> = select.records(&mut self.0).await?;
        later.retain(|one| (one.import.kind, one.import.state) == (first.import.kind, ImportState::Stored));
        Ok(later)
    }

    /// Whether two imports of wallets, each one run of events, have changed the same wallet.
    pub async fn share_a_wallet(&mut self, one: &LoggedImport, other: &LoggedImport) -> Result<bool> {
        let select = query(
            "SELECT 1 FROM events WHERE seq BETWEEN $1 AND $2 \
             AND subject IN (SELECT subject FROM events WHERE seq BETWEEN $3 AND $4)",
        );
        let ends = one.rows.iter().chain(&other.rows).flat_map(|&(first, last)| [first, last]);
        ends.fold(select, |select, seq| select.bind(seq.cast_signed())).exists(&mut self.0).await
    }

    /// The id of a refund that is not cancelled, and of its order, which is in one of these runs.
    pub async fn refund_among(&mut self, orders: &[(u64, u64)]) -> Result<Option<(String, String)>> {
        let (Some(&(first, _)), Some(&(_, last))) = (orders.first(), orders.last()) else { return Ok(None) };
        let select = query(
            "SELECT seq, id, order_id FROM (SELECT (SELECT seq FROM orders WHERE id = order_id) AS seq, id, order_id \
             FROM refunds WHERE status <> 'cancelled') AS live WHERE seq BETWEEN $1 AND $2 ORDER BY id",
        );
        let found: Vec<(i64, String, String)> =
            select.bind(first.cast_signed()).bind(last.cast_signed()).fetch_all(&mut self.0).await?;
        let is_among = |seq: u64| orders.get(orders.partition_point(|run| run.1 < seq)).is_some_and(|run| run.0 <= seq);
        Ok(found.into_iter().find(|(seq, ..)| is_among(seq.unsigned_abs())).map(|(_, refund, order)| (refund, order)))
    }
}
