//! Escrow payments: the logs that the real contract gave, replayed on the built-in chain. `docs/escrow.md` has the method.

mod channels_of_vouchers;
mod deadlines;
mod faults;
mod payments;
mod refunds;

use alloy_primitives::{hex as hex_text, keccak256};
use serde_json::{Value, json};
use settlewatch_devchain::{Event, Tx};

use crate::support::records::{ANN, DAY, DOLLAR, HOUR, SHOP, hex, order, refund, with};
use crate::support::shop::Shop;

const SIDES: [&str; 2] = ["sale", "purchase"];

/// One recorded payment from Ann to the shop. Its capture deadline is 3 days after the chain starts,
/// and its refund deadline 10 days, or for a `charged` one never.
struct Recorded(Value);

fn recorded(name: &str) -> Recorded {
    let mut all: Value = serde_json::from_str(include_str!("recorded.json")).unwrap();
    Recorded(all[name].take())
}

/// A log is its address, its topics, a bar and its data, in words without their leading zeros.
pub fn event(line: &Value) -> Event {
    let word = |digits: &str| hex_text::decode_to_array::<_, 32>(format!("{digits:0>64}")).unwrap();
    let (head, data) = line.as_str().unwrap().split_once('|').unwrap();
    let mut head = head.split_whitespace();
    Event {
        address: hex_text::decode_to_array(head.next().unwrap()).unwrap(),
        topics: head.map(word).collect(),
        data: data.split_whitespace().flat_map(word).collect(),
    }
}

impl Recorded {
    fn steps(&self) -> &[Value] {
        self.0["steps"].as_array().unwrap()
    }

    fn transaction(&self, step: usize) -> Tx {
        let logs = &self.steps()[step]["logs"];
        Tx { logs: logs.as_array().unwrap().iter().map(event).collect(), ..Tx::new(keccak256(logs.to_string()).0) }
    }

    fn mine(&self, shop: &Shop, steps: impl IntoIterator<Item = usize>) {
        for step in steps {
            shop.node.chain().include(self.transaction(step));
            shop.node.pass(1);
        }
    }

    /// The order as x402 would make it, with the payer's nonce.
    fn order(&self, shop: &Shop, side: &str) -> Value {
        with(with(plain_order(shop), "side", side), "nonce", self.0["nonce"].clone())
    }

    /// A shop that has the order on record, and has seen these steps.
    fn opened(&self, side: &str, steps: impl IntoIterator<Item = usize>) -> Shop {
        let shop = Shop::open();
        shop.daemon.post("/v1/orders", &self.order(&shop, side));
        shop.settle();
        self.mine(&shop, steps);
        shop.settle();
        shop
    }
}

fn plain_order(shop: &Shop) -> Value {
    with(order("o1", 10 * DOLLAR, shop.node.now()), "scheme", "auth-capture")
}

#[track_caller]
fn expect(record: &Value, fields: Value) {
    for (field, value) in fields.as_object().unwrap() {
        match value {
            Value::Object(_) => expect(&record[field], value.clone()),
            _ => assert_eq!(&record[field], value, "{field} of {record}"),
        }
    }
}

impl Shop {
    #[track_caller]
    fn expect_order(&self, fields: Value) {
        expect(&self.daemon.get("/v1/orders/o1"), fields);
    }

    /// Lets that time pass. Then just these alerts are open, and the books are the pure function's.
    #[track_caller]
    fn expect_alerts_after(&self, seconds: u64, kinds: &[&str]) {
        self.wait(seconds);
        assert_eq!(self.daemon.open_alert_kinds(), kinds, "{:#?}", self.daemon.list("/v1/alerts"));
        self.install.run(&["verify", "--offline"]).expect_code(0);
    }

    fn approve_refund(&self, dollars: u128) -> Value {
        refund("r1", "o1", dollars * DOLLAR, self.node.now())
    }
}
