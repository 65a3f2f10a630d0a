//! A chain that is never stored. Each block has twenty slots, and a slot can hold one USDC transfer: a sale's
//! payment or refund. From the present on, transfers between strangers fill the other slots.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use alloy_primitives::hex;
use jiff::Timestamp;

use super::Sales;

pub const SLOTS_PER_BLOCK: u64 = 20;
pub const BLOCK_TIME: Duration = Duration::from_millis(200);
pub const BLOCKS_A_DAY: u64 = 432_000;
/// The block of 2026-11-30T00:00:00Z, with years of blocks before it.
pub const PRESENT: u64 = 400_000_000;
const FIRST_PRESENT_SLOT: u64 = PRESENT * SLOTS_PER_BLOCK;
const PRESENT_MS: u64 = 1_795_996_800_000;

pub const SHOP: Party = Party(0);
const FIRST_STRANGER: u64 = 1 << 50;
/// What everyone held at block 0.
const OPENING_UNITS: u64 = 1_000_000_000_000_000;
const STRANGERS_UNITS: u64 = 2_500_000;
/// A balance that took this many transfers to add up is remembered.
const TRANSFERS_PER_CHECKPOINT: usize = 100;

const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSCRAMBLER: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(SCRAMBLER.wrapping_mul(UNSCRAMBLER) == 1);

pub fn scramble(number: u64) -> u64 {
    let product = number.wrapping_mul(SCRAMBLER);
    product ^ (product >> 32)
}

/// The kinds of thing that have a hash or an address.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Party = 1,
    Block,
    Transaction,
    Nonce,
}

impl Name {
    /// Bytes that look random, as real ones do to an index, and from which `number_in` gets the number back.
    pub fn of<const N: usize>(self, number: u64) -> [u8; N] {
        let (mut bytes, mut word) = ([0; N], number ^ ((self as u64) << 56));
        for chunk in bytes.chunks_mut(8) {
            word = scramble(word);
            chunk.copy_from_slice(&word.to_be_bytes()[..chunk.len()]);
        }
        bytes
    }

    pub fn number_in<const N: usize>(self, text: &str) -> Option<u64> {
        let bytes: [u8; N] = hex::decode_to_array(text.get(text.len().checked_sub(2 * N)?..)?).ok()?;
        let word = u64::from_be_bytes(*bytes.first_chunk()?);
        let number = (word ^ (word >> 32)).wrapping_mul(UNSCRAMBLER) ^ ((self as u64) << 56);
        (number >> 56 == 0 && self.of::<N>(number) == bytes).then_some(number)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party(pub u64);

impl Party {
    pub(super) fn address(self) -> [u8; 20] {
        Name::Party.of(self.0)
    }

    /// From an address, or a word that ends in one.
    pub(super) fn read(text: &str) -> Option<Self> {
        Name::Party.number_in::<20>(text).map(Self)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(hex::Buffer::<20, true>::new().format(&self.address()))
    }
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub slot: u64,
    pub from: Party,
    pub to: Party,
    pub units: u64,
    pub is_authorized: bool,
}

pub(super) fn milliseconds_of(block: u64) -> u64 {
    let block_ms = BLOCK_TIME.as_millis() as u64;
    PRESENT_MS + block * block_ms - PRESENT * block_ms
}

pub fn time_of(block: u64) -> Timestamp {
    Timestamp::from_second((milliseconds_of(block) / 1_000) as i64).expect("the time is in range")
}

pub(super) fn slots_of(first_block: u64, last_block: u64) -> Range<u64> {
    first_block * SLOTS_PER_BLOCK..(last_block + 1) * SLOTS_PER_BLOCK
}

#[derive(Clone)]
pub(super) struct Chain {
    /// No two share a slot.
    pub sales: Vec<Sales>,
    /// The head, or what it was when the chain began to run.
    pub base: u64,
    pub running_since: Option<Instant>,
    /// Balances by party and block, so that the node answers as fast after a long history as after a short one.
    pub checkpoints: Arc<Mutex<BTreeMap<(Party, u64), u64>>>,
}

impl Chain {
    pub fn head(&self) -> u64 {
        self.base + self.running_since.map_or(0, |since| (since.elapsed().as_nanos() / BLOCK_TIME.as_nanos()) as u64)
    }

    pub fn transfer_at(&self, slot: u64) -> Option<Transfer> {
        let (from, to) = (Party(FIRST_STRANGER + 2 * slot), Party(FIRST_STRANGER + 2 * slot + 1));
        let of_strangers = Transfer { slot, from, to, units: STRANGERS_UNITS, is_authorized: true };
        let ours = self.sales.iter().find_map(|sales| sales.transfer_at(slot));
        ours.or((slot >= FIRST_PRESENT_SLOT).then_some(of_strangers))
    }

    /// In no order.
    pub fn all_in(&self, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        let past = slots.start..slots.end.min(FIRST_PRESENT_SLOT);
        let present = slots.start.max(FIRST_PRESENT_SLOT)..slots.end;
        let in_past = self.sales.iter().flat_map(move |sales| sales.transfers_of(sales.ours, past.clone()));
        in_past.chain(present.filter_map(|slot| self.transfer_at(slot)))
    }

    pub fn transfers_in(&self, block: u64) -> impl Iterator<Item = Transfer> {
        slots_of(block, block).filter_map(|slot| self.transfer_at(slot))
    }

    pub fn sent_by(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        self.transfers_of(party, slots).filter(move |transfer| transfer.from == party)
    }

    pub fn received_by(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        self.transfers_of(party, slots).filter(move |transfer| transfer.to == party)
    }

    pub fn balance(&self, party: Party, block: u64) -> u64 {
        let mut checkpoints = self.checkpoints.lock().unwrap();
        let known = checkpoints.range((party, 0)..=(party, block)).next_back();
        let (first, mut units) = known.map_or((0, OPENING_UNITS), |(&(_, block), &units)| (block + 1, units));
        let mut count = 0;
        for transfer in self.transfers_of(party, slots_of(first, block)) {
            units = if transfer.to == party { units + transfer.units } else { units - transfer.units };
            count += 1;
        }
        if count >= TRANSFERS_PER_CHECKPOINT {
            checkpoints.insert((party, block), units);
        }
        units
    }

    /// The party's payments and refunds, or a stranger's one transfer.
    fn transfers_of(&self, party: Party, slots: Range<u64>) -> impl Iterator<Item = Transfer> {
        let strangers_slot = party.0.checked_sub(FIRST_STRANGER).map(|number| number / 2);
        let as_stranger = strangers_slot.filter(|slot| slots.contains(slot)).and_then(|slot| self.transfer_at(slot));
        let as_stranger = as_stranger.filter(|transfer| [transfer.from, transfer.to].contains(&party));
        self.sales.iter().flat_map(move |sales| sales.transfers_of(party, slots.clone())).chain(as_stranger)
    }
}
