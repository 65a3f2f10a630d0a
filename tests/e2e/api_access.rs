//! Who may use the API.

use std::os::unix::fs::PermissionsExt;

use reqwest::Method;

use crate::support::daemon::Daemon;
use crate::support::http::{self, Reply};
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::{DOLLAR, order};
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const ROLES: [&str; 4] = ["viewer", "ingest", "operator", "admin"];

#[test]
fn a_web_page_cannot_reach_the_demo() {
    let daemon = Daemon::demo();
    let post = |header, value: &str| {
        http::send(daemon.as_stranger(Method::POST, "/v1/orders").header(header, value).json(&order(
            "o1",
            DOLLAR,
            1_800_000_000,
        )))
    };
    post("host", "shop.example").problem(403);
    post("host", "localhost.shop.example").problem(403);
    post("origin", "https://shop.example").problem(403);
    post("origin", "null").problem(403);
    daemon.try_get("/v1/orders/o1").problem(404);

    post("host", daemon.url.replace("http://127.0.0.1", "localhost").as_str()).success();
    post("origin", &daemon.url).success();
}

#[test]
fn a_key_is_required_from_its_making_to_its_revocation() {
    let node = Node::start();
    let install = Install::new(&node.url());
    let create = |name| install.run(&["keys", "create", name]).expect_code(0).stdout.trim().to_owned();
    let (billing, support) = (create("billing"), create("support"));
    let daemon = install.start();
    let get_with = |token: &str| http::send(daemon.as_stranger(Method::GET, "/v1/orders").bearer_auth(token));

    daemon.try_get("/v1/orders").problem(401);
    get_with(&format!("{billing}0")).problem(401);
    get_with(&billing).success();
    assert_eq!(daemon.try_get("/healthz").status, 200);

    let listed = install.run(&["keys", "list"]).expect_code(0).output();
    assert!(listed.contains("billing") && listed.contains("support"), "{listed}");
    assert!(!listed.contains(&billing), "{listed}");

    install.run(&["keys", "revoke", "billing"]).expect_code(0);
    eventually("the revoked key to be refused", || match get_with(&billing).status {
        401 => Ok(()),
        status => Err(status.to_string()),
    });
    get_with(&support).success();
}

fn status_as_stranger(daemon: &Daemon) -> u16 {
    http::send(daemon.as_stranger(Method::GET, "/v1/orders")).status
}

#[test]
fn the_first_start_makes_a_key_for_its_owner_and_revoking_it_opens_nothing() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.settle();
    let Shop { daemon, install, .. } = shop;
    let file = install.database().with_extension("key");
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!((status_as_stranger(&daemon), &daemon.get("/v1/session")["role"]), (401, &"admin".into()));
    assert!(install.run(&["check-refund", "o1"]).expect_code(0).stdout.starts_with("send"));

    let first = daemon.key.clone();
    let log = daemon.stop().output();
    assert!(log.contains("settlewatch.key") && !log.contains(&first) && !log.contains("sign-in="), "{log}");
    let daemon = install.start();
    assert_eq!(daemon.key, first);

    install.run(&["keys", "revoke", "owner"]).expect_code(0);
    assert_eq!((status_as_stranger(&daemon), daemon.try_get("/v1/orders").status), (401, 401));
    daemon.stop();
    let daemon = install.start();
    assert_eq!((status_as_stranger(&daemon), daemon.try_get("/v1/orders").status), (401, 200));
    assert_ne!(daemon.key, first);
}

#[test]
fn another_programs_file_is_not_overwritten_with_a_key() {
    let install = Install::offline();
    install.write("settlewatch.key", "-----BEGIN PRIVATE KEY-----");
    let refused = install.run(&["run"]).expect_code(2);
    assert!(refused.stderr.contains("keys create") && !refused.stderr.contains("listening on"), "{}", refused.stderr);
    assert!(std::fs::read_to_string(install.database().with_extension("key")).unwrap().starts_with("-----"));
}

#[test]
fn a_terminal_is_shown_a_link_that_signs_in_once() {
    let node = Node::start();
    let install = Install::new(&node.url());
    let (daemon, code) = install.start_on_a_terminal();
    assert_eq!(http::send(daemon.as_stranger(Method::GET, "/v1/orders").bearer_auth(&code)).status, 401);
    let signed_in = sign_in(&daemon, &code);
    assert_eq!((&signed_in.success()["name"], status_with(&daemon, &signed_in)), (&"owner".into(), 200));
    sign_in(&daemon, &code).problem(401);
    assert!(!daemon.process.output().contains(&daemon.key));
}

/// A daemon with a key of each role, whose tokens are in the order of `ROLES`.
fn with_every_role() -> (Shop, Vec<String>) {
    let shop = Shop::open();
    let tokens = ROLES.iter().map(|role| shop.install.create_key(role, role)).collect();
    (shop, tokens)
}

#[test]
fn every_route_refuses_strangers_and_each_role_below_its_own() {
    let (Shop { daemon, .. }, tokens) = &with_every_role();
    let document = daemon.get("/openapi.json");
    let mut unguarded = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let Some(needed) = ROLES.iter().position(|role| operation["x-role"] == *role) else {
                unguarded.push(path.as_str());
                continue;
            };
            let request = || daemon.as_stranger(method.to_uppercase().parse().unwrap(), &path.replace(['{', '}'], ""));
            assert_eq!(http::send(request()).status, 401, "{method} {path}");
            for (rank, token) in tokens.iter().enumerate() {
                let reply = http::send(request().bearer_auth(token));
                let is_refused = reply.status == 403 && reply.text.contains("role");
                assert_eq!(is_refused, rank < needed, "{method} {path} as {}: {}", ROLES[rank], reply.text);
            }
        }
    }
    unguarded.sort();
    unguarded.dedup();
    assert_eq!(unguarded, ["/healthz", "/readyz", "/v1/session", "/v1/stripe"]);
}

fn sign_in(daemon: &Daemon, token: &str) -> Reply {
    http::send(daemon.as_stranger(Method::POST, "/v1/session").bearer_auth(token))
}

fn cookie_of(signed_in: &Reply) -> &str {
    signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap()
}

fn status_with(daemon: &Daemon, signed_in: &Reply) -> u16 {
    let cookies = format!("theme=é; {}", cookie_of(signed_in));
    http::send(daemon.as_stranger(Method::GET, "/v1/orders").header("cookie", cookies.as_bytes())).status
}

#[test]
fn a_session_changes_nothing_without_its_own_csrf_token() {
    let (Shop { daemon, node, .. }, tokens) = &with_every_role();
    let (session, other) = (sign_in(daemon, &tokens[1]), sign_in(daemon, &tokens[1]));
    let attributes = session.headers["set-cookie"].to_str().unwrap();
    assert!(attributes.ends_with("HttpOnly; SameSite=Strict"), "{attributes}");
    let change = |method, path, csrf: &str| {
        let request =
            daemon.as_stranger(method, path).header("cookie", cookie_of(&session)).header("x-csrf-token", csrf);
        http::send(request.json(&order("o1", DOLLAR, node.now())))
    };
    let [own, others] = [&session, &other].map(|reply| reply.success()["csrf_token"].as_str().unwrap().to_owned());

    change(Method::POST, "/v1/orders", "").problem(403);
    change(Method::POST, "/v1/orders", &others).problem(403);
    assert_eq!(change(Method::POST, "/v1/orders", &own).status, 201);
    change(Method::POST, "/v1/decisions", &own).problem(403);

    change(Method::DELETE, "/v1/session", "").problem(403);
    assert_eq!(change(Method::DELETE, "/v1/session", &own).status, 204);
    assert_eq!([status_with(daemon, &session), status_with(daemon, &other)], [401, 200]);

    let behind_tls = daemon.as_stranger(Method::POST, "/v1/session").header("origin", "https://books.example");
    assert!(http::send(behind_tls.bearer_auth(&tokens[0])).headers["set-cookie"].as_bytes().ends_with(b"; Secure"));
}

#[test]
fn a_session_ends_with_its_key_its_time_or_twenty_newer_ones() {
    let (Shop { daemon, install, .. }, tokens) = &with_every_role();
    let revoked = sign_in(daemon, &tokens[0]);
    assert_eq!(status_with(daemon, &revoked), 200);
    install.run(&["keys", "revoke", "viewer"]).expect_code(0);
    install.create_key("viewer", "admin");
    assert_eq!(status_with(daemon, &revoked), 401);

    let oldest = sign_in(daemon, &tokens[1]);
    let newer: Vec<_> = (0..20).map(|_| sign_in(daemon, &tokens[1])).collect();
    assert_eq!([status_with(daemon, &oldest), status_with(daemon, &newer[1])], [401, 200]);

    install.connect().execute("UPDATE sessions SET expires_ms = expires_ms - 12 * 3600 * 1000");
    assert_eq!(status_with(daemon, &newer[19]), 401);
}

#[test]
fn ten_wrong_keys_pause_signing_in_but_not_the_api() {
    let (Shop { daemon, .. }, tokens) = &with_every_role();
    (0..10).for_each(|_| _ = sign_in(daemon, "sw_wrong").problem(401));
    let refused = sign_in(daemon, &tokens[0]);
    refused.problem(429);
    assert!(refused.headers.contains_key("retry-after"));
    http::send(daemon.as_stranger(Method::GET, "/v1/orders").bearer_auth(&tokens[0])).success();
}
