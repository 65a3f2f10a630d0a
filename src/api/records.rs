//! Orders, refunds and wallets.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::Body;
use super::lists::{Id, List, MAX_LIMIT, Params};
use super::{Answer, Context, Problem, Shared};
use crate::domain::{
    Address, FieldError, Fields, Network, Order, OrderStatus, OrderView, Record, Refund, RefundStatus, RefundView,
    Role, Timestamp, Wallet, WalletStatus,
};
use crate::engine::{Refusal, State as Books};
use crate::store::{Event, Filter, Listing};

const ORDER_AMENDMENTS: &[&str] =
    &["tx_hash", "nonce", "expires_at", "refund_to", "refund_deadline", "metadata", "cancelled"];
const REFUND_AMENDMENTS: &[&str] = &["tx_hash", "due_at", "destination", "sender", "reason", "metadata", "cancelled"];

fn stored<V: Serialize>(status: StatusCode, mut views: Vec<V>, is_array: bool) -> Response {
    match is_array {
        true => (status, Json(List { data: views, next: None })).into_response(),
        false => (status, Json(views.pop())).into_response(),
    }
}

async fn post<R: Record + Send + 'static, V: Serialize>(
    context: &Context,
    body: &Body,
    id: fn(&R) -> &String,
    add: fn(&mut Books, &[R]) -> Result<usize, Refusal>,
    view: fn(&Books, &str) -> Option<V>,
) -> Answer<Response> {
    let (records, is_array) = body.records::<R>(context.watcher.config.network)?;
    let ids: Vec<String> = records.iter().map(|record| id(record).clone()).collect();
    let added = context.watcher.engine.change(move |books| add(books, &records)).await?;
    let status = if added.map_err(|refusal| Problem::refused(refusal, is_array))? > 0 {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    let views = context.watcher.engine.view(|books| ids.iter().filter_map(|id| view(books, id)).collect()).await?;
    Ok(stored(status, views, is_array))
}

/// Store one order, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/orders", request_body = Order, responses((status = 201, body = OrderView), (status = 200, description = "Stored before", body = OrderView)))]
pub async fn post_orders(State(context): Shared, body: Body) -> Answer<Response> {
    post(&context, &body, |order: &Order| &order.id, Books::add_orders, Books::order_view).await
}

/// Store one refund, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/refunds", request_body = Refund, responses((status = 201, body = RefundView), (status = 200, description = "Stored before", body = RefundView)))]
pub async fn post_refunds(State(context): Shared, body: Body) -> Answer<Response> {
    post(&context, &body, |refund: &Refund| &refund.id, Books::add_refunds, Books::refund_view).await
}

struct PostedWallet {
    wallet: Wallet,
    states_status: bool,
}

impl Record for PostedWallet {
    const FIELDS: &[&str] = Wallet::FIELDS;
    const REQUIRED: &[&str] = Wallet::REQUIRED;

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        Ok(Self { wallet: Wallet::read(fields, network)?, states_status: fields.text("status")?.is_some() })
    }
}

impl PostedWallet {
    /// Posting a new label must not turn a stranded refund into a settled one.
    fn revives_by_omission(&self, books: &Books) -> bool {
        let Some(before) = books.parties().wallet(self.wallet.address).filter(|_| !self.states_status) else {
            return false;
        };
        before.status != WalletStatus::Active || (before.expires_at.is_some() && self.wallet.expires_at.is_none())
    }
}

/// Store or replace one wallet, or an array of them
#[utoipa::path(post, path = "/v1/wallets", request_body = Wallet, responses((status = 200, body = Wallet)))]
pub async fn post_wallets(State(context): Shared, body: Body) -> Answer<Response> {
    let (posted, is_array) = body.records::<PostedWallet>(context.watcher.config.network)?;
    let stored_now = context.watcher.engine.change(|books| {
        if let Some(index) = posted.iter().position(|new| new.revives_by_omission(books)) {
            let cause =
                "is required, since this wallet is rotated, retired or expiring; PATCH changes other fields alone";
            return Err(Refusal::Conflict(index, FieldError::new("status", cause)));
        }
        Ok(books.set_wallets(posted.into_iter().map(|new| new.wallet).collect(), Timestamp::now()))
    });
    let wallets = stored_now.await?.map_err(|refusal| Problem::refused(refusal, is_array))?;
    Ok(stored(StatusCode::OK, wallets, is_array))
}

/// List orders, oldest first
#[utoipa::path(get, path = "/v1/orders", params(("status" = Option<OrderStatus>, Query), ("payer" = Option<Address>, Query), ("payee" = Option<Address>, Query)), responses((status = 200, body = List<OrderView>)))]
pub async fn list_orders(State(context): Shared, params: Params) -> Answer<Json<List<OrderView>>> {
    params.allow(&["status", "payer", "payee"])?;
    let filters = [
        params.filter::<OrderStatus>(&["status"])?,
        params.filter::<Address>(&["payer"])?,
        params.filter::<Address>(&["payee"])?,
    ];
    Ok(List::of(params.page(&context, Listing::Orders, &filters).await?, |(order, book)| {
        context.policy.order_view(order, book)
    }))
}

/// List refunds, oldest first
#[utoipa::path(get, path = "/v1/refunds", params(("status" = Option<RefundStatus>, Query), ("order_id" = Option<String>, Query)), responses((status = 200, body = List<RefundView>)))]
pub async fn list_refunds(State(context): Shared, params: Params) -> Answer<Json<List<RefundView>>> {
    params.allow(&["status", "order_id"])?;
    let filters = [params.filter::<RefundStatus>(&["status"])?, params.filter::<String>(&["order_id"])?];
    Ok(List::of(params.page(&context, Listing::Refunds, &filters).await?, |(refund, book)| {
        context.policy.refund_view(refund, book)
    }))
}

/// List wallets, in the order of their last change
#[utoipa::path(get, path = "/v1/wallets", params(("status" = Option<WalletStatus>, Query), ("role" = Option<Role>, Query)), responses((status = 200, body = List<Wallet>)))]
pub async fn list_wallets(State(context): Shared, params: Params) -> Answer<Json<List<Wallet>>> {
    params.allow(&["status", "role"])?;
    let filters = [params.filter::<WalletStatus>(&["status"])?, params.filter::<Role>(&["role"])?];
    Ok(List::of(params.page(&context, Listing::Wallets, &filters).await?, |wallet| wallet))
}

/// An order with its status and matches
#[utoipa::path(get, path = "/v1/orders/{id}", params(("id" = String, Path)), responses((status = 200, body = OrderView)))]
pub async fn get_order(State(context): Shared, Id(id): Id) -> Answer<Json<OrderView>> {
    let (order, book) = context.find(Listing::Orders, "order", &id).await?;
    Ok(Json(context.policy.order_view(order, book)))
}

/// A refund with its status and matches
#[utoipa::path(get, path = "/v1/refunds/{id}", params(("id" = String, Path)), responses((status = 200, body = RefundView)))]
pub async fn get_refund(State(context): Shared, Id(id): Id) -> Answer<Json<RefundView>> {
    let (refund, book) = context.find(Listing::Refunds, "refund", &id).await?;
    Ok(Json(context.policy.refund_view(refund, book)))
}

#[derive(Serialize, ToSchema)]
pub struct WalletView {
    #[serde(flatten)]
    wallet: Wallet,
    /// The first 1,000 records that it has had, as `wallet.recorded` events.
    history: Vec<Event>,
}

fn wallet_address(id: &str) -> Answer<Address> {
    id.parse().map_err(|cause: String| Problem::field(StatusCode::BAD_REQUEST, FieldError::new("id", cause), None))
}

/// A wallet with its history
#[utoipa::path(get, path = "/v1/wallets/{id}", params(("id" = Address, Path)), responses((status = 200, body = WalletView)))]
pub async fn get_wallet(State(context): Shared, Id(id): Id) -> Answer<Json<WalletView>> {
    let address = wallet_address(&id)?.to_string();
    let wallet = context.find(Listing::Wallets, "wallet", &address).await?;
    let mut history: Vec<Event> = context
        .store
        .reader()
        .await?
        .page(Listing::Events, &[Filter::on(&["subject"], Some(address))], 0, MAX_LIMIT)
        .await?
        .rows;
    history.retain(|event| event.kind == "wallet.recorded");
    Ok(Json(WalletView { wallet, history }))
}

/// Amend `tx_hash`, `nonce`, `expires_at`, `refund_to`, `refund_deadline`, `metadata` or `cancelled`
#[utoipa::path(patch, path = "/v1/orders/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = OrderView)))]
pub async fn patch_order(State(context): Shared, Id(id): Id, body: Body) -> Answer<Json<OrderView>> {
    let (changes, network, target) = (body.object(ORDER_AMENDMENTS)?, context.watcher.config.network, id.clone());
    let amended =
        context.watcher.engine.change(move |books| books.amend_order(&target, |order| changes.amend(order, network)));
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_order(State(context), Id(id)).await
}

/// Amend `tx_hash`, `due_at`, `destination`, `sender`, `reason`, `metadata` or `cancelled`
#[utoipa::path(patch, path = "/v1/refunds/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = RefundView)))]
pub async fn patch_refund(State(context): Shared, Id(id): Id, body: Body) -> Answer<Json<RefundView>> {
    let (changes, network, target) = (body.object(REFUND_AMENDMENTS)?, context.watcher.config.network, id.clone());
    let amended = context
        .watcher
        .engine
        .change(move |books| books.amend_refund(&target, |refund| changes.amend(refund, network)));
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_refund(State(context), Id(id)).await
}

/// Amend any field but `address`
#[utoipa::path(patch, path = "/v1/wallets/{id}", params(("id" = Address, Path)), request_body = Object, responses((status = 200, body = WalletView)))]
pub async fn patch_wallet(State(context): Shared, Id(id): Id, body: Body) -> Answer<Json<WalletView>> {
    let (changes, network, address) =
        (body.object(&Wallet::FIELDS[1..])?, context.watcher.config.network, wallet_address(&id)?);
    let amended = context.watcher.engine.change(move |books| {
        let mut wallet = books.parties().wallet(address).ok_or(Refusal::NotFound)?.clone();
        // The date on which it became active is not the date on which it stops being so.
        wallet.effective_at.take_if(|_| wallet.status == WalletStatus::Active);
        let wallet = changes.amend(&wallet, network).map_err(|error| Refusal::Invalid(0, error))?;
        Ok(books.set_wallets(vec![wallet], Timestamp::now()))
    });
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_wallet(State(context), Id(id)).await
}
