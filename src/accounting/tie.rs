//! Holds a month's transfers against `balanceOf`, address by address.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use settlewatch_chain::{Anchor, Fault, Pool, Priority};
use settlewatch_core::domain::{Address, Asset, Net, Network, Scope, Timestamp};
use settlewatch_core::matching::Coverage;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use crate::config::Config;
use crate::store::{Position, Reader};

const MAX_ADDRESSES: usize = 1_000;
const MAX_DIFFERENCES_NAMED: usize = 5;
const NOTHING_FINAL: &str = "No final block has been scanned yet.";

named_enum! {
    /// `tied`: the whole month agrees with the chain, to the last unit. `partial`: the part that has been read does.
    TieStatus { Tied = "tied", Partial = "partial", Differs = "differs", Unchecked = "unchecked" }
}

named_enum! {
    /// Why a month is not tied in full. The list may grow.
    TieReason {
        MonthNotOver = "month_not_over",
        HistoryNotScanned = "history_not_scanned",
        NoOldState = "no_old_state",
        NoAnswer = "no_answer",
        NoAddresses = "no_addresses",
        TooManyAddresses = "too_many_addresses",
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Tie {
    pub status: TieStatus,
    pub reasons: Vec<TieReason>,
    /// The same in words.
    pub message: String,
    /// The balances were read at the ends of these blocks.
    pub opening_block: Option<u64>,
    pub closing_block: Option<u64>,
}

/// Sums over our addresses.
#[derive(Clone, Copy, Default)]
pub struct ChainBalances {
    pub opening: Net,
    pub closing: Net,
}

/// What the transfers on record did to each address of ours in a month.
pub struct Moves {
    period: Range<Timestamp>,
    position: Option<Position>,
    coverage: HashMap<Address, Coverage>,
    /// The block from which addresses of ours are to be read.
    start_block: u64,
    pub ours: BTreeSet<Address>,
    moved: HashMap<(Address, Asset), Moved>,
}

#[derive(Clone, Copy, Default)]
struct Moved {
    all: Net,
    /// Before the address's own history begins. A claim, or the other side's history, can show such a transfer.
    early: Net,
}

type Reasons = Vec<(TieReason, String)>;

struct Compared {
    blocks: (u64, u64),
    balances: BTreeMap<Asset, ChainBalances>,
    differences: Vec<String>,
}

impl Moves {
    pub async fn new(
        db: &mut Reader,
        config: &Config,
        period: Range<Timestamp>,
        ours: BTreeSet<Address>,
    ) -> Result<Self> {
        let (position, mut coverage) = (db.position().await?, db.coverage().await?);
        coverage.retain(|_, coverage| coverage.scope == Scope::All);
        let final_block = position.and_then(|position| position.finality).map_or(0, |(block, _)| block);
        let late = ours
            .iter()
            .map(|&address| (address, coverage.get(&address)))
            .filter(|(_, read)| read.is_none_or(|read| !read.reaches(period.start)));
        let unread = late
            .map(|(address, read)| (address, 0..=read.map_or(final_block, |read| read.after_block.min(final_block))));
        let early = db.net_transfers(&HashMap::from_iter(unread), period.clone()).await?;
        let moved = early.into_iter().map(|(holding, early)| (holding, Moved { all: Net::ZERO, early })).collect();
        let start_block =
            db.chosen_start(config.chain.start_block).await?.or(position.map(|position| position.first_block));
        Ok(Self { period, position, coverage, start_block: start_block.unwrap_or(0), ours, moved })
    }

    #[cfg(test)]
    pub fn moved(&self) -> BTreeMap<(Address, Asset), Net> {
        self.moved.iter().map(|(&holding, moved)| (holding, moved.all)).filter(|(_, sum)| !sum.is_zero()).collect()
    }

    pub fn add(&mut self, address: Address, asset: Asset, change: Net) {
        if self.ours.contains(&address) {
            self.moved.entry((address, asset)).or_default().all += change;
        }
    }

    /// `posted` is what the month's entries add to cash. The balances are `None` if they could not be had.
    pub async fn tie(
        &self,
        pool: &Pool,
        network: &Network,
        posted: &BTreeMap<Asset, Net>,
        patience: Duration,
    ) -> (Tie, Option<BTreeMap<Asset, ChainBalances>>) {
        let (mut reasons, basis) = self.gaps();
        let mut compared = None;
        if let Some((top, final_block)) = basis {
            match tokio::time::timeout(patience, self.compare(pool, network, top, final_block, posted)).await {
                Ok(Ok(found)) => compared = Some(found),
                Ok(Err(Fault::NoState | Fault::Pruned)) => {
                    reasons
                        .push((TieReason::NoOldState, "No node keeps balances that old; an archive node does.".into()));
                }
                Ok(Err(fault)) => reasons.push((TieReason::NoAnswer, format!("The node {fault}."))),
                Err(_) => reasons.push((TieReason::NoAnswer, format!("The nodes took over {} s.", patience.as_secs()))),
            }
        }
        let (status, verdict) = match &compared {
            None => (TieStatus::Unchecked, "Not tied to the chain.".to_owned()),
            Some(Compared { differences: all, .. }) if !all.is_empty() => {
                let named = all[..all.len().min(MAX_DIFFERENCES_NAMED)].join("; ");
                (
                    TieStatus::Differs,
                    format!("Does not tie to the chain: {named}. `settlewatch rescan` reads blocks again."),
                )
            }
            Some(_) if reasons.is_empty() => {
                (TieStatus::Tied, "Tied to the chain's balances, to the last unit.".to_owned())
            }
            Some(_) => (
                TieStatus::Partial,
                "Only part of the month could be tied; that part agrees to the last unit.".to_owned(),
            ),
        };
        let (reasons, sentences): (_, Vec<_>) = reasons.into_iter().unzip();
        let (opening_block, closing_block) = compared.as_ref().map(|compared| compared.blocks).unzip();
        let message = [vec![verdict], sentences].concat().join(" ");
        (Tie { status, reasons, message, opening_block, closing_block }, compared.map(|compared| compared.balances))
    }

    /// What keeps the whole month from being tied, and if a part can be, the newest proven and final blocks.
    fn gaps(&self) -> (Reasons, Option<(Anchor, u64)>) {
        let nothing = |reason, why: &str| (vec![(reason, why.to_owned())], None);
        let Some((top, (final_block, clock))) =
            self.position.and_then(|position| Some((position.proven, position.finality?)))
        else {
            return nothing(TieReason::HistoryNotScanned, NOTHING_FINAL);
        };
        match self.ours.len() {
            0 => return nothing(TieReason::NoAddresses, "No address is known to be ours."),
            1..=MAX_ADDRESSES => {}
            _ => {
                return nothing(
                    TieReason::TooManyAddresses,
                    &format!("The limit is {MAX_ADDRESSES} addresses of ours."),
                );
            }
        }
        let is_unread =
            self.is_scanning() || self.ours.iter().all(|address| self.read_from(address) >= Some(self.period.end));
        (self.unread(), (self.period.start <= clock && !is_unread).then_some((top, final_block)))
    }

    /// Whether some of the month has yet to be read for an address, and will be.
    fn is_scanning(&self) -> bool {
        let will_go_on = |read: &Coverage| !read.is_cut_off && read.after_block >= self.start_block.max(1);
        self.ours
            .iter()
            .any(|address| self.read_from(address).is_some() && self.coverage.get(address).is_none_or(will_go_on))
    }

    /// `None` if the address has been read from the month's start.
    fn read_from(&self, address: &Address) -> Option<Timestamp> {
        match self.coverage.get(address) {
            Some(read) if read.reaches(self.period.start) => None,
            read => Some(read.map_or(Timestamp::MAX, |read| read.after_time)),
        }
    }

    /// The parts of the month whose transfers are not on record. It asks no node.
    pub fn unread(&self) -> Reasons {
        let Some((_, clock)) = self.position.and_then(|position| position.finality) else {
            return vec![(TieReason::HistoryNotScanned, NOTHING_FINAL.to_owned())];
        };
        let mut reasons = Vec::new();
        if clock < self.period.end {
            reasons.push((
                TieReason::MonthNotOver,
                format!("The month is not over: final blocks reach {}.", clock.minute()),
            ));
        }
        let late: Vec<_> = self.ours.iter().filter_map(|address| Some((self.read_from(address)?, address))).collect();
        if let Some(&(time, address)) = late.iter().max() {
            let extent = if time == Timestamp::MAX {
                "not been read yet".to_owned()
            } else {
                format!("been read only from {}", time.minute())
            };
            let others =
                if late.len() > 1 { format!(", and {} more start late", late.len() - 1) } else { String::new() };
            let cure = if self.is_scanning() {
                "the history is still being read"
            } else {
                "chain.start_block sets how far back"
            };
            reasons.push((TieReason::HistoryNotScanned, format!("{address} has {extent}{others}; {cure}.")));
        }
        reasons
    }

    async fn compare(
        &self,
        pool: &Pool,
        network: &Network,
        top: Anchor,
        final_block: u64,
        posted: &BTreeMap<Asset, Net>,
    ) -> Result<Compared, Fault> {
        let block_before = async |time| {
            pool.attempt(Priority::Background, &(), |session, ()| Box::pin(session.last_block_before(time, top))).await
        };
        let balance = async |asset, address, block| {
            let ask =
                pool.attempt(Priority::Background, &(), |session, ()| Box::pin(session.balance(asset, address, block)));
            ask.await.map(Net::from)
        };
        let first = block_before(self.period.start).await?;
        let last = block_before(self.period.end).await?.min(final_block);
        let mut compared = Compared { blocks: (last, last), balances: BTreeMap::new(), differences: Vec::new() };
        for &(asset, _) in network.tokens {
            let (mut sum, known_differences) = (ChainBalances::default(), compared.differences.len());
            for &address in &self.ours {
                let from = self.coverage.get(&address).map_or(last, |read| read.after_block).max(first).min(last);
                compared.blocks.0 = compared.blocks.0.min(from);
                let moved = self.moved.get(&(address, asset)).copied().unwrap_or_default();
                let (opening, closing) =
                    (balance(asset, address, from).await? - moved.early, balance(asset, address, last).await?);
                if opening + moved.all != closing {
                    compared.differences.push(format!(
                        "{address} holds {closing} {asset}, and its transfers come to {}",
                        opening + moved.all
                    ));
                }
                sum = ChainBalances { opening: sum.opening + opening, closing: sum.closing + closing };
            }
            let in_books = sum.opening + posted.get(&asset).copied().unwrap_or_default();
            if in_books != sum.closing && compared.differences.len() == known_differences {
                compared
                    .differences
                    .push(format!("our addresses hold {} {asset}, and the entries come to {in_books}", sum.closing));
            }
            compared.balances.insert(asset, sum);
        }
        Ok(compared)
    }
}
