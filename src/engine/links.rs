//! The names of facts, and the keys at which they meet: a payer, a claimed transaction, an amount that a payerless
//! order waits for.

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Address, Amount, Hash, Order, Refund, Transfer};
use settlewatch_core::matching::near_amounts;
use smallvec::SmallVec;

/// Each holds its row's `seq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub enum Fact {
    Order(u64),
    Refund(u64),
    Transfer(u64),
    Ruling(u64),
}

impl From<Fact> for u64 {
    fn from(fact: Fact) -> Self {
        match fact {
            Fact::Order(seq) => seq << 2,
            Fact::Refund(seq) => seq << 2 | 1,
            Fact::Transfer(seq) => seq << 2 | 2,
            Fact::Ruling(seq) => seq << 2 | 3,
        }
    }
}

impl From<u64> for Fact {
    fn from(code: u64) -> Self {
        [Self::Order, Self::Refund, Self::Transfer, Self::Ruling][(code & 3) as usize](code >> 2)
    }
}

/// Keys are stored, so the way in which they are made must never change. A collision only joins two groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub u64);

const KIND_SHIFT: u32 = 60;
const ORDER_KIND: u64 = 1;
const MAGNITUDE_KIND: u64 = 5;

impl Key {
    /// The key is the digits that wallets show, so that a lookalike is matched with the address that it imitates.
    pub fn party(address: Address) -> Self {
        Self(u32::from_be_bytes(address.shown_digits()).into())
    }

    pub fn order(id: &str) -> Self {
        Self::hashed(ORDER_KIND, id.bytes())
    }

    pub fn transaction(hash: Hash) -> Self {
        Self::hashed(2, hash.0)
    }

    pub fn nonce(nonce: Hash) -> Self {
        Self::hashed(3, nonce.0)
    }

    pub fn amount(to: Address, amount: Amount) -> Self {
        Self::hashed(4, to.0.into_iter().chain(amount.units().to_be_bytes()))
    }

    /// Amounts with as many binary digits share it.
    fn magnitude(to: Address, amount: Amount) -> Self {
        Self::hashed(MAGNITUDE_KIND, to.0.into_iter().chain(amount.units().leading_zeros().to_be_bytes()))
    }

    /// FNV-1a.
    fn hashed(kind: u64, bytes: impl IntoIterator<Item = u8>) -> Self {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(kind << KIND_SHIFT | bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step) >> (64 - KIND_SHIFT))
    }

    pub fn is_party(self) -> bool {
        self.0 >> KIND_SHIFT == 0
    }

    /// Whether a transfer at this key may pay an order with no payer that is at it too.
    pub fn may_show_a_payer(self) -> bool {
        !self.is_party() && !self.is_order() && self.0 >> KIND_SHIFT != MAGNITUDE_KIND
    }

    pub fn is_order(self) -> bool {
        self.0 >> KIND_SHIFT == ORDER_KIND
    }
}

#[derive(Clone, Copy)]
pub struct Link {
    pub key: Key,
    /// The fact depends on the others at this key, so all of them are one group.
    pub joins: bool,
}

pub type Links = SmallVec<[Link; 6]>;

pub fn joining(key: Key) -> Link {
    Link { key, joins: true }
}

fn loose(key: Key) -> Link {
    Link { key, joins: false }
}

/// The key that an order and its refunds are filed under.
pub fn home_of(order: &Order) -> Key {
    order.payer.map_or_else(|| Key::amount(order.payee, order.amount), Key::party)
}

/// Whether only a transfer from its named payer can pay it, which the payer's key already finds.
pub fn is_paid_by_its_payer(order: &Order) -> bool {
    order.payer.is_some() && order.scheme.is_direct()
}

pub fn order_links(order: &Order) -> Links {
    let keys = [
        Some(home_of(order)),
        Some(Key::order(&order.id)),
        order.refund_to.map(Key::party),
        order.voucher().map(|voucher| Key::nonce(voucher.channel)),
    ];
    let claim = order.tx_hash.map(|hash| Link { key: Key::transaction(hash), joins: !is_paid_by_its_payer(order) });
    let nonce = order.nonce.map(|nonce| Link { key: Key::nonce(nonce), joins: order.payer.is_none() });
    let (least, most) = near_amounts(order.amount).into_inner();
    let near = order.payer.is_none().then(|| [least, most].map(|amount| Key::magnitude(order.payee, amount)));
    keys.into_iter().flatten().chain(near.into_iter().flatten()).map(joining).chain(claim).chain(nonce).collect()
}

pub fn refund_links(refund: &Refund) -> Links {
    let keys = [refund.destination.map(Key::party), refund.tx_hash.map(Key::transaction)];
    keys.into_iter().flatten().chain([Key::order(&refund.order_id)]).map(joining).collect()
}

pub fn transfer_links(transfer: &Transfer) -> Links {
    let &Transfer { from, to, amount, tx_hash, nonce, .. } = transfer;
    let keys = [
        Key::party(from),
        Key::party(to),
        Key::transaction(tx_hash),
        Key::amount(to, amount),
        Key::magnitude(to, amount),
    ];
    let mut links: Links = keys.into_iter().chain(nonce.map(Key::nonce)).map(loose).collect();
    // An escrow payment's transfers belong together, with an order or without.
    if let Some(terms) = transfer.escrow.as_ref().map(|leg| &leg.terms) {
        links.extend([Key::party(terms.payer), Key::nonce(terms.nonce), Key::nonce(terms.payment)].map(joining));
    }
    links.extend(transfer.is_hop().then(|| joining(Key::transaction(tx_hash))));
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_keys_and_names_stay_as_they_are() {
        assert_eq!(Key::order("a"), Key(0x1af6_3dc4_c860_1ec8));
        assert_eq!(Key::party(Address(std::array::from_fn(|index| index as u8))), Key(0x0001_1213));
        let facts = [Fact::Order(5), Fact::Refund(5), Fact::Transfer(5), Fact::Ruling(5)];
        assert_eq!(facts.map(u64::from), [20, 21, 22, 23]);
        assert_eq!([20, 21, 22, 23].map(Fact::from), facts);
    }
}
