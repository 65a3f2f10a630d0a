//! Writes the books that have changed, with their events and their effect on the totals.

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Order, OrderBook, Refund, RefundBook};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::Books;
use settlewatch_core::matching::question::{Verdict, judge_refund};

use super::Group;
use crate::config::alerts::Statuses;
use crate::engine::observed::{self, Wish};
use crate::engine::{Change, State};
use crate::store::Stored;
use crate::store::index::Fact;

#[derive(Serialize)]
struct StatusChange<V, S> {
    #[serde(flatten)]
    view: V,
    /// Null for a new record.
    previous_status: Option<S>,
    /// What the match API would say of a refund.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
}

/// The event log has the change already, so this one is written only for webhooks that take it.
fn tell_status<C: Serialize>(
    change: &mut Change<'_>,
    kind: &str,
    id: &str,
    least: Statuses,
    news: impl FnOnce(&State) -> C,
) {
    let (state, writes) = change.state_and_writes();
    let mut endpoints = state.settings.routing.status_endpoints(least).peekable();
    if endpoints.peek().is_some() {
        let event = writes.event(kind, id, &news(state));
        endpoints.for_each(|endpoint| writes.notify(endpoint, event, &format!("{kind} {id}")));
    }
}

/// Events come in the order of their records, whatever the order in which those were loaded.
pub async fn write(change: &mut Change<'_>, group: &Group, books: &Books) -> Result<()> {
    let mut wishes = Vec::new();
    let orders = group.orders.by_seq.iter().zip(&books.orders);
    for ((&seq, stored), book) in orders.filter(|((seq, _), _)| group.active.contains(&Fact::Order(**seq))) {
        if stored.book.as_ref() != Some(book) {
            write_order(change, seq, stored, book);
        }
        payers_to_observe(change.state, group, &stored.record, book, &mut wishes);
    }
    for ((&seq, stored), book) in group.refunds.by_seq.iter().zip(&books.refunds) {
        if group.active.contains(&Fact::Refund(seq)) && stored.book.as_ref() != Some(book) {
            write_refund(change, seq, stored, book);
        }
    }
    observed::observe(change, wishes).await
}

fn write_order(change: &mut Change<'_>, seq: u64, stored: &Stored<Order, OrderBook>, book: &OrderBook) {
    change.payments.shift(&stored.record, stored.book.as_ref(), -1);
    change.payments.shift(&stored.record, Some(book), 1);
    change.track(|tracker| tracker.order(&stored.record, stored.book.as_ref(), book));
    let (state, writes) = change.state_and_writes();
    writes.book_order(seq, stored, book, Some(state.policy().expires_at(&stored.record)));
    state.totals.order_changed(&stored.record, stored.book.as_ref(), book);
    if let previous_status @ Some(_) = stored.book.as_ref().map(|old| old.status).filter(|&old| old != book.status) {
        let news = |state: &State| StatusChange {
            view: state.policy().order_view(stored.record.clone(), book.clone()),
            previous_status,
            verdict: None,
        };
        tell_status(change, "order.status_changed", &stored.record.id, Statuses::All, news);
    }
}

fn write_refund(change: &mut Change<'_>, seq: u64, stored: &Stored<Refund, RefundBook>, book: &RefundBook) {
    change.track(|tracker| tracker.refund(&stored.record, stored.book.as_ref(), book));
    let (state, writes) = change.state_and_writes();
    let view = state.policy().refund_view(stored.record.clone(), book.clone());
    writes.book_refund(seq, stored, book, view.refund.due_at);
    state.totals.refund_changed(&stored.record, stored.book.as_ref(), book);
    state.totals.time_refund(&stored.record, stored.book.as_ref(), book);
    let previous_status = stored.book.as_ref().map(|old| old.status);
    if previous_status != Some(book.status) {
        let news = |_: &State| StatusChange { view: &view, previous_status, verdict: Some(judge_refund(&view).0) };
        tell_status(change, "refund.status_changed", &stored.record.id, Statuses::Refunds, news);
    }
}

/// Whoever has paid an order is observed for a while, since a refund may be owed there.
fn payers_to_observe(state: &State, group: &Group, order: &Order, book: &OrderBook, wishes: &mut Vec<Wish>) {
    let (now, watch_for) = (state.position.map(|position| position.proven.time), state.policy().wallets.watch_for);
    for payment in book.matches.iter().filter(|_| !watch_for.is_zero()) {
        let (since, keep_until) = (payment.timestamp, payment.timestamp + watch_for);
        let Some((_, transfer)) =
            group.transfer(payment.transfer_id).filter(|_| now.is_some_and(|now| keep_until > now))
        else {
            continue;
        };
        let Some(block) = transfer.block_number else { continue };
        let payer = transfer.escrow.as_ref().map_or(payment.from, |leg| leg.terms.payer);
        let paid = Some(Moment { block, time: since });
        wishes.extend((!payer.is_burn()).then_some(Wish { address: payer, since, keep_until, paid }));
        wishes.extend(order.refund_to.map(|address| Wish { address, since, keep_until, paid: None }));
    }
}
