//! What is said of a payout that was changed, sent twice, sent in part, or overtaken by events.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Alert, AlertKind, Amount, Rule, Severity, Subject, Timestamp, Transfer, money};

use super::outflows::Outflow;
use super::review::Progress;
use super::{LineStatus, Payout, PayoutLine, PayoutSummary};
use crate::engine::State;
use crate::store::Reader;

fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

impl Outflow {
    /// Whether records that are not the payout's account for all of it, by rules that leave no doubt.
    fn is_anothers(&self, progress: &Progress) -> bool {
        let firm = self.parts.iter().filter(|part| {
            !matches!(part.rule, Rule::Surplus | Rule::Undeclared | Rule::Misdirected | Rule::Party)
                && part.refund_id.as_ref().is_none_or(|id| !progress.members.contains_key(id))
        });
        firm.map(|part| part.amount).sum::<Amount>() == self.transfer.amount
    }

    fn has_rule(&self, rules: &[Rule]) -> bool {
        self.parts.iter().any(|part| rules.contains(&part.rule))
    }
}

impl Payout {
    fn alert(&self, (kind, severity): (AlertKind, Severity), amount: Amount, message: String) -> Alert {
        let PayoutSummary { ref id, from, asset, .. } = self.summary;
        let alert = Alert::new(&Subject::Payout(id.clone()), kind, severity, message);
        Alert { payout_id: Some(id.clone()), address: Some(from), amount: Some(amount), asset: Some(asset), ..alert }
    }

    /// `message` is given the transfers' sum, and the last of them.
    fn alert_about(
        &self,
        kind: AlertKind,
        sent: &[&Transfer],
        message: impl FnOnce(String, &Transfer) -> String,
    ) -> Option<Alert> {
        let (last, amount) = (*sent.last()?, sent.iter().map(|one| one.amount).sum());
        let what = format!("{} in {}", money(amount, last.asset), counted(sent.len(), "transfer"));
        Some(Alert {
            transfer_id: Some(last.id),
            tx_hash: Some(last.tx_hash),
            counterparty: sent.iter().all(|one| one.to == last.to).then_some(last.to),
            occurred_at: Some(last.timestamp),
            ..self.alert((kind, Severity::Critical), amount, message(what, last))
        })
    }
}

/// The final transfers that repeat a line, and those that look like a changed one.
fn odd_transfers<'p>(payout: &Payout, progress: &'p Progress) -> (Vec<&'p Transfer>, Vec<&'p Transfer>) {
    let (lines, asset) = (&payout.contents.lines, payout.summary.asset);
    let line_to = HashMap::from_iter(lines.iter().map(|line| (line.destination, line)));
    let equal_line =
        |sent: &Transfer| line_to.get(&sent.to).filter(|line| (line.amount, asset) == (sent.amount, sent.asset));
    let own = progress.outflows.iter().map(|one| &one.transfer).filter(|sent| progress.own.contains(&sent.id));
    let executions = HashSet::from_iter(own.filter(|sent| equal_line(sent).is_some()).map(|sent| sent.tx_hash));
    let is_waiting = |line: &PayoutLine| matches!(line.status, LineStatus::Open | LineStatus::Outdated);
    let waiting_amounts = HashSet::from_iter(lines.iter().filter(|line| is_waiting(line)).map(|line| line.amount));

    let (mut repeated, mut changed) = (Vec::new(), Vec::new());
    for outflow in progress.outflows.iter().filter(|one| one.is_final && !one.needs_no_record) {
        let sent = &outflow.transfer;
        if progress.own.contains(&sent.id) || outflow.is_anothers(progress) {
            continue;
        }
        // By itself, a transfer that pays one refund exactly was sent by hand, and one to a past payer may be unrelated.
        let has_other_amount = line_to.get(&sent.to).is_some_and(|line| is_waiting(line))
            && !outflow.has_rule(&[Rule::Exact, Rule::TxHash, Rule::Manual]);
        let has_other_address = waiting_amounts.contains(&sent.amount)
            && !outflow.has_rule(&[Rule::Undeclared, Rule::Exact, Rule::TxHash, Rule::Manual]);
        match equal_line(sent) {
            Some(line) if line.is_sent() => repeated.push(sent),
            Some(_) => {}
            None if executions.contains(&sent.tx_hash) || has_other_amount || has_other_address => changed.push(sent),
            None => {}
        }
    }
    (repeated, changed)
}

/// A later payout with the same line answers for a repeat, so that one transfer raises one alert.
async fn drop_later_repeats(db: &mut Reader, payout: &Payout, repeated: &mut Vec<&Transfer>) -> Result<()> {
    if repeated.is_empty() {
        return Ok(());
    }
    for (seq, summary) in db.watched_payouts::<PayoutSummary>(crate::clock::now()).await? {
        let is_later = seq > payout.seq && (summary.from, summary.asset) == (payout.summary.from, payout.summary.asset);
        let Some(later) = (if is_later { Payout::load(db, &summary.id).await? } else { None }) else { continue };
        let lines = later.contents.lines.iter().filter(|line| line.is_sent());
        let lines = HashSet::from_iter(lines.map(|line| (line.destination, line.amount)));
        repeated
            .retain(|sent| sent.block_number <= Some(summary.after_block) || !lines.contains(&(sent.to, sent.amount)));
    }
    Ok(())
}

/// Lines of one part follow each other at once. Another part needs its own signatures, and so gets longer.
fn incomplete(state: &State, payout: &Payout, progress: &Progress) -> Option<Alert> {
    let (policy, last) = (state.policy(), *progress.last_sent.values().max()?);
    let due_at = |line: &PayoutLine| {
        progress.last_sent.get(&line.part).map_or(last + policy.refund_window, |&at| at + policy.grace)
    };
    let is_left = |line: &&PayoutLine| {
        matches!(line.status, LineStatus::Open | LineStatus::Outdated) && state.clock() >= Some(due_at(line))
    };
    let left = Vec::from_iter(payout.contents.lines.iter().filter(is_left));
    let (largest, amount) = (left.first()?, left.iter().map(|line| line.amount).sum());
    let message = format!(
        "Payout {} was sent without {}, for {}. The largest is to {}. Download its file again, which now has only what is \
         left, or cancel the payout.",
        payout.summary.id,
        counted(left.len(), "line"),
        money(amount, payout.summary.asset),
        largest.destination,
    );
    let occurred_at: Option<Timestamp> = left.iter().map(|line| due_at(line)).min();
    Some(Alert { occurred_at, ..payout.alert((AlertKind::PayoutIncomplete, Severity::Warning), amount, message) })
}

fn outdated(payout: &Payout) -> Option<Alert> {
    let lines = Vec::from_iter(payout.contents.lines.iter().filter(|line| line.status == LineStatus::Outdated));
    let (why, amount) = (&lines.first()?.reasons.first()?.message, lines.iter().map(|line| line.amount).sum());
    let message = format!(
        "Payout {} has {}, for {}, that should no longer be sent. {why} Tell the signers to reject its transaction, then \
         cancel the payout and make a new one.",
        payout.summary.id,
        counted(lines.len(), "line"),
        money(amount, payout.summary.asset),
    );
    Some(payout.alert((AlertKind::PayoutOutdated, Severity::Warning), amount, message))
}

pub async fn of(state: &State, db: &mut Reader, payout: &Payout, progress: &Progress) -> Result<Vec<Alert>> {
    let ((mut repeated, changed), id) = (odd_transfers(payout, progress), &payout.summary.id);
    drop_later_repeats(db, payout, &mut repeated).await?;
    let repeated = payout.alert_about(AlertKind::PayoutRepeated, &repeated, |what, last| {
        format!(
            "Payout {id} looks to have been sent again: {what} went to wallets that it had paid already, the last in \
             transaction {}. Make sure that no copy of its file is still queued, and ask for the money back.",
            last.tx_hash
        )
    });
    let changed = payout.alert_about(AlertKind::PayoutChanged, &changed, |what, last| {
        format!(
            "Payout {id} looks to have been changed before it was signed: {what} went out with an address or an amount \
             that none of its lines has. The last is {} to {} in transaction {}. Find out who changed the file before \
             any more is signed.",
            money(last.amount, last.asset),
            last.to,
            last.tx_hash
        )
    });
    // A changed line is also one that was left out, and one alert is enough for that.
    let others = [incomplete(state, payout, progress), outdated(payout)].into_iter().filter(|_| changed.is_none());
    Ok(Vec::from_iter(others.flatten()).into_iter().chain(repeated).chain(changed).collect())
}
