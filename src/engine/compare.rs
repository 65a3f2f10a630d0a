//! Compares stored books with those that the pure function makes of the same facts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Alert, Subject, TransferId};
use settlewatch_core::matching;

use super::rematch::confirming_refunds;
use crate::config::Config;
use crate::store::{Reader, Snapshot};

/// Whether the stored books are those of these settings, and not still being matched under them.
pub async fn is_matched_under(db: &mut Reader, config: &Config) -> Result<bool> {
    let digest = super::state::settings_digest(config, db.chosen_start(config.chain.start_block).await?);
    Ok(db.setting("matched_under").await? == Some(digest) && !db.backlog().await?.has_dirty)
}

/// Whether these rules have built the index.
pub async fn is_indexed(db: &mut Reader) -> Result<bool> {
    Ok(db.setting("index").await? == Some((matching::reach::index_digest(), true)))
}

/// One line for each record or alert that differs.
pub fn differences(mut snapshot: Snapshot, config: &Config) -> Vec<String> {
    let orders: Vec<_> = snapshot.orders.iter_mut().map(|order| order.book.take()).collect();
    let refunds: Vec<_> = snapshot.refunds.iter_mut().map(|refund| refund.book.take()).collect();
    let from_facts = std::mem::take(&mut snapshot.alerts)
        .into_iter()
        .filter(|(subject, ..)| !matches!(subject, Subject::Reorged(_) | Subject::Payout(_) | Subject::Watcher));
    let mut stored: BTreeMap<String, (Subject, Alert)> =
        from_facts.map(|(subject, .., view)| (view.alert.id.clone(), (subject, view.alert))).collect();
    let not_final = snapshot.transfers.iter().filter(|transfer| !snapshot.evidence.is_final(transfer.block_number));
    let mut confirming: BTreeSet<TransferId> = not_final.map(|transfer| transfer.id).collect();
    let facts = snapshot.into_facts(&config.watch);
    let (report, holds) = matching::reconcile_with_holds(facts, &config.policy);
    let has_untraced_past = holds.untraced.iter().any(|id| !confirming.contains(id));

    let mut lines = Vec::new();
    for (view, book) in report.orders.iter().zip(&orders) {
        lines.extend(compare(&format!("order {}", view.order.id), book.as_ref(), Some(&view.book)));
    }
    for (view, book) in report.refunds.iter().zip(&refunds) {
        lines.extend(compare(&format!("refund {}", view.refund.id), book.as_ref(), Some(&view.book)));
    }
    for alert in &report.alerts {
        if has_untraced_past && alert.kind.rests_on_absence() && !stored.contains_key(&alert.id) {
            continue;
        }
        lines.extend(compare(
            &format!("{} alert {}", alert.kind, alert.id),
            stored.remove(&alert.id).map(|(_, stored)| stored).as_ref(),
            Some(alert),
        ));
    }
    // While a subject's history is being read, its alerts stay as they were, and the pure function gives none.
    let on_hold = BTreeSet::from_iter(holds.subjects);
    // So does an alert whose transfer a reorg has moved, until that is final again.
    confirming.extend(confirming_refunds(
        report.orders.iter().map(|view| &view.book),
        report.refunds.iter().map(|view| &view.book),
    ));
    let is_kept = |(subject, alert): &&(Subject, Alert)| {
        on_hold.contains(subject) || alert.transfer_id.is_some_and(|id| confirming.contains(&id))
    };
    for (_, alert) in stored.values().filter(|stored| !is_kept(stored)) {
        lines.extend(compare(&format!("{} alert {}", alert.kind, alert.id), Some(alert), None));
    }
    lines
}

pub(super) fn compare<T: PartialEq + Serialize>(name: &str, stored: Option<&T>, rebuilt: Option<&T>) -> Option<String> {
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
