//! Who may use the API.

use reqwest::Method;

use crate::support::http;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::{DOLLAR, order};
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

#[test]
fn with_no_key_a_web_page_cannot_reach_it() {
    let Shop { daemon, node, .. } = &Shop::open();
    let post = |header, value: &str| {
        http::send(daemon.request(Method::POST, "/v1/orders").header(header, value).json(&order(
            "o1",
            DOLLAR,
            node.now(),
        )))
    };
    post("host", "shop.example").problem(403);
    post("host", "localhost.shop.example").problem(403);
    post("origin", "https://shop.example").problem(403);
    post("origin", "null").problem(403);
    assert!(daemon.list("/v1/orders").is_empty());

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
    let get_with = |token: &str| http::send(daemon.request(Method::GET, "/v1/orders").bearer_auth(token));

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

#[test]
fn with_no_key_it_refuses_to_listen_beyond_loopback() {
    let node = Node::start();
    let refused = Install::new(&node.url()).set("api.listen", "0.0.0.0:0").run(&["run"]);
    assert_ne!(refused.code, Some(0));
    assert!(refused.stderr.contains("keys create"), "{}", refused.stderr);
    assert!(!refused.stderr.contains("listening on"), "{}", refused.stderr);
}
