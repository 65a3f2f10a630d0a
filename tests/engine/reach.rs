//! A change is matched with the facts near it, however long the history is.

use settlewatch_core::domain::*;
use settlewatch_core::testing::*;
use settlewatch_testkit::Scratch;

use super::SETTINGS;
use super::inputs::{Input, apply, by_hand};
use crate::config::Config;
use crate::engine::commands::RematchAll;
use crate::engine::commands::alerts::{AlertAction, HandleAlerts};
use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::engine::commands::wallets::SetWallets;
use crate::engine::*;
use crate::store::index::Fact;
use crate::store::{Event, Listing};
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
        let engine = Engine::at_first_block(&config, Writer::open(&config).await.unwrap()).await;
        let books = Self { engine, config, database };
        let shop = Wallet { role: Role::Ours, ..wallet("shop") };
        books.play([Input::Wallet(shop), Input::Serve, Input::Serve]).await;
        books
    }

    /// Returns the size of the largest group that was matched.
    async fn play(&self, inputs: impl IntoIterator<Item = Input>) -> usize {
        self.engine.read().await.unwrap().state.largest_group = 0;
        for input in inputs {
            apply(&self.engine, input, 0).await;
        }
        self.engine.view(|state| state.largest_group).await.unwrap()
    }

    /// Ann pays an order of one token each second.
    async fn twins(&self, seconds: std::ops::Range<u64>) -> usize {
        let sale = |second| {
            [
                Input::Order(order(second, "ann", "shop", 1, second)),
                Input::Transfer(transfer("ann", "shop", 1, second)),
                Input::Advance(1),
            ]
        };
        self.play(seconds.flat_map(sale)).await
    }

    async fn order(&self, id: &str) -> Option<OrderBook> {
        self.engine.read().await.unwrap().db.orders_named(&[id]).await.unwrap().pop()?.1.book
    }

    async fn assert_whole(&self) {
        assert_eq!(differences(self.engine.snapshot().await.unwrap(), &self.config), Vec::<String>::new());
    }
}

#[tokio::test]
async fn a_busy_payer_is_matched_with_only_its_last_seconds() {
    let books = Books::new().await;
    let early = books.twins(0..100).await;
    books.engine.forget().await;
    let late = books.twins(100..300).await;
    assert!(late <= early && late <= 60, "{early} facts at first, and then {late}");
    assert_eq!(books.order("3").await.unwrap().status, OrderStatus::Paid);
    books.assert_whole().await;
}

#[tokio::test]
async fn a_late_refund_is_matched_with_only_its_order_and_that_orders_neighbours() {
    let books = Books::new().await;
    books.twins(0..300).await;
    books.play([Input::Advance(60)]).await;
    let mut inputs = vec![
        Input::Refund(refund("r", 150, 1, 360)),
        Input::Transfer(transfer("shop", "ann", 1, 361)),
        Input::Advance(5),
    ];
    inputs.extend([Input::Serve, Input::Serve, Input::Serve, Input::Serve, Input::Advance(150), Input::Serve]);
    let largest = books.play(inputs).await;
    assert!(largest <= 60, "{largest} of 602 facts");
    assert_eq!(books.order("150").await.unwrap().refunded, tokens(1));
    books.assert_whole().await;

    // The wallet turns out to have been rotated before the refund.
    let largest = books.play([Input::Wallet(rotation("ann", "ann2", 320)), Input::Serve, Input::Serve]).await;
    assert!(largest <= 60, "{largest} of 602 facts");
    let (_, refund) = books.engine.read().await.unwrap().db.refunds_named(&["r"]).await.unwrap().remove(0);
    assert_eq!(refund.book.unwrap().status, RefundStatus::Stranded);
}

#[tokio::test]
async fn a_stored_record_keeps_its_id() {
    let books = Books::new().await;
    books.twins(0..1).await;
    let post = async |amount| books.engine.run(None, AddOrders(vec![order(0, "ann", "shop", amount, 0)])).await;
    assert!(matches!(post(1).await.unwrap(), Ok(new) if new.is_empty()));
    assert!(matches!(post(2).await.unwrap(), Err(Refusal::Conflict(..))));
}

#[tokio::test]
async fn a_command_that_is_refused_halfway_changes_nothing_and_spares_those_in_its_commit() {
    let books = Books::new().await;
    let add = |id| AddOrders(vec![order(id, "ann", "shop", 1, 0)]);
    let halfway = (add("half"), AddRefunds(vec![refund("r", "unknown", 1, 0)]));
    let engine = &books.engine;
    let (before, refused, after) =
        tokio::join!(engine.run(None, add("before")), engine.run(None, halfway), engine.run(None, add("after")));
    assert!(matches!((before, refused, after), (Ok(Ok(_)), Ok(Err(Refusal::Invalid(..))), Ok(Ok(_)))));
    let stored = engine.snapshot().await.unwrap().orders.into_iter().map(|order| order.record.id);
    assert_eq!(Vec::from_iter(stored), ["before", "after"]);
    books.assert_whole().await;
}

#[tokio::test]
async fn an_alert_that_a_person_resolved_stays_resolved() {
    let books = Books::new().await;
    books.play([Input::Order(order("o", "ann", "shop", 1, 0)), Input::Advance(300)]).await;
    let stored = async || books.engine.snapshot().await.unwrap().alerts.into_iter().map(|(.., view)| view);
    let handle = async |action| {
        let ids = stored().await.map(|view| view.alert.id).collect();
        books.engine.apply(HandleAlerts { ids, action, by: by_hand() }).await.unwrap();
    };
    handle(AlertAction::Resolve).await;
    books.engine.forget().await;
    handle(AlertAction::Note("abandoned".into())).await;
    books.engine.apply(RematchAll).await.unwrap();
    books.engine.settle().await;
    assert_eq!(Vec::from_iter(stored().await.map(|view| (view.state, view.notes.len()))), [(AlertState::Resolved, 1)]);
}

#[tokio::test]
async fn other_settings_reach_closed_books_in_the_background() {
    let books = Books::new().await;
    let orders = Vec::from_iter((0..700).map(|id| order(id, &format!("payer {id}"), "shop", 1, 0)));
    books.engine.apply(AddOrders(orders)).await.unwrap();
    books.play([Input::Advance(300)]).await;
    assert_eq!(books.order("699").await.unwrap().status, OrderStatus::Expired);

    let Books { engine, database, .. } = books;
    engine.stop().await;
    drop(engine);
    let config = database.config(&SETTINGS.replace("payment_window = '200s'", "payment_window = '1h'"));
    let engine = Engine::start(&config, Writer::open(&config).await.unwrap()).await.unwrap();
    while engine.view(State::has_matching_due).await.unwrap() {
        tokio::task::yield_now().await;
    }
    let books = Books { engine, config, database };
    assert_eq!(books.order("699").await.unwrap().status, OrderStatus::Pending);
    books.assert_whole().await;
}

#[tokio::test]
async fn a_stopped_engine_has_no_commit_queued_and_lets_go_of_the_database() {
    let Books { engine, config, database: _database } = Books::new().await;
    let orders = Vec::from_iter((0..1_200).map(|id| order(id, &format!("payer {id}"), "shop", 1, 0)));
    engine.apply(AddOrders(orders)).await.unwrap();
    // This leaves pages to be matched, and each commit queues the next.
    engine.apply(RematchAll).await.unwrap();
    engine.stop().await;
    drop(engine);
    Writer::open(&config).await.unwrap();
}

#[tokio::test]
async fn pages_show_a_book_an_alert_and_a_link_that_were_tampered_with() {
    let books = Books::new().await;
    books.twins(0..20).await;
    books.play([Input::Order(order("unpaid", "bob", "shop", 1, 20)), Input::Advance(300)]).await;
    assert_eq!(super::by_page(&books.config, &books.engine).await, Vec::<String>::new());
    let tampering = "UPDATE orders SET status = 'pending' WHERE id = '7'; UPDATE alerts SET subject = NULL; \
        DELETE FROM links WHERE fact = 4 * 21";
    books.engine.read().await.unwrap().db.script(tampering).await.unwrap();
    let lines = super::by_page(&books.config, &books.engine).await.join("\n");
    for said in
        ["order 7: status is stored as \"pending\"", "payment_missing alert", r#"{"order":"unpaid"}: is not indexed"#]
    {
        assert!(lines.contains(said), "{said} is not in {lines}");
    }
}

#[tokio::test]
async fn a_refund_is_matched_without_most_of_its_payers_earlier_refunds() {
    let books = Books::new().await;
    let sale = |second| {
        [Input::Order(order(second, "ann", "shop", 1, second)), Input::Transfer(transfer("ann", "shop", 1, second))]
    };
    let refunded =
        |id, second| [Input::Refund(refund(id, id, 1, second)), Input::Transfer(transfer("shop", "ann", 1, second))];
    let history = (0..120)
        .map(|sale_number| sale(20 * sale_number))
        .chain((1..120).map(|sale| refunded(20 * sale, 20 * sale + 10)));
    books.play([Input::Advance(2_600), Input::Several(history.flatten().collect())]).await;
    books.play(vec![Input::Serve; 8]).await;
    let largest = books.play(refunded(0, 2_600).into_iter().chain([Input::Advance(1), Input::Serve])).await;
    assert!(largest <= 240, "{largest} of 480 facts");
    assert_eq!(books.order("0").await.unwrap().refunded, tokens(1));
    books.assert_whole().await;
}

#[tokio::test]
async fn all_that_a_command_sets_off_bears_its_name_even_in_a_shared_commit() {
    let books = Books::new().await;
    books.twins(0..2).await;
    books.play([Input::Advance(60), Input::Refund(refund("r", 0, 1, 62)), Input::Serve, Input::Serve]).await;
    let (engine, before) = (&books.engine, books.engine.status().borrow().last_event);
    let rotate = SetWallets { wallets: vec![rotation("ann", "ann2", 30)], now: at(62) };
    let sell = AddOrders(vec![order("other", "bob", "shop", 1, 62)]);
    _ = tokio::join!(engine.run(Some("dana".into()), rotate), engine.run(Some("till".into()), sell));
    let events = engine.read().await.unwrap().db.page::<Event>(Listing::Events, &[], before, 100).await.unwrap().rows;
    let named = Vec::from_iter(events.iter().map(|event| (&*event.kind, event.actor.as_deref())));
    assert!(named.contains(&("alert.opened", Some("dana"))), "{named:?}");
    assert_eq!(
        named.iter().filter(|(_, actor)| *actor != Some("dana")).collect::<Vec<_>>(),
        [&("order.recorded", Some("till"))]
    );
}

#[tokio::test]
async fn a_queued_fact_is_in_doubt_if_any_of_its_causes_says_so() {
    let books = Books::new().await;
    let db = &mut books.engine.read().await.unwrap().db;
    let [judged, early, late] = [1, 2, 3].map(Fact::Order);
    db.mark_dirty(&[early, early], true).await.unwrap();
    db.mark_dirty(&[judged, early, late], false).await.unwrap();
    db.mark_dirty(&[late], true).await.unwrap();
    let mut queued = db.take_dirty(10).await.unwrap();
    queued.sort_unstable();
    assert_eq!(queued, [(judged, false), (early, true), (late, true)]);
}

/// The largest group that one refund's transfer loads, when its payer awaits this many refunds of different amounts.
async fn group_among_open_refunds(count: u64) -> usize {
    let books = Books::new().await;
    let owed = |amount: u64| {
        let (sale, paid) = (order(amount, "ann", "shop", amount, amount), transfer("ann", "shop", amount, amount));
        [Input::Order(sale), Input::Transfer(paid), Input::Refund(refund(amount, amount, amount, 650))]
    };
    let sent = |amount, second| Input::Transfer(transfer("shop", "ann", amount, second));
    books.play([Input::Advance(650), Input::Several((1..=count).flat_map(owed).collect())]).await;
    // An open refund's verdict rests on the first few transfers that went to its payer for others.
    books.play([Input::Several((1..=20).map(|amount| sent(amount, 651)).collect()), Input::Advance(5)]).await;
    books.play(vec![Input::Serve; 8]).await;
    let largest = books.play([sent(200, 656)]).await;
    let (_, refund) = books.engine.read().await.unwrap().db.refunds_named(&["200"]).await.unwrap().remove(0);
    assert_eq!(refund.book.unwrap().matches.len(), 1);
    books.assert_whole().await;
    largest
}

/// The refunds of the nearest orders are judged again, since the refunded order may be their rival.
#[tokio::test]
async fn more_open_refunds_of_other_amounts_add_nothing_to_a_refunds_group() {
    assert_eq!(group_among_open_refunds(400).await, group_among_open_refunds(600).await);
}

#[tokio::test]
async fn an_expired_orders_alert_counts_a_twin_that_is_posted_later() {
    let books = Books::new().await;
    books.play([Input::Order(order("first", "ann", "shop", 1, 0)), Input::Advance(300)]).await;
    books.play([Input::Order(order("twin", "ann", "shop", 1, 190))]).await;
    let message = books.engine.snapshot().await.unwrap().alerts.remove(0).2.alert.message;
    assert!(message.contains("one of 2 equal orders"), "{message}");
    books.assert_whole().await;
}
