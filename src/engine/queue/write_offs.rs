//! Writing money off, and taking that back.

use settlewatch_core::domain::{
    FieldError, Handling, History, RefundStatus, Timestamp, WriteOff, WriteOffRequest, WrittenOff,
};

use super::{id_of, index_of};
use crate::engine::links::Fact;
use crate::engine::{Refusal, State};

const PREFIX: &str = "wo_";

impl State {
    /// Writes off all that is open of it now.
    pub fn write_off(
        &mut self,
        request: WriteOffRequest,
        key: Option<String>,
        at: Timestamp,
    ) -> Result<WriteOff, Refusal> {
        let WriteOffRequest { what, refund_id, order_id, who, approver, why } = request;
        let field = if refund_id.is_some() { "refund_id" } else { "order_id" };
        let unknown = || Refusal::Invalid(0, FieldError::new(field, "names no record"));
        let conflict = |cause| Err(Refusal::Conflict(0, FieldError::new(field, cause)));

        let refund = refund_id.as_ref().map(|id| self.refund_view(id).ok_or_else(unknown)).transpose()?;
        let order_id = refund.as_ref().map(|view| view.refund.order_id.clone()).or(order_id).ok_or_else(unknown)?;
        let order = self.order_view(&order_id).ok_or_else(unknown)?;
        let (amount, history, parts) = match (&refund, what) {
            (Some(view), WrittenOff::Refund) if view.book.status == RefundStatus::Confirming => {
                return conflict("has a transfer that is not final yet; wait for it");
            }
            (Some(view), WrittenOff::Refund) => (view.book.outstanding(view.refund.amount), view.book.history, &[][..]),
            (Some(view), WrittenOff::Loss) => {
                (view.book.loss - view.book.loss_written_off, view.book.history, &view.book.matches[..])
            }
            (None, _) => {
                let book = &order.book;
                (book.undeclared_loss - book.loss_written_off, book.history, &book.undeclared_refunds[..])
            }
        };
        if history == History::Scanning {
            return conflict("its history is still being read, so the amount is not known yet");
        }
        if amount.is_zero() {
            return conflict(match what {
                WrittenOff::Refund => "is owed nothing that could be written off",
                WrittenOff::Loss => "has no loss that is not written off already",
            });
        }

        let index = self.write_offs.all().len();
        self.write_offs.push(WriteOff {
            id: id_of(PREFIX, index),
            what,
            order_id,
            refund_id,
            amount,
            asset: order.order.asset,
            transfer_ids: parts
                .iter()
                .filter(|part| part.is_final && part.is_lost())
                .map(|part| part.transfer_id)
                .collect(),
            at,
            who,
            key,
            approver,
            why,
            undone: None,
        });
        Ok(self.record_write_off(index))
    }

    /// Doing it again changes nothing. `None` if there is no such write-off.
    pub fn undo_write_off(&mut self, id: &str, by: Handling) -> Option<WriteOff> {
        let index = index_of(id, PREFIX, self.write_offs.all().len())?;
        if self.write_offs.all()[index].undone.is_some() {
            return Some(self.write_offs.all()[index].clone());
        }
        self.write_offs.undo(index, by);
        Some(self.record_write_off(index))
    }

    fn record_write_off(&mut self, index: usize) -> WriteOff {
        let write_off = self.write_offs.all()[index].clone();
        self.writes.write_off(index + 1, &write_off);
        let seq = self.recall_order(&write_off.order_id);
        self.dirty.extend(seq.map(Fact::Order));
        write_off
    }
}
