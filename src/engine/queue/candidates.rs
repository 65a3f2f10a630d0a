//! The records that a transfer might belong to. They are hints for a person, and match nothing.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Action, Address, Amount, Asset, Decision, Hash, Order, OrderBook, Refund, RefundBook, Side, Subject, Timestamp,
    Transfer, TransferId, page_after,
};
use utoipa::ToSchema;

use crate::engine::State;
use crate::engine::links::Fact;

const MAX_CANDIDATES: usize = 20;
/// The newest expired orders of the transfer's amount are hints too, whoever was to pay them.
const MAX_EXPIRED_RECALLED: usize = 200;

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

impl State {
    /// Best first. `None` if there is no such transfer.
    pub fn candidates(&mut self, id: TransferId) -> Option<Vec<Prospect>> {
        self.recall_transfers([id]);
        let seq = self.stock.transfers.seq_of(id)?;
        self.recall_groups(&[Fact::Transfer(seq)]);
        let amount = self.stock.transfers.ever(seq).amount;
        let expired = self.archive.source.read(async |db| db.expired_orders(amount, MAX_EXPIRED_RECALLED).await);
        self.recall(expired.into_iter().map(Fact::Order).collect());

        let transfer = self.transfer(id)?;
        let mut decisions =
            Vec::from_iter(self.stock.rulings.iter().filter(|(_, made)| made.decision.transfer_id == id));
        decisions.sort_unstable_by_key(|(seq, _)| **seq);
        let mut standing: HashMap<_, _> = decisions
            .into_iter()
            .map(|(_, ruling)| &ruling.decision)
            .map(|made| ((made.order_id.as_deref(), made.refund_id.as_deref()), made))
            .collect();
        standing.retain(|_, made| made.action != Action::Clear);
        let decision_on = |record: &Owing<'_>| {
            let pair = (record.refund_id.is_none().then_some(record.order_id), record.refund_id);
            standing.iter().find(|(other, _)| **other == pair).map(|(_, made)| *made)
        };
        let subject = Subject::Transfer(id);
        let named: Vec<_> = self.alerts.of(&subject).flat_map(|alert| &alert.candidates).collect();

        let ranked = self.owings(transfer).filter_map(|(place, record)| {
            let action = decision_on(&record).map(|made| made.action);
            let fit = Fit {
                is_matched_by_hand: action == Some(Action::Match),
                is_allowed: action != Some(Action::Forbid),
                is_named_by_alert: (named.iter())
                    .any(|one| one.order_id == record.order_id && one.refund_id.as_deref() == record.refund_id),
                is_claimed: record.claim == Some(transfer.tx_hash),
                is_open: !record.owed.is_zero(),
                has_party: record.address.is_some_and(|address| match record.refund_id {
                    Some(_) => self.parties.lineage(address).contains(&transfer.to),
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
                || (fit.has_amount && self.may_pass_between(&record, transfer));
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
        Some(prospects.collect())
    }

    /// The records that are not cancelled, less the orders that the transfer runs away from.
    fn owings<'a>(&'a self, transfer: &'a Transfer) -> impl Iterator<Item = (Fact, Owing<'a>)> {
        let orders = (self.stock.orders.all())
            .filter(|(_, entry)| !entry.record.cancelled && entry.record.payee != transfer.from)
            .filter_map(|(seq, entry)| Some((Fact::Order(seq), Owing::order(&entry.record, entry.book.as_ref()?))));
        let refunds = (self.stock.refunds.all())
            .filter(|(_, entry)| entry.record.is_owed())
            .filter_map(|(seq, entry)| Some((Fact::Refund(seq), Owing::refund(&entry.record, entry.book.as_ref()?))));
        orders.chain(refunds)
    }

    /// Whether our side of the transfer is the record's, and the record is not too young for it.
    fn may_pass_between(&self, record: &Owing<'_>, transfer: &Transfer) -> bool {
        let Some(order) = self.stock.orders.get(record.order_id).map(|entry| &entry.record) else { return false };
        let comes_in = (order.side == Side::Sale) == record.refund_id.is_none();
        self.parties.is_ours(if comes_in { transfer.to } else { transfer.from })
            && order.created_at - self.policy.skew <= transfer.timestamp
    }
}
