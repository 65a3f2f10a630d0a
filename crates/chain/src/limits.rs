//! A node's size limits, learnt from what it accepts and refuses.

/// Successes at full size after which a refusal is forgotten, since it may have been a passing one.
/// The wait doubles each time that the refusal comes again.
const FIRST_PATIENCE: u32 = 2;
const LONGEST_PATIENCE: u32 = 64;
/// A limit that does not depend on the answer's size is the plan's, and seldom lifts.
const LONGEST_PATIENCE_WITH_A_PLAN: u32 = 1_024;
pub const MOST_BLOCKS: u64 = 10_000_000;
/// A node that takes this many blocks in a query can scan days of history in minutes.
pub const WIDE_BLOCKS: u64 = 1_000;

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    size: u64,
    most: u64,
    largest_accepted: u64,
    smallest_refused: Option<u64>,
    last_refused: u64,
    successes: u32,
    patience: u32,
    longest_patience: u32,
}

impl Limit {
    const fn new(size: u64, most: u64) -> Self {
        Self {
            size,
            most,
            largest_accepted: 1,
            smallest_refused: None,
            last_refused: u64::MAX,
            successes: 0,
            patience: FIRST_PATIENCE,
            longest_patience: LONGEST_PATIENCE,
        }
    }

    pub const fn of_a_plan(most: u64) -> Self {
        Self { longest_patience: LONGEST_PATIENCE_WITH_A_PLAN, ..Self::new(most, most) }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The most that is expected to pass. It is above `size` while that is still growing or is held back.
    pub fn expected(&self) -> u64 {
        // After a refusal, a larger size is only on trial.
        self.largest_accepted.max(if self.last_refused == u64::MAX { self.size } else { self.size / 2 })
    }

    /// The largest size that has passed, and whether a larger one has ever been refused.
    pub fn known(&self) -> (u64, bool) {
        (self.largest_accepted, self.last_refused != u64::MAX)
    }

    /// Takes in a survey's finding. Queries still start small, since a survey's answers are empty.
    pub fn surveyed(&mut self, accepted: u64, is_limited: bool) {
        self.largest_accepted = accepted;
        if is_limited {
            // Plans' limits are round numbers, so there is no closing in to do.
            let refused = accepted + (accepted / 8).max(1);
            (self.size, self.smallest_refused, self.last_refused) = (accepted.min(self.size), Some(refused), refused);
            (self.successes, self.patience, self.longest_patience) =
                (0, LONGEST_PATIENCE, LONGEST_PATIENCE_WITH_A_PLAN);
        }
    }

    pub fn has_accepted(&self, size: u64) -> bool {
        size <= self.largest_accepted
    }

    pub fn accepted(&mut self, size: u64) {
        self.largest_accepted = self.largest_accepted.max(size);
        if size < self.size {
            return;
        }
        self.successes += 1;
        // Trying that very size again costs one refusal if the limit stands.
        if let Some(refused) = self.smallest_refused.take_if(|_| self.successes >= self.patience) {
            self.size = refused.clamp(self.size, self.most);
            return;
        }
        self.size = match self.smallest_refused {
            None => self.size * 2,
            Some(_) if self.size < self.largest_accepted => self.largest_accepted.min(self.size * 2),
            // Close in on the limit, and stop within an eighth of it.
            Some(refused) if refused.saturating_sub(self.size) > self.size / 8 => self.size.midpoint(refused),
            Some(_) => self.size,
        }
        .clamp(1, self.most);
    }

    /// For our own sake, where the node would take more. It grows again with each success.
    pub fn hold_to(&mut self, size: u64) {
        self.size = self.size.min(size).max(1);
    }

    pub fn refused(&mut self, size: u64) {
        let fallback = if self.largest_accepted < size { self.largest_accepted.max(size / 2) } else { size / 2 };
        self.size = self.size.min(fallback).max(1);
        self.largest_accepted = self.largest_accepted.min(self.size);
        let is_again = size > self.last_refused / 2 && size / 4 <= self.last_refused;
        self.patience = if is_again { self.longest_patience.min(2 * self.patience) } else { FIRST_PATIENCE };
        (self.smallest_refused, self.last_refused) = (Some(size), size);
        self.successes = 0;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Blocks in a query that names addresses.
    pub filtered_blocks: Limit,
    /// Blocks in a query for all of the tokens' logs.
    pub token_blocks: Limit,
    /// Blocks in a query for the escrows' events.
    pub escrow_blocks: Limit,
    pub addresses: Limit,
    /// An answer this long may have been cut short; a shorter one cannot have been.
    pub longest_answer: usize,
    /// The survey found that it takes fewer than `WIDE_BLOCKS` at a time, and no query has shown otherwise.
    pub is_narrow: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            filtered_blocks: Limit::new(2_000, MOST_BLOCKS),
            token_blocks: Limit::new(400, MOST_BLOCKS),
            escrow_blocks: Limit::new(2_000, MOST_BLOCKS),
            addresses: Limit::new(1_000, 1_000),
            longest_answer: 20,
            is_narrow: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drive(limit: &mut Limit, true_limit: u64, queries: u32) -> u32 {
        let mut refusals = 0;
        for _ in 0..queries {
            match limit.size() {
                size if size <= true_limit => limit.accepted(size),
                size => {
                    limit.refused(size);
                    refusals += 1;
                }
            }
        }
        refusals
    }

    #[test]
    fn settles_near_a_limit_and_grows_when_it_lifts() {
        let mut limit = Limits::default().filtered_blocks;
        drive(&mut limit, 3_000, 20);
        assert!((2_600..=3_000).contains(&limit.size()), "{limit:?}");
        assert!(drive(&mut limit, 3_000, 400) < 40);
        drive(&mut limit, 100_000, 100);
        assert!(limit.size() > 80_000, "{limit:?}");
    }
}
