//! Turns the stored books into journal entries. No node, and no time of day.
//!
//! Every unit of a final transfer into or out of our addresses is posted to cash once: by the record that has it,
//! or else by the transfer itself. That is why the journal ties to the chain.

mod order;
mod parts;
mod till;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{
    Amount, Asset, CustomerId, Directory, Match, Order, OrderBook, Party, Refund, RefundBook, Side, Timestamp,
    Transfer, WriteOff,
};
use settlewatch_core::matching::Parties;

use super::entry::Entry;
use super::passes::{all_wallets, each_row};
use crate::store::accounting::{Scan, Table};
use crate::store::{FactSeqs, Listing, Reader};
use order::OrderFacts;
use till::Till;

const LEGS_AT_ONCE: usize = 1_000;

/// Is told of everything that is posted, in no order.
pub trait Sink {
    fn entry(&mut self, entry: Entry);
    fn owed(&mut self, owed: Owed);
    fn lost(&mut self, lost: Lost);
    fn at_risk(&mut self, side: Side, part: &Match);
    /// A final transfer, even one between two addresses of ours, and how much of it is in the running totals.
    fn transfer(&mut self, transfer: &Transfer, summed: Amount);
}

pub struct Owed {
    pub customer: CustomerId,
    pub side: Side,
    pub asset: Asset,
    pub approved_at: Timestamp,
    pub outstanding: Amount,
    /// What has brought it down to that, and when.
    pub reductions: Vec<(Timestamp, Amount)>,
}

/// Refunded money that is stranded or misdirected.
pub struct Lost {
    pub customer: CustomerId,
    pub side: Side,
    pub asset: Asset,
    pub at: Timestamp,
    pub amount: Amount,
    pub written_off: Option<(Timestamp, Amount)>,
}

pub struct RefundFacts {
    pub refund: Refund,
    pub book: RefundBook,
}

/// Those that stand, by refund id.
pub type WriteOffs = HashMap<Option<String>, Vec<WriteOff>>;

pub async fn write_offs(db: &mut Reader) -> Result<WriteOffs> {
    let mut write_offs = WriteOffs::default();
    for made in db.page::<WriteOff>(Listing::WriteOffs, &[], 0, u32::MAX as usize).await?.rows {
        if made.undone.is_none() {
            write_offs.entry(made.refund_id.clone()).or_default().push(made);
        }
    }
    Ok(write_offs)
}

/// Posts one order by its books alone. It knows no addresses, so only the trades, debts and losses can be relied on.
pub fn post_trades(
    order: &Order,
    book: &OrderBook,
    refunds: &[RefundFacts],
    write_offs: &WriteOffs,
    sink: &mut impl Sink,
) {
    let parties = Parties::default();
    let mut till = Till::new(&parties);
    let parts =
        book.matches.iter().chain(&book.undeclared_refunds).chain(refunds.iter().flat_map(|one| &one.book.matches));
    till.unfinal.extend(parts.filter(|part| !part.is_final).map(|part| part.transfer_id));
    OrderFacts { order, book, write_offs, customer: CustomerId::Unknown }.post(refunds, &mut till, sink);
}

/// With `only`, it posts just those orders and transfers, the refunded orders, and the orders that have any of those transfers.
pub async fn post(
    db: &mut Reader,
    (parties, directory): &(Parties, Directory),
    only: Option<FactSeqs>,
    sink: &mut impl Sink,
) -> Result<()> {
    let finality = db.position().await?.and_then(|position| position.finality);
    let mut till = Till::new(parties);
    till.unfinal.extend(db.transfer_ids_from(finality.map_or(0, |(block, _)| block + 1)).await?);

    let mut refunds = refunds_by_order(db).await?;
    let write_offs = write_offs(db).await?;
    let (mut orders, mut transfers) = (Scan::of(Table::Orders), Scan::of(Table::Transfers));
    if let Some(mut only) = only {
        only.orders.extend(db.order_seqs_by_id(Vec::from_iter(refunds.keys().cloned())).await?.into_values());
        only.orders.extend(db.allocated_to(&only.transfers).await?.orders);
        (orders, transfers) = (orders.only(only.orders), transfers.only(only.transfers));
    }
    each_row(db, orders, |(order, book): (Order, OrderBook)| {
        let refunds = refunds.remove(&order.id).unwrap_or_default();
        let customer = directory.of_party(&Party::across(&order, &book));
        OrderFacts { order: &order, book: &book, write_offs: &write_offs, customer }.post(&refunds, &mut till, sink);
    })
    .await?;

    let mut legs = Vec::new();
    while let page @ [_, ..] = &db.next_page::<Transfer>(&mut transfers).await?[..] {
        let mut transfers =
            Vec::from_iter(page.iter().filter(|transfer| !till.unfinal.contains(&transfer.id)).cloned());
        transfers
            .iter()
            .for_each(|transfer| sink.transfer(transfer, till.summed.remove(&transfer.id).unwrap_or_default()));
        transfers.retain(|transfer| !till.unposted(transfer).is_zero());
        legs.extend(transfers.extract_if(.., |transfer| transfer.is_hop()));
        post_rests(db, &transfers, &mut till, sink).await?;
    }
    legs.sort_by_key(|leg| (leg.tx_hash, leg.log_index));
    legs.chunk_by(|a, b| a.tx_hash == b.tx_hash).for_each(|transaction| till.cancel_round_trips(transaction));
    for legs in legs.chunks(LEGS_AT_ONCE) {
        post_rests(db, legs, &mut till, sink).await?;
    }
    Ok(())
}

async fn post_rests(db: &mut Reader, transfers: &[Transfer], till: &mut Till<'_>, sink: &mut impl Sink) -> Result<()> {
    let classes = db.classes_of(transfers).await?;
    transfers.iter().for_each(|transfer| till.post_rest(transfer, classes.get(&transfer.id).copied(), sink));
    Ok(())
}

pub async fn parties(db: &mut Reader) -> Result<(Parties, Directory)> {
    let (mut parties, wallets) = (Parties::default(), all_wallets(db).await?);
    let directory = Directory::new(&wallets);
    parties.extend(db.watch_list().await?, db.all_address_roles().await?, wallets);
    Ok((parties, directory))
}

async fn refunds_by_order(db: &mut Reader) -> Result<HashMap<String, Vec<RefundFacts>>> {
    let mut by_order: HashMap<String, Vec<RefundFacts>> = HashMap::default();
    each_row(db, Scan::of(Table::Refunds), |(refund, book): (Refund, RefundBook)| {
        by_order.entry(book.order_id(&refund).clone()).or_default().push(RefundFacts { refund, book });
    })
    .await?;
    Ok(by_order)
}
