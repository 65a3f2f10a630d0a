//! Turns allocations into statuses and alerts, by the chain clock and what has been scanned.

mod calls;
mod claims;
mod context;
mod deadlines;
mod destinations;
mod escrow;
mod orders;
mod parts;
mod refunds;
mod transfers;
mod twins;
mod undeclared;
mod verdict;

use foldhash::{HashMap, HashSet};

use super::Books;
use super::ledger::{Ledger, Slot};
use crate::domain::History;

pub fn books(ledger: &Ledger<'_>) -> Books {
    let twins = twins::Twins::default();
    let mut findings = Vec::new();

    let unread_claims = refunds::destinations_with_unread_claims(ledger);
    let mut refunds = Vec::with_capacity(ledger.obligations.len() - ledger.order_count);
    let mut refunds_of: HashMap<Slot, Vec<Slot>> = HashMap::default();
    for slot in ledger.order_count..ledger.obligations.len() {
        refunds.push((
            ledger.obligations[slot].input,
            refunds::judge(ledger, &twins, &unread_claims, slot, &mut findings),
        ));
        refunds_of.entry(ledger.obligations[slot].order_slot).or_default().push(slot);
    }

    let mut orders = Vec::with_capacity(ledger.order_count);
    let repeats = super::rules::adopted::quick_repeats(ledger);
    let paid_twice = calls::repeats(ledger);
    let mut still_scanning = HashSet::default();
    for slot in 0..ledger.order_count {
        let obligation = &ledger.obligations[slot];
        let its_refunds = refunds_of.get(&slot).map_or(&[][..], Vec::as_slice);
        let mut book = orders::judge(ledger, &twins, slot, its_refunds, paid_twice.contains(&slot), &mut findings);
        book.possible_duplicate_of = repeats.get(&slot).map(|&earlier| ledger.obligations[earlier].order.id.clone());
        if let (History::Scanning, Some(payer)) = (book.history, obligation.payer) {
            still_scanning.extend([(payer, obligation.order.payee), (obligation.order.payee, payer)]);
        }
        orders.push((obligation.input, book));
    }

    transfers::ambiguous(ledger, &mut findings);
    let unexplained = transfers::unexplained(ledger, &still_scanning, &mut findings);
    Books {
        orders: in_input_order(orders),
        refunds: in_input_order(refunds),
        findings,
        unexplained,
        adoptable: ledger.adoptable.clone(),
    }
}

fn in_input_order<T>(mut books: Vec<(usize, T)>) -> Vec<T> {
    books.sort_unstable_by_key(|(input, _)| *input);
    books.into_iter().map(|(_, book)| book).collect()
}
