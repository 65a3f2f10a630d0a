//! How far each fact reaches, so that a change can be matched without the facts that it cannot touch.
//!
//! Each fact gets a [`Footprint`]: the topics that it is a member of, and the parts of topics that the rules looked through
//! for it. If a group holds all that its facts read, and every record in it has its refunds and its transfers, then the
//! group's books are those that all the facts together would give. Each rule states its own reach, beside its code.

mod links;
mod records;
mod transfers;

use smallvec::SmallVec;

pub use links::{IndexRange, Key, Link, ROLE_BITS, Role, Span, Topic, index_digest};
pub use records::{of_decision, order_claims, refund_claims};
pub use transfers::transfer_claims;

use super::working_set::WorkingSet;
use crate::domain::{Hash, Timestamp};

/// When a read is made. The result of an early one often makes the later ones needless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Claims,
    /// The choice among equal records. A fact that nothing has put in doubt keeps the choice that is stored.
    NearTwins,
    FarTwins,
    WeakRules,
    /// It bears on statuses and alerts alone, which are not written for context.
    Verdict,
}

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub key: Key,
    pub span: Span,
    /// A long span is loaded outwards from here, since a near fact often settles the matter and shortens it.
    pub around: i64,
    pub stage: Stage,
}

#[derive(Debug, Default)]
pub struct Footprint {
    pub links: SmallVec<[Link; 2]>,
    pub reads: SmallVec<[Read; 2]>,
    /// It reads every transfer of these transactions.
    pub transactions: SmallVec<[Hash; 1]>,
    /// Of a transfer: something other than the records' books, such as an alert, may rest on it.
    pub is_stray: bool,
    /// The time of the fact.
    around: i64,
}

/// They line up with the records and transfers in [`Facts`](super::Facts).
pub struct Footprints {
    pub orders: Vec<Footprint>,
    pub refunds: Vec<Footprint>,
    pub transfers: Vec<Footprint>,
}

impl Footprint {
    fn at(time: Timestamp) -> Self {
        Self { around: time.millis(), ..Self::default() }
    }

    pub(super) fn join(&mut self, topic: Topic<'_>, span: Span) {
        self.links.push(Link::new(topic.key(Role::Member), span));
    }

    /// Reads a topic's members. A change among them reaches this fact only if they read it in turn.
    pub(super) fn read(&mut self, stage: Stage, topic: Topic<'_>, span: Span) {
        self.read_key(stage, topic.key(Role::Member), span);
    }

    /// Reads a topic's members, and is matched again when one of them changes.
    pub(super) fn watch(&mut self, stage: Stage, topic: Topic<'_>, span: Span) {
        let role = if stage == Stage::Verdict { Role::VerdictWatcher } else { Role::MatchWatcher };
        self.links.push(Link::new(topic.key(role), span));
        self.read(stage, topic, span);
    }

    /// Reads the facts that compete for a topic's members.
    pub(super) fn read_watchers(&mut self, stage: Stage, topic: Topic<'_>, span: Span) {
        self.read_key(stage, topic.key(Role::MatchWatcher), span);
    }

    fn read_key(&mut self, stage: Stage, key: Key, span: Span) {
        self.reads.push(Read { key, span, around: self.around.clamp(span.since, span.until), stage });
    }

    fn read_claim(&mut self, claimed: Hash) {
        self.read(Stage::Claims, Topic::Claim(claimed), Span::TIMELESS);
    }

    fn read_transaction(&mut self, hash: Hash) {
        self.read_claim(hash);
        self.transactions.push(hash);
    }

    fn finished(mut self) -> Self {
        self.links.sort_unstable();
        self.links.dedup();
        self
    }
}

pub(super) fn footprints(work: &WorkingSet<'_>) -> Footprints {
    let blank = |count| Vec::from_iter(std::iter::repeat_with(Footprint::default).take(count));
    let (orders, refunds) = (blank(work.order_count), blank(work.obligations.len() - work.order_count));
    let mut all = Footprints { orders, refunds, transfers: blank(work.transfers.len()) };
    let (uses, mut noted) = (transfers::Uses::of(work), work.trail.verdict_reads.take());
    for (slot, obligation) in work.obligations.iter().enumerate() {
        let (mut footprint, list) = match obligation.refund {
            None => (records::of_order(work, &uses, slot), &mut all.orders),
            Some(refund) => (records::of_refund(work, slot, refund), &mut all.refunds),
        };
        for (role, topic, span, around) in noted.remove(&slot).into_iter().flatten() {
            footprint.around = around.millis();
            footprint.links.push(Link::new(topic.key(role), span));
            footprint.read(Stage::Verdict, topic, span);
        }
        list[obligation.input] = footprint.finished();
    }
    for (position, &input) in work.transfer_inputs.iter().enumerate() {
        all.transfers[input] = transfers::of_transfer(work, &uses, position).finished();
    }
    all
}

pub(super) use transfers::{Use, Uses};
