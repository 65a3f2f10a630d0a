//! Prints the books: as a table for people, as JSON for programs, as CSV for spreadsheets.

mod customers;
mod grid;
mod json;
mod sheet;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod totals;

use std::io::{self, BufWriter, Write};

use settlewatch_core::domain::Report;

pub use customers::CustomerSettings;
pub use sheet::csv_io_error;
pub use text::{printable, wrapped};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Totals, then what needs action first
    Table,
    /// Everything, as the API shows it
    Json,
    /// One row for each alert, refund and order
    Csv,
}

/// Buffers its writes, so `out` need not.
pub fn write(report: &Report, customers: &CustomerSettings, format: Format, out: &mut impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, out);
    match format {
        Format::Table => table::write(report, customers, &mut out)?,
        Format::Csv => sheet::write(report, &mut out)?,
        Format::Json => json::write(report, &mut out)?,
    }
    out.flush()
}
