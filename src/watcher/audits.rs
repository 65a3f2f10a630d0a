//! The second proof of absence: balances where a node has them, and a second reading where none has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use anyhow::Result;
use settlewatch_chain::{AuditRequest, Fault, Found, Priority, Watched};
use settlewatch_core::domain::{AbsenceProof, Address, Amount, Asset, Scope, Timestamp, Transfer};
use settlewatch_core::matching::ProofRequest;

use super::stranded::StrandedAudit;
use super::{Basis, Watcher};
use crate::engine::State;
use crate::engine::commands::chain::ApplyProofs;
use crate::engine::commands::transfers::ApplyFound;
use crate::metrics::METRICS;

/// With no more addresses of ours than this, a proof checks them all, since any may have sent the refund.
pub(super) const FEW_ADDRESSES: usize = 8;
/// Balances are also compared at approvals, lest a missed payment and its missed refund cancel out.
const MAX_APPROVAL_POINTS: usize = 4;
pub(super) const ADDRESSES_PER_ROUND: usize = 50;
const HEADERS_IN_PLACE_OF_BALANCE: usize = 180;
const HEADERS_BESIDE_A_BALANCE: usize = 18;

enum Balance {
    /// With the transfers on record. It holds the closing balance.
    Agrees(Amount),
    Disagrees,
    Unavailable,
}

pub struct Auditor {
    watcher: Watcher,
    /// The last block at which each balance was compared, which spares the next round any old state.
    /// It is kept with the block after which the address had then been read.
    checkpoints: BTreeMap<(Address, Asset), (u64, u64, Amount)>,
    epoch: u64,
    last_audited: Option<Address>,
    stranded: StrandedAudit,
}

/// Our addresses after `start`, each with the block after which it has been read.
pub(super) fn ours(state: &State, start: Option<Address>) -> impl Iterator<Item = (Address, u64)> {
    (state.watches.coverage.range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)))
        .filter(|(_, coverage)| coverage.scope == Scope::All)
        .map(|(address, coverage)| (*address, coverage.after_block))
}

fn newest_blocks<'t>(transfers: impl IntoIterator<Item = &'t Transfer>, most: usize) -> Vec<u64> {
    let blocks = BTreeSet::from_iter(transfers.into_iter().filter_map(|transfer| transfer.block_number));
    blocks.into_iter().rev().take(most).collect()
}

impl Auditor {
    pub fn new(watcher: Watcher) -> Self {
        Self { watcher, checkpoints: BTreeMap::new(), epoch: 0, last_audited: None, stranded: StrandedAudit::default() }
    }

    /// Looks again for the refunds that are about to be called missing. Returns whether there were any.
    pub async fn prove_absences(&mut self) -> Result<bool> {
        let Some((basis, requests)) = self.watcher.plan_from(|state, db| Box::pin(state.proofs_to_make(db))).await?
        else {
            return Ok(false);
        };
        let mut groups: BTreeMap<_, Vec<ProofRequest>> = BTreeMap::new();
        for request in requests {
            groups.entry((request.address, request.asset, request.shows_in_balance)).or_default().push(request);
        }
        let mut outcome = Ok(!groups.is_empty());
        for ((address, asset, shows_in_balance), requests) in groups {
            outcome = self.prove(basis, address, asset, shows_in_balance, requests).await.and(outcome);
        }
        outcome
    }

    async fn prove(
        &self,
        basis: Basis,
        address: Address,
        asset: Asset,
        shows_in_balance: bool,
        requests: Vec<ProofRequest>,
    ) -> Result<()> {
        let watcher = &self.watcher;
        let since = requests.iter().map(|request| request.since).min().unwrap_or(Timestamp::MAX);
        let after = watcher.last_block_before(since, basis.proven).await?;
        let approvals: BTreeSet<Timestamp> = requests.iter().map(|request| request.approved_at).collect();

        let method = match shows_in_balance {
            true => self.compare_balances(basis, address, asset, after, approvals).await?,
            false => AbsenceProof::SecondReading,
        };
        if method != AbsenceProof::Balance {
            // By destination: another question than the first reading asked, and one that covers every sender.
            let destinations = requests.iter().flat_map(|request| &request.destinations);
            let watched: Watched = destinations.map(|destination| (*destination, Scope::All)).collect();
            let senders: BTreeSet<Address> =
                requests.iter().flat_map(|request| request.senders.iter().copied()).collect();
            let mut first = after + 1;
            while first <= basis.proven.number {
                let (last, mut found) = watcher.read_again(basis, &watched, first, basis.proven.number).await?;
                let followed = watcher.engine.view(|state| state.watches.watched.clone()).await?;
                found.transfers.retain(|transfer| {
                    senders.contains(&transfer.from)
                        || followed.contains_key(&transfer.from)
                        || followed.get(&transfer.to) == Some(&Scope::All)
                });
                watcher.repair(basis, found).await?;
                first = last + 1;
            }
        }
        let refund_ids = requests.into_iter().map(|request| request.refund_id).collect();
        watcher.commit(basis, ApplyProofs { refund_ids, method, through: basis.proven.time }).await.map(drop)
    }

    /// The proof that the balances allow.
    async fn compare_balances(
        &self,
        basis: Basis,
        address: Address,
        asset: Asset,
        after: u64,
        approvals: BTreeSet<Timestamp>,
    ) -> Result<AbsenceProof> {
        let mut points = BTreeSet::from([after]);
        for time in approvals.into_iter().take(MAX_APPROVAL_POINTS) {
            points.insert(self.watcher.last_block_before(time, basis.proven).await?.max(after));
        }
        let addresses =
            self.watcher.engine.view(|state| match ours(state, None).take(FEW_ADDRESSES + 1).collect::<Vec<_>>() {
                few if few.len() <= FEW_ADDRESSES => few,
                _ => state
                    .watches
                    .coverage
                    .get(&address)
                    .map(|coverage| (address, coverage.after_block))
                    .into_iter()
                    .collect(),
            });
        for (address, read_after) in addresses.await? {
            let points: BTreeSet<u64> = points.iter().map(|&point| point.max(read_after)).collect();
            match self.audit(basis, address, asset, points.into_iter().map(|point| (point, None)).collect()).await? {
                Balance::Agrees(_) => {}
                Balance::Disagrees => return Ok(AbsenceProof::BalanceDisagrees),
                Balance::Unavailable => return Ok(AbsenceProof::SecondReading),
            }
        }
        Ok(AbsenceProof::Balance)
    }

    /// Compares the balances of the next few watched addresses, and repairs what that finds.
    pub async fn audit_round(&mut self) -> Result<()> {
        self.audit_ours().await.and(self.stranded.round(&self.watcher).await)
    }

    async fn audit_ours(&mut self) -> Result<()> {
        let next = |state: &State| ours(state, self.last_audited).take(ADDRESSES_PER_ROUND).collect::<Vec<_>>();
        let Some((basis, addresses)) = self.watcher.plan(next).await? else { return Ok(()) };
        if std::mem::replace(&mut self.epoch, basis.epoch) != basis.epoch {
            self.checkpoints.clear();
        }
        self.last_audited =
            addresses.last().map(|(address, _)| *address).filter(|_| addresses.len() == ADDRESSES_PER_ROUND);
        for (address, read_after) in addresses {
            for &(asset, _) in self.watcher.config.network.tokens {
                let unchecked = self.unchecked_transfers(basis, address, asset).await?;
                // A payment and its refund that a reorg removed cancel out in a balance. One goes each way, so the
                // headers of the rarer direction show the pair up.
                let (sent, received): (Vec<_>, Vec<_>) = unchecked.iter().partition(|moved| moved.from == address);
                let rarer = newest_blocks(std::cmp::min_by_key(sent, received, Vec::len), HEADERS_BESIDE_A_BALANCE);
                if !rarer.is_empty() && self.watcher.check_headers(basis, rarer).await? {
                    self.checkpoints.remove(&(address, asset));
                }
                // History that a backfill has added since has not been compared.
                let checkpoint = self.checkpoints.get(&(address, asset)).filter(|(then, ..)| *then == read_after);
                let start = checkpoint.map_or((read_after, None), |&(_, block, balance)| (block, Some(balance)));
                let balance = match self.audit(basis, address, asset, vec![start]).await? {
                    agrees @ Balance::Agrees(_) => agrees,
                    // Headers can still show up a transfer that is not on the chain, and today's
                    // balance lets the next round do without old state.
                    Balance::Disagrees | Balance::Unavailable => {
                        let unchecked = self.unchecked_transfers(basis, address, asset).await?;
                        self.watcher
                            .check_headers(basis, newest_blocks(&unchecked, HEADERS_IN_PLACE_OF_BALANCE))
                            .await?;
                        self.audit(basis, address, asset, Vec::new()).await?
                    }
                };
                if let Balance::Agrees(balance) = balance {
                    self.checkpoints.insert((address, asset), (read_after, basis.proven.number, balance));
                }
            }
        }
        Ok(())
    }

    /// The address's newest transfers in proven blocks that no header has vouched for.
    async fn unchecked_transfers(&self, basis: Basis, address: Address, asset: Asset) -> Result<Vec<Transfer>> {
        let mut transfers = self.watcher.transfers_of(address, 0, 10 * HEADERS_IN_PLACE_OF_BALANCE).await?;
        transfers.retain(|transfer| transfer.asset == asset && transfer.block_number <= Some(basis.proven.number));
        let hashes = Vec::from_iter(transfers.iter().filter_map(|transfer| transfer.block_hash));
        let checked = BTreeMap::from_iter(self.watcher.engine.read().await?.db.checked(&hashes).await?);
        transfers.retain(|transfer| transfer.block_hash.is_none_or(|hash| !checked.contains_key(&hash)));
        Ok(transfers)
    }

    async fn audit(
        &self,
        basis: Basis,
        address: Address,
        asset: Asset,
        points: Vec<(u64, Option<Amount>)>,
    ) -> Result<Balance> {
        let after = points.first().map_or(basis.proven.number, |(block, _)| *block);
        let Some(recorded) = self.watcher.auditable_transfers(basis, address, after).await? else {
            return Ok(Balance::Unavailable);
        };
        let request = AuditRequest { address, asset, points, witness: basis.proven, recorded };
        let audit = match self
            .watcher
            .pool
            .attempt(Priority::SecondOpinion, &request, |session, request| Box::pin(session.audit(request)))
            .await
        {
            Err(fault @ (Fault::Behind | Fault::OtherBranch | Fault::RateLimited { .. })) => return Err(fault.into()),
            // Also for a node that is down: it must not keep the others from giving a second reading.
            Err(_) => return Ok(Balance::Unavailable),
            Ok(audit) => audit,
        };
        self.watcher.repair(basis, audit.repairs).await?;
        if !audit.is_explained {
            tracing::warn!("the {asset} transfers that the nodes give for {address} do not add up to its balance");
            return Ok(Balance::Disagrees);
        }
        Ok(Balance::Agrees(audit.closing_balance))
    }
}

impl Watcher {
    /// Applies what a second look found, and returns how many transfers that added or removed.
    pub(super) async fn repair(&self, basis: Basis, mut found: Found) -> Result<u64> {
        self.drop_impostors(&mut found, basis.proven).await?;
        if found.transfers.is_empty() && found.gone.is_empty() {
            return Ok(0);
        }
        let repaired = self.commit(basis, ApplyFound(found)).await?.ok_or(Fault::OtherBranch)?;
        if repaired > 0 {
            tracing::warn!("a second look corrected the books by {repaired} transfers, which a node had late or wrong");
            METRICS.repaired_transfers.inc_by(repaired);
        }
        Ok(repaired)
    }
}
