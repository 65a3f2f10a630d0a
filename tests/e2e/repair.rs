//! `rescan` and `verify`.

use settlewatch_devchain::{Tx, USDC};

use crate::support::records::*;
use crate::support::shop::Shop;

const MISSED_TX: [u8; 32] = [7; 32];

/// Slips Ann's payment into a block that the daemon has read, as if the node had left it out. Returns the block.
fn shop_that_missed_a_payment() -> (Shop, u64) {
    let shop = Shop::open();
    shop.daemon.post("/v1/orders", &order("missed", 3 * DOLLAR, shop.node.now()));
    let block = shop.node.head() + 100;
    shop.node.pass(HOUR);
    shop.sell("seen");
    shop.settle();
    shop.node.chain().place(block, Tx::new(MISSED_TX).transfer(USDC, ANN, SHOP, 3 * DOLLAR));
    shop.settle();
    assert_eq!(shop.daemon.get("/v1/orders/missed")["status"], "pending");
    (shop, block)
}

#[test]
fn a_rescan_beside_the_daemon_finds_what_was_missed_and_doubles_nothing() {
    let (shop, block) = shop_that_missed_a_payment();
    let (from, to) = ((block - 50).to_string(), shop.daemon.get("/v1/status")["final_block"].to_string());
    for _ in 0..2 {
        shop.install.run(&["rescan", "--from", &from, "--to", &to]).expect_code(0);
        shop.daemon.wait_for_status("/v1/orders/missed", "paid");
        shop.settle();
        assert_eq!(shop.daemon.list("/v1/transfers").len(), 2);
        assert_eq!(shop.daemon.get("/v1/orders/seen")["status"], "paid");
    }
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn verify_sees_a_missed_transfer_in_the_balance() {
    let (shop, _) = shop_that_missed_a_payment();
    shop.daemon.stop();
    shop.install.run(&["verify", "--offline"]).expect_code(0);
    let output = shop.install.run(&["verify"]).expect_code(1).output();
    assert!(output.contains(&hex(MISSED_TX)), "{output}");
}

#[test]
fn verify_sees_a_book_that_was_tampered_with() {
    assert_verify_names_the_order_after("UPDATE orders SET paid = refunded");
}

#[test]
fn verify_sees_a_transfer_that_was_tampered_with() {
    assert_verify_names_the_order_after(r#"UPDATE transfers SET details = '{"amount":"9"}'"#);
}

#[test]
fn verify_says_when_the_books_are_of_other_settings_and_a_restart_matches_closed_books_again() {
    let shop = Shop::open();
    shop.daemon.post("/v1/orders", &order("unpaid", DOLLAR, shop.node.now()));
    shop.node.pass(48 * HOUR);
    shop.daemon.wait_for_status("/v1/orders/unpaid", "expired");
    shop.daemon.stop();

    let install = shop.install.set("matching.payment_window", "30d");
    let output = install.run(&["verify", "--offline"]).expect_code(1).output();
    assert!(output.contains("not yet matched under these settings"), "{output}");
    install.start().wait_for_status("/v1/orders/unpaid", "pending");
    install.run(&["verify", "--offline"]).expect_code(0);
}

#[test]
fn a_record_that_is_being_scanned_excuses_no_other_records_alert() {
    let shop = Shop::open();
    shop.miss_a_refund();
    shop.daemon.stop();
    // With no node, the history of this order can never be read.
    let install = shop.install.set("chain.rpc_urls", ["http://127.0.0.1:1"]);
    let daemon = install.start();
    let unread = daemon.post("/v1/orders", &with(order("o2", DOLLAR, shop.node.now() - DAY), "payee", hex(BOB)));
    assert_eq!(unread["history"], "scanning");
    daemon.stop();
    install.run(&["verify", "--offline"]).expect_code(0);

    let cancel = r#"UPDATE refunds SET details = '{"cancelled":true}'"#;
    assert_eq!(install.connect().execute(cancel), 1);
    let output = install.run(&["verify", "--offline"]).expect_code(1).output();
    assert!(output.contains("refund_missing alert"), "{output}");
}

#[test]
fn the_largest_refunds_leave_a_database_that_opens() {
    let shop = Shop::open();
    shop.sell("o1");
    for id in ["r1", "r2"] {
        shop.daemon
            .post("/v1/refunds", &with(refund(id, "o1", DOLLAR, shop.node.now()), "amount", "1000000000000000000"));
    }
    shop.wait(49 * HOUR);
    shop.daemon.stop();
    let daemon = shop.install.start();
    daemon.wait_for_final(shop.node.head() - 1);
    assert_eq!(daemon.list("/v1/alerts?kind=refund_exceeds_payment").len(), 2);
    let month = &rfc3339(shop.node.now())[..7];
    for path in ["/v1/totals".to_owned(), "/v1/queue".to_owned(), format!("/v1/months/{month}")] {
        daemon.get(&path);
    }
    shop.install.run(&["verify"]).expect_code(0);
}

#[cfg(unix)]
#[test]
fn a_new_database_file_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let install = crate::support::install::Install::offline().on_sqlite();
    install.run(&["keys", "create", "admin"]).expect_code(0);
    assert_eq!(install.database().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[track_caller]
fn assert_verify_names_the_order_after(tampering: &'static str) {
    let shop = Shop::open();
    shop.sell("order-1");
    shop.settle();
    shop.daemon.stop();
    shop.install.run(&["verify"]).expect_code(0);

    assert_eq!(shop.install.connect().execute(tampering), 1);
    let output = shop.install.run(&["verify", "--offline"]).expect_code(1).output();
    assert!(output.contains("order-1"), "{output}");
}
