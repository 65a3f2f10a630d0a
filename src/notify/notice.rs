//! One piece of news. It is stored as the body that a webhook gets, from which other services make their own.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use settlewatch_core::domain::{AlertView, Timestamp};
use settlewatch_core::named_enum;

use super::summary::Summary;

pub const DIGEST: &str = "alerts.digest";
pub const SUMMARY: &str = "alerts.summary";
const TEST: &str = "alerts.test";

pub const TEST_MESSAGE: &str = "This is a test from settlewatch. Alerts will reach you here. Nothing is wrong.";

named_enum! {
    /// What happened to an alert. `Replaced` ends it at a service that must then see it as new.
    Change {
        Escalated = "alert.escalated",
        Opened = "alert.opened",
        Updated = "alert.updated",
        Acknowledged = "alert.acknowledged",
        Resolved = "alert.resolved",
        Replaced = "alert.replaced",
    }
}

pub struct Notice {
    pub body: String,
    pub timestamp: Timestamp,
    pub news: News,
}

pub enum News {
    Alert(Change, Box<AlertView>),
    Digest(Summary),
    /// Of alerts from before `alerts.since`.
    History(Summary),
    Test,
    /// An event that only webhooks pass on.
    Other,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a, T> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: Timestamp,
    data: T,
}

/// The body for news that is not in the event log, and so has no `id`.
pub fn body(kind: &str, now: Timestamp, data: &impl Serialize) -> String {
    serde_json::to_string(&Envelope { kind, timestamp: now, data }).expect("notices have string keys")
}

pub fn test_body() -> String {
    body(TEST, crate::clock::now(), &serde_json::json!({"message": TEST_MESSAGE}))
}

impl Notice {
    pub fn read(body: String) -> Result<Self> {
        let Envelope { kind, timestamp, data } = serde_json::from_str::<Envelope<'_, &RawValue>>(&body)?;
        let news = match (kind, kind.parse()) {
            (_, Ok(change)) => News::Alert(change, serde_json::from_str(data.get())?),
            (DIGEST, _) => News::Digest(serde_json::from_str(data.get())?),
            (SUMMARY, _) => News::History(serde_json::from_str(data.get())?),
            (TEST, _) => News::Test,
            _ => News::Other,
        };
        Ok(Self { body, timestamp, news })
    }

    pub fn alert(&self) -> Option<(Change, &AlertView)> {
        if let News::Alert(change, view) = &self.news { Some((*change, view)) } else { None }
    }
}
