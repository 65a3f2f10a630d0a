//! Records by id, address, hash, amount or status, newest first.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{Address, Amount, Hash, TransferId};
use settlewatch_core::named_enum;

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
/// Is answered in two steps, the first of which finds the payer's newest orders.
const REFUND_OF_PAYER: &str = "its order's payer";
const NEWEST_ORDERS_OF_PAYER: i64 = 5_000;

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

impl Reader {
    async fn select(&mut self, kind: Searchable, probe: &Probe, before: i64, limit: i64) -> Result<Query> {
        if probe.0 != REFUND_OF_PAYER {
            return self.select_directly(kind, probe, before, limit).await;
        }
        let of_payer = ("payer = ?", probe.1.clone());
        let orders = self.select_directly(Searchable::Orders, &of_payer, i64::MAX, NEWEST_ORDERS_OF_PAYER).await?;
        let mut select = query("SELECT seq FROM refunds WHERE order_id IN (SELECT id FROM orders WHERE seq");
        select.push_among(orders.fetch_all::<i64>(&mut self.0).await?);
        select.push(") AND seq < ").push_bind(before).push(" ORDER BY seq DESC LIMIT ").push_bind(limit);
        Ok(select)
    }

    async fn select_directly(&mut self, kind: Searchable, probe: &Probe, before: i64, limit: i64) -> Result<Query> {
        let (condition, value) = probe;
        let mut select = query(format!("SELECT seq FROM {kind} WHERE "));
        for (index, piece) in condition.split('?').enumerate() {
            if index > 0 {
                select.push_bind(value);
            }
            select.push(piece);
        }
        let mut order = "seq DESC".to_owned();
        if let Some(stretches) = self.stretches(kind.name(), condition.trim_end_matches(" = ?")).await? {
            stretches.push_condition(select.push(" AND "), 0, before);
            order = stretches.order("DESC");
        }
        select.push(" AND seq < ").push_bind(before).push(format_args!(" ORDER BY {order} LIMIT ")).push_bind(limit);
        Ok(select)
    }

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
            let select = self.select(kind, &probe, before.unwrap_or(i64::MAX), i64::try_from(limit)? + 1).await?;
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
    use settlewatch_core::testing::address;
    use settlewatch_testkit::Scratch;

    use super::*;
    use crate::store::{Filter, Listing, Store};
    use crate::testing::TestDatabase;

    /// Orders, refunds, transfers and events in several stretches. Ann has one in a thousand, and the shop all.
    async fn busy_shop(database: &Scratch) -> Reader {
        let mut reader = Store::open(&database.config("")).await.unwrap().autocommit_reader().await.unwrap();
        let numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4000)";
        let (ann, shop) = (address("ann"), address("shop"));
        let (payer, amount) =
            (format!("CASE n % 1000 WHEN 0 THEN '{ann}' ELSE 'p' || n END"), "CAST(n % 1000 AS TEXT)");
        let status = "CASE n % 100 WHEN 0 THEN 'underpaid' ELSE 'paid' END";
        for (table, columns, values) in [
            (
                "orders",
                "id, status, payer, payee, amount, created_ms, origin, book",
                format!("'o' || n, {status}, {payer}, '{shop}', {amount}, 0, '', '0'"),
            ),
            (
                "refunds",
                "id, status, order_id, amount, approved_ms, book",
                format!("'r' || n, {status}, 'o' || n, {amount}, 0, '0'"),
            ),
            (
                "transfers",
                "id, tx_hash, from_address, to_address, amount, time_ms, block",
                format!("'t' || n, 'h' || n, {payer}, '{shop}', {amount}, 0, 0"),
            ),
            ("events", "subject", payer.clone()),
        ] {
            let rows = format!("SELECT n * 50, CAST(n AS TEXT), {values} FROM numbers");
            reader.0.script(format!("{numbers} INSERT INTO {table} (seq, record, {columns}) {rows}")).await.unwrap();
        }
        if database.is_postgres() {
            reader.0.script("ANALYZE orders, refunds, transfers, events").await.unwrap();
        }
        reader
    }

    #[test]
    fn an_amount_is_read_as_people_write_it() {
        for (text, plain) in [("$1,250.00", "1250"), ("19.990 USDC", "19.99"), ("19,99", "19.99"), ("0,125", "0.125")] {
            assert_eq!(amount(text).unwrap().to_string(), plain);
        }
        assert_eq!(amount("order-12"), None);
    }

    #[tokio::test]
    async fn lists_and_searches_page_across_stretches() {
        let database = Scratch::new();
        let mut reader = busy_shop(&database).await;
        let of_ann = [Filter::on(&["subject"], Some(address("ann")))];
        let first = reader.page::<i64>(Listing::Events, &of_ann, 0, 3).await.unwrap();
        let second = reader.page::<i64>(Listing::Events, &of_ann, first.next.unwrap(), 3).await.unwrap();
        assert_eq!((first.rows, second.rows, second.next), (vec![1_000, 2_000, 3_000], vec![4_000], None));

        let ann = address("ann").to_string();
        for (kind, text) in [(Searchable::Orders, &*ann), (Searchable::Refunds, &ann), (Searchable::Orders, "0")] {
            let sought = Sought::Text(text.to_owned());
            let first = reader.search::<(i64, i64)>(kind, &sought, None, 3).await.unwrap();
            let second = reader.search::<(i64, i64)>(kind, &sought, first.next, 3).await.unwrap();
            let found = Vec::from_iter(first.rows.iter().chain(&second.rows).map(|(record, _)| *record));
            assert_eq!((found, second.next), (vec![4_000, 3_000, 2_000, 1_000], None), "{kind} {text}");
        }
    }

    #[tokio::test]
    async fn a_list_with_two_filters_does_not_walk_all_that_the_shop_was_paid() {
        let database = Scratch::new();
        let mut reader = busy_shop(&database).await;
        let (ann, shop) = (Some(address("ann")), Some(address("shop")));
        let (to_shop, status) = (|| Filter::on(&["payee"], shop), |status| Filter::on(&["status"], Some(status)));
        for (listing, filters, index) in [
            (Listing::Orders, vec![to_shop(), status("underpaid")], "orders_by_status"),
            (Listing::Orders, vec![to_shop(), status("paid"), Filter::on(&["payer"], ann)], "orders_by_payer"),
            (Listing::Events, vec![Filter::on(&["subject"], ann)], "events_by_subject"),
            (
                Listing::Transfers,
                vec![Filter::on(&["to_address"], shop), Filter::on(&["from_address"], ann)],
                "transfers_by_sender",
            ),
        ] {
            let select = reader.select_page(listing, &filters, 0, 0, 10).await.unwrap();
            let plan = select.plan(&mut reader.0).await.join("\n");
            assert!(plan.contains(index), "{index}: {plan}");
        }
    }

    #[tokio::test]
    async fn no_search_walks_a_table() {
        let database = Scratch::file();
        let mut reader = busy_shop(&database).await;
        let texts =
            ["19.99".to_owned(), Address([1; 20]).to_string(), Hash([1; 32]).to_string(), TransferId::MIN.to_string()];
        for &kind in Searchable::ALL {
            let status = (kind != Searchable::Transfers).then(|| Sought::Status("paid".to_owned()));
            for probe in texts.clone().map(Sought::Text).iter().chain(&status).flat_map(|sought| probes(kind, sought)) {
                let plan = reader.select(kind, &probe, i64::MAX, 10).await.unwrap().plan(&mut reader.0).await;
                let is_small = |step: &str| step == "SCAN near" || step.starts_with("SCAN json_each");
                let walks =
                    |step: &String| (step.starts_with("SCAN") && !is_small(step)) || step.ends_with("(rowid<?)");
                assert!(!plan.iter().any(walks), "{kind} {}: {plan:?}", probe.0);
            }
        }
    }
}
