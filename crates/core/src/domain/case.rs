//! The case behind a refund: who handles it, by when, and how it was decided.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amount, FieldError, Fields, Handling, Timestamp};

named_enum! {
    CaseOutcome { Approved = "approved", Denied = "denied", Withdrawn = "withdrawn" }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RefundCase {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What the customer asks for, or is to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// By when the case must be dealt with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Timestamp>,
    /// The latest use of `/approve`, `/deny` or `/withdraw`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    pub ruling: Option<Box<CaseRuling>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CaseRuling {
    pub outcome: CaseOutcome,
    /// What was asked for. An approval may have changed the refund's amount since.
    pub requested_amount: Amount,
    #[serde(flatten)]
    pub handling: Handling,
}

impl RefundCase {
    pub fn read(fields: &impl Fields) -> Result<Self, FieldError> {
        Ok(Self {
            case_id: fields.id("case_id")?,
            owner: fields.id("owner")?,
            remedy: fields.free_text("remedy")?,
            deadline: fields.time("deadline")?,
            next_action: fields.free_text("next_action")?,
            requested_at: fields.time("requested_at")?,
            ruling: None,
        })
    }
}
