//! What a start reads.

use anyhow::Result;
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, AlertView, Subject, Timestamp};
use settlewatch_core::matching::AddressRoles;
use settlewatch_core::matching::check::Reservation;

use crate::store::common::{Common, alerts, common, keyed, values};
use crate::store::sql::{Json, Parsed, query};
use crate::store::{Writer, settings};

/// Alerts that a person has resolved, though their condition holds.
pub(super) const DEALT_WITH: &str = "FROM alerts WHERE state = 'resolved' AND subject IS NOT NULL";
const OF_A_FACT: &str = r#"(subject LIKE '{"order"%' OR subject LIKE '{"refund"%' OR subject LIKE '{"transfer"%')"#;

/// Each with its place in lists.
pub struct StoredAlerts {
    /// Those whose condition holds, less the resolved ones that rest with their subject.
    pub standing: Vec<(Subject, i64, AlertView)>,
    /// Those whose condition has ended, and that have an owner or notes.
    pub ended: Vec<(i64, AlertView)>,
}

pub struct Opening {
    pub common: Common,
    /// Each with the time that it waits for, if it waits for nothing else.
    pub open_facts: Vec<(u64, Option<Timestamp>)>,
    pub address_roles: HashMap<Address, AddressRoles>,
    pub wallets_with_roles: Vec<Address>,
    pub escrow_cursor: Option<Anchor>,
    pub reservations: HashMap<String, Vec<Reservation>>,
    pub alerts: StoredAlerts,
    pub has_alerts_at_rest: bool,
    pub last_order: u64,
    pub last_refund: u64,
    pub last_event: i64,
}

impl Writer {
    pub async fn setting<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        settings::get(&mut *self.connection().await?, name).await
    }

    pub async fn activity<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        values(&mut *self.connection().await?, "SELECT record FROM activity").await
    }

    pub async fn opening(&mut self, start_block: Option<u64>) -> Result<Opening> {
        let escrow_cursor = self.setting("escrow").await?;
        let db = &mut *self.connection().await?;
        let mut standing = alerts(db, query("SELECT subject, seq, record FROM alerts WHERE state = 'open'")).await?;
        standing
            .extend(alerts(db, query(format!("SELECT subject, seq, record {DEALT_WITH} AND NOT {OF_A_FACT}"))).await?);
        let ended = "SELECT seq, record FROM alerts WHERE subject IS NULL AND (owner IS NOT NULL OR note_count > 0)";
        let ended = query(ended).fetch_all(&mut *db).await?.into_iter().map(|(seq, Json(view))| (seq, view)).collect();
        let with_roles = query("SELECT address FROM wallets WHERE role IN ('ours', 'guarantor', 'other')");
        let last = "SELECT (SELECT COALESCE(MAX(seq), 0) FROM orders), (SELECT COALESCE(MAX(seq), 0) FROM refunds), \
                    (SELECT COALESCE(MAX(seq), 0) FROM events)";
        let (last_order, last_refund, last_event): (i64, i64, i64) = query(last).fetch_one(&mut *db).await?;
        let open_facts = query("SELECT fact, waits_until_ms FROM open_facts").fetch_all(&mut *db).await?;
        let open_fact =
            |(fact, until): (i64, Option<i64>)| (fact.unsigned_abs(), until.and_then(Timestamp::from_millis));
        Ok(Opening {
            common: common(db, start_block).await?,
            open_facts: open_facts.into_iter().map(open_fact).collect(),
            address_roles: keyed(db, "SELECT address, record FROM dealings").await?,
            wallets_with_roles: with_roles.fetch_all(&mut *db).await?.into_iter().map(|Parsed(one)| one).collect(),
            escrow_cursor,
            reservations: keyed(db, "SELECT order_id, record FROM reservations").await?,
            alerts: StoredAlerts { standing, ended },
            has_alerts_at_rest: query(format!("SELECT 1 {DEALT_WITH} LIMIT 1")).exists(db).await?,
            last_order: last_order.unsigned_abs(),
            last_refund: last_refund.unsigned_abs(),
            last_event,
        })
    }
}
