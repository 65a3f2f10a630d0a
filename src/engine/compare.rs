//! Compares stored books with those that the pure function makes of the same facts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::rematch::confirming_refunds;
use crate::config::Config;
use crate::domain::{Alert, History, Match, Outcome, Subject, Transfer, TransferId};
use crate::matching::{self, Scope};
use crate::store::Snapshot;

/// Whether the stored books are those of these settings, and not still being matched under them.
pub fn is_matched_under(snapshot: &Snapshot, config: &Config) -> bool {
    let settings = super::archive::settings_digest(config, snapshot.chosen_start);
    snapshot.review.as_ref().is_none_or(|review| review.settings == settings && review.after.is_none())
}

/// One line for each record or alert that differs.
pub fn differences(mut snapshot: Snapshot, config: &Config) -> Vec<String> {
    let orders: Vec<_> = snapshot.orders.iter_mut().map(|order| order.book.take()).collect();
    let refunds: Vec<_> = snapshot.refunds.iter_mut().map(|refund| refund.book.take()).collect();
    let from_facts = std::mem::take(&mut snapshot.alerts)
        .into_iter()
        .filter(|(subject, ..)| !matches!(subject, Subject::Reorged(_) | Subject::Watcher));
    let mut stored: BTreeMap<String, Alert> =
        from_facts.map(|(.., view)| (view.alert.id.clone(), view.alert)).collect();
    let not_final = snapshot.transfers.iter().filter(|transfer| !snapshot.evidence.is_final(transfer.block_number));
    let mut confirming: BTreeSet<TransferId> = not_final.map(|transfer| transfer.id).collect();
    let facts = snapshot.into_facts(&config.watch);
    // No book shows that a stale wallet is still being read for an undeclared refund, yet that holds its alerts too.
    let awaits_header = |transfer: &&Transfer| {
        facts.parties.is_stale(transfer.from, transfer.timestamp)
            && (facts.parties.is_ours(transfer.to) || facts.parties.lineage(transfer.from).contains(&transfer.to))
            && facts.evidence.is_final(transfer.block_number)
            && !facts.evidence.is_checked(transfer)
    };
    let unchecked = BTreeSet::from_iter(facts.transfers.iter().filter(awaits_header).map(|outflow| outflow.from));
    let awaits_outflows = |part: &&Match| {
        let scope = if facts.parties.is_ours(part.to) { Scope::All } else { Scope::Outgoing };
        let is_scanning = facts.evidence.history(part.to, scope, part.timestamp) == History::Scanning;
        part.outcome == Some(Outcome::Stranded) && (is_scanning || unchecked.contains(&part.to))
    };
    let on_hold = orders.iter().flatten().flat_map(|book| &book.undeclared_refunds).filter(awaits_outflows);
    confirming.extend(on_hold.map(|part| part.transfer_id));
    let report = matching::reconcile(facts, &config.policy);

    let mut lines = Vec::new();
    for (view, book) in report.orders.iter().zip(&orders) {
        lines.extend(compare(&format!("order {}", view.order.id), book.as_ref(), Some(&view.book)));
    }
    for (view, book) in report.refunds.iter().zip(&refunds) {
        lines.extend(compare(&format!("refund {}", view.refund.id), book.as_ref(), Some(&view.book)));
    }
    for alert in &report.alerts {
        lines.extend(compare(
            &format!("{} alert {}", alert.kind, alert.id),
            stored.remove(&alert.id).as_ref(),
            Some(alert),
        ));
    }
    // While history is being read, alerts stay as they were, and the pure function gives none.
    let histories =
        report.orders.iter().map(|view| view.book.history).chain(report.refunds.iter().map(|view| view.book.history));
    let is_scanning = histories.max() == Some(History::Scanning);
    // So does an alert whose transfer a reorg has moved, until that is final again.
    confirming.extend(confirming_refunds(
        report.orders.iter().map(|view| &view.book),
        report.refunds.iter().map(|view| &view.book),
    ));
    let is_kept = |alert: &Alert| is_scanning || alert.transfer_id.is_some_and(|id| confirming.contains(&id));
    for alert in stored.values().filter(|alert| !is_kept(alert)) {
        lines.extend(compare(&format!("{} alert {}", alert.kind, alert.id), Some(alert), None));
    }
    lines
}

fn compare<T: PartialEq + Serialize>(name: &str, stored: Option<&T>, rebuilt: Option<&T>) -> Option<String> {
    let (Some(stored), Some(rebuilt)) = (stored, rebuilt) else {
        return Some(format!(
            "{name}: {}",
            if stored.is_some() { "is stored, but the facts do not give it" } else { "is not stored" }
        ));
    };
    if stored == rebuilt {
        return None;
    }
    let (stored, rebuilt) = (serde_json::json!(stored), serde_json::json!(rebuilt));
    // Either side may leave out an empty field.
    let all = [&stored, &rebuilt].into_iter().filter_map(|side| side.as_object()).flat_map(|side| side.keys());
    let differing = BTreeSet::from_iter(all.filter(|&field| stored[field] != rebuilt[field]));
    let fields = Vec::from_iter(
        differing
            .into_iter()
            .map(|field| format!("{field} is stored as {}, but the facts give {}", stored[field], rebuilt[field])),
    );
    Some(format!("{name}: {}", fields.join("; ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_field_that_only_the_stored_side_has_is_named() {
        let difference = super::compare("refund r", Some(&json!({"a": 1, "b": 2})), Some(&json!({"a": 1})));
        assert_eq!(difference.unwrap(), "refund r: b is stored as 2, but the facts give null");
    }
}
