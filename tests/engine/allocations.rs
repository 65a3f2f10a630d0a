//! The match API reads a transfer's allocations from a table of their own, which must say what the books say.

use super::*;
use crate::store::Allocation;

/// By transfer: orders first, and each kind by id.
fn by_the_books(snapshot: &Snapshot) -> BTreeMap<TransferId, Vec<Allocation>> {
    let mut parts: BTreeMap<(Option<&String>, &String), Vec<&Match>> = BTreeMap::new();
    for (order, book) in snapshot.orders.iter().filter_map(|entry| Some((&entry.record, entry.book.as_ref()?))) {
        parts.insert((None, &order.id), book.matches.iter().chain(&book.undeclared_refunds).collect());
    }
    for (refund, book) in snapshot.refunds.iter().filter_map(|entry| Some((&entry.record, entry.book.as_ref()?))) {
        parts.insert((Some(&refund.id), &refund.order_id), book.matches.iter().collect());
    }
    let mut all = BTreeMap::from_iter(snapshot.transfers.iter().map(|transfer| (transfer.id, Vec::new())));
    for ((refund_id, order_id), matches) in parts {
        for part in matches {
            all.entry(part.transfer_id).or_default().push(Allocation::of(order_id, refund_id.map(|id| &**id), part));
        }
    }
    all
}

pub async fn check(engine: &Engine, snapshot: &Snapshot) -> Result<(), TestCaseError> {
    let expected = by_the_books(snapshot);
    let by_id = |found: Vec<(Transfer, _)>| BTreeMap::from_iter(found.into_iter().map(|(one, parts)| (one.id, parts)));
    let mut reader = engine.read().await.unwrap().db;

    let named = reader.transfer_facts(snapshot.transfers.clone()).await.unwrap();
    prop_assert_eq!(&by_id(named.transfers), &expected);

    let mut received = Vec::new();
    for to in BTreeSet::from_iter(snapshot.transfers.iter().map(|transfer| transfer.to)) {
        let facts = reader.transfers_to(to, Timestamp::MIN, Timestamp::MAX, None, 1_000).await.unwrap();
        prop_assert_eq!(facts.position, reader.position().await.unwrap());
        received.extend(facts.transfers);
    }
    prop_assert_eq!(&by_id(received), &expected);

    for refund in &snapshot.refunds {
        let facts = reader.refund_facts(&refund.record.id, 1_000).await.unwrap().unwrap();
        let found = Vec::from_iter(facts.matched.transfers.iter().map(|(transfer, parts)| (transfer.id, parts)));
        let matched = facts.book.matches.iter().map(|part| (part.transfer_id, &expected[&part.transfer_id]));
        prop_assert_eq!(found, Vec::from_iter(matched));
    }
    Ok(())
}
