//! What a release has stored opens whole. `tests/fixtures` has a database of each released format.

use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::Value;
use settlewatch_devchain::Tx;
use settlewatch_testkit::Scratch;

use crate::escrow::event;
use crate::support::http;
use crate::support::install::Install;
use crate::support::node::Node;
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

#[test]
fn a_database_of_format_1_opens_whole_and_carries_on() {
    let (node, scratch) = (recorded_chain(), Scratch::new());
    let mut install = Install::new(&node.url()).on_sqlite().set("watch.addresses", [hex(SHOP)]);
    std::fs::write(install.database(), std::fs::read(fixture("books.sqlite")).unwrap()).unwrap();
    if scratch.is_postgres() {
        install.run(&["migrate", "--to", &scratch.url]).expect_code(0);
        install = install.set("database.url", scratch.url.as_str());
    }
    let daemon = install.start();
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
