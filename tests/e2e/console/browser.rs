//! Sets up a daemon for each script in `tests/browser`, which drives Chromium.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;
use settlewatch_testkit::providers::profiles::BASE_PUBLIC;

use super::busy_month;
use crate::providers::server::Providers;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::shop::Shop;
use crate::support::skip_outside_ci;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TIME_FOR_A_SCRIPT: Duration = Duration::from_secs(900);
const BLOCK_TIME: Duration = Duration::from_millis(200);

/// Outside CI, a machine without Chromium skips the test.
fn chromium() -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let installed =
        ["chromium", "chromium-browser", "google-chrome"].map(|name| folders.iter().map(move |at| at.join(name)));
    let found = installed.into_iter().flatten().find(|program| program.is_file());
    let found = found.filter(|_| Path::new(ROOT).join("tests/tools/node_modules/playwright-core").exists());
    if found.is_none() {
        skip_outside_ci("it needs chromium, and `npm ci` in tests/tools");
    }
    found
}

/// The command that runs a script, and its turn: each browser wants a core or two.
pub fn browser_script(script: &str) -> Option<(Command, MutexGuard<'static, ()>)> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let mut node = Command::new("node");
    node.arg(format!("{ROOT}/tests/browser/{script}.mjs")).env("CHROMIUM", chromium()?);
    Some((node, ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Runs a script against the shop, while its chain goes on at Base's pace. The script finds each key under its
/// role's name. With no roles, it starts signed in with the first key.
fn drive(script: &str, roles: &[&str], open: impl FnOnce() -> Shop) {
    let Some((mut node, _turn)) = browser_script(script) else { return };
    let shop = open();
    node.env("CONSOLE_URL", &shop.daemon.url);
    node.envs(roles.iter().map(|role| (format!("KEY_{}", role.to_uppercase()), shop.install.create_key(role, role))));
    node.envs(roles.is_empty().then_some(("KEY_OWNER", &shop.daemon.key)));
    let output = shop.daemon.process.output();
    node.envs(output.split_whitespace().find(|word| word.contains("#sign-in=")).map(|link| ("SIGN_IN_LINK", link)));

    let (mut process, started) = (Process::spawn(&mut node), Instant::now());
    let mut sent = 0;
    while process.is_running() && started.elapsed() < TIME_FOR_A_SCRIPT {
        // A script moves money by printing a line.
        for line in
            process.output().lines().filter_map(|line| line.strip_prefix("transfer ")?.strip_suffix(';')).skip(sent)
        {
            let [from, to, amount] = serde_json::from_str(line).unwrap();
            shop.node.transfer(bytes(&from), bytes(&to), units(&amount));
            sent += 1;
        }
        let behind = jiff::Timestamp::now().as_second().unsigned_abs().saturating_sub(shop.node.now());
        shop.node.pass(behind);
        std::thread::sleep(BLOCK_TIME);
    }
    process.wait().expect_code(0);
}

fn empty_shop() -> Shop {
    busy_month::shop_since(0, |install| install)
}

#[test]
fn exceptions_are_worked_from_alert_to_resolution() {
    drive("exceptions", &["operator"], busy_month::shop);
}

#[test]
fn refunds_and_rotations_are_checked_before_they_are_stored() {
    drive("forms", &[], busy_month::shop);
}

/// Over a month old, with a stranded refund, and with no grace before an alert.
fn shop_with_a_stranded_refund(configure: impl FnOnce(Install) -> Install) -> Shop {
    let shop = busy_month::shop_since(33 * DAY, |install| configure(install.set("matching.grace", "1s")));
    let Shop { daemon, node, .. } = &shop;
    daemon.post("/v1/orders", &order("stranded", 50 * DOLLAR, node.now()));
    node.transfer(ANN, SHOP, 50 * DOLLAR);
    shop.wait(HOUR);
    daemon.post("/v1/wallets", &with(rotation(node.now()), "label", "Ann"));
    daemon.post("/v1/refunds", &refund("r-stranded", "stranded", 20 * DOLLAR, node.now()));
    shop.wait(60);
    node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(33 * DAY - 2 * HOUR);
    shop
}

#[test]
fn no_action_goes_ahead_on_what_another_browser_or_the_chain_has_changed() {
    drive("races", &["admin", "operator"], || shop_with_a_stranded_refund(|install| install));
}

#[test]
fn mistakes_are_previewed_put_right_and_told_in_sentences() {
    let receiver = Receiver::start();
    receiver.set_failing(true);
    let table = format!("{}, statuses = 'refunds'", receiver.address_and_secret());
    drive("corrections", &["ingest", "operator"], || {
        shop_with_a_stranded_refund(|install| install.with_webhook(&table))
    });
}

#[test]
fn a_payout_is_picked_downloaded_and_seen_to_settle() {
    drive("payouts", &["admin", "operator"], || {
        busy_month::shop_since(0, |install| install.set("link.listen", "127.0.0.1:0").set("matching.grace", "1s"))
    });
}

#[test]
fn a_lack_of_logs_is_shown_on_every_page_and_node_by_node() {
    let providers = Providers::start(&[BASE_PUBLIC], None, 0);
    let install = providers.install();
    drive("nodes", &[], || Shop { daemon: install.start(), install, node: Node::start() });
}

#[test]
fn a_file_is_previewed_and_then_imported() {
    drive("import", &[], empty_shop);
}

#[test]
fn each_role_signs_in_and_is_offered_what_it_may_do() {
    drive("sign-in", &["viewer", "operator"], || {
        let Shop { daemon, install, node } = busy_month::shop();
        daemon.stop();
        Shop { daemon: install.start_on_a_terminal().0, install, node }
    });
}

#[test]
fn markup_in_an_id_a_label_or_a_note_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>\"'</td>/#?%&+";
    drive("markup", &[], || {
        let shop = busy_month::shop_since(50 * HOUR, |install| install);
        let Shop { daemon, node, .. } = &shop;
        daemon.post("/v1/wallets", &json!({"address": hex(ANN), "label": MARKUP, "customer": MARKUP}));
        daemon.post("/v1/orders", &with(order(MARKUP, DOLLAR, node.now()), "metadata", json!({MARKUP: MARKUP})));
        node.transfer(ANN, SHOP, DOLLAR);
        daemon.post("/v1/refunds", &with(refund(MARKUP, MARKUP, DOLLAR, node.now()), "reason", MARKUP));
        shop.wait(49 * HOUR);
        daemon.wait_for_alert("refund_missing");
        shop
    });
}

#[test]
fn every_page_is_sound_when_full() {
    let receiver = Receiver::start();
    drive("tour", &["admin"], || busy_month::shop_with(|install| receiver.subscribe(install)));
}

#[test]
fn every_page_is_sound_when_empty() {
    drive("tour", &[], empty_shop);
}

#[test]
fn the_finance_guide_leads_from_an_alert_to_a_closed_month() {
    let Some((mut node, _turn)) = browser_script("finance") else { return };
    let demo = Daemon::demo();
    let month = demo.process.output().split_once("#/books/").unwrap().1[.."2026-11".len()].to_owned();
    let (mut process, started) =
        (Process::spawn(node.env("CONSOLE_URL", &demo.url).env("MONTH", month)), Instant::now());
    while process.is_running() && started.elapsed() < TIME_FOR_A_SCRIPT {
        std::thread::sleep(BLOCK_TIME);
    }
    process.wait().expect_code(0);
}
