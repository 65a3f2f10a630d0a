//! One report about a payment, as the order that it alone would make.

use serde_json::Value;

use super::links::refund_links;
use super::payment::{self, accepted_terms, check_network};
use super::wire::{self, Node};
use crate::domain::{
    Call, Delivery, Field, FieldError, Fields, Network, Order, Protection, Record, RefundLinks, Reported, Scheme, Side,
    Timestamp, X402, http_status, quote, required,
};

const MAX_LINK_BYTES: usize = 64 * 1024;

pub struct PaymentReport {
    pub order: Order,
    /// As stated. A later report need not say it again.
    pub side: Option<Side>,
}

impl Record for PaymentReport {
    const FIELDS: &[&str] = &[
        "payment",
        "requirements",
        "settlement",
        "offer_link",
        "response",
        "side",
        "id",
        "agent",
        "run_id",
        "resource",
        "customer",
        "metadata",
        "at",
    ];
    const REQUIRED: &[&str] = &["payment"];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        let payment = required("payment", |name| wire::object(fields, name))?;
        let (requirements, settlement) = (wire::object(fields, "requirements")?, wire::object(fields, "settlement")?);
        let response = wire::object(fields, "response")?;
        let payment = Node::root("payment", Some(&payment));
        let requirements = Node::root("requirements", requirements.as_ref());
        let (side, at) = (fields.parsed("side")?, fields.time("at")?.unwrap_or_else(|| fields.received_at()));

        let terms = accepted_terms(&payment, &requirements)?;
        let mut order = payment::order(&payment, &terms, &requirements, at, network)?;
        let mut x402 = order.x402.take().expect("the order is made from a payment");
        check_network(&requirements.at("network"), network)?;
        if requirements.at("payTo").address()?.is_some_and(|payee| payee != order.payee) {
            return Err(requirements.at("payTo").fault(format!("is not the payment's payee, {}", order.payee)));
        }
        order.id = fields.id("id")?.unwrap_or(order.id);
        order.side = side.unwrap_or_default();
        order.customer = fields.id("customer")?;
        order.metadata = fields.metadata()?;
        if settlement.is_some() {
            settle(&mut order, &mut x402, &Node::root("settlement", settlement.as_ref()), &requirements, network)?;
        }

        let mut call = Call::read_request(fields)?;
        let named = payment.at("resource").at("url").or(requirements.at("resource").at("url")).or(terms.at("resource"));
        call.resource = call.resource.or_else(|| named.words(2_000));
        let offer_link = fields.text("offer_link")?.map(|header| Value::from(&*header));
        x402.offer_links = links(&Node::root("offer_link", offer_link.as_ref()), &call)?;
        // In this flow a seller settles only once its handler has answered, so silence says nothing against it.
        let settles_last = terms.value["extra"]["paymentFlow"]
            .as_str()
            .map_or(order.scheme != Scheme::AuthCapture, |flow| flow == "authorization");
        call.delivery_outcome = (order.side == Side::Purchase || !settles_last).then_some(Delivery::Awaited);
        if response.is_some() {
            respond(&mut call, &mut x402, &Node::root("response", response.as_ref()), at)?;
        }
        protect(&mut call, &x402);
        Ok(Self { order: Order { call: call.stated(), x402: Some(x402), ..order }, side })
    }
}

fn settle(
    order: &mut Order,
    x402: &mut X402,
    settlement: &Node,
    requirements: &Node,
    network: &Network,
) -> Result<(), FieldError> {
    check_network(&settlement.at("network"), network)?;
    if settlement.at("payer").address()?.is_some_and(|payer| Some(payer) != order.payer) {
        return Err(settlement.at("payer").fault("is not the payer who signed this payment"));
    }
    let transaction = settlement.at("transaction");
    match order.scheme {
        Scheme::Gateway => x402.gateway_transfer_id = transaction.words(200),
        // A channel's transaction is its deposit, which pays no one request.
        scheme => order.tx_hash = transaction.hash()?.filter(|_| scheme != Scheme::BatchSettlement),
    }
    if !settlement.at("success").required(Node::flag)? {
        x402.error_reason = settlement.at("errorReason").words(200);
        let is_pending = x402.error_reason.as_deref() == Some("settlement_pending");
        x402.reported = if is_pending { Reported::Pending } else { Reported::Failed };
        return Ok(());
    }
    x402.reported = Reported::Settled;
    let charge = match order.scheme {
        Scheme::Exact | Scheme::AuthCapture | Scheme::Gateway => return Ok(()),
        // A server settles with requirements whose amount is the charge.
        Scheme::Upto if requirements.at("amount").units()?.is_some_and(|amount| amount < x402.authorized) => {
            settlement.at("amount").or(requirements.at("amount"))
        }
        Scheme::Upto => settlement.at("amount"),
        Scheme::BatchSettlement => {
            let cumulative = settlement.at("extra").at("channelState").at("chargedCumulativeAmount").units()?;
            x402.cumulative_amount = cumulative.or(x402.cumulative_amount);
            settlement.at("extra").at("chargedAmount")
        }
    };
    x402.charged = charge.units()?;
    match x402.charged {
        Some(charged) if charged > x402.authorized => {
            return Err(charge.fault(format!("is {charged} in tokens, but only {} was signed for", x402.authorized)));
        }
        Some(charged) if charged.is_zero() => order.cancelled = true,
        Some(charged) => order.amount = charged,
        None => {}
    }
    Ok(())
}

fn respond(call: &mut Call, x402: &mut X402, response: &Node, at: Timestamp) -> Result<(), FieldError> {
    let mut keys = response.value.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(key) = keys.find(|key| !["status", "link", "empty"].contains(&key.as_str())) {
        return Err(response.fault(format!("takes status, link and empty, and not {}", quote(key))));
    }
    // Browsers give a request that got no response the status 0.
    let status = response
        .at("status")
        .required(|status| status.read(|text| if text == "0" { Ok(None) } else { http_status(text).map(Some) }))?;
    let is_empty = response.at("empty").flag()?.unwrap_or_default();
    let outcome = status.map_or(Delivery::Awaited, |status| Delivery::of_response(status, is_empty));
    (call.response_status, call.delivery_outcome) = (status, Some(outcome));
    call.delivered_at = (outcome == Delivery::Delivered).then_some(at);
    // Only a response that succeeded shows, by having no links, that the seller offers none.
    let has_succeeded = status.is_some_and(|status| (200..400).contains(&status));
    x402.response_links = links(&response.at("link"), call)?.or(has_succeeded.then(RefundLinks::default));
    Ok(())
}

fn links(header: &Node, call: &Call) -> Field<RefundLinks> {
    let links = header.read(|text| match text.len() <= MAX_LINK_BYTES {
        true => Ok(refund_links(text, call.resource.as_deref())),
        false => Err(format!("is over the limit of {MAX_LINK_BYTES} bytes")),
    });
    Ok(links?.filter(|links| *links != RefundLinks::default()))
}

/// Sets the protection by the links of both responses. The paid one has the last word.
pub(super) fn protect(call: &mut Call, x402: &X402) {
    let links = || x402.response_links.iter().chain(&x402.offer_links);
    call.refund_contact = links().find_map(|links| links.contact.clone()).or(call.refund_contact.take());
    call.refund_request_url = links().find_map(|links| links.request.clone()).or(call.refund_request_url.take());
    let without_links = if x402.response_links.is_some() { Protection::None } else { Protection::Unknown };
    call.refund_protection = call.refund_protection.max(call.protection_by_links().or(Some(without_links)));
}
