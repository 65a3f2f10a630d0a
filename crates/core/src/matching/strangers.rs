//! A refund's amount that reached its destination from a wallet that is not known as ours. It may be the refund, sent
//! from a wallet that nobody has recorded.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Examiner;
use crate::domain::{Address, Amount, Asset, Hash, Order, Side, Timestamp, Transfer, money};

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub tx_hash: Hash,
    pub timestamp: Timestamp,
    pub from: Address,
    pub to: Address,
    pub amount: Amount,
    pub asset: Asset,
}

impl From<&Transfer> for Arrival {
    fn from(&Transfer { tx_hash, timestamp, from, to, amount, asset, .. }: &Transfer) -> Self {
        Self { tx_hash, timestamp, from, to, amount, asset }
    }
}

impl Arrival {
    /// An exchange may keep up to a hundredth as its fee.
    pub fn could_be(&self, refund: Amount) -> bool {
        self.amount <= refund && (refund - self.amount).units() <= refund.units() / 100
    }

    pub fn in_words(&self) -> String {
        format!(
            "{} reached {} on {} from {}, which is not known as ours; see transaction {}. If that is this refund, add \
             the transaction to it.",
            money(self.amount, self.asset),
            self.to,
            self.timestamp.minute(),
            self.from,
            self.tx_hash,
        )
    }
}

impl Examiner<'_> {
    /// What the wallet was seen to receive lately. Only USDC is observed.
    pub fn arrivals_at(&self, to: Address) -> impl Iterator<Item = Arrival> {
        self.evidence.wallets.get(&to).into_iter().flat_map(|known| known.activity.receipts()).map(move |flow| {
            Arrival {
                tx_hash: flow.tx_hash,
                timestamp: flow.at.time,
                from: flow.other,
                to,
                amount: flow.amount,
                asset: Asset::Usdc,
            }
        })
    }

    /// The newest arrival that could be a refund of this amount: by itself, or with those just before it from its
    /// sender. A purchase has `ambiguous_match` for this.
    pub fn strangers_refund(
        &self,
        order: &Order,
        (amount, since): (Amount, Timestamp),
        arrivals: impl Iterator<Item = Arrival>,
    ) -> Option<Arrival> {
        let is_stranger = |one: &Arrival| {
            !self.parties.may_refund(order, one.from) && !self.parties.lineage(one.from).contains(&one.to)
        };
        let fits = |one: &Arrival| order.side == Side::Sale && one.asset == order.asset && one.timestamp > since;
        let mut newest_first = Vec::from_iter(arrivals.filter(|one| fits(one) && is_stranger(one)));
        let place = |one: &Arrival| Reverse((one.timestamp, one.tx_hash, one.to, one.amount));
        newest_first.sort_by_key(place);
        newest_first.dedup_by_key(|one| place(one));

        let mut sums: HashMap<Address, Arrival> = HashMap::default();
        newest_first.into_iter().find_map(|one| {
            let sum = sums.entry(one.from).and_modify(|sum| sum.amount += one.amount).or_insert(one);
            [one, *sum].into_iter().find(|arrival| arrival.could_be(amount))
        })
    }
}
