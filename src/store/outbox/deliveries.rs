//! Each channel's queue, and what became of it.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::Timestamp;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use super::PAGE_ROWS;
use crate::store::sql::{Row, query};
use crate::store::{Page, Store};

const DELIVERED_KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const FAILED_KEPT_FOR: Duration = Duration::from_secs(90 * 86_400);
/// A delivered one also goes once this many newer ones have been made.
const DELIVERED_KEPT_AT_MOST: i64 = 100_000;
/// The `next_attempt_ms` of a delivery that a person has asked for, until its courier has heard of that.
const REPLAYED: i64 = 1;

named_enum! {
    /// The list may grow.
    DeliveryState { Waiting = "waiting", Delivered = "delivered", Failed = "failed" }
}

/// One piece of news for one channel. Several may travel in one message.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = NotificationDelivery)]
pub struct Delivery {
    pub id: i64,
    pub channel: String,
    /// Such as `alert.opened` or `alerts.digest`. The list may grow.
    #[serde(rename = "type")]
    pub kind: String,
    /// Null on a digest or a summary. A change of status has its subject here, such as `refund r1`.
    pub alert_id: Option<String>,
    /// On a change of status: the id of the order or the refund, as `type` says.
    pub record_id: Option<String>,
    /// How much later news of the same subject a replay would send with it.
    pub later: i64,
    pub state: DeliveryState,
    pub attempts: i64,
    pub created_at: Timestamp,
    /// Set while it waits out a pause after a failed attempt.
    pub next_attempt_at: Option<Timestamp>,
    /// When it was delivered, or refused for good.
    pub finished_at: Option<Timestamp>,
    /// Why the last attempt failed.
    pub error: Option<String>,
    #[serde(skip)]
    pub endpoint: String,
    #[serde(skip)]
    subject: String,
}

#[derive(Default)]
pub struct DeliveryFilter {
    pub state: Option<DeliveryState>,
    /// Only those that have failed, or wait after a failed attempt.
    pub is_failing: bool,
    pub channel: Option<String>,
    pub alert_id: Option<String>,
}

/// A delivery as its courier needs it.
pub struct Parcel {
    pub id: i64,
    pub attempts: u32,
    pub body: String,
}

/// How an attempt ended.
pub enum Verdict {
    Delivered,
    Postponed { cause: String, until: Timestamp },
    Failed { cause: String },
}

/// A channel's deliveries in one state.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub count: i64,
    pub oldest: Timestamp,
    pub newest: Timestamp,
}

fn time(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis).unwrap_or(Timestamp::MIN)
}

fn delivery(row: &Row) -> Result<Delivery> {
    let (subject, kind, next_attempt): (String, String, i64) = (row.get(3)?, row.get(4)?, row.get(8)?);
    // A change of status has a subject such as `refund r1`.
    let record_id = subject.split_once(' ').filter(|_| kind.ends_with(".status_changed")).map(|(_, id)| id.to_owned());
    Ok(Delivery {
        id: row.get(0)?,
        endpoint: row.get(1)?,
        channel: row.get(2)?,
        alert_id: (subject != kind).then(|| subject.clone()),
        record_id,
        later: row.get(11)?,
        subject,
        kind,
        state: row.get::<String>(5)?.parse().map_err(anyhow::Error::msg)?,
        attempts: row.get(6)?,
        created_at: time(row.get(7)?),
        next_attempt_at: (next_attempt > REPLAYED).then(|| time(next_attempt)),
        finished_at: row.integer(9)?.map(time),
        error: row.get(10)?,
    })
}

impl Store {
    /// The oldest that are due. An alert's later news waits for its earlier, so "resolved" never comes before "opened".
    pub async fn due_deliveries(&self, endpoint: &str, now: Timestamp, limit: i64) -> Result<Vec<Parcel>> {
        let select = query(
            "SELECT seq, attempts, body FROM deliveries d
             WHERE state = 'waiting' AND endpoint = $1 AND next_attempt_ms <= $2 AND NOT EXISTS (
                 SELECT 1 FROM deliveries p WHERE p.subject = d.subject AND p.endpoint = d.endpoint
                 AND p.state = 'waiting' AND p.seq < d.seq AND p.next_attempt_ms > $2)
             ORDER BY seq LIMIT $3",
        );
        let rows: Vec<(i64, i64, String)> =
            select.bind(endpoint).bind(now.millis()).bind(limit).fetch_all(&self.pool).await?;
        let parcel = |(id, attempts, body)| Parcel { id, attempts: u32::try_from(attempts).unwrap_or(u32::MAX), body };
        Ok(rows.into_iter().map(parcel).collect())
    }

    /// What has been delivered stays so, whatever a channel's paused former holder reports later.
    pub async fn record_attempt(&self, ids: &[i64], verdict: &Verdict, now: Timestamp) -> Result<()> {
        let (state, error, next_attempt, finished) = match verdict {
            Verdict::Delivered => (DeliveryState::Delivered, None, 0, Some(now.millis())),
            Verdict::Postponed { cause, until } => (DeliveryState::Waiting, Some(cause.as_str()), until.millis(), None),
            Verdict::Failed { cause } => (DeliveryState::Failed, Some(cause.as_str()), 0, Some(now.millis())),
        };
        let update = query(
            "UPDATE deliveries SET attempts = attempts + 1, state = $1, error = $2, next_attempt_ms = $3, finished_ms = $4
             WHERE state <> 'delivered' AND seq",
        );
        update.bind(state.name()).bind(error).bind(next_attempt).bind(finished).among(ids).execute(&self.pool).await?;
        Ok(())
    }

    /// For each channel that has any in that state.
    pub async fn backlogs(&self, state: DeliveryState) -> Result<std::collections::BTreeMap<String, Backlog>> {
        let select = query(
            "SELECT endpoint, COUNT(*), MIN(created_ms), MAX(created_ms) FROM deliveries WHERE state = $1 GROUP BY endpoint",
        );
        let rows: Vec<(String, i64, i64, i64)> = select.bind(state.name()).fetch_all(&self.pool).await?;
        let backlog = |(endpoint, count, oldest, newest)| {
            (endpoint, Backlog { count, oldest: time(oldest), newest: time(newest) })
        };
        Ok(rows.into_iter().map(backlog).collect())
    }

    pub async fn deliveries(&self, filter: &DeliveryFilter, after: i64, limit: usize) -> Result<Page<Delivery>> {
        let mut select = query(
            "SELECT seq, endpoint, channel, subject, type, state, attempts, created_ms, next_attempt_ms, finished_ms, error,
             (SELECT COUNT(*) FROM deliveries later WHERE later.subject = deliveries.subject
              AND later.subject <> later.type AND later.endpoint = deliveries.endpoint AND later.seq > deliveries.seq)
             FROM deliveries WHERE seq > ",
        );
        select.push_bind(after);
        let conditions = [
            (" AND state = ", filter.state.map(DeliveryState::name)),
            (" AND channel = ", filter.channel.as_deref()),
            (" AND subject = ", filter.alert_id.as_deref()),
        ];
        for (condition, value) in conditions {
            if let Some(value) = value {
                select.push(condition).push_bind(value);
            }
        }
        if filter.is_failing {
            select.push(" AND state IN ('failed', 'waiting') AND error IS NOT NULL");
        }
        select.push(" ORDER BY seq LIMIT ").push_bind(i64::try_from(limit)? + 1);
        let rows: Vec<Row> = select.fetch_all(&self.pool).await?;
        let next = rows.get(limit).and(rows.iter().rev().nth(1)).map(|row| row.get(0)).transpose()?;
        Ok(Page { rows: rows.iter().take(limit).map(delivery).collect::<Result<_>>()?, next })
    }

    pub async fn delivery(&self, id: i64) -> Result<Option<Delivery>> {
        let page = self.deliveries(&DeliveryFilter::default(), id.saturating_sub(1), 1).await?;
        Ok(page.rows.into_iter().find(|delivery| delivery.id == id))
    }

    /// Queues it again with all later news of its alert, lest an old "opened" have the last word.
    pub async fn replay(&self, delivery: &Delivery) -> Result<()> {
        let update = query(
            "UPDATE deliveries SET state = 'waiting', next_attempt_ms = $4, finished_ms = NULL
             WHERE seq = $1 OR (subject = $2 AND subject <> type AND endpoint = $3 AND seq > $1)",
        );
        update
            .bind(delivery.id)
            .bind(&delivery.subject)
            .bind(&delivery.endpoint)
            .bind(REPLAYED)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Whether a person has asked for any of a channel's deliveries since this was last called.
    pub async fn take_replays(&self, endpoint: &str) -> Result<bool> {
        let asked = |start| {
            query(format!("{start} WHERE state = 'waiting' AND endpoint = $1 AND next_attempt_ms = $2"))
                .bind(endpoint)
                .bind(REPLAYED)
        };
        if !asked("SELECT 1 FROM deliveries").exists(&self.pool).await? {
            return Ok(false);
        }
        asked("UPDATE deliveries SET next_attempt_ms = 0").execute(&self.pool).await.map(|_| true)
    }

    /// The bodies of the resolutions that a channel has taken since then.
    pub async fn resolutions_since(&self, endpoint: &str, since: Timestamp) -> Result<Vec<String>> {
        let select = query(
            "SELECT body FROM deliveries WHERE state = 'delivered' AND endpoint = $1 AND finished_ms >= $2
             AND type = 'alert.resolved' AND NOT EXISTS (
                 SELECT 1 FROM deliveries later WHERE later.subject = deliveries.subject AND later.endpoint = $1
                 AND later.seq > deliveries.seq)
             ORDER BY seq DESC LIMIT $3",
        );
        select.bind(endpoint).bind(since.millis()).bind(PAGE_ROWS).fetch_all(&self.pool).await
    }

    /// Forgets some old deliveries, and says whether there were any. The newest stays, so that ids are never reused,
    /// and so does whatever a replay of a failed one would bring along.
    pub async fn prune_deliveries(&self, now: Timestamp) -> Result<bool> {
        let delete = query(
            "DELETE FROM deliveries WHERE seq IN (
                 SELECT seq FROM deliveries d WHERE seq < (SELECT MAX(seq) FROM deliveries) AND (
                     (state = 'failed' AND finished_ms < $1)
                     OR (state = 'delivered' AND (finished_ms < $2 OR seq <= (SELECT MAX(seq) FROM deliveries) - $3)
                         AND NOT EXISTS (SELECT 1 FROM deliveries f WHERE f.subject = d.subject
                             AND f.endpoint = d.endpoint AND f.state = 'failed' AND f.seq < d.seq)))
                 ORDER BY seq LIMIT $4)",
        );
        let delete = delete.bind((now - FAILED_KEPT_FOR).millis()).bind((now - DELIVERED_KEPT_FOR).millis());
        Ok(delete.bind(DELIVERED_KEPT_AT_MOST).bind(PAGE_ROWS).execute(&self.pool).await? > 0)
    }
}

#[cfg(test)]
mod tests {
    use settlewatch_core::testing::at;
    use settlewatch_testkit::Scratch;

    use super::super::{Dispatch, NewDelivery};
    use super::*;
    use crate::testing::TestDatabase;

    #[tokio::test]
    async fn old_deliveries_go_unless_they_wait_or_a_replay_needs_them() {
        let database = Scratch::new();
        let store = Store::open(&database.config("")).await.unwrap();
        let deliveries = ["waits", "done", "refused", "refused", "newest"].map(|subject| NewDelivery {
            subject: subject.into(),
            kind: "alert.opened".into(),
            body: String::new(),
        });
        store
            .dispatch(
                "e",
                "slack 1",
                Dispatch { deliveries: deliveries.into(), ..Dispatch::default() },
                &Default::default(),
            )
            .await
            .unwrap();
        store.record_attempt(&[2, 4, 5], &Verdict::Delivered, at(0)).await.unwrap();
        store.record_attempt(&[2, 3], &Verdict::Failed { cause: "no".into() }, at(0)).await.unwrap();

        for (days, expected) in [(29, &[1, 2, 3, 4, 5][..]), (31, &[1, 3, 4, 5]), (91, &[1, 5])] {
            while store.prune_deliveries(at(days * 86_400)).await.unwrap() {}
            let left = store.deliveries(&DeliveryFilter::default(), 0, 10).await.unwrap().rows;
            assert_eq!(left.iter().map(|delivery| delivery.id).collect::<Vec<_>>(), expected, "after {days} days");
        }
    }
}
