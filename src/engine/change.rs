//! One transaction: what its commands may read and write, and the steps that end it.

use anyhow::Result;
use settlewatch_core::domain::{Address, Nominator, Scope};
use settlewatch_core::matching::OrderRole;
use settlewatch_core::matching::reach::{Key, Span};

use super::commands::{imports, roles};
use super::effect::Tracker;
use super::rematch::{self, Group};
use super::{KnownParties, State, observed, watches};
use crate::store::accounting::PaymentChanges;
use crate::store::index::{Fact, NeedKind};
use crate::store::{Reader, Remarks, Writes};

/// Work that no command waits for is done this many facts at a time, so that other commands get their turn.
pub const PAGE: usize = 500;

pub struct Change<'s> {
    pub state: &'s mut State,
    /// The name of the API key whose command is running.
    pub actor: Option<String>,
    db: Reader,
    writes: Writes,
    /// The facts that commands have added, amended or removed.
    pub(super) group: Group,
    /// Other facts that must be matched again before the commit.
    seeds: Vec<Fact>,
    /// The observed wallets that must be judged again before the commit.
    pub(super) wallets_to_review: Vec<Address>,
    /// Needs that have been met, gathered so that one statement finds their facts.
    met_needs: Vec<(NeedKind, Vec<String>, std::ops::RangeInclusive<i64>)>,
    /// What has been read of addresses, with all that this transaction has changed of them.
    parties: KnownParties,
    pub(super) payments: PaymentChanges,
    /// Roles that an amendment may have taken from an address.
    pub(super) doubted_roles: Vec<(Address, OrderRole)>,
    /// Set while someone wants to know what the running command moves.
    pub(super) tracker: Option<Tracker>,
    has_begun: bool,
    has_changed: bool,
}

impl<'s> Change<'s> {
    pub(super) fn new(state: &'s mut State, db: Reader) -> Self {
        let (group, seeds, wallets_to_review, met_needs, parties, payments) = Default::default();
        let writes = Writes::after_event(state.last_event);
        Self {
            state,
            actor: None,
            db,
            writes,
            group,
            seeds,
            wallets_to_review,
            met_needs,
            parties,
            payments,
            doubted_roles: Vec::new(),
            tracker: None,
            has_begun: false,
            has_changed: false,
        }
    }

    /// What earlier commands set off is matched under their own actor's name, before another's begins.
    pub(super) async fn begin_command(&mut self, actor: Option<String>) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) && actor != self.actor {
            self.match_changes().await?;
        }
        self.writes.set_actor(actor.clone());
        self.actor = actor;
        Ok(())
    }

    /// Whether anything has been changed since this was last asked.
    pub(super) fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// The database, with all that has been written so far. A new order or refund is not in it until it has been matched.
    pub async fn db(&mut self) -> Result<&mut Reader> {
        Ok(self.state_and_db().await?.1)
    }

    pub async fn state_and_db(&mut self) -> Result<(&State, &mut Reader)> {
        self.writes.flush(&mut self.db).await?;
        Ok((self.state, &mut self.db))
    }

    pub fn writes(&mut self) -> &mut Writes {
        self.state_and_writes().1
    }

    pub(super) fn state_and_writes(&mut self) -> (&mut State, &mut Writes) {
        self.has_changed = true;
        (self.state, &mut self.writes)
    }

    /// Unlike `writes`, this counts as no change.
    pub(super) fn set_remarks(&mut self, remarks: Option<Remarks>) {
        self.writes.set_remarks(remarks);
    }

    pub(super) fn track(&mut self, note: impl FnOnce(&mut Tracker)) {
        self.tracker.as_mut().map(note);
    }

    /// Adds a sentence to the running command's preview.
    pub fn warn(&mut self, warning: String) {
        self.track(|tracker| tracker.warn(warning));
    }

    /// Marks a fact of the group as added or amended by the running command.
    pub(super) fn edit(&mut self, fact: Fact, is_new: bool) {
        self.has_changed = true;
        self.group.edit(fact, is_new);
    }

    /// It knows these addresses, and all their kin.
    pub async fn parties(&mut self, addresses: impl IntoIterator<Item = Address>) -> Result<&mut KnownParties> {
        let unknown = self.parties.unknown(addresses);
        if !unknown.is_empty() {
            self.writes.flush(&mut self.db).await?;
            self.parties.load(&mut self.db, &self.state.settings, unknown).await?;
        }
        Ok(&mut self.parties)
    }

    /// Adds the addresses that these records have named to what `parties` knows.
    pub(super) async fn load_nominations(&mut self, of: &[Nominator]) -> Result<()> {
        self.parties(
            of.iter().filter_map(|one| if let &Nominator::Wallet(wallet) = one { Some(wallet) } else { None }),
        )
        .await?;
        let records = Vec::from_iter(of.iter().filter(|one| !matches!(one, Nominator::Wallet(_))).cloned());
        if !records.is_empty() {
            self.writes.flush(&mut self.db).await?;
            self.parties.load_nominations(&mut self.db, &records).await?;
        }
        Ok(())
    }

    /// Has the watch list follow the roles that these addresses now have.
    pub(super) async fn note_roles(&mut self, addresses: &[Address]) -> Result<()> {
        self.parties(addresses.iter().copied()).await?;
        for &address in addresses {
            let (was_ours, is_ours) =
                (self.state.watches.always.get(&address) == Some(&Scope::All), self.parties.is_ours(address));
            self.track(|tracker| tracker.address(address, was_ours, is_ours));
            self.state.watches.note_role(address, &self.parties);
        }
        Ok(())
    }

    /// It must have changed none of them.
    pub(super) fn forget_parties(&mut self) {
        self.parties = KnownParties::default();
    }

    pub(super) fn known_parties(&self) -> &KnownParties {
        &self.parties
    }

    pub(super) fn rematch(&mut self, facts: impl IntoIterator<Item = Fact>) {
        self.seeds.extend(facts.into_iter().inspect(|&fact| _ = self.group.doubted.insert(fact)));
    }

    /// As `rematch`, after a change that cannot alter the choice among equal records, such as a block becoming final.
    pub(super) fn judge_again(&mut self, facts: impl IntoIterator<Item = Fact>) {
        self.seeds.extend(facts);
    }

    /// A few facts are matched in this commit, and so are as many as a large group would load anyway. More are queued.
    async fn rematch_or_queue(&mut self, facts: Vec<Fact>, may_move: bool) -> Result<()> {
        match facts.len() > PAGE + 2 * self.group.edits.len() {
            true => self.db().await?.mark_dirty(&facts, may_move).await?,
            false if may_move => self.rematch(facts),
            false => self.judge_again(facts),
        }
        Ok(())
    }

    /// Has all the facts under these keys matched again.
    pub(super) async fn rematch_topics(&mut self, keys: Vec<Key>) -> Result<()> {
        let facts = self.db().await?.linked(keys, Span::ALWAYS, usize::MAX).await?;
        self.rematch_or_queue(facts, true).await
    }

    /// Has the facts with a need of this kind, about these subjects and from this time or block on, matched again.
    pub(super) fn meet_needs(
        &mut self,
        kind: NeedKind,
        subjects: impl IntoIterator<Item = impl ToString>,
        at: std::ops::RangeInclusive<i64>,
    ) {
        let subjects = Vec::from_iter(subjects.into_iter().map(|subject| subject.to_string()));
        match self.met_needs.last_mut().filter(|last| (last.0, &last.2) == (kind, &at)) {
            Some((_, earlier, _)) => earlier.extend(subjects),
            None if subjects.is_empty() => {}
            None => self.met_needs.push((kind, subjects, at)),
        }
    }

    /// Brings the books up to date with the commands so far. That may change what is watched, and so what counts as scanned.
    pub async fn match_changes(&mut self) -> Result<()> {
        loop {
            roles::review(self).await?;
            for (kind, subjects, at) in std::mem::take(&mut self.met_needs) {
                let facts = self.db().await?.needing(kind, subjects, at, usize::MAX).await?;
                self.rematch_or_queue(facts, kind == NeedKind::Events).await?;
            }
            let seeds = std::mem::take(&mut self.seeds);
            rematch::run(self, seeds).await?;
            if !self.state.is_indexing {
                watches::review(self).await?;
                observed::review(self).await?;
            }
            if self.seeds.is_empty() && self.met_needs.is_empty() && !self.group.has_edits() {
                return self.read_backlog().await;
            }
        }
    }

    pub(super) async fn read_backlog(&mut self) -> Result<()> {
        self.state.backlog = self.db().await?.backlog().await?;
        Ok(())
    }

    /// Matches up to a page of the facts and wallets that wait their turn.
    async fn match_due(&mut self) -> Result<()> {
        let mut room = PAGE;
        if !self.state.is_indexing && imports::undo_next_rows(self).await? {
            return Ok(());
        }
        while room > 0 && self.state.has_matching_due() {
            for (kind, by) in Vec::from_iter(self.state.due_needs()) {
                let due = self.db.needs_until::<()>(kind, by, room).await?;
                self.seeds.extend(due.into_iter().map(|(fact, ..)| fact));
            }
            if self.state.backlog.has_dirty {
                for (fact, is_doubted) in self.db.take_dirty(room).await? {
                    if is_doubted { self.rematch([fact]) } else { self.judge_again([fact]) }
                }
            }
            observed::take_due(self, room).await?;
            room = room.saturating_sub((self.seeds.len() + self.wallets_to_review.len()).max(1));
            self.match_changes().await?;
        }
        Ok(())
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        self.match_changes().await?;
        self.actor = None;
        self.writes.set_actor(None);
        self.match_due().await?;
        self.state.totals.save(&mut self.writes);
        self.db.add_payments(std::mem::take(&mut self.payments)).await?;
        self.db().await?.commit().await?;
        self.state.last_event = self.writes.last_event();
        Ok(())
    }
}
