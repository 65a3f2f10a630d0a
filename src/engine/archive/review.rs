//! Matches the books at rest again, a page at a time, after a change that could touch any of them.

use alloy_primitives::keccak256;
use foldhash::HashSet;
use settlewatch_core::domain::Address;
use settlewatch_core::matching::RULES_DIGEST;

use super::Dossier;
use crate::config::Config;
use crate::engine::State;
use crate::engine::links::{Fact, Key};

const ROWS_IN_A_PAGE: usize = 200;
/// Other changes wait for a page, so it is small.
const FACTS_IN_A_PAGE: usize = 500;
/// A party with more loose transfers than this, such as a shop's own address, is left to a review.
const MOST_STIRRED_AT_ONCE: usize = 50_000;

/// Tells apart the settings, and the releases, that could give other books.
pub fn settings_digest(config: &Config, chosen_start: Option<u64>) -> String {
    let release = env!("CARGO_PKG_VERSION");
    keccak256(format!("{release} {RULES_DIGEST} {:?} {:?} {chosen_start:?}", config.policy, config.watch)).to_string()
}

impl State {
    /// Has every book matched again: those in memory now, and the others in the background.
    pub fn review_all(&mut self) {
        self.dirty.extend(self.archive.residences.keys());
        self.archive.review.after = Some((-1, 0));
        self.writes.review(&self.archive.review);
    }

    pub fn is_reviewing(&self) -> bool {
        self.archive.review.after.is_some()
    }

    pub(in crate::engine) fn review_page(&mut self) {
        let Some(after) = self.archive.review.after else { return };
        let rows = self.archive.source.read(async |db| db.dossier_rows::<Dossier>(after, ROWS_IN_A_PAGE).await);
        // A transfer is filed under both its sides, and one between two of ours has no finding.
        let ours: HashSet<Key> = self.parties.ours().map(Key::party).collect();
        let is_last_page = rows.len() < ROWS_IN_A_PAGE;
        let (mut rows, mut facts) = (rows.into_iter().peekable(), Vec::<Fact>::new());
        while let Some((key, row, dossier)) = rows.next_if(|_| facts.len() < FACTS_IN_A_PAGE) {
            self.archive.review.after = Some((key.cast_signed(), row));
            if ours.contains(&Key(key)) {
                self.ask([Key(key)]);
                if !self.graph.node(Key(key)).joins {
                    continue;
                }
            }
            facts.extend(dossier.members);
        }
        self.archive.review.after.take_if(|_| is_last_page && rows.peek().is_none());
        self.writes.review(&self.archive.review);
        if after.0 >= 0 && !self.is_reviewing() {
            tracing::info!("every book has been matched again");
        }
        self.recall(facts.clone());
        // Horizons depend on the settings too.
        for fact in self.recall_groups(&facts) {
            self.archive.outdate(fact);
            self.dirty.push(fact);
        }
    }

    /// Has every fact of this party matched again, since its standing has changed.
    pub(in crate::engine) fn stir(&mut self, address: Address) {
        self.archive.turn.stirred.push(Key::party(address));
    }

    pub(in crate::engine) fn wake_stirred(&mut self) {
        let mut keys = std::mem::take(&mut self.archive.turn.stirred);
        keys.sort_unstable();
        keys.dedup();
        self.ask(keys.iter().copied());
        let is_large = |key: &Key| {
            let node = &self.graph.nodes[key];
            !node.joins && node.at_rest().is_some_and(|dossier| dossier.count > MOST_STIRRED_AT_ONCE)
        };
        let (large, small): (Vec<Key>, Vec<Key>) = keys.iter().copied().partition(is_large);
        self.wake(small);
        if !large.is_empty() {
            self.review_all();
        }
        self.dirty.extend(keys.into_iter().flat_map(|key| self.graph.facts_at(key)));
    }
}
