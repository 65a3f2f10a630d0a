//! Lines up rows of text in columns.

use std::io::{self, Write};

use settlewatch_core::domain::Amount;
use unicode_width::UnicodeWidthStr;

use super::text::printable;

/// A longer cell pushes its own row along, and leaves the others as they are.
const MAX_COLUMN_WIDTH: usize = 44;

pub(super) enum Cell {
    Text(String),
    /// Set to the right, as the heading of amounts is.
    Right(String),
    Amount(Amount),
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(printable(&text.to_string()).into_owned())
    }

    pub fn right(text: impl ToString) -> Self {
        Self::Right(text.to_string())
    }

    fn decimals(&self) -> usize {
        match self {
            Self::Amount(amount) => amount.grouped().split_once('.').map_or(0, |(_, fraction)| fraction.len()),
            _ => 0,
        }
    }

    /// Amounts are padded to their column's decimals, so that the points line up.
    fn shown(&self, decimals: usize) -> String {
        match self {
            Self::Text(text) | Self::Right(text) => text.clone(),
            Self::Amount(amount) => amount.grouped() + &" ".repeat(decimals - self.decimals()),
        }
    }
}

pub(super) fn write(rows: &[Vec<Cell>], out: &mut impl Write) -> io::Result<()> {
    lines(rows).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub(super) fn lines(rows: &[Vec<Cell>]) -> Vec<String> {
    let mut lines = vec![String::new(); rows.len()];
    for column in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        let cells = || rows.iter().filter_map(|row| row.get(column));
        let decimals = cells().map(Cell::decimals).max().unwrap_or(0);
        let width = cells().map(|cell| cell.shown(decimals).width()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH);
        for (line, cell) in lines.iter_mut().zip(rows).filter_map(|(line, row)| Some((line, row.get(column)?))) {
            let shown = cell.shown(decimals);
            let padding = " ".repeat(width.saturating_sub(shown.width()));
            match cell {
                Cell::Text(_) => line.extend(["  ", &shown, &padding]),
                Cell::Right(_) | Cell::Amount(_) => line.extend(["  ", &padding, &shown]),
            }
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}
