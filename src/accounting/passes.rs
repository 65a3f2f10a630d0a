//! Visits every row of a table, holding one page of it at a time.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Order, Refund, RefundBook, Wallet};

use crate::store::accounting::{Scan, Table};
use crate::store::{Listed, Reader};

pub async fn each_row<T: Listed>(db: &mut Reader, mut scan: Scan, mut visit: impl FnMut(T)) -> Result<()> {
    loop {
        let page = db.next_page(&mut scan).await?;
        if page.is_empty() {
            return Ok(());
        }
        page.into_iter().for_each(&mut visit);
    }
}

pub async fn all_wallets(db: &mut Reader) -> Result<Vec<Wallet>> {
    let mut wallets = Vec::new();
    each_row(db, Scan::of(Table::Wallets), |wallet| wallets.push(wallet)).await.map(|()| wallets)
}

/// Orders are read only for the refunds that are `wanted`.
pub async fn each_refund_with_order(
    db: &mut Reader,
    wanted: impl Fn(&Refund, &RefundBook) -> bool,
    mut visit: impl FnMut(&Refund, &RefundBook, &Order),
) -> Result<()> {
    let mut scan = Scan::of(Table::Refunds);
    while let page @ [_, ..] = &db.next_page::<(Refund, RefundBook)>(&mut scan).await?[..] {
        let refunds = Vec::from_iter(page.iter().filter(|(refund, book)| wanted(refund, book)));
        let orders =
            db.records_named::<Order>(refunds.iter().map(|(refund, _)| refund.order_id.clone()).collect()).await?;
        let orders = HashMap::from_iter(orders.iter().map(|stored| (&stored.record.id, &stored.record)));
        for (refund, book) in refunds {
            orders.get(&refund.order_id).inspect(|order| visit(refund, book, order));
        }
    }
    Ok(())
}
