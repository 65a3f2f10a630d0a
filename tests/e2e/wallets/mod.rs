//! Wallet health and the check before sending, on a real EVM with Circle's token.

mod arrivals;
mod backtest;
mod checks;
mod holds;
mod links;
mod payouts;
mod proofs;
mod signals;
mod sweeps;

use serde_json::{Value, json};

use crate::support::anvil::Anvil;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::records::*;
use crate::support::runtime::eventually;

const AGENT: [u8; 20] = [0xa1; 20];
const VAULT: [u8; 20] = [0xa2; 20];

struct Market {
    daemon: Daemon,
    install: Install,
    anvil: Anvil,
}

fn codes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["code"].as_str().unwrap()).collect()
}

impl Market {
    fn open() -> Self {
        Self::open_with(|install| install)
    }

    fn open_with(configure: impl FnOnce(Install) -> Install) -> Self {
        let anvil = Anvil::with_usdc();
        let install = configure(Install::new(&anvil.url()));
        Self { daemon: install.start(), install, anvil }
    }

    #[track_caller]
    fn settle(&self) {
        self.daemon.wait_for_final(self.anvil.confirm());
    }

    /// A new wallet, with this many dollars.
    fn fund(&self, wallet: [u8; 20], dollars: u128) -> Value {
        self.anvil.impersonate(wallet);
        self.anvil.transfer(BOB, wallet, dollars * DOLLAR)
    }

    /// An order of ten dollars, paid and final. Returns the payment's receipt.
    #[track_caller]
    fn sell(&self, id: &str, payer: [u8; 20]) -> Value {
        self.daemon.post("/v1/orders", &with(order(id, 10 * DOLLAR, self.anvil.now()), "payer", hex(payer)));
        let receipt = self.anvil.transfer(payer, SHOP, 10 * DOLLAR);
        self.settle();
        receipt
    }

    #[track_caller]
    fn pass(&self, seconds: u64) {
        self.anvil.pass(seconds);
        self.settle();
    }

    /// Waits until the wallet has this verdict and just these signals.
    #[track_caller]
    fn expect_wallet(&self, address: [u8; 20], verdict: &str, signals: &[&str]) -> Value {
        self.daemon.wait_until(
            &format!("/v1/wallets/{}", hex(address)),
            &format!("{verdict} with {signals:?}"),
            |wallet| wallet["verdict"] == verdict && codes(&wallet["signals"]) == signals,
        )
    }

    /// Waits until the check gives this verdict, for just these reasons.
    #[track_caller]
    fn expect_check(&self, request: Value, verdict: &str, reasons: &[&str]) -> Value {
        eventually(&format!("{verdict} for {reasons:?}"), || {
            let answer = self.daemon.post("/v1/refunds/check", &request);
            if answer["verdict"] == verdict && codes(&answer["reasons"]) == reasons {
                Ok(answer)
            } else {
                Err(answer.to_string())
            }
        })
    }
}

fn of_order(id: &str) -> Value {
    json!({"order_id": id})
}

fn is_address(value: &Value, address: [u8; 20]) -> bool {
    value.is_string() && bytes::<20>(value) == address
}
