//! Fills a group until it holds all that its facts read.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Hash, Match, TransferId};
use settlewatch_core::matching::reach::{self, Footprint, IndexRange, Key, Link, Read, Span, Stage};

use super::group::{Group, matches_of};
use crate::store::index::Fact;
use crate::store::{Reader, StoredFacts};

/// If all that is lacking comes to about this few facts, it is loaded at once. Tests have few facts, and must reach both ways.
const FEW_FACTS: usize = if cfg!(test) { 0 } else { 100 };
/// Otherwise each read is loaded outwards from its fact: this far on each side at first, and then `WIDENING` times as far.
const FIRST_RADIUS_MS: i64 = 12_000;
const WIDENING: i64 = 8;
const SHARED_GAP_MS: i64 = 30_000;

/// Spans under keys. Those under one key neither overlap nor touch.
#[derive(Default)]
pub struct Spans(BTreeMap<(Key, i64), i64>);

impl Spans {
    fn last_by(&self, key: Key, start: i64) -> Option<Span> {
        let (&(found, since), &until) = self.0.range(..=(key, start)).next_back()?;
        (found == key).then_some(Span { since, until })
    }

    pub fn covers(&self, key: Key, span: Span) -> bool {
        self.last_by(key, span.since).is_some_and(|known| known.until >= span.until)
    }

    fn overlaps(&self, key: Key, span: Span) -> bool {
        self.last_by(key, span.until).is_some_and(|known| known.until >= span.since)
    }

    pub fn insert(&mut self, key: Key, mut span: Span) {
        while let Some(known) =
            self.last_by(key, span.until.saturating_add(1)).filter(|known| known.until >= span.since - 1)
        {
            self.0.remove(&(key, known.since));
            span = Span { since: span.since.min(known.since), until: span.until.max(known.until) };
        }
        self.0.insert((key, span.since), span.until);
    }

    fn iter(&self) -> impl Iterator<Item = (Key, Span)> {
        self.0.iter().map(|(&(key, since), &until)| (key, Span { since, until }))
    }

    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|(key, span)| self.insert(key, span));
    }

    pub async fn all_facts(&self, db: &mut Reader) -> Result<Vec<Fact>> {
        Ok(self.facts(db, usize::MAX).await?.unwrap_or_default())
    }

    /// The facts whose links overlap any of the spans. `None` if there are more than `most`.
    pub async fn facts(&self, db: &mut Reader, most: usize) -> Result<Option<Vec<Fact>>> {
        let (mut keys, mut ranges) = (Vec::new(), Vec::<IndexRange>::new());
        let mut latest: HashMap<(i64, i64), usize> = HashMap::default();
        for (key, span) in self.iter() {
            for range in Link::ranges(key, span) {
                // Searches that lie close together, or have no end, would walk the same links, so one serves them all.
                let is_shared = |last: &&mut IndexRange| {
                    range.latest_end == i64::MAX || span.since - last.span.until <= SHARED_GAP_MS
                };
                match latest.get(&range.keys.clone().into_inner()).map(|&place| &mut ranges[place]).filter(is_shared) {
                    Some(last) => (last.span.until, last.latest_end) = (span.until, range.latest_end),
                    None => {
                        latest.insert(range.keys.clone().into_inner(), ranges.len());
                        keys.push(key);
                        ranges.push(range);
                    }
                }
            }
        }
        let found = db.linked_in(&ranges, most.saturating_add(1)).await?;
        let wanted = found.iter().filter(|&&(place, _, span)| self.overlaps(keys[place], span));
        Ok((found.len() <= most).then(|| wanted.map(|&(_, fact, _)| fact).collect()))
    }
}

#[derive(Default)]
pub struct Loader {
    loaded: Spans,
    claims: HashSet<Key>,
    transactions: HashSet<Hash>,
    /// All that is lacking has proved too much to load at once.
    is_narrowing: bool,
}

fn transfer_ids<'m>(parts: impl Iterator<Item = &'m Match>) -> impl Iterator<Item = TransferId> {
    parts.flat_map(|part| part.legs.iter().map(|leg| leg.transfer_id).chain([part.transfer_id]))
}

/// What a fact reads whatever becomes of it.
fn claims_of(group: &Group, fact: Fact) -> Footprint {
    match fact {
        Fact::Order(seq) => reach::order_claims(&group.orders.by_seq[&seq].record),
        Fact::Refund(seq) => reach::refund_claims(&group.refunds.by_seq[&seq].record),
        Fact::Transfer(seq) => reach::transfer_claims(&group.transfers[&seq]),
        Fact::Ruling(seq) => reach::of_decision(&group.rulings[&seq].order_id, group.rulings[&seq].tx_hash),
    }
}

impl Loader {
    /// The facts that these claims lead to, less those of claims that have been followed before.
    pub async fn claimed(
        &mut self,
        db: &mut Reader,
        footprints: impl IntoIterator<Item = Footprint>,
    ) -> Result<Vec<Fact>> {
        let (mut keys, mut hashes, mut spans) = (Vec::new(), Vec::new(), Spans::default());
        for Footprint { reads, transactions, .. } in footprints {
            hashes.extend(transactions.into_iter().filter(|&hash| self.transactions.insert(hash)));
            for Read { key, span, .. } in reads {
                match span == Span::TIMELESS {
                    true => keys.extend(self.claims.insert(key).then_some(key)),
                    false if self.loaded.covers(key, span) => {}
                    false => spans.insert(key, span),
                }
            }
        }
        self.loaded.extend(&spans);
        let mut facts = [db.linked_at(&keys).await?, spans.all_facts(db).await?].concat();
        facts.extend(db.transfer_seqs_in(&hashes).await?.into_iter().map(Fact::Transfer));
        Ok(facts)
    }

    /// Gives every fact its stored links, whatever it is matched with, its order, and all that shares a claim with it.
    /// Returns whether any fact was new to the group.
    pub async fn expand(&mut self, db: &mut Reader, group: &mut Group) -> Result<bool> {
        let has_new = !group.unexpanded.is_empty();
        while !group.unexpanded.is_empty() {
            let mut facts = std::mem::take(&mut group.unexpanded);
            facts.retain(|&fact| group.has(fact));
            let stored = Vec::from_iter(facts.iter().copied().filter(|&fact| !group.is_new(fact)));
            stored.iter().for_each(|fact| _ = group.links.remove(fact));
            let mut links = db.links_of(&stored).await?;
            links.sort_unstable();
            links.into_iter().for_each(|(fact, link)| group.links.entry(fact).or_default().push(link));

            let (mut order_ids, mut ids, mut seqs) = (Vec::new(), Vec::new(), Vec::new());
            for &fact in &facts {
                match fact {
                    Fact::Order(seq) => {
                        ids.extend(transfer_ids(group.orders.by_seq[&seq].book.iter().flat_map(matches_of)))
                    }
                    Fact::Refund(seq) => {
                        let refund = &group.refunds.by_seq[&seq];
                        ids.extend(transfer_ids(refund.book.iter().flat_map(|book| &book.matches)));
                        order_ids.push(&*refund.record.order_id);
                    }
                    Fact::Transfer(seq) => seqs.extend((!group.is_new(fact)).then_some(seq)),
                    Fact::Ruling(seq) => order_ids.push(&*group.rulings[&seq].order_id),
                }
            }
            order_ids.retain(|id| group.orders.seq_of(id).is_none());
            ids.retain(|&id| group.transfer(id).is_none());
            let (orders, transfers) = (db.orders_named(&order_ids).await?, db.transfers_named(&ids).await?);
            let holders = db.holders_of(&seqs).await?;
            // A record that a new fact claims is all but sure to change.
            let (edited, others): (Vec<Fact>, Vec<Fact>) =
                facts.into_iter().partition(|fact| group.edits.contains_key(fact));
            let claimed = self.claimed(db, edited.into_iter().map(|fact| claims_of(group, fact))).await?;
            let context = self.claimed(db, others.into_iter().map(|fact| claims_of(group, fact))).await?;
            group.add(StoredFacts { orders, transfers, ..StoredFacts::default() });
            group.load(db, holders.into_iter().chain(context).chain(claimed.iter().copied())).await?;
            let is_record = |fact: &Fact| matches!(fact, Fact::Order(_) | Fact::Refund(_));
            group.doubt(db, &Vec::from_iter(claimed.into_iter().filter(is_record))).await?;
        }
        Ok(has_new)
    }

    /// Loads more of what these reads cover. Returns false once they are all met and nothing new has come.
    pub async fn follow(&mut self, db: &mut Reader, group: &mut Group, mut reads: Vec<Read>) -> Result<bool> {
        let is_large = group.is_large();
        loop {
            reads.retain(|read| read.stage != Stage::Claims && !self.loaded.covers(read.key, read.span));
            let Some(stage) = reads.iter().map(|read| read.stage).min() else { return Ok(false) };
            let (mut spans, mut most) = (Spans::default(), usize::MAX);
            if self.is_narrowing || is_large {
                let near = |read: &Read, radius: i64| Span {
                    since: read.span.since.max(read.around.saturating_sub(radius)),
                    until: read.span.until.min(read.around.saturating_add(radius)),
                };
                let earliest = reads.iter().filter(|read| read.stage == stage);
                let mut radius = FIRST_RADIUS_MS * if is_large { WIDENING } else { 1 };
                while earliest.clone().all(|read| self.loaded.covers(read.key, near(read, radius))) {
                    radius = radius.saturating_mul(WIDENING);
                }
                earliest.for_each(|read| spans.insert(read.key, near(read, radius)));
            } else {
                reads.iter().for_each(|read| spans.insert(read.key, read.span));
                most = FEW_FACTS + 4 * group.active.len();
            }
            let Some(facts) = spans.facts(db, most).await? else {
                self.is_narrowing = true;
                continue;
            };
            self.loaded.extend(&spans);
            group.load(db, facts).await?;
            if !group.unexpanded.is_empty() {
                return Ok(true);
            }
        }
    }
}
