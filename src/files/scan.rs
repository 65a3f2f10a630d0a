//! One pass over a file's rows, whatever its syntax.

use std::borrow::Cow;

use super::columns::{Columns, Contents};
use super::error::Fault;
use super::{delimited, json};
use crate::domain::FieldError;

/// The most columns in a row, and the most keys in an object.
pub(super) const MAX_CELLS: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Delimited(u8),
}

impl Syntax {
    /// Semicolons and tabs are what spreadsheets write where the comma is the decimal mark.
    pub fn suggests_decimal_point(self) -> bool {
        matches!(self, Self::Json | Self::Delimited(b','))
    }
}

/// One row or object, not yet understood.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub line: usize,
    pub syntax: Syntax,
    pub columns: &'a Columns,
    /// Trimmed cells, or JSON values as they were written.
    pub values: &'a [&'a str],
}

impl<'a> Cells<'a> {
    pub fn raw(&self, field: &str) -> Option<&'a str> {
        self.values.get(self.columns.position(field)?).copied()
    }

    pub fn text(&self, field: &str) -> Result<Option<Cow<'a, str>>, String> {
        self.text_of(self.raw(field))
    }

    /// The status columns that hold a value, by name.
    pub fn statuses(self) -> impl Iterator<Item = Result<(&'a str, Cow<'a, str>), FieldError>> {
        self.columns.statuses.iter().filter_map(move |(name, at)| {
            let text = self.text_of(self.values.get(*at).copied()).transpose()?;
            Some(text.map(|text| (&**name, text)).map_err(|cause| FieldError::new(name, cause)))
        })
    }

    /// The unknown columns that hold one value, by name.
    pub fn unknowns(self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        let text_at = move |at: usize| self.text_of(self.values.get(at).copied()).ok()?;
        self.columns.unknowns.iter().filter_map(move |(name, at)| Some((&**name, text_at(*at)?)))
    }

    fn text_of(&self, raw: Option<&'a str>) -> Result<Option<Cow<'a, str>>, String> {
        let text = match (raw, self.syntax) {
            // Database exports write these for an empty cell.
            (None | Some("null" | "NULL" | "\\N"), _) => return Ok(None),
            (Some(raw), Syntax::Json) => json::scalar(raw)?,
            (Some(raw), Syntax::Delimited(_)) => Cow::Borrowed(raw),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// A JSON number has one meaning, whatever the rest of the file does.
    pub fn is_json_number(&self, field: &str) -> bool {
        self.syntax == Syntax::Json && self.raw(field).is_some_and(|raw| !raw.starts_with('"'))
    }
}

pub(super) type Visit<'v> = &'v mut dyn FnMut(Cells) -> Result<(), FieldError>;

/// Text copied from a chat or a wiki brings these along.
pub(super) fn check_not_fence(line: &str) -> Result<(), String> {
    match line.trim_start().starts_with("```") {
        true => Err("is a Markdown code fence; delete the ``` lines and any text outside them".into()),
        false => Ok(()),
    }
}

/// Visits every row in order, and returns notes on what it passed over.
pub(super) fn scan(text: &str, contents: &Contents, visit: Visit) -> Result<Vec<String>, Fault> {
    let first_line = text.lines().zip(1..).find(|(line, _)| !line.trim().is_empty());
    if let Some((line, number)) = first_line {
        check_not_fence(line).map_err(|cause| Fault::at(number, cause))?;
    }
    // A title such as "[Draft] Orders" is not JSON.
    let mut marks = text.chars().filter(|mark| !mark.is_whitespace());
    match (marks.next(), marks.next()) {
        (Some('{'), _) | (Some('['), None | Some('{' | '[' | ']' | '"')) => json::scan(text, contents, visit),
        _ => delimited::scan(text, contents, visit),
    }
}
