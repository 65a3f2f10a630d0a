//! Search, which is also the way to list records newest first.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use settlewatch_core::domain::{
    FieldError, Grouping, OrderStatus, OrderView, RefundStatus, RefundView, Wallet, WalletStatus,
};
use utoipa::ToSchema;

use crate::api::customers::OfCustomer;
use crate::api::lists::{List, Params, bad_parameter};
use crate::api::transfers::{TransferView, views};
use crate::api::{Answer, Shared};
use crate::store::overview::{Searchable, Sought};
use crate::store::{Filter, Listing, Page};

/// A record of the `type` that was asked for.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Found {
    Order(Box<OrderView>),
    Refund(Box<RefundView>),
    Transfer(Box<TransferView>),
    Wallet(Box<Wallet>),
}

fn sought(params: &Params, kind: Searchable) -> Answer<Sought> {
    let text = params.search_text()?;
    let status = params.read("status", |status| match kind {
        _ if text.is_some() => Err("cannot be given with q".to_owned()),
        Searchable::Orders => status.parse().map(OrderStatus::name),
        Searchable::Refunds => status.parse().map(RefundStatus::name),
        Searchable::Wallets => status.parse().map(WalletStatus::name),
        Searchable::Transfers => Err("is not something that transfers have".to_owned()),
    })?;
    let text = text.filter(|text| !text.is_empty()).map(Sought::Text);
    Ok(text.or(status.map(|status| Sought::Status(status.to_owned()))).unwrap_or(Sought::All))
}

/// Records of one type, the newest on record first: all, those with a status, or those that a text finds
#[utoipa::path(get, path = "/v1/search", operation_id = "list_search_results", params(OfCustomer, ("type" = Searchable, Query), ("q" = Option<String>, Query, description = "An id or its start, an address, a transaction hash, an amount, or part of a label or of metadata. For wallets, up to 100 addresses with commas between them"), ("status" = Option<String>, Query, description = "Not with `q`")), responses((status = 200, body = List<Found>)))]
pub async fn search(State(context): Shared, params: Params) -> Answer<Json<List<Found>>> {
    params.allow(&[Grouping::FILTERS, &["type", "q", "status"]].concat())?;
    let kind = params.require("type", str::parse)?;
    let (sought, before, limit) = (sought(&params, kind)?, params.position("cursor")?, params.limit()?);
    let policy = &context.config.policy;
    let order = |(order, book)| Found::Order(policy.order_view(order, book).into());
    let refund = |(refund, book)| Found::Refund(policy.refund_view(refund, book).into());
    if let Some(chosen) = context.chosen(&params).await? {
        let filters = [Filter::on(&["status"], if let Sought::Status(status) = &sought { Some(status) } else { None })];
        return match (kind, &sought) {
            (_, Sought::Text(_)) => {
                Err(bad_parameter(FieldError::new("q", "cannot be given with a customer, a seller or an agent")))
            }
            (Searchable::Orders, _) => {
                Ok(List::of(chosen.page(&context, &params, (Listing::Orders, &filters), true).await?, order))
            }
            (Searchable::Refunds, _) => {
                Ok(List::of(chosen.page(&context, &params, (Listing::Refunds, &filters), true).await?, refund))
            }
            _ => Err(bad_parameter(FieldError::new(
                "type",
                "must be orders or refunds, for a customer, a seller or an agent",
            ))),
        };
    }
    let mut reader = context.store.reader().await?;
    Ok(match kind {
        Searchable::Orders => List::of(reader.search(kind, &sought, before, limit).await?, order),
        Searchable::Refunds => List::of(reader.search(kind, &sought, before, limit).await?, refund),
        Searchable::Wallets => {
            List::of(reader.search(kind, &sought, before, limit).await?, |wallet: Wallet| Found::Wallet(wallet.into()))
        }
        Searchable::Transfers => {
            let Page { rows, next } = reader.search(kind, &sought, before, limit).await?;
            List::of(Page { rows: views(&mut reader, rows).await?, next }, |view| Found::Transfer(view.into()))
        }
    })
}
