use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amount, FieldError, Fields, TransferId, optional_positive_amount, required};

named_enum! {
    /// `clear` withdraws an earlier decision on the same transfer and record.
    Action { Match = "match", Forbid = "forbid", Clear = "clear" }
}

/// A person's ruling on one transfer and one record. The latest on a pair stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub action: Action,
    pub transfer_id: TransferId,
    /// Give this or `refund_id`.
    pub order_id: Option<String>,
    pub refund_id: Option<String>,
    /// How much of the transfer to match. By default all that other decisions leave of it.
    pub amount: Option<Amount>,
    /// By default the name of the key.
    #[schema(required = false)]
    pub who: String,
    /// The name of the API key that made it.
    #[schema(read_only)]
    pub key: Option<String>,
    pub why: String,
}

/// The `who` of a request, which is required only where no key names the caller.
pub fn who_decides(fields: &impl Fields, key: Option<&str>) -> Result<String, FieldError> {
    required("who", |name| Ok(fields.id(name)?.or(key.map(str::to_owned))))
}

impl Decision {
    pub const FIELDS: &[&str] = &["action", "transfer_id", "order_id", "refund_id", "amount", "who", "why"];

    pub fn read(fields: &impl Fields, key: Option<&str>) -> Result<Self, FieldError> {
        let decision = Self {
            action: required("action", |name| fields.parsed(name))?,
            transfer_id: required("transfer_id", |name| fields.parsed(name))?,
            order_id: fields.id("order_id")?,
            refund_id: fields.id("refund_id")?,
            amount: optional_positive_amount(fields)?,
            who: who_decides(fields, key)?,
            key: key.map(str::to_owned),
            why: required("why", |name| fields.free_text(name))?,
        };
        if decision.order_id.is_some() == decision.refund_id.is_some() {
            return Err(FieldError::new("order_id", "give either order_id or refund_id"));
        }
        Ok(decision)
    }
}
