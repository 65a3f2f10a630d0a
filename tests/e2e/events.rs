//! The event log, by page and as a stream.

use reqwest::{Method, Response};
use serde_json::Value;

use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::records::{ANN, DOLLAR, SHOP, order};
use crate::support::runtime::block_on;
use crate::support::shop::Shop;

struct Stream {
    response: Response,
    unread: String,
}

impl Stream {
    fn open(daemon: &Daemon, path: &str, last_event_id: Option<&str>) -> Self {
        let mut request = daemon.request(Method::GET, path).header("accept", "text/event-stream");
        if let Some(id) = last_event_id {
            request = request.header("last-event-id", id);
        }
        let response = block_on(async { request.send().await }).unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: String::new() }
    }

    /// The next event's id and data. The client's timeout bounds the wait.
    fn next(&mut self) -> (String, Value) {
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                let chunk = block_on(self.response.chunk()).unwrap().expect("the stream ended");
                self.unread.push_str(&String::from_utf8_lossy(&chunk));
                continue;
            };
            let event: String = self.unread.drain(..end + 2).collect();
            let field = |name| event.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
            if let Some(data) = field("data:") {
                return (field("id:").expect("an event has an id").to_owned(), serde_json::from_str(data).unwrap());
            }
        }
    }
}

#[test]
fn an_event_names_the_key_that_caused_it() {
    let shop = Shop::open();
    let token = shop.install.create_key("checkout", "admin");
    let request = shop.daemon.as_stranger(Method::POST, "/v1/orders").bearer_auth(token);
    http::send(request.json(&order("o1", DOLLAR, shop.node.now()))).success();
    shop.node.transfer(ANN, SHOP, DOLLAR);
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");

    let events = shop.daemon.list("/v1/events");
    let actor_of = |kind: &str| events.iter().rfind(|event| event["type"] == kind).unwrap().get("actor").cloned();
    assert_eq!(actor_of("order.recorded"), Some("checkout".into()));
    assert_eq!([actor_of("transfer.seen"), actor_of("order.changed")], [Some("system".into()), Some("system".into())]);
}

#[test]
fn the_stream_replays_the_log_and_goes_on_live() {
    let shop = Shop::open();
    let daemon = &shop.daemon;
    shop.miss_a_refund();
    let logged = daemon.list("/v1/events");
    assert!(logged.iter().any(|event| event["type"] == "alert.opened"), "{logged:?}");

    let mut stream = Stream::open(daemon, "/v1/events?after=0", None);
    let (ids, streamed): (Vec<_>, Vec<_>) = logged.iter().map(|_| stream.next()).unzip();
    assert_eq!(streamed, logged);
    assert_eq!(daemon.get(&format!("/v1/events?after={}", ids[0]))["data"][0], logged[1]);
    assert_eq!(Stream::open(daemon, "/v1/events", Some(&ids[0])).next().1, logged[1]);

    daemon.post("/v1/orders", &order("a-later-order", DOLLAR, shop.node.now()));
    let (_, live) = stream.next();
    assert!(live.to_string().contains("a-later-order"), "{live}");
}

#[test]
fn an_open_stream_does_not_hold_up_sigterm() {
    let shop = Shop::open();
    shop.sell("o1");
    let mut stream = Stream::open(&shop.daemon, "/v1/events?after=0", None);
    stream.next();
    shop.daemon.stop();
}
