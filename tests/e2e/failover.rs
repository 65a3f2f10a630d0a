//! Several instances on PostgreSQL.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use tokio::net::TcpSocket;

use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::postgres::Postgres;
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::runtime::{block_on, eventually};
use crate::support::{http, private_postgres};

struct Cluster {
    node: Node,
    install: Install,
    postgres: Postgres,
}

impl Cluster {
    fn open() -> Option<Self> {
        let postgres = private_postgres()?;
        let node = Node::start();
        Some(Self { install: Install::new(&node.url()).set("database.url", postgres.url()), node, postgres })
    }
}

fn wait_for_role(daemon: &Daemon, role: &str) {
    eventually(role, || {
        let reply = daemon.try_get("/v1/status");
        if reply.is_success() && reply.success()["role"] == role { Ok(()) } else { Err(reply.text) }
    });
}

/// Sells to Ann and refunds her rotated wallet, through each instance in turn. Each sale opens exactly one alert.
struct Load<'a> {
    node: &'a Node,
    urls: Mutex<[String; 2]>,
    key: String,
    sales: AtomicU64,
    is_over: AtomicBool,
}

impl Load<'_> {
    fn trade(&self) {
        while !self.is_over.load(Ordering::SeqCst) {
            let sale = self.sales.load(Ordering::SeqCst);
            let (id, amount) = (format!("sale-{sale}"), DOLLAR + u128::from(sale));
            self.post("orders", &order(&id, amount, self.node.now()));
            self.node.transfer(ANN, SHOP, amount);
            self.post("refunds", &refund(&format!("refund-{sale}"), &id, amount, self.node.now()));
            self.node.transfer(SHOP, ANN, amount);
            self.sales.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Posts orders that are never paid, each from a payer of its own, and returns how many.
    fn pour(&self) -> usize {
        let post = |batch: usize| {
            let unpaid = |n: usize| {
                let order =
                    with(order(&format!("open-{n}"), DOLLAR, self.node.now()), "payer", format!("0xb0b{n:037}"));
                with(order, "expires_at", rfc3339(self.node.now() + 1000 * HOUR))
            };
            self.post("orders", &(5 * batch..5 * batch + 5).map(unpaid).collect());
            std::thread::sleep(Duration::from_millis(50));
        };
        5 * (0..).take_while(|_| !self.is_over.load(Ordering::SeqCst)).map(post).count()
    }

    /// Sends it until it is acknowledged, and never after.
    fn post(&self, kind: &str, records: &Value) {
        eventually("an acknowledgement", || {
            let url = self.urls.lock().unwrap()[fastrand::usize(..2)].clone();
            let request = http::request(Method::POST, &format!("{url}/v1/{kind}")).timeout(Duration::from_secs(2));
            let reply =
                http::try_send(request.bearer_auth(&self.key).json(records)).map_err(|error| error.to_string())?;
            assert!(reply.is_success() || reply.status == 503, "{reply:?}");
            if reply.is_success() { Ok(()) } else { Err(reply.text) }
        });
    }

    fn wait_for_sales(&self) {
        let goal = self.sales.load(Ordering::SeqCst) + 5;
        eventually("sales", || (self.sales.load(Ordering::SeqCst) >= goal).then_some(()).ok_or("too few".into()));
    }

    /// Prints how long after `since` a block that is made now has been scanned.
    fn time_resumption(&self, what: &str, since: Instant, daemon: &Daemon) {
        self.node.pass(1);
        let block = self.node.head();
        self.node.pass(1);
        eventually("following to resume", || {
            let reply = daemon.try_get("/v1/status");
            let has_resumed = reply.is_success() && reply.success()["scanned_block"].as_u64() >= Some(block);
            if has_resumed { Ok(()) } else { Err(reply.text) }
        });
        println!("following resumed {:.1} s after {what}", since.elapsed().as_secs_f64());
        self.wait_for_sales();
    }
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[test]
fn a_kill_a_pause_and_a_database_restart_lose_nothing_and_send_no_alert_under_two_ids() {
    let Some(Cluster { node, install, mut postgres }) = Cluster::open() else { return };
    let receiver = Receiver::start();
    let install = receiver.subscribe(install);
    let (first, second) = (install.start(), install.start());
    second.post("/v1/wallets", &rotation(node.now()));
    let urls = Mutex::new([first.url.clone(), second.url.clone()]);
    let load = Load { node: &node, urls, key: first.key.clone(), sales: 0.into(), is_over: false.into() };

    let (last, unpaid) = std::thread::scope(|scope| {
        let (ending, _, pouring) = (Ending(&load.is_over), scope.spawn(|| load.trade()), scope.spawn(|| load.pour()));
        load.wait_for_sales();

        wait_for_role(&first, "leader");
        drop(first);
        load.time_resumption("the leader was killed", Instant::now(), &second);
        let third = install.start();
        load.urls.lock().unwrap()[0] = third.url.clone();
        wait_for_role(&third, "standby");

        second.process.signal("STOP");
        load.time_resumption("the leader was paused", Instant::now(), &third);
        second.process.signal("CONT");
        wait_for_role(&second, "standby");
        load.wait_for_sales();

        postgres.restart();
        load.time_resumption("the database was restarted", Instant::now(), &second);

        postgres.crash();
        std::thread::sleep(Duration::from_secs(6));
        postgres.resume();
        load.time_resumption("the database came back from a crash that outlasted the lease", Instant::now(), &third);

        let mut both = [second, third];
        both.sort_by_key(|daemon| daemon.get("/v1/status")["role"] != "leader");
        let ([leader, standby], stopped_at) = (both, Instant::now());
        leader.stop();
        load.time_resumption("the leader was told to stop", stopped_at, &standby);
        drop(ending);
        (standby, pouring.join().unwrap())
    });

    let (sales, head) = (load.sales.into_inner() as usize, node.head());
    node.pass(5);
    last.wait_for_final(head);
    assert_eq!(last.list("/v1/orders?status=pending").len(), unpaid);
    assert_eq!(last.list("/v1/orders?status=paid").len(), sales);
    assert_eq!(last.list("/v1/refunds?status=stranded").len(), sales);
    assert_eq!(last.open_alert_kinds(), vec!["refund_stale_wallet"; sales]);

    let sent = eventually("every alert to be delivered", || {
        let mut sent = BTreeMap::<_, BTreeSet<_>>::new();
        for delivery in receiver.deliveries() {
            let alert = &delivery.body["data"];
            if alert["kind"] == "refund_stale_wallet" {
                sent.entry(alert["refund_id"].to_string()).or_default().insert((alert["id"].to_string(), delivery.id));
            }
        }
        if sent.len() == sales { Ok(sent) } else { Err(format!("{} of {sales}", sent.len())) }
    });
    for (refund, ids) in sent {
        assert_eq!(ids.len(), 1, "the alert on {refund} was sent under {ids:?}");
    }
    last.stop();
    install.run(&["verify"]).expect_code(0);
    println!("{sales} sales and {unpaid} other orders");
}

#[test]
fn a_leader_paused_within_a_write_blocks_nobody_and_then_neither_writes_nor_answers_from_memory() {
    let Some(Cluster { node, install, postgres }) = &Cluster::open() else { return };
    let (old, new) = (install.start(), install.start());
    old.post("/v1/orders", &order("o1", DOLLAR, node.now()));
    node.transfer(ANN, SHOP, DOLLAR);
    let (head, question) = (node.head(), json!({"order_id": "o1"}));
    node.pass(5);
    old.wait_for_final(head);
    assert_eq!(old.post("/v1/refunds/check", &question)["verdict"], "send");

    let mut db = block_on(PgConnection::connect(&postgres.url())).unwrap();
    let mut rows = |sql: &'static str| block_on(sqlx::raw_sql(sql).fetch_all(&mut db)).unwrap().len();
    rows("BEGIN; LOCK TABLE orders IN EXCLUSIVE MODE");
    std::thread::scope(|scope| {
        let half_written = scope.spawn(|| old.try_post("/v1/orders", &order("lost", 2 * DOLLAR, node.now())));
        let waiting = "SELECT 1 FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted";
        eventually("its write to wait", || (rows(waiting) > 0).then_some(()).ok_or("no lock is awaited".into()));
        old.process.signal("STOP");
        rows("ROLLBACK");

        wait_for_role(&new, "leader");
        new.post("/v1/orders", &order("o2", 3 * DOLLAR, node.now()));
        new.post("/v1/refunds/check", &with(question.clone(), "reserve", true));
        // This one lies in its socket before it wakes.
        let asked = scope.spawn(|| old.post("/v1/refunds/check", &question));
        std::thread::sleep(Duration::from_millis(200));
        old.process.signal("CONT");
        assert_ne!(asked.join().unwrap()["verdict"], "send");
        assert!(half_written.join().unwrap().headers.contains_key("retry-after"));
    });
    assert_eq!(ids(&old.list("/v1/orders")), ["o1", "o2"]);
    old.wait_for_metric("settlewatch_leader", &[], 0.0);
    assert!(!old.try_get("/metrics").text.contains("settlewatch_orders"));
    install.run(&["verify"]).expect_code(0);
}

#[test]
fn a_leader_whose_term_is_over_is_refused_by_the_database() {
    let Some(Cluster { node, install, postgres }) = &Cluster::open() else { return };
    let daemon = install.start();
    // As if the database's clock had jumped, and another instance had taken over unnoticed.
    let usurp = "UPDATE leases SET term = term + 1, holder = 'another', notice = '{\"caught_up\":false}'";
    let mut db = block_on(PgConnection::connect(&postgres.url())).unwrap();
    block_on(sqlx::raw_sql(usurp).execute(&mut db)).unwrap();

    let reply = daemon.try_post("/v1/orders", &order("o1", DOLLAR, node.now()));
    let term: i64 = block_on(sqlx::query_scalar("SELECT term FROM leases").fetch_one(&mut db)).unwrap();
    // It may have noticed first, and then held the request until it led again.
    assert!(reply.status == 503 || term == 3, "{reply:?} in term {term}");
    wait_for_role(&daemon, "leader");
    assert_eq!(daemon.list("/v1/orders").len(), usize::from(reply.is_success()));
}

#[test]
fn a_write_that_never_reached_a_dead_leader_waits_for_the_next() {
    let Some(Cluster { node, install, postgres: _running }) = Cluster::open() else { return };
    // A listener whose queue is full leaves new connections unanswered, as a machine that has died does.
    let silent = block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        socket.listen(1)
    });
    let address = silent.as_ref().unwrap().local_addr().unwrap();
    let _queue =
        Vec::from_iter((0..8).map_while(|_| TcpStream::connect_timeout(&address, Duration::from_secs(1)).ok()));

    let install = install.set("api.advertise_url", format!("http://{address}"));
    let leader = install.start();
    let install = install.unset("api.advertise_url");
    let standby = install.start();
    eventually("the standby to know its leader", || {
        let log = standby.process.output();
        if log.contains(&format!("the leader at {address}")) { Ok(()) } else { Err(log) }
    });
    drop(leader);
    standby.post("/v1/orders", &order("o1", DOLLAR, node.now()));
    assert_eq!(ids(&standby.list("/v1/orders")), ["o1"]);
}

#[test]
fn a_standby_is_ready_passes_on_keys_and_streams_and_drops_a_revoked_key() {
    let Some(Cluster { node, install, .. }) = &Cluster::open() else { return };
    let (leader, standby) = (install.start(), install.start());
    leader.wait_for_scanned(node.head() - 1);
    assert_eq!(standby.try_get("/readyz").status, 200);
    leader.wait_for_metric("settlewatch_leader", &[], 1.0);

    let [viewer, ingest] = ["viewer", "ingest"].map(|role| install.create_key(role, role));
    let stream = standby.request(Method::GET, "/v1/events").header("accept", "text/event-stream").bearer_auth(&viewer);
    let mut events = block_on(async { stream.send().await }).unwrap();
    let post = |token| {
        let request = standby.request(Method::POST, "/v1/orders").bearer_auth(token);
        http::send(request.json(&order("o1", DOLLAR, node.now())))
    };
    http::send(standby.as_stranger(Method::GET, "/v1/orders")).problem(401);
    post(&viewer).problem(403);
    assert_eq!(post(&ingest).status, 201);
    let mut seen = String::new();
    while !seen.contains("order.recorded") {
        seen += &String::from_utf8_lossy(&block_on(events.chunk()).unwrap().unwrap());
    }

    let get = |daemon: &Daemon, path| http::send(daemon.request(Method::GET, path).bearer_auth(&ingest)).status;
    assert_eq!([get(&leader, "/metrics"), get(&standby, "/metrics"), get(&standby, "/v1/nothing")], [200, 200, 404]);
    install.run(&["keys", "revoke", "ingest"]).expect_code(0);
    assert_eq!([get(&leader, "/metrics"), get(&standby, "/metrics")], [401, 401]);

    let twice = standby.request(Method::GET, "/v1/nodes").header("x-settlewatch-forwarded", "1").bearer_auth(&viewer);
    http::send(twice).problem(503);
}

#[test]
fn a_standby_answers_reads_and_matches_without_its_leader() {
    let Some(Cluster { node, install, .. }) = &Cluster::open() else { return };
    let (leader, standby, since) = (install.start(), install.start(), node.now());
    leader.post("/v1/orders", &order("o1", DOLLAR, since));
    node.transfer(ANN, SHOP, DOLLAR);
    leader.post("/v1/refunds", &refund("r1", "o1", DOLLAR, node.now()));
    node.transfer(SHOP, ANN, DOLLAR);
    node.pass(5);
    let described =
        |amount| json!({"order_id": "o1", "destination": hex(ANN), "amount": amount, "since": rfc3339(since)});
    let questions =
        json!([{"refund_id": "r1"}, described("1"), with(described("7"), "destination", hex(ANNS_NEW_WALLET))]);
    let verdicts = |daemon: &Daemon| {
        let answers = daemon.post("/v1/match", &questions);
        Vec::from_iter(answers["data"].as_array().unwrap().iter().map(|answer| answer["verdict"].clone()))
    };
    let expected = ["found", "found", "not_found"];
    eventually("the verdicts", || {
        (verdicts(&leader) == expected).then_some(()).ok_or(format!("{:?}", verdicts(&leader)))
    });

    leader.process.signal("STOP");
    assert_eq!(verdicts(&standby), expected);
    assert_eq!(standby.get("/v1/refunds/r1")["status"], "settled");
    assert_eq!(ids(&standby.list("/v1/orders")), ["o1"]);
    // Had any of those waited for the leader, the standby would have taken over by now.
    assert!(standby.try_get("/metrics").text.contains("settlewatch_leader 0"));

    // A question that only a leader can answer outlasts the change of the lead.
    assert_eq!(standby.post("/v1/match?wait=1s", &questions[0])["verdict"], "found");
    leader.process.signal("CONT");
}

#[test]
fn while_the_database_is_down_metrics_go_to_known_keys_and_the_log_says_each_failure_once() {
    let Some(Cluster { node, install, postgres }) = &mut Cluster::open() else { return };
    let token = install.create_key("prometheus", "viewer");
    let daemon = install.start();
    let get = |path, token: &str| http::send(daemon.request(Method::GET, path).bearer_auth(token));
    assert_eq!(get("/metrics", &token).status, 200);

    postgres.stop();
    node.pass(1);
    eventually("no leader", || {
        let reply = get("/metrics", &token);
        assert_eq!(reply.status, 200);
        reply.text.contains("\nsettlewatch_leader 0").then_some(()).ok_or(reply.text)
    });
    for refused in [get("/metrics", "sw_unknown"), get("/v1/orders", &token)] {
        refused.problem(503);
    }
    daemon.try_get("/metrics").problem(401);

    postgres.resume();
    node.pass(1);
    let log = eventually("word of the recovery", || {
        let log = daemon.process.output();
        if log.contains("following the head again") && log.contains("still leads") { Ok(log) } else { Err(log) }
    });
    let errors = Vec::from_iter(log.lines().filter_map(|line| Some(line.split_once(" ERROR ")?.1)));
    assert!(!errors.is_empty() && BTreeSet::from_iter(&errors).len() == errors.len(), "{log}");
    assert!(!log.contains("at line"), "{log}");
}

#[test]
fn commands_work_with_a_leader_and_without() {
    let Some(Cluster { node, install, .. }) = &Cluster::open() else { return };
    let import = |id: &str| {
        install.write("orders.json", &order(id, DOLLAR, node.now()).to_string());
        install.run(&["import", "orders", "orders.json"]).expect_code(0).stderr.contains("Handed to the running daemon")
    };
    assert_eq!([import("o1"), import("o2")], [false, false]);
    let daemon = install.start();
    assert!(import("o3"));
    assert_eq!(ids(&daemon.list("/v1/orders")), ["o1", "o2", "o3"]);
    install.run(&["check-refund", "o1"]).expect_code(1);

    daemon.wait_for_scanned(node.head() - 1);
    daemon.stop();
    install.run(&["rescan", "--from", &(node.head() - 5).to_string()]).expect_code(0);
}
