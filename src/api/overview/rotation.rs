//! What a wallet's rotation would do to the refunds that it has received.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use settlewatch_core::domain::{Amount, Asset, Hash, Outcome, Timestamp};
use utoipa::ToSchema;

use crate::api::lists::{Id, Params};
use crate::api::{Answer, Shared};
use crate::engine::totals::Tally;

const MAX_TRANSFERS_READ: i64 = 5_000;
const MAX_LISTED: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct Stranding {
    totals: BTreeMap<Asset, Tally>,
    /// The newest 100.
    refunds: Vec<StrandedRefund>,
    /// False if the wallet has received over 5,000 transfers since that time. Only the newest are then counted.
    complete: bool,
}

#[derive(Serialize, ToSchema)]
struct StrandedRefund {
    order_id: String,
    /// Null for an undeclared refund.
    refund_id: Option<String>,
    tx_hash: Hash,
    timestamp: Timestamp,
    amount: Amount,
    asset: Asset,
}

/// The received refunds that a rotation at this time would strand, unless the wallet has since passed the money on
#[utoipa::path(get, path = "/v1/wallets/{id}/would-strand", params(("id" = String, Path), ("effective_at" = Option<Timestamp>, Query, description = "Now by default")), responses((status = 200, body = Stranding)))]
pub async fn would_strand(State(context): Shared, id: Id, params: Params) -> Answer<Json<Stranding>> {
    params.allow(&["effective_at"])?;
    let address = id.address()?;
    let since = params.read("effective_at", str::parse)?.unwrap_or_else(crate::clock::now);
    let (parts, complete) = context.store.reader().await?.refunds_received(address, since, MAX_TRANSFERS_READ).await?;

    let mut stranding = Stranding { totals: BTreeMap::new(), refunds: Vec::new(), complete };
    for (transfer, part) in parts.into_iter().filter(|(_, part)| part.outcome == Some(Outcome::Received)) {
        stranding.totals.entry(transfer.asset).or_default().shift(part.amount, 1);
        stranding.refunds.push(StrandedRefund {
            order_id: part.order_id,
            refund_id: part.refund_id,
            tx_hash: transfer.tx_hash,
            timestamp: transfer.timestamp,
            amount: part.amount,
            asset: transfer.asset,
        });
    }
    stranding.refunds.truncate(MAX_LISTED);
    Ok(Json(stranding))
}
