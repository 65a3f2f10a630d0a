//! Rows of CSV, with any usual separator.

use std::borrow::Cow;
use std::cmp::Reverse;

use csv::StringRecord;

use super::columns::{Columns, Contents, Origin, Unread, same_name};
use super::error::Fault;
use super::scan::{Cells, MAX_CELLS, Syntax, Visit, check_not_fence};
use super::text::Lines;
use crate::domain::quote;

const SEPARATORS: &[u8] = b",;\t|";
const MAX_ROWS_TO_HEADER: usize = 50;
const MAX_ROW_BYTES: usize = 1 << 20;
const TOTAL_LABELS: &[&str] = &["total", "totals", "grand total", "subtotal", "sum"];

pub(super) fn scan(text: &str, contents: &Contents, visit: Visit) -> Result<Vec<String>, Fault> {
    // Checked first, so that a file with no line ends is refused before it is split into cells.
    if let Some(index) = text.lines().position(|line| line.len() > MAX_ROW_BYTES) {
        return Err(Fault::at(index + 1, format!("is over the limit of {} MiB for a line", MAX_ROW_BYTES >> 20)));
    }
    let header = Header::find(text, contents)?;
    let names: Vec<_> = header.names.iter().map(String::as_str).collect();
    let mut unread = Unread::default();
    header.columns.check(&names, &mut unread).map_err(|error| Fault::at(header.line, error))?;
    let mut notes = Vec::from_iter(unread.into_note("columns"));

    let text = without_padding_before_quotes(text, header.separator);
    let mut rows = Rows::new(&text, header.separator);
    let mut totals_rows = 0;
    while let Some(Row { line, raw, values }) = rows.next()? {
        let cells =
            Cells { line, syntax: Syntax::Delimited(header.separator), columns: &header.columns, values: &values };
        if line < header.line && looks_like_data(cells) {
            return Err(Fault::at(line, format!("is data, but the header comes after it, on line {}", header.line)));
        }
        if line <= header.line || values.iter().all(|value| value.is_empty()) || header.is_repeated_by(&values) {
            continue;
        }
        if is_totals_row(cells) {
            totals_rows += 1;
            continue;
        }
        header.check_width(cells).map_err(|cause| Fault::at(line, cause))?;
        visit(cells).map_err(|error| Fault::at(line, header.columns.layout.blame(error)))?;
        if ends_in_open_number(raw, cells) {
            notes.push(format!("line {line} has no line end; check that its last value was not cut short"));
        }
    }
    if totals_rows > 0 {
        notes.push(format!("rows of totals ignored: {totals_rows}"));
    }
    Ok(notes)
}

struct Header {
    line: usize,
    separator: u8,
    /// Up to the last column that has a name.
    names: Vec<String>,
    /// With the empty cells after that.
    width: usize,
    columns: Columns,
}

impl Header {
    /// The row, under any separator, that names the most fields. Titles and a `sep=;` line name none.
    fn find(text: &str, contents: &Contents) -> Result<Self, Fault> {
        let top: String = text.split_inclusive('\n').take(MAX_ROWS_TO_HEADER).collect();
        let layouts = contents.layouts.iter().filter(|layout| !matches!(layout.origin, Origin::Log | Origin::Receipt));
        let mut candidates = Vec::new();
        for &separator in SEPARATORS {
            let top = without_padding_before_quotes(&top, separator);
            let mut rows = Rows::new(&top, separator);
            while let Ok(Some(Row { line, mut values, .. })) = rows.next() {
                let width = values.len();
                values.truncate(values.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
                if let Some(columns) = Columns::fit(&values, layouts.clone()).filter(|fit| fit.fields().len() > 0) {
                    let names = values.into_iter().map(str::to_owned).collect();
                    candidates.push(Self { line, separator, names, width, columns });
                }
            }
        }
        let rank = |header: &Self| Reverse((header.columns.is_complete(), header.columns.fields().len()));
        candidates.into_iter().min_by_key(rank).ok_or_else(|| {
            let required = contents.layouts.first().map(|layout| layout.required.join(", ")).unwrap_or_default();
            Fault::in_file(format!(
                "is neither JSON nor CSV of {}: none of its first {MAX_ROWS_TO_HEADER} lines is a header of up to \
                 {MAX_CELLS} columns that names {required}; it starts with {}",
                contents.plural,
                quote(text.trim_start().lines().next().unwrap_or_default())
            ))
        })
    }

    fn is_repeated_by(&self, values: &[&str]) -> bool {
        values.len() >= self.names.len() && self.names.iter().zip(values).all(|(name, value)| same_name(name, value))
    }

    fn check_width(&self, cells: Cells) -> Result<(), String> {
        let (found, named) = (cells.values.len(), self.names.len());
        let Some(extra) = cells.values.get(named..) else {
            check_not_fence(cells.values.first().unwrap_or(&""))?;
            return Err(format!(
                "has only {found} of the header's {named} cells; a separator is missing, the line is not part of the \
                 table, or the file was cut short"
            ));
        };
        // An unquoted 1,250.00 pushes the rest along, and may push only an empty cell past the end.
        let after_amount = cells.columns.position("amount").and_then(|at| cells.values.get(at + 1));
        let is_number = |text: &&str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        let amount_is_split = found > self.width && self.separator == b',' && after_amount.is_some_and(is_number);
        if amount_is_split || extra.iter().any(|value| !value.is_empty()) {
            return Err(format!(
                "has {found} cells, but the header names {named}; put quotes around any value that holds {:?}",
                char::from(self.separator)
            ));
        }
        Ok(())
    }
}

/// Tells a record from a title: sorting a sheet can move its header down.
fn looks_like_data(cells: Cells) -> bool {
    let required = || cells.columns.layout.required.iter().map(|field| cells.raw(field).unwrap_or_default());
    required().all(|value| !value.is_empty())
        && required().any(|value| value.starts_with(|first: char| first.is_ascii_digit()))
}

/// A row that says "Total" and holds too little to be a record.
fn is_totals_row(cells: Cells) -> bool {
    let filled = || cells.values.iter().filter(|value| !value.is_empty());
    filled().count() < cells.columns.layout.required.len()
        && filled().any(|value| TOTAL_LABELS.iter().any(|label| same_name(label, value)))
}

/// Whether a cut at the end of the file could have left a value that still reads well.
fn ends_in_open_number(raw: &str, cells: Cells) -> bool {
    raw.ends_with(|last: char| last.is_ascii_digit())
        && cells.values.last().is_some_and(|value| !value.starts_with("0x"))
        && cells.columns.is_read(cells.values.len() - 1)
}

/// In `a, "b, c"` the quotes are meant as quotes, but CSV takes them so only at the very start of a cell.
fn without_padding_before_quotes(text: &str, separator: u8) -> Cow<'_, str> {
    if !text.contains(" \"") {
        return Cow::Borrowed(text);
    }
    let mut unpadded = String::with_capacity(text.len());
    for (index, part) in text.split_inclusive('"').enumerate() {
        let before_opening = part.strip_suffix('"').filter(|_| index % 2 == 0).map(|part| part.trim_end_matches(' '));
        match before_opening.filter(|before| before.ends_with([char::from(separator), '\n'])) {
            Some(before) => unpadded.extend([before, "\""]),
            None => unpadded.push_str(part),
        }
    }
    Cow::Owned(unpadded)
}

struct Row<'a> {
    line: usize,
    raw: &'a str,
    values: Vec<&'a str>,
}

struct Rows<'a> {
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
    lines: Lines<'a>,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, separator: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        Self { text, reader, record: StringRecord::new(), lines: Lines::new(text) }
    }

    fn next(&mut self) -> Result<Option<Row<'_>>, Fault> {
        let start = self.reader.position().byte() as usize;
        let found = self.reader.read_record(&mut self.record);
        let end = self.reader.position().byte() as usize;
        let raw = self.text.get(start..end).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let line = self.lines.at(end - raw.len());
        if !found.map_err(|error| Fault::at(line, error))? {
            return Ok(None);
        }
        if self.record.len() > MAX_CELLS {
            return Err(Fault::at(line, format!("is over the limit of {MAX_CELLS} columns")));
        }
        if raw.contains('"') && has_open_quote(raw, &self.record) {
            return Err(Fault::at(
                line,
                "opens a quote that is not closed; close it, or check if the file was cut short",
            ));
        }
        Ok(Some(Row { line, raw, values: self.record.iter().map(str::trim).collect() }))
    }
}

/// The csv crate lets an open quote swallow the rows after it, or run into the end of the file.
fn has_open_quote(raw: &str, record: &StringRecord) -> bool {
    let mut rest = raw;
    for cell in record.iter().filter(|cell| cell.contains('\n')) {
        match rest.split_once(&format!("\"{}\"", cell.replace('"', "\"\""))) {
            Some((_, after)) => rest = after,
            None => return true,
        }
    }
    !raw.ends_with(['\r', '\n']) && raw.matches('"').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use crate::files::testing::*;

    const HEADER: &str = "id,order_id,approved_at,amount,reason";
    const ROW: &str = "r1,o1,2026-11-10T12:00:00Z,1250.5,late";

    #[test]
    fn reads_sheets_as_people_save_them() {
        let plain = refunds(&format!("{HEADER}\n{ROW}\n")).unwrap().0;
        assert_eq!((&*plain[0].id, plain[0].amount.units()), ("r1", 1_250_500_000));
        for text in [
            format!("{HEADER}\r{ROW}\r"),
            format!(
                "[Draft] Refunds,,,,\r\n\r\n{HEADER},,\r\n,,,,\r\n{ROW},,\r\n\u{feff}{HEADER}\r\nTotal,,,1250.5,\r\n"
            ),
            format!("{HEADER}\n{ROW},\n"),
            "sep=;\nID;Order ID;Approved At;Amount;Reason\nr1;o1;2026-11-10T12:00:00Z;1.250,50;late\n".into(),
            "reason\tamount\tapprovedAt\torderId\tid\n late \t1 250,5\t1794312000\to1\tr1".into(),
            "id, order_id, approved_at, amount, reason\n\"r1\", \"o1\", 1794312000000, \"$1,250.50\", late\n".into(),
        ] {
            assert_eq!(refunds(&text).unwrap().0, plain, "{text}");
        }
        assert_eq!(refunds(HEADER).unwrap().0, []);
    }

    #[test]
    fn refuses_rows_that_would_shift_or_vanish() {
        for (text, error) in [
            (format!("{HEADER}\r\n\r\n{ROW},more\r\n"), "line 3: has 6 cells, but the header names 5"),
            (format!("{HEADER}\nr1,o1,2026-11-10,1,250.50,\n"), "line 2: has 6 cells"),
            (format!("{HEADER}\r{ROW}\rr2,o1,2026-11-10,12"), "line 3: has only 4 of the header's 5 cells"),
            (format!("{HEADER}\nr0,o1,2026-11-10,1,\"late\n{ROW}\n"), "line 2: opens a quote"),
            (format!("{HEADER}\nr0,o1,2026-11-10,1,\"late\nr1,o1,2026-11-10,1,\"lost\n"), "line 2: opens a quote"),
            (format!("{HEADER}\nr0,o1,2026-11-10,1,\"la"), "line 2: opens a quote"),
            (format!("{ROW}\n{HEADER}\n"), "line 1: is data, but the header comes after it"),
            (format!("{HEADER},Amount\n"), "line 1: amount: is given twice"),
            (format!("{HEADER},due\n"), "line 1: due_at: is missing, but \"due\" looks like it"),
            ("id,order_id,amount\n".into(), "line 1: approved_at: is missing"),
            (format!("{ROW}\n"), "neither JSON nor CSV of refunds"),
            (format!("```csv\n{HEADER}\n{ROW}\n```\n"), "line 1: is a Markdown code fence"),
            (format!("Here it is:\n```\n{HEADER}\n{ROW}\n```"), "line 5: is a Markdown code fence"),
            ("\n```json\n[]\n```\n".into(), "line 2: is a Markdown code fence"),
            (String::new(), "is empty"),
            ("x".repeat(2 << 20), "line 1: is over the limit of 1 MiB"),
        ] {
            assert_contains(&refunds(&text).unwrap_err(), error);
        }
    }

    #[test]
    fn keeps_line_breaks_in_quotes_and_notes_what_it_passes_over() {
        let text = "id,order_id,reason,Remarks,approved_at,amount\nr1,o1,\"a, \"\"b\"\"\nc\",ok,1794312000,12";
        let (read, notes) = refunds(text).unwrap();
        assert_eq!(read[0].reason.as_deref(), Some("a, \"b\"\nc"));
        assert_contains(&notes, "ignored unknown columns: \"Remarks\"");
        assert_contains(&notes, "line 2 has no line end");
    }
}
