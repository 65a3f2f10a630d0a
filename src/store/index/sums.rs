//! Running totals of unexplained money and of groups of orders, and the parts that make them up.

use alloy_primitives::keccak256;
use anyhow::Result;
use settlewatch_core::domain::{Group, Subject, Timestamp};
use settlewatch_core::matching::{Part, Sum};

use super::{Fact, IndexChanges, Table, codes};
use crate::store::Reader;
use crate::store::sql::{Insert, Json, query};

/// The sums whose parts are listed together.
#[derive(Clone, Copy)]
pub enum SumKind {
    Other = 0,
    Unexplained = 1,
    Undelivered = 2,
    Rejected = 3,
}

fn kind_of(subject: &Subject) -> i64 {
    (match subject {
        Subject::Unmatched(..) => SumKind::Unexplained,
        Subject::Group(Group::Undelivered(..)) => SumKind::Undelivered,
        Subject::Group(Group::Rejected(..)) => SumKind::Rejected,
        _ => SumKind::Other,
    }) as i64
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

fn id_of(subject: &Subject) -> i64 {
    keccak256(json(subject))[..8].iter().fold(0, |id, &byte| id << 8 | i64::from(byte))
}

fn ids_of(subjects: &[Subject]) -> Vec<i64> {
    subjects.iter().map(id_of).collect()
}

impl IndexChanges {
    pub fn parts(&mut self, fact: Fact, had_some: bool, parts: &[Part]) {
        let row = |(part, place): (&Part, i64)| {
            let (subject, (at, member)) = match part {
                Part::Share(share) => (part.subject(), (share.at, share.id.clone())),
                Part::Unexplained(money) => (part.subject(), (money.timestamp, money.transfer_id.to_string())),
            };
            let numbers = [fact.code(), place, id_of(&subject), kind_of(&subject), at.millis()].map(Into::into);
            numbers.into_iter().chain([member, part.rank(), json(part)].map(Into::into)).collect()
        };
        self.replace(Table::Parts, fact, had_some, parts.iter().zip(0..).map(row));
    }
}

impl Reader {
    /// In the order in which each fact's were written.
    pub async fn parts_of(&mut self, of: &[Fact]) -> Result<Vec<(Fact, Part)>> {
        let mut rows: Vec<(i64, i64, Json<Part>)> =
            self.among("SELECT fact, place, record FROM sum_parts WHERE fact", codes(of)).await?;
        rows.sort_unstable_by_key(|&(_, place, _)| place);
        Ok(rows.into_iter().map(|(fact, _, Json(part))| (Fact::of_code(fact), part)).collect())
    }

    /// Those that have any part.
    pub async fn sums(&mut self, subjects: &[Subject]) -> Result<Vec<(Subject, Sum)>> {
        let rows = self.among("SELECT subject, record FROM sums WHERE id", ids_of(subjects)).await?;
        Ok(rows.into_iter().map(|(Json(subject), Json(sum))| (subject, sum)).collect())
    }

    pub async fn sums_of_kind(&mut self, kind: SumKind) -> Result<Vec<(Subject, Sum)>> {
        let select = query("SELECT subject, record FROM sums WHERE kind = $1").bind(kind as i64);
        Ok(select.fetch_all(&mut self.0).await?.into_iter().map(|(Json(subject), Json(sum))| (subject, sum)).collect())
    }

    /// Every sum that has parts, or an alert whose condition is taken to hold.
    pub async fn summed_subjects(&mut self) -> Result<Vec<Subject>> {
        let select = r#"SELECT subject FROM sums UNION SELECT subject FROM alerts WHERE subject LIKE '{"unmatched"%' OR subject LIKE '{"group"%'"#;
        query(select).records(&mut self.0).await
    }

    pub async fn write_sums(&mut self, sums: &[(Subject, Sum)]) -> Result<()> {
        let ids = Vec::from_iter(sums.iter().map(|(subject, _)| id_of(subject)));
        let kept = sums.iter().zip(&ids).filter(|((_, sum), _)| sum.count > 0);
        let row = |((subject, sum), &id): (&(Subject, Sum), &i64)| {
            vec![id.into(), kind_of(subject).into(), json(subject).into(), json(sum).into()]
        };
        let insert = Insert {
            into: "sums (id, kind, subject, record)".into(),
            ending: String::new(),
            rows: kept.map(row).collect(),
        };
        query("DELETE FROM sums WHERE id").among(ids).execute(&mut self.0).await?;
        self.0.insert(Vec::from_iter((!insert.rows.is_empty()).then_some(insert))).await
    }

    /// Each sum with its first and last part by rank.
    pub async fn sums_with_ends(&mut self, subjects: &[Subject]) -> Result<Vec<(Sum, Part, Part)>> {
        let end = |direction| {
            format!("(SELECT record FROM sum_parts WHERE sum_id = sums.id ORDER BY rank {direction} LIMIT 1)")
        };
        let select = format!("SELECT record, {}, {} FROM sums WHERE id", end("ASC"), end("DESC"));
        let rows = self.among(&select, ids_of(subjects)).await?;
        Ok(rows.into_iter().map(|(Json(sum), Json(first), Json(last))| (sum, first, last)).collect())
    }

    /// A page of the parts of these sums, by time and then by id.
    pub async fn parts_after(
        &mut self,
        kind: SumKind,
        subjects: &[Subject],
        after: (i64, String),
        skipped: usize,
        most: usize,
    ) -> Result<Vec<Part>> {
        // The sum stands in an expression, so that the index by time is the one that is walked.
        let select = query(
            "SELECT record FROM sum_parts WHERE kind > 0 AND kind = $1 AND (at_ms, member) > ($2, $3) AND sum_id + 0",
        );
        let mut select = select.bind(kind as i64).bind(after.0).bind(after.1).among(ids_of(subjects));
        select.push(" ORDER BY at_ms, member LIMIT ").push_bind(i64::try_from(most)?);
        select.push(" OFFSET ").push_bind(i64::try_from(skipped)?);
        select.records(&mut self.0).await
    }

    /// The ids of a group's records from a time on, newest first.
    pub async fn members_since(&mut self, group: Group, since: Timestamp, most: usize) -> Result<Vec<String>> {
        let select = query("SELECT member FROM sum_parts WHERE sum_id = $1 AND rank >= $2 ORDER BY rank DESC LIMIT $3");
        let select = select.bind(id_of(&Subject::Group(group))).bind(format!("{:015}", since.millis()));
        select.bind(i64::try_from(most)?).fetch_all(&mut self.0).await
    }
}
