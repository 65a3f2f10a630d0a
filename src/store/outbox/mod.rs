//! Notifications. The engine writes `outbox`; a channel's dispatcher turns its rows into `deliveries`, and keeps
//! `notice_states` and `channel_marks` in the same transaction, so that a restart neither repeats nor loses anything.

mod deliveries;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{AlertView, Severity, Timestamp};

use super::lease::Lease;
use super::{Event, Store, decode};
use crate::store::format::events;
use crate::store::sql::{Json, query};
pub use deliveries::{Delivery, DeliveryFilter, DeliveryState, Verdict};

/// Rows read or written at once. Small, since the engine waits for the same write lock.
pub const PAGE_ROWS: i64 = 500;

/// What a channel knows of an open alert.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoticeState {
    pub stage: Stage,
    pub severity: Severity,
    /// When it opened or took this severity, which is when the wait for an acknowledgement began.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The channel will be told if it is escalated.
    Held,
    Told,
    Escalated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// When a digest was last considered.
    pub digest: Option<Timestamp>,
    /// The `alerts.since` of the last summary, and the newest alert in it.
    pub summary: Option<(Timestamp, i64)>,
}

/// An alert, seen from one channel.
pub struct Case {
    pub seq: i64,
    pub view: AlertView,
    pub notice_state: Option<NoticeState>,
    /// Whether the outbox has news of it, which `notice_state` does not reflect yet.
    pub has_news: bool,
}

pub struct NewDelivery {
    pub subject: String,
    pub kind: String,
    pub body: String,
}

/// What a dispatcher commits at once.
#[derive(Default)]
pub struct Dispatch {
    /// The outbox has been dealt with up to this event.
    pub through_event: i64,
    pub notice_states: std::collections::BTreeMap<String, Option<NoticeState>>,
    pub deliveries: Vec<NewDelivery>,
    pub marks: Option<Marks>,
}

type CaseRow = (i64, String, Option<String>, Option<i64>);

fn cases(rows: Vec<CaseRow>) -> Result<Vec<Case>> {
    let case = |(seq, view, notice_state, news): CaseRow| {
        let notice_state = notice_state.as_deref().map(decode).transpose()?;
        Ok(Case { seq, view: decode(&view)?, notice_state, has_news: news.is_some() })
    };
    rows.into_iter().map(case).collect()
}

impl Store {
    /// The oldest events in a channel's outbox, each with what the channel knows of its alert.
    pub async fn outbox(&self, endpoint: &str) -> Result<Vec<(Event, Option<NoticeState>)>> {
        let select = query(
            "SELECT o.event_seq, s.record FROM outbox o
             LEFT JOIN standings s ON s.endpoint = o.endpoint AND s.alert_id = o.subject
             WHERE o.endpoint = $1 ORDER BY o.event_seq LIMIT $2",
        );
        let db = &mut *self.pool.get().await?;
        let rows: Vec<(i64, Option<Json<NoticeState>>)> =
            select.bind(endpoint).bind(PAGE_ROWS).fetch_all(&mut *db).await?;
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let seqs = Vec::from_iter(rows.iter().map(|(seq, _)| *seq));
        let news =
            events::load(db, query("SELECT * FROM events WHERE seq").among(seqs).between("", " ORDER BY seq")).await?;
        Ok(news.into_iter().zip(rows).map(|(event, (_, state))| (event, state.map(|Json(state)| state))).collect())
    }

    pub async fn outbox_length(&self) -> Result<i64> {
        query("SELECT COUNT(*) FROM outbox").fetch_one(&self.pool).await
    }

    /// A page of open alerts.
    pub async fn open_cases(&self, endpoint: &str, after: i64) -> Result<Vec<Case>> {
        let select = query(
            "SELECT a.seq, a.record, s.record,
                 (SELECT MIN(event_seq) FROM outbox o WHERE o.endpoint = $1 AND o.subject = a.id)
             FROM alerts a LEFT JOIN standings s ON s.endpoint = $1 AND s.alert_id = a.id
             WHERE a.state = 'open' AND a.seq > $2 ORDER BY a.seq LIMIT $3",
        );
        cases(select.bind(endpoint).bind(after).bind(PAGE_ROWS).fetch_all(&self.pool).await?)
    }

    /// A page of alerts that were resolved while the channel was out of the config.
    pub async fn lapsed_cases(&self, endpoint: &str) -> Result<Vec<Case>> {
        let select = query(
            "SELECT a.seq, a.record, s.record, NULL FROM standings s JOIN alerts a ON a.id = s.alert_id
             WHERE s.endpoint = $1 AND a.state <> 'open'
             AND NOT EXISTS (SELECT 1 FROM outbox o WHERE o.endpoint = $1 AND o.subject = a.id) LIMIT $2",
        );
        cases(select.bind(endpoint).bind(PAGE_ROWS).fetch_all(&self.pool).await?)
    }

    pub async fn newest_event(&self) -> Result<i64> {
        query("SELECT COALESCE(MAX(seq), 0) FROM events").fetch_one(&self.pool).await
    }

    pub async fn channel_marks(&self, endpoint: &str) -> Result<Marks> {
        let select = query("SELECT record FROM channel_marks WHERE endpoint = $1").bind(endpoint);
        let record: Option<String> = select.fetch_optional(&self.pool).await?;
        record.as_deref().map_or_else(|| Ok(Marks::default()), decode)
    }

    pub async fn dispatch(&self, endpoint: &str, channel: &str, dispatch: Dispatch, lease: &Lease) -> Result<()> {
        let mut transaction = self.pool.get().await?;
        // Each new delivery is numbered after the last, of whichever channel.
        transaction.begin_in_turn("deliveries").await?;
        lease.fence(&mut transaction).await?;
        let take = query("DELETE FROM outbox WHERE endpoint = $1 AND event_seq <= $2");
        take.bind(endpoint).bind(dispatch.through_event).execute(&mut transaction).await?;
        for (alert_id, notice_state) in dispatch.notice_states {
            let change = match notice_state {
                None => {
                    query("DELETE FROM standings WHERE endpoint = $1 AND alert_id = $2").bind(endpoint).bind(alert_id)
                }
                Some(notice_state) => {
                    let upsert = query(
                        "INSERT INTO standings (endpoint, alert_id, record) VALUES ($1, $2, $3)
                         ON CONFLICT (endpoint, alert_id) DO UPDATE SET record = excluded.record",
                    );
                    upsert.bind(endpoint).bind(alert_id).bind(serde_json::to_string(&notice_state)?)
                }
            };
            change.execute(&mut transaction).await?;
        }
        let now = crate::clock::now().millis();
        for NewDelivery { subject, kind, body } in dispatch.deliveries {
            let insert = query(
                "INSERT INTO deliveries (seq, endpoint, channel, subject, type, state, attempts, created_ms, next_attempt_ms, body)
                 VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM deliveries), $1, $2, $3, $4, 'waiting', 0, $5, 0, $6)",
            );
            let insert = insert.bind(endpoint).bind(channel).bind(subject).bind(kind).bind(now).bind(body);
            insert.execute(&mut transaction).await?;
        }
        if let Some(marks) = dispatch.marks {
            let upsert = query(
                "INSERT INTO channel_marks (endpoint, record) VALUES ($1, $2)
                 ON CONFLICT (endpoint) DO UPDATE SET record = excluded.record",
            );
            upsert.bind(endpoint).bind(serde_json::to_string(&marks)?).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }
}
