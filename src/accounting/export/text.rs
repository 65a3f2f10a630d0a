//! Pages of rows as CSV and as JSON Lines.

use std::io::Write;

use anyhow::Result;
use settlewatch_files::guarded;

use super::columns::{Column, Row};

/// Without a byte order mark, Excel reads UTF-8 as the local code page.
pub fn csv_header(columns: &[Column], out: &mut impl Write) -> Result<()> {
    let names: Vec<_> = columns.iter().map(|column| column.name).collect();
    Ok(write!(out, "\u{feff}{}\r\n", names.join(","))?)
}

pub fn csv(columns: &[Column], rows: &[Row], out: &mut impl Write) -> Result<()> {
    let mut page = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for row in rows {
        for (column, value) in columns.iter().zip(row) {
            let text = value.as_ref().map(|value| column.text(value)).unwrap_or_default();
            page.write_field(guarded(&text).as_bytes())?;
        }
        page.write_record(None::<&[u8]>)?;
    }
    send(&page.into_inner()?, out)
}

pub fn json_lines(columns: &[Column], rows: &[Row], out: &mut impl Write) -> Result<()> {
    let mut page = String::new();
    for row in rows {
        for (place, (column, value)) in columns.iter().zip(row).enumerate() {
            let value = value.as_ref().map_or("null", |value| value.get());
            page.extend([if place == 0 { "{\"" } else { ",\"" }, column.name, "\":", value]);
        }
        page.push_str("}\n");
    }
    send(page.as_bytes(), out)
}

fn send(page: &[u8], out: &mut impl Write) -> Result<()> {
    out.write_all(page)?;
    Ok(out.flush()?)
}
