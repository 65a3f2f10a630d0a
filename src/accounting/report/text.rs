//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use settlewatch_core::domain::{Net, Side, quote};
use settlewatch_files::report::{printable, wrapped};

use super::{AccountTotal, AssetReport, FlowTotal, MonthReport, RefundRate};
use crate::accounting::entry::Flow;

const WIDTH: usize = 110;

fn paragraph(f: &mut Formatter, indent: &str, text: &str) -> fmt::Result {
    wrapped(text, WIDTH).iter().try_for_each(|line| writeln!(f, "{indent}{line}"))
}

/// Leaves room for six decimals, so that the points line up.
fn figure(amount: Net) -> String {
    let text = amount.grouped();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    format!("{whole:>18}.{fraction:<6}")
}

fn row(f: &mut Formatter, label: &str, amounts: &[Net]) -> fmt::Result {
    let figures: String = amounts.iter().copied().map(figure).collect();
    writeln!(f, "{}", format!("  {label:<44}{figures}").trim_end())
}

fn balance(f: &mut Formatter, label: &str, amount: Option<Net>) -> fmt::Result {
    match amount {
        Some(amount) => row(f, label, &[amount]),
        None => writeln!(f, "  {label:<44}{:>21}", "not known"),
    }
}

fn flows(f: &mut Formatter, totals: &[FlowTotal]) -> fmt::Result {
    totals.iter().try_for_each(|&FlowTotal { flow, count, amount }| {
        let label = match flow {
            Flow::Payments => "Payments",
            Flow::Refunds => "Refunds",
            Flow::RefundsLost => "Refunds stranded or misdirected",
            Flow::PurchaseRefundsLost => "Refunds stranded at our wallets",
            Flow::WrittenOff => "Stranded at our wallets, written off",
            Flow::Addresses => "Addresses that joined or left",
            Flow::Returned => "Stranded refunds returned",
            Flow::Purchases => "Purchases",
            Flow::PurchaseRefunds => "Refunds of purchases",
            Flow::Funding => "Funding",
            Flow::OffRamp => "Off-ramp",
            Flow::Fee => "Fees",
            Flow::Other => "Other",
            Flow::UnexplainedIn => "Unexplained in",
            Flow::UnexplainedOut => "Unexplained out",
        };
        row(f, &format!("{label} ({count})"), &[amount])
    })
}

fn section<T>(
    f: &mut Formatter,
    title: &str,
    items: &[T],
    show: impl Fn(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    if !items.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    items.iter().try_for_each(|item| show(f, item))
}

fn rate(f: &mut Formatter, group: &str, rate: &RefundRate) -> fmt::Result {
    let percent = rate.percent.as_ref().map_or("no payments".to_owned(), |percent| format!("{percent}%"));
    let (paid, refunded) = (rate.paid.grouped(), rate.refunded.grouped());
    writeln!(
        f,
        "  {group}, {}s: {percent}; paid {paid} ({}), refunded {refunded} ({}), approved {} ({})",
        rate.side,
        rate.payments,
        rate.refunds,
        rate.approved.grouped(),
        rate.approvals
    )?;
    rate.reasons.iter().try_for_each(|total| {
        let reason = total.reason.as_deref().map_or("no reason given".to_owned(), quote);
        writeln!(f, "      {reason}: {} ({})", total.amount.grouped(), total.count)
    })
}

fn account(f: &mut Formatter, total: &AccountTotal) -> fmt::Result {
    row(f, &total.name, &[total.debit, total.credit])
}

impl Display for MonthReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let state = self
            .closed
            .as_ref()
            .map_or("open".to_owned(), |closed| format!("closed on {} by {}", closed.at.minute(), closed.who));
        paragraph(f, "", &format!("{} ({}), {state}", self.month, self.time_zone))?;
        paragraph(f, "", &self.tie.message)?;
        self.assets.iter().try_for_each(|asset| asset.fmt(f))
    }
}

impl Display for AssetReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "\n{}", self.asset)?;
        if let Some(previous) = self.previous_closing_balance {
            row(f, "Closing balance of the month before", &[previous])?;
            flows(f, &self.adjustments.flows)?;
            self.opening_difference
                .filter(|rest| !rest.is_zero())
                .map_or(Ok(()), |rest| row(f, "Not explained", &[rest]))?;
        }
        balance(f, "Opening balance", self.opening_balance)?;
        flows(f, &self.flows)?;
        balance(f, "Closing balance", self.closing_balance)?;
        if !self.written_off_on_chain.is_zero() {
            row(f, "Written off, and still on the chain", &[self.written_off_on_chain])?;
        }
        balance(f, "On the chain", self.chain_balance)?;
        balance(f, "Difference", self.difference)?;
        if !self.paid_by_guarantors.is_zero() {
            row(f, "Refunds that guarantors paid, not our cash", &[self.paid_by_guarantors])?;
        }
        section(f, "Refunds owed", &self.refunds_owed, |f, owed| {
            let who = if owed.side == Side::Sale { "By us" } else { "To us" };
            row(f, &format!("{who}, {} days ({})", owed.days, owed.count), &[owed.amount])
        })?;
        section(f, "Losses", &self.losses, |f, losses| {
            row(f, &format!("Stranded or misdirected, on {}s", losses.side), &[losses.lost])?;
            row(f, "Written off", &[losses.written_off])?;
            row(f, "Open at the end", &[losses.open])?;
            row(f, "At risk at the end", &[losses.at_risk])
        })?;
        section(f, "By customer or seller", &self.by_customer, |f, one| {
            let [paid, refunded, owed, lost] = [one.paid, one.refunded, one.owed, one.lost].map(Net::grouped);
            writeln!(
                f,
                "  {}, {}s: paid {paid}, refunded {refunded}, owed {owed}, lost {lost}",
                printable(&one.id),
                one.side
            )
        })?;
        section(f, "Refund rate by week", &self.by_week, |f, week| rate(f, &week.week, &week.rate))?;
        section(f, "Refund rate by counterparty", &self.by_counterparty, |f, party| {
            rate(f, &party.counterparty.map_or("Unknown".to_owned(), |address| address.to_string()), &party.rate)
        })?;
        let adjustments = &self.adjustments;
        section(
            f,
            &format!("Adjustments to closed months ({})", adjustments.count),
            &adjustments.entries,
            |f, entry| {
                paragraph(f, "  ", &format!("{}: {}", entry.corrects.minute(), entry.description))?;
                entry.lines.iter().try_for_each(|line| {
                    let side = if line.amount > Net::ZERO { "Debit" } else { "Credit" };
                    row(f, &format!("  {side} {}", line.name), &[line.amount])
                })
            },
        )?;
        if self.previous_closing_balance.is_none() {
            flows(f, &adjustments.flows)?;
        }
        section(f, &format!("{:<46}{:>21}{:>25}", "Accounts", "Debit", "Credit"), &self.accounts, account)
    }
}
