//! New addresses for refunds: who named each and when, and its proof or approval.

use anyhow::Result;
use settlewatch_core::domain::{
    Address, Confirmation, Nomination, Nominator, Purpose, Refund, RequestedAddress, Wallet, WalletStatus,
};
use settlewatch_core::matching::successors;

use super::records::{self, StoredRefund, amend_refund};
use super::wallets::{SetWallets, family_changed};
use crate::engine::{Change, Command, Refusal, observed};
use crate::store::Stored;
use crate::store::index::Fact;

/// A wallet can sign without end, and each proof is kept.
const MAX_NOMINATIONS_OF_A_WALLET: usize = 100;

/// A record, why it names an address, and that address.
pub struct Named(pub Nominator, pub Purpose, pub Address);

fn nomination(change: &Change<'_>, Named(of, purpose, address): Named) -> Nomination {
    Nomination {
        of,
        purpose,
        address,
        named_at: change.state.present(),
        named_by: change.actor.clone(),
        confirmed: None,
    }
}

/// Naming an address again keeps its first date, and any confirmation. The caller has the record matched again.
pub async fn nominate(change: &mut Change<'_>, mut named: Vec<Named>) -> Result<()> {
    change.load_nominations(&Vec::from_iter(named.iter().map(|named| named.0.clone()))).await?;
    let known = &change.known_parties().nominations;
    named.retain(|Named(of, purpose, address)| {
        known.of(of).iter().all(|old| (old.address, old.purpose) != (*address, *purpose))
    });
    let new = named.into_iter().map(|named| nomination(change, named)).collect();
    record(change, "address.named", new).await
}

async fn record(change: &mut Change<'_>, event: &str, nominations: Vec<Nomination>) -> Result<()> {
    let (mut kin, mut replaced) = (Vec::new(), Vec::new());
    for nomination in &nominations {
        match &nomination.of {
            &Nominator::Wallet(wallet) => kin.push((wallet, nomination.address)),
            Nominator::Order(id) => {
                let book = change.group.orders.get(id).and_then(|(_, order)| order.book.as_ref());
                replaced.extend(book.and_then(|book| book.paying_address()).map(|payer| (payer, nomination.address)));
            }
            Nominator::Refund(_) => {}
        }
    }
    // Both families must be known before they are joined.
    change.parties(kin.iter().flat_map(|&(wallet, named)| [wallet, named])).await?;
    for nomination in nominations {
        change.writes().nomination(event, &nomination);
        change.parties([]).await?.nominations.insert(nomination);
    }
    if !(kin.is_empty() && replaced.is_empty()) {
        change.db().await?.add_kin(&kin).await?;
        observed::observe_in_place(change, &[kin, replaced].concat()).await?;
    }
    Ok(())
}

/// Records what a wallet has signed for. The signature must have been checked.
pub struct AcceptProof {
    pub wallet: Address,
    pub purpose: Purpose,
    pub address: Address,
    pub proof: Confirmation,
}

impl Command for AcceptProof {
    type Output = Nomination;

    async fn run(&self, change: &mut Change<'_>) -> Result<Nomination> {
        let (&Self { wallet, purpose, address, ref proof }, of) = (self, Nominator::Wallet(self.wallet));
        let parties = change.parties([wallet]).await?;
        if proof.nonce.is_some_and(|nonce| parties.nominations.has_used(&of, nonce)) {
            return Err(Refusal::conflict("nonce", "has been used by this wallet before; have a new message signed"));
        }
        if parties.nominations.of(&of).len() >= MAX_NOMINATIONS_OF_A_WALLET {
            let cause =
                format!("is one more than the limit of {MAX_NOMINATIONS_OF_A_WALLET} addresses that a wallet may name");
            return Err(Refusal::invalid(purpose.name(), cause));
        }
        let mut rotated = parties.wallet(wallet).cloned().unwrap_or_else(|| Wallet::bare(wallet));
        let proved = Nomination { confirmed: Some(proof.clone()), ..nomination(change, Named(of, purpose, address)) };
        record(change, "address.proved", vec![proved.clone()]).await?;
        family_changed(change, &[wallet]).await?;
        if purpose == Purpose::Successor {
            if rotated.status == WalletStatus::Active {
                (rotated.status, rotated.effective_at) = (WalletStatus::Rotated, None);
            }
            SetWallets { wallets: vec![Wallet { successor: Some(address), ..rotated }], now: proved.named_at }
                .run(change)
                .await?;
        }
        Ok(proved)
    }
}

async fn warn_of_lookalike(change: &mut Change<'_>, of: &Nominator, named: Address) -> Result<()> {
    let order_id = match of {
        Nominator::Wallet(wallet) => {
            successors::lookalike(named, *wallet).into_iter().for_each(|one| change.warn(one));
            return Ok(());
        }
        Nominator::Order(id) => Some(id.clone()),
        Nominator::Refund(id) => records::refund(change, id).await?.map(|(_, refund)| refund.record.order_id),
    };
    if let Some((_, Stored { record, book, .. })) = records::order(change, &order_id.unwrap_or_default()).await? {
        let known = [book.and_then(|book| book.paying_address()).or(record.payer), record.refund_to];
        known.into_iter().filter_map(|known| successors::lookalike(named, known?)).for_each(|one| change.warn(one));
    }
    Ok(())
}

/// Two operators have accepted that this wallet's key is lost, so no other refund may go there either.
async fn retire(change: &mut Change<'_>, address: Address) -> Result<()> {
    let wallet = change.parties([address]).await?.wallet(address).cloned().unwrap_or_else(|| Wallet::bare(address));
    if wallet.status == WalletStatus::Active {
        let wallets = vec![Wallet { status: WalletStatus::Retired, effective_at: None, ..wallet }];
        SetWallets { wallets, now: change.state.present() }.run(change).await?;
    }
    Ok(())
}

/// A second key vouches for an address that a record has named.
pub struct Approve {
    pub of: Nominator,
    pub address: Address,
    pub approval: Confirmation,
}

impl Approve {
    /// Nobody whom we know has named an address that a payer asks for, so the first operator to approve it counts as
    /// having named it, and only the second makes it the destination.
    async fn approve_request(
        &self,
        change: &mut Change<'_>,
        asked: RequestedAddress,
        stored: StoredRefund,
    ) -> Result<Nomination> {
        warn_of_lookalike(change, &self.of, self.address).await?;
        let named = nomination(change, Named(self.of.clone(), Purpose::Destination, self.address));
        let refund = stored.1.record.clone();
        let Some(first) = asked.approved_by.clone() else {
            let asked = RequestedAddress { approved_by: self.approval.key.clone(), ..asked };
            return amend_refund(change, stored, Refund { requested_address: Some(asked.into()), ..refund })
                .await
                .map(|()| named);
        };
        if Some(&first) == self.approval.key.as_ref() {
            return Err(Refusal::invalid("address", "was approved by this key, so another must approve it too"));
        }
        let approved = Nomination { named_by: Some(first), confirmed: Some(self.approval.clone()), ..named };
        record(change, "address.approved", vec![approved.clone()]).await?;
        let lost = stored.1.book.as_ref().and_then(|book| book.owed_to).filter(|&old| old != self.address);
        let moved = Refund { destination: Some(self.address), requested_address: None, ..refund };
        amend_refund(change, stored, moved).await?;
        if let Some(lost) = lost {
            retire(change, lost).await?;
        }
        Ok(approved)
    }
}

impl Command for Approve {
    type Output = Nomination;

    async fn run(&self, change: &mut Change<'_>) -> Result<Nomination> {
        change.load_nominations(std::slice::from_ref(&self.of)).await?;
        if let Nominator::Refund(id) = &self.of
            && let Some(stored) = records::refund(change, id).await?
            && let Some(asked) = stored.1.record.open_address_request().filter(|asked| asked.address == self.address)
        {
            return self.approve_request(change, asked.clone(), stored).await;
        }
        let named = match change.known_parties().nominations.find(&self.of, self.address).cloned() {
            None => {
                let cause = "has not been named by that record; record it as a successor, a refund_to or a refund's destination first";
                return Err(Refusal::invalid("address", cause));
            }
            Some(named) if named.confirmed.is_some() => return Ok(named),
            Some(named) if named.named_by == self.approval.key => {
                return Err(Refusal::invalid("address", "was named by this key, so another must approve it"));
            }
            Some(named) => named,
        };
        warn_of_lookalike(change, &self.of, self.address).await?;
        match &self.of {
            &Nominator::Wallet(wallet) => _ = family_changed(change, &[wallet]).await?,
            Nominator::Order(id) => {
                let (seq, order) = records::order(change, id).await?.ok_or(Refusal::NotFound)?;
                change.group.put_order(seq, order);
                change.edit(Fact::Order(seq), false);
            }
            Nominator::Refund(id) => {
                let (seq, _) = records::refund(change, id).await?.ok_or(Refusal::NotFound)?;
                change.rematch([Fact::Refund(seq)]);
            }
        }
        let approved = Nomination { confirmed: Some(self.approval.clone()), ..named };
        record(change, "address.approved", vec![approved.clone()]).await.map(|()| approved)
    }
}
