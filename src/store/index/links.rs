//! The facts under each topic. `matching::reach` says what the topics are.

use anyhow::Result;
use settlewatch_core::matching::reach::{IndexRange, Key, Link, ROLE_BITS, Span};

use super::{Fact, IndexChanges, Table, codes, facts};
use crate::store::Reader;
use crate::store::sql::{Dialect, Query, query};

impl IndexChanges {
    pub fn unlink(&mut self, fact: Fact) {
        self.replace(Table::Links, fact, true, std::iter::empty());
    }

    pub fn links(&mut self, fact: Fact, before: &[Link], links: &[Link]) {
        if before != links {
            let row = |link: &Link| [fact.code(), link.key.0, link.span.since, link.span.until].map(Into::into).into();
            self.replace(Table::Links, fact, !before.is_empty(), links.iter().map(row));
        }
    }
}

/// Each range is one search of the index. A single key lets that search start at the span's beginning.
fn select(dialect: Dialect, ranges: &[(usize, &IndexRange)], is_one_key: bool) -> Result<Query> {
    let rows = ranges.iter().map(|&(place, IndexRange { keys, span, latest_end })| {
        [place as i64, *keys.start(), *keys.end(), span.since, span.until, *latest_end]
    });
    let topic = match is_one_key {
        true => "topic = first".to_owned(),
        false => format!("topic BETWEEN first AND last AND topic & {ROLE_BITS} = 0"),
    };
    let condition = format!("{topic} AND until BETWEEN earliest AND latest_end AND since <= latest");
    let (columns, range) =
        ("SELECT place, fact, since, until", "ranges (place, first, last, earliest, latest, latest_end)");
    Ok(match dialect {
        Dialect::Sqlite => {
            let values = [0, 1, 2, 3, 4, 5].map(|index| format!("value ->> {index}")).join(", ");
            let select = query(format!(
                "WITH {range} AS MATERIALIZED (SELECT {values} FROM json_each($1)) \
                 {columns} FROM ranges CROSS JOIN links WHERE {condition}"
            ));
            select.bind(serde_json::to_string(&Vec::from_iter(rows))?)
        }
        Dialect::Postgres => {
            let select = query(format!(
                "{columns} FROM unnest($1, $2, $3, $4, $5, $6) AS {range}, \
                 LATERAL (SELECT fact, since, until FROM links WHERE {condition} OFFSET 0) AS found"
            ));
            (0..6).fold(select, |select, index| select.bind(Vec::from_iter(rows.clone().map(|row| row[index]))))
        }
    })
}

impl Reader {
    pub async fn links_of(&mut self, of: &[Fact]) -> Result<Vec<(Fact, Link)>> {
        let rows = self.among("SELECT fact, topic, since, until FROM links WHERE fact", codes(of)).await?;
        let link =
            |(fact, key, since, until)| (Fact::of_code(fact), Link { key: Key(key), span: Span { since, until } });
        Ok(rows.into_iter().map(link).collect())
    }

    /// The facts under keys that have no order in time.
    pub async fn linked_at(&mut self, keys: &[Key]) -> Result<Vec<Fact>> {
        Ok(facts(self.among("SELECT fact FROM links WHERE topic", Vec::from_iter(keys.iter().map(|key| key.0))).await?))
    }

    /// Up to `most` links of each kind of range, each with the place of its range.
    pub async fn linked_in(&mut self, ranges: &[IndexRange], most: usize) -> Result<Vec<(usize, Fact, Span)>> {
        let (narrow, wide): (Vec<_>, Vec<_>) =
            ranges.iter().enumerate().partition(|(_, range)| range.keys.start() == range.keys.end());
        let mut found = Vec::new();
        for (ranges, is_one_key) in [(narrow, true), (wide, false)].into_iter().filter(|(some, _)| !some.is_empty()) {
            let mut select = select(self.0.dialect(), &ranges, is_one_key)?;
            select.push(" LIMIT ").push_bind(i64::try_from(most).unwrap_or(i64::MAX));
            let keep = |(place, fact, since, until): (i64, i64, i64, i64)| {
                found.push((usize::try_from(place)?, Fact::of_code(fact), Span { since, until }));
                Ok(())
            };
            select.each(&mut self.0, keep).await?;
        }
        Ok(found)
    }

    /// The facts that stand under any of these keys at some time in a span. There may be more if there are `most`.
    pub async fn linked(&mut self, keys: impl IntoIterator<Item = Key>, span: Span, most: usize) -> Result<Vec<Fact>> {
        let ranges = Vec::from_iter(keys.into_iter().flat_map(|key| Link::ranges(key, span)));
        Ok(self.linked_in(&ranges, most).await?.into_iter().map(|(_, fact, _)| fact).collect())
    }
}
