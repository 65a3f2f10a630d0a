//! Records by id, address, hash, amount or status, newest first.

use std::collections::BTreeSet;

use anyhow::Result;
use settlewatch_core::domain::{Address, Amount, Hash, TransferId};
use settlewatch_core::matching::reach::{Role, Topic};
use settlewatch_core::named_enum;

use crate::store::format::spelled;
use crate::store::partitions::Walk;
use crate::store::sql::{Query, Value, query};
use crate::store::{Listed, Page, Reader};

named_enum! {
    Searchable { Orders = "orders", Refunds = "refunds", Transfers = "transfers", Wallets = "wallets" }
}

pub enum Sought {
    All,
    Status(String),
    /// An id or its start, a hash, an amount, part of a label or of metadata, or addresses with commas between them.
    Text(String),
}

/// A condition, and the value of each `?` in it.
type Probe = (&'static str, Value);

/// Is answered by one of the next three for each spelling, after a count of the ids that start so.
const ID_STARTS: &str = "its id's start";
// The planner would rather walk `seq` than sort, which is slow for a rare value; `IN` leaves it no choice.
const RARE_ORDER_ID: &str = "seq IN (SELECT seq FROM orders WHERE id >= ? AND id < ? || '\u{10FFFF}')";
const RARE_REFUND_ID: &str = "seq IN (SELECT seq FROM refunds WHERE id >= ? AND id < ? || '\u{10FFFF}')";
/// It walks the table, which soon fills a page.
const COMMON_ID: &str = r"lower(id) LIKE ? ESCAPE '\'";
const MOST_FOR_A_RARE_ID: i64 = 2_000;
const MOST_SPELLINGS: usize = 8;
/// The first condition of each is that of an index, so they read only the rows that have such a field.
const REFUND_TO: &str = r#"details LIKE '%"refund_to":%' AND lower(details) LIKE ? ESCAPE '\'"#;
const METADATA: &str = r#"details LIKE '%"metadata":%' AND lower(details) LIKE ? ESCAPE '\'"#;
const LABEL: &str = r"lower(record) LIKE ? ESCAPE '\'";
/// A record whose claim has found nothing stands under the claim's topic.
const ORDER_CLAIMS: &str = "seq IN (SELECT fact / 4 FROM links WHERE topic = ? AND fact % 4 = 0)";
const REFUND_CLAIMS: &str = "seq IN (SELECT fact / 4 FROM links WHERE topic = ? AND fact % 4 = 1)";
const IN_TRANSACTION: &str = "substr(tx_hash, 1, 7) = substr(?, 1, 7) AND tx_hash = ?";
const ORDER_IN_TRANSACTION: &str = "seq IN (SELECT owner FROM allocations WHERE transfer_seq IN (SELECT seq FROM transfers WHERE substr(tx_hash, 1, 7) = substr(?, 1, 7) AND tx_hash = ?))";
const REFUND_IN_TRANSACTION: &str = "seq IN (SELECT -owner FROM allocations WHERE transfer_seq IN (SELECT seq FROM transfers WHERE substr(tx_hash, 1, 7) = substr(?, 1, 7) AND tx_hash = ?))";
/// Is answered in two steps, the first of which finds the payer's newest orders.
const REFUND_OF_PAYER: &str = "its order's payer";
const NEWEST_ORDERS_OF_PAYER: i64 = 5_000;

fn probes(kind: Searchable, sought: &Sought) -> Vec<Probe> {
    let text = match sought {
        Sought::All => return vec![("TRUE", Value::Text(None))],
        Sought::Status(status) => return vec![("status = ?", status.into())],
        Sought::Text(text) => text,
    };
    let (by_id, by_address, by_hash): (&[_], &[_], &[_]) = match kind {
        Searchable::Orders => (&[ID_STARTS], &["payer = ?", "payee = ?"], &[ORDER_IN_TRANSACTION]),
        Searchable::Refunds => (&[ID_STARTS, "order_id = ?"], &[REFUND_OF_PAYER], &[REFUND_IN_TRANSACTION]),
        Searchable::Transfers if text.parse::<TransferId>().is_ok() => (&["id = ?"], &[], &[]),
        Searchable::Transfers => (&[], &["from_address = ?", "to_address = ?"], &[IN_TRANSACTION]),
        Searchable::Wallets => (&[], &["address = ?"], &[]),
    };
    let by_claim: &[_] = match kind {
        Searchable::Orders => &[ORDER_CLAIMS],
        Searchable::Refunds => &[REFUND_CLAIMS],
        _ => &[],
    };
    // A wrong checksum is no reason to find nothing.
    let lower = text.to_lowercase();
    let most_addresses = if kind == Searchable::Wallets { 100 } else { 1 };
    let addresses =
        Vec::from_iter(lower.split(',').take(most_addresses).filter_map(|part| part.trim().parse::<Address>().ok()));

    let mut probes = Vec::new();
    let mut add = |conditions: &[&'static str], value: Value| {
        probes.extend(conditions.iter().map(|&condition| (condition, value.clone())));
    };
    add(by_id, spelled(kind.name(), "id", text));
    for &address in &addresses {
        add(by_address, if kind == Searchable::Wallets { address.to_string().into() } else { address.into() });
        if kind == Searchable::Orders {
            add(&[REFUND_TO], format!(r#"%"refund_to":"{}"%"#, literal(&address.to_string())).into());
        }
    }
    if let Ok(hash) = lower.parse::<Hash>() {
        add(by_hash, hash.into());
        add(by_claim, Topic::Claim(hash).key(Role::Member).0.into());
    }
    let in_json = serde_json::to_string(text).unwrap_or_default();
    let in_json = literal(&in_json[1..in_json.len() - 1]);
    match kind {
        _ if !addresses.is_empty() => {}
        Searchable::Orders | Searchable::Refunds => add(&[METADATA], format!(r#"%"metadata":%{in_json}%"#).into()),
        Searchable::Wallets => add(&[LABEL], format!(r#"%"label":"%{in_json}%","status":%"#).into()),
        Searchable::Transfers => {}
    }
    amount(text)
        .filter(|_| kind != Searchable::Wallets)
        .into_iter()
        .for_each(|amount| add(&["amount = ?"], amount.into()));
    probes
}

/// The text as a `LIKE` pattern that matches only itself. Both databases fold only the case of ASCII letters here.
fn literal(text: &str) -> String {
    text.to_ascii_lowercase().replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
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

    async fn count_ids(&mut self, kind: Searchable, start: &str, most: i64) -> Result<i64> {
        let count = format!("SELECT COUNT(*) FROM (SELECT 1 FROM {kind} WHERE id >= $1 AND id < $2 LIMIT $3) AS ids");
        query(count).bind(start).bind(format!("{start}{}", char::MAX)).bind(most).fetch_one(&mut self.0).await
    }

    /// The ways in which stored ids write this start in capital and small letters. The index knows only one case, so it
    /// is followed a letter at a time.
    async fn spellings(&mut self, kind: Searchable, start: &str) -> Result<BTreeSet<String>> {
        let mut found = vec![String::new()];
        for mark in start.chars() {
            let cases = BTreeSet::from([mark.to_ascii_lowercase(), mark.to_ascii_uppercase()]);
            for so_far in std::mem::take(&mut found).into_iter().take(MOST_SPELLINGS) {
                for longer in cases.iter().map(|mark| format!("{so_far}{mark}")) {
                    if cases.len() == 1 || self.count_ids(kind, &longer, 1).await? > 0 {
                        found.push(longer);
                    }
                }
            }
        }
        Ok(found.into_iter().chain([start.to_owned()]).collect())
    }

    /// The probes that the database can answer in place of this one.
    async fn plain_probes(&mut self, kind: Searchable, probe: Probe) -> Result<Vec<Probe>> {
        let (ID_STARTS, Value::Text(Some(start))) = &probe else { return Ok(vec![probe]) };
        let mut probes = Vec::new();
        for start in self.spellings(kind, start).await? {
            probes.push(match kind {
                _ if self.count_ids(kind, &start, MOST_FOR_A_RARE_ID).await? == MOST_FOR_A_RARE_ID => {
                    (COMMON_ID, (literal(&start) + "%").into())
                }
                Searchable::Orders => (RARE_ORDER_ID, start.into()),
                _ => (RARE_REFUND_ID, start.into()),
            });
        }
        Ok(probes)
    }

    async fn select_directly(&mut self, kind: Searchable, probe: &Probe, before: i64, limit: i64) -> Result<Query> {
        let (condition, value) = probe;
        let mut select = query(format!("SELECT seq FROM {kind} WHERE "));
        for (index, text) in condition.split('?').enumerate() {
            if index > 0 {
                select.push_bind(value.clone());
            }
            select.push(text);
        }
        let column = condition.strip_suffix(" = ?");
        Walk { table: kind.name(), column, start: before, is_newest_first: true, limit }
            .complete(&mut self.0, select)
            .await
    }

    /// Orders and refunds come as pairs of record and book.
    pub async fn search<T: Listed>(
        &mut self,
        kind: Searchable,
        sought: &Sought,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Page<T>> {
        let mut found = BTreeSet::<i64>::new();
        for probe in probes(kind, sought) {
            for probe in self.plain_probes(kind, probe).await? {
                let select = self.select(kind, &probe, before.unwrap_or(i64::MAX), i64::try_from(limit)? + 1).await?;
                found.extend(select.fetch_all::<i64>(&mut self.0).await?);
            }
        }
        let page: Vec<i64> = found.iter().rev().take(limit).copied().collect();
        let next = page.last().copied().filter(|_| found.len() > limit);
        let mut rows = T::load(&mut self.0, query(format!("SELECT * FROM {kind} WHERE seq")).among(page)).await?;
        rows.sort_by_key(|(seq, _)| -seq);
        Ok(Page { rows: rows.into_iter().map(|(_, row)| row).collect(), next })
    }
}

#[cfg(test)]
mod tests {
    use settlewatch_core::domain::{Order, OrderBook, Refund, RefundBook};
    use settlewatch_core::testing::{address, hash, order, refund, transfer};
    use settlewatch_testkit::Scratch;

    use super::*;
    use crate::store::{Booked, Event, Filter, Listing, Store, Stored, Writes};
    use crate::testing::TestDatabase;

    /// Orders, refunds, transfers and events in several partitions. Ann has one in a thousand, and the shop all.
    async fn busy_shop(database: &Scratch) -> Reader {
        let mut reader = Store::open(&database.config("")).await.unwrap().autocommit_reader().await.unwrap();
        let mut writes = Writes::default();
        for n in 1..=4_000 {
            let (payer, amount) = (if n % 1_000 == 0 { "ann".to_owned() } else { n.to_string() }, n % 1_000);
            let book = Order::usual_book(if n % 100 == 0 { "underpaid" } else { "paid" }, &[]).unwrap();
            let record = order(n, &payer, "shop", amount, 0);
            writes.book_order(n * 50, &Stored { record, first_record: None, book: None }, &book, None);
            let (record, book) = (refund(n, n, amount, 0), Refund::usual_book("pending", &[]).unwrap());
            writes.refund(n * 50, &Stored { record, first_record: None, book: None }, &book);
            writes.transfer_row(n * 50, &transfer(&payer, "shop", amount, n));
            writes.event("wallet.recorded", address(&payer), &n);
        }
        writes.flush(&mut reader.0).await.unwrap();
        if database.is_postgres() {
            reader.0.script("ANALYZE orders, refunds, transfers, events").await.unwrap();
        }
        reader
    }

    /// The ids on the first two pages of three, which must be all.
    async fn two_pages<T: Listed>(
        reader: &mut Reader,
        kind: Searchable,
        text: &str,
        id: fn(&T) -> &str,
    ) -> Vec<String> {
        let sought = Sought::Text(text.to_owned());
        let first = reader.search(kind, &sought, None, 3).await.unwrap();
        let second = reader.search(kind, &sought, first.next, 3).await.unwrap();
        assert_eq!(second.next, None);
        first.rows.iter().chain(&second.rows).map(|row| id(row).to_owned()).collect()
    }

    #[test]
    fn an_amount_is_read_as_people_write_it() {
        for (text, plain) in [("$1,250.00", "1250"), ("19.990 USDC", "19.99"), ("19,99", "19.99"), ("0,125", "0.125")] {
            assert_eq!(amount(text).unwrap().to_string(), plain);
        }
        assert_eq!(amount("order-12"), None);
    }

    #[tokio::test]
    async fn lists_and_searches_page_across_partitions() {
        let database = Scratch::new();
        let mut reader = busy_shop(&database).await;
        let of_ann = [Filter::on(&["subject"], Some(address("ann")))];
        let first = reader.page::<Event>(Listing::Events, &of_ann, 0, 3).await.unwrap();
        let second = reader.page::<Event>(Listing::Events, &of_ann, first.next.unwrap(), 3).await.unwrap();
        let found = Vec::from_iter(first.rows.iter().chain(&second.rows).map(|event| event.data.get()));
        assert_eq!((found, second.next), (vec!["1000", "2000", "3000", "4000"], None));

        let (ann, newest_first) = (address("ann").to_string(), ["4000", "3000", "2000", "1000"]);
        for text in [&*ann, "0"] {
            let found = two_pages::<(Order, OrderBook)>(&mut reader, Searchable::Orders, text, |row| &row.0.id).await;
            assert_eq!(found, newest_first, "{text}");
        }
        let found = two_pages::<(Refund, RefundBook)>(&mut reader, Searchable::Refunds, &ann, |row| &row.0.id).await;
        assert_eq!(found, newest_first);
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
            (Listing::Events, vec![Filter::on(&["subject"], Some(7))], "events_by_owner"),
            (
                Listing::Transfers,
                vec![Filter::on(&["to_address"], shop), Filter::on(&["tx_hash"], Some(hash(7)))],
                "transfers_by_tx",
            ),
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
                // Wallets on record are few.
                if probe.0 == LABEL {
                    continue;
                }
                for probe in reader.plain_probes(kind, probe).await.unwrap() {
                    let plan = reader.select(kind, &probe, i64::MAX, 10).await.unwrap().plan(&mut reader.0).await;
                    let is_small = |step: &str| step.starts_with("SCAN json_each");
                    let walks =
                        |step: &String| (step.starts_with("SCAN") && !is_small(step)) || step.ends_with("(rowid<?)");
                    assert!(!plan.iter().any(walks), "{kind} {}: {plan:?}", probe.0);
                }
            }
        }
    }
}
