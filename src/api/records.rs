//! Orders and refunds.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, Delivery, FieldError, Fields, Network, Order, OrderStatus, OrderView, Origin, Record, Refund,
    RefundStatus, RefundView,
};
use settlewatch_core::matching::Policy;

use super::access::Caller;
use super::body::{Body, Object};
use super::lists::{Id, List, Params};
use super::{Answer, Context, Problem, Shared};
use crate::engine::Command;
use crate::engine::commands::records::{AddOrders, AddRefunds, AmendOrder, AmendRefund};
use crate::store::Booked;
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

/// Stores the records, and answers with them as they then are.
async fn post<R: Record + Booked, C: Command<Output = usize>, V: Serialize>(
    context: &Context,
    Caller(key): Caller,
    body: &Body,
    id: fn(&R) -> &String,
    add: fn(Vec<R>) -> C,
    view: fn(&Policy, R, R::Book) -> V,
) -> Answer<Response> {
    let (records, is_array) = body.records::<R>(context.config.chain.network)?;
    let ids = Vec::from_iter(records.iter().map(id).cloned());
    let count =
        context.engine()?.run(key, add(records)).await?.map_err(|refusal| Problem::refused(refusal, is_array))?;
    let found = context.store.autocommit_reader().await?.booked::<R>("id", ids.clone().into()).await?;
    let found = HashMap::from_iter(found.iter().map(|(_, stored)| (id(&stored.record), stored)));
    let found = ids.iter().filter_map(|id| found.get(id));
    let views = found.filter_map(|one| Some(view(&context.config.policy, one.record.clone(), one.book.clone()?)));
    Ok(stored(if count > 0 { StatusCode::CREATED } else { StatusCode::OK }, views.collect(), is_array))
}

/// Store one order, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/orders", request_body = Order, responses((status = 201, body = OrderView), (status = 200, description = "Stored before", body = OrderView)))]
pub async fn post_orders(State(context): Shared, Extension(caller): Extension<Caller>, body: Body) -> Answer<Response> {
    post(&context, caller, &body, |order: &Order| &order.id, AddOrders, Policy::order_view).await
}

/// Store one refund, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/refunds", request_body = Refund, responses((status = 201, body = RefundView), (status = 200, description = "Stored before", body = RefundView)))]
pub async fn post_refunds(
    State(context): Shared,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Answer<Response> {
    post(&context, caller, &body, |refund: &Refund| &refund.id, AddRefunds, Policy::refund_view).await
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
    let (changes, target) = (body.object(ORDER_AMENDMENTS)?, id.clone());
    let amended = context.engine()?.run(
        key,
        AmendOrder(target, move |order: &Order, network: &Network| amend_order(order, changes.clone(), network)),
    );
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
    let (changes, target) = (body.object(REFUND_AMENDMENTS)?, id.clone());
    let amend = move |refund: &Refund, network: &Network| Ok(refund.amended(changes.clone().amend(refund, network)?));
    let amended = context.engine()?.run(key, AmendRefund(target, amend));
    amended.await?.map_err(|refusal| Problem::refused(refusal, false))?;
    get_refund(State(context), Id(id)).await
}
