use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amount, Asset, FieldError, Fields, Handling, Timestamp, TransferId, required, who_decides};

named_enum! {
    /// `refund` is what a refund still owes. `loss` is money that was stranded or misdirected.
    WrittenOff { Refund = "refund", Loss = "loss" }
}

/// A decision to stop waiting for some money.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WriteOff {
    pub id: String,
    pub what: WrittenOff,
    pub order_id: String,
    /// Null for what an order's undeclared refunds lost.
    pub refund_id: Option<String>,
    /// What was open when it was made. It never covers more.
    pub amount: Amount,
    pub asset: Asset,
    /// For a loss: the transfers that had been lost by then. It covers no others.
    pub transfer_ids: Vec<TransferId>,
    pub at: Timestamp,
    pub who: String,
    /// The name of the API key that made it.
    pub key: Option<String>,
    pub approver: String,
    pub why: String,
    pub undone: Option<Handling>,
}

#[derive(Clone, Debug, ToSchema)]
pub struct WriteOffRequest {
    pub what: WrittenOff,
    /// Give this or `order_id`.
    pub refund_id: Option<String>,
    /// For what its undeclared refunds lost.
    pub order_id: Option<String>,
    /// By default the name of the key.
    #[schema(required = false)]
    pub who: String,
    /// Neither `who` nor the name of the key.
    pub approver: String,
    pub why: String,
}

impl WriteOffRequest {
    pub const FIELDS: &[&str] = &["what", "refund_id", "order_id", "who", "approver", "why"];

    pub fn read(fields: &impl Fields, key: Option<&str>) -> Result<Self, FieldError> {
        let request = Self {
            what: required("what", |name| fields.parsed(name))?,
            refund_id: fields.id("refund_id")?,
            order_id: fields.id("order_id")?,
            who: who_decides(fields, key)?,
            approver: required("approver", |name| fields.id(name))?,
            why: required("why", |name| fields.free_text(name))?,
        };
        if request.order_id.is_some() == request.refund_id.is_some() {
            return Err(FieldError::new("refund_id", "give either refund_id or order_id"));
        }
        if request.order_id.is_some() && request.what == WrittenOff::Refund {
            return Err(FieldError::new("what", "an order has only a loss to write off; for a refund give refund_id"));
        }
        let plain = |name: &str| name.trim().to_lowercase();
        if ["", &request.who].into_iter().chain(key).any(|asker| plain(asker) == plain(&request.approver)) {
            return Err(FieldError::new("approver", "must name someone other than the one who asks"));
        }
        Ok(request)
    }
}
