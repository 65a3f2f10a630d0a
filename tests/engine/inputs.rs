//! Each thing that can happen to the engine.

use anyhow::Result;
use futures_util::future::join_all;
use settlewatch_chain::{Anchor, Found, Sighting, SnapshotRequest};
use settlewatch_core::domain::*;
use settlewatch_core::health::{Control, Nature, StateSnapshot};
use settlewatch_core::testing::*;

use crate::engine::commands::imports::{self, UndoImport};
use crate::engine::commands::records::{self, AddOrders, AddRefunds, AmendOrder, AmendRefund};
use crate::engine::commands::{cases::*, chain::*, contracts::*, nominations::*, observations::*};
use crate::engine::commands::{queue::*, transfers::*, wallets::*};
use crate::engine::{Change, Command, Engine, Refusal};
use crate::queries::observer;
use crate::store::import_log::ImportKind;

#[derive(Clone, Debug)]
pub enum Input {
    Order(Order),
    Refund(Refund),
    Wallet(Wallet),
    Transfer(Transfer),
    /// The transfers of one transaction, as its receipt or its escrow's events show them.
    Transaction(Vec<Transfer>),
    Channel(ChannelBlock),
    /// All in one commit.
    Several(Vec<Input>),
    Decide(usize, Action, usize, bool),
    /// The record to write off, among those that have something open.
    WriteOff(usize, WrittenOff),
    /// A transfer, or with a direction or none, all of a counterparty's.
    Classify(usize, Option<(&'static str, Option<Direction>)>),
    Undo(usize),
    Settle(usize),
    /// A wallet signs for a refund address.
    Prove(&'static str, &'static str),
    /// These refunds get a payout's line to this wallet, as of this second. With no wallet, they are freed.
    Reserve(Vec<usize>, Option<&'static str>, u64),
    Remove(usize),
    Amend(usize, Option<Hash>, bool),
    /// The stored order or refund of this one's id gets its other fields.
    Correct(Box<Input>),
    /// Several orders or refunds, or one wallet, as an import.
    Import(Vec<Input>),
    UndoImport(u64),
    /// It is played and rolled back.
    Preview(Box<Input>),
    Advance(u64),
    Reorg(u64),
    /// The watcher brings what has been asked of it.
    Serve,
    Restart,
}

pub fn block_at(second: u64) -> Anchor {
    let number = START_BLOCK + 5 * second;
    Anchor { number, hash: hash(number), time: at(second) }
}

/// Returns once all that it sets off has been matched. A refused input, such as a second record under one id, is part of
/// the test too.
pub async fn apply(engine: &Engine, input: Input, step: u64) {
    let mut all = Vec::new();
    flatten(input, step, &mut all);
    for outcome in join_all(all.into_iter().map(|play| engine.run(None, play))).await {
        _ = outcome.unwrap();
    }
    engine.settle().await;
}

fn flatten(input: Input, step: u64, all: &mut Vec<Play>) {
    match input {
        Input::Several(inputs) => {
            inputs.into_iter().zip(1_000 * (step + 1)..).for_each(|(one, step)| flatten(one, step, all))
        }
        one => all.push(Play(one, step)),
    }
}

struct Play(Input, u64);

async fn run<C: Command>(change: &mut Change<'_>, command: C) -> Result<()> {
    if C::READS_BOOKS {
        change.match_changes().await?;
    }
    command.run(change).await.map(drop)
}

async fn all_transfers(change: &mut Change<'_>) -> Result<Vec<Transfer>> {
    change.db().await?.transfers_between(0, u64::MAX, usize::MAX).await
}

async fn move_head(change: &mut Change<'_>, second: u64, fork: Option<Anchor>) -> Result<()> {
    let tip = block_at(second);
    if change.state.escrow_cursor.is_some() && fork.is_none() {
        run(change, ApplyEvents { found: Found::default(), through: Some(tip) }).await?;
    }
    run(change, HeadReading { fork, ..HeadReading::of_nothing(tip, change.state.watches.added) }).await
}

async fn import(change: &mut Change<'_>, rows: Vec<Input>, now: u64) -> Result<()> {
    let (mut orders, mut refunds, mut wallets) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        match row {
            Input::Order(order) => orders.push(order),
            Input::Refund(refund) => refunds.push(refund),
            Input::Wallet(wallet) => wallets = vec![wallet],
            _ => {}
        }
    }
    let (kind, rows) = if !orders.is_empty() {
        (ImportKind::Orders, AddOrders(orders).run(change).await?)
    } else if !refunds.is_empty() {
        (ImportKind::Refunds, AddRefunds(refunds).run(change).await?)
    } else {
        let before = change.writes().last_event();
        SetWallets { wallets, now: at(now) }.run(change).await?;
        (
            ImportKind::Wallets,
            Vec::from_iter((change.writes().last_event() > before).then_some(before.unsigned_abs() + 1)),
        )
    };
    imports::log(change, kind, None, by_hand(), rows).await.map(drop)
}

async fn reserve(change: &mut Change<'_>, ids: &[usize], to: Option<&str>, (step, second): (u64, u64)) -> Result<()> {
    change.match_changes().await?;
    let ids = Vec::from_iter(ids.iter().map(usize::to_string));
    let mut refunds =
        Vec::from_iter(records::refunds(change, &Vec::from_iter(ids.iter().map(|id| &**id))).await?.into_values());
    refunds.sort_by_key(|(seq, _)| *seq);
    let line_amount = refunds.iter().map(|(_, one)| one.record.amount).sum();
    let mut queued = Vec::new();
    for stored in refunds {
        let (id, amount, after_block) = (format!("po_{step}"), stored.1.record.amount, block_at(second).number);
        let share = to.map(|to| PayoutShare {
            id,
            destination: address(to),
            amount,
            line_amount,
            after_block,
            since: at(second),
        });
        match share {
            Some(share) if second % 2 == 0 => queued.push((stored, share)),
            share => {
                let amended = Refund { payout: share.map(Box::new), ..stored.1.record.clone() };
                records::restate_refund(change, stored, amended);
            }
        }
    }
    crate::engine::commands::shares::reserve_and_match_later(change, queued).await
}

impl Command for Play {
    type Output = ();
    const IS_TENTATIVE: bool = true;

    fn is_preview(&self) -> bool {
        matches!(self.0, Input::Preview(_))
    }

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let (step, now) = (self.1, (change.state.proven_block().unwrap() - START_BLOCK) / 5);
        let needs_transfers = matches!(self.0, Input::Remove(_) | Input::Decide(..) | Input::Classify(..));
        let transfers = if needs_transfers { all_transfers(change).await? } else { Vec::new() };
        let pick = |index: usize| transfers.get(index % transfers.len().max(1)).map(|transfer| transfer.id);
        let found = |transfers| ApplyFound(Found { transfers, ..Found::default() });
        match self.0.clone() {
            Input::Order(order) => run(change, AddOrders(vec![order])).await,
            Input::Refund(refund) => run(change, AddRefunds(vec![refund])).await,
            Input::Wallet(wallet) => run(change, SetWallets { wallets: vec![wallet], now: at(now) }).await,
            Input::Transfer(transfer) => run(change, found(vec![Transfer { log_index: Some(step), ..transfer }])).await,
            Input::Transaction(transfers) => {
                let places = transfers.into_iter().zip(1_000 * (step + 1)..);
                run(
                    change,
                    found(places.map(|(transfer, index)| Transfer { log_index: Some(index), ..transfer }).collect()),
                )
                .await
            }
            Input::Channel(block) => run(change, ApplyFound(Found { channels: vec![block], ..Found::default() })).await,
            Input::Remove(index) => {
                run(change, ApplyFound(Found { gone: pick(index).into_iter().collect(), ..Found::default() })).await
            }
            Input::Decide(index, action, id, on_refund) => {
                let (order_id, refund_id) = ((!on_refund).then(|| id.to_string()), on_refund.then(|| id.to_string()));
                let (transfer_id, who, why) = (pick(index).ok_or(Refusal::NotFound)?, "a".into(), "b".into());
                run(
                    change,
                    Decide(Decision { action, transfer_id, order_id, refund_id, amount: None, who, key: None, why }),
                )
                .await
            }
            Input::WriteOff(first, what) => write_off(change, first, what).await,
            Input::Classify(index, standing) => {
                let rule = ClassRule {
                    class: Class::Fee,
                    transfer_id: pick(index).filter(|_| standing.is_none()),
                    counterparty: standing.map(|(name, _)| address(name)),
                    direction: standing.and_then(|(_, direction)| direction),
                    address: None,
                };
                run(change, Classify(rule, by_hand())).await
            }
            Input::Undo(number) if step.is_multiple_of(2) => {
                run(change, UndoWriteOff(format!("wo_{number}"), by_hand())).await
            }
            Input::Undo(number) => run(change, UndoClassification(format!("cl_{number}"), by_hand())).await,
            Input::Amend(id, tx_hash, cancelled) if step.is_multiple_of(2) => {
                run(
                    change,
                    AmendOrder(id.to_string(), move |order: &Order, _: &settlewatch_core::domain::Network| {
                        Ok(Order { tx_hash, cancelled, ..order.clone() })
                    }),
                )
                .await
            }
            Input::Amend(id, tx_hash, cancelled) => {
                run(
                    change,
                    AmendRefund(id.to_string(), move |refund: &Refund, _: &settlewatch_core::domain::Network| {
                        Ok(Refund { tx_hash, cancelled, ..refund.clone() })
                    }),
                )
                .await
            }
            Input::Correct(input) => match *input {
                Input::Order(new) => {
                    let id = new.id.clone();
                    // An x402 payment's signature fixes its parties.
                    let correct = move |old: &Order, _: &Network| match old.x402 {
                        Some(_) => Ok(Order { created_at: new.created_at, ..old.clone() }),
                        None => Ok(new.clone()),
                    };
                    run(change, AmendOrder(id, correct)).await
                }
                Input::Refund(new) => {
                    let id = new.id.clone();
                    let correct = move |old: &Refund, _: &Network| {
                        let amount = new.amount.max(old.settled_elsewhere());
                        Ok(old.amended(Refund { order_id: old.order_id.clone(), amount, ..new.clone() }))
                    };
                    run(change, AmendRefund(id, correct)).await
                }
                _ => Ok(()),
            },
            Input::Import(rows) => import(change, rows, now).await,
            Input::UndoImport(number) => run(change, UndoImport(format!("imp_{number}"), by_hand())).await,
            Input::Preview(input) => {
                Box::pin(Play(*input, step).run(change)).await?;
                change.match_changes().await
            }
            Input::Settle(id) => {
                let (reference, accepted_by) = (step.to_string(), "a".into());
                let credit = Settlement {
                    channel: Channel::Credit,
                    amount: tokens(1),
                    reference,
                    accepted_by,
                    settled_at: at(0),
                    key: None,
                };
                run(change, Settle(id.to_string(), credit)).await
            }
            Input::Prove(wallet, named) => {
                let proof = Confirmation {
                    by: ConfirmedBy::Proof,
                    at: at(0),
                    key: None,
                    why: None,
                    nonce: None,
                    expires_at: None,
                    signature: None,
                };
                run(
                    change,
                    AcceptProof { wallet: address(wallet), purpose: Purpose::RefundTo, address: address(named), proof },
                )
                .await
            }
            Input::Reserve(ids, to, second) => reserve(change, &ids, to, (step, second)).await,
            Input::Advance(seconds) => move_head(change, now + seconds, None).await,
            Input::Reorg(seconds) => {
                move_head(change, now.saturating_sub(seconds), Some(block_at(now.saturating_sub(seconds)))).await
            }
            Input::Serve => serve(change, now).await,
            Input::Restart | Input::Several(_) => Ok(()),
        }
    }
}

pub fn by_hand() -> Handling {
    Handling { at: at(0), who: Some("a".into()), key: None, why: None }
}

/// Most records have nothing to write off, so it tries each in turn.
async fn write_off(change: &mut Change<'_>, first: usize, what: WrittenOff) -> Result<()> {
    let ids = (first..first + 6).map(|id| Some((id % 6).to_string()));
    let orders = ids.clone().map(|id| (None, id)).filter(|_| what == WrittenOff::Loss);
    for (refund_id, order_id) in ids.map(|id| (id, None)).chain(orders) {
        let (who, approver, why) = ("a".into(), "b".into(), "c".into());
        let request = WriteOffRequest { what, refund_id, order_id, who, approver, why };
        if Refusal::among(run(change, WriteMoneyOff(request, at(0))).await)?.is_ok() {
            break;
        }
    }
    Ok(())
}

async fn serve(change: &mut Change<'_>, now: u64) -> Result<()> {
    change.match_changes().await?;
    move_head(change, now, None).await?;
    let watched = change.state.watches.coverage.iter().map(|(address, coverage)| (*address, coverage.scope)).collect();
    let genesis = Anchor { number: 0, hash: hash(0), time: Timestamp::MIN };
    run(change, Backfilled { watched, after: genesis, last: u64::MAX, found: Found::default() }).await?;
    let wanted = observer::events_to_read(change.db().await?).await?;
    if !wanted.is_empty() {
        if change.state.escrow_cursor.is_none() {
            run(change, ApplyEvents { found: Found::default(), through: None }).await?;
        }
        run(change, JoinCursor { wanted, start: genesis }).await?;
    }
    serve_wallets(change, now, genesis).await?;
    let (state, db) = change.state_and_db().await?;
    let (headers, receipts) =
        (observer::headers_to_check(state, db).await?, observer::receipts_to_find(state, db).await?);
    let (traces, proofs) = (observer::transfers_to_trace(state, db).await?, state.proofs_to_make(db).await?);
    for block in headers {
        run(change, ApplyHeader(block_at((block - START_BLOCK) / 5))).await?;
    }
    for hash in receipts {
        let mined = Receipt::Mined { block_number: Some(block_at(now).number), timestamp: at(now), reverted: false };
        run(change, ApplyReceipt { hash, found: (hash.0[0] % 2 == 0).then_some((mined, Vec::new())), as_of: at(now) })
            .await?;
    }
    run(change, ApplyTraces(traces.into_iter().map(|(sent, _)| Transfer { leg: Some(Leg::Direct), ..sent }).collect()))
        .await?;
    let refund_ids = proofs.into_iter().map(|request| request.refund_id).collect();
    run(change, ApplyProofs { refund_ids, method: AbsenceProof::Balance, through: at(now) }).await
}

async fn serve_wallets(change: &mut Change<'_>, now: u64, genesis: Anchor) -> Result<()> {
    change.match_changes().await?;
    let followed = change.db().await?.followed_wallets().await?;
    let wallets = settlewatch_chain::Watched::from_iter(followed.into_iter().map(|wallet| (wallet, Scope::All)));
    if let Some(after) = change.state.observer.through {
        let mut observer = std::mem::take(&mut change.state.observer);
        let read = observer.followed(change.db().await?).await?;
        change.state.observer = observer;
        assert_eq!(*read, wallets);
        let transfers = all_transfers(change).await?;
        let later = Vec::from_iter(transfers.iter().filter(|sent| sent.block_number > Some(after.block)).cloned());
        run(change, ApplyActivity { read, after, through: block_at(now).moment(), transfers: later }).await?;
        let found = Found { transfers, ..Found::default() };
        run(
            change,
            ApplyEarlierActivity(
                Backfilled { watched: wallets, after: genesis, last: u64::MAX, found },
                block_at(now).time,
            ),
        )
        .await?;
    }
    change.match_changes().await?;
    let sight = |SnapshotRequest { address: wallet, at, .. }| {
        let nature = [("bob", Nature::Pool), ("relay", Nature::OtherContract)]
            .into_iter()
            .find(|(name, _)| address(name) == wallet);
        let nature = nature.map_or(Nature::Account, |(_, nature)| nature);
        let snapshot = StateSnapshot {
            at,
            nature,
            control: Control::Plain,
            is_blacklisted: false,
            is_blacklisted_by_eurc: false,
            has_read_a_send: true,
        };
        (wallet, at.block, Some(Sighting { snapshot, change: None, balance: Some(Amount::ZERO) }))
    };
    let (state, db) = change.state_and_db().await?;
    let requests = observer::snapshots_to_take(state, db).await?;
    run(change, ApplySnapshots(requests.into_iter().map(sight).collect())).await?;
    change.match_changes().await
}
