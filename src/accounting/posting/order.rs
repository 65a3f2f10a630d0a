//! The entries of one order and its refunds. They are written as for a sale, and a purchase's are their mirror.

use foldhash::HashMap;
use settlewatch_core::domain::{
    Account, Amount, Channel, CustomerId, Direction, Match, Order, OrderBook, Outcome, Settlement, Side, Timestamp,
    VoucherClaim, WriteOff, WrittenOff,
};

use super::parts::Parts;
use super::till::Till;
use super::{Lost, Owed, RefundFacts, Sink, WriteOffs};
use crate::accounting::entry::{Entry, Flow, Line, Trade, TradeKind};

/// What an order's journal entries are made from.
pub struct OrderFacts<'a> {
    pub order: &'a Order,
    pub book: &'a OrderBook,
    pub write_offs: &'a WriteOffs,
    pub customer: CustomerId,
}

/// What changes how much of the order is paid for.
enum Step<'a> {
    Payment(&'a Match),
    Voucher(&'a VoucherClaim),
    Gateway(Amount),
    Approval(&'a RefundFacts),
    Unrecorded(&'a Match),
}

/// What brings down the amount that a refund owes.
enum Reduction<'a> {
    Transfer(&'a Match),
    Elsewhere(&'a Settlement),
    WriteOff(&'a WriteOff, Amount),
}

struct Poster<'a, 'p, S> {
    facts: OrderFacts<'a>,
    parts: Parts<'a>,
    till: &'a mut Till<'p>,
    sink: &'a mut S,
    /// How often each key has been used: two rules can give a record two parts of one transfer.
    keys: HashMap<String, usize>,
}

impl<'a> OrderFacts<'a> {
    pub fn post(self, refunds: &'a [RefundFacts], till: &'a mut Till<'_>, sink: &'a mut impl Sink) {
        let (order, book) = (self.order, self.book);
        let mut poster = Poster { facts: self, parts: Parts::of(order), till, sink, keys: HashMap::default() };
        let approved = refunds.iter().filter(|facts| facts.refund.is_owed());
        let unrecorded = poster.finals(&book.undeclared_refunds);
        let mut steps: Vec<_> = (poster
            .finals(&book.matches)
            .into_iter()
            .map(|part| (part.timestamp, Step::Payment(part))))
        .chain(
            book.claim.as_deref().filter(|claim| claim.is_final).map(|claim| (claim.timestamp, Step::Voucher(claim))),
        )
        .chain(book.paid_elsewhere.map(|amount| (order.created_at, Step::Gateway(amount))))
        .chain(approved.map(|facts| (facts.refund.dated_at(), Step::Approval(facts))))
        .chain(unrecorded.iter().map(|part| (part.timestamp, Step::Unrecorded(part))))
        .collect();
        steps.sort_by_key(|(time, _)| *time);
        for (_, step) in steps {
            match step {
                Step::Payment(part) => poster.payment(part),
                Step::Voucher(claim) => poster.voucher(claim),
                Step::Gateway(amount) => poster.gateway(amount),
                Step::Approval(facts) => poster.approval(facts),
                Step::Unrecorded(part) => poster.unrecorded(part),
            }
        }
        poster.losses(None, &unrecorded, book.loss_written_off);
        refunds.iter().for_each(|facts| poster.reductions(facts));
    }
}

fn is_received(part: &Match) -> bool {
    part.outcome == Some(Outcome::Received)
}

impl<'a, S: Sink> Poster<'a, '_, S> {
    fn by_side<T>(&self, sale: T, purchase: T) -> T {
        if self.facts.order.side == Side::Sale { sale } else { purchase }
    }

    fn owed_account(&self) -> Account {
        self.by_side(Account::RefundsPayable, Account::RefundsReceivable)
    }

    fn finals(&self, matches: &'a [Match]) -> Vec<&'a Match> {
        matches.iter().filter(|part| !self.till.unfinal.contains(&part.transfer_id)).collect()
    }

    fn write_offs(
        &self,
        refund_id: Option<&String>,
        what: WrittenOff,
    ) -> impl Iterator<Item = &'a WriteOff> + use<'a, S> {
        let (made, order_id) = (self.facts.write_offs.get(&refund_id.cloned()), &self.facts.order.id);
        let is_ours =
            move |made: &&WriteOff| made.what == what && (made.refund_id.is_some() || made.order_id == *order_id);
        made.into_iter().flatten().filter(is_ours)
    }

    fn entry(&mut self, key: String, at: Timestamp, memo: String, lines: Vec<Line>) -> Entry {
        let uses = self.keys.entry(key.clone()).or_default();
        *uses += 1;
        let key = format!("{uses} {key}");
        let lines = lines.into_iter().map(|line| self.by_side(line.clone(), line.reversed()));
        Entry::new(key, at, self.facts.order.asset, memo, lines.collect())
    }

    fn trade(&self, amount: Amount, kind: TradeKind, reason: Option<String>) -> Option<Trade> {
        let OrderFacts { order, book, .. } = self.facts;
        let counterparty = book.counterparty(order);
        Some(Trade { side: order.side, counterparty, customer: self.facts.customer.clone(), amount, kind, reason })
    }

    fn payment(&mut self, part: &Match) {
        let id = &self.facts.order.id;
        let mut lines = self.parts.pay(part.amount);
        let direction = self.by_side(Direction::In, Direction::Out);
        lines.push(Line::debit(self.till.account_of(part, direction), part.amount));
        let memo = format!("{} {id}, in {}", self.by_side("Payment of order", "Purchase"), part.tx_hash);
        let entry = self.entry(format!("payment {} {id}", part.transfer_id), part.timestamp, memo, lines);
        let (flow, trade) =
            (Some(self.by_side(Flow::Payments, Flow::Purchases)), self.trade(part.amount, TradeKind::Payment, None));
        let is_summed = part.is_final && self.facts.book.simple_payment(self.facts.order).is_some();
        if is_summed {
            *self.till.summed.entry(part.transfer_id).or_default() += part.amount;
        }
        self.sink.entry(Entry { asset: part.asset, flow, trade, is_summed, ..entry });
    }

    fn voucher(&mut self, claim: &VoucherClaim) {
        let memo = format!("Voucher of order {}, claimed in {}", self.facts.order.id, claim.tx_hash);
        self.payment_to_clear("voucher", claim.amount, claim.timestamp, memo);
    }

    fn gateway(&mut self, amount: Amount) {
        let Order { id, created_at, .. } = self.facts.order;
        self.payment_to_clear("gateway", amount, *created_at, format!("Payment of order {id}, by Circle Gateway"));
    }

    /// It moves no cash. The contract's deposits and withdrawals do, and clear it.
    fn payment_to_clear(&mut self, kind: &str, amount: Amount, at: Timestamp, memo: String) {
        let mut lines = self.parts.pay(amount);
        lines.push(Line::debit(Account::Clearing, amount));
        let entry = self.entry(format!("{kind} {}", self.facts.order.id), at, memo, lines);
        self.sink.entry(Entry { trade: self.trade(amount, TradeKind::Payment, None), ..entry });
    }

    fn approval(&mut self, RefundFacts { refund, .. }: &RefundFacts) {
        let mut lines = self.parts.refund(refund.amount);
        lines.push(Line::credit(self.owed_account(), refund.amount));
        let memo = format!("Refund {} of order {} approved", refund.id, self.facts.order.id);
        let entry = self.entry(format!("approval {}", refund.id), refund.dated_at(), memo, lines);
        self.sink.entry(Entry { trade: self.trade(refund.amount, TradeKind::Approval, None), ..entry });
    }

    fn unrecorded(&mut self, part: &Match) {
        let id = &self.facts.order.id;
        let (debits, trade) = match is_received(part) {
            true => (
                self.parts.refund(part.amount),
                self.trade(part.amount, TradeKind::Refund, Some("no refund on record".into())),
            ),
            false => (vec![Line::debit(Account::Stranded, part.amount)], None),
        };
        self.refund_transfer(part, ("unrecorded", id), format!("Unrecorded refund of order {id}"), debits, trade);
    }

    fn refund_transfer(
        &mut self,
        part: &Match,
        (kind, id): (&str, &str),
        what: String,
        mut lines: Vec<Line>,
        trade: Option<Trade>,
    ) {
        let (direction, is_sale) = self.by_side((Direction::Out, true), (Direction::In, false));
        let money = self.till.account_of(part, direction);
        // A seller who sent our refund to a stranger has changed nothing in our books.
        if !is_sale && !is_received(part) && money != Account::cash(part.asset) {
            return;
        }
        if part.outcome == Some(Outcome::Returned) {
            self.till.expect_back(part);
        }
        lines.push(Line::credit(money, part.amount));
        let memo = format!("{what}: {}, in {}", part.outcome.map_or("sent", Outcome::name), part.tx_hash);
        let entry = self.entry(format!("{kind} {} {id}", part.transfer_id), part.timestamp, memo, lines);
        let flow = Some(match is_received(part) {
            true => self.by_side(Flow::Refunds, Flow::PurchaseRefunds),
            false => self.by_side(Flow::RefundsLost, Flow::PurchaseRefundsLost),
        });
        self.sink.entry(Entry { asset: part.asset, flow, trade, ..entry });
    }

    fn reductions(&mut self, RefundFacts { refund, book }: &'a RefundFacts) {
        let (transfers, id) = (self.finals(&book.matches), &refund.id);
        let mut cover = book.written_off;
        let write_offs = self.write_offs(Some(id), WrittenOff::Refund).map(|made| {
            let amount = made.amount.min(cover);
            cover -= amount;
            (made.at, Reduction::WriteOff(made, amount))
        });
        let mut steps: Vec<_> = (transfers.iter().map(|part| (part.timestamp, Reduction::Transfer(part))))
            .chain(refund.settlements.iter().map(|paid| (paid.settled_at, Reduction::Elsewhere(paid))))
            .chain(write_offs)
            .collect();
        steps.sort_by_key(|(time, _)| *time);

        let (mut owed, mut reductions) = (if refund.is_owed() { refund.amount } else { Amount::ZERO }, Vec::new());
        let (owed_account, excess_account) = (self.owed_account(), self.parts.goods_account(Account::Refunds));
        for (at, step) in steps {
            let mut reduce = |amount: Amount| {
                let part = amount.min(owed);
                owed -= part;
                reductions.push((at, part));
                vec![Line::debit(owed_account, part), Line::debit(excess_account, amount - part)]
            };
            let refunded = |amount| self.trade(amount, TradeKind::Refund, refund.reason.clone());
            let trade = match step {
                Reduction::Transfer(part) if is_received(part) => refunded(part.amount),
                Reduction::Elsewhere(paid) => refunded(paid.amount),
                _ => None,
            };
            let (key, memo, amount, account) = match step {
                Reduction::Transfer(part) => {
                    let debits = if is_received(part) {
                        reduce(part.amount)
                    } else {
                        vec![Line::debit(Account::Stranded, part.amount)]
                    };
                    self.refund_transfer(part, ("refund", id), format!("Refund {id}"), debits, trade);
                    continue;
                }
                Reduction::Elsewhere(Settlement { channel, amount, reference, .. }) => {
                    let account = if *channel == Channel::Credit { Account::Credit } else { Account::Clearing };
                    (
                        format!("settlement {id}"),
                        format!("Refund {id} paid by {channel}: {reference}"),
                        *amount,
                        account,
                    )
                }
                Reduction::WriteOff(_, amount) if amount.is_zero() => continue,
                Reduction::WriteOff(made, amount) => {
                    let memo = format!("Refund {id} written off, approved by {}", made.approver);
                    (made.id.clone(), memo, amount, self.by_side(Account::WrittenOff, Account::Losses))
                }
            };
            let lines = reduce(amount).into_iter().chain([Line::credit(account, amount)]).collect();
            let entry = self.entry(key, at, memo, lines);
            self.sink.entry(Entry { trade, ..entry });
        }
        let (side, outstanding) = (self.facts.order.side, book.outstanding(refund.amount));
        self.sink.owed(Owed {
            customer: self.facts.customer.clone(),
            side,
            asset: book.asset,
            approved_at: refund.dated_at(),
            outstanding,
            reductions,
        });
        self.losses(Some(id), &transfers, book.loss_written_off);
    }

    /// Lost money is an asset, since it may come back, until `cover` of it is written off.
    fn losses(&mut self, refund_id: Option<&String>, transfers: &[&Match], mut cover: Amount) {
        let Order { id: order_id, side, .. } = self.facts.order;
        for part in transfers.iter().filter(|part| part.is_at_risk()) {
            self.sink.at_risk(*side, part);
        }
        for part in transfers.iter().filter(|part| part.is_lost()) {
            let made =
                self.write_offs(refund_id, WrittenOff::Loss).find(|made| made.transfer_ids.contains(&part.transfer_id));
            let written_off = made.map(|made| (made, part.amount.min(cover))).filter(|(_, amount)| !amount.is_zero());
            if let Some((made, amount)) = written_off {
                cover -= amount;
                let (debit, flow) = match side {
                    Side::Sale => (Some(Account::Losses), None),
                    // It leaves our cash, though the chain still shows it. The seller owes the refund all the same.
                    Side::Purchase => {
                        (self.till.has_reached_us(part).then_some(Account::cash(part.asset)), Some(Flow::WrittenOff))
                    }
                };
                if let Some(debit) = debit {
                    let memo = format!("Lost refund of order {order_id} written off, approved by {}", made.approver);
                    let lines = vec![Line::debit(debit, amount), Line::credit(Account::Stranded, amount)];
                    let entry = self.entry(format!("{} {}", made.id, part.transfer_id), made.at, memo, lines);
                    self.sink.entry(Entry { asset: part.asset, flow, ..entry });
                }
            }
            let written_off = written_off.map(|(made, amount)| (made.at, amount));
            self.sink.lost(Lost {
                customer: self.facts.customer.clone(),
                side: *side,
                asset: part.asset,
                at: part.timestamp,
                amount: part.amount,
                written_off,
            });
        }
    }
}
