//! Which transfers an obligation may take, by their parties and asset.

use smallvec::{SmallVec, smallvec};

use super::{Kind, Obligation, Position, Slot, WorkingSet};
use crate::domain::{Address, Asset, Side, Transfer};

/// Who sent a transfer, as far as the rules care.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Address(Address),
    Ours,
    Guarantor,
}

/// The parties and asset that a transfer shares with the obligations that it could fill.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    pub source: Source,
    pub to: Address,
    pub asset: Asset,
    /// Transfers that carry a nonce meet only the orders that have none.
    pub carries_nonce: bool,
}

pub type Routes = SmallVec<[Route; 2]>;

impl WorkingSet<'_> {
    pub fn source(&self, sender: Address) -> Source {
        match sender {
            _ if self.parties.is_guarantor(sender) => Source::Guarantor,
            _ if self.parties.is_ours(sender) => Source::Ours,
            _ => Source::Address(sender),
        }
    }

    /// Every source that holds an accepted sender of a refund.
    pub fn accepted_sources(&self, slot: Slot) -> SmallVec<[Source; 3]> {
        let Obligation { order, refund, .. } = self.obligations[slot];
        let possible = [
            Some(self.source(order.payee)),
            refund.and_then(|refund| refund.sender).map(|sender| self.source(sender)),
            (order.side == Side::Sale).then_some(Source::Ours),
            self.parties.has_guarantors().then_some(Source::Guarantor),
        ];
        let mut sources = SmallVec::new();
        for source in possible.into_iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn accepts_sender(&self, slot: Slot, sender: Address) -> bool {
        let Obligation { order, refund, .. } = self.obligations[slot];
        refund.is_some_and(|refund| refund.sender == Some(sender)) || self.parties.may_refund(order, sender)
    }

    pub fn routes(&self, slot: Slot) -> Routes {
        let Obligation { order, refund, payer, .. } = self.obligations[slot];
        let route = |source, to| Route { source, to, asset: order.asset, carries_nonce: false };
        match (refund, payer) {
            (Some(_), _) => {
                let sources = self.accepted_sources(slot);
                (self.accepted_destinations(slot).into_iter())
                    .flat_map(|to| sources.iter().map(move |&source| route(source, to)))
                    .collect()
            }
            (None, None) => Routes::new(),
            (None, _) if !order.scheme.is_direct() => Routes::new(),
            (None, Some(payer)) => {
                let plain = route(Source::Address(payer), order.payee);
                // An x402 order with no nonce was signed for Permit2, whose transfers carry none.
                match self.has_nonces && order.nonce.is_none() && order.x402.is_none() {
                    true => smallvec![plain, Route { carries_nonce: true, ..plain }],
                    false => smallvec![plain],
                }
            }
        }
    }

    pub fn route_of(&self, kind: Kind, position: Position) -> Route {
        let &Transfer { from, to, asset, nonce, .. } = self.transfers[position];
        match kind {
            Kind::Payment => Route { source: Source::Address(from), to, asset, carries_nonce: nonce.is_some() },
            Kind::Refund => Route { source: self.source(from), to, asset, carries_nonce: false },
        }
    }

    /// An x402 authorization causes one transfer, which carries its nonce. A transfer with none is foreign only
    /// where `is_missing_foreign`, since files may leave nonces out.
    pub fn is_foreign_to_authorization(&self, slot: Slot, position: Position, is_missing_foreign: bool) -> bool {
        let Obligation { order, refund, filled, .. } = self.obligations[slot];
        let signed = order.nonce.filter(|_| refund.is_none() && order.x402.is_some() && filled.is_zero());
        signed.is_some_and(|signed| self.transfers[position].nonce.map_or(is_missing_foreign, |used| used != signed))
    }

    pub fn is_allowed(&self, slot: Slot, position: Position) -> bool {
        !self.forbidden.contains(&(slot, position))
    }

    /// The last check on a transfer and an obligation that share a route.
    pub fn may_take(&self, slot: Slot, position: Position) -> bool {
        self.is_allowed(slot, position)
            && !self.is_foreign_to_authorization(slot, position, !self.facts.evidence.is_complete)
            && (slot < self.order_count || self.accepts_sender(slot, self.transfers[position].from))
    }
}
