//! What really happened in each story, which every `found` and every `send` must agree with.

use std::collections::{BTreeMap, BTreeSet};

use settlewatch_chain::LATE_LOG_BLOCKS;
use settlewatch_core::domain::{Address, Amount, Hash, Outcome, Refund};
use settlewatch_core::matching::check::{CheckRequest, CheckVerdict, Reason};
use settlewatch_core::matching::question::{Verdict, judge_refund};

use super::rig::Rig;
use super::stories::Plot;
use crate::checks::{Freshness, check_refund};
use crate::engine::Session;

pub struct Known {
    /// `None` for a story that has twins, whose transfers are as good as its own.
    pub plot: Option<Plot>,
    pub order_id: String,
    pub refund_id: String,
    payer: Address,
    pub amount: Amount,
    pub paying: Hash,
    /// The payer has its money back once all of these are on the chain. With none, it never does.
    pub returning: Vec<Hash>,
}

#[derive(Default)]
pub struct Truth {
    pub stories: Vec<Known>,
    /// The plots for which each answer has been given, and rightly.
    pub found: BTreeSet<Plot>,
    pub sent: BTreeSet<Plot>,
}

/// The block of each transaction up to the one that the daemon has read. `None` while that is on an old branch.
pub struct Blocks(BTreeMap<Hash, u64>, u64);

impl Blocks {
    pub async fn read(rig: &Rig) -> Option<Self> {
        let proven = rig.engine.view(|state| state.position).await.unwrap()?.proven;
        let chain = &rig.world().chain;
        let mined =
            chain.transactions().filter(|(block, _)| *block <= proven.number).map(|(block, tx)| (Hash(tx.hash), block));
        (chain.hash(proven.number) == proven.hash.0).then(|| Self(mined.collect(), proven.number))
    }

    pub fn of(&self, transaction: Hash) -> Option<u64> {
        self.0.get(&transaction).copied()
    }
}

impl Known {
    pub fn of(plot: Option<Plot>, refund: &Refund, payer: Address, paying: Hash, returning: Vec<Hash>) -> Self {
        let (order_id, refund_id, amount) = (refund.order_id.clone(), refund.id.clone(), refund.amount);
        Self { plot, order_id, refund_id, payer, amount, paying, returning }
    }

    pub fn returned_in(&self, blocks: &Blocks) -> Option<u64> {
        self.returning.iter().map(|&tx| blocks.of(tx)).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// A reorg can put a refund before its payment, and it is then a gift.
    fn why_not_to_send(&self, plot: Plot, blocks: &Blocks) -> Option<&'static str> {
        // Only its log shows a stranger's transfer, and that may be late.
        let seen_by = blocks.1 - if plot == Plot::FromUnrecordedWallet { LATE_LOG_BLOCKS } else { 0 };
        match blocks.of(self.paying) {
            None => Some("it was never paid"),
            Some(_) if !plot.can_be_refunded() => Some("the money would not reach the payer"),
            Some(paid) => {
                self.returned_in(blocks).filter(|back| (paid..=seen_by).contains(back)).map(|_| "it has been sent")
            }
        }
    }
}

impl Truth {
    pub async fn check_found(&mut self, rig: &Rig, blocks: &Blocks) {
        let mut counted: BTreeMap<Hash, Amount> = BTreeMap::new();
        for story in &self.stories {
            let view = rig.refund_view(&story.refund_id).await;
            let Some(view) = view.filter(|view| judge_refund(view).0 == Verdict::Found) else { continue };
            for part in view.book.matches.iter().filter(|part| part.outcome == Some(Outcome::Received)) {
                let is_source = |other: &&Known| {
                    let is_twin = story.plot.is_none() && other.plot.is_none();
                    other.returning.first() == Some(&part.tx_hash) && (is_twin || other.refund_id == story.refund_id)
                };
                let source = self.stories.iter().find(is_source).filter(|source| source.returned_in(blocks).is_some());
                let source = source
                    .unwrap_or_else(|| panic!("{} is found, but nobody has that money: {view:?}", story.refund_id));
                *counted.entry(part.tx_hash).or_default() += part.amount;
                assert!(
                    counted[&part.tx_hash] <= source.amount,
                    "{} is found in money that is counted twice",
                    story.refund_id
                );
            }
            self.found.extend(story.plot);
        }
    }

    /// The whole check reads the chain, so it is asked only where the books alone say `send`: always if that is
    /// wrong, and else until it has been seen to agree.
    pub async fn check_sends(&mut self, rig: &Rig, blocks: &Blocks) {
        for (story, plot) in self.stories.iter().filter_map(|story| Some((story, story.plot?))) {
            if self.sent.contains(&plot) && story.why_not_to_send(plot, blocks).is_none() {
                continue;
            }
            let (order_id, refund_id) = (story.order_id.clone(), Some(story.refund_id.clone()));
            let request = CheckRequest { order_id, refund_id, amount: None, destination: None, reserve: false };
            let by_the_books = {
                let Session { state, db } = &mut rig.engine.read().await.unwrap();
                check_refund(state, db, &request, &Freshness::Current).await.unwrap()
            };
            if !by_the_books.is_ok_and(|checked| checked.answer.reasons.iter().all(is_passing)) {
                continue;
            }
            let answer = rig.check(&story.order_id, &story.refund_id).await;
            let Some(blocks) = Blocks::read(rig).await.filter(|_| answer.verdict == CheckVerdict::Send) else {
                continue;
            };
            assert_eq!(story.why_not_to_send(plot, &blocks), None, "{} of {plot:?} got {answer:?}", story.refund_id);
            assert_eq!((answer.destination, answer.amount), (Some(story.payer), story.amount), "{plot:?}");
            self.sent.insert(plot);
        }
    }
}

/// The check asks for a payment's header itself.
fn is_passing(reason: &Reason) -> bool {
    reason.verdict == CheckVerdict::Send || reason.message.starts_with("No header")
}
