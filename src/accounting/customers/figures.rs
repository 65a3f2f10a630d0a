//! An order's dated amounts. They come from the journal's own posting, so they add up to the month's report.

use settlewatch_core::domain::{Amount, Asset, Match, Net, Side, Timestamp, Transfer};

use crate::accounting::entry::{Entry, TradeKind};
use crate::accounting::posting::{Lost, Owed, Sink};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Paid,
    Refunded,
    /// A change in what is owed.
    Owed,
    Lost,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub at: Timestamp,
    pub kind: Kind,
    pub asset: Asset,
    pub amount: Net,
}

impl Sink for Vec<Figure> {
    fn entry(&mut self, Entry { at, asset, trade, .. }: Entry) {
        let Some(trade) = trade else { return };
        let kind = match trade.kind {
            TradeKind::Payment => Kind::Paid,
            TradeKind::Refund => Kind::Refunded,
            TradeKind::Approval => return,
        };
        self.push(Figure { at, kind, asset, amount: trade.amount.into() });
    }

    fn owed(&mut self, Owed { asset, approved_at, outstanding, reductions, .. }: Owed) {
        let approved = outstanding + reductions.iter().map(|&(_, amount)| amount).sum();
        // Money that was sent before its approval was never owed.
        let less = reductions.into_iter().map(|(at, amount)| (at.max(approved_at), -Net::from(amount)));
        let changes = less.chain([(approved_at, approved.into())]).filter(|(_, amount)| !amount.is_zero());
        self.extend(changes.map(|(at, amount)| Figure { at, kind: Kind::Owed, asset, amount }));
    }

    fn lost(&mut self, Lost { at, asset, amount, .. }: Lost) {
        self.push(Figure { at, kind: Kind::Lost, asset, amount: amount.into() });
    }

    fn at_risk(&mut self, _: Side, _: &Match) {}

    fn transfer(&mut self, _: &Transfer, _: Amount) {}
}
