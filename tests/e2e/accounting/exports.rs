use serde_json::{Value, json};

use super::{csv_rows, upload};
use crate::support::install::Install;
use crate::support::records::*;
use crate::support::shop::Shop;
use crate::support::skip_outside_ci;

const IDS: [&str; 6] = ["=1+1", "007", "'@x", "a;-2", "注文 \"7\", b", "12345678901234567890"];

/// Records that spreadsheets and careless writers damage.
fn awkward_shop() -> Shop {
    let shop = Shop::open();
    let now = shop.node.now();
    let amounts = [1, 19_990_000, 1_125_000, 100_000, 200_000, 99_999_999_999_999];
    let metadata = [json!({"a": [1.5, "x;=y"]}), json!("gift"), json!([1]), json!(null), json!("{"), json!(null)];
    for ((id, units), metadata) in IDS.into_iter().zip(amounts).zip(metadata) {
        shop.daemon.post("/v1/orders", &with(order(id, units, now), "metadata", metadata));
    }
    let euros = with(with(order("euros", 3 * DOLLAR, now + 24 * HOUR), "asset", "EURC"), "tax", "0.5");
    shop.daemon.post("/v1/orders", &with(euros, "line_items", json!([{"description": "-Tea", "amount": "2.5"}])));
    shop.daemon.post("/v1/refunds", &with(refund("r1", "007", DOLLAR, now), "reason", "=cmd|' /C calc'!A0\nlate"));
    shop.daemon.post("/v1/wallets", &with(rotation(now + HOUR), "label", "+Ann"));
    shop.node.transfer(ANN, SHOP, 19_990_000);
    shop.settle();
    shop
}

fn path_of(install: &Install, name: &str) -> String {
    install.database().with_file_name(name).display().to_string()
}

/// The records' own fields, which come before their status.
fn records(install: &Install, kind: &str) -> Vec<String> {
    let lines = install.run(&["export", kind, "--format", "jsonl"]).expect_code(0).stdout;
    let own = |line: &str| line.split(",\"status\":").next().filter(|_| kind != "wallets").unwrap_or(line).to_owned();
    lines.lines().map(own).collect()
}

#[test]
fn what_export_writes_import_reads_back() {
    let shop = awkward_shop();
    for format in ["csv", "jsonl", "xlsx"] {
        let copy = Install::offline();
        for (kind, count) in [("orders", 7), ("refunds", 1), ("wallets", 1)] {
            let file = path_of(&shop.install, &format!("{kind}.{format}"));
            shop.install.run(&["export", kind, "--output", &file]).expect_code(0);
            copy.run(&["import", kind, &file]).expect_code(0);
            assert_eq!(records(&copy, kind), records(&shop.install, kind), "{format}");
            let again = upload(&shop.daemon, kind, std::fs::read(file).unwrap()).success();
            assert_eq!(json!([again["new"], again["known"]]), json!([0, count]), "{kind}.{format}");
        }
    }
    shop.install.run(&["export", "transfers", "-o", "transfers.xlsx"]).expect_code(0);
    let books = shop.install.run(&[
        "reconcile",
        "--orders",
        "orders.xlsx",
        "--transfers",
        "transfers.xlsx",
        "--format",
        "json",
    ]);
    assert_eq!(serde_json::from_str::<Value>(&books.expect_code(0).stdout).unwrap()["orders"][1]["status"], "paid");
}

#[test]
fn the_api_filters_and_guards_text() {
    let shop = awkward_shop();
    let column = |query: &str, name: &str| -> Vec<String> {
        let reply = shop.daemon.try_get(&format!("/v1/exports/{query}"));
        assert_eq!(reply.status, 200, "{}", reply.text);
        csv_rows(&reply.text).into_iter().map(|row| row[name].clone()).collect()
    };
    assert_eq!(column("orders", "id")[..4], ["'=1+1", "007", "''@x", "a;'-2"]);
    assert_eq!(column("orders?status=paid", "paid"), ["19.99"]);
    assert_eq!(column("orders?since=2026-11-21", "id"), ["euros"]);
    assert_eq!(column("orders?until=2026-11-20", "id").len(), IDS.len());
    assert_eq!(column("refunds", "owed"), ["1"]);
    assert_eq!(column(&format!("transfers?address={}", hex(ANN)), "order_ids"), [r#"["007"]"#]);

    shop.node.pass(49 * HOUR);
    shop.daemon.wait_for_alert("refund_missing");
    assert_eq!(column("alerts?kind=refund_missing&since=2020-01-01", "refund_id"), ["r1"]);
    assert_eq!(column("alerts?until=2020-01-01", "id"), [""; 0]);
    for (query, field) in
        [("orders?format=pdf", "format"), ("wallets?since=2026-11-21", "since"), ("orders?limit=1", "limit")]
    {
        assert_eq!(shop.daemon.try_get(&format!("/v1/exports/{query}")).problem(400)["field"], field);
    }
}

#[test]
fn libreoffice_opens_the_workbook_with_the_right_sums() {
    if std::process::Command::new("soffice").arg("--version").output().is_err() {
        return skip_outside_ci("soffice is not installed");
    }
    let shop = awkward_shop();
    let download = shop.daemon.request(reqwest::Method::GET, "/v1/exports/orders?format=xlsx");
    let bytes = crate::support::runtime::block_on(async { download.send().await?.bytes().await }).unwrap();
    std::fs::write(path_of(&shop.install, "book.xlsx"), bytes).unwrap();
    let profile = format!("-env:UserInstallation=file://{}", path_of(&shop.install, "profile"));
    // UTF-8, with cells as they are shown, and every sheet to a file of its own.
    let filter = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true,false,false,-1";
    let mut soffice = shop.install.command("soffice");
    soffice.env("LC_ALL", "C.UTF-8").args([&profile, "--headless", "--convert-to", filter, "book.xlsx"]);
    assert!(soffice.output().unwrap().status.success());
    let sheet = |name| csv_rows(&std::fs::read_to_string(path_of(&shop.install, &format!("book-{name}.csv"))).unwrap());

    let orders = sheet("orders");
    assert_eq!(orders.iter().map(|row| &row["id"]).collect::<Vec<_>>()[..6], IDS);
    assert_eq!([&orders[0]["amount"], &orders[5]["amount"]], ["0.000001", "99,999,999.999999"]);
    let sum = |asset, column| {
        let row = sheet("totals").into_iter().find(|row| row["asset"] == asset && row["column"] == column).unwrap();
        row["sum of the cells"].clone()
    };
    assert_eq!([sum("USDC", "amount"), sum("USDC", "paid"), sum("EURC", "tax")], ["100,000,021.415", "19.99", "0.50"]);
}

#[test]
fn no_file_is_written_under_the_name_of_another_format() {
    let install = Install::offline();
    install.run(&["keys", "create", "makes the database"]).expect_code(0);
    for (command, name, right) in [
        ("export orders", "x.xls", "csv"),
        ("export orders", "x.json", "csv"),
        ("export orders --format xlsx", "x.csv", "xlsx"),
        ("journal --month 2026-11", "x.XLSX", "csv"),
    ] {
        let said = install.run(&Vec::from_iter(command.split(' ').chain(["-o", name]))).expect_code(2).stderr;
        assert!(said.contains(&format!("end it in .{right}")), "{said}");
        assert!(!std::fs::exists(path_of(&install, name)).unwrap());
    }
    for (name, start) in [("x.XLSX", "PK"), ("orders.2026-11", "\u{feff}id,")] {
        install.run(&["export", "orders", "-o", name]).expect_code(0);
        assert!(std::fs::read(path_of(&install, name)).unwrap().starts_with(start.as_bytes()), "{name}");
    }
}
