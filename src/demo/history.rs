//! The shop's past: all of last month and the days since, so that every page has something to show.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, Timestamp};

use super::stage::{Scenery, Stage, wallet};

const HOUR: Duration = Duration::from_secs(3_600);
const DAY: Duration = Duration::from_secs(86_400);

/// A name, a price, the days between its orders, and the day on which it stops. Those with no name go by their wallets.
const CUSTOMERS: [(&str, &str, u32, u32); 9] = [
    ("Harbor Analytics", "240", 3, u32::MAX),
    ("Juniper Travel", "89.50", 4, u32::MAX),
    ("Kestrel Research", "400", 7, u32::MAX),
    ("Larch Logistics", "35", 2, u32::MAX),
    ("Meadow Studio", "120", 5, 12),
    ("", "12.50", 3, u32::MAX),
    ("", "4.99", 2, 9),
    ("", "60", 30, 10),
    ("", "19.99", 6, u32::MAX),
];

/// What befalls the order that a customer makes on a day.
#[derive(Clone, Copy)]
enum Fate {
    Refunded(&'static str, &'static str),
    /// It is refunded to a wallet that has just been replaced.
    Stranded,
    /// Its refund is approved, and nobody sends it.
    Forgotten(&'static str),
}

const FATES: [(usize, u32, Fate); 6] = [
    (0, 6, Fate::Refunded("240", "Report not delivered")),
    (3, 9, Fate::Refunded("35", "Ordered twice")),
    (1, 13, Fate::Refunded("20", "Late delivery")),
    (2, 16, Fate::Stranded),
    (5, 20, Fate::Refunded("12.50", "Request failed")),
    (0, 24, Fate::Forgotten("60")),
];

/// The records of what has been put on the chain.
#[derive(Default)]
pub struct History {
    orders: Vec<Value>,
    refunds: Vec<Value>,
    wallets: Vec<Value>,
}

impl History {
    /// Fills the chain from its head, which must be at a month's start, up to `end`.
    pub fn make(chain: &mut Scenery, end: Timestamp) -> Result<Self> {
        let (mut history, start, shop) = (Self::default(), chain.now(), chain.new_wallet("shop"));
        let (buyer, old_buyer, seller) =
            (chain.new_wallet("buyer"), chain.new_wallet("old buyer"), wallet("map seller"));
        let mut payers = Vec::from_iter((0..CUSTOMERS.len()).map(|place| wallet(&format!("customer {place}"))));
        history.wallets.extend([
            json!({"address": shop, "label": "Shop", "role": "ours"}),
            json!({"address": buyer, "label": "Research agent", "role": "ours"}),
            json!({"address": wallet("treasury"), "label": "Treasury"}),
            json!({"address": seller, "customer": "Osprey Maps"}),
        ]);
        let named = CUSTOMERS.iter().zip(&payers).filter(|((name, ..), _)| !name.is_empty());
        history
            .wallets
            .extend(named.map(|((name, ..), payer)| json!({"address": payer, "customer": name, "label": name})));
        chain.skip(2 * HOUR);
        for (to, amount) in [(shop, "2000"), (buyer, "200"), (old_buyer, "15")] {
            chain.send(wallet("treasury"), to, amount)?;
        }
        history.wallets.push(json!({
            "address": old_buyer, "label": "Trial agent", "role": "ours", "status": "rotated", "effective_at": start + DAY,
            "successor": buyer,
        }));

        for day in (0..).take_while(|&day| start + DAY * (day + 1) <= end) {
            chain.skip((start + DAY * day + 7 * HOUR).since(chain.now()));
            for (place, &(_, price, every, last)) in CUSTOMERS.iter().enumerate() {
                if day <= last && day % every == u32::try_from(place)? % every {
                    chain.skip(HOUR / 60 * (20 + (day * 7 + every * 11) % 40));
                    let id = format!("A-{}", 1001 + history.orders.len());
                    history.order(chain, json!({"id": id}), (payers[place], shop), price)?;
                    for (.., fate) in FATES.into_iter().filter(|&(who, when, _)| (who, when) == (place, day)) {
                        history.refund(chain, (&id, price), (CUSTOMERS[place].0, &mut payers[place]), fate)?;
                    }
                }
            }
            if day % 4 == 1 {
                let purchase =
                    json!({"id": format!("P-{}", 101 + day / 4), "side": "purchase", "agent": "Research agent"});
                history.order(chain, purchase, (buyer, seller), "7.50")?;
            }
            if day == 21 {
                chain.send(shop, wallet("exchange"), "1500")?;
            }
        }
        chain.skip(end.since(chain.now()));
        Ok(history)
    }

    fn order(
        &mut self,
        chain: &mut Scenery,
        mut order: Value,
        (payer, payee): (Address, Address),
        price: &str,
    ) -> Result<()> {
        let terms = [
            ("payer", json!(payer)),
            ("payee", json!(payee)),
            ("amount", json!(price)),
            ("created_at", json!(chain.now())),
        ];
        terms.into_iter().for_each(|(name, value)| order[name] = value);
        self.orders.push(order);
        chain.skip(Duration::from_secs(5));
        chain.send(payer, payee, price).map(drop)
    }

    fn refund(
        &mut self,
        chain: &mut Scenery,
        (order_id, price): (&str, &str),
        (name, payer): (&str, &mut Address),
        fate: Fate,
    ) -> Result<()> {
        let (amount, reason) = match fate {
            Fate::Refunded(amount, reason) => (amount, reason),
            Fate::Stranded => (price, "Cancelled"),
            Fate::Forgotten(amount) => (amount, "Partly delivered"),
        };
        let (id, paid_from) = (format!("R-{}", 201 + self.refunds.len()), *payer);
        chain.skip(HOUR);
        if matches!(fate, Fate::Stranded) {
            *payer = wallet(&format!("{name} anew"));
            self.wallets.retain(|known| known["address"] != json!(paid_from));
            self.wallets.push(json!({
                "address": paid_from, "customer": name, "label": name, "status": "rotated", "effective_at": chain.now(),
                "successor": payer,
            }));
            self.wallets.push(json!({"address": payer, "label": name}));
        }
        self.refunds.push(
            json!({"id": id, "order_id": order_id, "amount": amount, "reason": reason, "approved_at": chain.now()}),
        );
        chain.skip(HOUR / 2);
        if !matches!(fate, Fate::Forgotten(_)) {
            chain.send(wallet("shop"), paid_from, amount)?;
        }
        Ok(())
    }

    pub async fn record(self, stage: &Stage) -> Result<()> {
        stage.post("/v1/wallets", self.wallets.into()).await?;
        let funding = json!({"counterparty": wallet("treasury"), "class": "funding", "who": "Demo"});
        stage.post("/v1/classifications", funding).await?;
        stage.post("/v1/imports/orders?file=orders.json&who=Demo", self.orders.into()).await?;
        stage.post("/v1/refunds", self.refunds.into()).await.map(drop)
    }
}
