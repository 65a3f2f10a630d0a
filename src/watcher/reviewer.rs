//! Keeps each payout's status and alerts up to date.

use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Alert, Subject, Timestamp};
use tokio::time::Instant;

use crate::engine::{Engine, Session, State};
use crate::payouts::commands::RecordReview;
use crate::payouts::review::{Review, review};
use crate::payouts::{Payout, PayoutSummary};
use crate::store::Reader;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// After a review, its payout rests this many times as long, so that a large one takes little of a core.
const REST_FOR_EACH_REVIEW: u32 = 20;

/// What a review rested on. While that stays the same, so would the review.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// The newest event, and the chain clock.
    Books(i64, Option<Timestamp>),
    /// The epoch, and the tally of what has left the wallet.
    Outflows(u64, (i64, i64)),
}

pub struct Reviewer {
    engine: Engine,
    /// By the payout's `seq`, with the time before which it is left alone.
    reviewed: HashMap<i64, (Basis, Instant)>,
}

impl Reviewer {
    pub fn new(engine: Engine) -> Self {
        Self { engine, reviewed: HashMap::default() }
    }

    /// It reads beside the engine, so that a large payout holds up no command.
    pub async fn step(&mut self) -> Result<bool> {
        tokio::time::sleep(SHORTEST_PAUSE).await;
        let watched = self.engine.reader().await?.watched_payouts::<PayoutSummary>(crate::clock::now()).await?;
        self.reviewed.retain(|seq, _| watched.iter().any(|(one, _)| one == seq));
        for (seq, summary) in watched {
            if self.reviewed.get(&seq).is_none_or(|&(_, not_before)| not_before <= Instant::now()) {
                self.look_at(seq, &summary).await?;
            }
        }
        Ok(false)
    }

    /// The database and what is in memory, as of the same commit.
    async fn moment(&self) -> Result<(State, Reader, i64)> {
        let Session { state, .. } = &self.engine.read().await?;
        let mut db = self.engine.reader().await?;
        // A transaction's view is fixed by its first read.
        let [.., last_event] = db.last_numbers().await?;
        Ok((State::clone(state), db, last_event.cast_signed()))
    }

    async fn look_at(&mut self, seq: i64, summary: &PayoutSummary) -> Result<()> {
        let (state, mut db, last_event) = self.moment().await?;
        let began = Instant::now();
        let outflows = Basis::Outflows(state.epoch, db.outflow_tally(summary.from, seq).await?);
        let books = Basis::Books(last_event, state.clock());
        let mut basis =
            self.reviewed.get(&seq).map(|&(basis, _)| basis).filter(|known| [outflows, books].contains(known));
        if basis.is_none()
            && let Some(before) = Payout::load(&mut db, &summary.id).await?
        {
            let Review { payout: after, alerts, is_at_rest } = review(&state, &mut db, before.clone()).await?;
            basis = alerts.is_some().then_some(if is_at_rest { outflows } else { books });
            let standing = db.alerts_of(&[Subject::Payout(summary.id.clone())]).await?;
            drop(db);
            let is_known = |alert: &Alert| standing.iter().any(|(.., view)| view.alert == *alert);
            let alerts = alerts.filter(|all| all.len() != standing.len() || !all.iter().all(is_known));
            if after != before || alerts.is_some() {
                // The result is dropped if the payout has changed meanwhile, so it is looked at once more.
                basis = None;
                self.engine.apply(RecordReview { before, after, alerts }).await?;
            }
        }
        let not_before = Instant::now() + began.elapsed() * REST_FOR_EACH_REVIEW;
        self.reviewed.insert(seq, (basis.unwrap_or(Basis::Books(-1, None)), not_before));
        Ok(())
    }
}
