//! Orders and refunds.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use settlewatch_core::domain::{
    Address, Delivery, FieldError, Fields, Network, Order, OrderStatus, OrderView, Origin, Record, Refund,
    RefundStatus, RefundView,
};

use super::access::Caller;
use super::body::{Body, Object};
use super::lists::{Id, List, Params};
use super::{Answer, Context, Problem, Shared};
use crate::engine::{Ahead, Refusal, State as Books};
use crate::store::{Filter, Listing};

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

pub fn stored<V: Serialize>(status: StatusCode, mut views: Vec<V>, is_array: bool) -> Response {
    match is_array {
        true => (status, Json(List { data: views, next: None })).into_response(),
        false => (status, Json(views.pop())).into_response(),
    }
}

async fn post<R: Record + Send + 'static, V: Serialize + Send + 'static>(
    context: &Context,
    Caller(key): Caller,
    body: &Body,
    ahead: fn(&[R]) -> Ahead,
    add: fn(&mut Books, &[R]) -> Result<usize, Refusal>,
    view: fn(&mut Books, &R) -> Option<V>,
) -> Answer<Response> {
    let (records, is_array) = body.records::<R>(context.watcher.config.network)?;
    let added = context.engine.change_with(ahead(&records), move |books| {
        let count = add(books.called_by(key), &records)?;
        books.match_changes();
        Ok((count, records.iter().filter_map(|record| view(books, record)).collect()))
    });
    let (count, views) = added.await?.map_err(|refusal| Problem::refused(refusal, is_array))?;
    Ok(stored(if count > 0 { StatusCode::CREATED } else { StatusCode::OK }, views, is_array))
}

/// Store one order, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/orders", request_body = Order, responses((status = 201, body = OrderView), (status = 200, description = "Stored before", body = OrderView)))]
pub async fn post_orders(State(context): Shared, Extension(caller): Extension<Caller>, body: Body) -> Answer<Response> {
    post(&context, caller, &body, Ahead::of_orders, Books::add_orders, |books, order| books.order_view(&order.id)).await
}

/// Store one refund, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/refunds", request_body = Refund, responses((status = 201, body = RefundView), (status = 200, description = "Stored before", body = RefundView)))]
pub async fn post_refunds(
    State(context): Shared,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Answer<Response> {
    post(
        &context,
        caller,
        &body,
        |_| Ahead::default(),
        Books::add_refunds,
        |books, refund| books.refund_view(&refund.id),
    )
    .await
}

/// List orders, oldest first
#[utoipa::path(get, path = "/v1/orders", params(("status" = Option<OrderStatus>, Query), ("payer" = Option<Address>, Query), ("payee" = Option<Address>, Query), ("origin" = Option<Origin>, Query)), responses((status = 200, body = List<OrderView>)))]
pub async fn list_orders(State(context): Shared, params: Params) -> Answer<Json<List<OrderView>>> {
    params.allow(&["status", "payer", "payee", "origin"])?;
    let filters = [
        params.filter::<OrderStatus>(&["status"])?.or(Some(Filter::not(&["status"], OrderStatus::Superseded))),
        params.filter::<Origin>(&["origin"])?,
        params.filter::<Address>(&["payer"])?,
        params.filter::<Address>(&["payee"])?,
    ];
    Ok(List::of(params.page(&context, Listing::Orders, &filters).await?, |(order, book)| {
        context.config.policy.order_view(order, book)
    }))
}

/// List refunds, oldest first
#[utoipa::path(get, path = "/v1/refunds", params(("status" = Option<RefundStatus>, Query), ("order_id" = Option<String>, Query), ("case_id" = Option<String>, Query)), responses((status = 200, body = List<RefundView>)))]
pub async fn list_refunds(State(context): Shared, params: Params) -> Answer<Json<List<RefundView>>> {
    params.allow(&["status", "order_id", "case_id"])?;
    let filters = [
        params.filter::<RefundStatus>(&["status"])?,
        params.filter::<String>(&["order_id"])?,
        params.filter::<String>(&["case_id"])?,
    ];
    Ok(List::of(params.page(&context, Listing::Refunds, &filters).await?, |(refund, book)| {
        context.config.policy.refund_view(refund, book)
    }))
}

/// An order with its status and matches
#[utoipa::path(get, path = "/v1/orders/{id}", params(("id" = String, Path)), responses((status = 200, body = OrderView)))]
pub async fn get_order(State(context): Shared, Id(id): Id) -> Answer<Json<OrderView>> {
    let (order, book) = context.find(Listing::Orders, "order", &id).await?;
    Ok(Json(context.config.policy.order_view(order, book)))
}

/// A refund with its status and matches
#[utoipa::path(get, path = "/v1/refunds/{id}", params(("id" = String, Path)), responses((status = 200, body = RefundView)))]
pub async fn get_refund(State(context): Shared, Id(id): Id) -> Answer<Json<RefundView>> {
    let (refund, book) = context.find(Listing::Refunds, "refund", &id).await?;
    Ok(Json(context.config.policy.refund_view(refund, book)))
}

/// Amend `tx_hash`, `nonce`, `expires_at`, `refund_to`, `refund_deadline`, `refund_window`, `metadata`, `cancelled`, `agent`, `run_id`, `resource` or the delivery
#[utoipa::path(patch, path = "/v1/orders/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = OrderView)))]
pub async fn patch_order(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<Json<OrderView>> {
    let (changes, network, target) = (body.object(ORDER_AMENDMENTS)?, context.watcher.config.network, id.clone());
    let amended = context
        .engine
        .change(move |books| books.called_by(key).amend_order(&target, |order| amend_order(order, changes, network)));
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_order(State(context), Id(id)).await
}

/// News of a delivery replaces what followed from the old.
fn amend_order(order: &Order, changes: Object, network: &Network) -> Result<Order, FieldError> {
    let mut order = order.clone();
    if let Some(call) = &mut order.call {
        let (outcome, has_status) = (changes.parsed("delivery_outcome")?, changes.json("response_status")?.is_some());
        if has_status || outcome.is_some_and(|outcome: Delivery| outcome != Delivery::Delivered) {
            call.delivered_at = None;
        }
        if has_status || changes.time("delivered_at")?.is_some() {
            call.delivery_outcome = None;
        }
    }
    changes.amend(&order, network)
}

/// Amend `tx_hash`, `due_at`, `destination`, `sender`, `reason`, `metadata`, `cancelled`, or its case's fields
#[utoipa::path(patch, path = "/v1/refunds/{id}", params(("id" = String, Path)), request_body = Object, responses((status = 200, body = RefundView)))]
pub async fn patch_refund(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<Json<RefundView>> {
    let (changes, network, target) = (body.object(REFUND_AMENDMENTS)?, context.watcher.config.network, id.clone());
    let amended = context.engine.change(move |books| {
        let amend = |refund: &Refund| Ok(refund.amended(changes.amend(refund, network)?));
        books.called_by(key).amend_refund(&target, amend)
    });
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_refund(State(context), Id(id)).await
}
