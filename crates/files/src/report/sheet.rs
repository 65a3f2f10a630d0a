//! The report for a spreadsheet: one flat table, with a row for each alert, refund and order.

use std::fmt::Display;
use std::io::{self, Write};

use settlewatch_core::domain::{Alert, Match, OrderView, RefundView, Report};

use super::text::defused;

const COLUMNS: &[&str] = &[
    "type",
    "id",
    "order_id",
    "refund_id",
    "status",
    "severity",
    "kind",
    "side",
    "asset",
    "amount",
    "paid",
    "refunded",
    "received",
    "owed",
    "loss",
    "date",
    "from",
    "to",
    "tx_hashes",
    "rules",
    "message",
    "as_of",
];

/// Keeps a cell far below the 32,767 characters at which spreadsheets break it.
const MAX_HASHES: usize = 100;

type Row = Vec<(&'static str, String)>;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut sheet = csv::Writer::from_writer(out);
    sheet.write_record(COLUMNS).map_err(csv_io_error)?;
    let as_of = report.as_of.to_string();
    let alerts = report.alerts.iter().map(alert_row);
    for mut row in alerts.chain(report.refunds.iter().map(refund_row)).chain(report.orders.iter().map(order_row)) {
        row.push(("as_of", as_of.clone()));
        let cell = |column| row.iter().find(|(name, _)| name == column).map_or("", |(_, value)| value);
        sheet.write_record(COLUMNS.iter().map(cell)).map_err(csv_io_error)?;
    }
    sheet.flush()
}

/// Unlike the csv crate's own conversion, keeps the error's kind, by which a caller knows a closed pipe.
pub fn csv_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn alert_row(alert: &Alert) -> Row {
    vec![
        ("type", "alert".into()),
        ("id", alert.id.clone()),
        ("order_id", optional(alert.order_id.as_deref().map(defused))),
        ("refund_id", optional(alert.refund_id.as_deref().map(defused))),
        ("severity", alert.severity.to_string()),
        ("kind", alert.kind.to_string()),
        ("asset", optional(alert.asset)),
        ("amount", optional(alert.amount)),
        ("tx_hashes", optional(alert.tx_hash)),
        ("message", defused(&alert.message)),
    ]
}

fn refund_row(RefundView { refund, book }: &RefundView) -> Row {
    vec![
        ("type", "refund".into()),
        ("id", defused(&refund.id)),
        ("order_id", defused(&refund.order_id)),
        ("refund_id", defused(&refund.id)),
        ("status", book.status.to_string()),
        ("asset", book.asset.to_string()),
        ("amount", refund.amount.to_string()),
        ("received", book.received.to_string()),
        ("owed", book.outstanding(refund.amount).to_string()),
        ("loss", book.loss.to_string()),
        ("date", refund.dated_at().to_string()),
        ("from", optional(book.matches.first().map(|first| first.from).or(refund.sender))),
        ("to", optional(book.owed_to)),
        ("tx_hashes", hashes(&book.matches)),
        ("rules", rules(&book.matches)),
        ("message", optional(refund.reason.as_deref().map(defused))),
    ]
}

fn order_row(OrderView { order, book }: &OrderView) -> Row {
    vec![
        ("type", "order".into()),
        ("id", defused(&order.id)),
        ("order_id", defused(&order.id)),
        ("status", book.status.to_string()),
        ("side", order.side.to_string()),
        ("asset", order.asset.to_string()),
        ("amount", order.amount.to_string()),
        ("paid", book.paid.to_string()),
        ("refunded", book.refunded.to_string()),
        ("loss", book.undeclared_loss.to_string()),
        ("date", order.created_at.to_string()),
        ("from", optional(order.payer.or(book.matches.first().map(|first| first.from)))),
        ("to", order.payee.to_string()),
        ("tx_hashes", hashes(&book.matches)),
        ("rules", rules(&book.matches)),
    ]
}

fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn hashes(matches: &[Match]) -> String {
    let mut hashes: Vec<_> = matches.iter().take(MAX_HASHES).map(|found| found.tx_hash.to_string()).collect();
    if matches.len() > MAX_HASHES {
        hashes.push(format!("and {} more", matches.len() - MAX_HASHES));
    }
    hashes.join(" ")
}

fn rules(matches: &[Match]) -> String {
    let mut rules: Vec<_> = matches.iter().map(|found| found.rule.name()).collect();
    rules.sort_unstable();
    rules.dedup();
    rules.join(" ")
}
