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
mod rivals;
mod surroundings;
mod transfers;
mod twins;
mod undeclared;
mod verdict;

use foldhash::{HashMap, HashSet};

use super::Books;
use super::ledger::{Ledger, Slot};
use crate::domain::{Amount, History};

pub fn books(ledger: &Ledger<'_>) -> Books {
    let around = surroundings::Surroundings::of(ledger);
    let mut findings = Vec::new();

    let mut refunds = Vec::with_capacity(ledger.obligations.len() - ledger.order_count);
    let mut refunds_of: HashMap<Slot, (Vec<Slot>, Amount)> = HashMap::default();
    for (slot, obligation) in ledger.obligations.iter().enumerate().skip(ledger.order_count) {
        let (slots, approved) = refunds_of.entry(obligation.order_slot).or_default();
        slots.push(slot);
        if let Some(refund) = obligation.refund.filter(|refund| refund.is_owed()) {
            *approved += refund.amount - ledger.rest_written_off(slot, obligation.filled);
        }
        refunds.push((obligation.input, refunds::judge(ledger, &around, slot, *approved, &mut findings)));
    }

    let mut orders = Vec::with_capacity(ledger.order_count);
    let repeats = super::rules::adopted::quick_repeats(ledger);
    let paid_twice = calls::repeats(ledger);
    let mut still_scanning = HashSet::default();
    for slot in 0..ledger.order_count {
        let obligation = &ledger.obligations[slot];
        let its_refunds = refunds_of.get(&slot).map_or(&[][..], |(slots, _)| slots);
        let mut book =
            orders::judge(ledger, &around.twins, slot, its_refunds, paid_twice.contains(&slot), &mut findings);
        book.possible_duplicate_of = repeats.get(&slot).map(|&earlier| ledger.obligations[earlier].order.id.clone());
        if let (History::Scanning, Some(payer)) = (book.history, obligation.payer) {
            still_scanning.extend([(payer, obligation.order.payee), (obligation.order.payee, payer)]);
        }
        orders.push((obligation.input, book));
    }

    transfers::ambiguous(ledger, &mut findings);
    let unexplained = transfers::unexplained(ledger, &still_scanning, &mut findings);
    transfers::untraced(ledger, &mut findings);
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
