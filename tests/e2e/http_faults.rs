//! Nodes, and the proxies before them, that answer with something other than JSON-RPC.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};

use crate::support::install::Install;
use crate::support::node::{Node, calls, log_range};
use crate::support::records::*;
use crate::support::shop::Shop;

#[test]
fn a_429_is_waited_out_for_as_long_as_it_asks() {
    let node = Node::start();
    let since_refusal = Arc::new(Mutex::new(Vec::new()));
    let (seen, refused_at) = (since_refusal.clone(), Mutex::new(None));
    let payment_block = node.head() + 1000;
    let limited = node.behind(move |request| {
        let mut refused_at = refused_at.lock().unwrap();
        if let Some(at) = *refused_at {
            seen.lock().unwrap().push(Instant::now() - at);
        } else if calls(request).iter().filter_map(log_range).any(|range| range.contains(&payment_block)) {
            *refused_at = Some(Instant::now());
            return Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")], "slow down").into_response());
        }
        None
    });
    let shop = Shop::on(node, Install::new(&limited.url()));
    shop.daemon.post("/v1/orders", &order("o1", DOLLAR, shop.node.now()));
    shop.settle();
    let gap = payment_block - shop.node.head() - 6;
    shop.node.chain().mine(gap);
    shop.node.transfer(ANN, SHOP, DOLLAR);

    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
    let since_refusal = since_refusal.lock().unwrap();
    assert!(!since_refusal.is_empty(), "no request was refused");
    // Requests that were already under way may arrive just after the refusal.
    let too_soon = Duration::from_millis(500)..Duration::from_secs(3);
    assert!(!since_refusal.iter().any(|after| too_soon.contains(after)), "{since_refusal:?}");
}

#[test]
fn a_bare_413_teaches_the_range_limit() {
    let node = Node::start();
    let ordered_at = node.now();
    node.pass(HOUR);
    node.transfer(ANN, SHOP, DOLLAR);
    node.pass(5 * HOUR);
    let (refused, served) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counts = (refused.clone(), served.clone());
    let limited = node.behind(move |request| {
        let widest = calls(request).iter().filter_map(log_range).map(Iterator::count).max()?;
        if widest > 500 { &counts.0 } else { &counts.1 }.fetch_add(1, Ordering::SeqCst);
        (widest > 500).then(|| StatusCode::PAYLOAD_TOO_LARGE.into_response())
    });
    let shop = Shop::on(node, Install::new(&limited.url()));
    shop.daemon.post("/v1/orders", &order("o1", DOLLAR, ordered_at));
    shop.settle();

    assert_eq!(shop.daemon.get("/v1/orders/o1")["status"], "paid");
    let (refused, served) = (refused.load(Ordering::SeqCst), served.load(Ordering::SeqCst));
    assert!(refused > 0 && refused * 4 < served, "{refused} refused, {served} served");
}

#[test]
fn an_answer_of_logs_over_the_limit_is_left_unread_and_asked_for_in_parts() {
    let node = Node::start();
    let ordered_at = node.now();
    node.transfer(ANN, SHOP, DOLLAR);
    node.pass(HOUR);
    let oversized = Arc::new(AtomicUsize::new(0));
    let count = oversized.clone();
    let proxied = node.behind(move |request| {
        calls(request).iter().filter_map(log_range).map(Iterator::count).find(|&blocks| blocks > 1_500)?;
        count.fetch_add(1, Ordering::SeqCst);
        // Whoever reads this to its end gives the node up.
        let error = r#"{"jsonrpc": "2.0", "id": null, "error": {"code": 402, "message": "Payment Required"}}"#;
        Some((" ".repeat(16 << 20) + error).into_response())
    });
    let shop = Shop::on(node, Install::new(&proxied.url()));
    shop.daemon.post("/v1/orders", &order("o1", DOLLAR, ordered_at));

    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
    assert!(oversized.load(Ordering::SeqCst) > 0);
}

#[test]
fn an_html_page_is_not_taken_for_an_empty_answer() {
    for status in [StatusCode::OK, StatusCode::BAD_GATEWAY] {
        let node = Node::start();
        let pages_left = Arc::new(AtomicUsize::new(0));
        let left = pages_left.clone();
        let proxied = node.behind(move |request| {
            calls(request).iter().find(|call| call["method"] == "eth_getLogs")?;
            left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).ok()?;
            Some((status, Html("<!DOCTYPE html><title>Just a moment</title>")).into_response())
        });
        let shop = Shop::on(node, Install::new(&proxied.url()));
        shop.daemon.post("/v1/orders", &order("o1", DOLLAR, shop.node.now()));
        shop.settle();

        pages_left.store(3, Ordering::SeqCst);
        shop.node.transfer(ANN, SHOP, DOLLAR);
        shop.settle();
        assert_eq!(shop.daemon.get("/v1/orders/o1")["status"], "paid", "{status}");
        assert_eq!(pages_left.load(Ordering::SeqCst), 0);
    }
}

#[test]
fn a_failing_node_is_passed_over_for_the_next() {
    let node = Node::start();
    let failing = node.behind(|_| Some(StatusCode::SERVICE_UNAVAILABLE.into_response()));
    let install = Install::new(&node.url()).set("chain.rpc_urls", [failing.url(), node.url()]);
    let shop = Shop::on(node, install);
    shop.sell("o1");
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
}
