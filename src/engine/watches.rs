//! Which addresses are followed, and whose history still has to be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_chain::{Anchor, Watched};
use settlewatch_core::domain::{Address, Role, Scope, Timestamp};
use settlewatch_core::matching::{Coverage, Parties, ProofRequest};

use super::{Change, KnownParties, Settings, State};
use crate::store::Reader;
use crate::store::index::NeedKind;

const MOST_PROOFS_AT_ONCE: usize = 10_000;

#[derive(Clone, Default)]
pub struct Watches {
    pub watched: Arc<Watched>,
    pub coverage: BTreeMap<Address, Coverage>,
    /// Counts additions, so that a reading can say which of them it included.
    pub added: u64,
    /// Our addresses and the guarantors, which are watched whether or not a record asks.
    pub always: HashMap<Address, Scope>,
    /// The earliest time from which some record needs each address.
    needed_since: HashMap<Address, Timestamp>,
    /// The earliest time from which an open refund needs all of `always`.
    all_senders_since: Option<Timestamp>,
    /// Not yet part of a proven reading, each with its number.
    unstarted: BTreeMap<Address, u64>,
    /// Not yet read far enough back, each with its number and whether no node serves the rest.
    behind: BTreeMap<Address, (u64, bool)>,
    /// No address of ours that is up to date has its history start later than this.
    shallowest: Option<Timestamp>,
    /// Addresses whose role, coverage or needs have changed.
    pub(super) changed: Vec<Address>,
    /// Some refund's need of all senders has changed.
    pub(super) have_senders_changed: bool,
}

/// History that an address lacks.
pub struct Gap {
    pub address: Address,
    pub coverage: Coverage,
    /// A record needs it from this time.
    pub since: Option<Timestamp>,
    /// It is ours, and is not yet read from this, the start block.
    pub from_block: Option<u64>,
    /// A record or a caller waits for it.
    pub is_awaited: bool,
}

impl Watches {
    pub(super) async fn load(db: &mut Reader, settings: &Settings) -> Result<Self> {
        let mut roots = Vec::from_iter(db.all_address_roles().await?.into_iter().map(|(address, _)| address));
        roots.extend(&settings.config.watch);
        for role in [Role::Ours, Role::Guarantor] {
            roots.extend(db.wallets_with_role(role).await?);
        }
        let parties = KnownParties::of(db, settings, roots).await?;
        let coverage = BTreeMap::from_iter(db.coverage().await?);
        let needed = db.needed_subjects::<Address>(NeedKind::History, usize::MAX).await?;
        let mut watches = Self {
            watched: Arc::new(coverage.iter().map(|(&address, read)| (address, read.scope)).collect()),
            changed: coverage.keys().copied().chain(needed.into_iter().map(|(address, _)| address)).collect(),
            have_senders_changed: true,
            coverage,
            ..Self::default()
        };
        parties.always_watched().for_each(|address| watches.note_role(address, &parties));
        Ok(watches)
    }

    pub(super) fn note_role(&mut self, address: Address, parties: &Parties) {
        let scope =
            parties.is_ours(address).then_some(Scope::All).or(parties.is_guarantor(address).then_some(Scope::Outgoing));
        let before =
            if let Some(scope) = scope { self.always.insert(address, scope) } else { self.always.remove(&address) };
        self.changed.extend((before != scope).then_some(address));
    }

    pub fn is_done(&self) -> bool {
        self.unstarted.is_empty() && self.behind.values().all(|(_, is_cut_off)| *is_cut_off)
    }

    pub fn has_unstarted(&self) -> bool {
        !self.unstarted.is_empty()
    }

    pub(super) fn cut_off_count(&self) -> usize {
        self.behind.values().filter(|(_, is_cut_off)| *is_cut_off).count()
    }

    fn gap(&self, address: Address, start_block: Option<u64>) -> Option<Gap> {
        let (coverage, is_always) = (*self.coverage.get(&address)?, self.always.contains_key(&address));
        let wanted = [self.needed_since.get(&address).copied(), self.all_senders_since.filter(|_| is_always)];
        let since = wanted.into_iter().flatten().find(|&since| !coverage.reaches(since));
        let from_block = start_block.filter(|&start| is_always && coverage.after_block >= start.max(1));
        (since.is_some() || from_block.is_some()).then_some(Gap {
            address,
            coverage,
            since,
            from_block,
            is_awaited: true,
        })
    }
}

impl State {
    pub fn gaps(&self) -> Vec<Gap> {
        self.watches.behind.keys().filter_map(|&address| self.watches.gap(address, self.start_block())).collect()
    }

    /// Refunds that await their second proof, once every address that might have sent them has been read.
    ///
    /// Addresses added after the proof was first asked for do not count, lest a stream of them put it off for ever.
    pub async fn proofs_to_make(&self, db: &mut Reader) -> Result<Vec<ProofRequest>> {
        if !self.backlog.has(NeedKind::Proof) || self.may_hide_a_refund() {
            return Ok(Vec::new());
        }
        let Watches { behind, unstarted, always, coverage, .. } = &self.watches;
        let behind =
            behind.iter().filter(|(_, (_, is_cut_off))| !is_cut_off).map(|(address, (number, _))| (address, number));
        let unread =
            Vec::from_iter(unstarted.iter().chain(behind).filter(|(address, _)| always.contains_key(*address)));
        let is_ready = |(fact, _, request): (_, _, Option<ProofRequest>)| {
            let first_asked = self.proofs_asked_at.get(&fact).unwrap_or(&0);
            request.filter(|request| {
                let is_read = |address| coverage.get(address).is_some_and(|read| read.reaches(request.since));
                unread.iter().all(|&(address, number)| number > first_asked || is_read(address))
            })
        };
        Ok(db
            .needs_until(NeedKind::Proof, i64::MAX, MOST_PROOFS_AT_ONCE)
            .await?
            .into_iter()
            .filter_map(is_ready)
            .collect())
    }
}

/// Starts or stops watching the addresses that have changed, and notes which of them lack history.
pub(super) async fn review(change: &mut Change<'_>) -> Result<()> {
    if std::mem::take(&mut change.state.watches.have_senders_changed) {
        let earliest = change.db().await?.earliest_needs(NeedKind::AllSenders, &[String::new()]).await?;
        change.state.watches.all_senders_since = earliest.first().and_then(|&(_, at)| Timestamp::from_millis(at));
    }
    loop {
        let watches = &mut change.state.watches;
        if watches.all_senders_since.is_some_and(|since| Some(since.whole_second()) <= watches.shallowest) {
            watches.shallowest = None;
            watches.changed.extend(watches.always.keys());
        }
        let mut addresses = std::mem::take(&mut watches.changed);
        if addresses.is_empty() {
            return Ok(());
        }
        addresses.sort_unstable();
        addresses.dedup();
        let needed = change.db().await?.earliest_needs(NeedKind::History, &addresses).await?;
        let needed_since = &mut change.state.watches.needed_since;
        addresses.iter().for_each(|address| _ = needed_since.remove(address));
        needed_since
            .extend(needed.into_iter().filter_map(|(address, at)| Some((address, Timestamp::from_millis(at)?))));
        addresses.into_iter().for_each(|address| review_address(change, address));
    }
}

fn review_address(change: &mut Change<'_>, address: Address) {
    let (start_block, watches) = (change.state.start_block(), &mut change.state.watches);
    let wanted = watches.always.get(&address).copied().or(watches.needed_since.get(&address).map(|_| Scope::Outgoing));
    let present = watches.watched.get(&address).copied();
    if wanted != present {
        let watched: &mut HashMap<_, _> = Arc::make_mut(&mut watches.watched);
        _ = if let Some(scope) = wanted { watched.insert(address, scope) } else { watched.remove(&address) };
        watches.unstarted.remove(&address);
        let narrowed = wanted.filter(|_| wanted < present).zip(watches.coverage.get(&address));
        let coverage = narrowed.map(|(scope, coverage)| Coverage { scope, ..*coverage });
        if wanted.is_some() && coverage.is_none() {
            watches.added += 1;
            watches.unstarted.insert(address, watches.added);
        }
        set_coverage(change, address, coverage);
    }
    let watches = &mut change.state.watches;
    if let Some(gap) = watches.gap(address, start_block) {
        watches.behind.entry(address).or_default().1 = gap.coverage.is_cut_off;
    } else {
        watches.behind.remove(&address);
        let coverage =
            watches.coverage.get(&address).filter(|read| read.after_block > 0 && watches.always.contains_key(&address));
        watches.shallowest = watches.shallowest.max(coverage.map(|coverage| coverage.after_time));
    }
}

/// Starts the history of the addresses that a proven reading after this block included.
pub(super) fn start(change: &mut Change<'_>, included: u64, after: Anchor) {
    for (address, number) in
        Vec::from_iter(change.state.watches.unstarted.extract_if(.., |_, number| *number <= included))
    {
        let scope = change.state.watches.watched[&address];
        set_coverage(change, address, Some(Coverage { scope, ..Coverage::starting_after(after.moment()) }));
        change.state.watches.behind.insert(address, (number, false));
    }
}

pub(super) fn set_coverage(change: &mut Change<'_>, address: Address, coverage: Option<Coverage>) {
    let watches = &mut change.state.watches;
    let before = if let Some(read) = coverage {
        watches.coverage.insert(address, read)
    } else {
        watches.coverage.remove(&address)
    };
    if before == coverage {
        return;
    }
    watches.changed.push(address);
    change.writes().watch(address, coverage.as_ref());
    // A backfill's step matters only to the records whose start it has just passed.
    let earliest = match (before, coverage) {
        (Some(before), Some(now)) if before.is_cut_off == now.is_cut_off && now.after_block > 0 => {
            now.after_time.min(before.after_time)
        }
        // Such a record was waiting for history, and still is.
        (None, Some(now)) if now.after_block > 0 => now.after_time,
        _ => Timestamp::MIN,
    };
    change.meet_needs(NeedKind::History, [address], earliest.millis()..=i64::MAX);
}
