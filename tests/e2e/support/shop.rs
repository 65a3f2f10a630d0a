//! The usual setting: one daemon, following the built-in chain.

use serde_json::Value;

use super::daemon::Daemon;
use super::install::Install;
use super::node::Node;
use super::records::{ANN, DOLLAR, HOUR, SHOP, order, refund};

pub struct Shop {
    pub daemon: Daemon,
    pub install: Install,
    pub node: Node,
}

impl Shop {
    pub fn open() -> Self {
        Self::open_with(|install| install)
    }

    pub fn open_with(configure: impl FnOnce(Install) -> Install) -> Self {
        let node = Node::start();
        let install = configure(Install::new(&node.url()));
        Self::on(node, install)
    }

    pub fn on(node: Node, install: Install) -> Self {
        let shop = Self { daemon: install.start(), install, node };
        shop.settle();
        shop
    }

    /// Waits until the books take in all that has happened.
    #[track_caller]
    pub fn settle(&self) {
        let head = self.node.head();
        // A block with successors turns final sooner than the newest does.
        self.node.pass(5);
        self.daemon.wait_for_final(head);
    }

    /// Lets that much of the chain's time pass, and settles.
    #[track_caller]
    pub fn wait(&self, seconds: u64) {
        self.node.pass(seconds);
        self.settle();
    }

    /// Records an order of ten dollars, and has Ann pay it.
    #[track_caller]
    pub fn sell(&self, id: &str) {
        self.daemon.post("/v1/orders", &order(id, 10 * DOLLAR, self.node.now()));
        self.node.transfer(ANN, SHOP, 10 * DOLLAR);
    }

    /// Sells `o1`, lets its refund `r1` fall overdue, and returns the alert.
    #[track_caller]
    pub fn miss_a_refund(&self) -> Value {
        self.sell("o1");
        self.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, self.node.now()));
        self.wait(49 * HOUR);
        self.daemon.wait_for_alert("refund_missing")
    }
}
