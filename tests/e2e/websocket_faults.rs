//! A subscription is only a wake-up: whatever the socket does, the cursor decides what is read.

use std::time::Instant;

use crate::support::anvil::Anvil;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::ws_proxy::{Fault, WsProxy};

/// A daemon whose only node is anvil, behind the proxy, with a live subscription and an open order.
struct Subscribed {
    daemon: Daemon,
    _install: Install,
    proxy: WsProxy,
    anvil: Anvil,
}

impl Subscribed {
    fn start() -> Self {
        let anvil = Anvil::with_usdc();
        let proxy = WsProxy::to(&anvil.address);
        let install = Install::new(&proxy.url()).set("chain.request_timeout", "2s");
        let this = Self { daemon: install.start(), _install: install, proxy, anvil };
        this.daemon.post("/v1/orders", &order("o1", DOLLAR, this.anvil.now()));
        this.wait_for_a_notification();
        this.daemon.wait_for_final(this.anvil.confirm());
        this
    }

    fn wait_for_a_notification(&self) {
        let before = self.proxy.notifications();
        eventually("a notification of a new head", || {
            self.anvil.pass(1);
            (self.proxy.notifications() > before).then_some(()).ok_or("none".to_owned())
        });
    }

    /// Pays the order while the fault is on, and waits until the fault has struck that many times.
    fn pay_during(&self, fault: Fault, strikes: usize) {
        self.proxy.set(fault);
        self.anvil.transfer(ANN, SHOP, DOLLAR);
        self.anvil.confirm();
        eventually("the fault to strike", || match self.proxy.faults_dealt() {
            dealt if dealt >= strikes => Ok(()),
            dealt => Err(format!("{dealt} times")),
        });
    }

    #[track_caller]
    fn wait_for_the_payment(&self) {
        let order = self.daemon.wait_for_status("/v1/orders/o1", "paid");
        assert_eq!(units(&order["paid"]), DOLLAR);
    }
}

#[test]
fn a_silent_subscription_is_polled_around() {
    let subscribed = Subscribed::start();
    subscribed.pay_during(Fault::SilentSubscription, 1);
    subscribed.wait_for_the_payment();
}

#[test]
fn an_error_frame_with_no_id_loses_no_block() {
    let subscribed = Subscribed::start();
    subscribed.pay_during(Fault::ErrorWithoutId, 1);
    subscribed.wait_for_the_payment();
}

#[test]
fn a_socket_that_answers_nothing_is_given_up() {
    let subscribed = Subscribed::start();
    subscribed.pay_during(Fault::Mute, 6);
    subscribed.proxy.set(Fault::None);
    subscribed.wait_for_the_payment();
}

#[test]
fn a_socket_that_is_down_for_more_than_ten_tries_is_dialled_again_with_no_busy_loop() {
    let subscribed = Subscribed::start();
    let began = Instant::now();
    subscribed.pay_during(Fault::Down, 13);
    assert!(began.elapsed().as_secs() >= 2, "{} tries in {:?}", subscribed.proxy.faults_dealt(), began.elapsed());

    subscribed.proxy.set(Fault::None);
    subscribed.wait_for_the_payment();
    subscribed.wait_for_a_notification();
}
