//! Saying what a transfer was for, and taking that back.

use settlewatch_core::domain::{AlertKind, ClassRule, Classification, FieldError, Handling, Subject};

use super::{id_of, index_of};
use crate::engine::links::Fact;
use crate::engine::{Refusal, State};

const PREFIX: &str = "cl_";

impl State {
    pub fn classify(&mut self, rule: ClassRule, made: Handling) -> Result<Classification, Refusal> {
        self.recall_transfers(rule.transfer_id);
        if let Some(id) = rule.transfer_id {
            if self.transfer(id).is_none() {
                return Err(Refusal::Invalid(0, FieldError::new("transfer_id", "names no transfer on record")));
            }
            if self.alerts.of(&Subject::Transfer(id)).any(|alert| alert.kind == AlertKind::AmbiguousMatch) {
                let cause = "may belong to a record; match it, or forbid its candidates first";
                return Err(Refusal::Conflict(0, FieldError::new("transfer_id", cause)));
            }
        }
        if rule.counterparty.is_some_and(|address| self.parties.is_ours(address)) {
            let cause = "is an address of ours; give the other side of the transfers";
            return Err(Refusal::Invalid(0, FieldError::new("counterparty", cause)));
        }
        let index = self.classes.all().len();
        self.classes.push(Classification { id: id_of(PREFIX, index), rule, made, undone: None });
        Ok(self.record_classification(index))
    }

    /// Doing it again changes nothing. `None` if there is no such classification.
    pub fn undo_classification(&mut self, id: &str, by: Handling) -> Option<Classification> {
        let index = index_of(id, PREFIX, self.classes.all().len())?;
        if self.classes.all()[index].undone.is_some() {
            return Some(self.classes.all()[index].clone());
        }
        self.classes.undo(index, by);
        Some(self.record_classification(index))
    }

    fn record_classification(&mut self, index: usize) -> Classification {
        let classification = self.classes.all()[index].clone();
        self.writes.classification(index + 1, &classification);
        let ClassRule { transfer_id, counterparty, .. } = classification.rule;
        self.recall_transfers(transfer_id);
        self.dirty.extend(transfer_id.and_then(|id| self.stock.transfers.seq_of(id)).map(Fact::Transfer));
        counterparty.inspect(|&address| self.stir(address));
        classification
    }
}
