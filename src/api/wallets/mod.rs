//! Wallets: what is declared of them, and what is inferred.

mod changes;
mod proofs;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
use serde::Serialize;
use settlewatch_core::domain::{Address, Grouping, Record, Role, Wallet, WalletStatus};
use settlewatch_core::health::WalletVerdict;
use utoipa::ToSchema;

use super::body::Body;
use super::customers::OfCustomer;
use super::lists::{Id, List, MAX_LIMIT, Params};
use super::records::stored;
use super::submission::{Changed, Reason, Submission};
use super::versions::{Tagged, Target, wallet_tag};
use super::{Answer, Context, Problem, Routes, Shared};
use crate::queries::wallets::{Outlook, Payer, WalletReport, payers};
use crate::store::{Event, Filter, Listing};
use changes::{AmendWallet, PostWallets, PostedWallet};

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    post_wallets,
    list_wallets,
    get_wallet,
    patch_wallet,
    list_payers,
    proofs::message,
    proofs::prove,
    proofs::approve
))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/wallets", post(post_wallets).get(list_wallets))
        .route("/v1/wallets/{id}", get(get_wallet).patch(patch_wallet))
        .route("/v1/wallets/{id}/proof", get(proofs::message).post(proofs::prove))
        .route("/v1/approvals", post(proofs::approve))
        .route("/v1/payers", get(list_payers))
}

/// Store or replace one wallet, or an array of them. With `If-None-Match: *` it replaces none
#[utoipa::path(post, path = "/v1/wallets", request_body = Wallet, responses((status = 200, body = Wallet)))]
async fn post_wallets(
    State(context): Shared,
    mut submission: Submission,
    headers: HeaderMap,
    body: Body,
) -> Changed<Response> {
    let (posted, is_array) = body.records::<PostedWallet>(context.config.chain.network)?;
    let targets = Vec::from_iter(posted.iter().map(|one| Target::Wallet(one.wallet.address)));
    submission.reason =
        posted.iter().map(|one| &one.reason).max_by_key(|reason| reason.why.is_some()).cloned().unwrap_or_default();
    submission.is_array = is_array;
    let must_be_new = headers.get(header::IF_NONE_MATCH).is_some_and(|tags| tags == "*");
    let wallets = submission.run(&context, targets, PostWallets { posted, must_be_new }).await?;
    Ok(stored(StatusCode::OK, wallets, is_array))
}

/// List wallets, in the order of their last change
#[utoipa::path(get, path = "/v1/wallets", params(OfCustomer, ("status" = Option<WalletStatus>, Query), ("role" = Option<Role>, Query)), responses((status = 200, body = List<Wallet>)))]
async fn list_wallets(State(context): Shared, params: Params) -> Answer<Json<List<Wallet>>> {
    params.allow(&[Grouping::FILTERS, &["status", "role"]].concat())?;
    if let Some(chosen) = context.chosen(&params).await? {
        let (status, role) = (params.read("status", str::parse)?, params.read("role", str::parse)?);
        let fits = |wallet: &Wallet| {
            status.is_none_or(|only: WalletStatus| only == wallet.status)
                && role.is_none_or(|only: Role| only == wallet.role)
        };
        return params.page_of(chosen.wallets().into_iter().filter(fits));
    }
    let filters = [params.filter::<WalletStatus>(&["status"])?, params.filter::<Role>(&["role"])?];
    Ok(List::of(params.page(&context, Listing::Wallets, &filters).await?, |wallet| wallet))
}

#[derive(Serialize, ToSchema)]
struct WalletView {
    #[serde(flatten)]
    report: WalletReport,
    /// The first 1,000 records that it has had, as `wallet.recorded` events.
    history: Vec<Event>,
}

/// The records that it has had, oldest first.
pub async fn wallet_history(context: &Context, address: Address) -> Answer<Vec<Event>> {
    let of_wallet = [Filter::on(&["subject"], Some(address))];
    let page = context.store.reader().await?.page::<Event>(Listing::Events, &of_wallet, 0, MAX_LIMIT).await?;
    Ok(page.rows.into_iter().filter(|event| event.kind == "wallet.recorded").collect())
}

/// A wallet's record, verdict, signals, lineage and stranded money
#[utoipa::path(get, path = "/v1/wallets/{id}", params(("id" = Address, Path)), responses((status = 200, body = WalletView)))]
async fn get_wallet(State(context): Shared, id: Id) -> Answer<Tagged<WalletView>> {
    let address = id.address()?;
    let unknown = || Problem::new(StatusCode::NOT_FOUND, format!("no record or transfer names {address}"));
    let report = context.watcher()?.wallet_report(address).await?.ok_or_else(unknown)?;
    Ok(Tagged(wallet_tag(&report), WalletView { report, history: wallet_history(&context, address).await? }))
}

/// Amend any field but `address`
#[utoipa::path(patch, path = "/v1/wallets/{id}", params(("id" = Address, Path)), request_body = Object, responses((status = 200, body = WalletView)))]
async fn patch_wallet(
    State(context): Shared,
    submission: Submission,
    id: Id,
    body: Body,
) -> Changed<Tagged<WalletView>> {
    let (address, changes) = (id.address()?, body.object(&[&Wallet::FIELDS[1..], Reason::FIELDS].concat())?);
    submission.because(&changes)?.run(&context, [Target::Wallet(address)], AmendWallet(address, changes)).await?;
    Ok(get_wallet(State(context), id).await?)
}

/// List the payers under observation, by address. A filtered page may be empty and still have a `next`
#[utoipa::path(get, path = "/v1/payers", params(("verdict" = Option<WalletVerdict>, Query)), responses((status = 200, body = List<Payer>)))]
async fn list_payers(State(context): Shared, params: Params) -> Answer<Json<List<Payer>>> {
    params.allow(&["verdict"])?;
    let (verdict, from, limit) =
        (params.read("verdict", str::parse)?, params.read("cursor", str::parse)?, params.limit()?);
    let is_node_up = !context.pool.is_down();
    let outlook = context.engine()?.view(|state| Outlook::of(state, is_node_up)).await?;
    let (data, next) =
        payers(&mut context.store.reader().await?, &context.settings, outlook, (verdict, from, limit)).await?;
    Ok(Json(List { data, next: next.map(|address| address.to_string()) }))
}
