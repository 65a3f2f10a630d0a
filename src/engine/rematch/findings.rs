//! Writes what a matching has found for its active facts: books, links, needs, parts of sums and alerts.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Alert, Subject};
use settlewatch_core::matching::{Finding, Part, Sum};

use super::context::Context;
use super::entries::{self, Entry};
use super::{Group, Matched, books};
use crate::engine::commands::records::AddRefunds;
use crate::engine::{Change, Command, Refusal, alerts};
use crate::store::index::{Fact, IndexChanges, NeedKind, NeedRow};

pub const SUMS_AT_ONCE: usize = 2_000;

pub async fn write(change: &mut Change<'_>, group: Group, context: &Context, mut matched: Matched) -> Result<()> {
    if !change.state.is_indexing {
        books::write(change, &group, &matched.books).await?;
    }
    let (entries, standing) = entries::of(change, &group, &mut matched).await?;
    // An alert that rests on absence waits until every final transfer has been traced, these facts' among them.
    let is_put_off = |entry: &Entry, alert: &Alert| {
        let mut before = entry.subject.as_ref().and_then(|subject| standing.get(subject)).into_iter().flatten();
        alert.kind.rests_on_absence() && before.all(|(_, old)| old.alert.id != alert.id)
    };
    let may_wait = entries.iter().any(|entry| entry.finding.alerts.iter().any(|alert| is_put_off(entry, alert)));
    let sums = write_index(change, &group, &entries).await?;
    if change.state.is_indexing {
        return Ok(());
    }
    if may_wait {
        change.read_backlog().await?;
    }
    let (must_wait, mut waiting, mut wanted, mut to_open) =
        (may_wait && change.state.has_untraced_past(), IndexChanges::default(), Vec::new(), Vec::new());
    for mut entry in entries {
        let is_unread = |need: &NeedRow| {
            use NeedKind::{Header, PaymentTrace, Proof, Receipt, RefundTrace};
            [Header, PaymentTrace, Proof, Receipt, RefundTrace].into_iter().any(|kind| need.is(kind))
        };
        change.track(|tracker| tracker.awaits_chain |= entry.finding.on_hold || entry.needs.iter().any(is_unread));
        for &id in &entry.finding.cleared {
            change.writes().clearance(id, true);
            change.judge_again([entry.fact]);
        }
        to_open.extend(entry.finding.refund_to_open.take());
        let mut alerts = std::mem::take(&mut entry.finding.alerts);
        if must_wait && alerts.extract_if(.., |alert| is_put_off(&entry, alert)).count() > 0 {
            entry.needs.push(NeedRow::new(NeedKind::AllTraced, "", 0));
            waiting.needs(entry.fact, true, entry.needs);
        }
        let is_news =
            |subject: &Subject| !entry.finding.on_hold && (!alerts.is_empty() || standing.contains_key(subject));
        wanted.extend(entry.subject.filter(is_news).map(|subject| (subject, alerts)));
    }
    change.db().await?.write_index(waiting).await?;
    alerts::replace(change, standing, wanted).await?;
    if change.state.alerts.has_reorged {
        let active = group.transfers.iter().filter(|(seq, _)| group.active.contains(&Fact::Transfer(**seq)));
        let back = active.filter(|(_, sent)| context.evidence.is_final(sent.block_number));
        alerts::set(change, back.map(|(_, sent)| (Subject::Reorged(sent.id), Vec::new())).collect()).await?;
    }
    judge_sums(change, &sums).await?;
    for refund in to_open {
        // It is refused only if another order's refund has its id. The alert stands either way.
        _ = Refusal::among(AddRefunds(vec![*refund]).run(change).await)?;
    }
    Ok(())
}

/// Writes the links, needs and parts that differ from the stored ones. Returns the sums that have changed.
async fn write_index(change: &mut Change<'_>, group: &Group, entries: &[Entry]) -> Result<Vec<Subject>> {
    fn by_fact<T>(rows: Vec<(Fact, T)>) -> HashMap<Fact, Vec<T>> {
        let mut all: HashMap<_, Vec<_>> = HashMap::default();
        rows.into_iter().for_each(|(fact, row)| all.entry(fact).or_default().push(row));
        all
    }
    let stored = &Vec::from_iter(entries.iter().map(|entry| entry.fact).filter(|&fact| !group.is_new(fact)));
    let (db, mut index) = (change.db().await?, IndexChanges::default());
    let (mut old_needs, mut old_parts) = (by_fact(db.needs_of(stored).await?), by_fact(db.parts_of(stored).await?));
    let (mut shifts, mut changed_needs) = (BTreeMap::<Subject, Vec<(Part, bool)>>::new(), HashSet::default());
    for Entry { fact, links, needs, parts, .. } in entries {
        if group.has(*fact) {
            index.links(*fact, group.links(*fact), links)
        } else {
            index.unlink(*fact)
        }
        let (mut needs, mut before) = (needs.clone(), old_needs.remove(fact).unwrap_or_default());
        [&mut needs, &mut before].into_iter().for_each(|rows| rows.sort_unstable());
        needs.dedup();
        if needs != before {
            let (asked_at, added) = (&mut change.state.proofs_asked_at, change.state.watches.added);
            let first_asked = asked_at.remove(fact).unwrap_or(added);
            asked_at.extend(needs.iter().any(|need| need.is(NeedKind::Proof)).then_some((*fact, first_asked)));
            for kind in [NeedKind::History, NeedKind::Wallet, NeedKind::AllSenders] {
                let rows = before.iter().chain(&needs).filter(|need| need.is(kind));
                rows.for_each(|need| _ = changed_needs.insert((kind as u8, need.subject.clone())));
            }
            index.needs(*fact, !before.is_empty(), needs);
        }
        let before = old_parts.remove(fact).unwrap_or_default();
        if *parts != before {
            index.parts(*fact, !before.is_empty(), parts);
            for (part, is_added) in
                before.into_iter().map(|part| (part, false)).chain(parts.iter().map(|part| (part.clone(), true)))
            {
                shifts.entry(part.subject()).or_default().push((part, is_added));
            }
        }
    }
    for (kind, subject) in changed_needs {
        match kind {
            _ if kind == NeedKind::History as u8 => change.state.watches.changed.extend(subject.parse::<Address>()),
            _ if kind == NeedKind::Wallet as u8 => change.wallets_to_review.extend(subject.parse::<Address>()),
            _ => change.state.watches.have_senders_changed = true,
        }
    }
    let (db, subjects) = (change.db().await?, Vec::from_iter(shifts.keys().cloned()));
    db.write_index(index).await?;
    if !subjects.is_empty() {
        let mut sums: HashMap<Subject, Sum> = db.sums(&subjects).await?.into_iter().collect();
        let shifted = |(subject, parts): (Subject, Vec<(Part, bool)>)| {
            let mut sum = sums.remove(&subject).unwrap_or_default();
            parts.iter().for_each(|(part, is_added)| sum.shift(part, *is_added));
            (subject, sum)
        };
        db.write_sums(&Vec::from_iter(shifts.into_iter().map(shifted))).await?;
    }
    Ok(subjects)
}

/// What each of these sums now calls for, less those that are on hold.
pub async fn findings_of_sums(change: &mut Change<'_>, subjects: &[Subject]) -> Result<Vec<(Subject, Vec<Alert>)>> {
    let (state, db) = change.state_and_db().await?;
    let judge =
        |(sum, first, last): (Sum, Part, Part)| (last.subject(), sum.finding(Some((&first, &last)), state.policy()));
    let mut found: HashMap<Subject, Finding> = db.sums_with_ends(subjects).await?.into_iter().map(judge).collect();
    let findings = subjects.iter().map(|subject| (subject.clone(), found.remove(subject).unwrap_or_default()));
    Ok(findings.filter(|(_, finding)| !finding.on_hold).map(|(subject, finding)| (subject, finding.alerts)).collect())
}

pub async fn judge_sums(change: &mut Change<'_>, subjects: &[Subject]) -> Result<()> {
    for subjects in subjects.chunks(SUMS_AT_ONCE) {
        let wanted = findings_of_sums(change, subjects).await?;
        alerts::set(change, wanted).await?;
    }
    Ok(())
}
