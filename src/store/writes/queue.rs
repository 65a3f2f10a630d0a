//! What the exception queue writes.

use settlewatch_core::domain::{AlertSort, AlertView, Classification, Subject, Timestamp, WriteOff};

use super::{Table, Writes, json, number, optional, optional_json, text};

impl Writes {
    /// `subject` is `None` once the alert's condition has ended. `seq` orders lists of alerts.
    pub fn alert(&mut self, seq: i64, subject: Option<&Subject>, view: &AlertView) {
        let alert = &view.alert;
        let row = vec![
            text(&alert.id),
            number(seq),
            text(view.state),
            text(alert.kind),
            text(alert.severity),
            optional(alert.order_id.as_ref()),
            optional(alert.refund_id.as_ref()),
            optional(view.owner.as_ref()),
            optional(alert.counterparty),
            number(view.snoozed_until.map_or(0, Timestamp::millis)),
            number(view.notes.len()),
            text(AlertSort::Amount.rank(alert)),
            text(AlertSort::Due.rank(alert)),
            optional_json(subject),
            json(view),
        ];
        self.put(Table::Alerts, row);
    }

    pub fn write_off(&mut self, seq: u64, write_off: &WriteOff) {
        let WriteOff { id, order_id, refund_id, undone, .. } = write_off;
        let kind = if undone.is_some() { "write_off.undone" } else { "write_off.recorded" };
        self.event(kind, refund_id.as_ref().unwrap_or(order_id), write_off);
        let row = vec![text(id), number(seq), text(order_id), optional(refund_id.as_ref()), json(write_off)];
        self.put(Table::WriteOffs, row);
    }

    pub fn classification(&mut self, seq: u64, classification: &Classification) {
        let Classification { id, rule, undone, .. } = classification;
        let subject = rule.transfer_id.map(|id| id.to_string()).or(rule.counterparty.map(|other| other.to_string()));
        let subject = subject.unwrap_or_default();
        let kind = if undone.is_some() { "classification.undone" } else { "classification.recorded" };
        self.event(kind, &subject, classification);
        self.put(Table::Classifications, vec![text(id), number(seq), text(subject), json(classification)]);
    }
}
