//! Writes a table as CSV, JSON Lines or xlsx, a page at a time, from one view of the database.

mod columns;
mod selection;
mod text;
mod workbook;

use std::io::Write;

use anyhow::Result;
use settlewatch_core::domain::Directory;
use settlewatch_core::matching::Policy;
use settlewatch_core::named_enum;

use super::passes::all_wallets;
use crate::store::Reader;
use crate::store::accounting::Table;
pub use columns::Shown;
use columns::{Column, Row};
pub use selection::Selection;

named_enum! {
    ExportFormat { Csv = "csv", Jsonl = "jsonl", Xlsx = "xlsx" }
}

impl ExportFormat {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Jsonl => "application/jsonl",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        }
    }
}

/// Returns how many rows it wrote. `out` is flushed at every page, which tells of a reader who has gone.
pub async fn write(
    db: &mut Reader,
    policy: &Policy,
    selection: Selection,
    format: ExportFormat,
    mut out: impl Write + Send,
) -> Result<u64> {
    let columns = &columns::of(selection.table);
    match format {
        ExportFormat::Csv => {
            text::csv_header(columns, &mut out)?;
            each_page(db, policy, selection, columns, |rows| text::csv(columns, rows, &mut out)).await
        }
        ExportFormat::Jsonl => {
            each_page(db, policy, selection, columns, |rows| text::json_lines(columns, rows, &mut out)).await
        }
        ExportFormat::Xlsx => {
            let mut workbook = workbook::Writer::new(selection.table, columns, workbook::ROWS_IN_A_SHEET)?;
            let add = |rows: &[Row]| {
                rows.iter().try_for_each(|row| workbook.add(row))?;
                Ok(out.flush()?)
            };
            let count = each_page(db, policy, selection, columns, add).await?;
            workbook.finish(&mut out)?;
            Ok(out.flush().map(|()| count)?)
        }
    }
}

async fn each_page(
    db: &mut Reader,
    policy: &Policy,
    mut selection: Selection,
    columns: &[Column],
    mut write: impl FnMut(&[Row]) -> Result<()>,
) -> Result<u64> {
    let names_customers = matches!(selection.table, Table::Orders | Table::Refunds);
    let (directory, mut count) =
        (if names_customers { Directory::new(&all_wallets(db).await?) } else { Directory::default() }, 0);
    loop {
        let mut rows = columns::next_rows(db, (policy, &directory), &mut selection, columns).await?;
        let is_end = rows.is_empty();
        rows.retain(|row| selection.admits(columns, row));
        write(&rows)?;
        count += rows.len() as u64;
        if is_end {
            return Ok(count);
        }
    }
}
