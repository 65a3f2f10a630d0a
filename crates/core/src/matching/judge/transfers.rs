//! Transfers that no record took: the ambiguous and the unexplained.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::verdict::{About, Findings, Verdict};
use crate::domain::{Address, AlertKind, Candidate, Direction, History, Severity, Subject, Transfer, money};
use crate::matching::reach::Span;
use crate::matching::working_set::{Ambiguity, Doubt, Position, WorkingSet};
use crate::matching::{Finding, Need, Unexplained};

const MAX_NAMED_CANDIDATES: usize = 5;

pub fn ambiguous(work: &WorkingSet<'_>, findings: &mut Findings) {
    for (&position, ambiguity) in &work.ambiguous {
        let single = ambiguity.candidates.first().copied().filter(|_| ambiguity.count == 1);
        let mut verdict = Verdict::new(work, About::Transfer(position, single));
        let history = ambiguity.candidates.iter().map(|&slot| verdict.order_history(slot)).max();
        let history = history.max(work.is_untraced(position).then_some(History::Scanning));
        let transfer = work.transfers[position];
        if work.facts.evidence.is_final(transfer.block_number) && verdict.grace_is_over(position) {
            let kind = (AlertKind::AmbiguousMatch, Severity::Warning);
            let total = std::iter::repeat_n(transfer.amount, ambiguity.followers + 1).sum();
            let alert = verdict.alert(kind, total, Some(position), describe(work, position, ambiguity));
            alert.due_at = ambiguity.candidates.iter().filter_map(|&slot| work.deadline(slot, kind.0)).min();
            alert.candidates = (ambiguity.candidates.iter().map(|&slot| &work.obligations[slot]))
                .map(|obligation| Candidate {
                    order_id: obligation.order.id.clone(),
                    refund_id: obligation.refund.map(|refund| refund.id.clone()),
                    amount: obligation.amount,
                })
                .collect();
        }
        verdict.close(history.unwrap_or(History::Scanned), findings);
    }
}

fn describe(work: &WorkingSet<'_>, position: Position, ambiguity: &Ambiguity) -> String {
    let transfer = work.transfers[position];
    let mut names: Vec<String> = (ambiguity.candidates.iter().take(MAX_NAMED_CANDIDATES))
        .map(|&slot| match work.obligations[slot].refund {
            Some(refund) => format!("refund {}", refund.id),
            None => format!("order {}", work.obligations[slot].order.id),
        })
        .collect();
    if ambiguity.count > names.len() {
        names.push(format!("one of {} more", ambiguity.count - names.len()));
    }
    let doubt = match ambiguity.doubt {
        Doubt::SeveralOpen => "",
        Doubt::MoreThanPaid => ", but is more than that order was paid",
        Doubt::FromStranger => ", but its sender is not known to be the seller",
        Doubt::NearAmount => ", but is not the amount that is owed",
        Doubt::LongBeforeApproval => ", but was sent before the approval, perhaps for another reason",
    };
    let followers = match ambiguity.followers {
        0 => String::new(),
        count => format!(
            " Other payments of this price that are as unclear: {count}. Cancel the orders that were abandoned, and \
             the rest match by themselves."
        ),
    };
    format!(
        "{} from {} to {} in transaction {} may belong to {}{doubt}. Nothing was matched: decide where it belongs.{followers}",
        money(transfer.amount, transfer.asset),
        transfer.from,
        transfer.to,
        transfer.tx_hash,
        names.join(" or "),
    )
}

/// `still_scanning` holds the parties of orders whose payment may yet be found, each with the spans in which that could explain a transfer.
pub fn unexplained(
    work: &WorkingSet<'_>,
    still_scanning: &HashMap<(Address, Address), Vec<Span>>,
    findings: &mut Findings,
) -> Vec<Unexplained> {
    let (parties, evidence) = (work.parties, work.facts.evidence);
    let (mut found, mut on_their_way) = (Vec::new(), BTreeMap::new());
    for position in work.free_positions() {
        let transfer = work.transfers[position];
        let sides = [(transfer.to, Direction::In, transfer.from), (transfer.from, Direction::Out, transfer.to)];
        let Some((address, direction, counterparty)) = (sides.into_iter())
            .find(|&(ours, direction, other)| parties.must_explain(ours, direction) && !parties.needs_no_order(other))
        else {
            continue;
        };
        // The books know money by the transfer with which it reached us or left us.
        let legs = work.way(position).map_or(std::slice::from_ref(&transfer), |way| &way.legs);
        let crossing: &Transfer = if direction == Direction::In { legs[legs.len() - 1] } else { legs[0] };
        let is_before_start = transfer.block_number.is_some_and(|block| Some(block) < evidence.start_block);
        if is_before_start
            || !evidence.is_final(transfer.block_number)
            || work.awaits_escrow(transfer)
            || (still_scanning.get(&(transfer.from, transfer.to)).into_iter().flatten())
                .any(|span| span.overlaps(Span::at(transfer.timestamp)))
            || work.facts.classes.of(crossing).is_some()
            // `stale_wallet_received` speaks for it, unless it may be a payment that lacks its order.
            || (direction == Direction::In && work.at_old_wallets.contains_key(&position) && !parties.only_sells(address))
        {
            continue;
        }
        let mut verdict = Verdict::new(work, About::Transfer(position, None));
        if verdict.grace_is_over(position) {
            let part = Unexplained {
                transfer_id: crossing.id,
                tx_hash: transfer.tx_hash,
                timestamp: transfer.timestamp,
                address,
                direction,
                counterparty,
                amount: work.left[position],
                asset: transfer.asset,
                is_untraced: work.is_untraced(position),
            };
            if crossing.is_hop() {
                let counterparty = if direction == Direction::In { crossing.from } else { crossing.to };
                let sum = on_their_way.entry(crossing.id).and_modify(|sum: &mut Unexplained| sum.amount += part.amount);
                sum.or_insert(Unexplained { counterparty, ..part });
            } else {
                found.push(part);
            }
        }
        verdict.close(History::Scanned, findings);
    }
    found.extend(on_their_way.into_values());
    found
}

/// Asks for the transactions that may show a transfer to be one leg of a longer way.
pub fn untraced(work: &WorkingSet<'_>, findings: &mut Findings) {
    let need = |position: Position| {
        let transfer = work.transfers[position];
        // A till's many payments must not hold up every check.
        let may_be_refund = !work.parties.only_sells(transfer.to);
        (transfer.id, Need::Trace { transfer: transfer.id, may_be_refund })
    };
    let mut needs: HashMap<_, _> = work.to_trace().into_iter().map(need).collect();
    for (subject, finding) in findings.iter_mut() {
        if let Subject::Transfer(id) = subject {
            finding.needs.extend(needs.remove(id));
        }
    }
    let finding = |(id, need)| (Subject::Transfer(id), Finding { needs: vec![need], ..Finding::default() });
    findings.extend(needs.into_iter().map(finding));
}
