//! Transfers, and people's decisions about them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use settlewatch_core::domain::{Address, Amount, Class, Decision, Hash, Transfer};
use utoipa::ToSchema;

use super::body::Body;
use super::lists::{Id, List, Params};
use super::submission::{Changed, Submission};
use super::versions::{Tagged, Target, transfer_tag};
use super::{Answer, Problem, Shared};
use crate::engine::commands::queue::DecideAlone;
use crate::store::{Allocation, Listing, Page, Reader, Ruling, TransferFacts};

#[derive(Serialize, ToSchema)]
pub struct TransferView {
    #[serde(flatten)]
    pub transfer: Transfer,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// The records that have all or part of it.
    pub allocations: Vec<Allocation>,
    /// What a person says of the part that no record has.
    pub class: Option<Class>,
}

impl TransferView {
    pub fn is_all_matched(&self) -> bool {
        self.allocations.iter().map(|part| part.amount).sum::<Amount>() >= self.transfer.amount
    }
}

pub async fn views(reader: &mut Reader, transfers: Vec<Transfer>) -> anyhow::Result<Vec<TransferView>> {
    let facts = reader.transfer_facts(transfers).await?;
    views_of(reader, facts).await
}

pub async fn views_of(reader: &mut Reader, facts: TransferFacts) -> anyhow::Result<Vec<TransferView>> {
    let final_block = facts.position.and_then(|position| position.finality).map(|(block, _)| block);
    let mut views = Vec::from_iter(facts.transfers.into_iter().map(|(transfer, allocations)| {
        let is_final = transfer.block_number <= final_block && allocations.iter().all(|part| part.is_final);
        TransferView { transfer, is_final, allocations, class: None }
    }));
    let unmatched = Vec::from_iter(views.iter().filter(|view| !view.is_all_matched()).map(|view| &view.transfer));
    let classes = reader.classes_of(unmatched).await?;
    views.iter_mut().for_each(|view| view.class = classes.get(&view.transfer.id).copied());
    Ok(views)
}

/// List the transfers on record, in the order in which they were seen
#[utoipa::path(get, path = "/v1/transfers", operation_id = "list_transfers", params(("address" = Option<Address>, Query), ("from" = Option<Address>, Query), ("to" = Option<Address>, Query), ("tx_hash" = Option<Hash>, Query)), responses((status = 200, body = List<TransferView>)))]
pub async fn list(State(context): Shared, params: Params) -> Answer<Json<List<TransferView>>> {
    params.allow(&["address", "from", "to", "tx_hash"])?;
    let filters = [
        params.filter_on::<Address>("address", &["from_address", "to_address"])?,
        params.filter_on::<Address>("from", &["from_address"])?,
        params.filter_on::<Address>("to", &["to_address"])?,
        params.filter::<Hash>(&["tx_hash"])?,
    ];
    let Page { rows, next } = params.page(&context, Listing::Transfers, &filters).await?;
    Ok(List::of(Page { rows: views(&mut context.store.autocommit_reader().await?, rows).await?, next }, |view| view))
}

/// A transfer with the records that have it
#[utoipa::path(get, path = "/v1/transfers/{id}", operation_id = "get_transfer", params(("id" = String, Path)), responses((status = 200, body = TransferView)))]
pub async fn get(State(context): Shared, Id(id): Id) -> Answer<Tagged<TransferView>> {
    let mut db = context.store.reader().await?;
    let transfer = db.one(Listing::Transfers, &id).await?.ok_or_else(|| Problem::not_found("transfer", &id))?;
    let view = views(&mut db, vec![transfer]).await?.remove(0);
    Ok(Tagged(transfer_tag(&mut db, &view).await?, view))
}

/// Match a transfer to a record by hand, forbid that match, or clear an earlier decision
#[utoipa::path(post, path = "/v1/decisions", request_body = Decision, responses((status = 201, body = Decision)))]
pub async fn decide(
    State(context): Shared,
    submission: Submission,
    body: Body,
) -> Changed<(StatusCode, Json<Decision>)> {
    let fields = body.object(Decision::FIELDS)?;
    let decision = Decision::read(&fields, submission.key.as_deref())?;
    let target = Target::Transfer(decision.transfer_id);
    submission.because(&fields)?.run(&context, [target], DecideAlone(decision.clone())).await?;
    Ok((StatusCode::CREATED, Json(decision)))
}

/// List decisions, oldest first
#[utoipa::path(get, path = "/v1/decisions", responses((status = 200, body = List<Decision>)))]
pub async fn list_decisions(State(context): Shared, params: Params) -> Answer<Json<List<Decision>>> {
    params.allow(&[])?;
    Ok(List::of(params.page(&context, Listing::Decisions, &[]).await?, |ruling: Ruling| ruling.decision))
}
