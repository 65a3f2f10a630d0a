//! A month's journal as CSV, for QuickBooks, for Xero, or to the last unit.

mod cents;
mod layouts;

use std::io::Write;

use anyhow::Result;

use super::entry::{Entry, netted};
use super::months::MonthEntries;
use crate::config::accounting::BooksConfig;
use crate::domain::Asset;
use cents::Rounder;
use layouts::Posting;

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

impl Journal {
    /// Returns how many lines it wrote below the header.
    pub fn write(self, month: MonthEntries, books: &BooksConfig, out: impl Write) -> Result<usize> {
        let MonthEntries { month, zone, mut entries, mut brought_forward, .. } = month;
        entries.retain(|entry| entry.asset == self.asset);
        let day = |entry: &Entry| month.day_of(entry.at, &zone);
        if self.by == JournalBy::Day {
            let days = entries.chunk_by(|a, b| day(a) == day(b) && a.corrects.is_some() == b.corrects.is_some());
            entries = days.map(summed).collect();
        }
        let mut rounder = Rounder::after(brought_forward.remove(&self.asset).unwrap_or_default());
        let mut sheet = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
        sheet.write_record(self.layout.header()).map_err(std::io::Error::from)?;
        let (mut journals, mut count) = (0, 0);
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
                sheet.write_record(self.layout.row(&posting, books)).map_err(std::io::Error::from)?;
            }
            count += lines.len();
        }
        Ok(sheet.flush().map(|()| count)?)
    }
}

fn summed(entries: &[Entry]) -> Entry {
    let first = &entries[0];
    let what = if first.corrects.is_some() { "Adjustments to closed months" } else { "Entries of the day" };
    let lines = netted(entries.iter().flat_map(|entry| entry.lines.iter().cloned()));
    Entry::new(first.key.clone(), first.at, first.asset, format!("{what}: {}", entries.len()), lines)
}
