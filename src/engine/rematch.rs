//! Brings the books up to date with the facts that have changed.

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Alert, History, Order, OrderBook, Refund, RefundBook, Subject, TransferId};
use settlewatch_core::matching::{self, Books, Finding};

use super::State;
use super::archive::Horizon;
use super::graph::Group;
use super::links::Fact;

/// Small groups are matched together, up to about this many facts.
const FACTS_AT_ONCE: usize = 2_000;

/// What matching has left to be done once every group has had its turn, since it changes the groups.
#[derive(Default)]
struct Afterwards {
    /// They may meet facts that are at rest.
    entangled: Vec<Group>,
    orders: Vec<Order>,
    refunds: Vec<Refund>,
}

/// The transfers of refunded money that is not yet final and checked.
pub(super) fn confirming_refunds<'b>(
    orders: impl Iterator<Item = &'b OrderBook>,
    refunds: impl Iterator<Item = &'b RefundBook>,
) -> impl Iterator<Item = TransferId> {
    let parts = refunds.flat_map(|book| &book.matches).chain(orders.flat_map(|book| &book.undeclared_refunds));
    parts.filter(|part| !part.is_final).map(|part| part.transfer_id)
}

impl State {
    /// Matches what has changed. That may change what is watched, and so what counts as scanned.
    pub fn match_changes(&mut self) {
        self.caller = None;
        self.review_escrows();
        self.dirty.extend(self.evidence.clock.into_iter().flat_map(|clock| self.agenda.due_by(clock)));
        loop {
            // After a start, what is watched would be dropped if it were reviewed before every record has asked for it.
            while !(self.dirty.is_empty() && self.archive.turn.stirred.is_empty()) {
                self.wake_stirred();
                self.rematch();
            }
            self.review_watches();
            self.review_observed();
            if self.dirty.is_empty() {
                break;
            }
        }
        self.has_settled = true;
        if !self.has_untraced_past() {
            for (fact, (subject, alerts)) in std::mem::take(&mut self.put_off) {
                self.alerts.sync(&subject, alerts, &mut self.writes);
                self.archive.turn.touched.push(fact);
                self.archive.turn.closed.extend(self.is_closed(fact).then_some(fact));
            }
        }
        for (subject, finding) in
            self.unmatched.take_changed(&self.policy).into_iter().chain(self.group_totals.take_changed(&self.policy))
        {
            if !finding.on_hold {
                self.alerts.sync(&subject, finding.alerts, &mut self.writes);
            }
        }
        self.writes.set_actor(None);
    }

    fn rematch(&mut self) {
        self.meet_arrivals();
        let mut seeds = std::mem::take(&mut self.dirty);
        seeds.sort_unstable();
        let (mut afterwards, mut batch, mut size) = (Afterwards::default(), Vec::new(), 0);
        for group in self.groups(&seeds) {
            size += group.facts.len();
            batch.push(group);
            if size >= FACTS_AT_ONCE {
                self.match_groups(std::mem::take(&mut batch), &mut afterwards);
                size = 0;
            }
        }
        if !batch.is_empty() {
            self.match_groups(batch, &mut afterwards);
        }

        let seeds = Vec::from_iter(afterwards.entangled.iter().map(|group| group.facts[0]));
        self.recall_groups(&seeds);
        self.dirty.extend(seeds);
        afterwards.orders.into_iter().for_each(|order| self.shelve_order(order));
        self.look_up_refunds(afterwards.refunds.iter().map(|refund| &*refund.id));
        for refund in afterwards.refunds {
            // Refused only if another order's refund has its id. The alert stands either way.
            _ = self.add_refunds(&[refund]);
        }
    }

    fn books_of(&self, groups: &[Group]) -> Books {
        let Self { stock, parties, evidence, policy, write_offs, classes, .. } = self;
        let (orders, refunds, transfers, decisions) = Default::default();
        let mut facts =
            matching::Facts { orders, refunds, transfers, decisions, write_offs, classes, parties, evidence, policy };
        for &fact in groups.iter().flat_map(|group| &group.facts) {
            match fact {
                Fact::Order(seq) => facts.orders.push(&stock.orders[seq].record),
                Fact::Refund(seq) => facts.refunds.push(&stock.refunds[seq].record),
                Fact::Transfer(seq) => facts.transfers.extend(stock.transfers.current(seq)),
                Fact::Ruling(seq) => facts.decisions.push(&stock.rulings[&seq].decision),
            }
        }
        matching::reconcile_group(&facts)
    }

    fn match_groups(&mut self, groups: Vec<Group>, afterwards: &mut Afterwards) {
        let books = self.books_of(&groups);
        let unchecked: HashSet<TransferId> = confirming_refunds(books.orders.iter(), books.refunds.iter()).collect();
        let mut findings: HashMap<Subject, Finding> = books.findings.into_iter().collect();
        let mut unexplained: HashMap<_, _> =
            books.unexplained.into_iter().map(|money| (money.transfer_id, money)).collect();
        self.look_up_orders(books.adoptable.iter().map(|order| &*order.id));
        let mut adoptable: HashMap<String, Order> = HashMap::default();
        let is_new = |order: &Order| self.stored_order(&order.id).is_none();
        adoptable.extend(books.adoptable.into_iter().filter(is_new).map(|order| (order.id.clone(), order)));
        let (mut orders, mut refunds) = (books.orders.into_iter(), books.refunds.into_iter());

        let (mut facts, mut new_orders, mut new_refunds) = (Vec::new(), Vec::new(), Vec::new());
        for group in groups {
            let of_orders = group.facts.iter().filter(|fact| matches!(fact, Fact::Order(_)));
            let of_refunds = group.facts.iter().filter(|fact| matches!(fact, Fact::Refund(_)));
            let order_books = Vec::from_iter(of_orders.copied().zip(orders.by_ref()));
            let refund_books = Vec::from_iter(of_refunds.copied().zip(refunds.by_ref()));
            if self.horizon_of(&group).is_some_and(|horizon| !self.is_beyond(&horizon, &group, &order_books, &findings))
            {
                afterwards.entangled.push(group);
                continue;
            }
            if !adoptable.is_empty() {
                let (before, transfers) = (afterwards.orders.len(), group.facts.iter());
                let ids = transfers.filter_map(|&fact| self.stock.transfer(fact)).map(Order::adopted_id);
                afterwards.orders.extend(ids.filter_map(|id| adoptable.remove(&id)));
                // These books call the payments unexplained, so none of them is kept.
                if afterwards.orders.len() > before {
                    self.dirty.push(group.facts[0]);
                    continue;
                }
            }
            // Nothing rests while an order's history is being read, and its end has the whole group matched again.
            let may_rest = order_books.iter().all(|(_, book)| book.history != History::Scanning);
            facts.extend(group.facts.into_iter().map(|fact| (fact, may_rest)));
            new_orders.extend(order_books);
            new_refunds.extend(refund_books);
        }

        // Events and alerts come in the order of their records, whatever the groups.
        facts.sort_unstable();
        new_orders.sort_by_cached_key(|(fact, _)| *fact);
        new_refunds.sort_by_cached_key(|(fact, _)| *fact);
        let (mut orders, mut refunds) = (new_orders.into_iter(), new_refunds.into_iter());
        for (fact, may_rest) in facts {
            match fact {
                Fact::Order(seq) => self.book_order(seq, orders.next().expect("a book for each order").1),
                Fact::Refund(seq) => self.book_refund(seq, refunds.next().expect("a book for each refund").1),
                Fact::Transfer(seq) if self.stock.transfers.is_superseded(seq) => {
                    self.agenda.set(fact, Vec::new(), None, 0);
                    continue;
                }
                Fact::Transfer(seq) => {
                    let (id, back) = (self.stock.transfers.ever(seq).id, self.stock.transfers.current(seq));
                    self.unmatched.set(id, unexplained.remove(&id));
                    if back.is_some_and(|back| self.evidence.is_final(back.block_number)) {
                        self.alerts.sync(&Subject::Reorged(id), Vec::new(), &mut self.writes);
                    }
                }
                Fact::Ruling(_) => {}
            }
            if let Some(subject) = self.stock.subject(fact) {
                let mut finding = findings.remove(&subject).unwrap_or_default();
                afterwards.refunds.extend(finding.refund_to_open.take().map(|refund| *refund));
                self.take_finding(fact, &subject, finding, &unchecked);
            }
            self.archive.turn.touched.push(fact);
            if may_rest && self.is_closed(fact) {
                self.archive.turn.closed.push(fact);
            }
        }
    }

    /// Whether the books that a group got alone are those that it would get with the facts at rest.
    fn is_beyond(
        &self,
        horizon: &Horizon,
        group: &Group,
        books: &[(Fact, OrderBook)],
        findings: &HashMap<Subject, Finding>,
    ) -> bool {
        let mut part = self.part(&group.facts);
        part.orders = books.iter().filter_map(|(fact, book)| Some((&self.stock.order(*fact)?.record, book))).collect();
        // An alert counts its order's twins.
        let has_alerts = |order: &Order| {
            findings.get(&Subject::Order(order.id.clone())).is_some_and(|found| !found.alerts.is_empty())
        };
        horizon.is_before(&part, group.keys.len() == 1, &self.policy)
            && !part.orders.iter().any(|(order, _)| has_alerts(order))
    }

    fn take_finding(&mut self, fact: Fact, subject: &Subject, mut finding: Finding, unchecked: &HashSet<TransferId>) {
        // A reorg that only moves a transfer must not resolve its alert and then open it again.
        let ended = self.alerts.of(subject).filter(|old| !finding.alerts.iter().any(|new| new.id == old.id));
        for old in Vec::from_iter(ended) {
            let transfer = old.transfer_id.and_then(|id| self.stock.transfers.get(id));
            if transfer
                .is_some_and(|moved| !self.evidence.is_final(moved.block_number) || unchecked.contains(&moved.id))
            {
                finding.alerts.push(old.clone());
            }
        }
        for id in finding.cleared {
            self.evidence.cleared.insert(id);
            self.writes.clearance(id, true);
            self.dirty.push(fact);
        }
        self.group_totals.set(subject, finding.shares);
        self.agenda.set(fact, finding.needs, finding.wake_at, self.watches.added);
        self.put_off.remove(&fact);
        if !finding.on_hold {
            let is_open = |new: &Alert| self.alerts.of(subject).any(|old| old.id == new.id);
            let (now, later): (Vec<_>, Vec<_>) =
                finding.alerts.into_iter().partition(|alert| !alert.kind.rests_on_absence() || is_open(alert));
            if !later.is_empty() {
                self.put_off.insert(fact, (subject.clone(), [&now[..], &later].concat()));
            }
            self.alerts.sync(subject, now, &mut self.writes);
        }
    }

    fn book_order(&mut self, seq: u64, book: OrderBook) {
        let is_changed = self.stock.orders[seq].book.as_ref() != Some(&book);
        if is_changed || !self.has_settled || self.is_reviewing() {
            self.observe_payers(&book, self.stock.orders[seq].record.refund_to);
        }
        if is_changed {
            self.archive.outdate(Fact::Order(seq));
            let entry = &mut self.stock.orders[seq];
            let view = self.policy.order_view(entry.record.clone(), book.clone());
            self.writes.book_order(seq, entry, &book, view.order.expires_at);
            self.totals.order_changed(entry.book.as_ref(), &book);
            if let Some(before) = entry.book.replace(book).filter(|before| before.status != view.book.status) {
                self.order_status_changed(&view, before.status);
            }
        }
    }

    fn book_refund(&mut self, seq: u64, book: RefundBook) {
        let entry = &mut self.stock.refunds[seq];
        if entry.book.as_ref() != Some(&book) {
            self.archive.outdate(Fact::Refund(seq));
            let view = self.policy.refund_view(entry.record.clone(), book.clone());
            self.writes.book_refund(seq, entry, &book, view.refund.due_at);
            self.totals.refund_changed(&entry.record, entry.book.as_ref(), &book);
            self.totals.time_refund(&entry.record, entry.book.as_ref(), &book);
            let before = entry.book.replace(book).map(|before| before.status);
            if before != Some(view.book.status) {
                self.refund_status_changed(&view, before);
            }
        }
    }
}
