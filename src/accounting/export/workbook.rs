//! Rows as an xlsx workbook. They wait in temporary files, not in memory.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use rust_xlsxwriter::utility::column_number_to_name;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use settlewatch_core::domain::{Amount, Timestamp};

use super::columns::{Column, Kind, Row};
use crate::store::accounting::Table;

/// With its header, all that a sheet can hold.
pub const ROWS_IN_A_SHEET: u32 = 1_048_575;
/// A spreadsheet's number keeps 15 digits, but LibreOffice may round the last of them when it shows it.
const EXACT_BELOW: u128 = 10u128.pow(14);
const MAX_CHARACTERS_IN_A_CELL: usize = 32_767;
/// A record with one of these statuses is owed nothing, so the totals leave out its own amounts.
const VOID_STATUSES: [&str; 5] = ["cancelled", "superseded", "requested", "denied", "withdrawn"];
const OWN_AMOUNTS: [&str; 3] = ["amount", "tax", "fees"];
const MILLIS_IN_A_DAY: f64 = 86_400_000.0;
/// 1 January 1970, as spreadsheets count days.
const EPOCH_DAY: f64 = 25_569.0;

pub struct Writer<'c> {
    workbook: Workbook,
    table: Table,
    columns: &'c [Column],
    rows_in_a_sheet: u32,
    sheets: Vec<String>,
    last_row: u32,
    /// By asset and column.
    totals: BTreeMap<(String, u16), Amount>,
    styles: Styles,
}

struct Styles {
    heading: Format,
    text: Format,
    amount: Format,
    time: Format,
}

impl<'c> Writer<'c> {
    pub fn new(table: Table, columns: &'c [Column], rows_in_a_sheet: u32) -> Result<Self> {
        let shown_as = |pattern| Format::new().set_num_format(pattern);
        let styles = Styles {
            heading: Format::new().set_bold(),
            text: shown_as("@"),
            amount: shown_as("#,##0.00####"),
            time: shown_as("yyyy-mm-dd hh:mm:ss \"UTC\""),
        };
        let (workbook, sheets, totals) = (Workbook::new(), Vec::new(), BTreeMap::new());
        let mut writer = Self { workbook, table, columns, rows_in_a_sheet, sheets, last_row: 0, totals, styles };
        writer.add_sheet().map(|()| writer)
    }

    fn add_sheet(&mut self) -> Result<()> {
        let name = match self.sheets.len() {
            0 => self.table.to_string(),
            count => format!("{} {}", self.table, count + 1),
        };
        let sheet = self.workbook.add_worksheet_with_constant_memory()?.set_name(&name)?.set_freeze_panes(1, 0)?;
        for (column, place) in self.columns.iter().zip(0..) {
            sheet.set_column_width(place, if column.kind == Kind::Amount { 14 } else { 23 })?;
            sheet.write_string_with_format(0, place, column.name, &self.styles.heading)?;
        }
        self.sheets.push(name);
        self.last_row = 0;
        Ok(())
    }

    pub fn add(&mut self, row: &Row) -> Result<()> {
        if self.last_row == self.rows_in_a_sheet {
            self.add_sheet()?;
        }
        self.last_row += 1;
        let sheet = self.workbook.worksheet_from_index(self.sheets.len() - 1)?;
        let cells = || {
            let cells = self.columns.iter().zip(row).zip(0..);
            cells.filter_map(|((column, value), place)| Some((column, column.text(value.as_ref()?), place)))
        };
        let asset = cells().find(|(column, ..)| column.name == "asset").map(|(_, asset, _)| asset);
        let is_void = cells().any(|(column, text, _)| column.name == "status" && VOID_STATUSES.contains(&&*text));
        for (column, text, place) in cells() {
            let (at, styles) = ((self.last_row, place), &self.styles);
            match column.kind {
                Kind::Amount if let Ok(amount) = text.parse() => {
                    write_amount(sheet, at, amount, styles)?;
                    if let Some(asset) = asset.as_ref().filter(|_| !(is_void && OWN_AMOUNTS.contains(&column.name))) {
                        *self.totals.entry((asset.to_string(), place)).or_default() += amount;
                    }
                }
                Kind::Time if let Ok(time) = text.parse::<Timestamp>() => {
                    let day = EPOCH_DAY + time.millis() as f64 / MILLIS_IN_A_DAY;
                    sheet.write_number_with_format(at.0, at.1, day, &styles.time)?;
                }
                _ => {
                    let text = &text[..text.floor_char_boundary(MAX_CHARACTERS_IN_A_CELL)];
                    sheet.write_string_with_format(at.0, at.1, text, &styles.text)?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self, out: impl Write + Send) -> Result<()> {
        if let Some(asset_place) = self.columns.iter().position(|column| column.name == "asset") {
            self.add_totals(u16::try_from(asset_place)?)?;
        }
        match self.workbook.save_to_writer(out) {
            // By its kind a caller knows a closed pipe.
            Err(XlsxError::IoError(error)) => Err(error.into()),
            outcome => Ok(outcome?),
        }
    }

    /// Our exact sums, beside formulas by which the spreadsheet checks them.
    fn add_totals(&mut self, asset_place: u16) -> Result<()> {
        // With no stored result, LibreOffice works a formula out when it opens the file, as Excel always does.
        let sheet = self.workbook.add_worksheet().set_name("totals")?.set_formula_result_default("");
        sheet.write_row_with_format(0, 0, ["asset", "column", "total", "sum of the cells"], &self.styles.heading)?;
        sheet.set_column_range_width(0, 3, 20)?;
        for (((asset, place), &total), row) in self.totals.iter().zip(1..) {
            let [assets, amounts] = [asset_place, *place].map(column_number_to_name);
            let status = self.columns.iter().position(|column| column.name == "status");
            let status = status.filter(|_| OWN_AMOUNTS.contains(&self.columns[usize::from(*place)].name));
            let status = status.map(u16::try_from).transpose()?.map(column_number_to_name);
            let sum = |name| {
                let live = status
                    .iter()
                    .flat_map(|status| VOID_STATUSES.map(|void| format!(",'{name}'!{status}:{status},\"<>{void}\"")));
                format!(
                    "SUMIFS('{name}'!{amounts}:{amounts},'{name}'!{assets}:{assets},A{}{})",
                    row + 1,
                    String::from_iter(live)
                )
            };
            let formula = self.sheets.iter().map(sum).collect::<Vec<_>>().join("+");
            sheet.write_string(row, 0, asset)?.write_string(row, 1, self.columns[usize::from(*place)].name)?;
            sheet.write_formula_with_format(row, 3, &*formula, &self.styles.amount)?;
            write_amount(sheet, (row, 2), total, &self.styles)?;
        }
        Ok(())
    }
}

/// As a number where that keeps every digit, and else as text.
fn write_amount(sheet: &mut Worksheet, (row, place): (u32, u16), amount: Amount, styles: &Styles) -> Result<()> {
    let text = amount.to_string();
    match text.replace('.', "").parse::<u128>()? < EXACT_BELOW {
        true => sheet.write_number_with_format(row, place, text.parse::<f64>()?, &styles.amount)?,
        false => sheet.write_string_with_format(row, place, text, &styles.text)?,
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use calamine::Reader as _;
    use serde_json::value::to_raw_value;
    use settlewatch_core::domain::{BASE, Order};
    use settlewatch_core::testing::order;

    use super::*;

    #[test]
    fn the_totals_leave_out_an_order_that_was_superseded() {
        let columns = super::super::columns::of(Table::Orders);
        let mut writer = Writer::new(Table::Orders, &columns, 1_000).unwrap();
        for (status, amount) in [("superseded", "7"), ("paid", "7"), ("cancelled", "100"), ("pending", "2.5")] {
            let fields = serde_json::json!({"asset": "USDC", "status": status, "amount": amount});
            let value = |column: &Column| fields.get(column.name).map(|value| to_raw_value(value).unwrap());
            writer.add(&columns.iter().map(value).collect()).unwrap();
        }
        let mut bytes = Vec::new();
        writer.finish(&mut bytes).unwrap();
        let totals = calamine::Xlsx::new(std::io::Cursor::new(&bytes)).unwrap().worksheet_range("totals").unwrap();
        let row = Vec::from_iter(totals.rows().nth(1).unwrap().iter().take(3).map(ToString::to_string));
        assert_eq!(row, ["USDC", "amount", "9.5"]);
    }

    #[test]
    fn rows_past_a_sheets_limit_go_on_in_the_next_and_all_read_back_exactly() {
        let mut random = fastrand::Rng::with_seed(7);
        let orders: Vec<Order> = (0..2_500)
            .map(|id| Order {
                amount: Amount::from_units(10u128.pow(random.u32(1..=24)) / random.u128(1..=9)).unwrap(),
                created_at: Timestamp::from_millis(random.i64(0..4_000_000_000) * 1000 + [0, 1, 999][id % 3]).unwrap(),
                ..order(format!("{id:05}"), "ann", "shop", 1, 0)
            })
            .collect();
        let columns = super::super::columns::of(Table::Orders);
        let mut writer = Writer::new(Table::Orders, &columns, 1_000).unwrap();
        for order in &orders {
            let fields = serde_json::to_value(order).unwrap();
            let value = |column: &Column| Some(&fields[column.name]).filter(|value| !value.is_null()).map(to_raw_value);
            writer.add(&columns.iter().map(|column| value(column).map(Result::unwrap)).collect()).unwrap();
        }
        let mut bytes = Vec::new();
        writer.finish(&mut bytes).unwrap();

        let sheets = calamine::Xlsx::new(std::io::Cursor::new(&bytes)).unwrap().sheet_names();
        assert_eq!(sheets, ["orders", "orders 2", "orders 3", "totals"]);
        let reading = settlewatch_files::Reader::new(&BASE, None, None, None).read_orders(bytes);
        assert_eq!(format!("{:?}", reading.bad_rows.first()), "None");
        assert_eq!(reading.records.len(), orders.len());
        reading.records.iter().zip(&orders).for_each(|(read, written)| assert_eq!(read, written));
    }
}
