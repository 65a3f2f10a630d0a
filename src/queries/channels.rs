//! Each channel's sums.

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Address, Amount, Asset, ChannelStep, Followed, Hash, History, Side};
use settlewatch_core::matching::reach::{Span, Topic};
use utoipa::ToSchema;

use super::members;
use crate::store::index::{Fact, NeedKind};
use crate::store::{FactSeqs, Reader};

const VOUCHERS_AT_ONCE: usize = 2_000;

/// A `batch-settlement` channel. Its parties and asset are those of its first voucher.
#[derive(Serialize, ToSchema)]
pub struct ChannelView {
    pub id: Hash,
    pub side: Side,
    pub payer: Address,
    pub payee: Address,
    pub asset: Asset,
    /// How many orders draw on it.
    pub vouchers: usize,
    pub deposited: Amount,
    /// The highest cumulative amount of its vouchers.
    pub signed: Amount,
    pub claimed: Amount,
    /// The part of `claimed` that is final and pays an order.
    pub paid: Amount,
    /// Unclaimed deposit that went back to the payer.
    pub returned: Amount,
    pub history: History,
    /// Whether every operation that has been seen is final.
    #[serde(rename = "final")]
    pub is_final: bool,
}

/// Every channel, or `only` one, in the order of their first vouchers.
pub async fn channels(db: &mut Reader, only: Option<Hash>) -> Result<Vec<ChannelView>> {
    let mut followed = Vec::from_iter(db.all_escrow_coverage().await?.into_iter().map(|(followed, _)| followed));
    followed.extend(
        db.needed_subjects::<Followed>(NeedKind::Events, usize::MAX).await?.into_iter().map(|(followed, _)| followed),
    );
    followed.sort_unstable();
    followed.dedup();
    let mut views = Vec::new();
    for followed in followed {
        if let Followed::Channel(id) = followed
            && only.is_none_or(|only| only == id)
        {
            views.extend(channel(db, id).await?);
        }
    }
    views.sort_unstable_by_key(|(first, _)| *first);
    Ok(views.into_iter().map(|(_, view)| view).collect())
}

/// It comes with its first voucher.
async fn channel(db: &mut Reader, id: Hash) -> Result<Option<(Fact, ChannelView)>> {
    let (mut vouchers, mut view) = (db.linked([members(Topic::Vouchers(id))], Span::ALWAYS, usize::MAX).await?, None);
    vouchers.sort_unstable();
    for some in vouchers.chunks(VOUCHERS_AT_ONCE) {
        let mut orders = db.facts(&FactSeqs::from_iter(some.iter().copied())).await?.orders;
        orders.sort_unstable_by_key(|(seq, _)| *seq);
        for (order, book) in orders.iter().filter_map(|(_, stored)| Some((&stored.record, stored.book.as_ref()?))) {
            let Some(voucher) = order.voucher().filter(|voucher| voucher.channel == id) else { continue };
            let view = view.get_or_insert(ChannelView {
                id,
                side: order.side,
                payer: voucher.payer,
                payee: order.payee,
                asset: order.asset,
                vouchers: 0,
                deposited: Amount::ZERO,
                signed: Amount::ZERO,
                claimed: Amount::ZERO,
                paid: Amount::ZERO,
                returned: Amount::ZERO,
                history: History::Scanned,
                is_final: true,
            });
            view.vouchers += 1;
            view.signed = view.signed.max(voucher.cumulative);
            view.paid += book.claimed();
            view.history = view.history.max(book.history);
        }
    }
    let Some(mut view) = view else { return Ok(None) };
    let final_block = db.position().await?.and_then(|position| position.finality).map(|(block, _)| block);
    for block in db.channel_blocks(id).await?.into_values() {
        view.is_final &= Some(block.number) <= final_block;
        for (_, step) in block.steps {
            match step {
                ChannelStep::Open { .. } => {}
                // The balance also holds what was deposited before the reading began.
                ChannelStep::Deposit { balance, .. } => view.deposited = balance + view.returned,
                ChannelStep::Claim { total } => view.claimed = total,
                ChannelStep::Return { amount } => view.returned += amount,
            }
        }
    }
    Ok(Some((vouchers[0], view)))
}
