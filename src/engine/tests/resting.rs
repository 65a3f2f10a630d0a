//! What leaves memory, and what brings it back.

use settlewatch_core::domain::*;
use settlewatch_core::testing::*;
use settlewatch_testkit::Scratch;

use super::SETTINGS;
use super::changes::{Change, apply, block_at, by_hand};
use crate::config::Config;
use crate::engine::*;
use crate::testing::TestDatabase;

struct Books {
    engine: Engine,
    config: Config,
    database: Scratch,
}

impl Books {
    async fn new() -> Self {
        let database = Scratch::new();
        let config = database.config(SETTINGS);
        let engine = Engine::start(&config, Writer::open(&config).await.unwrap()).await.unwrap();
        engine.change(|state| state.begin_at(block_at(0), START_BLOCK)).await.unwrap();
        let books = Self { engine, config, database };
        let shop = Wallet { role: Role::Ours, ..wallet("shop") };
        books.play([Change::Wallet(shop), Change::Serve, Change::Serve]).await;
        books
    }

    async fn play(&self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.engine.change(move |state| apply(state, change, 0)).await.unwrap();
        }
    }

    /// Ann pays an order of one token each second. Returns the most facts that were in memory.
    async fn twins(&self, seconds: std::ops::Range<u64>) -> usize {
        let mut most = 0;
        for second in seconds {
            let (order, payment) = (order(second, "ann", "shop", 1, second), transfer("ann", "shop", 1, second));
            self.play([Change::Order(order), Change::Transfer(payment), Change::Advance(1)]).await;
            most = most.max(self.in_memory().await);
        }
        most
    }

    async fn in_memory(&self) -> usize {
        self.engine.view(|state| state.archive.residences.len()).await.unwrap()
    }

    async fn order(&self, id: &'static str) -> OrderBook {
        self.engine.consult(move |state| state.order_view(id)).await.unwrap().unwrap().book
    }

    async fn assert_whole(&self) {
        assert_eq!(differences(self.engine.snapshot().await.unwrap(), &self.config), Vec::<String>::new());
    }
}

#[tokio::test]
async fn a_busy_payer_keeps_only_its_last_seconds_in_memory() {
    let books = Books::new().await;
    assert!(books.twins(0..150).await <= 20);
    books.engine.forget().await;
    assert!(books.twins(150..160).await <= 20);
    books.play([Change::Advance(60)]).await;
    assert_eq!(books.in_memory().await, 0);
    assert_eq!(books.order("3").await.status, OrderStatus::Paid);
    books.assert_whole().await;
}

#[tokio::test]
async fn a_late_refund_brings_closed_books_back_until_it_is_settled_and_cleared() {
    let books = Books::new().await;
    books.twins(0..100).await;
    books.play([Change::Advance(60), Change::Refund(refund("r", 3, 1, 160))]).await;
    assert_eq!(books.in_memory().await, 201);

    books.play([Change::Transfer(transfer("shop", "ann", 1, 161)), Change::Advance(5)]).await;
    books.play(vec![Change::Serve; 4]).await;
    assert_eq!((books.order("3").await.refunded, books.in_memory().await), (tokens(1), 202));
    books.play([Change::Advance(150)]).await;
    assert_eq!(books.in_memory().await, 202, "it waits for a last look at the wallet");
    books.play([Change::Serve]).await;
    assert_eq!(books.in_memory().await, 0);
    books.assert_whole().await;

    // The wallet turns out to have been rotated before the refund.
    books.play([Change::Wallet(rotation("ann", "ann2", 120)), Change::Serve, Change::Serve]).await;
    let refund = books.engine.consult(|state| state.refund_view("r")).await.unwrap().unwrap();
    assert_eq!(refund.book.status, RefundStatus::Stranded);
}

#[tokio::test]
async fn a_record_at_rest_keeps_its_id() {
    let books = Books::new().await;
    books.twins(0..1).await;
    books.play([Change::Advance(60)]).await;
    let post =
        async |amount| books.engine.change(move |state| state.add_orders(&[order(0, "ann", "shop", amount, 0)])).await;
    assert!(matches!(post(1).await.unwrap(), Ok(0)));
    assert!(matches!(post(2).await.unwrap(), Err(Refusal::Conflict(..))));
    assert_eq!(books.in_memory().await, 0);
}

#[tokio::test]
async fn an_alert_that_a_person_resolved_rests_with_its_order_and_stays_resolved() {
    let books = Books::new().await;
    books.play([Change::Order(order("o", "ann", "shop", 1, 0)), Change::Advance(300)]).await;
    let in_memory =
        async || books.engine.view(|state| state.alerts_of_kind(AlertKind::PaymentMissing).len()).await.unwrap();
    let stored = async || books.engine.snapshot().await.unwrap().alerts.into_iter().map(|(_, seq, view)| (seq, view));
    let handle = async |action| {
        let alerts = stored().await.collect();
        books.engine.change(move |state| state.handle_alerts(alerts, &action, &by_hand())).await.unwrap().unwrap();
    };
    assert_eq!((in_memory().await, books.in_memory().await), (1, 0));
    handle(AlertAction::Resolve).await;
    assert_eq!(in_memory().await, 0);

    books.engine.forget().await;
    handle(AlertAction::Note("abandoned".into())).await;
    books.engine.change(State::review_all).await.unwrap();
    let kept = Vec::from_iter(stored().await.map(|(_, view)| (view.state, view.notes.len())));
    assert_eq!((kept, in_memory().await), (vec![(AlertState::Resolved, 1)], 0));
}

#[tokio::test]
async fn other_settings_reach_the_books_at_rest_in_the_background() {
    let books = Books::new().await;
    let orders = Vec::from_iter((0..700).map(|id| order(id, &format!("payer {id}"), "shop", 1, 0)));
    books.engine.change(move |state| state.add_orders(&orders)).await.unwrap().unwrap();
    books.play([Change::Advance(300)]).await;
    assert_eq!((books.order("699").await.status, books.in_memory().await), (OrderStatus::Expired, 0));

    let Books { engine, database, .. } = books;
    drop(engine);
    let config = database.config(&SETTINGS.replace("payment_window = '200s'", "payment_window = '1h'"));
    let engine = Engine::start(&config, Writer::open(&config).await.unwrap()).await.unwrap();
    while engine.view(State::is_reviewing).await.unwrap() {
        tokio::task::yield_now().await;
    }
    let books = Books { engine, config, database };
    assert_eq!((books.order("699").await.status, books.in_memory().await), (OrderStatus::Pending, 700));
    books.assert_whole().await;
}
