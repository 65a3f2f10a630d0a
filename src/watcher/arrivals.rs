//! Looks in the newest blocks for a refund that our balance does not show: as much money came in beside it, or it was
//! sent from a wallet that is not known as ours.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_chain::{Comparison, End, Fault, Holding, LATE_LOG_BLOCKS, Priority, ReadRequest, Watched, matters};
use settlewatch_core::domain::{Address, Amount, Asset, Scope, Side, Transfer};
use settlewatch_core::matching::Arrival;
use tokio::sync::Mutex;

use super::auditable::MAX_AUDITED;
use super::{Basis, Watcher};
use crate::checks::Route;
use crate::engine::State;

/// The most blocks whose balances are read one by one. A node that is no archive keeps 128.
const MOST_BALANCES: u64 = 100;
/// At a low rate, no more are read than fit in this many seconds.
const SECONDS_FOR_BALANCES: u64 = 4;

/// The epoch and the block up to which each wallet's balances have been read, so that no check repeats that.
#[derive(Default)]
pub struct Arrivals(Mutex<BTreeMap<Holding, (u64, u64)>>);

impl Watcher {
    /// Reads what the destination has received since it was last observed. Returns why that leaves a doubt, if it does.
    pub(super) async fn doubt_about_strangers(&self, route: &Route) -> Result<Option<String>> {
        if route.side != Side::Sale {
            return Ok(None);
        }
        Ok(match self.unrecorded_arrivals(&[route.destination], route.asset, route.paid_block).await? {
            Some(arrivals) => arrivals.iter().find(|one| one.could_be(route.amount)).map(Arrival::in_words),
            None => Some(format!("No node shows what {} has just received. Ask again shortly.", route.destination)),
        })
    }

    /// What these wallets have received since they were last observed, less what is on record and so has been weighed
    /// already. `None` if no node shows it.
    pub(super) async fn unrecorded_arrivals(
        &self,
        wallets: &[Address],
        asset: Asset,
        paid_block: Option<u64>,
    ) -> Result<Option<Vec<Arrival>>> {
        let is_observed = |state: &State| state.policy().wallets.infer && asset == Asset::Usdc;
        let plan = self.plan(|state| state.observer.through.filter(|_| is_observed(state))).await?;
        let Some((basis, Some(observed))) = plan else { return Ok(Some(Vec::new())) };
        let (watched, mut found) = (Watched::from_iter(wallets.iter().map(|&to| (to, Scope::All))), Vec::new());
        // The observer may have read its newest blocks before their logs had come.
        let mut after = observed.block.saturating_sub(LATE_LOG_BLOCKS).max(paid_block.unwrap_or(0));
        while after < basis.proven.number {
            let read = self.read_range(basis, &watched, (after + 1, basis.proven.number), Some(asset), Priority::Head);
            let (last, read) = match read.await {
                Err(error) if error.is::<Fault>() => return Ok(None),
                read => read?,
            };
            found.extend(read.transfers.into_iter().filter(|sent| watched.contains_key(&sent.to)));
            after = last;
        }
        let stored = self.transfers_named(&Vec::from_iter(found.iter().map(|sent| sent.id))).await?;
        let stored = HashSet::from_iter(stored.iter().map(|sent| sent.id));
        Ok(Some(found.iter().filter(|sent| !stored.contains(&sent.id)).map(Arrival::from).collect()))
    }

    /// Stores what `senders` have paid since block `after`, if its log may still be on its way. Returns false if the
    /// witness's balance moved as such a payment would move it, and no node shows why.
    pub(super) async fn look_for_late_logs(
        &self,
        basis: Basis,
        senders: &Watched,
        witness: Holding,
        after: u64,
    ) -> Result<bool> {
        let head = basis.proven.number;
        let mut read_through = self.arrivals.0.lock().await;
        read_through.retain(|_, &mut (epoch, block)| epoch == basis.epoch && block + LATE_LOG_BLOCKS > head);
        let earlier = read_through.get(&witness).map_or(0, |&(_, block)| block);
        let mut after = after.max(earlier).max(head.saturating_sub(LATE_LOG_BLOCKS));
        if after < head {
            let known = self.transfers_between(after + 1, head, usize::MAX).await?;
            let whole = ReadRequest::new(senders, (after + 1, head), End::Oldest, basis.proven);
            let request = ReadRequest { known: &known, may_be_pruned: false, ..whole };
            if let Some(reading) = self.pool.scan_as_far_as_indexed(&request).await {
                after = reading.last;
                self.repair(basis, reading.found).await?;
            }
        }
        if after < head && !self.explain_each_block(basis, witness, after, senders.contains_key(&witness.0)).await? {
            return Ok(false);
        }
        read_through.insert(witness, (basis.epoch, head));
        Ok(true)
    }

    /// A refund that is paid straight back leaves both balances as they were, so each block's balance is read.
    async fn explain_each_block(
        &self,
        basis: Basis,
        holding @ (address, asset): Holding,
        after: u64,
        is_sender: bool,
    ) -> Result<bool> {
        let (head, witness) = (basis.proven.number, basis.proven);
        let most = MOST_BALANCES.min(SECONDS_FOR_BALANCES * u64::from(self.config.requests_per_second));
        let read = async |blocks: Vec<u64>| {
            let input = (holding, blocks, witness);
            let read = self.pool.attempt(Priority::Head, &input, |session, (holding, blocks, witness)| {
                Box::pin(session.balances_at(*holding, blocks, *witness))
            });
            read.await.map(|balances| Vec::from_iter(input.1.iter().copied().zip(balances)))
        };
        let first = after.max(head.saturating_sub(most));
        let mut balances = read(Vec::from_iter(first..=head)).await?;
        if after < first {
            match read(vec![after]).await {
                Err(Fault::NoState | Fault::Pruned) => {}
                oldest => _ = balances.splice(..0, oldest?),
            }
        }

        let recorded = self.transfers_of(address, after, MAX_AUDITED).await?;
        for (&(after, opening), &(last, closing)) in balances.iter().zip(&balances[1..]) {
            let is_within = |moved: &&Transfer| (Some(after + 1)..=Some(last)).contains(&moved.block_number);
            let within = || recorded.iter().filter(is_within).filter(|moved| moved.asset == asset);
            let sent: Amount = within().filter(|moved| moved.from == address).map(|moved| moved.amount).sum();
            let received: Amount = within().filter(|moved| moved.to == address).map(|moved| moved.amount).sum();
            // What a busy wallet spends elsewhere is of no account, and would be dear to read.
            if (closing + sent).cmp(&(opening + received)) == if is_sender { Ordering::Less } else { Ordering::Greater }
            {
                let (holdings, recorded) = (&[holding], &recorded);
                let comparison = Comparison { holdings, after, last, earlier: None, witness, recorded };
                let (mut repairs, agreement) = self.pool.compare(Priority::Head, &comparison).await?;
                let watched = self.engine.view(|state| state.watches.watched.clone()).await?;
                repairs.transfers.retain(|found| matters(&watched, found.from, found.to));
                self.repair(basis, repairs).await?;
                if agreement.is_none() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
