//! Transfers. A row that an event has told of is never lost: when it is replaced or removed, it moves to
//! `past_transfers`.

use anyhow::Result;
use settlewatch_core::domain::{Transfer, TransferId};

use super::{Table, Writes};
use crate::store::format::TypedRow;
use crate::store::format::events::Body;
use crate::store::format::transfers::{self, ById, TransferRow, Version};
use crate::store::sql::{Connection, Value, query};

/// What has become of one transfer since the last flush.
#[derive(Default)]
pub(super) struct TransferChange {
    /// Each with its `seq`, oldest first.
    rows: Vec<(i64, Transfer)>,
    is_removed: bool,
}

impl Writes {
    /// Returns its `seq`. It replaces any transfer of the same id.
    pub fn transfer(&mut self, transfer: &Transfer) -> u64 {
        let seq = self.append("transfer.seen", Body::Transfer(transfer.leg), None).unsigned_abs();
        self.transfer_row(seq, transfer);
        seq
    }

    /// Makes no event. Only its `leg` may differ from the row that has this `seq`, since events point at the rest.
    pub fn transfer_row(&mut self, seq: u64, transfer: &Transfer) {
        let (seq, change) = (i64::try_from(seq).unwrap_or(i64::MAX), self.transfers.entry(transfer.id).or_default());
        change.rows.retain(|(earlier, _)| *earlier != seq);
        change.rows.push((seq, transfer.clone()));
        change.is_removed = false;
    }

    pub fn remove_transfer(&mut self, transfer: &Transfer) {
        self.event("transfer.removed", transfer.id, transfer);
        self.transfers.entry(transfer.id).or_default().is_removed = true;
    }

    fn add_transfer_row(&mut self, table: Table, seq: i64, transfer: &Transfer, is_new: bool) {
        let change = self.change(table, seq.into());
        (change.is_new, change.rows) = (is_new, vec![TransferRow::new(seq, transfer).values()]);
    }

    /// Turns the changed transfers into rows. Returns the newest row of each of them, and of each that is `matched`.
    pub(super) async fn place_transfers(&mut self, db: &mut Connection, mut matched: Vec<TransferId>) -> Result<ById> {
        let changes = std::mem::take(&mut self.transfers);
        matched.retain(|id| !self.placed.contains_key(id));
        matched.extend(changes.keys());
        matched.sort_unstable();
        matched.dedup();
        let ids = Value::byte_strings(matched.iter().map(|id| id.0));
        let mut stored = if matched.is_empty() { Vec::new() } else { transfers::versions(db, "id", ids).await? };
        stored.sort_unstable_by_key(|version| version.seq);

        let mut newest = std::mem::take(&mut self.placed);
        for Version { seq, transfer, is_current } in stored {
            let change = changes.get(&transfer.id).filter(|_| is_current);
            if change.is_some_and(|change| change.rows.iter().all(|(written, _)| *written != seq)) {
                self.add_transfer_row(Table::PastTransfers, seq, &transfer, true);
                self.delete(Table::Transfers, seq.into());
            }
            newest.insert(transfer.id, (seq, transfer));
        }
        for (id, TransferChange { mut rows, is_removed }) in changes {
            let before = newest.get(&id).map(|(seq, _)| *seq);
            let current = rows.last().map(|(seq, _)| *seq).filter(|_| !is_removed);
            for &(seq, ref transfer) in &rows {
                let table = if current == Some(seq) { Table::Transfers } else { Table::PastTransfers };
                self.add_transfer_row(table, seq, transfer, before != Some(seq));
                if before == Some(seq) && current != before {
                    self.delete(Table::Transfers, seq.into());
                }
            }
            let Some((seq, transfer)) = rows.pop() else { continue };
            // A record whose book stays the same is not written again, so its allocations must follow the transfer.
            if let Some(before) = before.filter(|&before| before != seq) {
                let follow = query("UPDATE allocations SET transfer_seq = $1 WHERE transfer_seq = $2");
                follow.bind(seq).bind(before).execute(&mut *db).await?;
            }
            newest.insert(id, (seq, transfer));
        }
        Ok(newest)
    }
}
