//! Reads records and transfers from files as people save them.
//!
//! `text` turns bytes into text, `delimited` and `json` cut that into rows, `columns` names their cells,
//! and `row` reads each cell with `amounts` and `times`. Nothing comes back from a file that was partly read.

mod amounts;
mod checksums;
mod columns;
mod conventions;
mod delimited;
mod error;
mod json;
mod records;
mod row;
mod scan;
#[cfg(test)]
mod testing;
mod text;
mod times;
mod token_columns;
mod transfers;

use std::path::Path;

use jiff::tz::TimeZone;

use crate::domain::{FieldError, Network};
use checksums::Checksums;
use columns::Contents;
use conventions::{Conventions, Flags};
pub use conventions::{DateOrder, DecimalMark};
use error::Fault;
pub use error::FileError;
use row::Row;
pub use text::decode_text;

/// Reads the files of one run, and collects notes on how it understood them.
pub struct Reader {
    network: &'static Network,
    flags: Flags,
    notes: Vec<String>,
}

impl Reader {
    /// `time_zone` is for times that carry no offset.
    pub fn new(
        network: &'static Network,
        date_order: Option<DateOrder>,
        decimal_mark: Option<DecimalMark>,
        time_zone: Option<TimeZone>,
    ) -> Self {
        Self { network, flags: Flags { date_order, decimal_mark, time_zone }, notes: Vec::new() }
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes
    }

    fn each_row(
        &mut self,
        path: &Path,
        contents: &Contents,
        mut visit: impl FnMut(&Row) -> Result<(), FieldError>,
    ) -> Result<(), FileError> {
        let text = text::load(path).map_err(|cause| Fault::in_file(cause).of(path))?;
        let conventions = Conventions::new(&self.flags, &text, contents);
        let checksums = Checksums::default();
        let notes = scan::scan(&text, contents, &mut |cells| visit(&Row::new(cells, &conventions, &checksums)))
            .map_err(|fault| fault.of(path))?;
        for note in notes.into_iter().chain(conventions.into_notes()) {
            self.note(path, note);
        }
        Ok(())
    }

    fn note(&mut self, path: &Path, note: String) {
        self.notes.push(format!("{}: {note}", path.display()));
    }
}
