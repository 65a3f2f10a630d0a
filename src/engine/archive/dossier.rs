//! What the database holds at a key.

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::Address;

use super::Horizon;
use crate::engine::State;
use crate::engine::links::{Fact, Key};

/// More than this go to a row of their own, so that a busy payer's dossier costs no more to read than another's.
const MOST_MEMBERS_AT_HAND: usize = 64;
const MEMBERS_IN_A_ROW: usize = 2_000;
/// Anyone can make lookalikes.
const MOST_ADDRESSES: usize = 20;

/// The first row of a key. Its later rows hold only `members`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dossier {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub joins: bool,
    pub horizon: Horizon,
    /// Of the facts in all its rows.
    pub count: usize,
    pub later_rows: u64,
    pub members: Vec<Fact>,
    /// The addresses with this key's digits that its facts name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// The addresses with this key's digits that have a wallet record or a nomination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wallets: Vec<Address>,
    /// Every party that has ever been named in place of this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub successors: Vec<Key>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub predecessors: Vec<Key>,
}

#[derive(Serialize)]
struct LaterRow<'f> {
    members: &'f [Fact],
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Dossier {
    pub fn note_address(&mut self, address: Address) {
        if self.addresses.len() < MOST_ADDRESSES {
            add_once(&mut self.addresses, address);
        }
    }
}

impl State {
    /// It will be written at the commit.
    pub(super) fn dossier(&mut self, key: Key) -> &mut Dossier {
        self.ask([key]);
        self.archive.turn.changed_dossiers.insert(key);
        self.graph.node(key).dossier.get_or_insert_default()
    }

    pub(in crate::engine) fn file_wallet(&mut self, address: Address) {
        add_once(&mut self.dossier(Key::party(address)).wallets, address);
    }

    pub(in crate::engine) fn add_succession(&mut self, from: Address, to: Address) {
        let (from, to) = (Key::party(from), Key::party(to));
        add_once(&mut self.dossier(from).successors, to);
        add_once(&mut self.dossier(to).predecessors, from);
        if self.graph.node(from).joins {
            self.graph.join(to);
        }
    }

    /// Its facts are about to be filed afresh.
    pub(super) fn empty_dossier(&mut self, key: Key) {
        let dossier = self.dossier(key);
        (dossier.horizon, dossier.count, dossier.members) = Default::default();
        if std::mem::take(&mut dossier.later_rows) > 0 {
            self.writes.clear_dossier(key.0);
        }
    }

    pub(super) fn write_dossiers(&mut self) {
        for key in std::mem::take(&mut self.archive.turn.changed_dossiers) {
            let Some(dossier) = &mut self.graph.node(key).dossier else { continue };
            if dossier.members.len() > MOST_MEMBERS_AT_HAND {
                for members in std::mem::take(&mut dossier.members).chunks(MEMBERS_IN_A_ROW) {
                    dossier.later_rows += 1;
                    self.writes.dossier(key.0, dossier.later_rows, &LaterRow { members });
                }
            }
            self.writes.dossier(key.0, 0, dossier);
        }
    }
}
