//! What has been read of the channels that vouchers name, and each channel's sums.

use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{Address, Amount, Asset, ChannelBlock, ChannelStep, Hash, History, Side};
use utoipa::ToSchema;

use super::State;
use super::links::Key;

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

impl State {
    /// Returns whether that was news.
    pub(super) fn apply_channel_block(&mut self, block: ChannelBlock) -> bool {
        let (channel, number) = (block.channel, block.number);
        let blocks = self.evidence.channels.entry(channel).or_default();
        if blocks.get(&number) == Some(&block) {
            return false;
        }
        self.writes.channel_block(channel, number, Some(&block));
        blocks.insert(number, block);
        self.escrows.channel_blocks.insert((number, channel));
        self.mark_dirty(Key::nonce(channel));
        true
    }

    /// Has the vouchers of every channel that these blocks touch judged again.
    pub(super) fn review_channels(&mut self, first: u64, last: u64) {
        let later = self.escrows.channel_blocks.range((first, Hash::default())..);
        for (_, channel) in Vec::from_iter(later.copied().take_while(|&(number, _)| number <= last)) {
            self.mark_dirty(Key::nonce(channel));
        }
    }

    pub(super) fn undo_channels_to(&mut self, fork: u64) {
        for (number, channel) in self.escrows.channel_blocks.split_off(&(fork + 1, Hash::default())) {
            self.evidence.channels.entry(channel).or_default().remove(&number);
            self.writes.channel_block(channel, number, None);
            self.mark_dirty(Key::nonce(channel));
        }
    }

    /// In the order of their first vouchers.
    pub fn channels(&self) -> Vec<ChannelView> {
        let (mut views, mut places) = (Vec::new(), HashMap::default());
        for (order, book) in self.stock.orders.booked(|order, _| order.voucher().is_some()) {
            let Some(voucher) = order.voucher() else { continue };
            let place = *places.entry(voucher.channel).or_insert(views.len());
            if place == views.len() {
                views.push(ChannelView {
                    id: voucher.channel,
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
            }
            let view = &mut views[place];
            view.vouchers += 1;
            view.signed = view.signed.max(voucher.cumulative);
            view.paid += book.claimed();
            view.history = view.history.max(book.history);
        }
        for view in &mut views {
            for (block, _, step) in self.evidence.channel_steps(view.id) {
                view.is_final &= self.evidence.is_final(Some(block.number));
                match step {
                    ChannelStep::Open { .. } => {}
                    // The balance also holds what was deposited before the reading began.
                    ChannelStep::Deposit { balance, .. } => view.deposited = balance + view.returned,
                    ChannelStep::Claim { total } => view.claimed = total,
                    ChannelStep::Return { amount } => view.returned += amount,
                }
            }
        }
        views
    }
}
