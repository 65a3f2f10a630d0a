//! Makes one transfer of all the places in which the files show it.

use std::path::PathBuf;

use foldhash::HashMap;
use settlewatch_core::domain::{Hash, Leg, Movement, Transfer, UserOperation, forwarders};

use crate::error::{Fault, FileError};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// An index into the paths.
    pub file: usize,
    pub line: usize,
}

/// Two different things under one transaction and log index.
pub(super) struct Conflict {
    pub tx_hash: Hash,
    pub log_index: u64,
    pub places: [Place; 2],
    pub difference: &'static str,
}

impl Conflict {
    pub fn explain(self, paths: &[PathBuf]) -> FileError {
        let Self { tx_hash, log_index, places: [first, second], difference } = self;
        let file =
            if first.file == second.file { String::new() } else { format!(" of {}", paths[first.file].display()) };
        let cause = format!(
            "log_index: log {log_index} of {tx_hash} is also on line {}{file}, with another {difference}",
            first.line
        );
        Fault::at(second.line, cause).of(&paths[second.file])
    }
}

struct Source {
    place: Place,
    time_is_scheduled: bool,
    is_copy: bool,
}

/// Every transfer that the files show, copies included.
#[derive(Default)]
pub(super) struct Sightings {
    transfers: Vec<Transfer>,
    /// One for each of `transfers`, kept apart so that those need not be moved again.
    sources: Vec<Source>,
    unindexed_twins: usize,
    /// By transaction.
    pub operations: HashMap<Hash, Vec<UserOperation>>,
}

impl Sightings {
    pub fn add(&mut self, transfer: Transfer, place: Place, time_is_scheduled: bool) {
        self.transfers.push(transfer);
        self.sources.push(Source { place, time_is_scheduled, is_copy: false });
    }

    pub fn merge(mut self, notes: &mut Vec<String>) -> Result<Vec<Transfer>, Conflict> {
        let mut by_transaction: Vec<_> = self.transfers.iter().map(|transfer| transfer.tx_hash).zip(0..).collect();
        by_transaction.sort_unstable();
        for transaction in by_transaction.chunk_by(|a, b| a.0 == b.0) {
            let shown = transaction.iter().map(|(_, index)| *index);
            if transaction.len() > 1 {
                self.merge_transaction(shown.clone())?;
            }
            self.mark_legs(transaction[0].0, shown);
        }

        let copies = self.sources.iter().filter(|source| source.is_copy).count();
        let scheduled = self.sources.iter().filter(|source| source.time_is_scheduled && !source.is_copy).count();
        for (count, note) in [
            (copies, "Repeats of the same transfer, counted once"),
            (self.unindexed_twins, "Rows with no log index that equal an earlier row of their file, counted as well"),
            (scheduled, "Transfers with no time of day, dated by the chain's block schedule"),
        ] {
            notes.extend((count > 0).then(|| format!("{note}: {count}")));
        }
        let mut sources = self.sources.iter();
        self.transfers.retain(|_| sources.next().is_some_and(|source| !source.is_copy));
        Ok(self.transfers)
    }

    /// A file does not say which addresses are contracts, but only a contract passes money on within a transaction.
    fn mark_legs(&mut self, tx_hash: Hash, shown: impl ExactSizeIterator<Item = usize> + Clone) {
        let operations = self.operations.get(&tx_hash).map_or(&[][..], Vec::as_slice);
        let found = match shown.len() {
            1 => Default::default(),
            _ => forwarders(
                shown.clone().filter(|&at| !self.sources[at].is_copy).map(|at| &self.transfers[at]),
                operations,
            ),
        };
        for at in shown {
            let transfer = &mut self.transfers[at];
            transfer.leg = Some(transfer.leg_among(&found, operations)).filter(|&leg| leg != Leg::Direct);
        }
    }

    /// A log index says which transfer a row is. With none, a file's nth equal row is the nth equal transfer.
    fn merge_transaction(&mut self, shown: impl Iterator<Item = usize>) -> Result<(), Conflict> {
        let (mut indexed, unindexed): (Vec<_>, Vec<_>) = shown.partition(|&at| self.transfers[at].log_index.is_some());
        indexed.sort_by_key(|&at| self.transfers[at].log_index);
        let mut kept: HashMap<Movement, Vec<usize>> = HashMap::default();
        let mut previous: Option<usize> = None;
        for at in indexed {
            match previous.filter(|&first| self.transfers[first].log_index == self.transfers[at].log_index) {
                Some(first) => {
                    self.check_same(first, at)?;
                    self.absorb(first, at);
                }
                None => {
                    self.keep(at, kept.entry(movement(&self.transfers[at])).or_default());
                    previous = Some(at);
                }
            }
        }

        let mut seen_in_file: HashMap<(usize, Movement), usize> = HashMap::default();
        for at in unindexed {
            let movement = movement(&self.transfers[at]);
            let seen = seen_in_file.entry((self.sources[at].place.file, movement)).or_default();
            let equals = kept.entry(movement).or_default();
            match equals.get(*seen) {
                Some(&first) => self.absorb(first, at),
                None => {
                    self.unindexed_twins += usize::from(*seen > 0);
                    self.keep(at, equals);
                }
            }
            *seen += 1;
        }
        Ok(())
    }

    fn keep(&mut self, at: usize, equals: &mut Vec<usize>) {
        let transfer = &mut self.transfers[at];
        transfer.id = movement(transfer).id(u32::try_from(equals.len()).unwrap_or(u32::MAX));
        equals.push(at);
    }

    fn check_same(&self, first: usize, second: usize) -> Result<(), Conflict> {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        let (a, b) = (&self.transfers[first], &self.transfers[second]);
        let [time_a, time_b] =
            [first, second].map(|at| (!self.sources[at].time_is_scheduled).then_some(self.transfers[at].timestamp));
        let differences = [
            (a.amount != b.amount, "amount"),
            (a.asset != b.asset, "asset"),
            (a.from != b.from, "sender"),
            (a.to != b.to, "recipient"),
            (differ(a.block_number, b.block_number) || differ(a.block_hash, b.block_hash), "block"),
            (differ(time_a, time_b), "time"),
            (differ(a.nonce, b.nonce), "nonce"),
        ];
        let Some((_, difference)) = differences.into_iter().find(|(differs, _)| *differs) else { return Ok(()) };
        let mut places = [self.sources[first].place, self.sources[second].place];
        places.sort();
        Err(Conflict { tx_hash: a.tx_hash, log_index: a.log_index.unwrap_or_default(), places, difference })
    }

    /// Marks `copy` as one, and keeps whatever it knows better.
    fn absorb(&mut self, first: usize, copy: usize) {
        let Transfer { block_number, block_hash, timestamp, nonce, .. } = self.transfers[copy];
        let transfer = &mut self.transfers[first];
        // A row that names its block came from the chain; one that does not may have been typed.
        let is_richer = (transfer.log_index, transfer.block_number) == (None, None) && block_number.is_some();
        if !self.sources[copy].time_is_scheduled && (self.sources[first].time_is_scheduled || is_richer) {
            transfer.timestamp = timestamp;
            self.sources[first].time_is_scheduled = false;
        }
        transfer.block_number = transfer.block_number.or(block_number);
        transfer.block_hash = transfer.block_hash.or(block_hash);
        transfer.nonce = transfer.nonce.or(nonce);
        self.sources[copy].is_copy = true;
    }
}

fn movement(transfer: &Transfer) -> Movement {
    let Transfer { tx_hash, asset, from, to, amount, .. } = *transfer;
    Movement { tx_hash, asset, from, to, amount }
}
