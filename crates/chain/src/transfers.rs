//! The transfers that touch watched addresses in a range of blocks, or that a transaction holds.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{
    Address, BLOCKS_PER_SECOND, ChannelBlock, Hash, Log, Movement, Receipt, Scope, TRANSFER_TOPIC, Timestamp, Transfer,
    TransferId, decode_transfers,
};

use super::limits::{Limits, MOST_BLOCKS};
use super::logs::{Events, Query, check_block_hashes};
use super::{Anchor, Fault, Header, LATE_LOG_BLOCKS, Session};

const BLOCK_MS: u64 = 1_000 / BLOCKS_PER_SECOND;
/// More than one poll covers at any default pace, so that all of a poll's nonces take one query.
const YOUNG_BLOCKS: u64 = 2_000;

pub type Watched = HashMap<Address, Scope>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Logs,
    /// One block, from its receipts.
    Receipts,
}

#[derive(Clone, Copy)]
pub struct RangeRequest<'a> {
    pub watched: &'a Watched,
    pub first: u64,
    pub last: u64,
    /// The reading holds for blocks up to the highest of these, on their branch.
    pub witnesses: &'a [Anchor],
    /// Other headers at hand, to check logs against and take times from.
    pub at_hand: &'a [Header],
    pub source: Source,
    /// What is on record for these blocks.
    pub known: &'a [Transfer],
    /// With more logs of the watched addresses than this, the reading stops with `Fault::Flooded`.
    pub most_logs: usize,
}

#[derive(Default)]
pub struct Found {
    pub transfers: Vec<Transfer>,
    /// Known transfers whose block is not on the chain.
    pub gone: Vec<TransferId>,
    /// A witness's bloom promises logs that the answer lacks. A node's newest block can be like that for a moment.
    pub is_doubtful: bool,
    pub channels: Vec<ChannelBlock>,
}

impl Found {
    /// Takes in what a closer look at the same blocks has found.
    pub fn amend(&mut self, repairs: Self) {
        let replaced: HashSet<&TransferId> = repairs.transfers.iter().map(|new| &new.id).chain(&repairs.gone).collect();
        self.transfers.retain(|old| !replaced.contains(&old.id));
        self.transfers.extend(repairs.transfers);
        self.transfers.sort_by_key(Transfer::chain_order);
        self.gone.extend(repairs.gone);
    }

    /// What will be on record once this is stored, where `known` is on record now.
    pub fn laid_over(&self, known: &[Transfer]) -> Vec<Transfer> {
        let replaced: HashSet<&TransferId> = self.transfers.iter().map(|new| &new.id).chain(&self.gone).collect();
        known.iter().filter(|old| !replaced.contains(&old.id)).chain(&self.transfers).cloned().collect()
    }
}

/// Whether a transfer between these two is one that is kept.
pub fn matters(watched: &Watched, from: Address, to: Address) -> bool {
    watched.contains_key(&from) || watched.get(&to) == Some(&Scope::All)
}

fn topics(addresses: impl Iterator<Item = Address>) -> Vec<Hash> {
    addresses.map(Address::to_topic).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether reading all of the tokens' logs takes fewer calls than filtering by address.
pub(super) fn prefers_whole_token(limits: &Limits, addresses: usize, blocks: u64) -> bool {
    let filters = (addresses as u64).div_ceil(limits.addresses.size());
    filters > 1
        && blocks.div_ceil(limits.token_blocks.size()) <= 2 * filters * blocks.div_ceil(limits.filtered_blocks.size())
}

impl Session<'_> {
    pub(super) fn reads_whole_token(&self, watched: &Watched, blocks: u64) -> bool {
        prefers_whole_token(&self.node.state().limits, watched.len(), blocks)
    }

    /// How many blocks one query can cover for these addresses.
    pub(super) fn blocks_per_query(&self, watched: &Watched) -> u64 {
        let limits = self.node.state().limits;
        match prefers_whole_token(&limits, watched.len(), limits.filtered_blocks.size()) {
            _ if watched.is_empty() => MOST_BLOCKS,
            true => limits.token_blocks.size(),
            false => limits.filtered_blocks.size(),
        }
    }

    pub(super) async fn transfers(&self, request: &RangeRequest<'_>) -> Result<Found, Fault> {
        let (logs, mut headers) = self.logs_for(request).await?;
        let is_doubtful = headers.iter().any(|header| self.promises_more(request, header, &logs));
        headers.extend_from_slice(request.at_hand);
        Ok(Found { is_doubtful, ..self.vet(request, logs, headers).await? })
    }

    async fn logs_for(&self, request: &RangeRequest<'_>) -> Result<(Vec<Log>, Vec<Header>), Fault> {
        let &RangeRequest { watched, first, last, witnesses, source, .. } = request;
        let network = self.node.network;
        let query = |events, addresses| Query { events, addresses, first, last };
        if source == Source::Receipts {
            let mut logs = self.logs_from_receipts(witnesses, first).await?;
            logs.retain(|log| query(Events::All, &[]).asked_for(log, network));
            return Ok((logs, Vec::new()));
        }
        if first > last || self.reads_whole_token(watched, last - first + 1) {
            let all = (first <= last).then(|| query(Events::All, &[]));
            return self.logs(witnesses, all.into_iter().collect()).await.map(|found| (found.logs, found.witnesses));
        }

        let senders = topics(watched.keys().copied());
        let receivers = topics(watched.iter().filter(|(_, scope)| **scope == Scope::All).map(|(address, _)| *address));
        let queries = vec![query(Events::TransfersTo, &receivers), query(Events::SentBy, &senders)];
        let mut found = self.logs_up_to(request.most_logs, witnesses, queries).await?;

        let incoming = (found.logs.iter().filter(|log| !log.removed && log.log_index.0 > 0))
            .filter_map(|log| Some((log, log.movement(network).ok()??)))
            .filter(|(_, movement)| movement.moves_money() && !watched.contains_key(&movement.from));
        let newest = witnesses.iter().map(|witness| witness.number).max().unwrap_or(last);
        let (young, old): (Vec<_>, Vec<_>) = incoming
            .map(|(log, movement)| (log, movement.from))
            .partition(|(log, _)| log.block_number.0 + YOUNG_BLOCKS > newest);
        let mut authorizations = self.logs_of_payers(witnesses, Events::AuthorizedBy, &old).await?;
        authorizations.extend(self.young_authorizations(witnesses, &young).await?);
        found.logs.extend(authorizations);
        self.learn_from_reading(last - first + 1, found.logs.len());
        Ok((found.logs, found.witnesses))
    }

    /// An authorization names only its payer, so the nonces of incoming transfers take a second query.
    async fn logs_of_payers(
        &self,
        witnesses: &[Anchor],
        events: Events,
        incoming: &[(&Log, Address)],
    ) -> Result<Vec<Log>, Fault> {
        let blocks = || incoming.iter().map(|(log, _)| log.block_number.0);
        let Some((first, last)) = blocks().min().zip(blocks().max()) else { return Ok(Vec::new()) };
        let payers = topics(incoming.iter().map(|&(_, payer)| payer));
        Ok(self.logs(witnesses, vec![Query { events, addresses: &payers, first, last }]).await?.logs)
    }

    /// The second query may reach a backend whose index lacks the newest blocks. So it asks for the transfers again
    /// too, and its answer counts only if they are in it.
    async fn young_authorizations(
        &self,
        witnesses: &[Anchor],
        incoming: &[(&Log, Address)],
    ) -> Result<Vec<Log>, Fault> {
        let ask = || async {
            let mut logs = self.logs_of_payers(witnesses, Events::SentBy, incoming).await?;
            let shown: HashSet<Hash> = logs.iter().map(|log| log.transaction_hash).collect();
            logs.retain(|log| log.topics.first() != Some(&TRANSFER_TOPIC));
            incoming.iter().all(|(log, _)| shown.contains(&log.transaction_hash)).then_some(logs).ok_or(Fault::Behind)
        };
        self.persist(true, ask).await
    }

    fn promises_more(&self, request: &RangeRequest<'_>, header: &Header, logs: &[Log]) -> bool {
        let number = header.anchor.number;
        (request.first..=request.last).contains(&number)
            && !logs.iter().any(|log| log.block_number.0 == number)
            && header.may_hold(&TRANSFER_TOPIC.0)
            && self.node.network.tokens.iter().any(|(_, contract)| header.may_hold(&contract.0))
            && request.watched.keys().any(|address| header.may_hold(&address.to_topic().0))
    }

    /// Decodes the logs, asking for a header wherever a time is missing or two accounts of a block disagree.
    pub(super) async fn vet(
        &self,
        request: &RangeRequest<'_>,
        mut logs: Vec<Log>,
        mut headers: Vec<Header>,
    ) -> Result<Found, Fault> {
        let network = self.node.network;
        check_block_hashes(&logs)?;
        let keep = |movement: &Movement| matters(request.watched, movement.from, movement.to);
        let known: Vec<&Transfer> =
            request.known.iter().filter(|old| matters(request.watched, old.from, old.to)).collect();
        let known_times: HashMap<Option<Hash>, Timestamp> =
            known.iter().map(|old| (old.block_hash, old.timestamp)).collect();
        let time_of = |headers: &[Header], log: &Log| {
            log.time()
                .or_else(|| known_times.get(&log.block_hash).copied())
                .or_else(|| time_between(headers, log.block_number.0))
        };
        let decode = |logs: Vec<Log>, headers: &[Header]| {
            decode_transfers(logs, network, keep, |log| Ok(time_of(headers, log).unwrap_or(Timestamp::MIN)))
                .map_err(Fault::Unbelievable)
        };
        // Only the transactions that matter are worth a second pass.
        let relevant: HashSet<Hash> =
            (logs.iter().filter(|log| log.movement(network).map_or(true, |found| found.as_ref().is_some_and(keep))))
                .map(|log| log.transaction_hash)
                .collect();
        logs.retain(|log| relevant.contains(&log.transaction_hash));
        let fresh = decode(logs.clone(), &headers)?;

        let mut unsure = disputed_blocks(&fresh, &known);
        unsure.extend(fresh.iter().filter(|new| new.timestamp == Timestamp::MIN).filter_map(|new| new.block_number));
        unsure.retain(|&number| headers.iter().all(|header| header.anchor.number != number));
        let has_new_headers = !unsure.is_empty();
        headers.extend(self.headers_on(request.witnesses, &Vec::from_iter(unsure)).await?);
        headers.sort_by_key(|header| header.anchor.number);
        let hashes: HashMap<u64, Hash> =
            headers.iter().map(|header| (header.anchor.number, header.anchor.hash)).collect();
        let is_off_chain = |number: Option<u64>, hash| {
            number.and_then(|number| hashes.get(&number)).is_some_and(|&real| Some(real) != hash)
        };

        let off_chain = logs.extract_if(.., |log| is_off_chain(Some(log.block_number.0), log.block_hash)).count();
        let transfers = if has_new_headers || off_chain > 0 { decode(logs, &headers)? } else { fresh };
        let seen: HashSet<TransferId> = transfers.iter().map(|new| new.id).collect();
        let mut gone = Vec::new();
        let newest = request.witnesses.iter().map(|witness| witness.number).max().unwrap_or(request.last);
        for old in known.into_iter().filter(|old| !seen.contains(&old.id)) {
            // A receipt may have shown a transfer whose log is still on its way into the node's index.
            let may_be_late = old.block_number > Some(newest.saturating_sub(LATE_LOG_BLOCKS));
            if is_off_chain(old.block_number, old.block_hash) || request.source == Source::Receipts {
                gone.push(old.id);
            } else if !may_be_late {
                return Err(Fault::Unbelievable("it left out a transfer that it, or another node, gave before".into()));
            }
        }
        Ok(Found { transfers, gone, ..Found::default() })
    }

    /// A transaction and its transfers, if it is on the branch that ends in `witness`.
    pub async fn transaction(&self, hash: Hash, witness: Anchor) -> Result<Option<(Receipt, Vec<Transfer>)>, Fault> {
        let Some(receipt) = self.receipt(witness, hash).await? else { return Ok(None) };
        let Some(number) = receipt.block_number.map(|number| number.0).filter(|&number| number <= witness.number)
        else {
            return Ok(None);
        };
        let block = self.headers_on(&[witness], &[number]).await?.remove(0).anchor;
        if receipt.block_hash != Some(block.hash) {
            return Err(Fault::Unbelievable("a receipt from a block that is not on the chain".into()));
        }
        let mut logs = receipt.logs;
        logs.retain(|log| log.transaction_hash == hash && log.block_number.0 == number);
        logs.iter_mut().for_each(|log| log.block_hash = Some(block.hash));
        let mut transfers = decode_transfers(logs.clone(), self.node.network, |_| true, |_| Ok(block.time))
            .map_err(Fault::Unbelievable)?;
        self.mark_legs(&mut transfers, &logs, None, witness.number).await?;
        let reverted = receipt.status.is_some_and(|status| status.0 == 0);
        Ok(Some((Receipt::Mined { block_number: Some(number), timestamp: block.time, reverted }, transfers)))
    }
}

/// Blocks given two hashes, blocks that hold the same transfer, and blocks whose known transfer has gone.
fn disputed_blocks(fresh: &[Transfer], known: &[&Transfer]) -> BTreeSet<u64> {
    let mut disputed = BTreeSet::new();
    let (mut hash_of_block, mut block_of_transfer) = (HashMap::default(), HashMap::default());
    for transfer in fresh.iter().chain(known.iter().copied()) {
        let place = (transfer.block_number, transfer.block_hash);
        let other_place = *block_of_transfer.entry(transfer.id).or_insert(place);
        if other_place != place || *hash_of_block.entry(place.0).or_insert(place.1) != place.1 {
            disputed.extend([place.0, other_place.0].into_iter().flatten());
        }
    }
    let seen: HashSet<TransferId> = fresh.iter().map(|new| new.id).collect();
    disputed.extend(known.iter().filter(|old| !seen.contains(&old.id)).filter_map(|old| old.block_number));
    disputed
}

/// A block's time, where the headers on either side of it leave no doubt.
fn time_between(headers: &[Header], number: u64) -> Option<Timestamp> {
    let below =
        headers.iter().filter(|header| header.anchor.number <= number).max_by_key(|header| header.anchor.number)?;
    let above =
        headers.iter().filter(|header| header.anchor.number >= number).min_by_key(|header| header.anchor.number)?;
    if below.anchor.time == above.anchor.time {
        return Some(below.anchor.time);
    }
    let (start, end) = (below.millis?, above.millis?);
    let is_steady = end.checked_sub(start) == (above.anchor.number - below.anchor.number).checked_mul(BLOCK_MS);
    Timestamp::from_seconds(
        (start + (number - below.anchor.number).checked_mul(BLOCK_MS).filter(|_| is_steady)?) / 1000,
    )
}
