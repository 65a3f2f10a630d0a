//! `settlewatch check`, and keeping the keys in node URLs out of sight.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::install::{BINARY, Install};
use crate::support::node::{Node, calls};
use crate::support::process::Process;
use crate::support::runtime::Server;

/// Providers put the customer's key in the path or the query.
fn with_keys(url: &str) -> String {
    format!("{url}/v2/hidden-in-path?apikey=hidden-in-query")
}

#[track_caller]
fn assert_no_keys(output: &str) {
    assert!(!output.contains("hidden-in") && !output.contains("apikey"), "{output}");
}

/// A port that refuses connections. Holding the socket keeps anything else from taking it.
fn dead_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

fn on_optimism(node: &Node) -> Server {
    let chain = node.chain().clone();
    node.behind(move |request| {
        let answer = |call: &Value| match call["method"].as_str() {
            Some("eth_chainId") => json!({"jsonrpc": "2.0", "id": call["id"], "result": "0xa"}),
            _ => chain.answer(call),
        };
        let answers = if request.is_array() { calls(request).iter().map(answer).collect() } else { answer(request) };
        Some(Json(answers).into_response())
    })
}

#[test]
fn a_good_node_passes() {
    let node = Node::start();
    let output = Install::new(&with_keys(&node.url())).run(&["check"]).expect_code(0).output();
    assert!(output.contains("node 1: is on Base"), "{output}");
    assert_no_keys(&output);
}

#[test]
fn a_node_on_another_chain_fails() {
    let elsewhere = on_optimism(&Node::start());
    let output = Install::new(&with_keys(&elsewhere.url())).run(&["check"]).expect_code(1).output();
    assert!(output.contains("chain 10") && output.contains("8453"), "{output}");
    assert_no_keys(&output);
}

#[test]
fn a_dead_port_fails_even_beside_a_good_node() {
    let (node, (_socket, dead)) = (Node::start(), dead_port());
    for scheme in ["http", "ws"] {
        let urls = [node.url(), with_keys(&format!("{scheme}://{dead}"))];
        let output = Install::new(&node.url()).set("chain.rpc_urls", urls).run(&["check"]).expect_code(1).output();
        assert!(output.contains("node 2: cannot be reached"), "{output}");
        assert_no_keys(&output);
    }
}

#[test]
fn a_misspelt_key_is_named_with_the_nearest() {
    let node = Node::start();
    let finished = Install::new(&node.url()).set("chain.pol_interval", "1s").run(&["check"]);
    assert_ne!(finished.code, Some(0));
    let output = finished.output();
    assert!(output.contains("pol_interval") && output.contains("poll_interval"), "{output}");
}

#[test]
fn a_daemon_that_loses_its_nodes_shows_no_keys() {
    let (node, (_socket, dead)) = (Node::start(), dead_port());
    let failing = node.behind(|_| Some(axum::http::StatusCode::INTERNAL_SERVER_ERROR.into_response()));
    let urls = [format!("http://{dead}"), format!("ws://{dead}"), failing.url()].map(|url| with_keys(&url));
    let install = Install::new(&node.url()).set("chain.rpc_urls", urls).set("chain.stall_after", "1s");
    let daemon = install.start();
    daemon.wait_for_alert("watcher_stalled");

    for path in ["/metrics", "/readyz", "/v1/status", "/v1/alerts", "/v1/events"] {
        assert_no_keys(&daemon.try_get(path).text);
    }
    let log = daemon.stop().output();
    assert!(["node 1", "node 2", "node 3"].iter().all(|node| log.contains(node)), "{log}");
    assert_no_keys(&log);
}

/// Without a config file, and with no node but a dead one.
fn run_bare(args: &[&str], variables: &[(&str, &str)]) -> String {
    let install = Install::offline();
    let mut command = install.command(BINARY);
    command.env("SETTLEWATCH__CHAIN__RPC_URLS", "http://127.0.0.1:1");
    Process::spawn(command.args(args).envs(variables.iter().copied())).wait().output()
}

#[test]
fn a_url_in_the_wrong_place_is_not_repeated() {
    let url = &with_keys("http://127.0.0.1:1");
    for args in [
        &[url.as_str()][..],
        &["migrate", url],
        &["check", url],
        &["check", "--config", url],
        &["verify", "--config", url],
        &["run", &format!("--watch={url}")],
        &["run", "--since", url],
    ] {
        let output = run_bare(args, &[]);
        assert!(output.contains("[URL]"), "{output}");
        assert_no_keys(&output);
    }
}

#[test]
fn a_variable_that_is_almost_a_setting_gets_a_warning() {
    let variables =
        [("SETTLEWATCH_DATABASE_URL", "hidden-in"), ("SETTLEWATCH_LOG", "loud"), ("SETTLEWATCH_SERVICE_HOST", "x")];
    let output = run_bare(&["keys", "list"], &variables);
    let ignored = output.lines().filter_map(|line| Some(line.strip_prefix("warning: ")?.split_once(" is ignored")?.0));
    assert_eq!(Vec::from_iter(ignored), ["SETTLEWATCH_LOG", "SETTLEWATCH_DATABASE_URL"]);
    assert_no_keys(&output);
}
