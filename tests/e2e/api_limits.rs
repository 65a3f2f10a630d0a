//! What one client can cost the daemon.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::{DOLLAR, order, with};
use crate::support::runtime::{PATIENCE, eventually};
use crate::support::shop::Shop;

/// Opens a connection, and sends this much on it. The daemon's key follows any `host` header.
fn send(daemon: &Daemon, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let text =
        text.replace("host: localhost\r\n", &format!("host: localhost\r\nauthorization: Bearer {}\r\n", daemon.key));
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// All that comes until the daemon hangs up.
fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

fn post_head(length: usize) -> String {
    format!("POST /v1/orders HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

#[test]
fn a_body_past_a_limit_is_refused_by_name() {
    let Shop { daemon, node, .. } = &Shop::open_with(|install| {
        install.set("api.max_body_mib", 1).set("api.max_batch", 2).set("api.max_nesting", 20)
    });
    let orders = |count| (0..count).map(|n| order(&format!("o{n}"), DOLLAR, node.now())).collect::<Value>();
    let detail = |body: &Value, status| daemon.try_post("/v1/orders", body).problem(status)["detail"].to_string();

    daemon.post("/v1/orders", &orders(2));
    assert!(detail(&orders(3), 413).contains("limit of 2 records"));
    assert!(detail(&json!("x".repeat(8 << 20)), 413).contains("limit of 1 MiB"));
    assert!(rest_of(send(daemon, &post_head((1 << 20) + 1))).starts_with("HTTP/1.1 413"), "it waited for the body");

    let nested = |depth| json!({"metadata": (1..depth).fold(json!(0), |inner, _| json!([inner]))});
    assert!(detail(&nested(21), 400).contains("limit of 20"));
    daemon.try_post("/v1/orders", &nested(20)).problem(422);
    let brackets = json!({"note": "\"[{".repeat(30)});
    daemon.post("/v1/orders", &with(order("brackets", DOLLAR, node.now()), "metadata", brackets));
}

#[test]
fn headers_past_64_kib_are_refused() {
    let shop = Shop::open();
    for (length, status) in [(65_000, "200"), (66_000, "431")] {
        let filler = "x".repeat(length);
        let request = format!("GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nx: {filler}\r\n\r\n");
        assert_eq!(rest_of(send(&shop.daemon, &request)).split(' ').nth(1), Some(status));
    }
}

#[test]
fn one_key_past_its_rate_holds_up_no_other() {
    let node = Node::start();
    let install = Install::new(&node.url()).set("api.requests_per_second", 1);
    let [busy, calm] = ["busy", "calm"].map(|name| install.create_key(name, "viewer"));
    let daemon = install.start();
    let get = |token| http::send(daemon.request(Method::GET, "/v1/orders").bearer_auth(token));

    let refused = eventually("a refusal", || Some(get(&busy)).filter(|reply| !reply.is_success()).ok_or("200".into()));
    refused.problem(429);
    assert_eq!(refused.headers["retry-after"], "1");
    get(&calm).success();
    assert_eq!(daemon.try_get("/healthz").status, 200);
}

#[test]
fn slow_and_idle_clients_are_hung_up_on() {
    let node = Node::start();
    let daemon = Install::new(&node.url()).set("api.client_timeout", "500ms").start();
    let [silent, slow_head, slow_body, idle] =
        ["", "GET /healthz HTTP/1.1\r\nho", &post_head(10), "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"]
            .map(|text| send(&daemon, text));
    assert_eq!([rest_of(silent), rest_of(slow_head)], ["", ""]);
    assert!(rest_of(slow_body).starts_with("HTTP/1.1 408"));
    assert!(rest_of(idle).starts_with("HTTP/1.1 200"));
}

#[test]
fn a_client_that_never_reads_holds_its_connection_only_for_a_while() {
    let node = Node::start();
    let daemon = Install::new(&node.url()).set("api.max_connections", 1).set("api.client_timeout", "3s").start();
    // The answers are far more than the sockets' buffers hold.
    let _unread = send(&daemon, &"GET /openapi.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(500));

    let wait_for = |status| {
        eventually(&format!("a {status}"), || match http::try_send(daemon.request(Method::GET, "/healthz")) {
            Ok(reply) if reply.status == status => Ok(reply),
            other => Err(format!("{other:?}")),
        })
    };
    let refused = wait_for(503);
    assert!(refused.problem(503)["detail"].to_string().contains("api.max_connections"));
    assert!(refused.headers.contains_key("retry-after"));
    wait_for(200);
}
