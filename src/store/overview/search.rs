//! Records by id, address, hash, amount or status, newest first.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::domain::{Address, Amount, Hash, TransferId};
use crate::store::sql::{Query, query};
use crate::store::{Page, Reader};

named_enum! {
    Searchable { Orders = "orders", Refunds = "refunds", Transfers = "transfers", Wallets = "wallets" }
}

pub enum Sought {
    All,
    Status(String),
    /// An id or its start, a hash, an amount, or addresses with commas between them.
    Text(String),
}

/// A condition, and the value of each `?` in it.
type Probe = (&'static str, String);

// The planner would rather walk `seq` than sort, which is slow for a rare value; `IN` leaves it no choice.
const ORDER_ID_STARTS: &str = "seq IN (SELECT seq FROM (SELECT seq, id FROM orders WHERE id >= ? ORDER BY id LIMIT 200) AS near WHERE substr(id, 1, length(?)) = ?)";
const REFUND_ID_STARTS: &str = "seq IN (SELECT seq FROM (SELECT seq, id FROM refunds WHERE id >= ? ORDER BY id LIMIT 200) AS near WHERE substr(id, 1, length(?)) = ?)";
const ORDER_IN_TRANSACTION: &str = "id IN (SELECT substr(owner, 7) FROM allocations WHERE owner LIKE 'order %' AND transfer_id IN (SELECT id FROM transfers WHERE tx_hash = ?))";
const REFUND_IN_TRANSACTION: &str = "id IN (SELECT substr(owner, 8) FROM allocations WHERE owner LIKE 'refund %' AND transfer_id IN (SELECT id FROM transfers WHERE tx_hash = ?))";
const REFUND_OF_PAYER: &str = "order_id IN (SELECT id FROM orders WHERE payer = ? ORDER BY seq DESC LIMIT 5000)";

fn probes(kind: Searchable, sought: &Sought) -> Vec<Probe> {
    let text = match sought {
        Sought::All => return vec![("TRUE", String::new())],
        Sought::Status(status) => return vec![("status = ?", status.clone())],
        Sought::Text(text) => text,
    };
    let (by_id, by_address, by_hash): (&[_], &[_], &[_]) = match kind {
        Searchable::Orders => (&["id = ?", ORDER_ID_STARTS], &["payer = ?", "payee = ?"], &[ORDER_IN_TRANSACTION]),
        Searchable::Refunds => {
            (&["id = ?", REFUND_ID_STARTS, "order_id = ?"], &[REFUND_OF_PAYER], &[REFUND_IN_TRANSACTION])
        }
        Searchable::Transfers if text.parse::<TransferId>().is_ok() => (&["id = ?"], &[], &[]),
        Searchable::Transfers => (&[], &["from_address = ?", "to_address = ?"], &["tx_hash = ?"]),
        Searchable::Wallets => (&[], &["address = ?"], &[]),
    };
    // A wrong checksum is no reason to find nothing.
    let lower = text.to_lowercase();
    let most_addresses = if kind == Searchable::Wallets { 100 } else { 1 };
    let addresses = lower.split(',').take(most_addresses).filter_map(|part| part.trim().parse::<Address>().ok());

    let mut probes = Vec::new();
    let mut add = |conditions: &[&'static str], value: &dyn ToString| {
        probes.extend(conditions.iter().map(|&condition| (condition, value.to_string())));
    };
    add(by_id, text);
    addresses.for_each(|address| add(by_address, &address));
    lower.parse::<Hash>().iter().for_each(|hash| add(by_hash, hash));
    amount(text).filter(|_| kind != Searchable::Wallets).iter().for_each(|amount| add(&["amount = ?"], amount));
    probes
}

/// An amount as people copy it: `$1,250.00`, `19.99 USDC`, or `19,99`.
fn amount(text: &str) -> Option<Amount> {
    let number = text.split_whitespace().next()?.trim_start_matches(['$', '€']);
    let whole = number.split('.').next()?;
    let is_grouped = !whole.starts_with('0') && whole.split(',').skip(1).all(|group| group.len() == 3);
    number.replace(',', if is_grouped { "" } else { "." }).parse().ok()
}

fn select(prefix: &str, kind: Searchable, (condition, value): &Probe, before: i64, limit: i64) -> Query {
    let mut select = query(format!("{prefix}SELECT seq FROM {kind} WHERE "));
    for (index, piece) in condition.split('?').enumerate() {
        if index > 0 {
            select.push_bind(value.clone());
        }
        select.push(piece);
    }
    select.push(" AND seq < ").push_bind(before).push(" ORDER BY seq DESC LIMIT ").push_bind(limit);
    select
}

impl Reader {
    /// Orders and refunds come as pairs of record and book.
    pub async fn search<T: DeserializeOwned>(
        &mut self,
        kind: Searchable,
        sought: &Sought,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Page<T>> {
        let mut found = BTreeSet::<i64>::new();
        for probe in probes(kind, sought) {
            let select = select("", kind, &probe, before.unwrap_or(i64::MAX), i64::try_from(limit)? + 1);
            found.extend(select.fetch_all::<i64>(&mut self.0).await?);
        }
        let page: Vec<i64> = found.iter().rev().take(limit).copied().collect();
        let has_book = matches!(kind, Searchable::Orders | Searchable::Refunds);
        let value = if has_book { "'[' || record || ',' || book || ']'" } else { "record" };
        let next = page.last().copied().filter(|_| found.len() > limit);
        let mut select = query(format!("SELECT {value} FROM {kind} WHERE seq")).among(page);
        select.push(" ORDER BY seq DESC");
        Ok(Page { rows: select.records(&mut self.0).await?, next })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::store::Writer;

    async fn plan(explain: Query, writer: &mut Writer) -> Vec<String> {
        let mut db = writer.connection().await.unwrap();
        let steps: Vec<(i64, i64, i64, String)> = explain.fetch_all(&mut *db).await.unwrap();
        steps.into_iter().map(|(.., detail)| detail).collect()
    }

    #[test]
    fn an_amount_is_read_as_people_write_it() {
        for (text, plain) in [("$1,250.00", "1250"), ("19.990 USDC", "19.99"), ("19,99", "19.99"), ("0,125", "0.125")] {
            assert_eq!(amount(text).unwrap().to_string(), plain);
        }
        assert_eq!(amount("order-12"), None);
    }

    #[tokio::test]
    async fn a_list_with_two_filters_does_not_walk_all_that_the_shop_was_paid() {
        let mut writer = Writer::in_memory(&Config::parse("", []).unwrap()).await.unwrap();
        for (list, index) in [
            ("orders WHERE payee = '' AND status = ''", "orders_by_status"),
            ("orders WHERE payee = '' AND status = '' AND payer = ''", "orders_by_payer"),
            ("transfers WHERE to_address = '' AND from_address = ''", "transfers_by_sender"),
        ] {
            let sql = format!("EXPLAIN QUERY PLAN SELECT record FROM {list} AND seq > 0 ORDER BY seq");
            assert!(plan(query(sql), &mut writer).await[0].contains(index), "{list}");
        }
    }

    #[tokio::test]
    async fn no_search_walks_a_table() {
        let mut writer = Writer::in_memory(&Config::parse("", []).unwrap()).await.unwrap();
        let texts =
            ["19.99".to_owned(), Address([1; 20]).to_string(), Hash([1; 32]).to_string(), TransferId::MIN.to_string()];
        for &kind in Searchable::ALL {
            let status = (kind != Searchable::Transfers).then(|| Sought::Status("paid".to_owned()));
            for probe in texts.clone().map(Sought::Text).iter().chain(&status).flat_map(|sought| probes(kind, sought)) {
                let plan = plan(select("EXPLAIN QUERY PLAN ", kind, &probe, i64::MAX, 10), &mut writer).await;
                let walks = |step: &String| {
                    (step.starts_with("SCAN") && step != "SCAN near")
                        || step.ends_with("(seq<?)")
                        || step.ends_with("(rowid<?)")
                };
                assert!(!plan.iter().any(walks), "{kind} {}: {plan:?}", probe.0);
            }
        }
    }
}
