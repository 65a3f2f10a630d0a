//! Transfers that no record took: the ambiguous and the unexplained.

use foldhash::HashSet;

use super::verdict::{About, Findings, Verdict};
use crate::domain::{Address, AlertKind, Candidate, Direction, History, Severity, money};
use crate::matching::Unexplained;
use crate::matching::ledger::{Ambiguity, Doubt, Ledger, Position};

const MAX_NAMED_CANDIDATES: usize = 5;

pub fn ambiguous(ledger: &Ledger<'_>, findings: &mut Findings) {
    for (&position, ambiguity) in &ledger.ambiguous {
        let single = ambiguity.candidates.first().copied().filter(|_| ambiguity.count == 1);
        let mut verdict = Verdict::new(ledger, About::Transfer(position, single));
        let history = ambiguity.candidates.iter().map(|&slot| verdict.order_history(slot)).max();
        let transfer = ledger.transfers[position];
        if ledger.facts.evidence.is_final(transfer.block_number) && verdict.grace_is_over(position) {
            let kind = (AlertKind::AmbiguousMatch, Severity::Warning);
            let alert = verdict.alert(kind, transfer.amount, Some(position), describe(ledger, position, ambiguity));
            alert.due_at = ambiguity.candidates.iter().filter_map(|&slot| ledger.deadline(slot, kind.0)).min();
            alert.candidates = (ambiguity.candidates.iter().map(|&slot| &ledger.obligations[slot]))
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

fn describe(ledger: &Ledger<'_>, position: Position, ambiguity: &Ambiguity) -> String {
    let transfer = ledger.transfers[position];
    let mut names: Vec<String> = (ambiguity.candidates.iter().take(MAX_NAMED_CANDIDATES))
        .map(|&slot| match ledger.obligations[slot].refund {
            Some(refund) => format!("refund {}", refund.id),
            None => format!("order {}", ledger.obligations[slot].order.id),
        })
        .collect();
    if ambiguity.count > names.len() {
        names.push(format!("one of {} more", ambiguity.count - names.len()));
    }
    let doubt = match ambiguity.doubt {
        Doubt::SeveralOpen => "",
        Doubt::MoreThanPaid => ", but is more than that order was paid",
        Doubt::FromStranger => ", but its sender is not known to be the seller",
    };
    format!(
        "{} from {} to {} in transaction {} may belong to {}{doubt}. Nothing was matched: decide where it belongs.",
        money(transfer.amount, transfer.asset),
        transfer.from,
        transfer.to,
        transfer.tx_hash,
        names.join(" or "),
    )
}

/// `still_scanning` holds the parties of orders whose payment may yet be found, and explain a transfer.
pub fn unexplained(
    ledger: &Ledger<'_>,
    still_scanning: &HashSet<(Address, Address)>,
    findings: &mut Findings,
) -> Vec<Unexplained> {
    let (parties, evidence) = (ledger.parties, ledger.facts.evidence);
    let mut found = Vec::new();
    for position in ledger.free_positions() {
        let transfer = ledger.transfers[position];
        let sides = [(transfer.to, Direction::In, transfer.from), (transfer.from, Direction::Out, transfer.to)];
        let Some((address, direction, counterparty)) = (sides.into_iter())
            .find(|&(ours, direction, other)| parties.must_explain(ours, direction) && !parties.needs_no_order(other))
        else {
            continue;
        };
        let is_before_start = transfer.block_number.is_some_and(|block| Some(block) < evidence.start_block);
        if is_before_start
            || !evidence.is_final(transfer.block_number)
            || ledger.awaits_escrow(transfer)
            || still_scanning.contains(&(transfer.from, transfer.to))
            || ledger.facts.classes.of(transfer).is_some()
        {
            continue;
        }
        let mut verdict = Verdict::new(ledger, About::Transfer(position, None));
        if verdict.grace_is_over(position) {
            found.push(Unexplained {
                transfer_id: transfer.id,
                tx_hash: transfer.tx_hash,
                timestamp: transfer.timestamp,
                address,
                direction,
                counterparty,
                amount: ledger.left[position],
                asset: transfer.asset,
            });
        }
        verdict.close(History::Scanned, findings);
    }
    found
}
