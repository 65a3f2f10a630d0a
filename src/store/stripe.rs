//! What Stripe has said of each charge and refund.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::lease::Lease;
use super::sql::query;

impl Store {
    /// The charge, if it has come, and its refunds.
    pub async fn stripe_objects<T: DeserializeOwned>(&self, charge_id: &str) -> Result<Vec<T>> {
        let select = query("SELECT record FROM stripe_objects WHERE charge_id = $1 ORDER BY id");
        select.bind(charge_id).records(&self.pool).await
    }

    pub async fn save_stripe_object(
        &self,
        id: &str,
        charge_id: &str,
        record: &impl Serialize,
        lease: &Lease,
    ) -> Result<()> {
        let upsert = query(
            "INSERT INTO stripe_objects (id, charge_id, record) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET record = excluded.record",
        );
        self.write_under(lease, upsert.bind(id).bind(charge_id).bind(serde_json::to_string(record)?)).await
    }
}
