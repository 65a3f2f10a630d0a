//! A seeded month of a made-up shop, which ends now and has most kinds of trouble.

use alloy_primitives::keccak256;
use serde_json::{Value, json};
use settlewatch_devchain::Chain;

use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::*;
use crate::support::shop::Shop;

/// More than any month has, so that one has ended in them.
const DAYS: u64 = 32;
const CENT: u128 = DOLLAR / 100;
const REGULARS: [&str; 6] =
    ["Procurement agent", "Research agent", "Travel agent", "Data pipeline", "Support bot", "Pricing agent"];
const REASONS: [&str; 4] = ["Service not delivered", "Charged twice", "Cancelled in time", "Poor result"];

type Account = [u8; 20];

fn account(name: impl AsRef<[u8]>) -> Account {
    keccak256(name)[12..].try_into().unwrap()
}

/// A daemon on a chain whose head is `ago` seconds before now.
pub fn shop_since(ago: u64, configure: impl FnOnce(Install) -> Install) -> Shop {
    let start = jiff::Timestamp::now().as_second().unsigned_abs() - ago;
    let node = Node::serving(Chain::new(60_000_000, start * 1000));
    let install = configure(Install::new(&node.url()));
    Shop::on(node, install)
}

#[derive(Default)]
struct Plan {
    orders: Vec<Value>,
    refunds: Vec<Value>,
    wallets: Vec<Value>,
    transfers: Vec<(u64, Account, Account, u128)>,
}

impl Plan {
    fn order(&mut self, at: u64, payer: Account, units: u128) -> String {
        let id = format!("ord-{}", 10_400 + self.orders.len());
        self.orders.push(with(order(&id, units, at), "payer", hex(payer)));
        id
    }

    fn sale(&mut self, at: u64, payer: Account, units: u128) -> String {
        self.transfers.push((at + 20, payer, SHOP, units));
        self.order(at, payer, units)
    }

    /// A sale whose refund is approved an hour later, and sent, if at all, after a delay and in some amount.
    fn refunded_sale(&mut self, at: u64, payer: Account, units: u128, sent: Option<(u64, u128)>) {
        let (order_id, number) = (self.sale(at, payer, units), self.refunds.len());
        let record = refund(&format!("rf-{}", 2_100 + number), &order_id, units, at + HOUR);
        self.refunds.push(with(record, "reason", REASONS[number % REASONS.len()]));
        self.transfers.extend(sent.map(|(delay, units)| (at + HOUR + delay, SHOP, payer, units)));
    }

    fn labelled(&mut self, label: &str) -> Account {
        self.wallets.push(json!({"address": hex(account(label)), "label": label}));
        account(label)
    }

    fn ordinary_trade(&mut self, start: u64) {
        let mut random = fastrand::Rng::with_seed(5);
        let regulars = REGULARS.map(|label| self.labelled(label));
        for day in 0..DAYS {
            for slot in 0..4 + day / 6 + random.u64(..4) {
                let at = start + day * DAY + slot * 2 * HOUR + random.u64(..HOUR);
                let (payer, units) = (regulars[random.usize(..regulars.len())], random.u128(2_000..90_000) * CENT);
                if day < DAYS - 2 && random.u8(..5) == 0 {
                    let delay = [40, 300, 500, 900, 1_500, 2_400, 9_000, 15_000, 50_000, 100_000][random.usize(..10)];
                    self.refunded_sale(at, payer, units, Some((delay, units)));
                } else {
                    self.sale(at, payer, units);
                }
            }
        }
    }

    fn trouble(&mut self, now: u64) {
        let mover = account("Booking agent");
        self.refunded_sale(now - 3 * DAY, mover, 2_450 * DOLLAR, Some((5 * HOUR, 2_450 * DOLLAR)));
        self.wallets.push(json!({"address": hex(mover), "label": "Booking agent", "status": "rotated",
            "effective_at": rfc3339(now - 3 * DAY + 2 * HOUR), "successor": hex(account("successor"))}));

        let waiter = self.labelled("Logistics agent");
        self.refunded_sale(now - 6 * DAY, waiter, 118_000 * CENT, None);
        self.refunded_sale(now - 4 * DAY, waiter, 64_250 * CENT, None);
        self.refunded_sale(now - 30 * HOUR, account("short"), 300 * DOLLAR, Some((HOUR, 270 * DOLLAR)));
        for (hours, cents, label) in [(44, 89_900, 0), (35, 12_999, 1), (20, 41_575, 2), (9, 5_900, 3), (4, 23_000, 4)]
        {
            self.refunded_sale(now - hours * HOUR, account(REGULARS[label]), cents * CENT, None);
        }

        let retrier = self.labelled("Crawler");
        self.sale(now - 7 * HOUR, retrier, 18_900 * CENT);
        self.transfers.push((now - 7 * HOUR + 90, retrier, SHOP, 18_900 * CENT));

        let undecided = self.labelled("Translation agent");
        self.order(now - 6 * HOUR, undecided, 400 * DOLLAR);
        self.order(now - 6 * HOUR + 600, undecided, 375 * DOLLAR);
        self.transfers.push((now - 5 * HOUR, undecided, SHOP, 390 * DOLLAR));

        self.order(now - 2 * DAY, account("absent"), 75 * DOLLAR);
        self.transfers.push((now - 2 * DAY, account("stranger"), SHOP, 520 * DOLLAR));
        self.transfers.push((now - 26 * HOUR, SHOP, account("exchange"), 1_000 * DOLLAR));
    }
}

pub fn shop() -> Shop {
    shop_with(|install| install)
}

pub fn shop_with(configure: impl FnOnce(Install) -> Install) -> Shop {
    let shop = shop_since(DAYS * DAY, configure);
    let Shop { daemon, node, .. } = &shop;
    let now = node.now() + DAYS * DAY;
    let mut plan = Plan::default();
    plan.wallets.push(json!({"address": hex(SHOP), "label": "Shop", "role": "ours"}));
    plan.ordinary_trade(node.now());
    plan.trouble(now);

    plan.orders.sort_by_key(|order| milliseconds(&order["created_at"]));
    plan.refunds.sort_by_key(|refund| milliseconds(&refund["approved_at"]));
    for (path, records) in [("wallets", plan.wallets), ("orders", plan.orders), ("refunds", plan.refunds)] {
        daemon.post(&format!("/v1/{path}"), &records.into());
    }
    plan.transfers.sort_unstable();
    for (at, from, to, units) in plan.transfers {
        node.pass(at.saturating_sub(node.now()));
        node.transfer(from, to, units);
    }
    shop.wait(now.saturating_sub(node.now()));
    shop
}
