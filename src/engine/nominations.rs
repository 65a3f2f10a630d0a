//! New addresses for refunds: who named each and when, and its proof or approval.

use settlewatch_core::domain::{
    Address, Confirmation, FieldError, Nomination, Nominator, Purpose, Wallet, WalletStatus,
};

use super::links::{Fact, Key};
use super::{Refusal, State};

/// A wallet can sign without end, and each proof is kept.
const MAX_NOMINATIONS_OF_A_WALLET: usize = 100;

impl State {
    /// Naming an address again keeps its first date, and any confirmation.
    pub(super) fn nominate(&mut self, of: Nominator, purpose: Purpose, address: Option<Address>) {
        let Some(address) = address else { return };
        if !self.parties.nominations.of(&of).iter().any(|old| (old.address, old.purpose) == (address, purpose)) {
            let (named_at, named_by) = (self.present(), self.caller.clone());
            self.record_nomination(
                "address.named",
                Nomination { of, purpose, address, named_at, named_by, confirmed: None },
            );
        }
    }

    fn record_nomination(&mut self, event: &str, nomination: Nomination) {
        self.writes.nomination(event, &nomination);
        match &nomination.of {
            Nominator::Wallet(wallet) => {
                self.file_wallet(*wallet);
                self.add_succession(*wallet, nomination.address);
                // Its predecessors' refunds may go to that address too.
                self.archive
                    .turn
                    .stirred
                    .extend(self.graph.reach(Key::party(*wallet), |node| node.predecessors().iter()));
                self.observe_in_place_of(*wallet, nomination.address);
            }
            Nominator::Order(id) => {
                self.mark_dirty(Key::order(id));
                let payer = self.stock.orders.get(id).and_then(|order| order.book.as_ref()?.paying_address());
                payer.inspect(|&payer| self.observe_in_place_of(payer, nomination.address));
            }
            Nominator::Refund(id) => self.dirty.extend(self.stock.refunds.seq_of(id).map(Fact::Refund)),
        }
        self.parties.nominations.insert(nomination);
    }

    /// Records what a wallet has signed for. The signature must have been checked.
    pub fn accept_proof(
        &mut self,
        wallet: Address,
        purpose: Purpose,
        address: Address,
        proof: Confirmation,
    ) -> Result<Nomination, Refusal> {
        self.recall_wallets([wallet]);
        let of = Nominator::Wallet(wallet);
        if proof.nonce.is_some_and(|nonce| self.parties.nominations.has_used(&of, nonce)) {
            return Err(Refusal::Conflict(
                0,
                FieldError::new("nonce", "has been used by this wallet before; have a new message signed"),
            ));
        }
        if self.parties.nominations.of(&of).len() >= MAX_NOMINATIONS_OF_A_WALLET {
            let cause =
                format!("is one more than the limit of {MAX_NOMINATIONS_OF_A_WALLET} addresses that a wallet may name");
            return Err(Refusal::Invalid(0, FieldError::new(purpose.name(), cause)));
        }
        let (named_at, named_by) = (self.present(), self.caller.clone());
        let nomination = Nomination { of, purpose, address, named_at, named_by, confirmed: Some(proof) };
        self.record_nomination("address.proved", nomination.clone());
        if purpose == Purpose::Successor {
            let mut record = self.parties.wallet(wallet).cloned().unwrap_or_else(|| Wallet::bare(wallet));
            if record.status == WalletStatus::Active {
                (record.status, record.effective_at) = (WalletStatus::Rotated, None);
            }
            self.set_wallets(vec![Wallet { successor: Some(address), ..record }], named_at);
        }
        Ok(nomination)
    }

    pub fn approve(&mut self, of: &Nominator, address: Address, approval: Confirmation) -> Result<Nomination, Refusal> {
        match of {
            Nominator::Wallet(wallet) => self.recall_wallets([*wallet]),
            Nominator::Order(id) => _ = self.recall_order(id),
            Nominator::Refund(id) => _ = self.recall_refund(id),
        }
        let refuse = |cause: &str| Err(Refusal::Invalid(0, FieldError::new("address", cause)));
        match self.parties.nominations.find(of, address).cloned() {
            None => refuse(
                "has not been named by that record; record it as a successor, a refund_to or a refund's destination first",
            ),
            Some(nomination) if nomination.confirmed.is_some() => Ok(nomination),
            Some(nomination) if nomination.named_by == approval.key => {
                refuse("was named by this key, so another must approve it")
            }
            Some(nomination) => {
                let approved = Nomination { confirmed: Some(approval), ..nomination };
                self.record_nomination("address.approved", approved.clone());
                Ok(approved)
            }
        }
    }
}
