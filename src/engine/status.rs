//! How far the engine has come, as of its last commit.

use serde::Serialize;
use settlewatch_core::domain::Timestamp;
use utoipa::ToSchema;

use super::State;
use crate::store::index::NeedKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Status {
    /// The newest block that a node has reported.
    pub head_block: Option<u64>,
    /// The newest block whose reading has been tied to its hash.
    pub scanned_block: Option<u64>,
    pub final_block: Option<u64>,
    /// The chain clock: the time of `final_block`.
    pub as_of: Option<Timestamp>,
    /// False while any catch-up, backfill or look-up is outstanding.
    pub caught_up: bool,
    /// The time of `scanned_block`.
    pub scanned_at: Option<Timestamp>,
    /// The newest entry of the event log.
    pub last_event: i64,
}

impl Status {
    pub(super) fn of(state: &State) -> Self {
        let (position, backlog) = (state.position, &state.backlog);
        let lookups =
            [NeedKind::Receipt, NeedKind::Proof, NeedKind::RefundTrace, NeedKind::PaymentTrace, NeedKind::Events];
        let has_lookups = lookups.into_iter().any(|kind| backlog.has(kind))
            || backlog.has_due(NeedKind::Header, state.proven_block());
        Self {
            head_block: position.map(|position| position.head),
            scanned_block: state.proven_block(),
            final_block: state.final_block(),
            as_of: state.clock(),
            caught_up: state.is_at_head
                && state.watches.is_done()
                && super::observed::is_done(state)
                && state.is_escrow_current()
                && !state.has_matching_due()
                && !has_lookups,
            scanned_at: position.map(|position| position.proven.time),
            last_event: state.last_event,
        }
    }
}
