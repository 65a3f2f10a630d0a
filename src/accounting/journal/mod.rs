//! A month's journal as CSV, for QuickBooks, for Xero, or to the last unit.

mod cents;
mod layouts;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Account, Asset};
use settlewatch_core::named_enum;
use settlewatch_files::report::csv_io_error;
use utoipa::ToSchema;

use super::entry::{Entry, netted};
use super::months::MonthEntries;
use crate::config::accounting::BooksConfig;
use cents::Rounder;
use layouts::Posting;

const LINES_THAT_XERO_IMPORTS: usize = 300;
const LINES_THAT_QUICKBOOKS_IMPORTS: usize = 1_000;

named_enum! {
    /// `exact` has six decimals, and the others two.
    JournalLayout { Exact = "exact", Quickbooks = "quickbooks", Xero = "xero" }
}

named_enum! {
    JournalBy { Entry = "entry", Day = "day" }
}

#[derive(Clone, Copy)]
pub struct Journal {
    pub layout: JournalLayout,
    pub by: JournalBy,
    /// Dollars and euros cannot share a file.
    pub asset: Asset,
}

#[derive(Serialize, ToSchema)]
#[schema(as = JournalPreview)]
pub struct Written {
    /// Below the header.
    pub lines: usize,
    /// Why it may be incomplete, or may not import, in sentences.
    pub warnings: Vec<String>,
}

impl Journal {
    pub fn write(self, month: MonthEntries, books: &BooksConfig, out: impl Write) -> Result<Written> {
        let MonthEntries { month, zone, mut entries, mut brought_forward, doubts } = month;
        entries.retain(|entry| entry.asset == self.asset);
        let day = |entry: &Entry| month.day_of(entry.at, &zone);
        if self.by == JournalBy::Day {
            let days = entries.chunk_by(|a, b| day(a) == day(b) && a.corrects.is_some() == b.corrects.is_some());
            entries = days.map(summed).collect();
        }
        let mut rounder = Rounder::after(brought_forward.remove(&self.asset).unwrap_or_default());
        let mut sheet = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
        sheet.write_record(self.layout.header()).map_err(csv_io_error)?;
        let (mut journals, mut count, mut accounts) = (0, 0, BTreeSet::new());
        for entry in &entries {
            let lines = match self.layout {
                JournalLayout::Exact => entry.lines.iter().map(|line| (line.clone(), line.amount)).collect(),
                _ => rounder.round(&entry.lines),
            };
            journals += usize::from(!lines.is_empty());
            let mark = if self.by == JournalBy::Day { "D" } else { "" };
            let number = format!("{}-{}-{mark}{journals}", self.asset, month.first_day().strftime("%y%m"));
            let memo = match entry.corrects.filter(|_| self.by == JournalBy::Entry) {
                Some(time) => format!("Adjustment to {}: {}", time.day_in(&zone), entry.memo),
                None => entry.memo.clone(),
            };
            for (line, amount) in &lines {
                let posting =
                    Posting { number: &number, day: day(entry), memo: &memo, asset: self.asset, line, amount: *amount };
                sheet.write_record(self.layout.row(&posting, books)).map_err(csv_io_error)?;
            }
            count += lines.len();
            accounts.extend(lines.iter().map(|(line, _)| line.account));
        }
        sheet.flush()?;
        let doubt =
            (!doubts.is_empty()).then(|| format!("The journal of {month} may lack entries. {}", doubts.join(" ")));
        let warnings = [doubt, self.warn_of_length(count), self.warn_of_names(accounts, books)];
        Ok(Written { lines: count, warnings: warnings.into_iter().flatten().collect() })
    }

    fn warn_of_length(self, lines: usize) -> Option<String> {
        let (limit, most) = match self.layout {
            JournalLayout::Exact => return None,
            JournalLayout::Xero => ("Xero imports", LINES_THAT_XERO_IMPORTS),
            JournalLayout::Quickbooks => ("QuickBooks is reported to import", LINES_THAT_QUICKBOOKS_IMPORTS),
        };
        let cure = if self.by == JournalBy::Day { "Split" } else { "Sum it by day, or split" };
        (lines > most).then(|| {
            format!("{limit} {most} lines at a time, and this has {lines}. {cure} the file between two journals.")
        })
    }

    fn warn_of_names(self, used: BTreeSet<Account>, books: &BooksConfig) -> Option<String> {
        let named = Vec::from_iter(used.into_iter().filter(|&account| !books.has_code(account)).map(Account::name));
        (self.layout == JournalLayout::Xero && !named.is_empty()).then(|| {
            format!(
                "Xero needs account codes, and these accounts have names: {}. Set their codes in [books.accounts].",
                named.join(", ")
            )
        })
    }
}

fn summed(entries: &[Entry]) -> Entry {
    let first = &entries[0];
    let what = if first.corrects.is_some() { "Adjustments to closed months" } else { "Entries of the day" };
    let lines = netted(entries.iter().flat_map(|entry| entry.lines.iter().cloned()));
    Entry::new(first.key.clone(), first.at, first.asset, format!("{what}: {}", entries.len()), lines)
}

#[cfg(test)]
mod tests {
    use std::io;

    use settlewatch_core::testing::{at, tokens};

    use super::*;
    use crate::accounting::entry::Line;
    use crate::testing::config;

    #[test]
    fn a_pipe_that_closes_amid_a_long_journal_is_known_by_its_kind() {
        let lines = vec![Line::debit(Account::Cash, tokens(1)), Line::credit(Account::Sales, tokens(1))];
        let month = MonthEntries {
            month: "2026-12".parse().unwrap(),
            zone: jiff::tz::TimeZone::UTC,
            entries: vec![Entry::new("key".into(), at(0), Asset::Usdc, "A sale".into(), lines); 2_000],
            brought_forward: Default::default(),
            doubts: Vec::new(),
        };
        let journal = Journal { layout: JournalLayout::Exact, by: JournalBy::Entry, asset: Asset::Usdc };
        let error = journal.write(month, &config("").books, ClosedPipe).err().unwrap();
        assert_eq!(error.downcast_ref().map(io::Error::kind), Some(io::ErrorKind::BrokenPipe));
    }

    struct ClosedPipe;

    impl Write for ClosedPipe {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
}
