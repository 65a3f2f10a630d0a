//! Stories with a payer and a price of their own, so that there is one right answer about each.

use fastrand::Rng;
use serde_json::json;
use settlewatch_core::domain::{Address, Scheme, Side};
use settlewatch_core::testing::{address, hash, order, refund, tokens};
use settlewatch_devchain::{Tx, USDC};

use super::contracts::Deal;
use super::{Happening, post};
use crate::simulation::truth::Known;

/// The payee of the stories that no list of transfers could tell, since they need events or a wallet's state.
pub const APART: &str = "kiosk";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plot {
    Plain,
    Upto,
    /// It is paid through a forwarder, and names no payer.
    Forwarded,
    /// The refund goes to that forwarder, and stays there.
    LeftInForwarder,
    /// The refund goes through a batch contract.
    Batched,
    /// The refund is sent from a wallet of ours that nobody has recorded.
    FromUnrecordedWallet,
    /// A thief has had the refund redirected.
    Redirected,
    /// We buy with a user operation, and pay its gas in USDC.
    WithPaymaster,
    /// A bridge mints the payment.
    Minted,
    /// The payer is a contract that nobody can take money out of.
    FromContract,
    Escrow,
    Voucher,
}
use Plot::*;

impl Plot {
    pub const ALL: [Self; 12] = [
        Plain,
        Upto,
        Forwarded,
        LeftInForwarder,
        Batched,
        FromUnrecordedWallet,
        Redirected,
        WithPaymaster,
        Minted,
        FromContract,
        Escrow,
        Voucher,
    ];

    pub fn is_apart(self) -> bool {
        matches!(self, FromContract | Escrow | Voucher)
    }

    /// Whether the payer can get its money back by the refund as it is recorded.
    pub fn can_be_refunded(self) -> bool {
        !matches!(self, Redirected | Minted | FromContract)
    }
}

/// The addresses that hold code.
pub fn contracts() -> impl Iterator<Item = Address> {
    let shared = ["forwarder", "batch", "paymaster", "collector", "token store"].map(address);
    shared.into_iter().chain((10..16).map(|number| address(&format!("contract {number}"))))
}

pub fn story(random: &mut Rng, plot: Plot, number: u32, happenings: &mut Vec<(u64, Happening)>) -> Known {
    let (id, start) = (format!("o{number}"), random.u64(20..400));
    // No price is within a tenth of another.
    let price = 10 << (number - 10);
    let payer = format!("{} {number}", if plot == FromContract { "contract" } else { "customer" });
    let payee = if plot.is_apart() {
        APART
    } else if plot == WithPaymaster {
        "seller"
    } else {
        "shop"
    };
    let approved = start + random.u64(20..120);
    let (mut order, mut refund) =
        (order(&id, &payer, payee, price, start), refund(format!("r{number}"), &id, price, approved));
    let (paying, returning) = (hash(format!("pay {id}")), hash(format!("refund {id}")));
    let (payer, payee, units) = (address(&payer), address(payee), tokens(price).units());
    let deal = Deal { id: hash(format!("deal {id}")), payer, payee, amount: tokens(price) };
    let along =
        |tx, way: &[Address]| way.windows(2).fold(tx, |tx: Tx, leg| tx.transfer(USDC, leg[0].0, leg[1].0, units));

    match plot {
        Upto => (order.scheme, order.amount) = (Scheme::Upto, tokens(price + 3)),
        Forwarded | LeftInForwarder | Minted => order.payer = None,
        Redirected => refund.destination = Some(address("thief")),
        WithPaymaster => order.side = Side::Purchase,
        Escrow => (order.scheme, order.tx_hash) = (Scheme::AuthCapture, Some(paying)),
        Voucher => {
            let x402 = json!({"payment_id": id, "reported": "settled", "authorized": order.amount, "channel_id": deal.id,
                "cumulative_amount": order.amount});
            (order.scheme, order.x402) = (Scheme::BatchSettlement, serde_json::from_value(x402).unwrap());
        }
        Plain | Batched | FromUnrecordedWallet | FromContract => {}
    }
    let (payment, back) = (Tx::new(paying.0), Tx::new(returning.0));
    let payment = match plot {
        Forwarded | LeftInForwarder => along(payment, &[payer, address("forwarder"), payee]),
        Minted => along(payment, &[Address([0; 20]), payee]),
        WithPaymaster => {
            let paymaster = address("paymaster").0;
            let bought = along(payment.transfer(USDC, payer.0, paymaster, 900_000), &[payer, payee]);
            bought.transfer(USDC, paymaster, payer.0, 600_000).user_operation(payer.0, paymaster)
        }
        Escrow => deal.charge(payment),
        Voucher => deal.claim(payment),
        _ => along(payment, &[payer, payee]),
    };
    let back = match plot {
        LeftInForwarder => along(back, &[payee, address("forwarder")]),
        Batched => along(back, &[payee, address("batch"), payer]),
        FromUnrecordedWallet => along(back, &[address("petty cash"), payer]),
        Redirected => along(back, &[payee, address("thief")]),
        Escrow => deal.refund(back),
        _ => along(back, &[payee, payer]),
    };
    happenings.extend((random.u8(..8) > 0).then(|| (start + random.u64(..10), Happening::Send(payment))));
    happenings.extend((random.u8(..4) > 0).then(|| (approved + random.u64(..240), Happening::Send(back))));

    let returning = Vec::from_iter((plot.can_be_refunded() && plot != LeftInForwarder).then_some(returning));
    let known = Known::of(Some(plot), &refund, payer, paying, returning);
    post(random, (start, approved), (order, refund, Vec::new()), None, happenings);
    known
}
