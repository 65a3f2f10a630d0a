//! The little that is kept in memory: the settings, where the readers stand, and the running totals.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::keccak256;
use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, Timestamp};
use settlewatch_core::matching::{Evidence, Policy, RULES_DIGEST};

use super::alerts::AlertNews;
use super::observed::Observer;
use super::totals::Totals;
use super::watches::Watches;
use crate::config::Config;
use crate::routing::Routing;
use crate::store::index::{Backlog, Fact, NeedKind};
use crate::store::{Position, Reader};

/// The reader of escrows follows the head by one step. Further behind than this, it is catching up.
const USUAL_ESCROW_LAG: Duration = Duration::from_secs(30);

pub struct Settings {
    pub config: Config,
    pub(super) watched: HashSet<Address>,
    pub(super) routing: Routing,
}

impl Settings {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), watched: config.watch.iter().copied().collect(), routing: Routing::new(config) }
    }
}

/// Tells apart the settings, and the rules, that could give other books.
pub fn settings_digest(config: &Config, chosen_start: Option<u64>) -> String {
    let release = env!("CARGO_PKG_VERSION");
    keccak256(format!("{release} {RULES_DIGEST} {:?} {:?} {chosen_start:?}", config.policy, config.watch)).to_string()
}

#[derive(Clone)]
pub struct State {
    pub settings: Arc<Settings>,
    pub position: Option<Position>,
    /// Changes at each reorg. A reading begun under another value may be of the old branch.
    pub epoch: u64,
    pub is_at_head: bool,
    /// The block that the settings ask to have explained from.
    pub(super) chosen_start: Option<u64>,
    /// Contracts' events are read up to this block, and no later one is final. `None` until an order needs them.
    pub escrow_cursor: Option<Anchor>,
    pub watches: Watches,
    pub observer: Observer,
    pub backlog: Backlog,
    /// For each refund that awaits its second proof, how many watches had been added when it began to.
    pub(super) proofs_asked_at: HashMap<Fact, u64>,
    /// When holds that had run out were last deleted.
    pub holds_swept_at: Timestamp,
    /// The index is being built again, and until it is whole no book is written.
    pub(super) is_indexing: bool,
    /// The ids of the imports that are being undone, oldest first.
    pub undoing: Vec<String>,
    pub totals: Totals,
    pub(super) alerts: AlertNews,
    pub(super) last_order: u64,
    pub(super) last_refund: u64,
    pub(super) last_write_off: u64,
    pub(super) last_classification: u64,
    pub(super) last_event: i64,
    #[cfg(test)]
    pub(super) largest_group: usize,
}

impl State {
    pub(super) async fn load(settings: Arc<Settings>, db: &mut Reader, epoch: u64) -> Result<Self> {
        let [last_order, last_refund, last_write_off, last_classification, last_event] = db.last_numbers().await?;
        Ok(Self {
            position: db.position().await?,
            epoch,
            is_at_head: false,
            chosen_start: db.chosen_start(settings.config.chain.start_block).await?,
            escrow_cursor: db.setting("escrow").await?,
            watches: Watches::load(db, &settings).await?,
            observer: Observer::load(db).await?,
            backlog: db.backlog().await?,
            proofs_asked_at: HashMap::default(),
            holds_swept_at: Timestamp::MIN,
            is_indexing: false,
            undoing: db.setting("undoing").await?.unwrap_or_default(),
            totals: Totals::restore(db.setting("totals").await?.unwrap_or_default(), db.activity().await?),
            alerts: AlertNews::load(db).await?,
            last_order,
            last_refund,
            last_write_off,
            last_classification,
            last_event: last_event.cast_signed(),
            settings,
            #[cfg(test)]
            largest_group: 0,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.settings.config.policy
    }

    pub fn proven_block(&self) -> Option<u64> {
        self.position.map(|position| position.proven.number)
    }

    pub fn final_block(&self) -> Option<u64> {
        self.position?.finality.map(|(block, _)| block)
    }

    /// The time of the newest final block.
    pub fn clock(&self) -> Option<Timestamp> {
        self.position?.finality.map(|(_, time)| time)
    }

    /// Transfers before this block need no explanation.
    pub fn start_block(&self) -> Option<u64> {
        self.chosen_start.or(self.position.map(|position| position.first_block))
    }

    /// The present by the chain, or by the wall clock while the chain's is not known.
    pub fn present(&self) -> Timestamp {
        self.position.filter(|_| self.is_at_head).map_or_else(crate::clock::now, |position| position.proven.time)
    }

    /// What holds for every fact. What is known of particular ones is added as they are loaded.
    pub fn evidence(&self) -> Evidence {
        let (clock, final_block, start_block) = (self.clock(), self.final_block(), self.start_block());
        Evidence { clock, final_block, start_block, observed: self.observer.through, ..Evidence::default() }
    }

    /// Whether a refund may have left us through a contract unseen, or reached us through one.
    pub fn may_hide_a_refund(&self) -> bool {
        self.backlog.has(NeedKind::RefundTrace)
    }

    /// Whether a `match_reorged` may be open.
    pub fn has_reorged_matches(&self) -> bool {
        self.alerts.has_reorged
    }

    pub fn is_escrow_current(&self) -> bool {
        let lag = self.position.zip(self.escrow_cursor).map(|(head, cursor)| head.proven.time.since(cursor.time));
        lag.is_none_or(|lag| lag <= USUAL_ESCROW_LAG)
    }

    pub(super) fn has_untraced_past(&self) -> bool {
        [NeedKind::RefundTrace, NeedKind::PaymentTrace]
            .into_iter()
            .any(|kind| self.backlog.has_due(kind, self.final_block()))
    }

    /// The kinds of need that nothing more has to be read for, each with the time up to which they are due.
    pub(super) fn due_needs(&self) -> impl Iterator<Item = (NeedKind, i64)> {
        let all = [
            (NeedKind::Wake, self.clock()),
            (NeedKind::Observed, self.observer.through.map(|through| through.time)),
            (NeedKind::AllTraced, (!self.has_untraced_past()).then_some(Timestamp::MAX)),
        ];
        let all = all.into_iter().filter_map(|(kind, by)| Some((kind, by?.millis())));
        all.filter(|&(kind, by)| self.backlog.has_due(kind, Some(by)))
    }

    /// Whether any facts or wallets wait their turn to be judged again.
    pub fn has_matching_due(&self) -> bool {
        !self.is_indexing
            && (self.backlog.has_dirty
                || !self.undoing.is_empty()
                || self.due_needs().next().is_some()
                || super::observed::is_review_due(self))
    }

    /// Tells the log and the metrics what has just been committed.
    pub(super) fn announce(&mut self) {
        self.alerts.announce();
        self.totals.announce(self.position.as_ref(), self.watches.cut_off_count());
    }
}
