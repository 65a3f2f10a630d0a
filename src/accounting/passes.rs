//! Visits every row of a table, holding one page of it at a time.

use anyhow::Result;
use serde::de::IgnoredAny;
use settlewatch_core::domain::{Order, Refund, RefundBook};

use crate::store::Reader;
use crate::store::accounting::{Keyed, Scan, Scanned, Table};

pub async fn each_row(db: &mut Reader, mut scan: Scan, mut visit: impl FnMut(&Scanned) -> Result<()>) -> Result<()> {
    while let page @ [_, ..] = &db.next_page(&mut scan).await?[..] {
        page.iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

/// Orders are read only for the refunds that are `wanted`.
pub async fn each_refund_with_order(
    db: &mut Reader,
    wanted: impl Fn(&Refund, &RefundBook) -> bool,
    mut visit: impl FnMut(&Refund, &RefundBook, &Order),
) -> Result<()> {
    let mut scan = Scan::of(Table::Refunds);
    while let page @ [_, ..] = &db.next_page(&mut scan).await?[..] {
        let mut refunds: Vec<(Refund, RefundBook)> =
            page.iter().map(|row| Ok((row.record()?, row.book()?))).collect::<Result<_>>()?;
        refunds.retain(|(refund, book)| wanted(refund, book));
        let order_ids: Vec<&String> = refunds.iter().map(|(refund, _)| &refund.order_id).collect();
        let orders = db.by_keys::<(Order, IgnoredAny)>(Keyed::Order, &order_ids).await?;
        for (refund, book) in &refunds {
            if let Some((order, _)) = orders.get(&refund.order_id).and_then(|found| found.first()) {
                visit(refund, book, order);
            }
        }
    }
    Ok(())
}
