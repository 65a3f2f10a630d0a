//! Reads records and transfers from files as people save them, and prints the books in `report`.
//!
//! `text` turns bytes into text, `delimited`, `json` and `workbook` cut a file into rows, `columns` names
//! their cells, and `row` reads each cell with `amounts` and `times`.

mod amounts;
mod checksums;
mod columns;
mod conventions;
mod delimited;
mod error;
mod formulas;
mod json;
mod reading;
mod records;
pub mod report;
mod row;
mod scan;
pub mod small_file;
mod table;
#[cfg(test)]
mod testing;
mod text;
mod times;
mod token_columns;
mod transfers;
mod workbook;

use std::path::Path;

use jiff::tz::TimeZone;
use settlewatch_core::domain::{FieldError, Network};

use checksums::Checksums;
use columns::Contents;
pub use conventions::{Chooser, DateOrder, DecimalMark};
use conventions::{Conventions, Flags};
pub use error::{Fault, FileError};
pub use formulas::guarded;
pub use reading::{Column, Reading};
pub use records::WalletRow;
use row::Row;
use scan::{Source, Visitor};
pub use text::{decode_text, load};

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
        Self {
            network,
            flags: Flags { date_order, decimal_mark, time_zone, chooser: Chooser::FlagsOfARun },
            notes: Vec::new(),
        }
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes
    }

    /// Stops at the first bad row.
    fn each_row(
        &mut self,
        path: &Path,
        contents: &Contents,
        visit: impl FnMut(&Row) -> Result<(), FieldError>,
    ) -> Result<(), FileError> {
        let source = Source::new(bytes_of(path)?, contents);
        let notes = source.and_then(|source| self.scan(&source, contents, visit, Err));
        notes.map_err(|fault| fault.of(path))?.into_iter().for_each(|note| self.note(path, note));
        Ok(())
    }

    /// Returns notes on how it understood the file.
    fn scan(
        &self,
        source: &Source,
        contents: &Contents,
        mut visit: impl FnMut(&Row) -> Result<(), FieldError>,
        mut reject: impl FnMut(Fault) -> Result<(), Fault>,
    ) -> Result<Vec<String>, Fault> {
        let conventions = Conventions::new(&self.flags, source, contents);
        let checksums = Checksums::default();
        let mut visitor =
            Visitor { visit: &mut |cells| visit(&Row::new(cells, &conventions, &checksums)), reject: &mut reject };
        let notes = source.scan(contents, &mut visitor)?;
        Ok(notes.into_iter().chain(conventions.into_notes()).collect())
    }

    fn note(&mut self, path: &Path, note: String) {
        self.notes.push(format!("{}: {note}", path.display()));
    }
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, FileError> {
    load(path).map_err(|cause| Fault::in_file(cause).of(path))
}
