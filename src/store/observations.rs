//! The wallets that are observed, and what must still be read of each.

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_core::domain::{Address, History, Scope, Timestamp};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::{Coverage, Observation};

use super::Reader;
use super::sql::{Insert, Json, Parsed, Query, query};

/// Which of the observed wallets.
#[derive(Clone, Copy)]
pub enum Observed {
    /// It is to be judged again by this time.
    DueBy(Timestamp),
    /// Its activity has not been read far enough back.
    Behind,
    /// No snapshot has been taken of it.
    Unseen,
    /// Its reading starts after this block or a later one, and goes on.
    FollowedFrom(u64),
    /// A reorg to this block may take back something that is known of it.
    ChangedAfter(u64),
    /// It has paid an order, and its address is this one or sorts after it.
    PayersFrom(Address),
}

impl Observed {
    fn select(self, most: usize) -> Query {
        let mut select = query(format!("{SELECT} WHERE "));
        match self {
            Self::DueBy(time) => select.push("review_ms <= ").push_bind(time.millis()),
            Self::Behind => select.push("gap > 0"),
            Self::Unseen => select.push("is_unseen = 1 ORDER BY address"),
            Self::FollowedFrom(block) => select
                .push("is_followed = 1 AND newest_block >= ")
                .push_bind(block.cast_signed())
                .push(" AND after_block >= $1"),
            Self::ChangedAfter(block) => select.push("newest_block > ").push_bind(block.cast_signed()),
            Self::PayersFrom(first) => {
                select.push("has_paid = 1 AND address >= ").push_bind(first.to_string()).push(" ORDER BY address")
            }
        };
        select.push(" LIMIT ").push_bind(i64::try_from(most).unwrap_or(i64::MAX));
        select
    }
}

const COLUMNS: [&str; 11] = [
    "record",
    "review_ms",
    "gap",
    "is_unseen",
    "is_followed",
    "has_paid",
    "after_block",
    "after_ms",
    "since_ms",
    "newest_block",
    "last_sent_ms",
];

pub(super) const SELECT: &str = "SELECT address, record, after_block, after_ms FROM observations";

/// The columns have the newer word on where a reading starts. They are zero until an upgrade has filled them.
pub(super) fn pairs(rows: Vec<(Parsed<Address>, Json<Observation>, i64, Timestamp)>) -> Vec<(Address, Observation)> {
    let pair = |(Parsed(address), Json::<Observation>(mut known), after_block, after_time): (_, _, i64, _)| {
        if after_block > 0 {
            (known.coverage.after_block, known.coverage.after_time) = (after_block.unsigned_abs(), after_time);
        }
        (address, known)
    };
    rows.into_iter().map(pair).collect()
}

impl Reader {
    /// They are sorted, so that the order of calls to a node never depends on a query's plan.
    pub async fn observations(&mut self, addresses: &[Address]) -> Result<Vec<(Address, Observation)>> {
        let addresses = Vec::from_iter(addresses.iter().map(Address::to_string));
        let mut found = pairs(self.among(&format!("{SELECT} WHERE address"), addresses).await?);
        found.sort_unstable_by_key(|&(address, _)| address);
        Ok(found)
    }

    pub async fn observed(&mut self, which: Observed, most: usize) -> Result<Vec<(Address, Observation)>> {
        Ok(pairs(which.select(most).fetch_all(&mut self.0).await?))
    }

    /// Each with how far it has been read, and the time from which it must be.
    pub async fn wallets_behind(&mut self) -> Result<Vec<(Address, Coverage, Timestamp)>> {
        let select = query("SELECT address, gap, after_block, after_ms, since_ms FROM observations WHERE gap > 0");
        let gap = |(Parsed(address), gap, after_block, after_time, since): (_, i64, i64, _, _)| {
            (
                address,
                Coverage {
                    scope: Scope::All,
                    after_block: after_block.unsigned_abs(),
                    after_time,
                    is_cut_off: gap > 1,
                },
                since,
            )
        };
        Ok(select.fetch_all(&mut self.0).await?.into_iter().map(gap).collect())
    }

    pub async fn observed_addresses(&mut self) -> Result<Vec<Address>> {
        let rows = query("SELECT address FROM observations").fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|Parsed(address)| address).collect())
    }

    pub async fn followed_wallets(&mut self) -> Result<Vec<Address>> {
        let rows = query("SELECT address FROM observations WHERE is_followed = 1").fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|Parsed(address)| address).collect())
    }

    /// The block after which the longest of the readings starts.
    pub async fn first_observed_block(&mut self) -> Result<Option<u64>> {
        let first: Option<i64> = query("SELECT MIN(after_block) FROM observations").fetch_one(&mut self.0).await?;
        Ok(first.map(i64::unsigned_abs))
    }

    /// Each comes with the time at which it is to be judged again. With `None` that stays as it is.
    pub async fn write_observations(&mut self, all: &[(Address, &Observation, Option<Timestamp>)]) -> Result<()> {
        let mut rows = Vec::new();
        for &(address, known, review_at) in all {
            let is_behind = !known.is_paused && known.history(known.since) != History::Scanned;
            let numbers = [
                review_at.map_or(-1, Timestamp::millis),
                i64::from(is_behind) * (1 + i64::from(known.coverage.is_cut_off)),
                (!known.is_paused && !known.has_tried_snapshot_from(0)).into(),
                known.is_followed().into(),
                known.paid.is_some().into(),
                known.coverage.after_block.cast_signed(),
                known.coverage.after_time.millis(),
                known.since.millis(),
                known.newest_block().cast_signed(),
                known.activity.last_send().map_or(0, |send| send.at.time.millis()),
            ];
            let texts = [address.to_string(), serde_json::to_string(known)?].map(Into::into);
            rows.push(texts.into_iter().chain(numbers.map(Into::into)).collect());
        }
        let update = |column| match column {
            "review_ms" => "review_ms = COALESCE(NULLIF(excluded.review_ms, -1), observations.review_ms)".to_owned(),
            column => format!("{column} = excluded.{column}"),
        };
        let updates = COLUMNS.map(update).join(", ");
        let (into, ending) = (
            format!("observations (address, {})", COLUMNS.join(", ")),
            format!("ON CONFLICT (address) DO UPDATE SET {updates}"),
        );
        self.0.insert(Vec::from_iter((!rows.is_empty()).then_some(Insert { into, ending, rows }))).await
    }

    /// Moves the start of these wallets' readings back to `after`, where that still leaves them behind and they started by
    /// the block `last`. Their records are not rewritten, since there may be very many. Returns the other wallets.
    pub async fn extend_observations(
        &mut self,
        addresses: &[Address],
        after: Moment,
        last: u64,
    ) -> Result<Vec<Address>> {
        let update = query(
            "UPDATE observations SET after_block = $1, after_ms = $2 WHERE gap + 0 = 1 AND since_ms < $2 \
             AND after_block > $1 AND after_block <= $3 AND $1 > 0 AND address",
        );
        let update =
            update.bind(after.block.cast_signed()).bind(after.time).bind(i64::try_from(last).unwrap_or(i64::MAX));
        let mut update = update.among(Vec::from_iter(addresses.iter().map(Address::to_string)));
        update.push(" RETURNING address");
        let moved: HashSet<Address> =
            update.fetch_all(&mut self.0).await?.into_iter().map(|Parsed(address)| address).collect();
        Ok(addresses.iter().copied().filter(|address| !moved.contains(address)).collect())
    }

    pub async fn delete_observations(&mut self, addresses: &[Address]) -> Result<()> {
        if !addresses.is_empty() {
            let addresses = Vec::from_iter(addresses.iter().map(Address::to_string));
            query("DELETE FROM observations WHERE address").among(addresses).execute(&mut self.0).await?;
        }
        Ok(())
    }

    pub async fn review_every_observation(&mut self) -> Result<()> {
        query("UPDATE observations SET review_ms = 0").execute(&mut self.0).await.map(drop)
    }
}
