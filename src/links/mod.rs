//! The link by which the payer of one refund says where the money should go.

pub mod commands;
pub mod message;

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, Amount, Asset, Channel, FieldError, Hash, Network, Nominator, Order, OrderBook, Refund, RefundBook,
    RefundStatus,
};
use settlewatch_core::matching::Trust;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use crate::engine::{KnownParties, Settings};
use crate::store::{Listing, Reader};

pub const LONGEST_LIFETIME: Duration = Duration::from_secs(90 * 86_400);

named_enum! {
    /// A refund's status, without what is the seller's own business.
    RefundState {
        Requested = "requested",
        Owed = "owed",
        Stranded = "stranded",
        BeingPaid = "being_paid",
        Sent = "sent",
        Closed = "closed",
    }
}

/// All that a link shows.
#[derive(Serialize, ToSchema)]
pub struct PayerView {
    pub amount: Amount,
    pub asset: Asset,
    pub state: RefundState,
    /// Those that have sent any of it.
    pub transactions: Vec<Hash>,
    /// Where it is to go, or went.
    pub destination: Option<Address>,
    /// The wallets that may sign: the one that paid, and the one that it named.
    pub wallets: Vec<Address>,
    /// Whether an answer can still change anything.
    pub can_answer: bool,
    /// Whether one of `wallets` may sign that it is still held. One that is on record as stale can only name another.
    pub can_confirm: bool,
    /// Asked for with no signature, and not yet approved.
    pub requested_address: Option<Address>,
}

/// A refund, with its order and the parties to it.
pub struct LinkedRefund {
    pub refund: Refund,
    pub book: RefundBook,
    pub order: (Order, OrderBook),
    pub parties: KnownParties,
}

impl LinkedRefund {
    pub async fn load(db: &mut Reader, settings: &Settings, id: &str) -> Result<Option<Self>> {
        let Some((refund, book)) = db.one::<(Refund, RefundBook)>(Listing::Refunds, id).await? else { return Ok(None) };
        let Some(order) = db.one::<(Order, OrderBook)>(Listing::Orders, book.order_id(&refund)).await? else {
            return Ok(None);
        };
        let named = [order.1.paying_address(), order.0.payer, order.0.refund_to, refund.destination];
        let mut parties = KnownParties::of(db, settings, Vec::from_iter(named.into_iter().flatten())).await?;
        parties
            .load_nominations(db, &[Nominator::Order(order.0.id.clone()), Nominator::Refund(refund.id.clone())])
            .await?;
        Ok(Some(Self { refund, book, order, parties }))
    }

    fn trust(&self) -> Trust<'_> {
        Trust::of(&self.parties, (&self.order.0, &self.order.1), Some(&self.refund))
    }

    /// The address that the records name, before any that a wallet has signed for.
    fn recorded_destination(&self) -> Option<Address> {
        let (order, book) = &self.order;
        self.refund.destination.or(order.refund_to).or(book.paying_address()).or(order.payer)
    }

    /// A signature says nothing unless its wallet is known to be the payer's.
    pub fn signers(&self) -> Vec<Address> {
        let trust = self.trust();
        let named = self.book.owed_to.filter(|&to| Some(to) != trust.payer && trust.allows(to));
        trust.payer.into_iter().chain(named).collect()
    }

    fn state(&self) -> RefundState {
        match self.book.status {
            RefundStatus::Requested => RefundState::Requested,
            status if status.is_void() || status == RefundStatus::WrittenOff => RefundState::Closed,
            RefundStatus::Settled | RefundStatus::AtRisk | RefundStatus::Confirming => RefundState::Sent,
            _ if self.book.reserved => RefundState::BeingPaid,
            RefundStatus::Stranded => RefundState::Stranded,
            _ => RefundState::Owed,
        }
    }

    /// Money at a wallet that looks abandoned counts as found once that wallet signs.
    pub fn can_answer(&self) -> bool {
        self.refund.channel == Channel::Transfer
            && (self.book.status == RefundStatus::AtRisk
                || !matches!(self.state(), RefundState::Sent | RefundState::Closed))
    }

    /// Refuses an address that would lose the money whoever names it.
    fn vet_address(&self, field: &'static str, address: Address, network: &Network) -> Result<(), FieldError> {
        let cause = match address {
            _ if address.is_burn() => "is an address that nobody holds",
            _ if network.tokens.iter().any(|&(_, token)| token == address) => {
                "is the token's own address, where money is lost"
            }
            _ if address == self.order.0.payee => "is the seller's address",
            _ => return Ok(()),
        };
        Err(FieldError::new(field, cause))
    }

    /// `is_stale` is of the address that the wallet names.
    pub fn vet_answer(
        &self,
        (wallet, named): (Address, Address),
        is_stale: bool,
        network: &Network,
    ) -> Result<(), FieldError> {
        self.vet_address("refund_to", named, network)?;
        let field = if wallet == named { "wallet" } else { "refund_to" };
        match is_stale {
            true => Err(FieldError::new(field, "is on record as no longer in use; sign for another address")),
            false => Ok(()),
        }
    }

    pub fn view(&self) -> PayerView {
        let mut transactions = Vec::from_iter(self.book.matches.iter().map(|part| part.tx_hash));
        transactions.dedup();
        let in_payout = self.refund.payout.as_ref().map(|share| share.destination);
        let named = self.book.owed_to.filter(|&to| self.trust().allows(to));
        // Nothing will be sent to a wallet that is on record as stale.
        let named = named.filter(|&to| !transactions.is_empty() || !self.parties.is_stale(to, crate::clock::now()));
        PayerView {
            amount: self.refund.amount,
            asset: self.book.asset,
            state: self.state(),
            transactions,
            destination: named.or(in_payout),
            wallets: self.signers(),
            can_answer: self.can_answer(),
            can_confirm: self.signers().into_iter().any(|wallet| !self.parties.is_stale(wallet, crate::clock::now())),
            requested_address: self.refund.open_address_request().map(|asked| asked.address),
        }
    }
}
