//! What people record about wallets, matches and payouts.

use serde::Serialize;
use settlewatch_core::domain::{Nomination, Nominator, Wallet};
use settlewatch_core::matching::check::Reservation;

use super::{Table, Writes, json, number, text};
use crate::store::Ruling;
use crate::store::format::events::Body;
use crate::store::format::patch;
use crate::store::import_log::LoggedImport;
use crate::store::payer_links::PayerLink;
use crate::store::payouts::PayoutRow;

impl Writes {
    pub fn wallet(&mut self, before: Option<&Wallet>, wallet: &Wallet) {
        let changes = before.map(|before| patch::changes(before, wallet));
        let seq = self.append("wallet.recorded", Body::whole(wallet.address, wallet), changes);
        self.put(
            Table::Wallets,
            vec![text(wallet.address), number(seq), text(wallet.status), text(wallet.role), json(wallet)],
        );
    }

    pub fn remove_wallet(&mut self, wallet: &Wallet) {
        self.event("wallet.removed", wallet.address, wallet);
        self.delete(Table::Wallets, text(wallet.address));
    }

    /// `event` is `None` for a step of its undoing.
    pub fn import(&mut self, event: Option<&str>, logged: &LoggedImport) {
        event.inspect(|kind| _ = self.event(kind, &logged.import.id, &logged.import));
        self.put(Table::ImportLog, vec![text(&logged.import.id), number(logged.seq), json(logged)]);
    }

    /// Returns its `seq`.
    pub fn ruling(&mut self, ruling: &Ruling) -> u64 {
        let seq = self.event("decision.recorded", ruling.decision.transfer_id, &ruling.decision);
        self.put(Table::Decisions, vec![number(seq), json(ruling)]);
        seq.unsigned_abs()
    }

    pub fn nomination(&mut self, event: &str, nomination: &Nomination) {
        let seq = match &nomination.of {
            Nominator::Wallet(address) => self.event(event, address, nomination),
            Nominator::Order(id) | Nominator::Refund(id) => self.event(event, id, nomination),
        };
        self.put(Table::Nominations, vec![number(seq), json(&nomination.of), json(nomination)]);
    }

    pub fn payout(&mut self, row: &PayoutRow<'_>, record: &impl Serialize, details: &impl Serialize) {
        let PayoutRow { id, seq, status, watched_until } = *row;
        let row =
            vec![text(id), number(seq), text(status), number(watched_until.millis()), json(record), json(details)];
        self.put(Table::Payouts, row);
    }

    pub fn payer_link(&mut self, link: &PayerLink) {
        let row = vec![text(&link.digest), text(&link.refund_id), number(link.expires_at.millis()), json(link)];
        self.put(Table::PayerLinks, row);
    }

    pub fn remove_payer_link(&mut self, link: &PayerLink) {
        self.delete(Table::PayerLinks, text(&link.digest));
    }

    pub fn reservations(&mut self, order_id: &str, live: Option<&Vec<Reservation>>) {
        self.put_or_delete(Table::Reservations, text(order_id), live);
    }
}
