//! A month's figures for each customer and seller.

use std::cmp::Reverse;

use foldhash::HashMap;
use settlewatch_core::domain::{CustomerId, Net, Side};

use super::CustomerTotal;

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub paid: Net,
    pub refunded: Net,
    pub owed: Net,
    pub lost: Net,
}

#[derive(Default)]
pub struct CustomerTotals(HashMap<(Side, CustomerId), Figures>);

impl CustomerTotals {
    pub fn of(&mut self, side: Side, customer: &CustomerId) -> &mut Figures {
        self.0.entry((side, customer.clone())).or_default()
    }

    /// What they have paid has no bearing on which they are.
    pub fn listed(&self, most: usize) -> Vec<(&(Side, CustomerId), &Figures)> {
        let weight = |figures: &Figures| figures.refunded + figures.owed + figures.lost;
        let mut rows = Vec::from_iter(self.0.iter().filter(|(_, figures)| !weight(figures).is_zero()));
        rows.sort_unstable_by_key(|&(key, figures)| (Reverse(weight(figures)), key));
        rows.truncate(most);
        rows
    }

    pub fn into_rows(self, most: usize) -> Vec<CustomerTotal> {
        let row = |((side, id), &Figures { paid, refunded, owed, lost }): (&(Side, CustomerId), _)| CustomerTotal {
            id: id.to_string(),
            side: *side,
            paid,
            refunded,
            owed,
            lost,
        };
        self.listed(most).into_iter().map(row).collect()
    }
}
