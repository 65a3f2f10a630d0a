//! Who paid the most, who came back, and who has stopped.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use settlewatch_core::domain::{Amount, Asset, CustomerId, Directory, Party, Report, Side, Timestamp, is_returning};

/// What the records alone do not say about customers.
pub struct CustomerSettings {
    pub directory: Directory,
    /// Whoever has not paid for this long may have left their wallet.
    pub dormant_after: Duration,
}

pub(super) struct Customer {
    pub id: CustomerId,
    pub payments: usize,
    pub paid: Amount,
    pub refunded: Amount,
    pub owed: Amount,
    pub lost: Amount,
    first_paid_at: Timestamp,
    pub last_paid_at: Timestamp,
}

impl Customer {
    pub fn has_returned(&self) -> bool {
        is_returning(self.first_paid_at, self.last_paid_at)
    }
}

/// Those who have paid, or on purchases been paid, in this token, the largest first.
pub(super) fn of(report: &Report, directory: &Directory, (asset, side): (Asset, Side)) -> Vec<Customer> {
    let mut of_refunds: HashMap<&str, (Amount, Amount)> = HashMap::default();
    for view in &report.refunds {
        let (owed, lost) = of_refunds.entry(view.book.order_id(&view.refund)).or_default();
        *owed += view.book.outstanding(view.refund.amount);
        *lost += view.book.loss;
    }
    let mut all: HashMap<CustomerId, Customer> = HashMap::default();
    for view in report.orders.iter().filter(|view| (view.order.asset, view.order.side) == (asset, side)) {
        let (Some(first), Some(last)) = (view.book.matches.first(), view.book.matches.last()) else { continue };
        let id = directory.of_party(&Party::across(&view.order, &view.book));
        let [paid, refunded, owed, lost] = [Amount::ZERO; 4];
        let (first_paid_at, last_paid_at) = (first.timestamp, last.timestamp);
        let blank = Customer { id: id.clone(), payments: 0, paid, refunded, owed, lost, first_paid_at, last_paid_at };
        let (customer, (owed, lost)) =
            (all.entry(id).or_insert(blank), of_refunds.remove(&*view.order.id).unwrap_or_default());
        customer.payments += view.book.matches.len();
        customer.paid += view.book.paid;
        customer.refunded += view.book.refunded;
        customer.owed += owed;
        customer.lost += lost + view.book.undeclared_loss;
        customer.first_paid_at = customer.first_paid_at.min(first_paid_at);
        customer.last_paid_at = customer.last_paid_at.max(last_paid_at);
    }
    let mut all = Vec::from_iter(all.into_values());
    all.sort_unstable_by(|a, b| (Reverse(a.paid), &a.id).cmp(&(Reverse(b.paid), &b.id)));
    all
}
