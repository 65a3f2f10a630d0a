//! One step of a backfill: the newest of the blocks that are lacking.

use settlewatch_chain::{Anchor, End, Fault, Pool, Priority, ReadRequest, Reading, Watched};
use settlewatch_core::domain::{Address, Asset};

use crate::engine::Gap;
use crate::engine::commands::chain::Backfilled;

/// So that a step's commit holds the engine briefly.
const TRANSFERS_PER_STEP: u64 = if cfg!(test) { 200 } else { 10_000 };

pub struct Step<'g> {
    pub gaps: &'g [Gap],
    /// The address whose gap ends at `last`.
    pub lead: Address,
    /// Read the blocks after `floor`, up to `last`, or as many of the newest as one step takes.
    pub floor: u64,
    pub last: u64,
    pub longest_range: u64,
    pub asset: Option<Asset>,
    pub witness: Anchor,
}

pub struct Stepped {
    pub done: Backfilled,
    pub by_index: bool,
    /// As a reading's.
    pub full_reach: u64,
}

impl Step<'_> {
    /// How many transfers it aims at. Past twice as many it is cut short.
    ///
    /// Every step moves each gap's mark, so with fewer transfers than gaps the whole work would grow as their product.
    pub fn aim(&self) -> u64 {
        TRANSFERS_PER_STEP.max(self.gaps.len() as u64)
    }

    /// The addresses whose history would join on to a reading of the blocks after `floor`.
    fn riders(&self, floor: u64, is_wanted: impl Fn(&Gap) -> bool) -> Watched {
        let joins = |gap: &&Gap| (floor + 1..=self.last).contains(&gap.coverage.after_block) && is_wanted(gap);
        self.gaps.iter().filter(joins).map(|gap| (gap.address, gap.coverage.scope)).collect()
    }

    fn request<'r>(&self, watched: &'r Watched, may_use_index: bool) -> ReadRequest<'r> {
        let whole = ReadRequest::new(watched, (self.floor + 1, self.last), End::Newest, self.witness);
        ReadRequest { longest_range: self.longest_range, asset: self.asset, may_use_index, ..whole }
    }

    pub async fn read(&self, pool: &Pool) -> Result<Stepped, Fault> {
        pool.survey_if_needed().await;
        // An index is asked for one address at a time, and only for history that something waits for.
        let awaited = self.riders(self.floor, |gap| gap.is_awaited);
        let by_index = awaited.contains_key(&self.lead) && pool.prefers_index(&self.request(&awaited, true));
        let mut watched = self.riders(self.floor, |gap| !by_index || gap.address == self.lead);
        let request = self.request(&watched, by_index || watched.len() == awaited.len());
        let Reading { first, mut found, agreement, full_reach, .. } = pool.read(Priority::Background, &request).await?;

        let mut floor = first - 1;
        // The ranges were chosen for quieter blocks. Later steps read the older ones again.
        if agreement.is_none() && found.transfers.len() as u64 > 2 * self.aim() {
            let oldest_kept = &found.transfers[found.transfers.len() - self.aim() as usize];
            floor = floor.max(oldest_kept.block_number.unwrap_or(0).saturating_sub(1));
            found.transfers.retain(|transfer| transfer.block_number > Some(floor));
        }
        let joining = self.riders(floor, |_| true);
        watched.retain(|address, _| joining.contains_key(address));
        let after = pool.headers(&[floor], self.witness).await?[0];
        Ok(Stepped {
            done: Backfilled { watched, after, last: self.last, found },
            by_index: agreement.is_some(),
            full_reach,
        })
    }
}
