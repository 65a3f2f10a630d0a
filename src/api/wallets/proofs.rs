//! A new address is believed once the payer has signed for it, or a second key has approved it.

use alloy_primitives::U256;
use alloy_sol_types::sol;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};
use settlewatch_core::domain::{
    Address, Confirmation, ConfirmedBy, FieldError, Fields, Network, Nomination, Nominator, Purpose, Record, required,
};
use utoipa::ToSchema;

use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, Params};
use crate::api::signatures::{self, Signed};
use crate::api::submission::{Changed, Submission};
use crate::api::versions::Target;
use crate::api::{Answer, Problem, Shared};
use crate::engine::commands::nominations::{AcceptProof, Approve};
use crate::links::message::{signing_hash, typed_data};

sol! {
    struct NewAddress {
        address wallet;
        string purpose;
        address newAddress;
        bytes32 nonce;
        uint256 expiresAt;
    }
}

/// Give `successor` or `refund_to`.
#[derive(serde::Serialize, ToSchema)]
pub struct Proof {
    /// The wallet that replaces it. It counts as rotated from now on.
    successor: Option<Address>,
    /// Where its refunds should go. It stays in use. Its own address says that its owner still holds it.
    refund_to: Option<Address>,
    #[serde(flatten)]
    signed: Signed,
}

impl Record for Proof {
    const FIELDS: &[&str] = &["successor", "refund_to", "nonce", "expires_at", "signature"];
    const REQUIRED: &[&str] = &["nonce", "expires_at", "signature"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        Ok(Self {
            successor: fields.parsed("successor")?,
            refund_to: fields.parsed("refund_to")?,
            signed: Signed::read(fields)?,
        })
    }
}

fn named(
    wallet: Address,
    successor: Option<Address>,
    refund_to: Option<Address>,
) -> Result<(Purpose, Address), FieldError> {
    let (purpose, address) = match (successor, refund_to) {
        (Some(address), None) => (Purpose::Successor, address),
        (None, Some(address)) => (Purpose::RefundTo, address),
        _ => return Err(FieldError::new("successor", "give either successor or refund_to")),
    };
    if address == wallet && purpose == Purpose::Successor {
        Err(FieldError::new(purpose.name(), "is the wallet itself"))
    } else {
        Ok((purpose, address))
    }
}

/// A message for the wallet to sign. `typed_data` goes to `eth_signTypedData_v4`; `proof`, with the signature, comes back
#[utoipa::path(get, path = "/v1/wallets/{id}/proof", operation_id = "get_proof_message",
    params(("id" = Address, Path), ("successor" = Option<Address>, Query), ("refund_to" = Option<Address>, Query)),
    responses((status = 200, body = Object)))]
pub async fn message(State(context): Shared, id: Id, params: Params) -> Answer<Json<Value>> {
    params.allow(&["successor", "refund_to"])?;
    let wallet = id.address()?;
    let (purpose, address) =
        named(wallet, params.read("successor", str::parse)?, params.read("refund_to", str::parse)?)?;
    let (nonce, expires_at) = signatures::fresh_terms();
    let message = json!({"wallet": wallet, "purpose": purpose, "newAddress": address, "nonce": nonce, "expiresAt": expires_at.seconds()});
    Ok(Json(json!({
        "typed_data": typed_data::<NewAddress>(message, context.config.chain.network),
        "proof": {purpose.name(): address, "nonce": nonce, "expires_at": expires_at},
    })))
}

/// Record a successor or refund address that the wallet has signed for, by EIP-712 or ERC-1271
#[utoipa::path(post, path = "/v1/wallets/{id}/proof", params(("id" = Address, Path)), request_body = Proof, responses((status = 201, body = Nomination)))]
pub async fn prove(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    id: Id,
    body: Body,
) -> Answer<(StatusCode, Json<Nomination>)> {
    let (wallet, network) = (id.address()?, context.config.chain.network);
    let Proof { successor, refund_to, signed } = body.record(network)?;
    let (purpose, address) = named(wallet, successor, refund_to)?;
    let message = NewAddress {
        wallet: wallet.0.into(),
        purpose: purpose.to_string(),
        newAddress: address.0.into(),
        nonce: signed.nonce.0.into(),
        expiresAt: U256::from(signed.expires_at.seconds()),
    };
    let proof =
        Confirmation { key: key.clone(), ..signed.verify(&context, wallet, signing_hash(&message, network)).await? };
    let accepted = context.engine()?.run(key, AcceptProof { wallet, purpose, address, proof });
    Ok((StatusCode::CREATED, Json(accepted.await?.map_err(|refusal| Problem::refused(refusal, false))?)))
}

/// Give one of `wallet`, `order_id` and `refund_id`: the record that names the address.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the body")]
pub struct Approval {
    wallet: Option<Address>,
    order_id: Option<String>,
    refund_id: Option<String>,
    address: Address,
    /// How the address was verified.
    why: Option<String>,
}

/// Approve a successor, `refund_to` or destination that another key has named. A refund's `requested_address` takes two approvals
#[utoipa::path(post, path = "/v1/approvals", operation_id = "approve_address", request_body = Approval, responses((status = 201, body = Nomination)))]
pub async fn approve(
    State(context): Shared,
    submission: Submission,
    body: Body,
) -> Changed<(StatusCode, Json<Nomination>)> {
    let key = submission.key.clone();
    let fields = body.object(&["wallet", "order_id", "refund_id", "address", "why"])?;
    let of = match (fields.parsed("wallet")?, fields.id("order_id")?, fields.id("refund_id")?) {
        (Some(wallet), None, None) => Nominator::Wallet(wallet),
        (None, Some(id), None) => Nominator::Order(id),
        (None, None, Some(id)) => Nominator::Refund(id),
        _ => return Err(FieldError::new("wallet", "give one of wallet, order_id and refund_id").into()),
    };
    let (address, why) = (required("address", |name| fields.parsed(name))?, fields.free_text("why")?);
    if key.is_none() {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "an approval needs a key of its own; make one with `settlewatch keys create NAME`",
        )
        .into());
    }
    let approval = Confirmation {
        by: ConfirmedBy::Approval,
        at: crate::clock::now(),
        key,
        why,
        nonce: None,
        expires_at: None,
        signature: None,
    };
    let target = match &of {
        &Nominator::Wallet(wallet) => Target::Wallet(wallet),
        Nominator::Order(id) => Target::Order(id.clone()),
        Nominator::Refund(id) => Target::Refund(id.clone()),
    };
    let approved = submission.because(&fields)?.run(&context, [target], Approve { of, address, approval }).await?;
    Ok((StatusCode::CREATED, Json(approved)))
}
