//! Seeded mutations of what Stripe sends.

use alloy_primitives::hex;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use settlewatch_core::domain::BASE;
use settlewatch_core::testing::{address, at, hash};
use settlewatch_testkit::fuzz::{assert_storable, run, run_on_text};

use super::event::{self, News};
use super::signature;
use crate::testing::config;

#[test]
fn stripe_events() {
    let event =
        |kind, object| json!({"type": kind, "created": 1_797_000_000, "livemode": true, "data": {"object": object}});
    let paid = json!({"buyer_address": address("ann"), "network": "base", "transaction_hash": hash("tx")});
    let charge = json!({
        "id": "ch_1", "amount": 1999, "currency": "usd", "created": 1_797_000_000, "captured": true,
        "status": "succeeded", "payment_method_details": {"type": "crypto", "crypto": paid},
    });
    let refund = json!({
        "id": "re_1", "amount": 500, "created": 1_797_000_000, "charge": "ch_1", "status": "failed",
        "destination_details": {"type": "crypto", "crypto": {"reference": hash("tx")}},
    });
    run(&[event("charge.succeeded", charge).to_string(), event("refund.failed", refund).to_string()], |bytes| {
        let news = serde_json::from_slice(bytes).ok().and_then(|event| event::read(event, &BASE).ok());
        let Some(News::Of(object)) = news else { return false };
        assert_storable(&object);
        true
    });
}

#[test]
fn stripe_signatures() {
    const SECRET: &str = "whsec_onlyForTheseTests0123456789";
    let (stripe, time) = (config(&format!("stripe.secrets = ['{SECRET}']")).stripe, at(0).seconds());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(format!("{time}.body"));
    let digits = hex::encode(mac.finalize().into_bytes());
    run_on_text(&[format!("t={time},v1={digits},v0=abc")], |header| {
        assert!(signature::verify(&stripe, Some(header), b"other", at(0)).is_err());
        let is_accepted = signature::verify(&stripe, Some(header), b"body", at(0)).is_ok();
        assert!(!is_accepted || (header.to_lowercase().contains(&digits) && header.contains(&format!("t={time}"))));
        is_accepted
    });
}
