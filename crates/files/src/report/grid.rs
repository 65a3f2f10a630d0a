//! Lines up rows of text in columns.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use settlewatch_core::domain::Amount;

use super::text::printable;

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
    fn shown(&self, decimals: usize) -> comfy_table::Cell {
        let (text, alignment) = match self {
            Self::Text(text) => (text.clone(), CellAlignment::Left),
            Self::Right(text) => (text.clone(), CellAlignment::Right),
            Self::Amount(amount) => (amount.grouped() + &" ".repeat(decimals - self.decimals()), CellAlignment::Right),
        };
        comfy_table::Cell::new(text).set_alignment(alignment)
    }
}

pub(super) fn write(rows: &[Vec<Cell>], out: &mut impl Write) -> io::Result<()> {
    lines(rows).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub(super) fn lines(rows: &[Vec<Cell>]) -> Vec<String> {
    let decimals = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Cell::decimals).max().unwrap_or(0);
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.iter().map(|row| row.iter().enumerate().map(|(column, cell)| cell.shown(decimals(column)))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}
