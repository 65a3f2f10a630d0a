//! When newer facts can be matched without those at rest, and still give the books of all of them together.
//!
//! Rules take transfers in chain order, and orders oldest first. So an order that one whole transfer has paid by a
//! strong rule keeps that transfer, whatever younger orders and later transfers come, as long as those pay each other
//! by strong rules too. Only an order that had waited for its payment may lose it, to one made just before that. Every other fact at rest pushes the horizon out to where it can no longer reach.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{
    Amount, History, Order, OrderBook, OrderStatus, Reported, Rule, Timestamp, Transfer, TransferId,
};
use settlewatch_core::matching::{Policy, TOGETHER};

use crate::engine::links::is_paid_by_its_payer;

/// Times are in milliseconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Horizon {
    last_order: i64,
    last_transfer: (i64, u64, u64),
    /// The last transfer that a claim of a transaction would take from its order.
    by_nonce: i64,
    /// The last that any claim would.
    by_exact: i64,
    /// An order made by then may be nearer to a transfer than the order that has it.
    contested: i64,
    /// The last that any rule might give to a newer order.
    loose: i64,
    /// Until then, an order may take a transfer by `exact`, or count a new twin in its alert.
    open_until: i64,
    /// Until then, by `late`.
    late_until: i64,
}

/// Some of a group's facts, with their books.
#[derive(Default)]
pub struct Part<'a> {
    pub orders: Vec<(&'a Order, &'a OrderBook)>,
    pub transfers: Vec<&'a Transfer>,
    /// Those that a reorg has just removed.
    pub removed: Vec<&'a Transfer>,
    pub has_refunds_or_rulings: bool,
}

pub fn place(transfer: &Transfer) -> (i64, u64, u64) {
    (transfer.timestamp.millis(), transfer.block_number.unwrap_or(0), transfer.log_index.unwrap_or(0))
}

/// The strongest rule that could pay the order.
fn first_rule(order: &Order) -> Rule {
    match (order.tx_hash, order.nonce) {
        (Some(_), _) => Rule::TxHash,
        (None, Some(_)) => Rule::Nonce,
        (None, None) => Rule::Exact,
    }
}

/// Whether one transfer paid it exactly, at the first chance that it had.
pub fn is_plainly_paid(order: &Order, book: &OrderBook) -> bool {
    let [payment] = &book.matches[..] else { return false };
    // The retry of a failed attempt, though younger, would go first.
    let has_failed = order.x402.as_ref().is_some_and(|x402| x402.reported == Reported::Failed);
    is_paid_by_its_payer(order)
        && !(order.adopted || has_failed)
        && book.status == OrderStatus::Paid
        && (payment.rule, payment.amount) == (first_rule(order), order.amount)
}

/// An x402 authorization that was never used can take no transfer but its own, which its claims' keys find.
fn is_unused_authorization(order: &Order, book: &OrderBook) -> bool {
    let is_signed = order.x402.is_some() && order.nonce.is_some() && !order.is_reported_settled();
    is_signed && is_paid_by_its_payer(order) && book.matches.is_empty()
}

impl Horizon {
    pub const ENDLESS: Self = Self {
        last_order: i64::MAX,
        last_transfer: (i64::MAX, 0, 0),
        by_nonce: 0,
        by_exact: 0,
        contested: 0,
        loose: 0,
        open_until: 0,
        late_until: 0,
    };

    pub fn of(part: &Part<'_>, policy: &Policy) -> Self {
        // Any record that names a forwarder, however much later, changes who its transfers were between.
        if part.transfers.iter().any(|transfer| transfer.is_hop()) {
            return Self::ENDLESS;
        }
        let mut horizon = Self::default();
        let mut plain: HashMap<TransferId, (Rule, Amount)> = HashMap::default();
        for &(order, book) in &part.orders {
            horizon.last_order = horizon.last_order.max(order.created_at.millis());
            if is_plainly_paid(order, book) {
                plain.insert(book.matches[0].transfer_id, (first_rule(order), order.amount));
                let paid_at = book.matches[0].timestamp;
                if first_rule(order) == Rule::Exact && paid_at.since(order.created_at) > TOGETHER {
                    horizon.contested = horizon.contested.max((paid_at + TOGETHER).millis());
                }
            } else if !(is_unused_authorization(order, book) || (order.cancelled && !part.has_refunds_or_rulings)) {
                // Any new order may turn an adopted payment into its refund.
                let expiry = if order.adopted { Timestamp::MAX } else { policy.expires_at(order) };
                horizon.open_until = horizon.open_until.max(expiry.millis());
                horizon.late_until = horizon.late_until.max((expiry + policy.late_window).millis());
            }
        }
        for &transfer in &part.transfers {
            horizon.last_transfer = horizon.last_transfer.max(place(transfer));
            let last = match plain.get(&transfer.id).filter(|(_, amount)| *amount == transfer.amount) {
                Some((Rule::TxHash, _)) => continue,
                Some((Rule::Nonce, _)) => &mut horizon.by_nonce,
                Some(_) => &mut horizon.by_exact,
                None => &mut horizon.loose,
            };
            *last = transfer.timestamp.millis().max(*last);
        }
        horizon
    }

    /// Of a transfer that nothing is known to hold.
    pub fn of_loose(transfer: &Transfer) -> Self {
        if transfer.is_hop() {
            return Self::ENDLESS;
        }
        Self { last_transfer: place(transfer), loose: transfer.timestamp.millis(), ..Self::default() }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            last_order: self.last_order.max(other.last_order),
            last_transfer: self.last_transfer.max(other.last_transfer),
            by_nonce: self.by_nonce.max(other.by_nonce),
            by_exact: self.by_exact.max(other.by_exact),
            contested: self.contested.max(other.contested),
            loose: self.loose.max(other.loose),
            open_until: self.open_until.max(other.open_until),
            late_until: self.late_until.max(other.late_until),
        }
    }

    /// Whether newer facts, with no alerts and these books, lie wholly beyond it.
    ///
    /// `is_one_party` rules out a refund at rest that is owed to their payee.
    pub fn is_before(&self, newer: &Part<'_>, is_one_party: bool, policy: &Policy) -> bool {
        if newer.has_refunds_or_rulings || !newer.orders.iter().all(|(order, book)| self.spares(order, book, policy)) {
            return false;
        }
        let mut taken: HashMap<TransferId, Amount> = HashMap::default();
        for (order, book) in &newer.orders {
            for payment in &book.matches {
                // A payment that comes just before its order goes to the newest twin, which is among these.
                let is_early = payment.rule == Rule::Surplus
                    && (is_one_party && payment.from.shown_digits() != payment.to.shown_digits())
                    && (payment.amount == order.amount && !order.is_ceiling())
                    && payment.timestamp.millis() > self.late_until;
                if is_early || matches!(payment.rule, Rule::TxHash | Rule::Nonce | Rule::Exact) {
                    *taken.entry(payment.transfer_id).or_default() += payment.amount;
                }
            }
        }
        let is_later = |sent: &&Transfer| {
            place(sent) > self.last_transfer
                && sent.timestamp.millis() > self.open_until
                && sent.escrow.is_none()
                && !sent.is_hop()
        };
        newer.transfers.iter().chain(&newer.removed).all(is_later)
            && newer.transfers.iter().all(|transfer| taken.get(&transfer.id) == Some(&transfer.amount))
    }

    fn spares(&self, order: &Order, book: &OrderBook, policy: &Policy) -> bool {
        let within_reach = match first_rule(order) {
            Rule::TxHash => self.loose.max(self.by_exact).max(self.by_nonce),
            Rule::Nonce => self.loose.max(self.by_exact),
            _ => self.loose,
        };
        is_paid_by_its_payer(order)
            && !order.adopted
            && book.history != History::Scanning
            && order.created_at.millis() > self.last_order.max(self.open_until).max(self.contested)
            && policy.opens_at(order).millis() > within_reach
    }
}
