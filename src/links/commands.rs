//! Making and revoking links, and what payers say through them.

use anyhow::Result;
use serde_json::json;
use settlewatch_core::domain::{Address, Confirmation, Purpose, Refund, RequestedAddress, Side};

use super::LinkedRefund;
use super::message::Answer;
use crate::engine::commands::nominations::AcceptProof;
use crate::engine::commands::records::{self, amend_refund};
use crate::engine::{Change, Command, Refusal};
use crate::store::payer_links::PayerLink;

const MAX_LINKS_OF_A_REFUND: usize = 10;
/// Each answer is kept for good.
const MAX_ANSWERS: usize = 20;

async fn linked(change: &mut Change<'_>, id: &str) -> Result<LinkedRefund> {
    let (state, db) = change.state_and_db().await?;
    Ok(LinkedRefund::load(db, &state.settings, id).await?.ok_or(Refusal::NotFound)?)
}

async fn amend(change: &mut Change<'_>, amended: Refund) -> Result<()> {
    let stored = records::refund(change, &amended.id).await?.ok_or(Refusal::NotFound)?;
    amend_refund(change, stored, amended).await
}

pub struct CreateLink(pub PayerLink);

impl Command for CreateLink {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let (link, now) = (&self.0, crate::clock::now());
        if linked(change, &link.refund_id).await?.order.0.side == Side::Purchase {
            return Err(Refusal::conflict("id", "names a refund that is owed to us, so there is no payer to ask"));
        }
        let others = change.db().await?.payer_links_of(&link.refund_id).await?;
        if others.iter().filter(|other| other.expires_at > now).count() >= MAX_LINKS_OF_A_REFUND {
            let cause =
                format!("names a refund that has the limit of {MAX_LINKS_OF_A_REFUND} links; revoke them first");
            return Err(Refusal::conflict("id", cause));
        }
        let expired = change.db().await?.expired_payer_links(now).await?;
        expired.iter().for_each(|old| change.writes().remove_payer_link(old));
        change.writes().payer_link(link);
        change.writes().event(
            "link.created",
            &link.refund_id,
            &json!({"refund_id": link.refund_id, "expires_at": link.expires_at}),
        );
        Ok(())
    }
}

/// Ends every link of the refund of this id. Gives how many were in force.
pub struct RevokeLinks(pub String);

impl Command for RevokeLinks {
    type Output = usize;

    async fn run(&self, change: &mut Change<'_>) -> Result<usize> {
        records::refund(change, &self.0).await?.ok_or(Refusal::NotFound)?;
        let mut links = change.db().await?.payer_links_of(&self.0).await?;
        links.retain(|link| link.expires_at > crate::clock::now());
        if !links.is_empty() {
            links.iter().for_each(|link| change.writes().remove_payer_link(link));
            change.writes().event("link.revoked", &self.0, &json!({"refund_id": self.0, "revoked": links.len()}));
        }
        Ok(links.len())
    }
}

/// The link of this digest and its refund, if they take one more answer.
async fn answerable(change: &mut Change<'_>, digest: &str) -> Result<(PayerLink, LinkedRefund)> {
    let link = change.db().await?.payer_link(digest, crate::clock::now()).await?.ok_or(Refusal::NotFound)?;
    let linked = linked(change, &link.refund_id).await?;
    if !linked.can_answer() {
        return Err(Refusal::conflict("link", "takes no answer now, since its refund has been sent or closed"));
    }
    if link.answers >= MAX_ANSWERS {
        return Err(Refusal::conflict(
            "link",
            format!("has taken the limit of {MAX_ANSWERS} answers; ask for a new one"),
        ));
    }
    Ok((PayerLink { answers: link.answers + 1, ..link }, linked))
}

/// The signature must have been checked.
pub struct AcceptAnswer {
    pub digest: String,
    pub answer: Answer,
    pub proof: Confirmation,
}

impl Command for AcceptAnswer {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let ((link, before), Answer { wallet, refund_to: address, .. }) =
            (answerable(change, &self.digest).await?, self.answer);
        if !before.signers().contains(&wallet) {
            return Err(Refusal::invalid("wallet", "is not the wallet that paid"));
        }
        let (now, network) = (change.state.present(), change.state.settings.config.chain.network);
        let is_stale = change.parties([address]).await?.is_stale(address, now);
        before.vet_answer((wallet, address), is_stale, network).map_err(|error| Refusal::Invalid(0, error))?;
        AcceptProof { wallet, purpose: Purpose::RefundTo, address, proof: self.proof.clone() }.run(change).await?;
        change.writes().payer_link(&link);

        // The signature moves what is owed to its wallet. This refund may be owed to another address of the payer's.
        let parties = change.parties(before.recorded_destination()).await?;
        let owed_to = before.recorded_destination().map(|named| parties.refund_address(named).unwrap_or(named));
        let is_moved = owed_to != Some(address) && before.book.matches.is_empty();
        let destination = if is_moved { Some(address) } else { before.refund.destination };
        // Whoever can sign has not lost the key.
        amend(change, Refund { destination, requested_address: None, ..before.refund }).await
    }
}

/// A payer says that the key is lost. It changes no destination.
pub struct RequestAddress {
    pub digest: String,
    pub address: Address,
    pub note: Option<String>,
}

impl Command for RequestAddress {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let ((link, linked), address) = (answerable(change, &self.digest).await?, self.address);
        linked
            .vet_address("address", address, change.state.settings.config.chain.network)
            .map_err(|error| Refusal::Invalid(0, error))?;
        if linked.signers().contains(&address) {
            return Err(Refusal::invalid("address", "is the wallet whose key is lost; name another"));
        }
        if linked
            .refund
            .requested_address
            .as_ref()
            .is_some_and(|asked| (asked.address, &asked.note) == (address, &self.note))
        {
            return Ok(());
        }
        change.writes().payer_link(&link);
        let asked =
            RequestedAddress { address, note: self.note.clone(), requested_at: crate::clock::now(), approved_by: None };
        amend(change, Refund { requested_address: Some(asked.into()), ..linked.refund }).await
    }
}

/// Turns down what was asked for the refund of this id.
pub struct DenyAddress(pub String);

impl Command for DenyAddress {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let stored = records::refund(change, &self.0).await?.ok_or(Refusal::NotFound)?;
        let denied = Refund { requested_address: None, ..stored.1.record.clone() };
        amend_refund(change, stored, denied).await
    }
}
