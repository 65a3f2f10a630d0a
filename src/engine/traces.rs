//! The transfers that wait to be traced through their transactions, and what that shows.

use foldhash::{HashMap, HashSet};
use settlewatch_chain::Found;
use settlewatch_core::domain::{Address, Leg, Timestamp, Transfer, TransferId};
use settlewatch_core::matching::{Observation, origins};

use super::State;
use super::links::{Fact, Key};

const MAX_TRACED_AT_ONCE: usize = 90;

impl State {
    /// Each with its far end, which is a forwarder if it is only one leg. Possible refunds come first.
    pub fn transfers_to_trace(&self) -> Vec<(Transfer, Address)> {
        let proven = self.position.map(|position| position.proven.number);
        let waiting = self.agenda.traces.iter().filter_map(|(_, id, _)| {
            let transfer = self.stock.transfers.get(*id).filter(|transfer| transfer.block_number <= proven)?;
            Some((transfer.clone(), if self.parties.is_ours(transfer.to) { transfer.from } else { transfer.to }))
        });
        waiting.take(MAX_TRACED_AT_ONCE).collect()
    }

    /// Whether a refund may have left us through a contract unseen, or reached us through one.
    pub fn may_hide_a_refund(&self) -> bool {
        self.agenda.traces.first().is_some_and(|(may_be_refund, ..)| may_be_refund.0)
    }

    pub(super) fn has_untraced_past(&self) -> bool {
        let mut waiting = self.agenda.traces.iter().filter_map(|(_, id, _)| self.transfer(*id));
        waiting.any(|transfer| self.evidence.is_final(transfer.block_number))
    }

    pub(super) fn awaits_trace(&self, id: TransferId) -> bool {
        self.stock.transfers.seq_of(id).is_some_and(|seq| self.agenda.awaits_trace(Fact::Transfer(seq)))
    }

    /// Takes in whole transactions' legs. A direct transfer that is not on record is none of our business.
    pub fn apply_traces(&mut self, mut transfers: Vec<Transfer>) {
        self.recall_transfers(transfers.iter().map(|transfer| transfer.id));
        // A transfer may have moved to another block since it was asked about.
        let on_record = |new: &Transfer| self.transfer(new.id).is_some_and(|old| old.block_hash == new.block_hash);
        let is_still_there = transfers.iter().any(on_record);
        transfers.retain(|transfer| on_record(transfer) || (transfer.is_hop() && is_still_there));
        for leg in transfers.iter().filter(|leg| leg.was_passed_on()) {
            self.cease_to_observe_as_payer(leg);
        }
        self.apply_found(Found { transfers, ..Found::default() });
    }

    /// Only the leg that touches a watched address is read again, so a transaction's legs stay and go together.
    pub(super) fn with_their_legs(&mut self, gone: Vec<TransferId>, found: &[Transfer]) -> Vec<TransferId> {
        let place = |transfer: &Transfer| (transfer.tx_hash, transfer.block_hash);
        let (mut all, mut still_there) = (Vec::new(), None);
        for id in gone {
            let Some(leg) = self.transfer(id).filter(|transfer| transfer.is_hop()) else {
                all.push(id);
                continue;
            };
            let (its_place, block) = (place(leg), leg.block_number.unwrap_or(0));
            if !still_there.get_or_insert_with(|| HashSet::from_iter(found.iter().map(place))).contains(&its_place) {
                self.recall_blocks(block, block);
                let in_block = self.stock.transfers.between(block, block).map(|(_, other)| other);
                all.extend(in_block.filter(|other| other.is_hop() && place(other) == its_place).map(|other| other.id));
            }
        }
        // One that has only moved to another block is replaced, not removed.
        let moved = HashSet::from_iter(found.iter().map(|transfer| transfer.id).filter(|_| still_there.is_some()));
        all.retain(|id| !moved.contains(id));
        all
    }

    /// Until the trace, the forwarder was taken for the payer.
    fn cease_to_observe_as_payer(&mut self, leg: &Transfer) {
        let is_its_payment = |known: &&mut Observation| known.paid.map(|paid| paid.block) == leg.block_number;
        if let Some(known) = self.evidence.wallets.get_mut(&leg.from).filter(is_its_payment) {
            (known.paid, known.keep_until) = (None, Timestamp::MIN);
            self.observation_changed(leg.from);
        }
    }

    /// That a transfer is what it seemed to be is no news, so it keeps its place and makes no event.
    pub(super) fn mark_direct(&mut self, id: TransferId) {
        let Some((seq, transfer)) = self.stock.transfers.set_leg(id, Leg::Direct) else { return };
        self.writes.transfer_row(seq, transfer);
        self.archive.outdate(Fact::Transfer(seq));
        self.dirty.push(Fact::Transfer(seq));
    }

    /// Where the money of each of these legs started, for those that had it from an earlier one.
    pub fn origins(&mut self, legs: &[Transfer]) -> HashMap<TransferId, Address> {
        self.recall_transfers(legs.iter().map(|leg| leg.id));
        let stored =
            Vec::from_iter(legs.iter().filter_map(|leg| self.stock.transfers.seq_of(leg.id)).map(Fact::Transfer));
        self.recall_groups(&stored);
        self.recall_wallets(legs.iter().map(|leg| leg.to));
        let is_named = |address| self.parties.is_named(address) || self.is_party_to_a_record(address);
        origins(legs, is_named)
    }

    fn is_party_to_a_record(&self, address: Address) -> bool {
        let node = self.graph.nodes.get(&Key::party(address));
        node.is_some_and(|node| {
            let named = node.facts.iter().flat_map(|&fact| match fact {
                Fact::Order(seq) => [self.stock.orders[seq].record.payer, self.stock.orders[seq].record.refund_to],
                Fact::Refund(seq) => [self.stock.refunds[seq].record.destination, None],
                Fact::Transfer(_) | Fact::Ruling(_) => [None, None],
            });
            named.flatten().any(|named| named == address)
        })
    }

    /// The transfers at a party's key that went to that party, each with the senders that it may have started from.
    pub(super) fn received_by(&self, to: Address) -> impl Iterator<Item = (&Transfer, Vec<Address>)> {
        let at = |key| self.graph.facts_at(key).iter().filter_map(|&fact| self.transfer(self.stock.transfer(fact)?.id));
        at(Key::party(to)).filter(move |sent| sent.to == to).map(move |sent| {
            let legs = sent.was_passed_on().then(|| at(Key::transaction(sent.tx_hash)));
            (
                sent,
                legs.into_iter().flatten().filter(|leg| leg.is_passed_on()).chain([sent]).map(|leg| leg.from).collect(),
            )
        })
    }
}
