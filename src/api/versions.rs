//! Entity tags, by which a caller makes sure that what it acts on is what it saw.

use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use settlewatch_core::domain::{Address, Order, OrderBook, Refund, RefundBook, TransferId};

use super::transfers::{TransferView, views};
use crate::engine::{Change, Command, Refusal};
use crate::queries::wallets::{Outlook, WalletReport, wallet_report};
use crate::store::events::EventFilter;
use crate::store::{Listing, Reader};

/// With its quotes, as the header has it.
pub fn tag(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("views have string keys");
    format!("\"{}\"", hex::encode(&keccak256(json)[..10]))
}

/// An order's tag covers its refunds, since a new one changes what may still be refunded.
pub async fn order_tag(db: &mut Reader, (order, book): (&Order, &OrderBook)) -> Result<String> {
    let mut refunds = db.booked::<Refund>("order_id", vec![order.id.clone()].into()).await?;
    refunds.sort_unstable_by_key(|(seq, _)| *seq);
    Ok(tag(&(order, book, Vec::from_iter(refunds.iter().map(|(_, one)| (&one.record, &one.book))))))
}

/// It leaves out what is inferred, which moves with every transfer of the wallet's.
pub fn wallet_tag(report: &WalletReport) -> String {
    let stranded = Vec::from_iter(report.stranded.iter().map(|part| (part.tx_hash, part.amount)));
    tag(&(&report.wallet, &report.named, stranded))
}

/// A forbidden match may change nothing that the transfer shows, so its newest event counts too.
pub async fn transfer_tag(db: &mut Reader, view: &TransferView) -> Result<String> {
    let newest = EventFilter { is_newest_first: true, ..EventFilter::about(view.transfer.id) };
    Ok(tag(&(view, db.events(&newest, None, 1).await?.rows.first().map(|event| event.id))))
}

/// An answer with its `ETag`.
pub struct Tagged<T>(pub String, pub T);

impl<T: Serialize> IntoResponse for Tagged<T> {
    fn into_response(self) -> Response {
        ([(header::ETAG, self.0)], Json(self.1)).into_response()
    }
}

/// The tags of an `If-Match` header.
#[derive(Clone)]
pub struct IfMatch(Vec<String>);

impl IfMatch {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let lines = headers.get_all(header::IF_MATCH).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let tags =
            Vec::from_iter(lines.flat_map(|line| Vec::from_iter(line.split(',').map(|tag| tag.trim().to_owned()))));
        (!tags.is_empty()).then_some(Self(tags))
    }

    pub fn only(tag: String) -> Self {
        Self(vec![tag])
    }

    /// A proxy that compresses an answer marks its tag as weak, and the client hands that back.
    pub fn admits(&self, tag: &str) -> bool {
        self.0.iter().any(|given| given == "*" || given.trim_start_matches("W/") == tag)
    }
}

/// What a change acts on.
#[derive(Clone)]
pub enum Target {
    Order(String),
    Refund(String),
    Wallet(Address),
    Alert(String),
    Transfer(TransferId),
}

impl Target {
    /// `None` if there is no such thing.
    async fn tag(&self, change: &mut Change<'_>) -> Result<Option<String>> {
        let (state, db) = change.state_and_db().await?;
        Ok(match self {
            Self::Order(id) => match db.one(Listing::Orders, id).await? {
                Some((order, book)) => Some(order_tag(db, (&order, &book)).await?),
                None => None,
            },
            Self::Refund(id) => db.one::<(Refund, RefundBook)>(Listing::Refunds, id).await?.as_ref().map(tag),
            Self::Alert(id) => db.alerts_by_id(std::slice::from_ref(id)).await?.remove(id).map(|(_, view)| tag(&view)),
            &Self::Wallet(address) => {
                let report = wallet_report(db, &state.settings, Outlook::of(state, true), address).await?;
                report.map(|(report, _)| wallet_tag(&report))
            }
            Self::Transfer(id) => {
                let found = Vec::from_iter(db.one(Listing::Transfers, id).await?);
                match views(db, found).await?.pop() {
                    Some(view) => Some(transfer_tag(db, &view).await?),
                    None => None,
                }
            }
        })
    }

    fn name(&self) -> String {
        match self {
            Self::Order(id) => format!("the order {id}"),
            Self::Refund(id) => format!("the refund {id}"),
            Self::Wallet(address) => format!("the wallet {address}"),
            Self::Alert(id) => format!("the alert {id}"),
            Self::Transfer(id) => format!("the transfer {id}"),
        }
    }
}

/// Runs a command only if each of its targets has one of the tags. No other change can come between the two.
pub struct Conditional<C> {
    pub condition: Option<IfMatch>,
    pub targets: Vec<Target>,
    pub command: C,
}

impl<C: Command> Command for Conditional<C> {
    type Output = C::Output;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<C::Output> {
        if let Some(condition) = &self.condition {
            if self.targets.is_empty() {
                return Err(
                    Refusal::Stale("this request acts on nothing that has an ETag; leave If-Match out".into()).into()
                );
            }
            for target in &self.targets {
                if !target.tag(change).await?.is_some_and(|tag| condition.admits(&tag)) {
                    return Err(Refusal::Stale(format!(
                        "{} has changed since it was read; read it again",
                        target.name()
                    ))
                    .into());
                }
            }
        }
        self.command.run(change).await
    }
}
