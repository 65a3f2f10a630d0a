//! Notifications that wait to be delivered.

use anyhow::Result;

use super::Store;
use crate::domain::Timestamp;

pub struct Delivery {
    pub event: i64,
    pub attempts: u32,
    pub body: String,
}

impl Store {
    /// The oldest that are due. An alert's later news waits for its earlier, so "resolved" never comes before "opened".
    pub async fn due_deliveries(&self, endpoint: &str, now: Timestamp) -> Result<Vec<Delivery>> {
        let query = sqlx::query_as(
            "SELECT o.event_seq, o.attempts, e.record FROM outbox o JOIN events e ON e.seq = o.event_seq
             WHERE o.endpoint = $1 AND o.next_attempt_ms <= $2 AND NOT EXISTS (
                 SELECT 1 FROM outbox p WHERE p.endpoint = o.endpoint AND p.subject = o.subject AND p.event_seq < o.event_seq)
             ORDER BY o.event_seq LIMIT 64",
        );
        let rows: Vec<(i64, i64, String)> = query.bind(endpoint).bind(now.millis()).fetch_all(&self.pool).await?;
        let delivery =
            |(event, attempts, body)| Delivery { event, attempts: u32::try_from(attempts).unwrap_or(u32::MAX), body };
        Ok(rows.into_iter().map(delivery).collect())
    }

    pub async fn delivered(&self, endpoint: &str, event: i64) -> Result<()> {
        let delete = sqlx::query("DELETE FROM outbox WHERE endpoint = $1 AND event_seq = $2");
        delete.bind(endpoint).bind(event).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn postpone(&self, endpoint: &str, event: i64, until: Timestamp) -> Result<()> {
        let update = sqlx::query(
            "UPDATE outbox SET attempts = attempts + 1, next_attempt_ms = $1 WHERE endpoint = $2 AND event_seq = $3",
        );
        update.bind(until.millis()).bind(endpoint).bind(event).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn undelivered_by_endpoint(&self) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as("SELECT endpoint, COUNT(*) FROM outbox GROUP BY endpoint").fetch_all(&self.pool).await?)
    }
}
