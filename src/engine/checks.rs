//! The check before a refund is sent, and the amounts that it holds.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{
    Address, AlertKind, Amount, Asset, FieldError, Order, OrderBook, Refund, RefundBook, Side, Subject, quote,
};
use settlewatch_core::matching::check::{Case, CheckAnswer, CheckRequest, CheckVerdict, Reservation, check};
use settlewatch_core::matching::{Arrival, Need};

use super::links::{Fact, Key};
use super::{Refusal, State};

/// Holds on one order at a time. Only dust could make so many.
const MAX_RESERVATIONS: usize = 1_000;

type Checked = (CheckAnswer, Vec<Need>);

/// What the watcher knows of the present.
#[derive(PartialEq)]
pub enum Freshness {
    Current,
    /// The chain could not be read up to now.
    Behind,
    /// It was read, but balances do not show that nothing was missed, for this reason.
    Unproven(String),
}

/// What a refund's money passes through.
pub struct Route {
    /// Our side of the order.
    pub address: Address,
    pub destination: Address,
    pub asset: Asset,
    pub amount: Amount,
    pub side: Side,
    /// The block of the first payment, before which nothing can have been refunded.
    pub paid_block: Option<u64>,
}

impl State {
    /// Its own, and those of the adopted orders that it has taken over.
    fn ids_of(&self, order: &Order, book: &OrderBook) -> Vec<String> {
        let payments = book.matches.iter().filter_map(|payment| self.stock.transfers.get(payment.transfer_id));
        payments.map(Order::adopted_id).filter(|id| *id != order.id).chain([order.id.clone()]).collect()
    }

    fn refunds_of(&self, order: &Order, ids: &[String]) -> Vec<(&Refund, &RefundBook)> {
        let facts = ids.iter().flat_map(|id| self.graph.facts_at(Key::order(id)));
        let mut indexes: Vec<u64> =
            facts.filter_map(|fact| if let Fact::Refund(index) = fact { Some(*index) } else { None }).collect();
        indexes.sort_unstable();
        indexes.dedup();
        let entries = indexes.into_iter().map(|index| &self.stock.refunds[index]);
        (entries.filter_map(|entry| Some((&entry.record, entry.book.as_ref()?))))
            .filter(|(refund, book)| *book.taken_over_by.as_ref().unwrap_or(&refund.order_id) == order.id)
            .collect()
    }

    /// What has reached these addresses since the payment, and is neither this order's nor a recorded refund's. First
    /// what the seller sent, each with whether another order has it, and then what anyone else did.
    fn arrivals(
        &self,
        order: &Order,
        book: &OrderBook,
        others: [Option<Address>; 2],
    ) -> (Vec<(Arrival, bool)>, Vec<Arrival>) {
        let by_voucher = book.claim.as_ref().map(|_| order.created_at.whole_second());
        let Some(paid_at) = book.matches.first().map(|paid| paid.timestamp).or(by_voucher) else {
            return Default::default();
        };
        let roots = [book.paying_address().or(order.payer), order.refund_to].into_iter().chain(others).flatten();
        let (mut strays, mut strangers) = (Vec::new(), Vec::new());
        for to in BTreeSet::from_iter(roots.flat_map(|root| self.parties.kin(root))) {
            let (mut back, mut on_record) = (HashMap::default(), HashSet::default());
            for (sent, senders) in self.received_by(to).filter(|(sent, _)| sent.timestamp >= paid_at) {
                on_record.insert((sent.tx_hash, sent.amount));
                let is_from_seller = senders.into_iter().any(|from| self.parties.may_refund(order, from));
                back.extend(
                    self.classes.of(sent).is_none().then(|| (sent.id, (Arrival::from(sent), is_from_seller, false))),
                );
            }
            strangers.extend(
                self.examiner().arrivals_at(to).filter(|seen| !on_record.contains(&(seen.tx_hash, seen.amount))),
            );
            if back.is_empty() {
                continue;
            }
            for (order_id, refund_id, part) in self.refunded_to(to) {
                match refund_id.is_some() || *order_id == order.id {
                    true => _ = back.remove(&part.transfer_id),
                    false => _ = back.entry(part.transfer_id).and_modify(|(.., is_anothers)| *is_anothers = true),
                }
            }
            for (sent, is_from_seller, is_anothers) in back.into_values() {
                if is_from_seller { strays.push((sent, is_anothers)) } else { strangers.push(sent) }
            }
        }
        strays.sort_by_key(|(sent, _)| std::cmp::Reverse((sent.timestamp, sent.tx_hash)));
        (strays, strangers)
    }

    fn check_one(&self, request: &CheckRequest, is_in_batch: bool, freshness: &Freshness) -> Result<Checked, Refusal> {
        let invalid = |field, cause| Refusal::Invalid(0, FieldError::new(field, cause));
        let entry =
            self.stock.orders.get(&request.order_id).and_then(|entry| Some((&entry.record, entry.book.as_ref()?)));
        let (order, book) = entry.ok_or(Refusal::NotFound)?;
        let ids = self.ids_of(order, book);
        let refunds = self.refunds_of(order, &ids);
        let find = |id: &String| {
            let found = refunds.iter().copied().find(|(refund, _)| refund.id == *id);
            found.ok_or_else(|| invalid("refund_id", format!("order {} has no refund {}", quote(&order.id), quote(id))))
        };
        let refund = request.refund_id.as_ref().map(find).transpose()?;
        let now = crate::clock::now();
        let holds = ids.iter().filter_map(|id| self.reservations.get(id)).flatten();
        let reservations: Vec<_> = holds.filter(|hold| hold.until > now).collect();
        if request.reserve && reservations.len() >= MAX_RESERVATIONS {
            return Err(invalid("reserve", format!("an order has a limit of {MAX_RESERVATIONS} holds at a time")));
        }
        let is_observed =
            self.evidence.wallets.is_empty() || !self.examiner().infers() || self.is_observation_current();
        let is_current = *freshness != Freshness::Behind
            && self.is_at_head
            && is_observed
            && ((book.escrow.is_none() && book.claim.is_none()) || self.is_escrow_current());
        let mut groups = self.group_totals.groups_of(&Subject::Order(order.id.clone()));
        let has_many_claims =
            groups.any(|group| self.alerts.is_open(&Subject::Group(group.clone()), AlertKind::RefundClaimsHigh));
        let (examiner, now) = (self.examiner(), now.max(self.present()));
        let (strays, arrivals) =
            self.arrivals(order, book, [request.destination, refund.and_then(|(one, _)| one.destination)]);
        let payments = || book.matches.iter().filter_map(|paid| self.stock.transfers.get(paid.transfer_id));
        let unchecked =
            payments().filter(|paid| self.evidence.is_final(paid.block_number) && !self.evidence.is_checked(paid));
        Ok(check(&Case {
            request,
            order,
            book,
            refunds,
            refund,
            reservations,
            strays,
            arrivals,
            unchecked_blocks: unchecked.filter_map(|paid| paid.block_number).collect(),
            is_untraced: self.may_hide_a_refund() || payments().any(|paid| self.awaits_trace(paid.id)),
            is_in_batch,
            examiner,
            now,
            is_current,
            balance_doubt: if let Freshness::Unproven(doubt) = freshness { Some(doubt) } else { None },
            has_many_claims,
        }))
    }

    /// One request for each refund of a ready batch, if this asks about one of them by the batch's amount.
    fn batch_requests(&self, request: &CheckRequest) -> Option<Vec<CheckRequest>> {
        let (asked, book) = self
            .stock
            .refunds
            .get(request.refund_id.as_ref()?)
            .and_then(|entry| Some((&entry.record, entry.book.as_ref()?)))?;
        book.batch_ready_at.filter(|_| *book.taken_over_by.as_ref().unwrap_or(&asked.order_id) == request.order_id)?;
        let amount = request.amount.unwrap_or(book.outstanding(asked.amount));
        let batch =
            self.refund_batches().into_iter().find(|batch| batch.ready && batch.refund_ids.contains(&asked.id))?;
        let members = batch.refund_ids.iter().filter_map(|id| self.stock.refunds.get(id)).map(|entry| CheckRequest {
            order_id: entry
                .book
                .as_ref()
                .and_then(|book| book.taken_over_by.clone())
                .unwrap_or_else(|| entry.record.order_id.clone()),
            refund_id: Some(entry.record.id.clone()),
            amount: None,
            ..request.clone()
        });
        (amount == batch.amount && batch.count == batch.refund_ids.len()).then(|| members.collect())
    }

    /// The answer for each refund that the request covers.
    fn check_each(
        &mut self,
        request: &CheckRequest,
        freshness: &Freshness,
    ) -> Result<Vec<(CheckRequest, Checked)>, Refusal> {
        let seq = self.recall_order(&request.order_id).ok_or(Refusal::NotFound)?;
        self.recall_groups(&[Fact::Order(seq)]);
        self.recall_wallets(request.destination);
        self.wake(
            request.destination.filter(|&to| !self.parties.is_ours(to)).map(Key::party).into_iter().collect::<Vec<_>>(),
        );
        let (is_batch, requests) =
            self.batch_requests(request).map_or_else(|| (false, vec![request.clone()]), |members| (true, members));
        requests
            .into_iter()
            .map(|one| self.check_one(&one, is_batch, freshness).map(|checked| (one, checked)))
            .collect()
    }

    /// Also returns what must be read for a better answer.
    pub fn check_refund(&mut self, request: &CheckRequest, freshness: &Freshness) -> Result<Checked, Refusal> {
        let each = self.check_each(request, freshness)?.into_iter().map(|(_, checked)| checked);
        let whole = each.reduce(|(answer, needs), (other, more)| (answer.and(other), [needs, more].concat()));
        whole.ok_or(Refusal::NotFound)
    }

    /// For the refunds of a request that has just had this answer.
    pub fn refund_route(&mut self, request: &CheckRequest, answer: &CheckAnswer) -> Option<Route> {
        let each = self.check_each(request, &Freshness::Current).ok()?;
        let books = each.iter().filter_map(|(one, _)| self.stock.orders.get(&one.order_id)?.book.as_ref());
        let payments =
            books.flat_map(|book| &book.matches).filter_map(|paid| self.stock.transfers.get(paid.transfer_id));
        let order = &self.stock.orders.get(&request.order_id)?.record;
        Some(Route {
            address: order.our_address(),
            destination: answer.destination?,
            asset: answer.asset,
            amount: answer.amount,
            side: order.side,
            paid_block: payments.filter_map(|payment| payment.block_number).min(),
        })
    }

    /// Checks and holds in one change, so that two callers are never both told to send the same money.
    pub fn check_and_reserve(&mut self, request: &CheckRequest, freshness: &Freshness) -> Result<CheckAnswer, Refusal> {
        let each = self.check_each(request, freshness)?;
        let whole =
            each.iter().map(|(_, (answer, _))| answer.clone()).reduce(CheckAnswer::and).ok_or(Refusal::NotFound)?;
        if whole.verdict != CheckVerdict::Send {
            return Ok(whole);
        }
        let now = crate::clock::now();
        for (order_id, _) in self.reservations.extract_if(|_, holds| holds.iter().all(|hold| hold.until <= now)) {
            self.writes.reservations(&order_id, None);
        }
        let until = now + self.policy.refunds.reserve_for;
        for (CheckRequest { order_id, refund_id, .. }, (CheckAnswer { amount, destination, .. }, _)) in each {
            let event = serde_json::json!({
                "order_id": order_id, "refund_id": refund_id, "amount": amount,
                "destination": destination, "reserved_until": until, "key": self.caller,
            });
            self.writes.event("refund.reserved", &order_id, &event);
            let holds = self.reservations.entry(order_id.clone()).or_default();
            holds.retain(|hold| hold.until > now);
            holds.push(Reservation { amount, refund_id, until });
            self.writes.reservations(&order_id, Some(holds));
        }
        Ok(CheckAnswer { reserved_until: Some(until), ..whole })
    }
}
