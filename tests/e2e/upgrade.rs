//! What a release has stored opens whole. `tests/fixtures` has a database of each released format.

use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::Value;
use settlewatch_devchain::Tx;

use crate::escrow::event;
use crate::support::daemon::Daemon;
use crate::support::database::Database;
use crate::support::http;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::records::*;
use crate::support::runtime::eventually;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn recorded_chain() -> Node {
    let (node, recorded) = (Node::start(), serde_json::from_str::<Value>(&read("chain.json")).unwrap());
    let number = |value: &Value| value.as_u64().unwrap();
    let mut chain = node.chain();
    let to_fork = number(&recorded["fork"]) - chain.head();
    chain.mine(to_fork);
    chain.reorg(0);
    chain.mine(number(&recorded["head"]) - number(&recorded["fork"]));
    for tx in recorded["transactions"].as_array().unwrap() {
        let logs = tx["logs"].as_array().unwrap().iter().map(event).collect();
        chain.place(number(&tx["block"]), Tx { logs, ..Tx::new(bytes(&tx["hash"])) });
    }
    drop(chain);
    node
}

/// Objects may have gained fields, and a list may have grown at its end.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{place}.{name}")))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, then)| assert_holds(&now[at], then, &format!("{place}[{at}]")))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// An installation whose database is the fixture, still in format 1. PostgreSQL gets it as that release laid it out.
fn of_format_1(node: &Node) -> Install {
    let install = Install::new(&node.url()).set("watch.addresses", [hex(SHOP)]);
    std::fs::write(install.database(), std::fs::read(fixture("books.sqlite")).unwrap()).unwrap();
    if let mut server @ Database::Postgres(_) = install.connect() {
        let schema = include_str!("../../migrations/0001_schema.sql");
        server.execute(&schema.replace(" TEXT", " TEXT COLLATE \"C\"").replace(" WITHOUT ROWID", ""));
        let mut file = Database::open(&format!("sqlite://{}", install.database().display()));
        for table in file.texts("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid") {
            let fields = file.texts(&format!("SELECT quote(name) || ', ' || name FROM pragma_table_info('{table}')"));
            let rows = file.texts(&format!("SELECT json_group_array(json_object({})) FROM {table}", fields.join(", ")));
            let rows = rows[0].replace('\'', "''");
            server.execute(&format!(
                "INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, '{rows}')"
            ));
        }
    }
    assert_eq!(format_of(&install), "1");
    install
}

fn format_of(install: &Install) -> String {
    install.connect().texts("SELECT value FROM settings WHERE name = 'schema_version'").remove(0)
}

/// Adds copies of an order's event, so that the upgrade takes a while.
fn lengthen_the_log(install: &Install) {
    install.connect().execute(
        "WITH RECURSIVE numbers (n) AS (SELECT 1001 UNION ALL SELECT n + 1 FROM numbers WHERE n < 6000) \
         INSERT INTO events SELECT n, subject, '{\"id\":' || n || substr(record, 8) FROM numbers, events WHERE seq = 1",
    );
}

fn wait_for_progress(process: &Process) {
    eventually("progress", || Some(()).filter(|()| process.output().contains(" events\n")).ok_or(process.output()));
}

#[test]
fn a_database_of_format_1_opens_whole_and_carries_on() {
    let node = recorded_chain();
    let install = of_format_1(&node);
    let events = install.connect().texts("SELECT record FROM events ORDER BY seq");
    let waiting = "SELECT endpoint || ' ' || event_seq FROM outbox UNION ALL SELECT body FROM deliveries ORDER BY 1";
    let waited = install.connect().texts(waiting);
    install.run(&["keys", "list"]).expect_code(0);
    assert_eq!((format_of(&install), install.connect().texts(waiting)), ("2".to_owned(), waited));
    // Only those of the transfer that a reorg removed have no row to point at.
    let whole = "SELECT kind FROM events WHERE subject IS NOT NULL \
        AND kind IN ('order.recorded', 'order.changed', 'order.amended', 'refund.changed', 'transfer.seen')";
    assert!(install.connect().texts(whole).len() <= 3, "{:?}", install.connect().texts(whole));

    let daemon = install.start();
    let request = daemon.request(Method::GET, "/v1/events?limit=1000").bearer_auth(read("admin-token").trim());
    let served = crate::support::runtime::block_on(async { request.send().await?.text().await }).unwrap();
    assert!(served.replace(r#""actor":null,"#, "").contains(&events.join(",")), "an event's text has changed");
    assert_whole_and_carries_on(&node, &install, &daemon);
}

#[test]
fn check_leaves_an_old_database_as_it_is_and_any_other_command_says_that_it_upgrades() {
    let node = recorded_chain();
    let install = of_format_1(&node);
    assert!(install.run(&["check"]).output().contains("will be upgraded at the first run"));
    assert_eq!(format_of(&install), "1");
    assert!(install.run(&["keys", "list"]).output().contains("has been upgraded"));
    assert_eq!(format_of(&install), "2");
}

#[test]
fn an_upgrade_that_is_killed_midway_changes_nothing_and_starts_again() {
    let node = recorded_chain();
    let install = of_format_1(&node);
    lengthen_the_log(&install);
    let upgrading = install.spawn(&["run"]);
    wait_for_progress(&upgrading);
    upgrading.signal("KILL");
    assert!(!upgrading.wait().output().contains("has been upgraded"));
    assert_eq!(format_of(&install), "1");
    assert_eq!(install.connect().texts("SELECT record FROM events WHERE seq > 1000").len(), 5_000);

    let daemon = install.start();
    assert_eq!(install.connect().texts("SELECT kind FROM events WHERE seq BETWEEN 1001 AND 6000").len(), 5_000);
    assert_whole_and_carries_on(&node, &install, &daemon);
}

#[test]
fn of_two_instances_that_start_at_once_one_upgrades_and_the_other_waits() {
    let node = recorded_chain();
    let install = of_format_1(&node);
    let Database::Postgres(_) = install.connect() else { return };
    lengthen_the_log(&install);
    let daemons = [install.spawn(&["run"]), install.spawn(&["run"])].map(Daemon::listening);
    assert_eq!(daemons.iter().filter(|daemon| daemon.process.output().contains("has been upgraded")).count(), 1);
    assert_whole_and_carries_on(&node, &install, &daemons[1]);
}

#[test]
fn a_database_is_not_upgraded_under_a_daemon_of_an_older_release() {
    let install = of_format_1(&recorded_chain());
    let lock = std::fs::File::create(install.database().with_added_extension("lock")).unwrap();
    lock.lock().unwrap();
    install.connect().execute("INSERT INTO leases VALUES ('leader', 1, 'older', 99999999999999, '{}')");
    let refusal = install.run(&["keys", "list"]).expect_code(2).stderr;
    assert!(refusal.contains("settlewatch is") && refusal.contains("running"), "{refusal}");
    assert_eq!(format_of(&install), "1");
}

fn assert_whole_and_carries_on(node: &Node, install: &Install, daemon: &Daemon) {
    let call = |method, path: &str| daemon.request(method, path).bearer_auth(read("admin-token").trim());
    let get = |path: &str| http::send(call(Method::GET, path)).success();
    let wait_for = |path: &str, field: &str, value: Value| {
        eventually(path, || {
            Some(get(path)).filter(|answer| answer[field] == value).ok_or(format!("no {field} {value}"))
        })
    };
    wait_for("/v1/status", "caught_up", true.into());
    daemon.try_get("/v1/orders").problem(401);

    let mut answers: Value = serde_json::from_str(&read("answers.json")).unwrap();
    // The fixture's channels were on ports that are now anybody's, so they are not configured here.
    let delivered = answers.as_object_mut().unwrap().remove("/v1/deliveries?state=delivered").unwrap();
    assert_holds(&get("/v1/deliveries?state=delivered&limit=1000")["data"], &delivered, "deliveries");
    for (path, then) in answers.as_object().unwrap() {
        match then.is_array() {
            true => assert_holds(
                &get(&format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' }))["data"],
                then,
                path,
            ),
            false => assert_holds(&get(path), then, path),
        }
    }
    let alerts = get("/v1/alerts?state=all&limit=1000");
    assert_eq!(ids(alerts["data"].as_array().unwrap()), ids(answers["/v1/alerts?state=all"].as_array().unwrap()));

    node.transfer([0x48; 20], SHOP, 21 * DOLLAR);
    node.transfer(SHOP, [0x46; 20], 2_500_000);
    wait_for("/v1/orders/open", "status", "paid".into());
    wait_for("/v1/refunds/r-imported", "status", "settled".into());
    install.run(&["verify"]).expect_code(0);
}
