//! Orders, payments and refunds, each worked out from its number.

use std::ops::Range;

use settlewatch_core::domain::Side;

use super::chain::{Party, SHOP, SLOTS_PER_BLOCK, Transfer, scramble, time_of};

pub const CENT: u64 = 10_000;
const BLOCKS_AN_HOUR: u64 = 18_000;

/// Whole tokens, as the API and the files take them.
pub fn tokens(units: u64) -> String {
    format!("{}.{:06}", units / 1_000_000, units % 1_000_000)
}

/// A run of sales at an even pace, between one address of ours and counterparties that take turns.
#[derive(Clone, Copy)]
pub struct Sales {
    /// Starts the ids of its records.
    pub name: &'static str,
    pub count: u64,
    pub first_slot: u64,
    /// From one sale to the next, in a chain's places for transfers.
    pub slots_apart: u64,
    pub side: Side,
    pub ours: Party,
    pub first_party: Party,
    pub parties: u64,
    /// Whether `first_party` has every second sale, at one cent. The other `parties` then come after it.
    pub has_busy_party: bool,
    /// The price of every sale. Otherwise prices vary.
    pub units: Option<u64>,
    /// The others are abandoned, and expire.
    pub paid_percent: u64,
    /// Whether payments carry an EIP-3009 authorization.
    pub is_authorized: bool,
    pub refunds: Refunds,
}

#[derive(Clone, Copy)]
pub enum Refunds {
    None,
    /// One paid sale in this many is refunded at once.
    OneIn(u64),
    /// Every sale is refunded this many blocks later.
    AllAfter(u64),
}

impl Party {
    pub fn plus(self, places: u64) -> Self {
        Self(self.0 + places)
    }

    pub fn rotated_record(self, block: u64, successor: Self) -> String {
        let time = time_of(block);
        format!(r#"{{"address":"{self}","status":"rotated","effective_at":"{time}","successor":"{successor}"}}"#)
    }
}

impl Sales {
    /// One sale of the shop's a block, all paid, and ten for each payer.
    pub fn new(name: &'static str, count: u64, first_block: u64) -> Self {
        Self {
            name,
            count,
            first_slot: first_block * SLOTS_PER_BLOCK,
            slots_apart: SLOTS_PER_BLOCK,
            side: Side::Sale,
            ours: SHOP,
            first_party: Party(1),
            parties: count.div_ceil(10),
            has_busy_party: false,
            units: None,
            paid_percent: 100,
            is_authorized: true,
            refunds: Refunds::None,
        }
    }

    pub fn counterparty(&self, sale: u64) -> Party {
        self.first_party.plus(match self.has_busy_party {
            true if sale.is_multiple_of(2) => 0,
            true => 1 + sale / 2 % self.parties,
            false => sale % self.parties,
        })
    }

    pub fn block(&self, sale: u64) -> u64 {
        self.slot(sale) / SLOTS_PER_BLOCK
    }

    pub fn last_block(&self) -> u64 {
        self.block(self.count - 1)
    }

    pub fn paid(&self) -> impl Iterator<Item = u64> {
        (0..self.count).filter(|&sale| self.is_paid(sale))
    }

    pub fn refunded(&self) -> impl Iterator<Item = u64> {
        (0..self.count).filter(|&sale| self.is_refunded(sale))
    }

    fn is_paid(&self, sale: u64) -> bool {
        scramble(sale) % 100 < self.paid_percent
    }

    pub fn is_refunded(&self, sale: u64) -> bool {
        match self.refunds {
            Refunds::None => false,
            Refunds::OneIn(sales) => sale.is_multiple_of(sales) && self.is_paid(sale),
            Refunds::AllAfter(_) => true,
        }
    }

    /// Among equal orders the matcher may call another one paid than we do. So a refunded sale has a price that no
    /// sale near it has.
    pub fn price(&self, sale: u64) -> u64 {
        match self.units {
            Some(units) => units,
            None if self.has_busy_party && sale.is_multiple_of(2) && !self.is_refunded(sale) => CENT,
            None => (2 + sale * 7_919 % 4_999) * CENT,
        }
    }

    pub fn order_id(&self, sale: u64) -> String {
        format!("{}-{sale}", self.name)
    }

    pub fn refund_id(&self, sale: u64) -> String {
        format!("{}-{sale}-refund", self.name)
    }

    pub fn order(&self, sale: u64) -> String {
        let (name, side, time) = (self.name, self.side, time_of(self.block(sale)));
        let Transfer { from, to, units, .. } = self.payment(sale);
        let amount = tokens(units);
        format!(
            r#"{{"id":"{name}-{sale}","side":"{side}","payer":"{from}","payee":"{to}","amount":"{amount}","created_at":"{time}"}}"#
        )
    }

    pub fn refund(&self, sale: u64) -> String {
        self.refund_of(&self.order_id(sale), sale)
    }

    /// A refund of any order, with this sale's id, price and time.
    pub fn refund_of(&self, order_id: &str, sale: u64) -> String {
        let (id, amount, time) = (self.refund_id(sale), tokens(self.price(sale)), time_of(self.block(sale)));
        format!(r#"{{"id":"{id}","order_id":"{order_id}","amount":"{amount}","approved_at":"{time}"}}"#)
    }

    /// The question for `/v1/match` that describes a sale's refund.
    pub fn description(&self, sale: u64) -> String {
        let (Transfer { from, units, .. }, order_id) = (self.payment(sale), self.order_id(sale));
        let (amount, [since, until]) = (tokens(units), [0, BLOCKS_AN_HOUR].map(|on| time_of(self.block(sale) + on)));
        format!(
            r#"{{"destination":"{from}","amount":"{amount}","since":"{since}","until":"{until}","order_id":"{order_id}"}}"#
        )
    }

    pub fn payment(&self, sale: u64) -> Transfer {
        let (from, to) = match self.side {
            Side::Sale => (self.counterparty(sale), self.ours),
            Side::Purchase => (self.ours, self.counterparty(sale)),
        };
        Transfer { slot: self.slot(sale), from, to, units: self.price(sale), is_authorized: self.is_authorized }
    }

    pub fn repayment(&self, sale: u64) -> Transfer {
        let payment = self.payment(sale);
        Transfer { slot: payment.slot + self.refund_delay(), from: payment.to, to: payment.from, ..payment }
    }

    pub(super) fn transfer_at(&self, slot: u64) -> Option<Transfer> {
        self.transfers_of(self.ours, slot..slot + 1).next()
    }

    /// The party's payments and refunds in these slots, in either direction.
    pub(super) fn transfers_of(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        let paid = self.sales_of(party, slots.clone(), 0).filter(|&sale| self.is_paid(sale));
        let refunded = self.sales_of(party, slots, self.refund_delay()).filter(|&sale| self.is_refunded(sale));
        paid.map(|sale| self.payment(sale)).chain(refunded.map(|sale| self.repayment(sale)))
    }

    /// The party's sales that lie `delay` before these slots.
    fn sales_of(&self, party: Party, slots: Range<u64>, delay: u64) -> impl Iterator<Item = u64> + use<> {
        let first_from = |slot: u64| slot.saturating_sub(self.first_slot + delay).div_ceil(self.slots_apart);
        let (first, end) = (first_from(slots.start), first_from(slots.end).min(self.count));
        let (turn, step) = match (party.0.checked_sub(self.first_party.0), self.has_busy_party) {
            _ if party == self.ours => (0, 1),
            (Some(0), true) => (0, 2),
            (Some(place), true) if place <= self.parties => (2 * place - 1, 2 * self.parties),
            (Some(place), false) if place < self.parties => (place, self.parties),
            _ => return (end..end).step_by(1),
        };
        (first + (turn + step - first % step) % step..end).step_by(step as usize)
    }

    fn slot(&self, sale: u64) -> u64 {
        self.first_slot + sale * self.slots_apart
    }

    /// In slots.
    fn refund_delay(&self) -> u64 {
        match self.refunds {
            Refunds::AllAfter(blocks) => blocks * SLOTS_PER_BLOCK,
            _ => self.slots_apart / 2,
        }
    }
}
