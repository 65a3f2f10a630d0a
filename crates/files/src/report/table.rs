//! The report for an accountant: totals, then what needs action first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use settlewatch_core::domain::{
    Alert, Amount, Asset, OrderStatus, OrderView, RefundStatus, RefundView, Report, Side, Timestamp, money,
};

use super::customers::{self, Customer, CustomerSettings};
use super::grid::{self, Cell};
use super::text::wrapped;
use super::totals::{self, Totals};

const PAGE_COLUMNS: usize = 100;
const MAX_ALERTS: usize = 50;
const MAX_RECORDS: usize = 30;
const MAX_CUSTOMERS: usize = 10;

pub(super) fn write(report: &Report, settings: &CustomerSettings, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Books as of {}", report.as_of.minute())?;
    for note in &report.notes {
        paragraph("  Note: ", note, out)?;
    }
    let totals = totals::by_asset_and_side(report);
    write_totals(report, &totals, out)?;
    write_alerts(report, out)?;
    write_duplicates(&report.orders, out)?;
    let quiet_since = report.as_of - settings.dormant_after;
    for &book in totals.keys() {
        write_customers(&customers::of(report, &settings.directory, book), book, quiet_since, out)?;
    }
    write_refunds(&report.refunds, out)?;
    write_orders(&report.orders, out)
}

fn write_totals(report: &Report, totals: &BTreeMap<(Asset, Side), Totals>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\nTOTALS")?;
    if !totals.is_empty() {
        let row = |label, amount: fn(&Totals) -> Amount| {
            [Cell::text(label)].into_iter().chain(totals.values().map(|sums| Cell::Amount(amount(sums)))).collect()
        };
        let headings = totals.keys().map(|(asset, side)| Cell::right(format!("{asset} {side}s")));
        let mut rows = vec![
            [Cell::text("")].into_iter().chain(headings).collect(),
            row("Ordered", |sums| sums.ordered),
            row("Paid", |sums| sums.paid),
            row("Refunds approved", |sums| sums.approved),
            row("Refunds received", |sums| sums.received),
            row("Refunds still owed", |sums| sums.owed),
        ];
        if totals.values().any(|sums| !sums.owed_and_lost.is_zero()) {
            rows.push(row("  of which also in Lost, below", |sums| sums.owed_and_lost));
        }
        if totals.values().any(|sums| !sums.undeclared.is_zero()) {
            rows.push(row("Sent back with no refund record", |sums| sums.undeclared));
        }
        rows.push(row("Lost (stranded or misdirected)", |sums| sums.lost));
        grid::write(&rows, out)?;
        writeln!(out)?;
    }
    paragraph("  Orders:  ", &tally(report.orders.iter().map(|view| view.book.status)), out)?;
    paragraph("  Refunds: ", &tally(report.refunds.iter().map(|view| view.book.status)), out)?;
    paragraph("  Alerts:  ", &tally(report.alerts.iter().map(|alert| alert.severity)), out)
}

fn write_alerts(Report { orders, refunds, alerts, .. }: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\nNEEDS ACTION")?;
    let has_matched = orders.iter().any(|view| !view.book.matches.is_empty() || !view.book.paid.is_zero())
        || refunds.iter().any(|view| !view.book.matches.is_empty());
    if !has_matched {
        let advice = "No transfer was matched to any order. Check that the files cover the same addresses and dates. With no \
                      orders, use --adopt sales, and have --watch name the address that is paid.";
        paragraph("  ", advice, out)?;
    }
    match (alerts.is_empty(), has_matched) {
        (true, true) => return writeln!(out, "  Nothing."),
        (true, false) => return Ok(()),
        (false, false) => writeln!(out)?,
        (false, true) => {}
    }
    let shown = &alerts[..alerts.len().min(MAX_ALERTS)];
    let rows: Vec<_> = shown.iter().map(alert_heading).collect();
    let headings = grid::lines(&rows);
    for (index, (heading, alert)) in headings.iter().zip(shown).enumerate() {
        writeln!(out, "{}{heading}", if index > 0 { "\n" } else { "" })?;
        paragraph("      ", &alert.message, out)?;
    }
    write_rest(alerts.len() - shown.len(), out)
}

fn write_duplicates(orders: &[OrderView], out: &mut impl Write) -> io::Result<()> {
    let repeats = Vec::from_iter(orders.iter().filter(|view| view.book.possible_duplicate_of.is_some()));
    if repeats.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nPOSSIBLE DUPLICATES")?;
    paragraph("  ", "Each of these repeats a payment within a minute, from a payer who seldom pays that price.", out)?;
    let mut rows = vec![headings(&["Paid", "Payer", "Asset"], &["Amount", "Sent back"])];
    rows.extend(foremost(&repeats, |view| Reverse(view.order.amount)).take(MAX_CUSTOMERS).map(
        |OrderView { order, book }| {
            let payer = order.payer.map(|payer| payer.to_string()).unwrap_or_default();
            let texts = [Cell::text(order.created_at.minute()), Cell::text(payer), Cell::text(order.asset)];
            texts.into_iter().chain([order.amount, book.refunded].map(Cell::Amount)).collect()
        },
    ));
    grid::write(&rows, out)?;
    write_rest(repeats.len().saturating_sub(MAX_CUSTOMERS), out)
}

fn write_customers(
    all: &[Customer],
    (asset, side): (Asset, Side),
    quiet_since: Timestamp,
    out: &mut impl Write,
) -> io::Result<()> {
    if all.is_empty() {
        return Ok(());
    }
    let who = if side == Side::Sale { "Customer" } else { "Seller" };
    writeln!(out, "\nLARGEST {}S, IN {asset}", who.to_uppercase())?;
    let mut rows = vec![headings(&[who], &["Payments", "Paid", "Refunded", "Owed", "Lost"])];
    rows.extend(all.iter().take(MAX_CUSTOMERS).map(|one| {
        let amounts = [one.paid, one.refunded, one.owed, one.lost].map(Cell::Amount);
        [Cell::text(&one.id), Cell::right(grouped(one.payments))].into_iter().chain(amounts).collect()
    }));
    grid::write(&rows, out)?;
    if side == Side::Purchase {
        return Ok(());
    }
    let gone = Vec::from_iter(all.iter().filter(|one| one.last_paid_at <= quiet_since));
    let mut summary = format!(
        "Customers: {}. Came back after a day or more: {}.",
        grouped(all.len()),
        grouped(all.iter().filter(|one| one.has_returned()).count())
    );
    if !gone.is_empty() {
        summary += &format!(
            " Have not paid since {}: {}, who paid {}. Ask them before you send a refund, since their wallets may be out \
             of use.",
            quiet_since.minute(),
            grouped(gone.len()),
            money(gone.iter().map(|one| one.paid).sum(), asset)
        );
    }
    writeln!(out)?;
    paragraph("  ", &summary, out)
}

fn alert_heading(alert: &Alert) -> Vec<Cell> {
    let record = match (&alert.refund_id, &alert.order_id, alert.address) {
        (Some(refund), Some(order), _) => format!("refund {refund} of order {order}"),
        (Some(refund), None, _) => format!("refund {refund}"),
        (None, Some(order), _) => format!("order {order}"),
        (None, None, Some(address)) => address.to_string(),
        (None, None, None) => String::new(),
    };
    vec![
        Cell::text(alert.severity.name().to_uppercase()),
        alert.amount.map_or(Cell::text(""), Cell::Amount),
        Cell::text(alert.asset.map_or("", |asset| asset.name())),
        Cell::text(alert.kind),
        Cell::text(record),
    ]
}

fn write_refunds(refunds: &[RefundView], out: &mut impl Write) -> io::Result<()> {
    let stage = |view: &RefundView| match view.book.status {
        _ if !view.book.loss.is_zero() => Stage::Troubled,
        RefundStatus::Settled
        | RefundStatus::WrittenOff
        | RefundStatus::Cancelled
        | RefundStatus::Denied
        | RefundStatus::Withdrawn => Stage::Finished,
        RefundStatus::Requested | RefundStatus::Pending | RefundStatus::Confirming => Stage::Waiting,
        _ => Stage::Troubled,
    };
    let mut rows = vec![headings(
        &["Refund", "Order", "Status", "Approved", "Due", "Asset"],
        &["Amount", "Received", "Owed", "Lost"],
    )];
    rows.extend(foremost(refunds, |view| (stage(view), Reverse(view.refund.amount))).map(
        |RefundView { refund, book }| {
            vec![
                Cell::text(&refund.id),
                Cell::text(&refund.order_id),
                Cell::text(book.status),
                Cell::text(refund.dated_at().date()),
                refund.due_at.map_or(Cell::text(""), |due| Cell::text(due.date())),
                Cell::text(book.asset),
                Cell::Amount(refund.amount),
                Cell::Amount(book.received),
                Cell::Amount(book.outstanding(refund.amount)),
                Cell::Amount(book.loss),
            ]
        },
    ));
    write_records("REFUNDS", &rows, refunds.len(), out)
}

fn write_orders(orders: &[OrderView], out: &mut impl Write) -> io::Result<()> {
    // An adopted order that was simply paid says no more than its payment.
    let orders =
        Vec::from_iter(orders.iter().filter(|view| {
            !(view.order.adopted && view.book.refunded.is_zero() && view.book.undeclared_loss.is_zero())
        }));
    let stage = |view: &OrderView| match view.book.status {
        OrderStatus::Paid | OrderStatus::SettledElsewhere | OrderStatus::Cancelled | OrderStatus::Voided => {
            Stage::Finished
        }
        OrderStatus::Pending | OrderStatus::Confirming | OrderStatus::Held => Stage::Waiting,
        _ => Stage::Troubled,
    };
    let mut rows = vec![headings(&["Order", "Side", "Status", "Created", "Asset"], &["Amount", "Paid", "Refunded"])];
    rows.extend(foremost(&orders, |view| (stage(view), Reverse(view.order.amount))).map(
        |OrderView { order, book }| {
            vec![
                Cell::text(&order.id),
                Cell::text(order.side),
                Cell::text(book.status),
                Cell::text(order.created_at.date()),
                Cell::text(order.asset),
                Cell::Amount(order.amount),
                Cell::Amount(book.paid),
                Cell::Amount(book.refunded),
            ]
        },
    ));
    write_records("ORDERS", &rows, orders.len(), out)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Troubled,
    Waiting,
    Finished,
}

/// The records that fit on the page, by rank and then in their own order.
fn foremost<T, R: Ord>(records: &[T], rank: impl Fn(&T) -> R) -> impl Iterator<Item = &T> {
    let mut ranked: Vec<_> = records.iter().map(rank).zip(0..).collect();
    if ranked.len() > MAX_RECORDS {
        ranked.select_nth_unstable(MAX_RECORDS);
        ranked.truncate(MAX_RECORDS);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, index)| &records[index])
}

fn headings(texts: &[&str], amounts: &[&str]) -> Vec<Cell> {
    texts.iter().map(Cell::text).chain(amounts.iter().map(Cell::right)).collect()
}

fn write_records(title: &str, rows: &[Vec<Cell>], records: usize, out: &mut impl Write) -> io::Result<()> {
    if records == 0 {
        return Ok(());
    }
    writeln!(out, "\n{title}")?;
    grid::write(rows, out)?;
    write_rest(records.saturating_sub(MAX_RECORDS), out)
}

fn write_rest(rest: usize, out: &mut impl Write) -> io::Result<()> {
    if rest == 0 {
        return Ok(());
    }
    writeln!(out, "  ... and {} more; --format csv and --format json list them all", grouped(rest))
}

/// `5 (4 paid, 1 expired)`, the commonest first.
fn tally<T: Ord + Display>(items: impl Iterator<Item = T>) -> String {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0) += 1;
    }
    let total: usize = counts.values().sum();
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let parts: Vec<_> = counts.iter().map(|(item, count)| format!("{} {item}", grouped(*count))).collect();
    if total == 0 { "none".into() } else { format!("{} ({})", grouped(total), parts.join(", ")) }
}

fn grouped(count: usize) -> String {
    match count {
        0..1_000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1_000), count % 1_000),
    }
}

/// Wraps `text` to the page, with its later lines indented as far as `lead` reaches.
fn paragraph(lead: &str, text: &str, out: &mut impl Write) -> io::Result<()> {
    for (index, line) in wrapped(text, PAGE_COLUMNS - lead.len()).iter().enumerate() {
        writeln!(out, "{:indent$}{line}", if index == 0 { lead } else { "" }, indent = lead.len())?;
    }
    Ok(())
}
