//! What must be read beside the running totals of simple payments.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{CustomerId, Directory, Side, Timestamp};

use crate::engine::is_indexed;
use crate::store::accounting::{PaymentRole, PaymentTotal, name_key};
use crate::store::index::NeedKind;
use crate::store::{FactSeqs, Reader};

/// With more, a pass over whole tables is as quick.
const MOST_UNSUMMED: usize = 500_000;

/// The orders and transfers that have more to them. `None` if they are too many, or the totals are not up to date.
pub async fn unsummed(db: &mut Reader) -> Result<Option<FactSeqs>> {
    if !is_indexed(db).await? || db.backlog().await?.has_dirty {
        return Ok(None);
    }
    let facts = db.needing(NeedKind::Unsummed, vec![String::new()], 0..=0, MOST_UNSUMMED).await?;
    Ok((facts.len() < MOST_UNSUMMED).then(|| facts.into_iter().collect()))
}

/// The simple payments of these customers or sellers. Those that are not to be added are to be taken off: they are in a
/// wallet's total, but their orders name a customer of their own.
pub async fn customers_payments(
    db: &mut Reader,
    directory: &Directory,
    customers: &[CustomerId],
    period: Range<Timestamp>,
) -> Result<Vec<(CustomerId, PaymentTotal, bool)>> {
    let (wallets, mut found) = (directory.wallets_of(customers), Vec::new());
    for (role, side) in [
        (PaymentRole::Payer, Some(Side::Sale)),
        (PaymentRole::Payee, Some(Side::Purchase)),
        (PaymentRole::NamedAway, None),
    ] {
        let totals = db.payments_by_party(role, Some(&wallets), period.clone()).await?.into_iter();
        let totals = totals.filter(|total| side.is_none_or(|side| side == total.side));
        found.extend(totals.map(|total| (directory.of_wallet(total.party), total, side.is_some())));
    }
    let names = HashMap::from_iter(customers.iter().map(|customer| (name_key(customer), customer)));
    let named = db.payments_by_party(PaymentRole::Named, Some(&Vec::from_iter(names.keys().copied())), period).await?;
    found.extend(named.into_iter().map(|total| (names[&total.party].clone(), total, true)));
    Ok(found)
}
