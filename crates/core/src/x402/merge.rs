//! Adds a report to the order that earlier ones made. Nothing that was known is taken back.

use super::PaymentReport;
use super::report::protect;
use crate::domain::{Call, FieldError, Order, RefundLinks, Reported, X402, quote};

/// An order that was posted by hand takes the payment too, and keeps its own expiry, and its price unless a
/// charge replaces that.
pub fn merge(stored: &Order, report: &PaymentReport) -> Result<Order, FieldError> {
    let new = &report.order;
    let told = new.x402.as_deref().expect("a report's order is made from a payment");
    let known = stored.x402.as_deref();
    check_is_same_payment(stored, report, told)?;

    let mut order = stored.clone();
    order.payer = new.payer;
    order.nonce = new.nonce;
    order.scheme = new.scheme;
    order.created_at = stored.created_at.min(new.created_at);
    order.expires_at = stored.expires_at.or(new.expires_at.filter(|_| known.is_none()));
    order.customer = stored.customer.clone().or_else(|| new.customer.clone());
    order.metadata = stored.metadata.clone().or_else(|| new.metadata.clone());
    order.refund_deadline = stored.refund_deadline.or(new.refund_deadline);
    let is_further = known.is_none_or(|known| told.reported > known.reported);
    order.tx_hash = if is_further { new.tx_hash.or(stored.tx_hash) } else { stored.tx_hash.or(new.tx_hash) };

    let is_first_charge = told.charged.is_some() && known.is_none_or(|known| known.charged.is_none());
    let are_first_terms = told.terms.is_some()
        && known
            .is_some_and(|known| known.terms.is_none() && known.charged.is_none() && stored.amount == known.authorized);
    // An invoice must go on adding up to the amount.
    if (is_first_charge || are_first_terms) && stored.invoice.is_none() {
        (order.amount, order.asset) = (new.amount, new.asset);
        order.cancelled |= new.cancelled;
    }

    let x402 = known.map_or_else(|| told.clone(), |known| merge_payment(known.clone(), told.clone()));
    let mut call = merge_call(*stored.call.clone().unwrap_or_default(), *new.call.clone().unwrap_or_default());
    protect(&mut call, &x402);
    Ok(Order { call: call.stated(), x402: Some(Box::new(x402)), ..order })
}

fn check_is_same_payment(stored: &Order, report: &PaymentReport, told: &X402) -> Result<(), FieldError> {
    let (new, id) = (&report.order, quote(&stored.id));
    let is_another = match &stored.x402 {
        Some(known) => known.payment_id != told.payment_id,
        None => {
            stored.asset != new.asset
                || stored.payer.is_some_and(|payer| Some(payer) != new.payer)
                || stored.nonce.is_some_and(|nonce| Some(nonce) != new.nonce)
        }
    };
    if is_another {
        return Err(FieldError::new("id", format!("{id} is the order of another payment; each needs its own id")));
    }
    if stored.payee != new.payee {
        return Err(FieldError::new("payment", format!("pays {}, but order {id} pays {}", new.payee, stored.payee)));
    }
    if report.side.is_some_and(|side| side != stored.side) {
        return Err(FieldError::new("side", format!("differs from that of order {id}, which is a {}", stored.side)));
    }
    Ok(())
}

fn merge_payment(known: X402, told: X402) -> X402 {
    let reported = known.reported.max(told.reported);
    let is_further = told.reported > known.reported;
    let reason = if is_further { told.error_reason } else { known.error_reason };
    X402 {
        reported,
        error_reason: reason.filter(|_| reported != Reported::Settled),
        valid_from: known.valid_from.max(told.valid_from),
        charged: known.charged.or(told.charged),
        // What was charged is never more than what the voucher allows.
        cumulative_amount: known.cumulative_amount.min(told.cumulative_amount),
        terms: known.terms.or(told.terms),
        gateway_transfer_id: known.gateway_transfer_id.or(told.gateway_transfer_id),
        offer_links: merge_links(known.offer_links, told.offer_links),
        response_links: merge_links(known.response_links, told.response_links),
        ..known
    }
}

fn merge_links(known: Option<RefundLinks>, told: Option<RefundLinks>) -> Option<RefundLinks> {
    known.into_iter().chain(told).reduce(|known, told| RefundLinks {
        contact: known.contact.or(told.contact),
        request: known.request.or(told.request),
    })
}

fn merge_call(known: Call, told: Call) -> Call {
    // A 402 may answer a replay, so any other refusal says more.
    let rank = |call: &Call| (call.delivery_outcome, !call.was_asked_to_pay_again());
    let is_further = rank(&told) > rank(&known);
    Call {
        agent: known.agent.or(told.agent),
        run_id: known.run_id.or(told.run_id),
        resource: known.resource.or(told.resource),
        delivery_outcome: known.delivery_outcome.max(told.delivery_outcome),
        response_status: if is_further { told.response_status } else { known.response_status.or(told.response_status) },
        delivered_at: known.delivered_at.into_iter().chain(told.delivered_at).min(),
        ..known
    }
}
