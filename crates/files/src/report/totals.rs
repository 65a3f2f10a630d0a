//! Sums of the books. Tokens are never added to each other, nor money coming in to money going out.

use std::collections::BTreeMap;

use foldhash::HashSet;
use settlewatch_core::domain::{Amount, Asset, OrderStatus, Report, Side};

/// Cancelled records are owed nothing, but money that moved for them still counts.
#[derive(Default)]
pub(super) struct Totals {
    pub ordered: Amount,
    pub paid: Amount,
    pub approved: Amount,
    pub received: Amount,
    pub owed: Amount,
    /// The part of `owed` that is in `lost` too.
    pub owed_and_lost: Amount,
    pub undeclared: Amount,
    pub lost: Amount,
}

pub(super) fn by_asset_and_side(report: &Report) -> BTreeMap<(Asset, Side), Totals> {
    let mut all: BTreeMap<_, Totals> = BTreeMap::new();
    let mut purchases = HashSet::default();
    for view in &report.orders {
        let totals = all.entry((view.order.asset, view.order.side)).or_default();
        if view.book.status != OrderStatus::Cancelled {
            totals.ordered += view.order.amount;
        }
        totals.paid += view.book.paid;
        totals.undeclared += view.book.undeclared_refunds.iter().map(|refund| refund.amount).sum();
        totals.lost += view.book.undeclared_loss;
        if view.order.side == Side::Purchase {
            purchases.insert(&*view.order.id);
        }
    }
    for view in &report.refunds {
        let side = if purchases.contains(&*view.refund.order_id) { Side::Purchase } else { Side::Sale };
        let totals = all.entry((view.book.asset, side)).or_default();
        if !view.book.status.is_void() {
            totals.approved += view.refund.amount;
        }
        totals.received += view.book.received;
        let owed = view.book.outstanding(view.refund.amount);
        totals.owed += owed;
        totals.owed_and_lost += owed.min(view.book.loss);
        totals.lost += view.book.loss;
    }
    all
}
