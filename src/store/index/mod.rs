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
    pub async fn mark_dirty(&mut self, facts: &[Fact]) -> Result<()> {
        let rows = Vec::from_iter(facts.iter().map(|fact| vec![fact.code().into()]));
        let insert = Insert { into: "dirty (fact)".into(), ending: "ON CONFLICT DO NOTHING".into(), rows };
        self.0.insert(Vec::from_iter((!facts.is_empty()).then_some(insert))).await
    }

    pub async fn mark_all_dirty(&mut self) -> Result<()> {
        let tables = ["orders", "refunds", "transfers", "decisions"].into_iter().enumerate();
        let inserts = tables.map(|(kind, table)| {
            format!("INSERT INTO dirty (fact) SELECT seq * 4 + {kind} FROM {table} WHERE TRUE ON CONFLICT DO NOTHING;")
        });
        self.0.script(inserts.collect::<String>()).await
    }

    /// Takes the first few out of the queue.
    pub async fn take_dirty(&mut self, most: usize) -> Result<Vec<Fact>> {
        let delete =
            query("DELETE FROM dirty WHERE fact IN (SELECT fact FROM dirty ORDER BY fact LIMIT $1) RETURNING fact");
        Ok(facts(delete.bind(i64::try_from(most)?).fetch_all(&mut self.0).await?))
    }

    pub async fn dirty_count(&mut self) -> Result<u64> {
        query("SELECT COUNT(*) FROM dirty").fetch_one(&mut self.0).await.map(i64::unsigned_abs)
    }
}
