//! A match's row. It repeats nothing that a transfer's id stands for: the transaction, the parties and the token.

use anyhow::Result;
use settlewatch_core::domain::{Address, Amount, Asset, Hash, Match, Outcome, Rule, Timestamp, Transfer, TransferId};

use super::TypedRow;
use super::patch::{self, Patch};
use super::transfers::ById;
use crate::store::Allocation;
use crate::store::sql::Row;

row! {
    AllocationRow {
        owner: i64,
        transfer_seq: i64,
        time_ms: Timestamp,
        log_index: Option<i64>,
        place: i64,
        is_final: bool,
        is_undeclared_refund: bool,
        amount: Amount,
        rule: Rule,
        outcome: Option<Outcome>,
        details: Option<Patch>,
    }
}

row! {
    /// The columns that are the same in every row that a transfer has had.
    #[derive(Clone, Copy)]
    Identity {
        id: TransferId,
        tx_hash: Hash,
        from_address: Address,
        to_address: Address,
        asset: Asset,
    }
}

impl Identity {
    /// Stands in for a transfer that has no row, so that the match's `details` say everything.
    pub const UNKNOWN: Self = Self {
        id: TransferId::MIN,
        tx_hash: Hash([0; 32]),
        from_address: Address([0; 20]),
        to_address: Address([0; 20]),
        asset: Asset::Usdc,
    };

    pub fn of(&Transfer { id, tx_hash, from, to, asset, .. }: &Transfer) -> Self {
        Self { id, tx_hash, from_address: from, to_address: to, asset }
    }

    /// A match of it that nothing is odd about.
    pub fn matched(self, (timestamp, log_index): (Timestamp, Option<u64>), amount: Amount, rule: Rule) -> Match {
        Match {
            transfer_id: self.id,
            tx_hash: self.tx_hash,
            log_index,
            timestamp,
            from: self.from_address,
            to: self.to_address,
            asset: self.asset,
            amount,
            rule,
            is_final: false,
            outcome: None,
            at_risk: false,
            unverified: false,
            unknown_sender: false,
            legs: Box::default(),
        }
    }
}

impl AllocationRow {
    pub fn new(owner: i64, place: i64, is_undeclared_refund: bool, part: &Match, transfers: &ById) -> Self {
        let known = transfers.get(&part.transfer_id).map(|(seq, transfer)| (*seq, Identity::of(transfer)));
        let (transfer_seq, identity) = known.unwrap_or((0, Identity::UNKNOWN));
        let row = Self {
            owner,
            transfer_seq,
            time_ms: part.timestamp,
            log_index: part.log_index.and_then(|index| index.try_into().ok()),
            place,
            is_final: part.is_final,
            is_undeclared_refund,
            amount: part.amount,
            rule: part.rule,
            outcome: part.outcome,
            details: None,
        };
        Self { details: patch::beyond(&row.usual(identity), part), ..row }
    }

    fn usual(&self, identity: Identity) -> Match {
        let place = (self.time_ms, self.log_index.map(i64::unsigned_abs));
        Match { is_final: self.is_final, outcome: self.outcome, ..identity.matched(place, self.amount, self.rule) }
    }

    pub fn to_match(&self, identity: Identity) -> Result<Match> {
        patch::apply(self.usual(identity), self.details.as_deref())
    }
}

/// Joins each row of `transfers AS t` that meets the condition to its allocations, as `columns_for_transfer` needs.
pub fn join_to_transfer(condition: &str) -> String {
    format!(
        "LEFT JOIN allocations AS part ON part.transfer_seq = t.seq AND {condition} \
         LEFT JOIN orders AS its_order ON its_order.seq = part.owner \
         LEFT JOIN refunds AS its_refund ON its_refund.seq = -part.owner"
    )
}

pub fn columns_for_transfer() -> String {
    format!("COALESCE(its_order.id, its_refund.order_id), its_refund.id, {}", AllocationRow::columns_of("part"))
}

/// Reads `columns_for_transfer`, which start at `first`. The number is the match's place in its record.
pub fn allocation_in(row: &Row, first: usize, transfer: &Transfer) -> Result<Option<(i64, Allocation)>> {
    let Some(order_id) = row.text(first)? else { return Ok(None) };
    let stored = AllocationRow::read(row, first + 2)?;
    let part = stored.to_match(Identity::of(transfer))?;
    Ok(Some((stored.place, Allocation::of(order_id, row.text(first + 1)?, &part))))
}
