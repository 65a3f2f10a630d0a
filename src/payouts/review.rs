//! Compares a payout with what the books and the chain now say.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Alert, Match, Refund, RefundBook, Rule, Timestamp, TransferId, money};
use settlewatch_core::matching::check::{CheckVerdict, Reason};

use super::draft::{judge, reason, request_for};
use super::outflows::{Outflow, outflows};
use super::{LineStatus, Payout, PayoutLine, alerts};
use crate::checks::{Dossier, Freshness, Terms};
use crate::engine::State;
use crate::store::Reader;

/// These say only that something has yet to be read, which is no change in the refund.
const PASSING_REASONS: [&str; 3] = ["history_incomplete", "wallet_unknown", "payment_not_final"];

/// What the books hold of a payout.
pub struct Progress {
    /// By id, the refunds that are still the payout's.
    pub(super) members: HashMap<String, (Refund, RefundBook)>,
    pub(super) outflows: Vec<Outflow>,
    /// The transfers that have paid its lines.
    pub(super) own: HashSet<TransferId>,
    /// By part, when a line was last sent.
    pub(super) last_sent: HashMap<usize, Timestamp>,
}

pub struct Review {
    pub payout: Payout,
    /// `None` while a transfer may have gone through a contract unseen.
    pub alerts: Option<Vec<Alert>>,
    /// Nothing but a new transfer from its wallet, or a reorg, can change it.
    pub is_at_rest: bool,
}

/// The matches by which a refund has had its share.
fn shares_sent((refund, book): &(Refund, RefundBook)) -> impl Iterator<Item = &Match> {
    book.matches.iter().filter(move |part| {
        matches!(part.rule, Rule::Payout | Rule::TxHash | Rule::Manual | Rule::Misdirected)
            && refund.payout.as_ref().is_some_and(|share| part.to == share.destination && part.timestamp >= share.since)
            && !book.reserved
    })
}

/// Marks the lines whose money has gone, and unmarks those that a reorg has taken back.
pub async fn find_sent_lines(state: &State, db: &mut Reader, payout: &mut Payout) -> Result<Progress> {
    let stored = db.refunds_named(&payout.refund_ids()).await?.into_iter();
    let is_member =
        |(refund, _): &(Refund, _)| refund.payout.as_ref().is_some_and(|share| share.id == payout.summary.id);
    let members = stored.filter_map(|(_, one)| Some((one.record, one.book?))).filter(is_member);
    let members = HashMap::from_iter(members.map(|member| (member.0.id.clone(), member)));
    let outflows = outflows(state, db, payout).await?;
    let (mut own, mut last_sent) = (HashSet::default(), HashMap::<usize, Timestamp>::default());

    let (asset, is_cancelled) = (payout.summary.asset, payout.summary.cancelled.is_some());
    for line in &mut payout.contents.lines {
        let owed = line.refund_ids.iter().filter_map(|id| members.get(id)).filter(|(refund, _)| refund.is_owed());
        let is_sent = owed.clone().all(|(_, book)| !book.reserved);
        let mut sent = Vec::from_iter(
            owed.flat_map(shares_sent).map(|part| (part.timestamp, part.transfer_id, part.tx_hash, part.is_final)),
        );
        // Where no refund is left to take the money, only its transfer shows that it went.
        if is_sent && sent.is_empty() && !is_cancelled {
            let is_its = |one: &&Outflow| {
                (one.transfer.to, one.transfer.amount, one.transfer.asset) == (line.destination, line.amount, asset)
            };
            let found = outflows.iter().find(is_its);
            sent.extend(found.map(|one| (one.transfer.timestamp, one.transfer.id, one.transfer.tx_hash, one.is_final)));
        }
        own.extend(sent.iter().map(|&(_, id, ..)| id));
        let last = sent.iter().max().filter(|_| is_sent);
        line.tx_hash = last.map(|&(_, _, tx_hash, _)| tx_hash);
        line.status = match last {
            Some(_) if sent.iter().all(|&(.., is_final)| is_final) => LineStatus::Paid,
            Some(_) => LineStatus::Confirming,
            None if is_cancelled => LineStatus::Cancelled,
            None if line.reasons.is_empty() => LineStatus::Open,
            None => LineStatus::Outdated,
        };
        if let Some(&(at, ..)) = last {
            last_sent.entry(line.part).and_modify(|known| *known = at.max(*known)).or_insert(at);
            line.reasons.clear();
        }
    }
    payout.sum_up();
    Ok(Progress { members, outflows, own, last_sent })
}

/// Runs the check again for each unsent line.
async fn find_outdated_lines(state: &State, db: &mut Reader, payout: &mut Payout, progress: &Progress) -> Result<()> {
    let is_waiting = |line: &PayoutLine| matches!(line.status, LineStatus::Open | LineStatus::Outdated);
    let members = |line: &PayoutLine| Vec::from_iter(line.refund_ids.iter().filter_map(|id| progress.members.get(id)));
    let waiting = payout.contents.lines.iter().filter(|line| is_waiting(line)).flat_map(members);
    let requests = Vec::from_iter(waiting.map(|(refund, book)| request_for(refund, book)));
    if requests.is_empty() {
        return Ok(());
    }
    let (dossier, sender) = (Dossier::load(state, db, &requests).await?, (payout.summary.from, payout.summary.asset));
    for line in payout.contents.lines.iter_mut().filter(|line| is_waiting(line)) {
        let terms = Terms { freshness: &Freshness::Current, batch_total: Some(line.amount), is_for_its_payout: true };
        let mut reasons: Vec<Reason> = Vec::new();
        for (refund, book) in members(line) {
            let mut answer = judge((state, &dossier), sender, &request_for(refund, book), terms)?;
            answer.reasons.retain(|one| !PASSING_REASONS.contains(&&*one.code));
            let share = refund.payout.as_ref().map(|share| share.amount);
            if answer.reasons.is_empty() && (answer.destination, Some(answer.amount)) != (Some(line.destination), share)
            {
                let to = answer.destination.map(|address| format!(" at {address}")).unwrap_or_default();
                let message = format!("Refund {} is now owed {}{to}.", refund.id, money(answer.amount, answer.asset));
                answer.reasons.push(reason(CheckVerdict::Stop, "refund_changed", message));
            }
            answer.reasons.retain(|one| reasons.iter().all(|known| known.code != one.code));
            reasons.extend(answer.reasons);
        }
        line.status = if reasons.is_empty() { LineStatus::Open } else { LineStatus::Outdated };
        line.reasons = reasons;
    }
    Ok(())
}

pub async fn review(state: &State, db: &mut Reader, mut payout: Payout) -> Result<Review> {
    let progress = find_sent_lines(state, db, &mut payout).await?;
    if state.may_hide_a_refund() {
        return Ok(Review { payout, alerts: None, is_at_rest: false });
    }
    find_outdated_lines(state, db, &mut payout, &progress).await?;
    let alerts = alerts::of(state, db, &payout, &progress).await?;
    let is_final = progress.outflows.iter().all(|outflow| outflow.is_final);
    Ok(Review {
        is_at_rest: payout.summary.closed_at.is_some() && is_final && alerts.is_empty(),
        alerts: Some(alerts),
        payout,
    })
}
