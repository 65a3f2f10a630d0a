//! What a link answers. Its token admits the caller, and the links' listener passes requests on to these routes.

use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::Serialize;
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, FieldError, Fields, Hash, Timestamp, required};

use crate::api::body::Body;
use crate::api::lists::{Id, Params};
use crate::api::signatures::{self, Signed};
use crate::api::{Answer, Context, Problem, Routes, Shared};
use crate::engine::{Command, KnownParties, Refusal};
use crate::links::commands::{AcceptAnswer, RequestAddress};
use crate::links::{LinkedRefund, PayerView, message};
use crate::store::keys::digest;
use crate::store::payer_links::PayerLink;

pub const PREFIX: &str = "/v1/links";
pub const MAX_BODY_BYTES: usize = 16 << 10;
pub const REQUESTS_PER_SECOND_OF_A_LINK: u32 = 10;

pub fn routes() -> Routes {
    let routes = Routes::new()
        .route("/r/{id}", get(show).post(answer))
        .route("/r/{id}/message", get(message_to_sign))
        .route("/r/{id}/lost-key", post(lost_key));
    Routes::new().nest(PREFIX, routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
}

/// The same for a link that is wrong, has expired or was revoked, and for any other path.
pub fn no_such_link() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "this link does not work; ask the seller for a new one")
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    refund: PayerView,
    chain_id: u64,
    /// The `link` of the message to sign.
    link: Hash,
    expires_at: Timestamp,
}

struct Opened {
    link: PayerLink,
    linked: LinkedRefund,
}

impl Opened {
    async fn find(context: &Context, digest: &str) -> Answer<Self> {
        let mut db = context.store.reader().await?;
        let link = db.payer_link(digest, crate::clock::now()).await?;
        let link = link.filter(|_| context.config.link.listen.is_some()).ok_or_else(no_such_link)?;
        let linked = LinkedRefund::load(&mut db, &context.settings, &link.refund_id).await?.ok_or_else(no_such_link)?;
        Ok(Self { link, linked })
    }

    /// Only a link that works is counted, so that guesses take no memory.
    async fn by(context: &Context, Id(token): Id) -> Answer<Self> {
        let opened = Self::find(context, &digest(&token)).await?;
        let refusal = || format!("a link has a limit of {REQUESTS_PER_SECOND_OF_A_LINK} requests a second");
        context.gate.links.count(&opened.link.digest).map_err(|wait| Problem::too_many(refusal(), wait))?;
        Ok(opened)
    }

    fn id(&self) -> Answer<Hash> {
        format!("0x{}", self.link.digest).parse().map_err(|_| no_such_link())
    }

    fn shown(&self, context: &Context) -> Answer<Json<Shown>> {
        let (chain_id, expires_at) = (context.config.chain.network.chain_id, self.link.expires_at);
        Ok(Json(Shown { refund: self.linked.view(), chain_id, link: self.id()?, expires_at }))
    }

    /// The wallet that signs, by default the one that paid, and the address that it names, by default its own.
    fn parties(&self, fields: &impl Fields) -> Answer<(Address, Address)> {
        let signers = self.linked.signers();
        let wallet = fields.parsed("wallet")?.or(signers.first().copied()).filter(|wallet| signers.contains(wallet));
        let wallet = wallet.ok_or_else(|| FieldError::new("wallet", "is not the wallet that paid"))?;
        Ok((wallet, fields.parsed("refund_to")?.unwrap_or(wallet)))
    }

    async fn change(self, context: &Context, command: impl Command<Output = ()>) -> Answer<Json<Shown>> {
        match context.engine()?.run(None, command).await? {
            Ok(()) => Self::find(context, &self.link.digest).await?.shown(context),
            Err(Refusal::NotFound) => Err(no_such_link()),
            Err(refusal) => Err(Problem::refused(refusal, false)),
        }
    }
}

async fn show(State(context): Shared, token: Id) -> Answer<Json<Shown>> {
    Opened::by(&context, token).await?.shown(&context)
}

/// `typed_data` goes to `eth_signTypedData_v4`, and `answer` comes back with the signature.
async fn message_to_sign(State(context): Shared, token: Id, params: Params) -> Answer<Json<Value>> {
    let opened = Opened::by(&context, token).await?;
    params.allow_only(&["wallet", "refund_to"])?;
    let ((wallet, refund_to), (nonce, expires_at)) = (opened.parties(params.fields())?, signatures::fresh_terms());
    // The payer should hear of a refusal before signing.
    let parties = KnownParties::of(&mut context.store.reader().await?, &context.settings, [refund_to]).await?;
    let is_stale = parties.is_stale(refund_to, crate::clock::now());
    opened.linked.vet_answer((wallet, refund_to), is_stale, context.config.chain.network)?;
    let answer = message::Answer { wallet, refund_to, link: opened.id()?, nonce, expires_at };
    Ok(Json(json!({
        "typed_data": answer.typed_data(context.config.chain.network),
        "answer": {"wallet": wallet, "refund_to": refund_to, "nonce": nonce, "expires_at": expires_at},
    })))
}

async fn answer(State(context): Shared, token: Id, body: Body) -> Answer<Json<Shown>> {
    let opened = Opened::by(&context, token).await?;
    let fields = body.object(&["wallet", "refund_to", "nonce", "expires_at", "signature"])?;
    let ((wallet, refund_to), signed) = (opened.parties(&fields)?, Signed::read(&fields)?);
    let answer =
        message::Answer { wallet, refund_to, link: opened.id()?, nonce: signed.nonce, expires_at: signed.expires_at };
    let proof = signed.verify(&context, wallet, answer.signing_hash(context.config.chain.network)).await?;
    let digest = opened.link.digest.clone();
    opened.change(&context, AcceptAnswer { digest, answer, proof }).await
}

async fn lost_key(State(context): Shared, token: Id, body: Body) -> Answer<Json<Shown>> {
    let (opened, fields) = (Opened::by(&context, token).await?, body.object(&["address", "note"])?);
    let (address, note) = (required("address", |name| fields.parsed(name))?, fields.free_text("note")?);
    let digest = opened.link.digest.clone();
    opened.change(&context, RequestAddress { digest, address, note }).await
}
