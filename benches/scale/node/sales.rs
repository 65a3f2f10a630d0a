//! Orders, payments and refunds, each worked out from its number.

use std::fmt::Write;
use std::ops::Range;

use super::chain::{Party, SHOP, SLOTS_PER_BLOCK, Transfer, scramble, time_of};

const UNITS_PER_CENT: u64 = 10_000;
const ROTATED_EVERY: u64 = 20;
const FIRST_SUCCESSOR: u64 = 1 << 40;

/// A run of sales at an even pace. Its payers take turns.
#[derive(Clone, Copy)]
pub struct Sales {
    /// Starts the ids of its records.
    pub name: &'static str,
    pub count: u64,
    pub first_block: u64,
    /// From one sale to the next, in a chain's places for transfers.
    pub slots_apart: u64,
    pub payers: u64,
    /// The price of every sale. Otherwise prices vary.
    pub cents: Option<u64>,
    /// The others are cancelled.
    pub paid_percent: u64,
    pub refunds: Refunds,
}

#[derive(Clone, Copy)]
pub enum Refunds {
    None,
    /// One paid sale in this many is refunded at once, unless its payer is one that rotates.
    OneIn(u64),
    /// Every sale is refunded this many blocks later.
    AllAfter(u64),
}

impl Party {
    pub fn is_rotating(self) -> bool {
        self.0.is_multiple_of(ROTATED_EVERY)
    }

    pub fn active_record(self) -> String {
        format!(r#"{{"address":"{self}","status":"active"}}"#)
    }

    pub fn rotated_record(self, block: u64) -> String {
        let (time, successor) = (time_of(block), Self(FIRST_SUCCESSOR + self.0));
        format!(r#"{{"address":"{self}","status":"rotated","effective_at":"{time}","successor":"{successor}"}}"#)
    }
}

impl Sales {
    /// One sale a block, all paid, and ten for each payer.
    pub fn new(name: &'static str, count: u64, first_block: u64) -> Self {
        let (slots_apart, payers) = (SLOTS_PER_BLOCK, count.div_ceil(10));
        Self { name, count, first_block, slots_apart, payers, cents: None, paid_percent: 100, refunds: Refunds::None }
    }

    pub fn payer(&self, sale: u64) -> Party {
        Party(1 + sale % self.payers)
    }

    pub fn block(&self, sale: u64) -> u64 {
        self.slot(sale) / SLOTS_PER_BLOCK
    }

    pub fn is_paid(&self, sale: u64) -> bool {
        scramble(sale) % 100 < self.paid_percent
    }

    pub fn is_refunded(&self, sale: u64) -> bool {
        match self.refunds {
            Refunds::None => false,
            Refunds::OneIn(sales) => {
                sale.is_multiple_of(sales) && self.is_paid(sale) && !self.payer(sale).is_rotating()
            }
            Refunds::AllAfter(_) => true,
        }
    }

    pub fn order_id(&self, sale: u64) -> String {
        format!("{}-{sale}", self.name)
    }

    pub fn refund_id(&self, sale: u64) -> String {
        format!("{}-{sale}-refund", self.name)
    }

    pub fn order(&self, sale: u64) -> String {
        let (name, payer, amount, time) = (self.name, self.payer(sale), self.amount(sale), time_of(self.block(sale)));
        let mut order = String::with_capacity(256);
        let _ = write!(
            order,
            r#"{{"id":"{name}-{sale}","payer":"{payer}","payee":"{SHOP}","amount":"{amount}","created_at":"{time}""#
        );
        order + if self.is_paid(sale) { "}" } else { r#","cancelled":true}"# }
    }

    pub fn refund(&self, sale: u64) -> String {
        let (id, order_id) = (self.refund_id(sale), self.order_id(sale));
        let (amount, time) = (self.amount(sale), time_of(self.block(sale)));
        format!(r#"{{"id":"{id}","order_id":"{order_id}","amount":"{amount}","approved_at":"{time}"}}"#)
    }

    /// The question for `/v1/match` that describes a sale's refund.
    pub fn description(&self, sale: u64) -> String {
        let (payer, order_id) = (self.payer(sale), self.order_id(sale));
        let (amount, time) = (self.amount(sale), time_of(self.block(sale)));
        format!(r#"{{"destination":"{payer}","amount":"{amount}","since":"{time}","order_id":"{order_id}"}}"#)
    }

    pub(super) fn transfer_at(&self, slot: u64) -> Option<Transfer> {
        let slots = slot..slot + 1;
        self.payments(SHOP, slots.clone()).chain(self.repayments(SHOP, slots)).next()
    }

    /// The payments in these slots that a payer made, or that the shop took.
    pub(super) fn payments(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        let paid = self.sales_of(party, slots, 0).filter(|&sale| self.is_paid(sale));
        paid.map(|sale| Transfer { slot: self.slot(sale), from: self.payer(sale), to: SHOP, units: self.units(sale) })
    }

    /// The refunds in these slots that a payer got, or that the shop sent.
    pub(super) fn repayments(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        let delay = match self.refunds {
            Refunds::AllAfter(blocks) => blocks * SLOTS_PER_BLOCK,
            _ => self.slots_apart / 2,
        };
        let refunded = self.sales_of(party, slots, delay).filter(|&sale| self.is_refunded(sale));
        refunded.map(move |sale| {
            let (slot, to) = (self.slot(sale) + delay, self.payer(sale));
            Transfer { slot, from: SHOP, to, units: self.units(sale) }
        })
    }

    /// The party's sales that lie `delay` before these slots.
    fn sales_of(&self, party: Party, slots: Range<u64>, delay: u64) -> impl Iterator<Item = u64> + use<> {
        let first_from = |slot: u64| slot.saturating_sub(self.slot(0) + delay).div_ceil(self.slots_apart);
        let (first, end) = (first_from(slots.start), first_from(slots.end).min(self.count));
        let (first, step) = match party {
            SHOP => (first, 1),
            Party(payer) if payer <= self.payers => {
                (first + (payer - 1 + self.payers - first % self.payers) % self.payers, self.payers)
            }
            _ => (end, 1),
        };
        (first..end).step_by(step as usize)
    }

    fn slot(&self, sale: u64) -> u64 {
        self.first_block * SLOTS_PER_BLOCK + sale * self.slots_apart
    }

    fn units(&self, sale: u64) -> u64 {
        self.cents.unwrap_or(1 + scramble(self.slot(sale)) % 5_000) * UNITS_PER_CENT
    }

    fn amount(&self, sale: u64) -> String {
        let cents = self.units(sale) / UNITS_PER_CENT;
        format!("{}.{:02}", cents / 100, cents % 100)
    }
}
