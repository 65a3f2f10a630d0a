//! The roles that orders give their addresses. An address keeps one only while a live order gives it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Order, Refund, Scheme};
use settlewatch_core::matching::OrderRole;

use super::RematchAll;
use super::records::orders;
use super::wallets::roles_changed;
use crate::engine::{Change, Command};
use crate::store::index::Fact;

/// The ids of the live ones among these orders: those that are not cancelled, or are owed a refund.
async fn live<'o>(change: &mut Change<'_>, orders: impl IntoIterator<Item = &'o Order>) -> Result<HashSet<&'o str>> {
    let (cancelled, open): (Vec<_>, Vec<_>) = orders.into_iter().partition(|order| order.cancelled);
    let mut live = HashSet::from_iter(open.into_iter().map(|order| &*order.id));
    if !cancelled.is_empty() {
        let ids = Vec::from_iter(cancelled.iter().map(|order| order.id.clone()));
        let stored = change.db().await?.booked::<Refund>("order_id", ids.into()).await?;
        // An amendment is in the database at once, and a new refund only after its matching.
        let refunds = stored.iter().map(|(_, one)| one).chain(change.group.refunds.by_seq.values().map(|one| &**one));
        let refunded = HashSet::from_iter(refunds.filter(|one| one.record.is_owed()).map(|one| &one.record.order_id));
        live.extend(cancelled.into_iter().filter(|order| refunded.contains(&order.id)).map(|order| &*order.id));
    }
    Ok(live)
}

/// Stores what these orders say of their parties.
pub async fn note_roles(change: &mut Change<'_>, orders: &[Order]) -> Result<()> {
    // A sale's payer gets no role, unless it pays by vouchers.
    let with_roles = |order: &Order| {
        [order.payee, order.our_address()].into_iter().chain(order.voucher().map(|voucher| voucher.payer))
    };
    let live = live(change, orders).await?;
    let parties = change.parties(orders.iter().flat_map(with_roles)).await?;
    let before =
        HashMap::from_iter(orders.iter().flat_map(with_roles).map(|party| (party, parties.address_roles(party))));
    let mut changed =
        Vec::from_iter(orders.iter().flat_map(|order| parties.add_order(order, live.contains(&*order.id))));
    let now = before.into_iter().map(|(party, before)| (party, before, parties.address_roles(party)));
    for (party, _, roles) in Vec::from_iter(now.filter(|(_, before, now)| before != now)) {
        change.writes().address_roles(party, &roles);
        changed.push(party);
    }
    roles_changed(change, &changed).await
}

/// Finds an address's first escrow order again, once a correction has moved it. Otherwise unexplained money would wait
/// for events that no order asks for.
pub(super) async fn review_first_escrow(change: &mut Change<'_>, before: &Order, now: &Order) -> Result<()> {
    let in_escrow = |order: &Order, us| order.scheme == Scheme::AuthCapture && order.our_address() == us;
    let (us, made_at) = (before.our_address(), before.created_at);
    if !in_escrow(before, us)
        || (in_escrow(now, us) && now.created_at <= made_at)
        || change.parties([us]).await?.escrowed_since(us) != Some(made_at)
    {
        return Ok(());
    }
    let stored = change.db().await?.first_escrow_order(us).await?;
    let unmatched = change.group.orders.by_seq.values().map(|order| &order.record);
    let first = unmatched.filter(|order| in_escrow(order, us)).map(|order| order.created_at).chain(stored).min();
    let parties = change.parties([us]).await?;
    let roles = parties.address_roles(us).with_first_escrow(first);
    parties.extend([], [(us, roles)], []);
    change.writes().address_roles(us, &roles);
    roles_changed(change, &[us]).await
}

/// Takes away each doubted role that no live order gives. It runs before the matching, so no alert comes and goes.
pub async fn review(change: &mut Change<'_>) -> Result<()> {
    let mut doubted = std::mem::take(&mut change.doubted_roles);
    if doubted.is_empty() {
        return Ok(());
    }
    doubted.sort_unstable();
    doubted.dedup();
    // The stored status of an edited record is out of date, so the database may list that many in vain.
    let group = &change.group;
    let edited = group
        .orders
        .by_seq
        .values()
        .map(|one| &one.record.id)
        .chain(group.refunds.by_seq.values().map(|one| &one.record.order_id));
    let mut ids = Vec::from_iter(edited.cloned());
    let most = ids.len() + 1;
    for &(address, role) in &doubted {
        ids.extend(change.db().await?.orders_giving(address, role, most).await?);
    }
    let found = orders(change, &Vec::from_iter(ids.iter().map(String::as_str))).await?;
    let live = live(change, found.values().map(|(_, order)| &order.record)).await?;
    let given = BTreeSet::from_iter(live.into_iter().flat_map(|id| OrderRole::given_by(&found[id].1.record)));

    let parties = change.parties(doubted.iter().map(|&(address, _)| address)).await?;
    let mut left = BTreeMap::new();
    for (address, role) in
        doubted.into_iter().filter(|held| !given.contains(held) && parties.address_roles(held.0).has(held.1))
    {
        let roles = left.entry(address).or_insert(parties.address_roles(address));
        *roles = roles.without(role);
    }
    let affected = Vec::from_iter(left.keys().flat_map(|&address| parties.lineage(address)));
    let were_ours = Vec::from_iter(affected.iter().copied().filter(|&address| parties.is_ours(address)));
    parties.extend([], left.clone(), []);
    left.iter().for_each(|(&address, roles)| change.writes().address_roles(address, roles));
    roles_changed(change, &affected).await?;
    disowned(change, were_ours).await
}

/// Matches again what rested on these addresses being ours without being linked to them, for those that no longer are.
pub(super) async fn disowned(change: &mut Change<'_>, mut addresses: Vec<Address>) -> Result<()> {
    let parties = change.parties([]).await?;
    addresses.retain(|&address| !parties.is_ours(address));
    if addresses.is_empty() || change.state.is_indexing {
        return Ok(());
    }
    // A refund that names one as its sender must now ask to keep it watched.
    let refunds = change.db().await?.refunds_sent_by(&addresses).await?;
    change.rematch(refunds.into_iter().map(Fact::Refund));
    if change.state.policy().adopt.is_some() {
        RematchAll.run(change).await?;
    }
    Ok(())
}
