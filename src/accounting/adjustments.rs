//! Finds what has changed in closed months: the entries that they would have now, less those that they froze.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Asset, Timestamp};

use super::entry::{Entry, Flow, Line, netted};
use crate::store::Reader;

/// A record whose token was corrected has its entry reversed in the one, and posted in the other.
type Key = (Asset, String);

fn key(entry: &Entry) -> Key {
    (entry.asset, entry.key.clone())
}

/// Holds one number for each entry that has not been met again, and whole entries only where they differ.
pub struct Comparison {
    /// The frozen journals, by name.
    lists: Vec<String>,
    /// Digests add up as amounts do, so an entry and its earlier adjustments come to what it is now.
    frozen: HashMap<Key, u128>,
    changed: HashMap<Key, Entry>,
    /// The frozen balances of addresses that joined or left. No record is behind them, so they stand for good.
    pub standing: Vec<Entry>,
}

pub fn digest(entry: &Entry) -> u128 {
    let half = |seed, line: &Line| u128::from(foldhash::quality::FixedState::with_seed(seed).hash_one(line.account));
    let weighted = entry
        .lines
        .iter()
        .map(|line| (half(1, line) << 64 | half(2, line) | 1).wrapping_mul(line.amount.units() as u128));
    weighted.fold(0, u128::wrapping_add)
}

impl Comparison {
    pub async fn with(db: &mut Reader, lists: Vec<String>) -> Result<Self> {
        let mut frozen: HashMap<Key, u128> = HashMap::default();
        let mut standing = Vec::new();
        each_frozen(db, &lists, |entry| {
            if entry.flow == Some(Flow::Addresses) {
                return standing.push(entry);
            }
            let more = digest(&entry);
            let sum = frozen.entry((entry.asset, entry.key)).or_default();
            *sum = sum.wrapping_add(more);
        })
        .await?;
        Ok(Self { lists, frozen, changed: HashMap::default(), standing })
    }

    /// Takes an entry that is dated in a closed month.
    pub fn add(&mut self, entry: Entry) {
        let key = key(&entry);
        if self.frozen.remove(&key).unwrap_or(0) != digest(&entry) {
            self.changed.insert(key, entry);
        }
    }

    pub async fn adjustments(self, db: &mut Reader, dated: Timestamp) -> Result<Vec<Entry>> {
        let Self { lists, frozen: mut gone, mut changed, .. } = self;
        gone.retain(|_, digest| *digest != 0);
        if changed.is_empty() && gone.is_empty() {
            return Ok(Vec::new());
        }
        each_frozen(db, &lists, |old| {
            let (key, reversal) = (key(&old), old.lines.iter().cloned().map(Line::reversed));
            if let Some(entry) = changed.get_mut(&key) {
                entry.lines.extend(reversal);
            } else if gone.contains_key(&key) {
                let (at, memo) = (old.corrects.unwrap_or(old.at), format!("Reversed: {}", old.memo));
                changed.insert(key, Entry { at, memo, lines: reversal.collect(), ..old });
            }
        })
        .await?;
        let adjustment = |now: Entry| {
            let corrected = Entry::new(now.key, dated, now.asset, now.memo, netted(now.lines));
            Entry { flow: now.flow, corrects: Some(now.at), ..corrected }
        };
        Ok(changed.into_values().map(adjustment).collect())
    }
}

pub async fn each_frozen(db: &mut Reader, lists: &[String], mut visit: impl FnMut(Entry)) -> Result<()> {
    for list in lists {
        db.each_chunk(list, |chunk: Vec<Entry>| chunk.into_iter().for_each(&mut visit)).await?;
    }
    Ok(())
}
