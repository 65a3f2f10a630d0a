//! Each thing that can happen to the engine.

use settlewatch_chain::{Anchor, Found, Sighting, SnapshotRequest};
use settlewatch_core::domain::*;
use settlewatch_core::health::{Control, Nature, StateSnapshot};
use settlewatch_core::testing::*;

use crate::engine::*;

#[derive(Clone, Debug)]
pub enum Change {
    Order(Order),
    Refund(Refund),
    Wallet(Wallet),
    Transfer(Transfer),
    /// The transfers of one transaction, as its receipt or its escrow's events show them.
    Transaction(Vec<Transfer>),
    Channel(ChannelBlock),
    /// All in one commit.
    Several(Vec<Change>),
    Decide(usize, Action, usize, bool),
    /// The record to write off, among those that have something open.
    WriteOff(usize, WrittenOff),
    /// A transfer, or with a direction or none, all of a counterparty's.
    Classify(usize, Option<(&'static str, Option<Direction>)>),
    Undo(usize),
    Settle(usize),
    /// A wallet signs for a refund address.
    Prove(&'static str, &'static str),
    Remove(usize),
    Amend(usize, Option<Hash>, bool),
    Advance(u64),
    Reorg(u64),
    /// The watcher brings what has been asked of it.
    Serve,
    Restart,
}

impl State {
    /// As of the last commit, in block order.
    pub fn all_transfers(&self) -> Vec<Transfer> {
        self.archive.source.read(async |db| db.transfers_between(0, u64::MAX, usize::MAX).await)
    }
}

pub fn block_at(second: u64) -> Anchor {
    let number = START_BLOCK + 5 * second;
    Anchor { number, hash: hash(number), time: at(second) }
}

fn move_head(state: &mut State, second: u64, fork: Option<Anchor>) {
    let tip = block_at(second);
    if state.escrow_cursor().is_some() && fork.is_none() {
        state.apply_escrow(Found::default(), tip);
    }
    state.apply_head(HeadReading { fork, ..HeadReading::of_nothing(tip, state.watched().1) });
}

pub fn apply(state: &mut State, change: Change, step: u64) {
    let now = (state.position().unwrap().proven.number - START_BLOCK) / 5;
    let transfers = state.all_transfers();
    let pick = |index: usize| transfers.get(index % transfers.len().max(1)).map(|transfer| transfer.id);
    // A refused change, such as a second record under one id, is part of the test too.
    match change {
        Change::Order(order) => _ = state.add_orders(&[order]),
        Change::Refund(refund) => _ = state.add_refunds(&[refund]),
        Change::Wallet(wallet) => _ = state.set_wallets(vec![wallet], at(now)),
        Change::Transfer(transfer) => {
            _ = state.apply_found(Found {
                transfers: vec![Transfer { log_index: Some(step), ..transfer }],
                ..Found::default()
            })
        }
        Change::Transaction(transfers) => {
            let places = transfers.into_iter().zip(1_000 * (step + 1)..);
            let transfers = places.map(|(transfer, index)| Transfer { log_index: Some(index), ..transfer }).collect();
            state.apply_found(Found { transfers, ..Found::default() });
        }
        Change::Channel(block) => _ = state.apply_found(Found { channels: vec![block], ..Found::default() }),
        Change::Several(changes) => {
            changes.into_iter().zip(1_000 * (step + 1)..).for_each(|(one, step)| apply(state, one, step))
        }
        Change::Remove(index) => {
            _ = state.apply_found(Found { gone: pick(index).into_iter().collect(), ..Found::default() })
        }
        Change::Decide(index, action, id, on_refund) => {
            let (order_id, refund_id) = ((!on_refund).then(|| id.to_string()), on_refund.then(|| id.to_string()));
            _ = pick(index).map(|transfer_id| {
                state.decide(Decision {
                    action,
                    transfer_id,
                    order_id,
                    refund_id,
                    amount: None,
                    who: "a".into(),
                    key: None,
                    why: "b".into(),
                })
            });
        }
        Change::WriteOff(first, what) => write_off(state, first, what),
        Change::Classify(index, standing) => {
            let rule = ClassRule {
                class: Class::Fee,
                transfer_id: pick(index).filter(|_| standing.is_none()),
                counterparty: standing.map(|(name, _)| address(name)),
                direction: standing.and_then(|(_, direction)| direction),
                address: None,
            };
            _ = state.classify(rule, by_hand());
        }
        Change::Undo(number) if step.is_multiple_of(2) => _ = state.undo_write_off(&format!("wo_{number}"), by_hand()),
        Change::Undo(number) => _ = state.undo_classification(&format!("cl_{number}"), by_hand()),
        Change::Amend(id, tx_hash, cancelled) if step.is_multiple_of(2) => {
            _ = state.amend_order(&id.to_string(), |order| Ok(Order { tx_hash, cancelled, ..order.clone() }))
        }
        Change::Amend(id, tx_hash, cancelled) => {
            _ = state.amend_refund(&id.to_string(), |refund| Ok(Refund { tx_hash, cancelled, ..refund.clone() }))
        }
        Change::Settle(id) => {
            let (reference, accepted_by) = (step.to_string(), "a".into());
            _ = state.add_settlement(
                &id.to_string(),
                Settlement {
                    channel: Channel::Credit,
                    amount: tokens(1),
                    reference,
                    accepted_by,
                    settled_at: at(0),
                    key: None,
                },
            );
        }
        Change::Prove(wallet, named) => {
            let proof = Confirmation {
                by: ConfirmedBy::Proof,
                at: at(0),
                key: None,
                why: None,
                nonce: None,
                expires_at: None,
                signature: None,
            };
            _ = state.accept_proof(address(wallet), Purpose::RefundTo, address(named), proof);
        }
        Change::Advance(seconds) => move_head(state, now + seconds, None),
        Change::Reorg(seconds) => {
            move_head(state, now.saturating_sub(seconds), Some(block_at(now.saturating_sub(seconds))))
        }
        Change::Serve => serve(state, now),
        Change::Restart => {}
    }
}

pub fn by_hand() -> Handling {
    Handling { at: at(0), who: Some("a".into()), key: None, why: None }
}

/// Most records have nothing to write off, so it tries each in turn.
fn write_off(state: &mut State, first: usize, what: WrittenOff) {
    let ids = (first..first + 6).map(|id| Some((id % 6).to_string()));
    let orders = ids.clone().map(|id| (None, id)).filter(|_| what == WrittenOff::Loss);
    ids.map(|id| (id, None)).chain(orders).find_map(|(refund_id, order_id)| {
        let (who, approver, why) = ("a".into(), "b".into(), "c".into());
        state.write_off(WriteOffRequest { what, refund_id, order_id, who, approver, why }, None, at(0)).ok()
    });
}

fn serve(state: &mut State, now: u64) {
    move_head(state, now, None);
    let watched = state.coverage().iter().map(|(address, coverage)| (*address, coverage.scope)).collect();
    let genesis = Anchor { number: 0, hash: hash(0), time: Timestamp::MIN };
    state.apply_backfill(Backfilled { watched, after: genesis, last: u64::MAX, found: Found::default() });
    if state.is_escrow_behind() {
        state.begin_escrow();
        state.join_escrow(state.escrow_gaps(), genesis);
    }
    let (wallets, transfers) = (state.wallets_to_follow(), state.all_transfers());
    if let Some(after) = state.observed_through() {
        let later = Vec::from_iter(transfers.iter().filter(|sent| sent.block_number > Some(after.block)).cloned());
        state.apply_activity(&wallets, after, block_at(now).moment(), &later);
        state.apply_earlier_activity(Backfilled {
            watched: wallets,
            after: genesis,
            last: u64::MAX,
            found: Found { transfers, ..Found::default() },
        });
    }
    for SnapshotRequest { address: wallet, at, .. } in state.snapshots_to_take() {
        let nature = [("bob", Nature::Pool), ("relay", Nature::OtherContract)]
            .into_iter()
            .find(|(name, _)| address(name) == wallet);
        let nature = nature.map_or(Nature::Account, |(_, nature)| nature);
        let snapshot =
            StateSnapshot { at, nature, control: Control::Plain, is_blacklisted: false, has_read_a_send: true };
        state.apply_snapshot(wallet, at.block, Some(Sighting { snapshot, change: None, balance: Some(Amount::ZERO) }));
    }
    for block in state.headers_to_check() {
        state.apply_header(block_at((block - START_BLOCK) / 5));
    }
    for hash in state.receipts_to_find() {
        let mined = Receipt::Mined { block_number: Some(block_at(now).number), timestamp: at(now), reverted: false };
        state.apply_receipt(hash, (hash.0[0] % 2 == 0).then_some((mined, Vec::new())), at(now));
    }
    let direct = |(transfer, _)| Transfer { leg: Some(Leg::Direct), ..transfer };
    state.apply_traces(state.transfers_to_trace().into_iter().map(direct).collect());
    for request in state.proofs_to_make() {
        state.apply_proof(request.refund_id, AbsenceProof::Balance, at(now));
    }
}
