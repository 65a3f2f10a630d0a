//! Orders, each with its payments, its refunds and its holds.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{AlertKind, AlertState, Order, OrderBook, Refund, RefundBook, Transfer};
use settlewatch_core::matching::check::Reservation;
use settlewatch_core::matching::reach::{Span, Topic};

use crate::queries::{facts_under, members};
use crate::store::Reader;
use crate::store::index::{Fact, NeedKind};

pub struct Family {
    pub order: Order,
    pub book: OrderBook,
    pub payments: Vec<Transfer>,
    /// With those of the adopted orders that it has taken over.
    pub refunds: Vec<(Refund, RefundBook)>,
    /// Those of checks. Some may have run out.
    pub holds: Vec<Reservation>,
    pub has_many_claims: bool,
    pub has_untraced_payment: bool,
}

/// Those of these orders that are behind an open `refund_claims_high`.
async fn with_many_claims(db: &mut Reader, orders: &[Fact]) -> Result<HashSet<Fact>> {
    let parts = db.parts_of(orders).await?;
    let groups = HashSet::from_iter(parts.iter().map(|(_, part)| part.subject()));
    let mut alerts = db.alerts_of(&Vec::from_iter(groups)).await?;
    alerts.retain(|(.., view)| view.alert.kind == AlertKind::RefundClaimsHigh && view.state == AlertState::Open);
    let high = HashSet::from_iter(alerts.into_iter().map(|(subject, ..)| subject));
    Ok(parts.into_iter().filter(|(_, part)| high.contains(&part.subject())).map(|(order, _)| order).collect())
}

/// Those that exist, by id. The number of statements does not depend on how many there are.
pub async fn families(db: &mut Reader, ids: &[&str]) -> Result<HashMap<String, Family>> {
    let orders = db.orders_named(ids).await?.into_iter();
    let orders =
        Vec::from_iter(orders.filter_map(|(seq, stored)| Some((Fact::Order(seq), stored.record, stored.book?))));
    let paid = orders.iter().flat_map(|(.., book)| &book.matches).map(|paid| paid.transfer_id);
    let payments = db.transfers_named(&Vec::from_iter(paid)).await?.into_iter();
    let payments = HashMap::from_iter(payments.map(|(seq, paid)| (paid.id, (Fact::Transfer(seq), paid))));

    let adopted = payments.values().map(|(_, payment)| Order::adopted_id(payment));
    let names = Vec::from_iter(HashSet::from_iter(adopted.chain(ids.iter().map(|&id| id.to_owned()))));
    let keys = Vec::from_iter(names.iter().map(|id| members(Topic::Family(id))));
    let mut found = facts_under(db, keys, Span::TIMELESS, usize::MAX).await?.refunds;
    found.sort_unstable_by_key(|(seq, _)| *seq);
    let mut refunds: HashMap<String, Vec<_>> = HashMap::default();
    for (refund, book) in found.into_iter().filter_map(|(_, stored)| Some((stored.record, stored.book?))) {
        refunds.entry(book.order_id(&refund).clone()).or_default().push((refund, book));
    }

    let holds = HashMap::from_iter(db.reservations(&names).await?);
    let needs = db.needs_of(&Vec::from_iter(payments.values().map(|&(fact, _)| fact))).await?.into_iter();
    let untraced = HashSet::from_iter(needs.filter(|(_, need)| need.is(NeedKind::PaymentTrace)).map(|(fact, _)| fact));
    let many_claims = with_many_claims(db, &Vec::from_iter(orders.iter().map(|&(fact, ..)| fact))).await?;

    let family = |(fact, order, book): (Fact, Order, OrderBook)| {
        let own = Vec::from_iter(book.matches.iter().filter_map(|paid| payments.get(&paid.transfer_id)));
        let names = HashSet::from_iter(own.iter().map(|(_, paid)| Order::adopted_id(paid)).chain([order.id.clone()]));
        let family = Family {
            payments: own.iter().map(|(_, paid)| paid.clone()).collect(),
            refunds: refunds.remove(&order.id).unwrap_or_default(),
            holds: names.iter().filter_map(|name| holds.get(name)).flatten().cloned().collect(),
            has_many_claims: many_claims.contains(&fact),
            has_untraced_payment: own.iter().any(|(fact, _)| untraced.contains(fact)),
            order,
            book,
        };
        (family.order.id.clone(), family)
    };
    Ok(orders.into_iter().map(family).collect())
}
