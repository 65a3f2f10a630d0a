//! What a person decides about money that the rules left open: whose it is, what it was for, or that it is lost.

use anyhow::Result;
use settlewatch_core::domain::{
    Action, AlertKind, ClassRule, Classification, Decision, Handling, History, RefundStatus, Rule, Subject, Timestamp,
    TransferId, WriteOff, WriteOffRequest, WrittenOff, quote,
};
use settlewatch_core::matching::reach::{Role, Topic};

use super::records;
use crate::engine::{Change, Command, Refusal};
use crate::store::index::Fact;
use crate::store::{Allocation, Ruling};

const NO_TRANSFER: &str = "names no transfer on record";

pub struct Decide(pub Decision);

impl Command for Decide {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let decision = &self.0;
        let found = change.db().await?.transfers_named(&[decision.transfer_id]).await?.pop();
        let (transfer_seq, transfer) = found.ok_or_else(|| Refusal::invalid("transfer_id", NO_TRANSFER))?;
        let refund = match &decision.refund_id {
            Some(id) => records::refund(change, id).await?.map(|(_, refund)| refund.record),
            None => None,
        };
        let field = if decision.order_id.is_some() { "order_id" } else { "refund_id" };
        let unknown = || Refusal::invalid(field, "names no record");
        let order_id =
            decision.order_id.as_ref().or(refund.as_ref().map(|refund| &refund.order_id)).ok_or_else(unknown)?;
        let (order_seq, order) = records::order(change, order_id).await?.ok_or_else(unknown)?;
        let counterparty = if refund.is_some() { transfer.to } else { transfer.from };
        if decision.action == Action::Match
            && refund.as_ref().map_or(order.record.cancelled, |refund| !refund.is_owed())
        {
            return Err(Refusal::invalid(
                field,
                "names a record that is cancelled or not approved, and so is owed nothing",
            ));
        }
        if decision.action == Action::Match && counterparty == order.record.payee {
            return Err(Refusal::invalid(
                "transfer_id",
                "goes the wrong way: a payment reaches the order's payee, and a refund does not",
            ));
        }
        if decision.amount.is_some_and(|amount| amount > transfer.amount) {
            return Err(Refusal::invalid("amount", format!("is more than the transfer's {}", transfer.amount)));
        }
        let ruling =
            Ruling { tx_hash: transfer.tx_hash, counterparty, order_id: order_id.clone(), decision: decision.clone() };
        let seq = change.writes().ruling(&ruling);
        change.group.put_ruling(seq, ruling);
        change.edit(Fact::Ruling(seq), true);
        change.group.put_order(order_seq, order);
        change.group.put_transfer(transfer_seq, transfer);
        [Fact::Order(order_seq), Fact::Transfer(transfer_seq)].into_iter().for_each(|fact| change.edit(fact, false));
        Ok(())
    }
}

/// As [`Decide`], but refused if the transfer is then too small for every record that people have matched it to.
pub struct DecideAlone(pub Decision);

impl Command for DecideAlone {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let decision = &self.0;
        let mut holders = matched_by_hand(change, decision.transfer_id).await?;
        Decide(decision.clone()).run(change).await?;
        let Some(earlier) = holders.first().cloned().filter(|_| decision.action == Action::Match) else {
            return Ok(());
        };
        change.match_changes().await?;
        holders.extend(decision.refund_id.iter().map(|id| format!("refund {}", quote(id))));
        holders.extend(decision.order_id.iter().map(|id| format!("order {}", quote(id))));
        let now = matched_by_hand(change, decision.transfer_id).await?;
        if holders.iter().all(|holder| now.contains(holder)) {
            return Ok(());
        }
        let cause = format!("has been matched by hand to {earlier}, and is not enough for both; undo that match first");
        Err(Refusal::conflict("transfer_id", cause))
    }
}

/// The records that a decision has given some of the transfer, in words.
async fn matched_by_hand(change: &mut Change<'_>, id: TransferId) -> Result<Vec<String>> {
    let db = change.db().await?;
    let found = db.transfers_named(&[id]).await?.into_iter().map(|(_, transfer)| transfer).collect();
    let parts = db.transfer_facts(found).await?.transfers.into_iter().flat_map(|(_, parts)| parts);
    let name = |part: Allocation| match part.refund_id {
        Some(id) => format!("refund {}", quote(&id)),
        None => format!("order {}", quote(&part.order_id)),
    };
    Ok(parts.filter(|part| part.rule == Rule::Manual).map(name).collect())
}

/// Says what a transfer, or all those with a counterparty, were for.
pub struct Classify(pub ClassRule, pub Handling);

impl Command for Classify {
    type Output = Classification;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<Classification> {
        let Self(rule, made) = self;
        if let Some(id) = rule.transfer_id {
            let db = change.db().await?;
            if db.transfers_named(&[id]).await?.is_empty() {
                return Err(Refusal::invalid("transfer_id", NO_TRANSFER));
            }
            if db
                .alerts_of(&[Subject::Transfer(id)])
                .await?
                .iter()
                .any(|(.., view)| view.alert.kind == AlertKind::AmbiguousMatch)
            {
                return Err(Refusal::conflict(
                    "transfer_id",
                    "may belong to a record; match it, or forbid its candidates first",
                ));
            }
        }
        let parties = change.parties(rule.counterparty).await?;
        if rule.counterparty.is_some_and(|address| parties.is_ours(address)) {
            return Err(Refusal::invalid(
                "counterparty",
                "is an address of ours; give the other side of the transfers",
            ));
        }
        change.state.last_classification += 1;
        let seq = change.state.last_classification;
        store_classification(
            change,
            seq,
            Classification { id: format!("cl_{seq}"), rule: rule.clone(), made: made.clone(), undone: None },
        )
        .await
    }
}

/// Takes back the classification of this id. Doing that again changes nothing.
pub struct UndoClassification(pub String, pub Handling);

impl Command for UndoClassification {
    type Output = Classification;

    async fn run(&self, change: &mut Change<'_>) -> Result<Classification> {
        match change.db().await?.classification(&self.0).await?.ok_or(Refusal::NotFound)? {
            (_, made) if made.undone.is_some() => Ok(made),
            (seq, made) => {
                store_classification(change, seq, Classification { undone: Some(self.1.clone()), ..made }).await
            }
        }
    }
}

async fn store_classification(change: &mut Change<'_>, seq: u64, made: Classification) -> Result<Classification> {
    change.writes().classification(seq, &made);
    let transfers = change.db().await?.transfers_named(made.rule.transfer_id.as_slice()).await?;
    change.rematch(transfers.into_iter().map(|(seq, _)| Fact::Transfer(seq)));
    let topics =
        made.rule.counterparty.into_iter().flat_map(|other| [Topic::Arrivals(other), Topic::Departures(other)]);
    change.rematch_topics(topics.map(|topic| topic.key(Role::Member)).collect()).await.map(|()| made)
}

/// Writes off all that is open of a refund or a loss at this time.
pub struct WriteMoneyOff(pub WriteOffRequest, pub Timestamp);

impl Command for WriteMoneyOff {
    type Output = WriteOff;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<WriteOff> {
        let WriteOffRequest { what, refund_id, order_id, who, approver, why } = self.0.clone();
        let field = if refund_id.is_some() { "refund_id" } else { "order_id" };
        let (unknown, conflict) =
            (|| Refusal::invalid(field, "names no record"), |cause| Err(Refusal::conflict(field, cause)));
        let refund = match &refund_id {
            Some(id) => Some(
                records::refund(change, id)
                    .await?
                    .and_then(|(_, one)| Some((one.record, one.book?)))
                    .ok_or_else(unknown)?,
            ),
            None => None,
        };
        let order_id = refund.as_ref().map(|(refund, _)| refund.order_id.clone()).or(order_id).ok_or_else(unknown)?;
        let order = records::order(change, &order_id).await?.and_then(|(_, one)| Some((one.record, one.book?)));
        let (order, book) = order.ok_or_else(unknown)?;
        let (amount, history, parts) = match (&refund, what) {
            (Some((_, book)), WrittenOff::Refund) if book.status == RefundStatus::Confirming => {
                return conflict("has a transfer that is not final yet; wait for it");
            }
            (Some((refund, book)), WrittenOff::Refund) => (book.outstanding(refund.amount), book.history, &[][..]),
            (Some((_, book)), WrittenOff::Loss) => (book.loss - book.loss_written_off, book.history, &book.matches[..]),
            (None, _) => (book.undeclared_loss - book.loss_written_off, book.history, &book.undeclared_refunds[..]),
        };
        if history == History::Scanning {
            return conflict("its history is still being read, so the amount is not known yet");
        }
        if amount.is_zero() {
            return conflict(match what {
                WrittenOff::Refund => "is owed nothing that could be written off",
                WrittenOff::Loss => "has no loss that is not written off already",
            });
        }
        change.state.last_write_off += 1;
        let (seq, key, at, asset) = (change.state.last_write_off, change.actor.clone(), self.1, order.asset);
        let transfer_ids =
            parts.iter().filter(|part| part.is_final && part.is_lost()).map(|part| part.transfer_id).collect();
        let id = format!("wo_{seq}");
        let made = WriteOff {
            id,
            what,
            order_id,
            refund_id,
            amount,
            asset,
            transfer_ids,
            at,
            who,
            key,
            approver,
            why,
            undone: None,
        };
        store_write_off(change, seq, made).await
    }
}

/// Takes back the write-off of this id. Doing that again changes nothing.
pub struct UndoWriteOff(pub String, pub Handling);

impl Command for UndoWriteOff {
    type Output = WriteOff;

    async fn run(&self, change: &mut Change<'_>) -> Result<WriteOff> {
        match change.db().await?.write_off(&self.0).await?.ok_or(Refusal::NotFound)? {
            (_, made) if made.undone.is_some() => Ok(made),
            (seq, made) => store_write_off(change, seq, WriteOff { undone: Some(self.1.clone()), ..made }).await,
        }
    }
}

async fn store_write_off(change: &mut Change<'_>, seq: u64, made: WriteOff) -> Result<WriteOff> {
    change.writes().write_off(seq, &made);
    let (order, _) = records::order(change, &made.order_id).await?.ok_or(Refusal::NotFound)?;
    change.rematch([Fact::Order(order)]);
    Ok(made)
}
