//! Orders and refunds.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, FieldError, Grouping, Order, OrderStatus, OrderView, Origin, Refund, RefundBook, RefundStatus, RefundView,
};
use settlewatch_core::matching::Policy;
use settlewatch_core::matching::check::{CheckRequest, CheckVerdict};

use super::body::Body;
use super::customers::OfCustomer;
use super::lists::{Id, List, Params, bad_parameter};
use super::submission::{Changed, Submission};
use super::versions::{IfMatch, Tagged, Target, order_tag, tag};
use super::{Answer, Context, Problem, Shared};
use crate::engine::Command;
use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::queries::lists::refunds_due_next;
use crate::store::{Booked, Filter, Listing};

pub fn stored<V: Serialize>(status: StatusCode, mut views: Vec<V>, is_array: bool) -> Response {
    match is_array {
        true => (status, Json(List { data: views, next: None })).into_response(),
        false => (status, Json(views.pop())).into_response(),
    }
}

/// Stores the records, and answers with them as they then are.
async fn post<R: Booked, C: Command<Output = Vec<u64>>, V: Serialize>(
    context: &Context,
    (mut submission, targets): (Submission, Vec<Target>),
    (records, is_array): (Vec<R>, bool),
    id: fn(&R) -> &String,
    add: fn(Vec<R>) -> C,
    view: fn(&Policy, R, R::Book) -> V,
) -> Changed<Response> {
    let ids = Vec::from_iter(records.iter().map(id).cloned());
    (submission.is_array, submission.only_adds) = (is_array, true);
    // Plain posts are most requests, and share one matching.
    let new = match submission.is_preview || submission.condition.is_some() {
        true => submission.run(context, targets, add(records)).await?,
        false => (context.engine()?.run(submission.key, add(records)).await?)
            .map_err(|refusal| Problem::refused(refusal, is_array))?,
    };
    let found = context.store.autocommit_reader().await?.booked::<R>("id", ids.clone().into()).await?;
    let found = HashMap::from_iter(found.iter().map(|(_, stored)| (id(&stored.record), stored)));
    let found = ids.iter().filter_map(|id| found.get(id));
    let views = found.filter_map(|one| Some(view(&context.config.policy, one.record.clone(), one.book.clone()?)));
    Ok(stored(if new.is_empty() { StatusCode::OK } else { StatusCode::CREATED }, views.collect(), is_array))
}

/// Store one order, or an array of them, all or nothing
#[utoipa::path(post, path = "/v1/orders", request_body = Order, responses((status = 201, body = OrderView), (status = 200, description = "Stored before", body = OrderView)))]
pub async fn post_orders(State(context): Shared, submission: Submission, body: Body) -> Changed<Response> {
    let orders = body.records::<Order>(context.config.chain.network)?;
    post(&context, (submission, Vec::new()), orders, |order| &order.id, AddOrders, Policy::order_view).await
}

/// Store one refund, or an array of them, all or nothing. `If-Match` takes the tags of their orders
#[utoipa::path(post, path = "/v1/refunds", params(("check" = Option<CheckVerdict>, Query, description = "Run the check before a refund first, and answer 409 if its verdict is worse than this one. For one refund")), request_body = Refund, responses((status = 201, body = RefundView), (status = 200, description = "Stored before", body = RefundView)))]
pub async fn post_refunds(
    State(context): Shared,
    mut submission: Submission,
    params: Params,
    body: Body,
) -> Changed<Response> {
    let (refunds, is_array) = body.records::<Refund>(context.config.chain.network)?;
    if let Some(accepted) = params.read("check", str::parse)? {
        let [refund] = &refunds[..] else {
            return Err(bad_parameter(FieldError::new("check", "is for one refund at a time")).into());
        };
        submission.condition = check_first(&context, refund, accepted, submission.condition).await?;
    }
    let orders = refunds.iter().map(|refund| Target::Order(refund.order_id.clone())).collect();
    post(&context, (submission, orders), (refunds, is_array), |refund| &refund.id, AddRefunds, Policy::refund_view)
        .await
}

/// Returns the condition under which the verdict still holds. A refund that is stored already needs neither.
async fn check_first(
    context: &Context,
    refund: &Refund,
    accepted: CheckVerdict,
    seen: Option<IfMatch>,
) -> Answer<Option<IfMatch>> {
    let (watcher, mut db) = (context.watcher()?, context.store.reader().await?);
    let known = db.one::<(Refund, RefundBook)>(Listing::Refunds, &refund.id).await?.filter(|(known, _)| !known.undone);
    let (None, Some((order, book))) = (known, db.one(Listing::Orders, &refund.order_id).await?) else {
        return Ok(None);
    };
    let current = order_tag(&mut db, (&order, &book)).await?;
    drop(db);
    if seen.as_ref().is_some_and(|seen| !seen.admits(&current)) {
        return Ok(seen);
    }
    let (order_id, amount, destination) = (order.id, Some(refund.amount), refund.destination);
    let request = CheckRequest { order_id, amount, destination, refund_id: None, reserve: false };
    let answer = watcher.check_refund(request, None).await?.map_err(|refusal| Problem::refused(refusal, false))?;
    if answer.verdict > accepted {
        let reasons = Vec::from_iter(answer.reasons.iter().map(|reason| &*reason.message)).join(" ");
        let cause = format!("now says {}. {reasons}", answer.verdict);
        return Err(Problem::field(StatusCode::CONFLICT, FieldError::new("check", cause), None));
    }
    Ok(Some(IfMatch::only(current)))
}

/// List orders, oldest first
#[utoipa::path(get, path = "/v1/orders", params(OfCustomer, ("status" = Option<OrderStatus>, Query), ("payer" = Option<Address>, Query), ("payee" = Option<Address>, Query), ("origin" = Option<Origin>, Query)), responses((status = 200, body = List<OrderView>)))]
pub async fn list_orders(State(context): Shared, params: Params) -> Answer<Json<List<OrderView>>> {
    params.allow(&[Grouping::FILTERS, &["status", "payer", "payee", "origin"]].concat())?;
    let filters = [
        params.filter::<OrderStatus>(&["status"])?.or(Some(Filter::not(&["status"], OrderStatus::Superseded))),
        params.filter::<Origin>(&["origin"])?,
        params.filter::<Address>(&["payer"])?,
        params.filter::<Address>(&["payee"])?,
    ];
    Ok(List::of(context.records_page(&params, Listing::Orders, &filters).await?, |(order, book)| {
        context.config.policy.order_view(order, book)
    }))
}

/// List refunds, oldest first
#[utoipa::path(get, path = "/v1/refunds", params(OfCustomer, ("status" = Option<RefundStatus>, Query), ("order_id" = Option<String>, Query), ("case_id" = Option<String>, Query), ("sort" = Option<String>, Query, description = "due: the approved refunds of one `status`, the earliest due first")), responses((status = 200, body = List<RefundView>)))]
pub async fn list_refunds(State(context): Shared, params: Params) -> Answer<Json<List<RefundView>>> {
    params.allow(&[Grouping::FILTERS, &["status", "order_id", "case_id", "sort"]].concat())?;
    if params.read("sort", |text| (text == "due").then_some(()).ok_or("must be due".to_owned()))?.is_some() {
        params.allow(&["status", "sort"])?;
        let (status, count) =
            (params.require("status", str::parse)?, params.offset()?.saturating_add(params.limit()? + 1));
        let soonest =
            refunds_due_next(&mut context.store.reader().await?, &context.config.policy, status, count).await?;
        return params.page_of(soonest.into_iter());
    }
    let filters = [
        params.filter::<RefundStatus>(&["status"])?,
        params.filter::<String>(&["order_id"])?,
        params.filter::<String>(&["case_id"])?,
    ];
    Ok(List::of(context.records_page(&params, Listing::Refunds, &filters).await?, |(refund, book)| {
        context.config.policy.refund_view(refund, book)
    }))
}

/// An order with its status and matches
#[utoipa::path(get, path = "/v1/orders/{id}", params(("id" = String, Path)), responses((status = 200, body = OrderView)))]
pub async fn get_order(State(context): Shared, Id(id): Id) -> Answer<Tagged<OrderView>> {
    let mut db = context.store.reader().await?;
    let (order, book) = db.one(Listing::Orders, &id).await?.ok_or_else(|| Problem::not_found("order", &id))?;
    Ok(Tagged(order_tag(&mut db, (&order, &book)).await?, context.config.policy.order_view(order, book)))
}

/// A refund with its status and matches
#[utoipa::path(get, path = "/v1/refunds/{id}", params(("id" = String, Path)), responses((status = 200, body = RefundView)))]
pub async fn get_refund(State(context): Shared, Id(id): Id) -> Answer<Tagged<RefundView>> {
    let found: (Refund, RefundBook) = context.find(Listing::Refunds, "refund", &id).await?;
    Ok(Tagged(tag(&found), context.config.policy.refund_view(found.0, found.1)))
}
