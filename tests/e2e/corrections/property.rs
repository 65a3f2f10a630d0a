//! Two installations follow one chain. One is told the truth. The other is told it with mistakes, which are put right.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::accounting::csv_rows;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::Node;

const AGENT: u8 = 0xa0;
const MONTHS: [&str; 2] = ["2026-12", "2027-01"];
const STORIES: u8 = 14;

#[derive(Default)]
struct Truth {
    orders: Vec<Value>,
    refunds: Vec<Value>,
    wallets: Vec<Value>,
}

/// A sale or a purchase, whose refund ends in one of seven ways.
fn story(node: &Node, truth: &mut Truth, number: u8, random: &mut Rng) {
    let (is_purchase, other) = (number % 2 == 1, [0x10 + number; 20]);
    let (payer, payee) = if is_purchase { ([AGENT + number; 20], other) } else { (other, SHOP) };
    let (id, price) = (format!("o{number}"), random.u128(2 * DOLLAR..90 * DOLLAR));
    let order = with(with(order(&id, price, node.now()), "payer", hex(payer)), "payee", hex(payee));
    truth.orders.push(with(order, "side", if is_purchase { "purchase" } else { "sale" }));
    node.transfer(payer, payee, price);
    node.pass(random.u64(60..2 * DAY));
    let amount = random.u128(DOLLAR..=price);
    let mut refund = refund(&format!("r{number}"), &id, amount, node.now());
    let mut lookalike = payer;
    lookalike[10] ^= 1;
    let sent = match number / 2 {
        0 => Some((payer, amount)),
        1 => None,
        2 => Some((payer, amount / 2)),
        3 => {
            truth
                .wallets
                .push(json!({"address": hex(payer), "status": "retired", "effective_at": rfc3339(node.now())}));
            Some((payer, amount))
        }
        4 => Some((lookalike, amount)).filter(|_| !is_purchase),
        5 if !is_purchase => {
            refund["destination"] = hex(THIEF).into();
            Some((THIEF, amount))
        }
        _ => Some((payer, amount)),
    };
    node.pass(60);
    sent.inspect(|&(to, amount)| _ = node.transfer(payee, to, amount));
    // The last two went back with no record.
    truth.refunds.extend((number / 2 < 6).then_some(refund));
    node.pass(random.u64(60..2 * DAY));
}

/// A wrong value for some fields of a record, and the correction.
fn mistake(record: &Value, random: &mut Rng) -> (Value, Value) {
    let is_order = record["order_id"].is_null();
    let time = if is_order { "created_at" } else { "approved_at" };
    let wrong = match random.u8(..if is_order { 7 } else { 3 }) {
        0 => json!({"amount": decimal(units(&record["amount"]) * [1, 100][random.usize(..2)] / 10)}),
        1 => json!({time: rfc3339(milliseconds(&record[time]) / 1000 + random.u64(..6 * DAY) - 3 * DAY)}),
        2 => json!({"cancelled": true}),
        3 => json!({"asset": "EURC"}),
        4 => json!({"payer": hex(CAT)}),
        5 => json!({"payee": hex(CAT)}),
        _ => json!({"payer": record["payee"], "payee": record["payer"]}),
    };
    let defaults = json!({"cancelled": false, "asset": "USDC"});
    let right = wrong
        .as_object()
        .unwrap()
        .keys()
        .map(|field| (field.clone(), record.get(field).unwrap_or(&defaults[field]).clone()));
    (wrong.clone(), with(Value::Object(right.collect()), "why", "a slip"))
}

fn merged(mut record: Value, fields: &Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

/// Tells the truth with mistakes, and returns the requests that put them right.
fn tell_with_mistakes(shop: &Shop, truth: &Truth, random: &mut Rng) -> Vec<(String, Value)> {
    let mut corrections = Vec::new();
    for (kind, records) in [("orders", &truth.orders), ("refunds", &truth.refunds)] {
        for record in records {
            let (wrong, right) = mistake(record, random);
            let patch = format!("PATCH /v1/{kind}/{}", record["id"].as_str().unwrap());
            let when = random.u8(..3);
            shop.owner(
                &format!("POST /v1/{kind}"),
                if when == 0 { merged(record.clone(), &wrong) } else { record.clone() },
            );
            if when == 1 {
                shop.settle();
                shop.owner(&patch, with(wrong, "why", "a slip"));
            }
            corrections.extend((when < 2).then_some((patch, right)));
        }
    }
    shop.owner("POST /v1/wallets", json!(truth.wallets));
    let copies = truth.orders.iter().filter(|_| random.bool()).map(|order| {
        let swapped =
            json!({"id": format!("copy of {}", order["id"]), "payer": order["payee"], "payee": order["payer"]});
        merged(order.clone(), &if order["side"] == "sale" { swapped } else { json!({"id": swapped["id"]}) })
    });
    let wallets = truth
        .orders
        .iter()
        .take(4)
        .map(|order| json!({"address": order["payer"], "status": "retired", "effective_at": order["created_at"]}));
    for (kind, rows) in [("orders", Value::from_iter(copies)), ("wallets", wallets.collect())] {
        let id = shop.import(&shop.daemon.key, &format!("{kind}?why=slip"), &rows.to_string()).success()["id"].clone();
        corrections
            .extend(id.as_str().map(|id| (format!("POST /v1/imports/{id}/undo"), json!({"why": "the wrong file"}))));
    }
    random.shuffle(&mut corrections);
    corrections
}

fn signed(amount: &Value) -> i128 {
    let text = amount.as_str().unwrap();
    units(&json!(text.trim_start_matches('-'))).cast_signed() * if text.starts_with('-') { -1 } else { 1 }
}

fn sum<'v>(items: impl IntoIterator<Item = &'v Value>, field: &str) -> i128 {
    items.into_iter().map(|item| signed(&item[field])).sum()
}

/// Today, the lists, the exports, the report, the journal and the metrics give the same figures.
fn assert_each_figure_means_one_thing(shop: &Shop) {
    let (orders, refunds) = (shop.daemon.list("/v1/orders"), shop.daemon.list("/v1/refunds"));
    let [order_rows, refund_rows] = ["orders", "refunds"].map(|kind| {
        let rows = csv_rows(&shop.daemon.try_get(&format!("/v1/exports/{kind}")).text);
        Vec::from_iter(rows.into_iter().map(|row| json!(row)))
    });
    let reports = MONTHS.map(|month| shop.usdc(month));
    let listed = |report: &Value, part: &str, field: &str| sum(report[part].as_array().unwrap(), field);
    let in_all = |part, field| reports.iter().map(|report| listed(report, part, field)).sum::<i128>();
    let flows = reports.iter().flat_map(|report| report["flows"].as_array().unwrap());
    let by_flows = flows
        .filter(|flow| flow["flow"] == "refunds" || flow["flow"] == "purchase_refunds")
        .map(|flow| signed(&flow["amount"]).abs());
    let left = |refund: &Value| signed(&refund["amount"]) - signed(&refund["received"]);
    let parts = || {
        refunds.iter().map(|refund| &refund["matches"]).chain(orders.iter().map(|order| &order["undeclared_refunds"]))
    };
    let at_risk = parts().flat_map(|parts| parts.as_array().unwrap()).filter(|part| part["at_risk"] == true);
    let is_sale =
        |refund: &&Value| orders.iter().any(|order| order["id"] == refund["order_id"] && order["side"] == "sale");
    let lost_on_purchases = sum(refunds.iter().filter(|refund| !is_sale(refund)), "loss");
    let posted = |account| shop.posted(&MONTHS, account);
    for (figure, metric, elsewhere) in [
        (
            "outstanding",
            "refunds_outstanding",
            vec![
                refunds.iter().map(left).sum(),
                sum(&refund_rows, "owed"),
                listed(&reports[1], "refunds_owed", "amount"),
                posted("Refunds Receivable") - posted("Refunds Payable"),
            ],
        ),
        (
            "overdue",
            "refunds_overdue",
            vec![
                refunds.iter().filter(|refund| refund["past_due"] == true).map(left).sum(),
                sum(&refund_rows, "overdue"),
            ],
        ),
        (
            "refunded",
            "refunded",
            vec![
                sum(&orders, "refunded"),
                sum(&order_rows, "refunded"),
                in_all("by_week", "refunded"),
                in_all("by_counterparty", "refunded"),
                by_flows.sum(),
            ],
        ),
        (
            "lost",
            "refunds_lost",
            vec![
                sum(&refunds, "loss"),
                sum(refund_rows.iter().chain(&order_rows), "lost"),
                listed(&reports[1], "losses", "open"),
                posted("Stranded Refunds") + 2 * lost_on_purchases,
            ],
        ),
        (
            "at_risk",
            "refunds_at_risk",
            vec![
                sum(at_risk, "amount"),
                sum(refund_rows.iter().chain(&order_rows), "at_risk"),
                listed(&reports[1], "losses", "at_risk"),
            ],
        ),
    ] {
        let today = signed(&shop.total(figure));
        assert!(today > 0 && elsewhere.iter().all(|&amount| amount == today), "{figure}: {today} and {elsewhere:?}");
        shop.daemon.wait_for_metric(&format!("settlewatch_{metric}_tokens"), &[("asset", "USDC")], today as f64 / 1e6);
    }
}

/// All that a mistake must leave no trace in.
fn outcome(daemon: &Daemon) -> Value {
    let live = |kind: &str, fields: &[&str]| {
        let records = daemon.list(&format!("/v1/{kind}")).into_iter().filter(|record| record["undone"] != true);
        columns(&records.collect(), fields)
    };
    let mut alerts = daemon.list("/v1/alerts");
    alerts.sort_by_key(|alert| alert["id"].to_string());
    let totals = daemon.get("/v1/totals?days=90");
    json!({
        "orders": live("orders", &["id", "status", "paid", "refunded", "matches", "undeclared_refunds"]),
        "refunds": live("refunds", &["id", "status", "received", "loss", "owed_to", "past_due", "matches"]),
        "alerts": columns(&json!(alerts), &["id", "kind", "severity", "amount"]),
        "totals": columns(&json!([totals]), &["paid", "refunded", "outstanding", "overdue", "lost", "at_risk", "time_to_refund"]),
        "unexplained": daemon.get("/v1/unexplained")["totals"],
    })
}

/// Each account's balance over both months, in any token.
fn balances(shop: &Shop) -> BTreeMap<String, i128> {
    let mut balances = BTreeMap::new();
    for month in MONTHS {
        for asset in shop.daemon.get(&format!("/v1/months/{month}"))["assets"].as_array().unwrap() {
            for total in asset["accounts"].as_array().unwrap() {
                *balances.entry(format!("{} {}", asset["asset"], total["name"])).or_default() +=
                    signed(&total["debit"]) - signed(&total["credit"]);
            }
        }
    }
    balances.retain(|_, balance| *balance != 0);
    balances
}

fn opening_balances(shop: &Shop) -> BTreeMap<String, i128> {
    let report = shop.daemon.get(&format!("/v1/months/{}", MONTHS[0]));
    let opening = |asset: &Value| (asset["asset"].as_str().unwrap().to_owned(), signed(&asset["opening_balance"]));
    report["assets"].as_array().unwrap().iter().map(opening).collect()
}

fn play(seed: u64) {
    let (mut random, node, mut truth) = (Rng::with_seed(seed), Node::start(), Truth::default());
    let first_block = node.head();
    let install = || Install::new(&node.url()).set("chain.start_block", first_block).set("wallets.infer", false);
    let installs = [install(), install()];
    node.transfer(THIEF, CAT, 255 * DOLLAR);
    node.pass(20 * DAY);
    (0..STORIES).for_each(|number| story(&node, &mut truth, number, &mut random));
    let [careful, careless] = installs;
    let shop = Shop::on(node, careful);
    shop.wait_till("2027-02-03T00:00:00Z");
    for (kind, records) in [("orders", &truth.orders), ("refunds", &truth.refunds), ("wallets", &truth.wallets)] {
        shop.owner(&format!("POST /v1/{kind}"), json!(records));
    }
    shop.settle();
    assert_each_figure_means_one_thing(&shop);
    let (expected, expected_balances, expected_reports) =
        (outcome(&shop.daemon), balances(&shop), MONTHS.map(|month| shop.usdc(month)));
    let expected_openings = opening_balances(&shop);

    let shop = Shop::on(shop.node, careless);
    let corrections = tell_with_mistakes(&shop, &truth, &mut random);
    shop.settle();
    assert_ne!(outcome(&shop.daemon), expected, "seed {seed} made no mistake");
    let is_closed = seed % 2 == 1;
    if is_closed {
        shop.owner("POST /v1/months/2026-12/close", json!({"skip_earlier": true}));
    }
    for (request, body) in corrections {
        shop.owner(&format!("{request}?preview=true"), body.clone());
        shop.owner(&request, body);
    }
    shop.settle();
    let now = outcome(&shop.daemon);
    for (part, value) in expected.as_object().unwrap() {
        assert_eq!(now[part], *value, "seed {seed}: {part}");
    }
    if is_closed {
        let (january, mut now) = (shop.usdc(MONTHS[1]), balances(&shop));
        let bridged = signed(&january["previous_closing_balance"])
            + sum(january["adjustments"]["flows"].as_array().unwrap(), "amount");
        assert_eq!(
            (bridged, &january["closing_balance"]),
            (signed(&january["opening_balance"]), &expected_reports[1]["closing_balance"]),
            "seed {seed}"
        );
        // December opened on the balances of the wrong addresses, which no journal holds. January has taken them out.
        for (asset, opened_with) in opening_balances(&shop) {
            let more = opened_with - expected_openings.get(&asset).unwrap_or(&0);
            for (account, sign) in [(format!("{asset} Wallets"), 1), ("Opening Balances".into(), -1)] {
                *now.entry(format!("{asset:?} {account:?}")).or_default() += sign * more;
            }
        }
        now.retain(|_, balance| *balance != 0);
        assert_eq!(now, expected_balances, "seed {seed}");
    } else {
        assert_eq!(MONTHS.map(|month| shop.usdc(month)), expected_reports, "seed {seed}");
        assert_each_figure_means_one_thing(&shop);
    }
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn corrected_mistakes_leave_the_books_the_report_and_the_journal_as_if_none_had_been_made() {
    let count = std::env::var("SETTLEWATCH_MISTAKE_SEEDS").map_or(4, |count| count.parse().unwrap());
    (0..count).for_each(play);
}
