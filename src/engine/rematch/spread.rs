//! Finds the facts that a change spreads to: context whose matches came out otherwise, and the watchers of what changed.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Match, OrderBook, RefundBook};
use settlewatch_core::matching::reach::{Link, Role, Span};

use super::Matched;
use super::group::{Group, matches_of};
use super::loader::Spans;
use crate::store::Reader;
use crate::store::index::Fact;

/// After this many rounds a change is probably shifting one equal order after another, so each round looks further ahead.
const PATIENT_ROUNDS: u32 = 4;

#[derive(Default)]
pub struct Spread {
    told: Spans,
    revisited: Spans,
    rounds: u32,
    /// Their verdicts may have changed, but no match of theirs.
    pub put_off: Vec<Fact>,
}

/// What a change has made of one of its fact's links.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    /// It is new, or its record has been amended.
    Made,
    Gone,
}

fn same_matches<'m>(a: impl IntoIterator<Item = &'m Match>, b: impl IntoIterator<Item = &'m Match>) -> bool {
    let essence = |part: &Match| (part.transfer_id, part.from, part.amount, part.rule, part.outcome);
    a.into_iter().map(essence).eq(b.into_iter().map(essence))
}

/// Whether the rules that move money saw it the same way. How much history has been read decides for some of them.
fn is_order_unmoved(stored: &OrderBook, new: &OrderBook) -> bool {
    let flags = |book: &OrderBook| (book.awaits_decision, book.payer_uncertain, book.history);
    same_matches(matches_of(stored), matches_of(new)) && flags(stored) == flags(new)
}

fn is_refund_unmoved(stored: &RefundBook, new: &RefundBook) -> bool {
    let flags = |book: &RefundBook| (book.awaits_decision, book.owed_to, book.taken_over_by.clone());
    same_matches(&stored.matches, &new.matches) && flags(stored) == flags(new)
}

/// What came of matching one fact, against what is stored.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Difference {
    None,
    /// Its status may differ, as when a payment has become final.
    Verdict,
    Matches,
}

fn differences(group: &Group, matched: &Matched) -> HashMap<Fact, Difference> {
    let mut found = HashMap::default();
    let mut note = |fact, is_unmoved: bool, is_same: bool, parts: &mut dyn Iterator<Item = &Match>| {
        let difference = if !is_unmoved {
            Difference::Matches
        } else if is_same {
            Difference::None
        } else {
            Difference::Verdict
        };
        let transfers = parts.filter(|_| !is_unmoved).filter_map(|part| group.transfer(part.transfer_id));
        found.extend(transfers.map(|(seq, _)| (Fact::Transfer(seq), Difference::Matches)).chain([(fact, difference)]));
    };
    for ((&seq, stored), new) in group.orders.by_seq.iter().zip(&matched.books.orders) {
        let (old, is_active) = (stored.book.as_ref(), group.active.contains(&Fact::Order(seq)));
        // Context lacks the neighbours that this field rests on.
        let is_same = old.is_some_and(|old| {
            old == new
                || (!is_active
                    && *old == OrderBook { possible_duplicate_of: old.possible_duplicate_of.clone(), ..new.clone() })
        });
        note(
            Fact::Order(seq),
            old.is_some_and(|old| is_order_unmoved(old, new)),
            is_same,
            &mut old.into_iter().chain([new]).flat_map(matches_of),
        );
    }
    for ((&seq, stored), new) in group.refunds.by_seq.iter().zip(&matched.books.refunds) {
        let (old, is_active) = (stored.book.as_ref(), group.active.contains(&Fact::Refund(seq)));
        let parts = &mut old.into_iter().chain([new]).flat_map(|book| &book.matches);
        note(
            Fact::Refund(seq),
            old.is_some_and(|old| is_refund_unmoved(old, new)),
            !is_active || old == Some(new),
            parts,
        );
    }
    for (fact, footprint) in matched.footprints(group) {
        let for_matching = |link: &&Link| !link.key.is_for_verdicts();
        let has_moved = !group.links(fact).iter().filter(for_matching).eq(footprint.links.iter().filter(for_matching));
        if has_moved || footprint.is_stray || group.edits.contains_key(&fact) {
            found.insert(fact, Difference::Matches);
        }
    }
    found.retain(|_, difference| *difference != Difference::None);
    found
}

/// An order, its refunds and their transfers are judged together.
pub fn activate_ties(group: &mut Group, matched: Option<&Matched>) {
    let mut ties: HashMap<Fact, Vec<Fact>> = HashMap::default();
    let mut tie = |a: Fact, b: Option<Fact>| {
        if let Some(b) = b.filter(|b| !(group.active.contains(&a) && group.active.contains(b))) {
            ties.entry(a).or_default().push(b);
            ties.entry(b).or_default().push(a);
        }
    };
    let transfer = |part: &Match| group.transfer(part.transfer_id).map(|(seq, _)| Fact::Transfer(seq));
    for (place, (&seq, stored)) in group.orders.by_seq.iter().enumerate() {
        let books = stored.book.iter().chain(matched.map(|matched| &matched.books.orders[place]));
        books.flat_map(matches_of).for_each(|part| tie(Fact::Order(seq), transfer(part)));
    }
    for (place, (&seq, stored)) in group.refunds.by_seq.iter().enumerate() {
        let books = stored.book.iter().chain(matched.map(|matched| &matched.books.refunds[place]));
        books.clone().flat_map(|book| &book.matches).for_each(|part| tie(Fact::Refund(seq), transfer(part)));
        for id in books.filter_map(|book| book.taken_over_by.as_ref()).chain([&stored.record.order_id]) {
            tie(Fact::Refund(seq), group.orders.seq_of(id).map(Fact::Order));
        }
    }
    let mut reached = Vec::from_iter(ties.keys().copied().filter(|fact| group.active.contains(fact)));
    while let Some(fact) = reached.pop() {
        reached.extend(ties[&fact].iter().filter(|&&other| group.active.insert(other)));
    }
}

impl Spread {
    /// Activates the watchers of the links that facts had or have. What a fact watched and no longer does is loaded
    /// as context, since the fact may have been holding it.
    pub async fn tell(&mut self, db: &mut Reader, group: &mut Group, changed: Vec<(Link, bool, Fate)>) -> Result<()> {
        let ahead = self
            .rounds
            .checked_sub(PATIENT_ROUNDS)
            .map_or(0, |over| 1_000i64.saturating_mul(4i64.saturating_pow(over)));
        let [mut of_verdicts, mut of_matches, mut watched] = std::array::from_fn(|_| Spans::default());
        for (link, is_moved, fate) in changed {
            let (span, wider) = (link.span, Span { until: link.span.until.saturating_add(ahead), ..link.span });
            let is_news = |key: &_| !self.told.covers(*key, span);
            let counters = link.watchers(Role::Counter).filter(|_| fate != Fate::Kept);
            let judged = link.watchers(Role::VerdictWatcher).chain(counters);
            judged.filter(is_news).for_each(|key| of_verdicts.insert(key, wider));
            link.watchers(Role::MatchWatcher)
                .filter(|key| is_moved && is_news(key))
                .for_each(|key| of_matches.insert(key, wider));
            let members = link.key.with_role(Role::Member);
            if fate == Fate::Gone && link.key.role() == Role::MatchWatcher && !self.revisited.covers(members, span) {
                watched.insert(members, span);
            }
        }
        [&of_verdicts, &of_matches].into_iter().for_each(|spans| self.told.extend(spans));
        self.revisited.extend(&watched);
        let (of_verdicts, of_matches, watched) =
            (of_verdicts.all_facts(db).await?, of_matches.all_facts(db).await?, watched.all_facts(db).await?);
        group.load(db, watched).await?;
        match group.is_large() {
            true => self.put_off.extend(of_verdicts),
            false => group.activate(db, &of_verdicts).await?,
        }
        group.doubt(db, &of_matches).await
    }

    /// Of a group that holds all that it reads.
    pub async fn step(&mut self, db: &mut Reader, group: &mut Group, matched: &Matched) -> Result<()> {
        let (found, before) = (differences(group, matched), group.active.len());
        let mut changed = Vec::new();
        for (fact, footprint) in matched.footprints(group).filter(|(fact, _)| group.active.contains(fact)) {
            let Some(is_moved) = found.get(&fact).map(|&difference| difference == Difference::Matches) else {
                continue;
            };
            // No verdict rests on the status of another order.
            if !is_moved && matches!(fact, Fact::Order(_)) {
                continue;
            }
            let now: HashSet<&Link> =
                if group.links(fact).is_empty() { HashSet::default() } else { footprint.links.iter().collect() };
            changed.extend(
                group.links(fact).iter().filter(|link| !now.contains(link)).map(|&link| (link, is_moved, Fate::Gone)),
            );
            let is_kept = |link| !group.edits.contains_key(&fact) && group.links(fact).binary_search(link).is_ok();
            let fate = |link| if is_kept(link) { Fate::Kept } else { Fate::Made };
            changed.extend(footprint.links.iter().map(|link| (*link, is_moved, fate(link))));
        }
        group
            .doubted
            .extend(found.iter().filter(|(_, difference)| **difference == Difference::Matches).map(|(fact, _)| fact));
        group.active.extend(found.into_keys());
        activate_ties(group, Some(matched));
        // Context that has just been activated has yet to be matched with all that it reads, so it tells nobody yet.
        self.tell(db, group, changed).await?;
        self.rounds += u32::from(group.active.len() > before);
        Ok(())
    }
}
