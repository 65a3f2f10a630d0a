//! Our old wallets that still hold money, and the files that empty them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use settlewatch_core::domain::{Address, FieldError};

use super::lists::{Id, List, Params, bad_parameter};
use super::payouts::attachment;
use super::{Answer, Context, Problem, Routes, Shared};
use crate::engine::KnownParties;
use crate::payouts::files::{Batch, FileFormat};
use crate::watcher::sweeps::OldWallet;

#[derive(utoipa::OpenApi)]
#[openapi(paths(list_sweeps, get_sweep_file))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new().route("/v1/sweeps", get(list_sweeps)).route("/v1/sweeps/{id}/file", get(get_sweep_file))
}

async fn read_balances(context: &Context, wallets: &mut [OldWallet]) -> Answer<()> {
    let unread =
        |fault| Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("no balance could be read: the node {fault}"));
    if wallets.is_empty() { Ok(()) } else { context.watcher()?.read_balances(wallets).await.map_err(unread) }
}

/// List our rotated, retired and expired wallets that still hold money. A page may be empty and still have a `next`
#[utoipa::path(get, path = "/v1/sweeps", responses((status = 200, body = List<OldWallet>)))]
async fn list_sweeps(State(context): Shared, params: Params) -> Answer<Json<List<OldWallet>>> {
    params.allow(&[])?;
    let mut page = params.page_of(context.watcher()?.old_wallets().await?.into_iter())?;
    read_balances(&context, &mut page.data).await?;
    page.data.retain(|wallet| !wallet.balances.is_empty());
    Ok(page)
}

/// The file that moves all that an old wallet holds to a wallet of ours that is in use
#[utoipa::path(get, path = "/v1/sweeps/{id}/file",
    params(("id" = Address, Path), ("format" = Option<FileFormat>, Query), ("to" = Option<Address>, Query, description = "By default its successor")),
    responses((status = 200, description = "The file", content((Object = "application/json"), (String = "text/csv")))))]
async fn get_sweep_file(State(context): Shared, id: Id, params: Params) -> Answer<Response> {
    params.allow_only(&["format", "to"])?;
    let (from, format, named) = (id.address()?, params.read("format", str::parse)?, params.read("to", str::parse)?);
    let unknown = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("{from} is not a wallet of ours that is rotated, retired or expired"),
        )
    };
    let old = context.watcher()?.old_wallets().await?.into_iter().find(|wallet| wallet.address == from);
    let mut old = [old.ok_or_else(unknown)?];
    let refuse = |cause: &str| bad_parameter(FieldError::new("to", cause));
    let to = named
        .or(old[0].sweep_to)
        .ok_or_else(|| refuse("must name the wallet that gets the money, since this one has no successor in use"))?;
    let parties = KnownParties::of(&mut context.store.reader().await?, &context.settings, [to]).await?;
    if !parties.is_ours(to) || parties.live_successor(to) != Some(to) {
        return Err(refuse("is not a wallet of ours that is in use"));
    }
    read_balances(&context, &mut old).await?;
    if old[0].balances.is_empty() {
        return Err(Problem::new(StatusCode::CONFLICT, format!("{from} holds nothing")));
    }
    let transfers = old[0].balances.iter().map(|held| (to, held.amount, held.asset)).collect();
    let (name, description) = (format!("sweep-{from}"), format!("All that this wallet holds, to {to}."));
    let batch = Batch { name, description, from, created_at: crate::clock::now(), transfers };
    Ok(attachment(&batch, format, context.config.chain.network))
}
