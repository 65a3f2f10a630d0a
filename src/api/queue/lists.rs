//! What waits for a person.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use settlewatch_core::domain::{Address, AlertFilter, AlertGroup, AlertKind, Amount, Direction, Severity, quote};
use utoipa::ToSchema;

use crate::api::lists::{Id, List, Params};
use crate::api::transfers::{TransferView, views};
use crate::api::{Answer, Problem, Shared};
use crate::queries::candidates::{self, Prospect};
use crate::queries::lists::{self, UnexplainedFilter, UnexplainedTotal};

pub const FILTERS: &[&str] = &["kind", "severity", "owner", "counterparty", "snoozed"];

/// `snoozed` is what that filter is when the request does not give it.
pub fn alert_filter(params: &Params, snoozed: Option<bool>) -> Answer<AlertFilter> {
    Ok(AlertFilter {
        kind: params.read("kind", str::parse)?,
        severity: params.read("severity", str::parse)?,
        owner: params.text("owner")?,
        counterparty: params.read("counterparty", |text| (text != "none").then(|| text.parse()).transpose())?,
        snoozed: params.flag_or_all("snoozed", snoozed)?,
        now: crate::clock::now(),
    })
}

/// Open alerts by counterparty, kind and asset, the largest total first
#[utoipa::path(get, path = "/v1/queue", operation_id = "list_alert_groups", params(("kind" = Option<AlertKind>, Query), ("severity" = Option<Severity>, Query), ("owner" = Option<String>, Query), ("counterparty" = Option<String>, Query, description = "An address, or none"), ("snoozed" = Option<String>, Query, description = "false (the default), true or all")), responses((status = 200, body = List<AlertGroup>)))]
pub async fn groups(State(context): Shared, params: Params) -> Answer<Json<List<AlertGroup>>> {
    params.allow(FILTERS)?;
    let filter = alert_filter(&params, Some(false))?;
    let (after, limit) = (params.read("cursor", str::parse)?, params.limit()?);
    let (data, next) = lists::alert_groups(&mut context.store.reader().await?, &filter, after, limit).await?;
    Ok(Json(List { data, next: next.map(|cursor| cursor.to_string()) }))
}

/// The owners of open alerts, by name
#[utoipa::path(get, path = "/v1/queue/owners", operation_id = "list_owners", responses((status = 200, body = List<String>)))]
pub async fn owners(State(context): Shared, params: Params) -> Answer<Json<List<String>>> {
    params.allow(&[])?;
    params.page_of(context.store.reader().await?.alert_owners().await?.into_iter())
}

#[derive(Serialize, ToSchema)]
pub struct UnexplainedTransfer {
    #[serde(flatten)]
    transfer: TransferView,
    /// The part that nothing accounts for.
    unexplained: Amount,
    /// Our side of it.
    address: Address,
    direction: Direction,
    counterparty: Address,
}

#[derive(Serialize, ToSchema)]
pub struct UnexplainedList {
    data: Vec<UnexplainedTransfer>,
    /// The `cursor` of the next page, or null on the last.
    next: Option<String>,
    /// Over all pages.
    totals: Vec<UnexplainedTotal>,
}

/// List the transfers that no record or class explains, oldest first
#[utoipa::path(get, path = "/v1/unexplained", operation_id = "list_unexplained", params(("address" = Option<Address>, Query, description = "An address of ours"), ("direction" = Option<Direction>, Query), ("day" = Option<String>, Query, description = "A UTC day, such as 2026-11-10")), responses((status = 200, body = UnexplainedList)))]
pub async fn unexplained(State(context): Shared, params: Params) -> Answer<Json<UnexplainedList>> {
    params.allow(&["address", "direction", "day"])?;
    let filter = UnexplainedFilter {
        address: params.read("address", str::parse)?,
        direction: params.read("direction", str::parse)?,
        day: params.read("day", |day| {
            format!("{day}T00:00:00Z").parse().map_err(|_| format!("{} is not a day, such as 2026-11-10", quote(day)))
        })?,
    };
    let (after, limit) = (params.read("cursor", str::parse)?, params.limit()?);
    let mut db = context.store.reader().await?;
    let page = lists::unexplained(&mut db, &filter, after, limit).await?;
    let (transfers, parts): (Vec<_>, Vec<_>) = page.rows.into_iter().unzip();
    let transfers = views(&mut db, transfers).await?;
    let data = transfers.into_iter().zip(parts).map(|(transfer, part)| UnexplainedTransfer {
        transfer,
        unexplained: part.amount,
        address: part.address,
        direction: part.direction,
        counterparty: part.counterparty,
    });
    let next = page.next.map(|cursor| cursor.to_string());
    Ok(Json(UnexplainedList { data: data.collect(), next, totals: page.totals }))
}

/// The orders and refunds that a transfer might belong to: the best 20, and any with a decision
#[utoipa::path(get, path = "/v1/transfers/{id}/candidates", operation_id = "get_candidates", params(("id" = String, Path)), responses((status = 200, body = List<Prospect>)))]
pub async fn candidates(State(context): Shared, Id(id): Id) -> Answer<Json<List<Prospect>>> {
    let asked = id.parse().map_err(|_| Problem::not_found("transfer", &id))?;
    let found = candidates::candidates(&mut context.store.reader().await?, &context.settings, asked).await?;
    Ok(Json(List { data: found.ok_or_else(|| Problem::not_found("transfer", &id))?, next: None }))
}
