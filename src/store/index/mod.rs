//! What the engine keeps beside the books, so that it can find the facts that a change reaches. All of it can be rebuilt.

mod links;
mod needs;
mod sums;

use anyhow::Result;

pub use needs::{Backlog, NeedKind, NeedRow};
pub use sums::SumKind;

use super::Reader;
use super::sql::{Delete, Insert, Value, query};

/// An order, a refund, a transfer or a decision, by its row's `seq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fact {
    Order(u64),
    Refund(u64),
    Transfer(u64),
    Ruling(u64),
}

impl Fact {
    /// The number that stands for it in a column. Its two low bits give its kind.
    fn code(self) -> i64 {
        let (seq, kind) = match self {
            Self::Order(seq) => (seq, 0),
            Self::Refund(seq) => (seq, 1),
            Self::Transfer(seq) => (seq, 2),
            Self::Ruling(seq) => (seq, 3),
        };
        (seq << 2 | kind).cast_signed()
    }

    fn of_code(code: i64) -> Self {
        [Self::Order, Self::Refund, Self::Transfer, Self::Ruling][(code & 3) as usize](code.unsigned_abs() >> 2)
    }
}

fn codes(facts: &[Fact]) -> Vec<i64> {
    facts.iter().map(|fact| fact.code()).collect()
}

fn facts(codes: Vec<i64>) -> Vec<Fact> {
    codes.into_iter().map(Fact::of_code).collect()
}

/// New rows for some facts, in place of those that they had.
#[derive(Default)]
pub struct IndexChanges {
    deletes: [Vec<i64>; 3],
    inserts: [Vec<Vec<Value>>; 3],
}

#[derive(Clone, Copy)]
enum Table {
    Links,
    Needs,
    Parts,
}

const DOUBT: &str = "ON CONFLICT (fact) DO UPDATE SET is_doubted = 1";

const TABLES: [(&str, &str); 3] = [
    ("links", "fact, topic, since, until"),
    ("needs", "fact, place, kind, subject, at, detail"),
    ("sum_parts", "fact, place, sum_id, kind, at_ms, member, rank, record"),
];

impl IndexChanges {
    fn replace(&mut self, table: Table, fact: Fact, had_some: bool, rows: impl Iterator<Item = Vec<Value>>) {
        self.deletes[table as usize].extend(had_some.then(|| fact.code()));
        self.inserts[table as usize].extend(rows);
    }
}

impl Reader {
    pub async fn write_index(&mut self, IndexChanges { deletes, inserts }: IndexChanges) -> Result<()> {
        let deletes = TABLES.into_iter().zip(deletes).filter(|(_, keys)| !keys.is_empty());
        let deletes = deletes.map(|((table, _), keys)| Delete { table, column: "fact", keys: keys.into() });
        self.0.delete(deletes.collect()).await?;
        let inserts = TABLES.into_iter().zip(inserts).filter(|(_, rows)| !rows.is_empty());
        let insert =
            |((table, columns), rows)| Insert { into: format!("{table} ({columns})"), ending: String::new(), rows };
        self.0.insert(inserts.map(insert).collect()).await
    }

    pub async fn clear_index(&mut self) -> Result<()> {
        self.0.script("DELETE FROM links; DELETE FROM needs; DELETE FROM sum_parts; DELETE FROM sums; DELETE FROM payment_totals").await
    }

    /// Queues facts to be matched again between other changes.
    pub async fn mark_dirty(&mut self, facts: &[Fact], is_doubted: bool) -> Result<()> {
        let mut codes = codes(facts);
        codes.sort_unstable();
        codes.dedup();
        let rows = Vec::from_iter(codes.into_iter().map(|code| vec![code.into(), i64::from(is_doubted).into()]));
        let ending = if is_doubted { DOUBT } else { "ON CONFLICT DO NOTHING" };
        let insert = Insert { into: "dirty (fact, is_doubted)".into(), ending: ending.into(), rows };
        self.0.insert(Vec::from_iter((!facts.is_empty()).then_some(insert))).await
    }

    pub async fn mark_all_dirty(&mut self) -> Result<()> {
        let tables = ["orders", "refunds", "transfers", "decisions"].into_iter().enumerate();
        let inserts = tables.map(|(kind, table)| {
            format!("INSERT INTO dirty SELECT seq * 4 + {kind}, 1 FROM {table} WHERE TRUE {DOUBT};")
        });
        self.0.script(inserts.collect::<String>()).await
    }

    /// Takes the first few out of the queue, each with whether it is in doubt.
    pub async fn take_dirty(&mut self, most: usize) -> Result<Vec<(Fact, bool)>> {
        let delete = query(
            "DELETE FROM dirty WHERE fact IN (SELECT fact FROM dirty ORDER BY fact LIMIT $1) RETURNING fact, is_doubted",
        );
        let rows: Vec<(i64, i64)> = delete.bind(i64::try_from(most)?).fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|(code, is_doubted)| (Fact::of_code(code), is_doubted > 0)).collect())
    }

    pub async fn dirty_count(&mut self) -> Result<u64> {
        query("SELECT COUNT(*) FROM dirty").fetch_one(&mut self.0).await.map(i64::unsigned_abs)
    }
}
