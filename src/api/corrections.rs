//! Amendments of orders and refunds.

use axum::extract::State;
use settlewatch_core::domain::{Delivery, FieldError, Fields, Network, Order, OrderView, Refund, RefundView};

use super::Shared;
use super::body::{Body, Object};
use super::lists::Id;
use super::records::{get_order, get_refund};
use super::submission::{Changed, Reason, Submission};
use super::versions::{Tagged, Target};
use crate::engine::commands::records::{AmendOrder, AmendRefund};

/// What is learnt later.
const ORDER_AMENDMENTS: &[&str] = &[
    "tx_hash",
    "nonce",
    "expires_at",
    "refund_to",
    "refund_deadline",
    "refund_window",
    "metadata",
    "cancelled",
    "agent",
    "run_id",
    "customer",
    "resource",
    "delivery_outcome",
    "response_status",
    "delivered_at",
];
const REFUND_AMENDMENTS: &[&str] = &[
    "tx_hash",
    "due_at",
    "destination",
    "sender",
    "reason",
    "metadata",
    "cancelled",
    "case_id",
    "owner",
    "remedy",
    "deadline",
    "next_action",
];
/// What was wrong from the start, and so needs a reason.
const ORDER_CORRECTIONS: &[&str] =
    &["amount", "asset", "payer", "payee", "created_at", "side", "line_items", "tax", "fees"];
const REFUND_CORRECTIONS: &[&str] = &["amount", "approved_at"];

fn read(
    submission: Submission,
    body: &Body,
    amendments: &[&str],
    corrections: &[&str],
) -> Changed<(Submission, Object)> {
    let changes = body.object(&[amendments, corrections, Reason::FIELDS].concat())?;
    let submission = submission.because(&changes)?;
    if let Some(field) = corrections.iter().find(|field| changes.has(field)) {
        submission.require_why(&format!("to correct {field}"))?;
    }
    Ok((submission, changes))
}

/// Amend `tx_hash`, `nonce`, `expires_at`, `refund_to`, `refund_deadline`, `refund_window`, `metadata`, `cancelled`, `agent`, `run_id`, `resource` or the delivery. With a `why`, correct `amount`, `asset`, `payer`, `payee`, `created_at`, `side`, `line_items`, `tax` or `fees`
#[utoipa::path(patch, path = "/v1/orders/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = OrderView)))]
pub async fn patch_order(
    State(context): Shared,
    submission: Submission,
    Id(id): Id,
    body: Body,
) -> Changed<Tagged<OrderView>> {
    let (submission, changes) = read(submission, &body, ORDER_AMENDMENTS, ORDER_CORRECTIONS)?;
    let amend = move |order: &Order, network: &Network| amend_order(order, changes.clone(), network);
    submission.run(&context, [Target::Order(id.clone())], AmendOrder(id.clone(), amend)).await?;
    Ok(get_order(State(context), Id(id)).await?)
}

fn amend_order(before: &Order, changes: Object, network: &Network) -> Result<Order, FieldError> {
    let mut order = before.clone();
    // News of a delivery replaces what followed from the old.
    if let Some(call) = &mut order.call {
        let (outcome, has_status) = (changes.parsed("delivery_outcome")?, changes.json("response_status")?.is_some());
        if has_status || outcome.is_some_and(|outcome: Delivery| outcome != Delivery::Delivered) {
            call.delivered_at = None;
        }
        if has_status || changes.time("delivered_at")?.is_some() {
            call.delivery_outcome = None;
        }
    }
    let order = changes.amend(&order, network)?;
    let signed = [
        ("payer", order.payer != before.payer),
        ("payee", order.payee != before.payee),
        ("asset", order.asset != before.asset),
    ];
    if let Some((field, _)) = signed.into_iter().find(|(_, differs)| *differs && before.x402.is_some()) {
        return Err(FieldError::new(
            field,
            "comes from the x402 payment that the payer signed, and cannot be corrected",
        ));
    }
    Ok(Order { undone: before.undone && order.cancelled, ..order })
}

/// Amend `tx_hash`, `due_at`, `destination`, `sender`, `reason`, `metadata`, `cancelled`, or its case's fields. With a `why`, correct `amount` or `approved_at`
#[utoipa::path(patch, path = "/v1/refunds/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = RefundView)))]
pub async fn patch_refund(
    State(context): Shared,
    submission: Submission,
    Id(id): Id,
    body: Body,
) -> Changed<Tagged<RefundView>> {
    let (submission, changes) = read(submission, &body, REFUND_AMENDMENTS, REFUND_CORRECTIONS)?;
    let amend = move |refund: &Refund, network: &Network| amend_refund(refund, changes.clone(), network);
    submission.run(&context, [Target::Refund(id.clone())], AmendRefund(id.clone(), amend)).await?;
    Ok(get_refund(State(context), Id(id)).await?)
}

fn amend_refund(before: &Refund, changes: Object, network: &Network) -> Result<Refund, FieldError> {
    let refund = before.amended(changes.amend(before, network)?);
    match (before.approved_at, refund.approved_at) {
        (None, Some(_)) => {
            Err(FieldError::new("approved_at", "cannot be corrected, since the refund has not been approved"))
        }
        (Some(_), None) => Err(FieldError::new("approved_at", "cannot be cleared; deny or cancel the refund instead")),
        _ if refund.amount < refund.settled_elsewhere() => Err(FieldError::new(
            "amount",
            format!("is less than the {} that was paid another way", refund.settled_elsewhere()),
        )),
        _ => Ok(refund),
    }
}
