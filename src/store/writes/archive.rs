//! What lets closed books leave memory.

use serde::Serialize;
use settlewatch_core::domain::{Address, Timestamp};
use settlewatch_core::matching::AddressRoles;

use super::{Table, Writes, json, number, text};
use crate::store::Review;

impl Writes {
    pub fn open_fact(&mut self, fact: u64, waits_until: Option<Timestamp>) {
        self.put(Table::OpenFacts, vec![number(fact), waits_until.map(Timestamp::millis).into()]);
    }

    pub fn close_fact(&mut self, fact: u64) {
        self.delete(Table::OpenFacts, number(fact));
    }

    /// Once for each row in a commit.
    pub fn dossier(&mut self, link: u64, place: u64, row: &impl Serialize) {
        self.change(Table::Dossiers, number(link)).rows.push(vec![number(link), number(place), json(row)]);
    }

    pub fn clear_dossier(&mut self, link: u64) {
        self.delete(Table::Dossiers, number(link));
    }

    pub fn address_roles(&mut self, address: Address, address_roles: &AddressRoles) {
        self.put(Table::AddressRoles, vec![text(address), json(address_roles)]);
    }

    pub fn review(&mut self, review: &Review) {
        self.put(Table::Settings, vec![text("review"), json(review)]);
    }

    pub fn totals(&mut self, totals: &impl Serialize) {
        self.put(Table::Settings, vec![text("totals"), json(totals)]);
    }

    pub fn activity(&mut self, slot: impl ToString, record: &impl Serialize) {
        self.put(Table::Activity, vec![text(slot), json(record)]);
    }
}
