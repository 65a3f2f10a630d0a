//! A signed payment and the terms that it accepts, in either version of the protocol.

use std::time::Duration;

use alloy_primitives::{hex, keccak256};

use super::wire::Node;
use crate::domain::{
    Address, Amount, Asset, FieldError, Hash, Metadata, Network, Order, Reported, Scheme, Timestamp, X402, quote,
};

/// What is kept of terms that are too large to keep whole.
const BARE_TERMS: &[&str] = &["scheme", "network", "amount", "maxAmountRequired", "asset", "payTo"];
/// In `extra.name`, where a payment on the chain has the token's name.
const GATEWAY_SIGNING_DOMAIN: &str = "GatewayWalletBatched";

/// What the payer signed.
struct Signed {
    payer: Address,
    payee: Option<Address>,
    /// A voucher signs for a channel's total, and not for one request.
    amount: Option<Amount>,
    /// With the payer and the means, it tells one payment from another.
    nonce: Hash,
    means: Means,
    valid_after: Option<Timestamp>,
    valid_before: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Means {
    Eip3009,
    Permit2,
    Voucher { cumulative: Amount },
}

/// The requirements that the payment answers. They may be absent in version 1.
pub fn accepted_terms<'v>(payment: &Node<'v>, requirements: &Node<'v>) -> Result<Node<'v>, FieldError> {
    let (accepted, offers) = (payment.at("accepted"), requirements.at("accepts"));
    // The payer writes `accepted`, so it must not pass for a lower price than the seller's own.
    let asked = requirements.at("amount");
    if let (Some(price), Some(agreed), true) =
        (asked.units()?, accepted.at("amount").units()?, accepted.value["scheme"] == "exact")
        && price != agreed
    {
        return Err(asked.fault(format!("is {price} in whole tokens, but the payment accepts {agreed}")));
    }
    if !offers.is_given() || accepted.is_given() {
        return Ok(accepted.or(requirements.clone()));
    }
    let signed = payment.at("payload").at("authorization");
    let (payee, amount) = (signed.at("to").address()?, signed.at("value").units()?);
    let fits = |offer: &Node| {
        ["scheme", "network"].iter().all(|key| offer.value[key] == payment.value[key])
            && offer.at("payTo").address() == Ok(payee)
    };
    let is_other_amount = |offer: &Node| offer.at("maxAmountRequired").units() != Ok(amount);
    offers.items().filter(fits).min_by_key(is_other_amount).ok_or_else(|| offers.fault("has no offer for this payment"))
}

pub fn check_network(named: &Node, network: &Network) -> Result<Option<()>, FieldError> {
    let (id, name) = (format!("eip155:{}", network.chain_id), network.name.to_lowercase().replace(' ', "-"));
    named.read(|text| match text == id || text == name {
        true => Ok(()),
        false => Err(format!("{} is not the network followed here, which is {id} ({name})", quote(text))),
    })
}

/// The order as signed, with nothing yet of how it ended.
pub fn order(
    payment: &Node,
    terms: &Node,
    requirements: &Node,
    seen_at: Timestamp,
    network: &Network,
) -> Result<Order, FieldError> {
    payment.at("x402Version").required(|version| {
        version
            .read(|text| if matches!(text, "1" | "2") { Ok(()) } else { Err(format!("{} is not 1 or 2", quote(text))) })
    })?;
    payment.at("network").or(terms.at("network")).required(|named| check_network(named, network))?;
    check_network(&terms.at("network"), network)?;
    let scheme: Scheme = payment.at("scheme").or(terms.at("scheme")).required(|named| named.read(wire_scheme))?;
    // The payer writes the terms that it accepts, and must not choose a way of paying that needs no proof.
    let sellers_terms = if requirements.at("payTo").is_given() { requirements } else { terms };
    let is_by_gateway = scheme == Scheme::Exact && sellers_terms.value["extra"]["name"] == GATEWAY_SIGNING_DOMAIN;
    let scheme = if is_by_gateway { Scheme::Gateway } else { scheme };
    let payload = payment.at("payload");
    let signed = signed(&payload, scheme)?;

    let pay_to = terms.at("payTo");
    let payee = pay_to.required(|named| Ok(named.address()?.or(signed.payee)))?;
    if let Some(other) = signed.payee.filter(|&other| other != payee) {
        return Err(pay_to.fault(format!("is {payee}, but the payment is signed for {other}")));
    }
    if payee == signed.payer {
        return Err(pay_to.fault("is the payer too; a transfer to itself pays nothing"));
    }
    let price = terms.at("amount").or(terms.at("maxAmountRequired"));
    let asked = price.required(|named| Ok(named.units()?.or(signed.amount)))?;
    let authorized = signed.amount.unwrap_or(asked);
    let amount = if scheme == Scheme::Upto { authorized } else { asked };
    if amount.is_zero() {
        return Err(price.fault("must be more than zero"));
    }
    let token = terms.at("asset").or(payload.at("permit2Authorization").at("permitted").at("token"));
    let asset: Asset = token.read(|text| network.asset(&text.to_ascii_lowercase()))?.unwrap_or_default();

    // Clients sign for as long as the terms allow.
    let timeout = terms.value["maxTimeoutSeconds"].as_u64().filter(|&seconds| seconds <= u32::MAX.into());
    let signed_at = signed.valid_before.zip(timeout).map(|(end, seconds)| end - Duration::from_secs(seconds));
    let is_escrow = scheme == Scheme::AuthCapture;
    let cumulative_amount = if let Means::Voucher { cumulative } = signed.means { Some(cumulative) } else { None };
    let x402 = X402 {
        payment_id: signed.id(),
        reported: Reported::Signed,
        error_reason: None,
        valid_from: signed_at.max(signed.valid_after),
        authorized,
        charged: None,
        salt: if is_escrow { payload.at("salt").hash()? } else { None },
        channel_id: cumulative_amount.map(|_| signed.nonce),
        cumulative_amount,
        gateway_transfer_id: None,
        stripe_charge_id: None,
        terms: kept(terms),
        offer_links: None,
        response_links: None,
    };
    Ok(Order {
        id: x402.payment_id.clone(),
        side: Default::default(),
        payer: Some(signed.payer),
        payee,
        amount,
        asset,
        created_at: signed.valid_before.map_or(seen_at, |end| end.min(seen_at)),
        expires_at: signed.valid_before,
        tx_hash: None,
        // Permit2 and Gateway log no nonce, but an escrow's is its payment's hash.
        nonce: (signed.means == Means::Eip3009 && !is_by_gateway || is_escrow).then_some(signed.nonce),
        refund_to: None,
        scheme,
        refund_window: None,
        refund_deadline: if is_escrow { terms.at("extra").at("refundDeadline").time()? } else { None },
        customer: None,
        metadata: None,
        cancelled: false,
        invoice: None,
        call: None,
        x402: Some(Box::new(x402)),
        adopted: false,
        undone: false,
    })
}

fn wire_scheme(text: &str) -> Result<Scheme, String> {
    (text.parse().ok().filter(|&scheme| scheme != Scheme::Gateway))
        .ok_or_else(|| format!("{} is not one of: exact, upto, auth-capture, batch-settlement", quote(text)))
}

fn signed(payload: &Node, scheme: Scheme) -> Result<Signed, FieldError> {
    if scheme == Scheme::BatchSettlement {
        return voucher(payload);
    }
    let (authorization, permit) = (payload.at("authorization"), payload.at("permit2Authorization"));
    let signed = if permit.is_given() {
        Signed {
            payer: permit.at("from").required(Node::address)?,
            payee: permit.at("witness").at("to").address()?,
            amount: Some(permit.at("permitted").at("amount").required(Node::units)?),
            nonce: permit.at("nonce").required(Node::uint256)?,
            means: Means::Permit2,
            valid_after: permit.at("witness").at("validAfter").time()?,
            valid_before: permit.at("deadline").time()?,
        }
    } else if authorization.is_given() {
        Signed {
            payer: authorization.at("from").required(Node::address)?,
            payee: Some(authorization.at("to").required(Node::address)?),
            amount: Some(authorization.at("value").required(Node::units)?),
            nonce: authorization.at("nonce").required(Node::hash)?,
            means: Means::Eip3009,
            valid_after: authorization.at("validAfter").time()?,
            valid_before: authorization.at("validBefore").time()?,
        }
    } else {
        return Err(payload.fault("has neither authorization nor permit2Authorization; no other means is supported"));
    };
    // An escrow's payer signs for the collector, and not for the seller.
    Ok(Signed { payee: signed.payee.filter(|_| scheme != Scheme::AuthCapture), ..signed })
}

fn voucher(payload: &Node) -> Result<Signed, FieldError> {
    payload.at("type").read(|text| match text {
        "deposit" | "voucher" => Ok(()),
        _ => Err(format!("{} pays for no request; only deposit and voucher do", quote(text))),
    })?;
    let (channel, voucher) = (payload.at("channelConfig"), payload.at("voucher"));
    Ok(Signed {
        payer: channel.at("payer").required(Node::address)?,
        payee: channel.at("receiver").address()?,
        amount: None,
        nonce: voucher.at("channelId").required(Node::hash)?,
        means: Means::Voucher { cumulative: voucher.at("maxClaimableAmount").required(Node::units)? },
        valid_after: None,
        valid_before: None,
    })
}

impl Signed {
    fn id(&self) -> String {
        let means = match self.means {
            Means::Eip3009 => Vec::new(),
            Means::Permit2 => b"permit2".to_vec(),
            Means::Voucher { cumulative } => cumulative.units().to_be_bytes().to_vec(),
        };
        format!("x402-{}", hex::encode(&keccak256([&self.payer.0[..], &self.nonce.0, &means].concat())[..16]))
    }
}

fn kept(terms: &Node) -> Option<Metadata> {
    let mut terms = terms.value.as_object()?.clone();
    terms.remove("outputSchema");
    let as_metadata = |terms: &serde_json::Map<_, _>| Metadata::from_json(&serde_json::to_string(terms).ok()?).ok();
    as_metadata(&terms).or_else(|| {
        terms.retain(|key, _| BARE_TERMS.contains(&&**key));
        as_metadata(&terms)
    })
}
