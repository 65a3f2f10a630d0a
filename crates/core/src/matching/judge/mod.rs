//! Turns allocations into statuses and alerts, by the chain clock and what has been scanned.

mod calls;
mod claims;
mod context;
mod deadlines;
mod destinations;
mod old_wallets;
mod orders;
mod parts;
mod refunds;
mod rivals;
mod surroundings;
mod transfers;
mod twins;
mod undeclared;
pub mod verdict;

use foldhash::HashMap;

use super::Books;
use super::reach::Span;
use super::working_set::{Slot, WorkingSet};
use crate::domain::{Amount, History};

pub fn books(work: &WorkingSet<'_>) -> Books {
    let around = surroundings::Surroundings::of(work);
    let mut findings = Vec::new();

    let mut refunds = Vec::with_capacity(work.obligations.len() - work.order_count);
    let mut refunds_of: HashMap<Slot, (Vec<Slot>, Amount)> = HashMap::default();
    for (slot, obligation) in work.obligations.iter().enumerate().skip(work.order_count) {
        let (slots, approved) = refunds_of.entry(obligation.order_slot).or_default();
        slots.push(slot);
        if let Some(refund) = obligation.refund.filter(|refund| refund.is_owed()) {
            *approved += refund.amount - work.rest_written_off(slot, obligation.filled);
        }
        refunds.push((obligation.input, refunds::judge(work, &around, slot, *approved, &mut findings)));
    }

    let mut orders = Vec::with_capacity(work.order_count);
    let repeats = super::rules::repeats::quick_repeats(work);
    let paid_twice = calls::repeats(work);
    let mut still_scanning: HashMap<_, Vec<Span>> = HashMap::default();
    for slot in 0..work.order_count {
        let obligation = &work.obligations[slot];
        let its_refunds = refunds_of.get(&slot).map_or(&[][..], |(slots, _)| slots);
        let mut book = orders::judge(work, &around.twins, slot, its_refunds, paid_twice.contains(&slot), &mut findings);
        book.possible_duplicate_of = repeats.get(&slot).map(|&earlier| work.obligations[earlier].order.id.clone());
        if let (History::Scanning, Some(payer)) = (book.history, obligation.payer) {
            // Its payment may yet be found. That may explain another transfer in its window, or any that went back.
            let (payee, open) = (obligation.order.payee, super::rules::exact::open_span(work, slot));
            still_scanning.entry((payer, payee)).or_default().extend(open);
            still_scanning.entry((payee, payer)).or_default().push(Span::ALWAYS);
        }
        orders.push((obligation.input, book));
    }

    transfers::ambiguous(work, &mut findings);
    let unexplained = transfers::unexplained(work, &still_scanning, &mut findings);
    old_wallets::unswept(work, &mut findings);
    transfers::untraced(work, &mut findings);
    Books {
        orders: in_input_order(orders),
        refunds: in_input_order(refunds),
        findings,
        unexplained,
        adoptable: work.adoptable.clone(),
    }
}

fn in_input_order<T>(mut books: Vec<(usize, T)>) -> Vec<T> {
    books.sort_unstable_by_key(|(input, _)| *input);
    books.into_iter().map(|(_, book)| book).collect()
}
