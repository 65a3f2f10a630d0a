//! Matches the facts that a change can reach, and no others.
//!
//! The group starts with the facts that have changed. It grows by what the rules read for them, and by the facts that
//! watch whatever then comes out differently. When it stops growing, the difference is written.

mod books;
mod context;
mod entries;
mod findings;
mod group;
mod loader;
mod spread;
pub mod verify;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Order, Rule, TransferId};
use settlewatch_core::matching::reach::{self, Footprint, Footprints, Stage};
use settlewatch_core::matching::{self, Books};

use super::Change;
use super::commands::records;
use crate::metrics::METRICS;
use crate::store::index::Fact;
use context::Context;
pub use entries::confirming_refunds;
pub use findings::judge_sums;
pub use group::Group;
use loader::Loader;
use spread::{Fate, Spread};

/// Facts that no command has edited are matched in groups that start with at most this many.
const SEEDS_AT_ONCE: usize = 50_000;

/// What the rules made of a group.
pub struct Matched {
    books: Books,
    footprints: Footprints,
    of_rulings: Vec<Footprint>,
    /// How many of the group's payments were pinned.
    pins: usize,
}

impl Matched {
    fn footprints<'m>(&'m self, group: &'m Group) -> impl Iterator<Item = (Fact, &'m Footprint)> {
        let orders = group.orders.by_seq.keys().map(|&seq| Fact::Order(seq)).zip(&self.footprints.orders);
        let refunds = group.refunds.by_seq.keys().map(|&seq| Fact::Refund(seq)).zip(&self.footprints.refunds);
        let transfers = group.transfers.keys().map(|&seq| Fact::Transfer(seq)).zip(&self.footprints.transfers);
        orders
            .chain(refunds)
            .chain(transfers)
            .chain(group.rulings.keys().map(|&seq| Fact::Ruling(seq)).zip(&self.of_rulings))
    }
}

/// The payments that `exact` gave to an order, where neither is in doubt.
fn pins(group: &Group) -> impl Iterator<Item = (TransferId, &Order)> {
    let is_doubted = |id| group.transfer(id).is_none_or(|(seq, _)| group.doubted.contains(&Fact::Transfer(seq)));
    let orders = group.orders.by_seq.iter().filter(|(seq, _)| !group.doubted.contains(&Fact::Order(**seq)));
    orders.flat_map(move |(_, order)| {
        let payments = order.book.iter().flat_map(|book| &book.matches).filter(|part| part.rule == Rule::Exact);
        payments.map(|part| (part.transfer_id, &order.record)).filter(move |&(id, _)| !is_doubted(id))
    })
}

fn match_group(change: &Change<'_>, group: &Group, context: &Context) -> Matched {
    let facts = matching::Facts {
        orders: group.orders.by_seq.values().map(|order| &order.record).collect(),
        refunds: group.refunds.by_seq.values().map(|refund| &refund.record).collect(),
        transfers: group.transfers.values().map(|transfer| &**transfer).collect(),
        decisions: group.rulings.values().map(|ruling| &ruling.decision).collect(),
        pinned: HashMap::from_iter(pins(group)),
        write_offs: &context.write_offs,
        classes: &context.classes,
        parties: change.known_parties(),
        evidence: &context.evidence,
        policy: change.state.policy(),
    };
    let (books, footprints) = matching::reconcile_group(&facts);
    let of_rulings = group.rulings.values().map(|ruling| reach::of_decision(&ruling.order_id, ruling.tx_hash));
    Matched { books, footprints, of_rulings: of_rulings.collect(), pins: facts.pinned.len() }
}

/// Matches what the commands have edited, and these facts.
pub async fn run(change: &mut Change<'_>, mut seeds: Vec<Fact>) -> Result<()> {
    seeds.sort_unstable();
    seeds.dedup();
    let mut chunks = seeds.chunks(SEEDS_AT_ONCE);
    loop {
        let chunk = chunks.next().unwrap_or_default();
        if chunk.is_empty() && !change.group.has_edits() {
            change.group = Group::default();
            return Ok(());
        }
        let mut group = std::mem::take(&mut change.group);
        change.group.doubted.extend(chunks.clone().flatten().filter(|fact| group.doubted.contains(fact)));
        group.activate(change.db().await?, chunk).await?;
        let mut context = Context::new(change.state.evidence());
        let matched = grow(change, &mut group, &mut context).await?;
        METRICS.facts_in_memory.set(i64::try_from(group.len()).unwrap_or(i64::MAX));
        #[cfg(test)]
        {
            change.state.largest_group = change.state.largest_group.max(group.len());
        }
        findings::write(change, group, &context, matched).await?;
    }
}

async fn grow(change: &mut Change<'_>, group: &mut Group, context: &mut Context) -> Result<Matched> {
    let (mut loader, mut spread) = (Loader::default(), Spread::default());
    let db = change.db().await?;
    let removed = Vec::from_iter(group.removed.iter().map(|&(seq, _)| Fact::Transfer(seq)));
    let gone = db.links_of(&removed).await?.into_iter().map(|(_, link)| (link, true, Fate::Gone)).collect();
    spread.tell(db, group, gone).await?;
    let claims = group
        .removed
        .iter()
        .map(|(_, transfer)| reach::transfer_claims(transfer))
        .chain(std::mem::take(&mut group.released));
    let mut freed = loader.claimed(db, Vec::from_iter(claims)).await?;
    freed.extend(db.holders_of(&Vec::from_iter(group.removed.iter().map(|&(seq, _)| seq))).await?);
    group.doubt(db, &freed).await?;
    let mut matched = None;
    loop {
        let whole = fill(change, group, (context, &mut loader), matched.take()).await?;
        let active = group.active.len() + group.doubted.len();
        spread.step(change.db().await?, group, &whole).await?;
        if !group.unexpanded.is_empty() || pins(group).count() != whole.pins {
            continue;
        }
        if group.active.len() + group.doubted.len() > active {
            matched = Some(whole);
        } else if !adopt(change, group, &whole.books).await? {
            change.judge_again(spread.put_off.into_iter().filter(|fact| !group.active.contains(fact)));
            return Ok(whole);
        }
    }
}

/// Loads and matches until the group holds all that it reads. `earlier` is a matching of the very same facts.
async fn fill(
    change: &mut Change<'_>,
    group: &mut Group,
    (context, loader): (&mut Context, &mut Loader),
    mut earlier: Option<Matched>,
) -> Result<Matched> {
    loop {
        let matched = match earlier.take() {
            Some(matched) => matched,
            None => {
                loader.expand(change.db().await?, group).await?;
                spread::activate_ties(group, None);
                group.doubt_payments();
                context.load(change, group).await?;
                match_group(change, group, context)
            }
        };
        let reads = matched.footprints(group).flat_map(|(fact, footprint)| {
            let (is_active, is_doubted) = (group.active.contains(&fact), group.doubted.contains(&fact));
            let is_needed = move |stage| match stage {
                Stage::Claims => false,
                Stage::NearTwins | Stage::FarTwins => is_active && is_doubted,
                Stage::WeakRules => true,
                Stage::Verdict => is_active,
            };
            footprint.reads.iter().filter(move |read| is_needed(read.stage))
        });
        let reads = reads.copied().collect();
        if !(loader.follow(change.db().await?, group, reads).await?
            | context.load_wallets(change, &matched.books).await?)
        {
            return Ok(matched);
        }
    }
}

/// Makes orders of the payments that no record takes. Returns whether there were any.
async fn adopt(change: &mut Change<'_>, group: &mut Group, books: &Books) -> Result<bool> {
    let mut new =
        Vec::from_iter(books.adoptable.iter().filter(|order| group.orders.seq_of(&order.id).is_none()).cloned());
    if new.is_empty() || change.state.is_indexing {
        return Ok(false);
    }
    // A person may have posted an order under such an id.
    let taken = change.db().await?.orders_named(&Vec::from_iter(new.iter().map(|order| &*order.id))).await?;
    new.retain(|order| taken.iter().all(|(_, other)| other.record.id != order.id));
    std::mem::swap(&mut change.group, group);
    let stored = records::store_orders(change, &new).await;
    std::mem::swap(&mut change.group, group);
    stored.map(|()| !new.is_empty())
}
