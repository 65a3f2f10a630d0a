//! Keeps text in CSV from running as a formula, in a way that reading undoes.

use std::borrow::Cow;

/// Apostrophes are passed over, so that text which had one of its own gets a second, and keeps the first.
fn could_run(cell: &str) -> bool {
    cell.trim_start_matches(|mark: char| mark.is_whitespace() || matches!(mark, '"' | '\''))
        .starts_with(['=', '+', '-', '@'])
}

/// Where the comma is the decimal mark, spreadsheets start a new cell at each semicolon.
fn each_cell<'t>(text: &'t str, change: impl Fn(&'t str) -> Cow<'t, str>) -> Cow<'t, str> {
    match text.contains(';') {
        true => text.split(';').map(change).collect::<Vec<_>>().join(";").into(),
        false => change(text),
    }
}

/// Puts an apostrophe before what a spreadsheet would run.
pub fn guarded(text: &str) -> Cow<'_, str> {
    each_cell(text, |cell| if could_run(cell) { format!("'{cell}").into() } else { cell.into() })
}

pub(super) fn unguarded(text: &str) -> Cow<'_, str> {
    match text.contains('\'') {
        true => each_cell(text, |cell| cell.strip_prefix('\'').filter(|rest| could_run(rest)).unwrap_or(cell).into()),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_formulas_and_takes_off_only_its_own_apostrophes() {
        let texts = ["=1+1", "\t@x", "a;+1", "'=1", "'tis", "A-1; b"];
        assert_eq!(texts.map(guarded), ["'=1+1", "'\t@x", "a;'+1", "''=1", "'tis", "A-1; b"]);
        assert_eq!(texts.map(|text| unguarded(&guarded(text)).into_owned()), texts);
    }
}
