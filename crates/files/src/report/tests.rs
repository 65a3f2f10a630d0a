use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use settlewatch_core::domain::{Alert, AlertKind, Asset, OrderView, RefundView, Severity, Subject};
use settlewatch_core::matching::Policy;

use super::*;

const SHOP: &str = "0x5409000000000000000000000000000000000002";
const NOON: &str = "2026-11-10T12:00:00Z";

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn order(id: &str, side: &str, status: &str, amount: &str, paid: &str) -> OrderView {
    let fields = json!({
        "id": id, "side": side, "payee": SHOP, "amount": amount, "created_at": NOON, "status": status, "paid": paid,
        "refunded": "0", "undeclared_loss": "0", "history": "scanned", "awaits_decision": false, "matches": [], "undeclared_refunds": [],
    });
    OrderView { order: parse(&fields), book: parse(&fields) }
}

fn sample() -> Report {
    let refund = json!({
        "id": "=r1", "order_id": "big", "amount": "250", "approved_at": NOON, "status": "stranded", "asset": "USDC",
        "received": "0", "loss": "250", "due_at": "2026-11-13T12:00:00Z",
        "history": "scanned", "awaits_decision": false, "matches": [],
    });
    let message = "The refund went to a wallet that its owner had left by then. Ask the owner to move it, or send the \
                   refund again to the new wallet.";
    let alert = Alert {
        order_id: Some("big".into()),
        refund_id: Some("=r1".into()),
        amount: "250".parse().ok(),
        asset: Some(Asset::Usdc),
        ..Alert::new(&Subject::Refund("=r1".into()), AlertKind::RefundStaleWallet, Severity::Critical, message.into())
    };
    Report {
        as_of: NOON.parse().unwrap(),
        notes: vec!["A note.".into()],
        orders: vec![
            order("big", "sale", "paid", "1250", "1250"),
            order("\x1b[2J", "sale", "expired", "0.004", "0"),
            order("void", "sale", "cancelled", "9", "0"),
            order("注文", "purchase", "pending", "5", "0"),
        ],
        refunds: vec![RefundView { refund: parse(&refund), book: parse(&refund) }],
        alerts: vec![alert],
    }
}

fn printed(report: &Report, format: Format) -> String {
    printed_with(report, format, Policy::default().wallets.dormant_after)
}

fn printed_with(report: &Report, format: Format, dormant_after: Duration) -> String {
    let mut out = Vec::new();
    write(report, &CustomerSettings { directory: Default::default(), dormant_after }, format, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_table_puts_totals_and_trouble_first() {
    let expected = r"Books as of 2026-11-10 12:00 UTC
  Note: A note.

TOTALS
                                  USDC sales  USDC purchases
  Ordered                          1,250.004            5.00
  Paid                             1,250.00             0.00
  Refunds approved                   250.00             0.00
  Refunds received                     0.00             0.00
  Refunds still owed                 250.00             0.00
    of which also in Lost, below     250.00             0.00
  Lost (stranded or misdirected)     250.00             0.00

  Orders:  4 (1 cancelled, 1 paid, 1 expired, 1 pending)
  Refunds: 1 (1 stranded)
  Alerts:  1 (1 critical)

NEEDS ACTION
  CRITICAL  250.00  USDC  refund_stale_wallet  refund =r1 of order big
      The refund went to a wallet that its owner had left by then. Ask the owner to move it, or send
      the refund again to the new wallet.

REFUNDS
  Refund  Order  Status    Approved    Due         Asset  Amount  Received    Owed    Lost
  =r1     big    stranded  2026-11-10  2026-11-13  USDC   250.00      0.00  250.00  250.00

ORDERS
  Order      Side      Status     Created     Asset     Amount      Paid  Refunded
  \u{1b}[2J  sale      expired    2026-11-10  USDC       0.004      0.00      0.00
  注文       purchase  pending    2026-11-10  USDC       5.00       0.00      0.00
  big        sale      paid       2026-11-10  USDC   1,250.00   1,250.00      0.00
  void       sale      cancelled  2026-11-10  USDC       9.00       0.00      0.00
";
    assert_eq!(printed(&sample(), Format::Table), expected);
}

#[test]
fn a_loss_that_was_sent_again_is_no_longer_owed() {
    let mut report = sample();
    report.refunds[0].book.received = "200".parse().unwrap();
    assert!(printed(&report, Format::Table).contains("of which also in Lost, below      50.00"));
    report.refunds[0].book.received = "250".parse().unwrap();
    assert!(!printed(&report, Format::Table).contains("of which"));
}

#[test]
fn a_long_list_is_cut_after_its_unfinished_records() {
    let mut report = sample();
    report.orders = vec![order("done", "sale", "paid", "2", "2"); 1_100];
    report.orders.push(order("last", "sale", "underpaid", "1", "0.5"));
    let table = printed(&report, Format::Table);
    let orders: Vec<_> = table.split("ORDERS\n").nth(1).unwrap().lines().collect();
    assert!(orders[1].starts_with("  last "));
    assert_eq!(orders[31..], ["  ... and 1,071 more; --format csv and --format json list them all"]);
}

#[test]
fn empty_books_say_so() {
    let report = Report { notes: vec![], orders: vec![], refunds: vec![], alerts: vec![], ..sample() };
    let text = printed(&report, Format::Table);
    let (_, ending) = text.split_once("  Alerts:  none\n\nNEEDS ACTION\n").unwrap();
    assert_eq!(
        ending.replace("\n  ", " "),
        "  No transfer was matched to any order. Check that the files cover the same addresses and dates. With no \
         orders, use --adopt sales, and have --watch name the address that is paid.\n"
    );
}

#[test]
fn the_sheet_is_flat_exact_and_defused() {
    let text = printed(&sample(), Format::Csv);
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let column = |name: &str| rows.iter().map(|row| &*row[name]).collect::<Vec<_>>();
    assert_eq!(column("type"), ["alert", "refund", "order", "order", "order", "order"]);
    assert_eq!(column("refund_id"), ["'=r1", "'=r1", "", "", "", ""]);
    assert_eq!(column("amount"), ["250", "250", "1250", "0.004", "9", "5"]);
    assert_eq!((column("owed")[1], column("id")[3], column("as_of")[5]), ("250", "\\u{1b}[2J", NOON));
}

#[test]
fn json_keeps_text_as_it_was() {
    let report: Value = serde_json::from_str(&printed(&sample(), Format::Json)).unwrap();
    assert_eq!([&report["orders"][1]["id"], &report["refunds"][0]["loss"]], ["\x1b[2J", "250"]);
}

#[test]
fn a_customer_is_quiet_after_the_time_that_the_settings_give() {
    let mut report = sample();
    report.orders[0].book.matches = vec![parse(&json!({
        "transfer_id": format!("tr_{}", "0".repeat(32)), "tx_hash": format!("0x{}", "1".repeat(64)),
        "timestamp": "2026-11-01T12:00:00Z", "from": format!("0x{}", "2".repeat(40)), "to": SHOP,
        "asset": "USDC", "amount": "1250", "rule": "exact", "final": true,
    }))];
    let after_days = |days: u64| printed_with(&report, Format::Table, Duration::from_secs(days * 86_400));
    assert!(after_days(7).contains("Have not paid since 2026-11-03 12:00 UTC"), "{}", after_days(7));
    assert!(!after_days(14).contains("Have not paid"));
}
