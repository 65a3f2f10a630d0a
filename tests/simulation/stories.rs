//! Seeded stories of orders and what happens to them.

mod contracts;
mod known;

use fastrand::Rng;
use settlewatch_core::domain::{Address, Order, Refund, Role, Side, Wallet};
use settlewatch_core::testing::{address, hash, order, refund, rotation, tokens, wallet};
use settlewatch_devchain::{Tx, USDC};

use super::rig::transfer;
use super::truth::{Known, Truth};
pub use known::{APART, Plot, contracts};

#[derive(Clone)]
pub enum Happening {
    Post(Vec<Order>, Vec<Refund>, Vec<Wallet>),
    Send(Tx),
    /// A second key approves the refund's destination.
    Approve(String, Address),
}

/// What happens, by second, and what it really means.
pub fn timeline(random: &mut Rng, has_events: bool) -> (Vec<(u64, Happening)>, Truth) {
    let mut truth = Truth::default();
    let treasury = Wallet { role: Role::Ours, ..wallet("treasury") };
    let mut happenings = vec![(0, Happening::Post(vec![], vec![], vec![treasury]))];
    for number in 0..random.u32(3..9) {
        truth.stories.push(story(random, number, &mut happenings));
    }
    for number in 10..random.u32(12..16) {
        let plots = Plot::ALL.into_iter().filter(|plot| has_events || !matches!(plot, Plot::Escrow | Plot::Voucher));
        let plot = random.choice(Vec::from_iter(plots)).unwrap();
        truth.stories.push(known::story(random, plot, number, &mut happenings));
    }
    for flood in 0..random.u32(..3) {
        // Enough logs to reach a node's caps, in one block or in many.
        let (start, in_one_block) = (random.u64(10..600), random.bool());
        let drip = |tx: Tx, index: u32| {
            tx.transfer(USDC, address(&format!("dust {index}")).0, address("shop").0, u128::from(index % 3))
        };
        match in_one_block {
            true => {
                happenings.push((start, Happening::Send((0..40).fold(Tx::new(hash(format!("flood {flood}")).0), drip))))
            }
            false => {
                happenings.extend((0..40).map(|index| {
                    (start, Happening::Send(drip(Tx::new(hash(format!("drip {flood} {index}")).0), index)))
                }))
            }
        }
    }
    happenings.sort_by_key(|(second, _)| *second);
    (happenings, truth)
}

/// A few payers buy at a few prices, so these stories have twins.
fn story(random: &mut Rng, number: u32, happenings: &mut Vec<(u64, Happening)>) -> Known {
    let (id, start, amount) = (format!("o{number}"), random.u64(20..400), random.u64(1..4));
    let is_purchase = random.u8(..4) == 0;
    let (payer, payee) = match is_purchase {
        true => (format!("agent {}", random.u8(..2)), "seller"),
        false => (format!("payer {}", random.u8(..3)), "shop"),
    };
    let mut send = |second, tx| happenings.push((second, Happening::Send(tx)));

    let mut order = order(&id, if is_purchase || random.u8(..6) > 0 { &payer } else { "" }, payee, amount, start);
    order.side = if is_purchase { Side::Purchase } else { Side::Sale };
    let (paying, nonce) = (hash(format!("pay {id}")), hash(format!("nonce {id}")));
    let mut payment = Tx::new(paying.0);
    if random.bool() {
        order.nonce = Some(nonce);
        payment = payment.authorization(USDC, address(&payer).0, nonce.0);
    }
    order.tx_hash = (random.u8(..4) == 0).then_some(paying);
    if random.u8(..8) > 0 {
        send(
            start + random.u64(..10),
            payment.transfer(USDC, address(&payer).0, address(payee).0, tokens(amount).units()),
        );
    }
    if random.u8(..8) == 0 {
        send(start + 12, transfer(format!("again {id}"), &payer, payee, amount));
    }

    let approved = start + random.u64(20..120);
    let (sent, name) = (approved + random.u64(..240), format!("refund {id}"));
    let mut refund = refund(format!("r{number}"), &id, amount, approved);
    let mut wallets = Vec::new();
    let mut known = Known::of(None, &refund, address(&payer), paying, vec![hash(&name)]);
    match random.u8(..9) {
        0 | 1 => {}
        2 if !is_purchase => send(sent, transfer(name, "treasury", &payer, amount)),
        3 if !is_purchase => {
            known.returning.clear();
            send(sent, transfer(name, payee, &format!("~{payer}"), amount));
        }
        4 => {
            refund.tx_hash = Some(hash(&name));
            send(sent, transfer(name, "router", &payer, amount));
        }
        5 => {
            let (own, successor) = (format!("wallet {number}"), format!("successor {number}"));
            refund.destination = Some(address(&own));
            wallets.push(rotation(&own, &successor, approved));
            send(sent, transfer(name, payee, &own, amount));
            known.returning.push(hash(format!("sweep {id}")));
            if random.bool() {
                send(sent + 30, transfer(format!("sweep {id}"), &own, &successor, amount));
            }
        }
        _ => send(sent, transfer(name, payee, &payer, amount)),
    }

    let approval = refund.destination.map(|address| Happening::Approve(refund.id.clone(), address));
    post(random, (start, approved), (order, refund, wallets), approval, happenings);
    known
}

fn post(
    random: &mut Rng,
    (start, approved): (u64, u64),
    (order, refund, wallets): (Order, Refund, Vec<Wallet>),
    approval: Option<Happening>,
    happenings: &mut Vec<(u64, Happening)>,
) {
    // Records come early, late or twice. A refund comes with its order, which must not be later.
    let mut when = |due: u64| if random.u8(..3) == 0 { due + random.u64(..500) } else { due - random.u64(..10) };
    happenings.push((when(start), Happening::Post(vec![order.clone()], vec![], vec![])));
    let posted = when(approved);
    happenings.push((posted, Happening::Post(vec![order], vec![refund], wallets)));
    happenings.extend(approval.map(|approval| (posted + random.u64(..200), approval)));
}
