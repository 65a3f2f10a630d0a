//! The records that a transfer might belong to. They are hints for a person, and match nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Action, Address, Amount, Asset, Candidate, Decision, Hash, Order, OrderBook, Refund, RefundBook, Side, Subject,
    Timestamp, Transfer, TransferId, page_after,
};
use settlewatch_core::matching::Parties;
use settlewatch_core::matching::reach::{Span, Topic};
use utoipa::ToSchema;

use super::members;
use crate::engine::{KnownParties, Settings};
use crate::store::index::Fact;
use crate::store::overview::{Searchable, Sought};
use crate::store::{FactSeqs, Reader};

const MAX_CANDIDATES: usize = 20;
/// Each way of looking for records gives about this many at most.
const MOST_FROM_A_SEARCH: usize = 200;
/// The parties' records are searched for within these distances of the transfer, so that the nearest are never cut.
const DISTANCES: [Duration; 4] =
    [Duration::from_mins(5), Duration::from_hours(24), Duration::from_hours(24 * 30), Duration::MAX];

/// A record that a transfer might belong to.
#[derive(Serialize, ToSchema)]
#[schema(as = TransferCandidate)]
pub struct Prospect {
    order_id: String,
    /// Null where the transfer would be the order's payment.
    refund_id: Option<String>,
    status: &'static str,
    amount: Amount,
    /// What it has yet to get.
    owed: Amount,
    asset: Asset,
    /// The order's payer, or where the refund is owed.
    address: Option<Address>,
    /// When the order was created, or the refund approved.
    at: Timestamp,
    why: String,
    /// The match or forbid that stands on this pair.
    decision: Option<Decision>,
}

/// An order or a refund, as far as a hint cares.
#[derive(Clone, Copy)]
struct Owing<'a> {
    order_id: &'a str,
    refund_id: Option<&'a str>,
    status: &'static str,
    amount: Amount,
    owed: Amount,
    asset: Asset,
    address: Option<Address>,
    at: Timestamp,
    claim: Option<Hash>,
}

impl<'a> Owing<'a> {
    fn order(order: &'a Order, book: &OrderBook) -> Self {
        Self {
            order_id: &order.id,
            refund_id: None,
            status: book.status.name(),
            amount: order.amount,
            owed: order.amount - book.paid,
            asset: order.asset,
            address: order.payer.or_else(|| book.paying_address()),
            at: order.created_at,
            claim: order.tx_hash,
        }
    }

    fn refund(refund: &'a Refund, book: &RefundBook) -> Self {
        Self {
            order_id: &refund.order_id,
            refund_id: Some(&refund.id),
            status: book.status.name(),
            amount: refund.amount,
            owed: book.outstanding(refund.amount),
            asset: book.asset,
            address: book.owed_to,
            at: refund.dated_at(),
            claim: refund.tx_hash,
        }
    }
}

/// What speaks for a record, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_matched_by_hand: bool,
    is_allowed: bool,
    is_named_by_alert: bool,
    is_claimed: bool,
    is_open: bool,
    has_party: bool,
    has_amount: bool,
    has_asset: bool,
    nearness: Reverse<Duration>,
}

impl Fit {
    fn describe(&self, record: &Owing<'_>, transfer: &Transfer) -> String {
        let party = match (record.refund_id, self.has_party, record.address) {
            (None, true, _) => "its payer sent the transfer",
            (None, false, None) => "it names no payer",
            (None, false, Some(_)) => "its payer is another address",
            (Some(_), true, _) => "the transfer went where it is owed",
            (Some(_), false, _) => "it is owed to another address",
        };
        let amount = match record.owed {
            _ if !self.is_open => "it is owed nothing more".to_owned(),
            _ if self.has_amount => "it is owed exactly this amount".to_owned(),
            owed if owed > transfer.amount => format!("it is owed {} more", (owed - transfer.amount).grouped()),
            owed => format!("it is owed {} less", (transfer.amount - owed).grouped()),
        };
        let mut why = format!("{}{}, and {amount}.", party[..1].to_uppercase(), &party[1..]);
        if self.is_claimed {
            why += " It names this transaction.";
        }
        if !self.has_asset {
            why += &format!(" It is in {}, not {}.", record.asset, transfer.asset);
        }
        why
    }
}

/// The records that are worth weighing, by id, and the decisions on the transfer's transaction, oldest first.
#[derive(Default)]
struct Pool {
    orders: BTreeMap<String, (Order, OrderBook)>,
    refunds: BTreeMap<String, (Refund, RefundBook)>,
    decisions: Vec<Decision>,
}

impl Pool {
    async fn gather(db: &mut Reader, parties: &Parties, transfer: &Transfer, named: &[Candidate]) -> Result<Self> {
        let mut facts = db.linked_at(&[members(Topic::Claim(transfer.tx_hash))]).await?;
        facts.extend(db.expired_orders(transfer.amount, MOST_FROM_A_SEARCH).await?.into_iter().map(Fact::Order));
        let of_payer = [Topic::Orders, Topic::Adopted, Topic::Open].map(|topic| topic(transfer.from, None));
        let owed_there =
            parties.ancestors(transfer.to).into_iter().flat_map(|to| [Topic::Refunds(to), Topic::Unsettled(to)]);
        for topic in of_payer.into_iter().chain(owed_there.take(MAX_CANDIDATES)) {
            for distance in DISTANCES {
                let span = Span::of(transfer.timestamp - distance, transfer.timestamp + distance);
                let near = db.linked([members(topic)], span, MOST_FROM_A_SEARCH).await?;
                facts.extend(&near);
                if near.len() >= MOST_FROM_A_SEARCH {
                    break;
                }
            }
        }
        let mut found = db.facts(&FactSeqs::from_iter(facts)).await?;
        found.rulings.sort_unstable_by_key(|(seq, _)| *seq);
        let decisions =
            found.rulings.into_iter().map(|(_, ruling)| ruling.decision).filter(|made| made.transfer_id == transfer.id);
        let mut pool = Self { decisions: decisions.collect(), ..Self::default() };
        let status = |status: &str| Sought::Status(status.to_owned());
        for sought in [
            Sought::Text(transfer.amount.to_string()),
            status("pending"),
            status("underpaid"),
            status("short"),
            status("overdue"),
        ] {
            let orders =
                db.search::<(Order, OrderBook)>(Searchable::Orders, &sought, None, MOST_FROM_A_SEARCH).await?.rows;
            let refunds =
                db.search::<(Refund, RefundBook)>(Searchable::Refunds, &sought, None, MOST_FROM_A_SEARCH).await?.rows;
            pool.orders.extend(orders.into_iter().map(|order| (order.0.id.clone(), order)));
            pool.refunds.extend(refunds.into_iter().map(|refund| (refund.0.id.clone(), refund)));
        }
        let ids = named.iter().map(|one| &one.refund_id).chain(pool.decisions.iter().map(|made| &made.refund_id));
        found.refunds.extend(db.refunds_named(&Vec::from_iter(ids.filter_map(Option::as_deref))).await?);
        pool.refunds.extend(
            found.refunds.into_iter().filter_map(|(_, one)| Some((one.record.id.clone(), (one.record, one.book?)))),
        );
        let ids = named
            .iter()
            .map(|one| &one.order_id)
            .chain(pool.decisions.iter().filter_map(|made| made.order_id.as_ref()));
        let ids =
            Vec::from_iter(ids.chain(pool.refunds.values().map(|(refund, _)| &refund.order_id)).map(String::as_str));
        found.orders.extend(db.orders_named(&ids).await?);
        pool.orders.extend(
            found.orders.into_iter().filter_map(|(_, one)| Some((one.record.id.clone(), (one.record, one.book?)))),
        );
        Ok(pool)
    }

    /// The records that are not cancelled, less the orders that the transfer runs away from.
    fn owings<'a>(&'a self, transfer: &'a Transfer) -> impl Iterator<Item = Owing<'a>> {
        let orders = self.orders.values().filter(|(order, _)| !order.cancelled && order.payee != transfer.from);
        let refunds = self.refunds.values().filter(|(refund, _)| refund.is_owed());
        orders
            .map(|(order, book)| Owing::order(order, book))
            .chain(refunds.map(|(refund, book)| Owing::refund(refund, book)))
    }
}

/// Best first. `None` if there is no such transfer.
pub async fn candidates(db: &mut Reader, settings: &Settings, id: TransferId) -> Result<Option<Vec<Prospect>>> {
    let Some((_, transfer)) = &db.transfers_named(&[id]).await?.pop() else { return Ok(None) };
    let parties = KnownParties::of(db, settings, [transfer.from, transfer.to]).await?;
    let named = Vec::from_iter(
        db.alerts_of(&[Subject::Transfer(id)]).await?.into_iter().flat_map(|(.., view)| view.alert.candidates),
    );
    let pool = Pool::gather(db, &parties, transfer, &named).await?;
    let mut standing = HashMap::from_iter(
        pool.decisions.iter().map(|made| ((made.order_id.as_deref(), made.refund_id.as_deref()), made)),
    );
    standing.retain(|_, made| made.action != Action::Clear);
    let decision_on = |record: &Owing<'_>| {
        let pair = (record.refund_id.is_none().then_some(record.order_id), record.refund_id);
        standing.iter().find(|(other, _)| **other == pair).map(|(_, made)| *made)
    };
    // Our side of the transfer must be the record's, and the record not too young for it.
    let may_pass_between = |record: &Owing<'_>| {
        pool.orders.get(record.order_id).is_some_and(|(order, _)| {
            let comes_in = (order.side == Side::Sale) == record.refund_id.is_none();
            parties.is_ours(if comes_in { transfer.to } else { transfer.from })
                && order.created_at - settings.config.policy.skew <= transfer.timestamp
        })
    };
    let ranked = pool.owings(transfer).enumerate().filter_map(|(place, record)| {
        let action = decision_on(&record).map(|made| made.action);
        let fit = Fit {
            is_matched_by_hand: action == Some(Action::Match),
            is_allowed: action != Some(Action::Forbid),
            is_named_by_alert: (named.iter())
                .any(|one| one.order_id == record.order_id && one.refund_id.as_deref() == record.refund_id),
            is_claimed: record.claim == Some(transfer.tx_hash),
            is_open: !record.owed.is_zero(),
            has_party: record.address.is_some_and(|address| match record.refund_id {
                Some(_) => parties.lineage(address).contains(&transfer.to),
                None => address == transfer.from,
            }),
            has_amount: record.owed == transfer.amount,
            has_asset: record.asset == transfer.asset,
            nearness: Reverse(record.at.since(transfer.timestamp).max(transfer.timestamp.since(record.at))),
        };
        let is_candidate = action.is_some()
            || fit.is_named_by_alert
            || fit.is_claimed
            || fit.has_party
            || (fit.has_amount && may_pass_between(&record));
        // Records with a decision are never cut, or it could not be undone from here.
        is_candidate.then_some(((action.is_none(), Reverse(fit), place), (fit, record)))
    });
    let (mut best, _) = page_after(ranked, None, MAX_CANDIDATES + standing.len());
    best.sort_by_key(|(fit, _)| Reverse(*fit));
    let prospects = best.into_iter().map(|(fit, record)| Prospect {
        order_id: record.order_id.to_owned(),
        refund_id: record.refund_id.map(str::to_owned),
        status: record.status,
        amount: record.amount,
        owed: record.owed,
        asset: record.asset,
        address: record.address,
        at: record.at,
        why: fit.describe(&record, transfer),
        decision: decision_on(&record).cloned(),
    });
    Ok(Some(prospects.collect()))
}
