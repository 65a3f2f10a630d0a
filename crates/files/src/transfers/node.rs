//! Logs and receipts as a node gave them.

use std::path::PathBuf;

use foldhash::HashMap;
use settlewatch_core::domain::{
    AUTHORIZATION_USED_TOPIC, ENTRY_POINTS, FieldError, Fields, Hash, Log, Network, Quantity, TRANSFER_TOPIC,
    Timestamp, UserOperation, decode_transfers, required,
};

use super::claims::Claims;
use super::merge::{Conflict, Place, Sightings};
use super::status::Status;
use crate::Row;
use crate::error::{Fault, FileError};

const MAX_TOPICS_BYTES: usize = 4_096;

/// A receipt's own word on its transaction. Its logs are rows of their own.
pub(super) fn read_receipt(row: &Row, claims: &mut Claims) -> Result<(), FieldError> {
    let tx_hash = required("transactionHash", |name| row.parsed(name))?;
    let reverted = Status::of(row)? != Status::Succeeded;
    if reverted && row.cells.raw("logs").is_some_and(|logs| logs.contains('{')) {
        return Err(FieldError::new("status", "says that the transaction reverted, yet the receipt holds logs"));
    }
    claims.seen_in_block(tx_hash, required("blockNumber", |name| row.count(name))?, reverted);
    Ok(())
}

/// The logs of all files. They are decoded together, since one file may remove a log of another or give its time.
pub(super) struct NodeAnswers {
    network: &'static Network,
    logs: Vec<Log>,
    places: Vec<Place>,
    block_times: HashMap<u64, Timestamp>,
    operations: HashMap<Hash, Vec<UserOperation>>,
}

impl NodeAnswers {
    pub fn new(network: &'static Network) -> Self {
        Self {
            network,
            logs: Vec::new(),
            places: Vec::new(),
            block_times: HashMap::default(),
            operations: HashMap::default(),
        }
    }

    pub fn add_log(&mut self, row: &Row, place: Place, claims: &mut Claims) -> Result<(), FieldError> {
        let mut log = Log {
            address: required("address", |name| row.parsed(name))?,
            topics: Vec::new(),
            data: String::new(),
            block_number: required("blockNumber", |name| row.parsed(name))?,
            block_hash: row.parsed("blockHash")?,
            block_timestamp: row.parsed("blockTimestamp")?,
            transaction_hash: required("transactionHash", |name| row.parsed(name))?,
            log_index: required("logIndex", |name| row.parsed(name))?,
            removed: row.flag("removed")?.unwrap_or_default(),
        };
        let Quantity(block) = log.block_number;
        if log.removed {
            claims.removed_from_block(log.transaction_hash, block);
        } else {
            claims.seen_in_block(log.transaction_hash, block, false);
            self.block_times.extend(log.time().map(|time| (block, time)));
        }
        if ENTRY_POINTS.contains(&log.address) && !log.removed {
            log.topics = topics(row)?;
            self.operations.entry(log.transaction_hash).or_default().extend(log.user_operation());
        }
        if self.network.asset_at(log.address).is_none() {
            return Ok(());
        }
        log.topics = topics(row)?;
        match log.topics[..] {
            [TRANSFER_TOPIC, _, _] | [AUTHORIZATION_USED_TOPIC, _, _] => {}
            [TRANSFER_TOPIC, ..] => return Err(FieldError::new("topics", "must be three in a token's Transfer log")),
            _ => return Ok(()),
        }
        log.data = row.text("data")?.unwrap_or_default().to_ascii_lowercase();
        log.movement(self.network).map_err(|cause| FieldError::new("data", cause))?;
        if self.network.scheduled_time(block).is_none() {
            return Err(FieldError::new("blockNumber", "is beyond any block of the chain"));
        }
        self.logs.push(log);
        self.places.push(place);
        Ok(())
    }

    /// By a log of that block, else by the chain's schedule.
    pub fn time_of(&self, block: u64) -> Option<Timestamp> {
        self.block_times.get(&block).copied().or_else(|| self.network.scheduled_time(block))
    }

    pub fn finish(mut self, sightings: &mut Sightings, paths: &[PathBuf]) -> Result<(), FileError> {
        sightings.operations = std::mem::take(&mut self.operations);
        let Some(first_place) = self.places.first() else { return Ok(()) };
        let logs = std::mem::take(&mut self.logs);
        // `decode_transfers` keeps one log for each position, so those that share one are compared first.
        let mut firsts = HashMap::default();
        for (index, log) in logs.iter().enumerate() {
            let (tx_hash, Quantity(log_index)) = (log.transaction_hash, log.log_index);
            let first = *firsts.entry((tx_hash, log_index, log.block_number.0, log.block_hash)).or_insert(index);
            let twin = &logs[first];
            if (twin.address, &twin.topics, &twin.data) != (log.address, &log.topics, &log.data) {
                let places = [self.places[first], self.places[index]];
                return Err(Conflict { tx_hash, log_index, places, difference: "event" }.explain(paths));
            }
        }
        let time_of = |log: &Log| self.time_of(log.block_number.0).ok_or_else(|| "a log has no time".to_owned());
        let transfers = decode_transfers(logs, self.network, |_| true, time_of)
            .map_err(|cause| Fault::in_file(cause).of(&paths[first_place.file]))?;
        for transfer in transfers {
            let (log_index, block) = transfer.log_index.zip(transfer.block_number).unwrap_or_default();
            let index = firsts.get(&(transfer.tx_hash, log_index, block, transfer.block_hash));
            let place = index.map_or(*first_place, |index| self.places[*index]);
            sightings.add(transfer, place, !self.block_times.contains_key(&block));
        }
        Ok(())
    }
}

/// Blockscout pads the list with nulls.
fn topics(row: &Row) -> Result<Vec<Hash>, FieldError> {
    (row.cells.raw("topics").filter(|json| json.len() <= MAX_TOPICS_BYTES))
        .and_then(|json| serde_json::from_str::<Vec<Option<Hash>>>(json).ok())
        .map(|topics| topics.into_iter().map_while(|topic| topic).collect())
        .ok_or_else(|| FieldError::new("topics", "is not a list of hashes, each 0x and 64 hex digits"))
}
