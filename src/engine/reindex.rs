//! What a start does when the rules or the settings are not those that the books were matched under.

use std::time::{Duration, Instant};

use anyhow::Result;
use settlewatch_core::domain::Order;
use settlewatch_core::matching::OrderRole;
use settlewatch_core::matching::reach::index_digest;

use super::commands::roles::note_roles;
use super::state::settings_digest;
use super::totals::Totals;
use super::{Change, Command, observed, rematch};
use crate::store::FactSeqs;
use crate::store::accounting::PaymentChanges;

const FACTS_IN_A_PAGE: usize = 5_000;
/// A commit is made, and progress is shown, about this often.
const STEP: Duration = Duration::from_secs(2);

/// Starts building the index if these rules did not make it. A build that was cut short goes on where it stopped.
pub struct Prepare;

impl Command for Prepare {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let stored: Option<(u64, bool)> = change.db().await?.setting("index").await?;
        change.state.is_indexing = stored != Some((index_digest(), true));
        if stored.is_some_and(|(digest, _)| digest == index_digest()) {
            return Ok(());
        }
        let db = change.db().await?;
        db.clear_index().await?;
        db.mark_all_dirty().await?;
        let pairs = db.nominated_pairs().await?;
        db.add_kin(&pairs).await?;
        // Other rules may have given other roles, and summed other figures.
        let roles = db.all_address_roles().await?.into_iter();
        let held = roles.flat_map(|(address, roles)| {
            OrderRole::ALL.into_iter().filter(move |&role| roles.has(role)).map(move |role| (address, role))
        });
        change.doubted_roles.extend(held);
        change.state.totals = Totals::default();
        for first in (1..=change.state.last_refund).step_by(FACTS_IN_A_PAGE) {
            let seqs = FactSeqs { refunds: (first..).take(FACTS_IN_A_PAGE).collect(), ..FactSeqs::default() };
            let found = change.db().await?.facts(&seqs).await?.refunds;
            found.iter().for_each(|(_, one)| change.state.totals.shift_refund(&one.record, one.book.as_ref(), 1));
        }
        for first in (1..=change.state.last_order).step_by(FACTS_IN_A_PAGE) {
            let seqs = FactSeqs { orders: (first..).take(FACTS_IN_A_PAGE).collect(), ..FactSeqs::default() };
            let found = change.db().await?.facts(&seqs).await?.orders;
            let mut payments = PaymentChanges::default();
            for (_, order) in &found {
                payments.shift(&order.record, order.book.as_ref(), 1);
                change.state.totals.shift_order(&order.record, order.book.as_ref(), 1);
            }
            change.db().await?.add_payments(payments).await?;
            note_roles(change, &Vec::<Order>::from_iter(found.into_iter().map(|(_, order)| order.record))).await?;
        }
        change.writes().setting("index", &(index_digest(), false));
        Ok(())
    }
}

/// Gives more facts their links. Returns whether any are left.
pub struct IndexPage;

impl Command for IndexPage {
    type Output = bool;

    async fn run(&self, change: &mut Change<'_>) -> Result<bool> {
        let (started, was_indexing) = (Instant::now(), change.state.is_indexing);
        while change.state.is_indexing {
            let page =
                Vec::from_iter(change.db().await?.take_dirty(FACTS_IN_A_PAGE).await?.into_iter().map(|(fact, _)| fact));
            change.state.is_indexing = !page.is_empty();
            change.group.doubted.extend(&page);
            rematch::run(change, page).await?;
            if change.state.is_indexing && started.elapsed() > STEP {
                tracing::warn!(
                    "indexing the books for these rules: {} records are left",
                    change.db().await?.dirty_count().await?
                );
                return Ok(true);
            }
        }
        let digest = settings_digest(&change.state.settings.config, change.state.chosen_start);
        let stored: Option<String> = change.db().await?.setting("matched_under").await?;
        if was_indexing || stored.as_ref() != Some(&digest) {
            if change.state.last_event > 0 {
                tracing::warn!(
                    "the books were matched under other settings, or by another release; matching them again"
                );
            }
            let watch = change.state.settings.clone();
            change.writes().setting("watch", &watch.config.watch);
            change.writes().setting("index", &(index_digest(), true));
            change.writes().setting("matched_under", &digest);
            RematchAll.run(change).await?;
            let subjects = change.db().await?.summed_subjects().await?;
            rematch::judge_sums(change, &subjects).await?;
            observed::review_all(change).await?;
            // The columns by which wallets are found must be right before the watcher starts.
            if was_indexing {
                let addresses = change.db().await?.observed_addresses().await?;
                change.wallets_to_review.extend(addresses);
            }
        }
        Ok(false)
    }
}

/// Has every fact matched again, between other commands.
pub struct RematchAll;

impl Command for RematchAll {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        change.db().await?.mark_all_dirty().await
    }
}
