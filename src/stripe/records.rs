//! Puts charges and refunds on the books.
//!
//! On the chain a buyer pays an address of Stripe's, and the refund leaves another. Neither is ours: as an order's
//! payee it would be watched, and every sweep and every other merchant's money there would be an alarm. So the payee
//! is a stand-in, and a decision ties the order to the transfer that Stripe names.

use alloy_primitives::hex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use settlewatch_core::domain::{
    Action, Address, Asset, Channel, Decision, FieldError, Leg, Order, Refund, Settlement, Timestamp, Transfer,
    TransferId,
};
use settlewatch_core::matching::origins;

use super::objects::{self, Charge, Progress};
use crate::engine::{Refusal, State};

/// "stripe" in ASCII. Nobody has its key.
const PAYEE: Address = Address(hex!("0000000000000000000000000000737472697065"));
const WHO: &str = "stripe";

fn record<R: DeserializeOwned>(fields: Value) -> R {
    serde_json::from_value(fields).expect("these are the record's fields")
}

fn taken(what: &str) -> Refusal {
    Refusal::Conflict(0, FieldError::new("data.object.id", format!("is the id of {what} that is not from Stripe")))
}

pub fn put_order(books: &mut State, charge: &Charge) -> Result<(), Refusal> {
    // A payment that names no transaction can never be seen, so it is never called missing.
    let expires_at = charge.tx_hash.is_none().then_some(Timestamp::MAX);
    let payer = charge.buyer.filter(|&buyer| buyer != PAYEE);
    match books.order_view(&charge.id) {
        Some(known) if known.order.payee != PAYEE => Err(taken("an order")),
        Some(_) => books.amend_order(&charge.id, |order| {
            let order = Order { payer: order.payer.or(payer), ..order.clone() };
            let names_another = charge.tx_hash.is_some() && charge.tx_hash != order.tx_hash;
            Ok(if names_another { Order { tx_hash: charge.tx_hash, expires_at, ..order } } else { order })
        }),
        None => {
            let order = record(json!({
                "id": charge.id, "payer": payer, "payee": PAYEE,
                "amount": charge.amount, "created_at": charge.created, "expires_at": expires_at,
                "tx_hash": charge.tx_hash, "metadata": {"processor": WHO, "payment_intent": charge.payment_intent},
            }));
            books.add_orders(&[order]).map(drop)
        }
    }
}

/// The buyer's transfer of the exact amount, else all of theirs, so that another sum shows as under- or overpaid.
pub fn payments(charge: &Charge, free: &[Transfer]) -> Vec<TransferId> {
    let origins = origins(free, |address| Some(address) == charge.buyer);
    let theirs = free.iter().filter(|transfer| {
        let sender = origins.get(&transfer.id).copied().unwrap_or(transfer.from);
        // Money that a forwarder passed on counts where it arrived, and gas is no payment.
        let is_carried_on = transfer.is_passed_on() && Some(transfer.to) != charge.buyer;
        transfer.asset == Asset::Usdc
            && !is_carried_on
            && transfer.leg != Some(Leg::Gas)
            && charge.buyer.is_none_or(|buyer| buyer == sender)
    });
    match theirs.clone().find(|transfer| transfer.amount == charge.amount) {
        Some(exact) => vec![exact.id],
        None => theirs.filter(|_| charge.buyer.is_some()).map(|transfer| transfer.id).collect(),
    }
}

pub fn tie(books: &mut State, charge: &Charge, transfer_id: TransferId) -> Result<(), Refusal> {
    if books.order_view(&charge.id).is_some_and(|known| known.order.cancelled || !known.book.matches.is_empty()) {
        return Ok(());
    }
    books.decide(Decision {
        action: Action::Match,
        transfer_id,
        order_id: Some(charge.id.clone()),
        refund_id: None,
        amount: None,
        who: WHO.to_owned(),
        key: None,
        why: "Stripe names this transaction as the charge's payment".to_owned(),
    })
}

/// `refund` as Stripe's word leaves it.
fn updated(mut refund: Refund, told: &objects::Refund, charge: &Charge) -> Refund {
    // Against a payment that the chain never showed, a refund that it does show would look like one too many.
    refund.tx_hash = charge.tx_hash.and(told.tx_hash).or(refund.tx_hash);
    refund.channel = if refund.tx_hash.is_some() { Channel::Transfer } else { Channel::Processor };
    refund.cancelled |= told.progress == Progress::Canceled;
    refund.settlements.retain(|settlement| settlement.reference != told.id);
    match told.progress {
        Progress::Succeeded if refund.tx_hash.is_none() && !refund.cancelled => refund.settlements.push(Settlement {
            channel: Channel::Processor,
            amount: refund.amount - refund.settled_elsewhere(),
            reference: told.id.clone(),
            accepted_by: WHO.to_owned(),
            settled_at: told.progress_at,
            key: None,
        }),
        // The customer is still owed it, and nothing more is on its way.
        Progress::Failed => refund.due_at = Some(told.progress_at.max(told.created)),
        _ => {}
    }
    refund.settlements.retain(|settlement| !settlement.amount.is_zero());
    refund
}

pub fn put_refund(books: &mut State, told: &objects::Refund, charge: &Charge) -> Result<(), Refusal> {
    match books.refund_view(&told.id) {
        Some(known) if known.refund.order_id != charge.id => Err(taken("a refund")),
        Some(_) => books.amend_refund(&told.id, |refund| Ok(updated(refund.clone(), told, charge))),
        None => {
            let refund = record(json!({
                "id": told.id, "order_id": charge.id, "amount": told.amount, "approved_at": told.created,
                "reason": told.reason,
            }));
            books.add_refunds(&[updated(refund, told, charge)]).map(drop)
        }
    }
}
