//! Arrays of checks, and the release of what a check holds.

use super::*;
use crate::support::shop::Shop;

/// Changes the refund at a path.
type Change<'a> = &'a dyn Fn(&str) -> Value;

fn reserve(order_id: &str) -> Value {
    json!({"order_id": order_id, "reserve": true})
}

fn verdicts(answers: &Value) -> Vec<&str> {
    answers["data"].as_array().unwrap().iter().map(|answer| answer["verdict"].as_str().unwrap()).collect()
}

#[test]
fn a_released_hold_frees_its_money_and_no_later_hold() {
    let shop = Shop::open();
    let Shop { daemon, install, .. } = &shop;
    shop.sell("o1");
    shop.settle();
    let check = || daemon.post("/v1/refunds/check", &reserve("o1"));
    let first = format!("/v1/reservations/{}/release", check()["reservation_id"].as_str().unwrap());
    let refused = check();
    assert_eq!((codes(&refused["reasons"]), &refused["reservation_id"]), (vec!["reserved"], &json!(null)));
    assert_eq!(daemon.try_post(&first, &json!({"amount": "1"})).problem(422)["field"], "amount");
    assert_eq!(daemon.post(&first, &json!({}))["released"][0]["amount"], "10");

    let second = check()["reservation_id"].take();
    daemon.try_post(&first, &json!({})).problem(404);
    assert_eq!(codes(&check()["reasons"]), ["reserved"]);
    let release = |id: &Value| install.run(&["release", id.as_str().unwrap()]);
    assert_eq!(release(&second).expect_code(0).stdout, "Released 10.00 of order \"o1\".\n");
    let third = check()["reservation_id"].take();
    let timeline = daemon.get("/v1/timeline?order_id=o1").to_string();
    assert_eq!(timeline.matches("refund.released").count(), 2, "{timeline}");

    let Shop { daemon, install, node: _node } = shop;
    daemon.stop();
    install.run(&["release", third.as_str().unwrap()]).expect_code(0);
    assert!(install.run(&["release", third.as_str().unwrap()]).expect_code(2).stderr.contains("no reservation"));
    install.run(&["check-refund", "o1"]).expect_code(0);
}

#[test]
fn an_array_gets_an_answer_for_each_and_two_callers_never_the_same_money() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let ids = Vec::from_iter((0..100).map(|number| format!("o{number}")));
    for (byte, id) in (0x20..).zip(&ids) {
        daemon.post("/v1/orders", &with(order(id, 10 * DOLLAR, node.now()), "payer", hex([byte; 20])));
        node.transfer([byte; 20], SHOP, 10 * DOLLAR);
    }
    shop.settle();
    node.transfer(SHOP, [0x20; 20], 10 * DOLLAR);
    let all = |ask: fn(&str) -> Value| Value::from_iter(ids.iter().map(|id| ask(id)));
    let expected = [vec!["stop"], vec!["send"; 99]].concat();
    let answers = eventually("an answer for each", || {
        let answers = daemon.post("/v1/refunds/check", &all(of_order));
        assert_ne!(verdicts(&answers)[0], "send");
        if verdicts(&answers) == expected { Ok(answers) } else { Err(answers.to_string()) }
    });
    assert!(
        (0x20..)
            .zip(answers["data"].as_array().unwrap())
            .all(|(byte, one)| is_address(&one["destination"], [byte; 20]))
    );

    let mut sends = [0; 100];
    eventually("a hold on each", || {
        let ask = || daemon.post("/v1/refunds/check", &all(reserve));
        let both =
            std::thread::scope(|scope| [scope.spawn(ask), scope.spawn(ask)].map(|caller| caller.join().unwrap()));
        for answers in &both {
            sends.iter_mut().zip(verdicts(answers)).for_each(|(count, verdict)| *count += u32::from(verdict == "send"));
        }
        if sends[1..].contains(&0) { Err(format!("{sends:?}")) } else { Ok(()) }
    });
    assert_eq!(sends[..], [vec![0], vec![1; 99]].concat());
}

#[test]
fn an_array_that_could_be_told_to_send_the_same_money_twice_is_refused_and_holds_nothing() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    ["o1", "o2"].into_iter().for_each(|id| shop.sell(id));
    daemon.post("/v1/refunds", &json!([4, 6].map(|n| refund(&format!("r{n}"), "o2", n * DOLLAR, node.now()))));
    shop.settle();
    let of_refund = |id: &str| with(reserve("o2"), "refund_id", id);
    let ask = |requests: &[Value]| daemon.try_post("/v1/refunds/check", &json!(requests));
    for (last, field) in [
        (of_order("o1"), "order_id"),
        (of_order("o2"), "order_id"),
        (of_refund("r4"), "order_id"),
        (of_order("none"), "order_id"),
        (of_refund("none"), "refund_id"),
        (with(of_refund("r6"), "amount", "-1"), "amount"),
    ] {
        let problem = ask(&[reserve("o1"), of_refund("r4"), last]).problem(422);
        assert_eq!([&problem["index"], &problem["field"]], [&json!(2), &json!(field)], "{problem}");
    }
    ask(&vec![reserve("o1"); 101]).problem(413);
    assert_eq!(daemon.post("/v1/refunds/check", &json!([])), json!({"data": []}));
    let answers = daemon.post("/v1/refunds/check", &json!([reserve("o1"), of_refund("r4"), of_refund("r6")]));
    assert_eq!(verdicts(&answers), ["send"; 3]);
}

#[test]
fn a_hold_counts_whatever_becomes_of_its_refund() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let credit = json!({"channel": "credit", "amount": "6", "reference": "note-1", "accepted_by": "Ann"});
    let changes: [(u128, Change<'_>, &str); 4] = [
        (10, &|path| daemon.patch(path, &json!({"cancelled": true})), "stop"),
        // There is room for both, but the second is likely the first, entered again.
        (4, &|path| daemon.patch(path, &json!({"cancelled": true})), "review"),
        (8, &|path| daemon.patch(path, &json!({"amount": "1", "why": "mistyped"})), "stop"),
        (6, &|path| daemon.post(&format!("{path}/settlements"), &credit), "stop"),
    ];
    for (number, (dollars, change, verdict)) in changes.into_iter().enumerate() {
        let [order_id, first, second] = ["o", "first", "second"].map(|name| format!("{name}{number}"));
        let record_and_check = |id: &str, dollars: u128| {
            daemon.post("/v1/refunds", &refund(id, &order_id, dollars * DOLLAR, node.now()));
            shop.settle();
            daemon.post("/v1/refunds/check", &with(reserve(&order_id), "refund_id", id))
        };
        shop.sell(&order_id);
        let held = record_and_check(&first, dollars);
        change(&format!("/v1/refunds/{first}"));
        let answer = record_and_check(&second, if dollars == 10 { 10 } else { 4 });
        assert_eq!(
            (answer["verdict"].as_str(), codes(&answer["reasons"])),
            (Some(verdict), vec!["reserved"]),
            "{answer}"
        );

        daemon.post(&format!("/v1/reservations/{}/release", held["reservation_id"].as_str().unwrap()), &json!({}));
        let answer = daemon.post("/v1/refunds/check", &with(of_order(&order_id), "refund_id", second));
        assert_eq!(answer["verdict"], "send", "{answer}");
    }
}

#[test]
fn the_same_part_of_a_refund_is_not_sent_twice() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    shop.sell("o1");
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, node.now()));
    shop.settle();
    let part =
        |amount| daemon.post("/v1/refunds/check", &with(with(reserve("o1"), "refund_id", "r1"), "amount", amount));
    assert_eq!(["4", "4", "3"].map(|amount| part(amount)["verdict"].take()), ["send", "review", "send"]);
}

#[test]
fn only_money_sent_since_a_hold_makes_good_on_it() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let verdict = |id: &str| {
        shop.settle();
        daemon.post("/v1/refunds/check", &with(reserve("o1"), "refund_id", id))["verdict"].take()
    };
    shop.sell("o1");
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, node.now()));
    node.transfer(SHOP, ANN, 6 * DOLLAR);
    assert_eq!(verdict("r1"), "send");
    daemon.patch("/v1/refunds/r1", &json!({"amount": "6", "why": "the rest is another case"}));
    daemon.post("/v1/refunds", &refund("r2", "o1", 3 * DOLLAR, node.now()));
    assert_eq!(verdict("r2"), "stop");

    shop.sell("o2");
    for (id, dollars) in [("r3", 7), ("r4", 3)] {
        daemon.post("/v1/refunds", &refund(id, "o2", dollars * DOLLAR, node.now()));
        shop.settle();
        let answer = daemon.post("/v1/refunds/check", &with(reserve("o2"), "refund_id", id));
        assert_eq!(answer["verdict"], "send", "{answer}");
        node.transfer(SHOP, ANN, dollars * DOLLAR);
    }
}
