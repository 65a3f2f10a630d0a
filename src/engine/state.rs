//! The open work in memory: how it is read at a start, and what it tells of itself.

use std::collections::BTreeMap;

use foldhash::HashMap;
use settlewatch_core::domain::{Alert, Classes, Subject, Timestamp};
use settlewatch_core::matching::check::Reservation;
use settlewatch_core::matching::{Evidence, GroupTotals, Parties, Policy, UnmatchedDays, WriteOffs};

use super::Status;
use super::agenda::Agenda;
use super::alerts::Alerts;
use super::archive::{Archive, Source, settings_digest};
use super::escrow::Escrows;
use super::graph::Graph;
use super::links::{Fact, Key};
use super::observed::Observed;
use super::stock::{Shelf, Stock};
use super::totals::Totals;
use super::transfers::Transfers;
use super::watches::Watches;
use crate::config::Config;
use crate::store::{Position, Review, Writes};

/// A method that takes `&self` sees only what is in memory. One that may need closed books takes `&mut self`, and
/// recalls them.
pub struct State {
    pub(super) policy: Policy,
    pub(super) stock: Stock,
    pub(super) archive: Archive,
    pub(super) write_offs: WriteOffs,
    pub(super) classes: Classes,
    pub(super) parties: Parties,
    pub(super) evidence: Evidence,
    pub(super) graph: Graph,
    pub(super) agenda: Agenda,
    pub(super) watches: Watches,
    pub(super) observed: Observed,
    pub(super) escrows: Escrows,
    /// By order id.
    pub(super) reservations: HashMap<String, Vec<Reservation>>,
    /// The name of the key whose change this is.
    pub(super) caller: Option<String>,
    pub(super) alerts: Alerts,
    /// Subjects with a new alert that waits until every final transfer has been traced, each with all of its alerts.
    pub(super) put_off: BTreeMap<Fact, (Subject, Vec<Alert>)>,
    pub(super) writes: Writes,
    pub(super) dirty: Vec<Fact>,
    pub(super) position: Option<Position>,
    /// Changes at each reorg. A reading begun under another value may be of the old branch.
    pub(super) epoch: u64,
    pub(super) is_at_head: bool,
    /// False during the first matching after a load, when settings may have changed.
    pub(super) has_settled: bool,
    pub(super) unmatched: UnmatchedDays,
    pub(super) group_totals: GroupTotals,
    pub(super) totals: Totals,
}

impl State {
    pub(super) fn restore(config: &Config, source: Source, epoch: u64) -> Self {
        let (opening, totals, activity) = source.read(async |db| {
            Ok((db.opening(config.chain.start_block).await?, db.setting("totals").await?, db.activity().await?))
        });
        let common = opening.common;
        let (settings, review) = (settings_digest(config, common.chosen_start), common.review);
        let is_reviewed = review.as_ref().is_some_and(|review| review.settings == settings);
        if review.is_some() && !is_reviewed {
            tracing::warn!("the books were matched under other settings, or by another release; matching them again");
        }
        let review = Review { settings, ..review.unwrap_or_default() };
        let newest_at_rest = common.position.and_then(|position| position.finality).unwrap_or((0, Timestamp::MIN));
        let mut state = Self {
            policy: config.policy,
            stock: Stock {
                orders: Shelf::after(opening.last_order),
                refunds: Shelf::after(opening.last_refund),
                rulings: HashMap::default(),
                transfers: Transfers::default(),
            },
            archive: Archive::new(source, review, newest_at_rest),
            write_offs: WriteOffs::new(common.write_offs),
            classes: Classes::new(common.classifications),
            parties: Parties::with_address_roles(&config.watch, opening.address_roles),
            escrows: Escrows::at(opening.escrow_cursor, &common.evidence),
            evidence: common.evidence,
            graph: Graph::default(),
            agenda: Agenda::default(),
            watches: Watches::default(),
            observed: Observed::default(),
            caller: None,
            reservations: opening.reservations,
            alerts: Alerts::restore(config, opening.alerts, opening.has_alerts_at_rest),
            writes: Writes::after_event(opening.last_event),
            put_off: BTreeMap::new(),
            dirty: Vec::new(),
            position: common.position,
            epoch,
            is_at_head: false,
            has_settled: false,
            unmatched: UnmatchedDays::default(),
            group_totals: GroupTotals::default(),
            totals: Totals::restore(totals.unwrap_or_default(), activity),
        };
        let ours = Vec::from_iter(state.parties.ours());
        state.recall_wallets(ours.into_iter().chain(opening.wallets_with_roles));
        state.parties.derive_roles();
        state.read_open_facts(opening.open_facts);
        state.unmatched.revisit(state.alerts.subjects());
        state.group_totals.revisit(state.alerts.subjects());
        state.restore_watches();
        state.observed.review.extend(state.evidence.wallets.keys());
        if !is_reviewed {
            state.writes.watch_list(&config.watch);
            state.review_all();
        }
        state
    }

    /// Of the facts in memory alone.
    pub(super) fn mark_dirty(&mut self, key: Key) {
        self.dirty.extend_from_slice(self.graph.facts_at(key));
    }

    /// Says whose change this is, until it has been matched.
    pub fn called_by(&mut self, key: Option<String>) -> &mut Self {
        self.writes.set_actor(key.clone());
        self.caller = key;
        self
    }

    /// The present by the chain, or by the wall clock while the chain's is not known.
    pub fn present(&self) -> Timestamp {
        self.position.filter(|_| self.is_at_head).map_or_else(crate::clock::now, |position| position.proven.time)
    }

    /// Takes in a fact that is new or amended.
    pub(super) fn link(&mut self, fact: Fact) {
        self.graph.add(fact, &self.stock);
        self.archive.outdate(fact);
        self.archive.turn.arrivals.push(fact);
        self.dirty.push(fact);
    }

    /// Ends a turn: all that it changed is then in `writes`.
    pub(super) fn prepare_commit(&mut self) {
        if self.is_reviewing() {
            self.review_page();
            self.match_changes();
        }
        self.rest();
        self.totals.save(&mut self.writes);
    }

    /// Tells the log and the metrics what has just been committed.
    pub(super) fn announce(&mut self) {
        self.alerts.announce();
        self.totals.announce(self.position.as_ref(), self.watches.cut_off_count());
        let count = i64::try_from(self.archive.residences.len()).unwrap_or(i64::MAX);
        crate::metrics::METRICS.facts_in_memory.set(count);
    }

    pub(super) fn status(&self) -> Status {
        let has_lookups = !(self.agenda.receipts.is_empty()
            && self.agenda.proofs.is_empty()
            && self.agenda.traces.is_empty()
            && self.headers_to_check().is_empty());
        Status {
            head_block: self.position.map(|position| position.head),
            scanned_block: self.position.map(|position| position.proven.number),
            final_block: self.evidence.final_block,
            as_of: self.evidence.clock,
            caught_up: self.is_at_head
                && self.watches.is_done()
                && self.is_observer_done()
                && !self.is_escrow_behind()
                && self.is_escrow_current()
                && !self.is_reviewing()
                && !has_lookups,
            scanned_at: self.position.map(|position| position.proven.time),
            is_tracing: self.may_hide_a_refund(),
            last_event: self.writes.last_event(),
        }
    }
}
