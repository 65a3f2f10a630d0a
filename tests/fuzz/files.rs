use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use settlewatch_core::domain::{Asset, BASE};
use settlewatch_core::testing::{address, order};
use settlewatch_files::{DateOrder, Reader, Reading};
use settlewatch_testkit::fuzz::{assert_storable, run, run_on_text};

use super::logs::token_logs;

fn reader() -> Reader {
    Reader::new(&BASE, Some(DateOrder::Dmy), None, jiff::tz::TimeZone::get("Europe/Berlin").ok())
}

fn is_whole<R: Serialize + DeserializeOwned>(reading: Reading<R>) -> bool {
    reading.records.iter().for_each(assert_storable);
    reading.bad_rows.is_empty()
}

fn workbook() -> Vec<u8> {
    let (mut workbook, payee) = (rust_xlsxwriter::Workbook::new(), address("shop").to_string());
    let rows = [["id", "payee", "amount", "created_at"], ["o1", &payee, "5", "2026-11-09"]];
    workbook.add_worksheet().write_row_matrix(0, 0, rows).unwrap();
    let made = rust_xlsxwriter::ExcelDateTime::from_ymd(2026, 11, 9).unwrap();
    workbook.set_properties(&rust_xlsxwriter::DocProperties::new().set_creation_datetime(&made));
    workbook.save_to_buffer().unwrap()
}

#[test]
fn orders() {
    let csv = include_str!("../../examples/files/orders.csv");
    let [first, second] = ["o1", "o2"].map(|id| json!(order(id, "ann", "shop", 5, 0)));
    let utf_16 = format!("\u{feff}{}", csv.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [csv.replace(',', ";"), format!("{first}\n{second}\n"), json!([first, second]).to_string(), csv.into()];
    let samples = [texts.map(String::into_bytes).to_vec(), vec![utf_16, workbook()]].concat();
    run(&samples, |bytes| is_whole(reader().read_orders(bytes.into())));
}

#[test]
fn amounts_and_times_as_people_write_them() {
    let accepts = |amount: &str, time: &str| {
        let file = format!("id\tpayee\tamount\tcreated_at\no1\t{}\t{amount}\t{time}\n", address("shop"));
        is_whole(reader().read_orders(file.into()))
    };
    run_on_text(&["$1,250.00", "1.250,50", "1 250.5 USDC", "1.5e-3"], |amount| accepts(amount, "2026-11-09"));
    let times = ["25/11/2026 9:12 PM", "Nov 9, 2026 09:12:00", "1794312000", "2026-11-09 09:12:00.5 +01:00"];
    run_on_text(&times, |time| accepts("5", time));
}

#[test]
fn refunds() {
    run(&[include_str!("../../examples/files/refunds.csv")], |bytes| {
        is_whole(reader().read_refunds(reader().open_refunds(bytes.into()).0, |_| Some(Asset::Usdc)))
    });
}

#[test]
fn wallets() {
    run(&[include_str!("../../examples/files/wallets.csv")], |bytes| {
        let reading = reader().read_wallets(bytes.into());
        reading.records.iter().for_each(|row| assert_storable(&row.wallet));
        reading.bad_rows.is_empty()
    });
}

#[test]
fn transfers() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let answer = json!({"jsonrpc": "2.0", "id": 1, "result": token_logs()}).to_string();
    run(&[include_str!("../../examples/files/transfers.csv"), &answer], |bytes| {
        std::fs::write(&file, bytes).unwrap();
        let read = reader().transfers(&[file.path().into()], &Default::default());
        read.map(|files| files.transfers.iter().for_each(assert_storable)).is_ok()
    });
}
