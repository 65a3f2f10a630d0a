//! Holds the stored books against the rules, a page of facts at a time.
//!
//! Each page finds its neighbours by the index, and its own links are checked in turn. So if no page differs, the index is
//! whole, and every book is that of all the facts.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Alert, Subject};
use settlewatch_core::matching::Part;
use settlewatch_core::matching::reach::{Link, Role};

use super::context::Context;
use super::findings::{SUMS_AT_ONCE, findings_of_sums};
use super::{Group, entries, grow};
use crate::config::Config;
use crate::engine::alerts::{self, Standing};
use crate::engine::compare::compare;
use crate::engine::{Change, Settings, State};
use crate::store::Reader;
use crate::store::index::Fact;

const FACTS_IN_A_PAGE: usize = if cfg!(test) { 3 } else { 5_000 };

/// Tells of each record or alert that differs, and of some more than once. It writes nothing.
pub async fn differences_by_page(mut db: Reader, config: &Config, tell: &mut impl FnMut(String)) -> Result<()> {
    let mut state = State::load(Arc::new(Settings::new(config)), &mut db, 0).await?;
    // No payment is then adopted.
    state.is_indexing = true;
    let change = &mut Change::new(&mut state, db);
    // Refunds, and the transfers that any record has, come with their orders.
    for first in (1..=change.state.last_order).step_by(FACTS_IN_A_PAGE) {
        check(change, &Vec::from_iter((first..).take(FACTS_IN_A_PAGE).map(Fact::Order)), tell).await?;
    }
    let mut after = 0;
    while let page @ [.., last] = &change.db().await?.unallocated_transfers(after, FACTS_IN_A_PAGE).await?[..] {
        after = *last;
        check(change, &Vec::from_iter(page.iter().copied().map(Fact::Transfer)), tell).await?;
    }
    for subjects in change.db().await?.summed_subjects().await?.chunks(SUMS_AT_ONCE) {
        let standing = alerts::standing(change.db().await?, subjects).await?;
        for (subject, alerts) in findings_of_sums(change, subjects).await? {
            compare_alerts(&standing, &subject, &alerts, false, tell);
        }
    }
    Ok(())
}

async fn check(change: &mut Change<'_>, page: &[Fact], tell: &mut impl FnMut(String)) -> Result<()> {
    let (mut group, mut context) = (Group::default(), Context::new(change.state.evidence()));
    change.forget_parties();
    group.doubt(change.db().await?, page).await?;
    let mut matched = grow(change, &mut group, &mut context).await?;
    for ((&seq, stored), book) in group.orders.by_seq.iter().zip(&matched.books.orders) {
        let difference = || compare(&format!("order {}", stored.record.id), stored.book.as_ref(), Some(book));
        group.active.contains(&Fact::Order(seq)).then(difference).flatten().map(&mut *tell);
    }
    for ((&seq, stored), book) in group.refunds.by_seq.iter().zip(&matched.books.refunds) {
        let difference = || compare(&format!("refund {}", stored.record.id), stored.book.as_ref(), Some(book));
        group.active.contains(&Fact::Refund(seq)).then(difference).flatten().map(&mut *tell);
    }
    let (entries, standing) = entries::of(change, &group, &mut matched).await?;
    let mut parts: HashMap<Fact, Vec<Part>> = HashMap::default();
    for (fact, part) in change.db().await?.parts_of(&Vec::from_iter(entries.iter().map(|entry| entry.fact))).await? {
        parts.entry(fact).or_default().push(part);
    }
    for entry in entries {
        let Some(subject) = &entry.subject else { continue };
        let is_member = |link: &&Link| link.key.role() == Role::Member;
        let has_its_links = group.links(entry.fact).iter().filter(is_member).eq(entry.links.iter().filter(is_member));
        if !has_its_links || parts.remove(&entry.fact).unwrap_or_default() != entry.parts {
            tell(format!("{}: is not indexed as the facts would have it", serde_json::json!(subject)));
        }
        if !entry.finding.on_hold {
            compare_alerts(&standing, subject, &entry.finding.alerts, change.state.has_untraced_past(), tell);
        }
    }
    Ok(())
}

fn compare_alerts(
    standing: &Standing,
    subject: &Subject,
    rebuilt: &[Alert],
    may_wait: bool,
    tell: &mut impl FnMut(String),
) {
    let stored = || standing.get(subject).into_iter().flatten().map(|(_, view)| &view.alert);
    let name = |alert: &Alert| format!("{} alert {}", alert.kind, alert.id);
    for alert in rebuilt {
        let old = stored().find(|old| old.id == alert.id);
        if old.is_some() || !(may_wait && alert.kind.rests_on_absence()) {
            compare(&name(alert), old, Some(alert)).map(&mut *tell);
        }
    }
    let ended = stored().filter(|old| rebuilt.iter().all(|alert| alert.id != old.id));
    ended.filter_map(|old| compare(&name(old), Some(old), None)).for_each(tell);
}
