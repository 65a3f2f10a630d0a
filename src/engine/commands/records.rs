//! Orders and refunds that come from users.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{
    FieldError, Network, Nominator, Order, OrderBook, Purpose, Refund, RefundBook, Timestamp, quote,
};
use settlewatch_core::matching::OrderRole;
use settlewatch_core::matching::reach::{order_claims, refund_claims};

use super::nominations::{Named, nominate};
use super::reuse;
use super::roles::{note_roles, review_first_escrow};
use crate::engine::{Change, Command, Refusal};
use crate::store::Stored;
use crate::store::index::Fact;

pub type StoredOrder = (u64, Stored<Order, OrderBook>);
pub type StoredRefund = (u64, Stored<Refund, RefundBook>);

/// Those that exist, by id. One that has not been matched yet has no book.
pub async fn orders(change: &mut Change<'_>, ids: &[&str]) -> Result<HashMap<String, StoredOrder>> {
    let mut found = change.db().await?.orders_named(ids).await?;
    found.extend(ids.iter().filter_map(|id| change.group.orders.get(id)).map(|(seq, order)| (seq, order.clone())));
    Ok(found.into_iter().map(|order| (order.1.record.id.clone(), order)).collect())
}

pub async fn refunds(change: &mut Change<'_>, ids: &[&str]) -> Result<HashMap<String, StoredRefund>> {
    let mut found = change.db().await?.refunds_named(ids).await?;
    found.extend(ids.iter().filter_map(|id| change.group.refunds.get(id)).map(|(seq, refund)| (seq, refund.clone())));
    Ok(found.into_iter().map(|refund| (refund.1.record.id.clone(), refund)).collect())
}

pub async fn order(change: &mut Change<'_>, id: &str) -> Result<Option<StoredOrder>> {
    Ok(orders(change, &[id]).await?.remove(id))
}

pub async fn refund(change: &mut Change<'_>, id: &str) -> Result<Option<StoredRefund>> {
    Ok(refunds(change, &[id]).await?.remove(id))
}

/// What posting needs to know of an order or a refund.
pub trait Posted: Clone {
    fn id(&self) -> &str;
    fn is_undone(&self) -> bool;
    /// Whether posting this one again would be no change.
    fn repeats(&self, stored: &Self) -> bool;
}

impl Posted for Order {
    fn id(&self) -> &str {
        &self.id
    }

    fn is_undone(&self) -> bool {
        self.undone
    }

    fn repeats(&self, stored: &Self) -> bool {
        self == stored
    }
}

impl Posted for Refund {
    fn id(&self) -> &str {
        &self.id
    }

    fn is_undone(&self) -> bool {
        self.undone
    }

    fn repeats(&self, stored: &Self) -> bool {
        let Self { approved_by, settlements, payout, requested_address, .. } = stored.clone();
        Self { approved_by, settlements, payout, requested_address, ..self.clone() } == *stored
    }
}

/// The records that are new, once none is found to contradict another. One that an undone import left is replaced.
fn unseen<R: Posted, B>(stored: &HashMap<String, (u64, Stored<R, B>)>, records: &[R]) -> Result<Vec<R>> {
    let (mut in_request, mut new) = (HashMap::default(), Vec::new());
    for (place, record) in records.iter().enumerate() {
        let known = stored.get(record.id()).filter(|(_, stored)| !stored.record.is_undone());
        let is_same = match (known, in_request.insert(record.id(), record)) {
            (Some((_, stored)), _) => record.repeats(&stored.record) || record.repeats(stored.first()),
            (None, Some(earlier)) => record.repeats(earlier),
            (None, None) => {
                new.push(record.clone());
                true
            }
        };
        if !is_same {
            let cause =
                format!("{} is taken by a record with other fields; change that record instead", quote(record.id()));
            return Err(Refusal::Conflict(place, FieldError::new("id", cause)).into());
        }
    }
    Ok(new)
}

/// Their ids must be new.
pub async fn store_orders(change: &mut Change<'_>, orders: &[Order]) -> Result<()> {
    note_roles(change, orders).await?;
    for record in orders.iter().cloned() {
        change.state.last_order += 1;
        change.group.put_order(change.state.last_order, Stored { record, first_record: None, book: None });
        change.edit(Fact::Order(change.state.last_order), true);
    }
    Ok(())
}

/// Gives the `seq` of each that was new.
pub struct AddOrders(pub Vec<Order>);

impl Command for AddOrders {
    type Output = Vec<u64>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Vec<u64>> {
        let mut stored = orders(change, &Vec::from_iter(self.0.iter().map(|order| &*order.id))).await?;
        let (mut new, mut seqs) = (Vec::new(), Vec::new());
        reuse::check_orders(change, &stored, &self.0).await?;
        for order in unseen(&stored, &self.0)? {
            match stored.remove(&order.id) {
                Some(undone) => {
                    seqs.push(undone.0);
                    amend_order(change, undone, order).await?;
                }
                None => new.push(order),
            }
        }
        seqs.extend((change.state.last_order + 1..).take(new.len()));
        store_orders(change, &new).await?;
        // An address that comes with an order of long ago may have been thought of since.
        let late = new.iter().filter(|order| change.state.present() > order.created_at + change.state.policy().grace);
        let named = late
            .filter_map(|order| Some(Named(Nominator::Order(order.id.clone()), Purpose::RefundTo, order.refund_to?)));
        nominate(change, Vec::from_iter(named)).await.map(|()| seqs)
    }
}

fn destination(refund: &Refund) -> Option<Named> {
    Some(Named(Nominator::Refund(refund.id.clone()), Purpose::Destination, refund.destination?))
}

/// Gives the `seq` of each that was new.
pub struct AddRefunds(pub Vec<Refund>);

impl Command for AddRefunds {
    type Output = Vec<u64>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Vec<u64>> {
        let known = orders(change, &Vec::from_iter(self.0.iter().map(|refund| &*refund.order_id))).await?;
        if let Some(place) = self.0.iter().position(|refund| !known.contains_key(&refund.order_id)) {
            let cause = format!("no order has the id {}; post the order first", quote(&self.0[place].order_id));
            return Err(Refusal::Invalid(place, FieldError::new("order_id", cause)).into());
        }
        let mut stored = refunds(change, &Vec::from_iter(self.0.iter().map(|refund| &*refund.id))).await?;
        let (mut seqs, mut named) = (Vec::new(), Vec::new());
        reuse::check_refunds(change, &stored, &self.0).await?;
        for mut record in unseen(&stored, &self.0)? {
            record.approved_by = change.actor.clone().filter(|_| record.is_owed());
            if let Some(undone) = stored.remove(&record.id) {
                seqs.push(undone.0);
                // That money has gone to the customer, or may yet, whichever file the refund came in.
                record.settlements.clone_from(&undone.1.record.settlements);
                record.payout.clone_from(&undone.1.record.payout);
                Box::pin(amend_refund(change, undone, record)).await?;
                continue;
            }
            named.extend(destination(&record));
            change.state.last_refund += 1;
            change.group.put_refund(change.state.last_refund, Stored { record, first_record: None, book: None });
            change.edit(Fact::Refund(*seqs.push_mut(change.state.last_refund)), true);
        }
        let cancelled = known.into_values().map(|(_, order)| order.record).filter(|order| order.cancelled);
        note_roles(change, &Vec::from_iter(cancelled)).await?;
        nominate(change, named).await.map(|()| seqs)
    }
}

/// Returns the record as it was.
pub(super) fn replace<R: Clone, B>(stored: &mut Stored<R, B>, amended: R) -> R {
    let before = std::mem::replace(&mut stored.record, amended);
    stored.first_record.get_or_insert_with(|| Box::new(before.clone()));
    before
}

fn warn_of_future(change: &mut Change<'_>, before: Timestamp, now: Timestamp) {
    if now != before && now > change.state.present() + change.state.policy().grace {
        change.warn(format!("{} is in the future, so no month's report will have this until then.", now.minute()));
    }
}

pub async fn amend_order(change: &mut Change<'_>, (seq, mut stored): StoredOrder, amended: Order) -> Result<()> {
    if amended == stored.record {
        return Ok(());
    }
    if stored.record.adopted {
        let cause = "names an adopted order, which cannot be amended; post an order of your own, and it takes over";
        return Err(Refusal::invalid("id", cause));
    }
    if stored.book.is_none() {
        // The event that records it must come before the one that amends it.
        change.match_changes().await?;
        stored = order(change, &amended.id).await?.ok_or(Refusal::NotFound)?.1;
    }
    // A report of its payment may have made it an escrow's or a channel's order, or an older one.
    note_roles(change, std::slice::from_ref(&amended)).await?;
    change.group.released.push(order_claims(&stored.record));
    change.payments.shift(&stored.record, stored.book.as_ref(), -1);
    change.payments.shift(&amended, stored.book.as_ref(), 1);
    change.state.totals.shift_order(&stored.record, stored.book.as_ref(), -1);
    change.state.totals.shift_order(&amended, stored.book.as_ref(), 1);
    let before = replace(&mut stored, amended);
    change.writes().amend_order(seq, &before, &stored);
    let order = &stored.record;
    let is_kept = |role: &_| !order.cancelled && OrderRole::given_by(order).any(|kept| kept == *role);
    change.doubted_roles.extend(OrderRole::given_by(&before).filter(|role| !is_kept(role)));
    // Its refunds' second proofs were of a transfer between other parties, or over another time.
    let terms = |order: &Order| (order.side, order.payer, order.payee, order.asset, order.created_at);
    if terms(&before) != terms(order) {
        for (_, refund) in change.db().await?.booked::<Refund>("order_id", vec![order.id.clone()].into()).await? {
            change.writes().proof(&refund.record.id, None);
        }
    }
    // What came with the order has been weighed already, but not for a payment from long before it.
    let is_backdated = stored.record.created_at + change.state.policy().grace < stored.first().created_at;
    let named = stored.record.refund_to.filter(|&address| is_backdated || Some(address) != stored.first().refund_to);
    let named = named.map(|address| Named(Nominator::Order(stored.record.id.clone()), Purpose::RefundTo, address));
    let now = stored.record.clone();
    warn_of_future(change, before.created_at, now.created_at);
    change.group.put_order(seq, stored);
    change.edit(Fact::Order(seq), false);
    review_first_escrow(change, &before, &now).await?;
    nominate(change, Vec::from_iter(named)).await
}

/// Writes a refund that has a book anew. Only `amend_refund` may change its terms.
pub fn restate_refund(change: &mut Change<'_>, (seq, mut stored): StoredRefund, amended: Refund) {
    change.group.released.push(refund_claims(&stored.record));
    change.state.totals.shift_refund(&stored.record, stored.book.as_ref(), -1);
    change.state.totals.shift_refund(&amended, stored.book.as_ref(), 1);
    let before = replace(&mut stored, amended);
    change.writes().amend_refund(seq, &before, &stored);
    change.group.put_refund(seq, stored);
    change.edit(Fact::Refund(seq), false);
}

pub async fn amend_refund(change: &mut Change<'_>, (seq, mut stored): StoredRefund, mut amended: Refund) -> Result<()> {
    if amended == stored.record {
        return Ok(());
    }
    if stored.book.is_none() {
        change.match_changes().await?;
        stored = refund(change, &amended.id).await?.ok_or(Refusal::NotFound)?.1;
    }
    // The second proof was of a transfer between other parties, or over another time.
    let terms = |refund: &Refund| (refund.order_id.clone(), refund.destination, refund.sender, refund.approved_at);
    if terms(&stored.record) != terms(&amended) {
        change.writes().proof(&amended.id, None);
    }
    if amended.is_owed() && (amended.amount > stored.record.amount || stored.record.approved_at.is_none()) {
        amended.approved_by.clone_from(&change.actor);
    }
    let named = destination(&amended);
    let may_still_be_sent = stored.book.as_ref().is_some_and(|book| book.reserved);
    let owed = |refund: &Refund| (refund.is_owed(), refund.amount - refund.settled_elsewhere(), refund.destination);
    if let Some(share) = amended.payout.as_ref().filter(|_| may_still_be_sent && owed(&stored.record) != owed(&amended))
    {
        change.warn(format!(
            "Payout {} still sends this refund as it was. Cancel that payout before it is signed.",
            share.id
        ));
    }
    warn_of_future(change, stored.record.dated_at(), amended.dated_at());
    let has_turned = (stored.record.is_owed(), &stored.record.order_id) != (amended.is_owed(), &amended.order_id);
    let order_ids = [stored.record.order_id.clone(), amended.order_id.clone()];
    restate_refund(change, (seq, stored), amended);
    if has_turned {
        // A cancelled order gives its roles just while it is owed a refund.
        let found = orders(change, &order_ids.each_ref().map(String::as_str)).await?.into_values();
        let cancelled = Vec::from_iter(found.map(|(_, order)| order.record).filter(|order| order.cancelled));
        change.doubted_roles.extend(cancelled.iter().flat_map(OrderRole::given_by));
        note_roles(change, &cancelled).await?;
    }
    nominate(change, Vec::from_iter(named)).await
}

/// Replaces the order of this id with what a pure function makes of it.
pub struct AmendOrder<F>(pub String, pub F);

impl<F: Fn(&Order, &Network) -> Result<Order, FieldError> + Send + 'static> Command for AmendOrder<F> {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let stored = order(change, &self.0).await?.ok_or(Refusal::NotFound)?;
        let amended = self.1(&stored.1.record, change.state.settings.config.chain.network)
            .map_err(|error| Refusal::Invalid(0, error))?;
        amend_order(change, stored, amended).await
    }
}

pub struct AmendRefund<F>(pub String, pub F);

impl<F: Fn(&Refund, &Network) -> Result<Refund, FieldError> + Send + 'static> Command for AmendRefund<F> {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let stored = refund(change, &self.0).await?.ok_or(Refusal::NotFound)?;
        let amended = self.1(&stored.1.record, change.state.settings.config.chain.network)
            .map_err(|error| Refusal::Invalid(0, error))?;
        amend_refund(change, stored, amended).await
    }
}
