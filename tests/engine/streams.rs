//! Payers who mostly pay one order after another, and the late facts that disturb their books.

use proptest::prelude::*;
use proptest::sample::select;
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::chaos;
use super::inputs::Input;

#[derive(Clone, Copy, Debug)]
enum Claim {
    None,
    Nonce,
    Transaction,
    /// An x402 authorization, as it has been reported.
    Signed(Reported),
}

/// Ages are seconds before the stream's present.
#[derive(Clone, Debug)]
enum Step {
    Sale {
        payer: &'static str,
        amount: u64,
        claim: Claim,
        age: u64,
        paid: Option<(u64, u64)>,
        is_order_last: bool,
    },
    /// It carries the nonce, or shares the transaction, of the sale this many back.
    Transfer {
        from: &'static str,
        to: &'static str,
        amount: u64,
        age: u64,
        of: Option<(usize, bool)>,
    },
    /// An order that claims the payment of the sale this many back.
    Rival {
        payer: &'static str,
        back: usize,
        by_nonce: bool,
    },
    Refund {
        back: usize,
        amount: u64,
    },
    Pass(u64),
    /// The last this many inputs come in one commit.
    Together(usize),
    Other(Box<Input>),
}

fn step(claims: &'static [Claim]) -> impl Strategy<Value = Step> {
    let (payer, amount) = (|| select(&["ann", "ann", "ann", "bob"][..]), || select(&[1u64, 1, 1, 2][..]));
    let age = || prop_oneof![12 => 0..3u64, 1 => 0..60u64, 1 => 0..300u64];
    let paid = prop::option::weighted(0.9, (age(), select(&[0u64, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1][..])));
    let sale = (payer(), amount(), select(claims), age(), paid, prop::bool::weighted(0.2)).prop_map(
        |(payer, amount, claim, age, paid, is_order_last)| Step::Sale {
            payer,
            amount,
            claim,
            age,
            paid,
            is_order_last,
        },
    );
    let of = prop::option::of((0..6usize, any::<bool>()));
    let transfer =
        (payer(), amount(), age(), of, prop::bool::weighted(0.3)).prop_map(|(payer, amount, age, of, is_back)| {
            let (from, to) = if is_back { ("shop", payer) } else { (payer, "shop") };
            Step::Transfer { from, to, amount, age, of }
        });
    let rival = (select(&["ann", "ann", ""][..]), 0..4usize, any::<bool>());
    prop_oneof![
        16 => sale,
        14 => prop_oneof![8 => 1..15u64, 1 => 15..450u64].prop_map(Step::Pass),
        2 => transfer,
        2 => (2..5usize).prop_map(Step::Together),
        1 => rival.prop_map(|(payer, back, by_nonce)| Step::Rival { payer, back, by_nonce }),
        1 => (0..8usize, amount()).prop_map(|(back, amount)| Step::Refund { back, amount }),
        1 => Just(Step::Other(Box::new(Input::Restart))),
        1 => chaos::input().prop_map(|input| Step::Other(Box::new(input))),
    ]
}

fn pointer(sale: usize) -> Hash {
    hash(format!("sale {sale}"))
}

fn sent(from: &str, to: &str, amount: u64, second: u64, tx_hash: Hash, nonce: Option<Hash>) -> Input {
    let plain = transfer(from, to, amount, second);
    let id = Movement { tx_hash, asset: plain.asset, from: plain.from, to: plain.to, amount: plain.amount }.id(0);
    Input::Transfer(Transfer { id, tx_hash, nonce, ..plain })
}

fn claiming(order: Order, claim: Claim, pointer: Hash) -> Order {
    match claim {
        Claim::None => order,
        Claim::Nonce => Order { nonce: Some(pointer), ..order },
        Claim::Transaction => Order { tx_hash: Some(pointer), ..order },
        Claim::Signed(reported) => {
            let x402 = serde_json::json!({"payment_id": pointer, "reported": reported, "authorized": order.amount});
            // A failed one is Permit2's, which has no nonce and so competes with its retry.
            let nonce = (reported != Reported::Failed).then_some(pointer);
            Order { nonce, x402: serde_json::from_value(x402).unwrap(), ..order }
        }
    }
}

fn unfold(steps: Vec<Step>) -> Vec<Input> {
    let (mut inputs, mut now, mut sales) = (vec![Input::Advance(30)], 30u64, 0usize);
    for (number, step) in steps.into_iter().enumerate() {
        match step {
            Step::Sale { payer, amount, claim, age, paid, is_order_last } => {
                let order =
                    claiming(order(sales, payer, "shop", amount, now.saturating_sub(age)), claim, pointer(sales));
                let nonce = order.nonce.or((order.x402.is_none() && number.is_multiple_of(3)).then(|| pointer(sales)));
                let payment = paid.map(|(age, extra)| {
                    sent(payer, "shop", amount + extra, (now + 2).saturating_sub(age), pointer(sales), nonce)
                });
                let mut both = Vec::from_iter([Input::Order(order)].into_iter().chain(payment));
                both.rotate_left(usize::from(is_order_last));
                inputs.extend(both);
                inputs.extend((sales == 0).then_some([Input::Serve, Input::Serve]).into_iter().flatten());
                sales += 1;
            }
            Step::Transfer { from, to, amount, age, of } => {
                let pointer =
                    |by_nonce| of.filter(|of| of.1 == by_nonce).map(|(back, _)| pointer(sales.saturating_sub(back)));
                let tx_hash = pointer(false).unwrap_or(hash(format!("step {number}")));
                inputs.push(sent(from, to, amount, (now + 1).saturating_sub(age), tx_hash, pointer(true)));
            }
            Step::Rival { payer, back, by_nonce } => {
                let claim = if by_nonce { Claim::Nonce } else { Claim::Transaction };
                let rival = order(format!("rival {number}"), payer, "shop", 1, now);
                inputs.push(Input::Order(claiming(rival, claim, pointer(sales.saturating_sub(back)))));
            }
            Step::Refund { back, amount } => {
                let sent = sent("shop", "ann", amount, now, hash(format!("step {number}")), None);
                inputs.extend([Input::Refund(refund(number, sales.saturating_sub(back), amount, now)), sent]);
                inputs.extend([Input::Serve, Input::Serve, Input::Serve]);
            }
            Step::Pass(seconds) => {
                now += seconds;
                inputs.push(Input::Advance(seconds));
            }
            Step::Together(count) => {
                let several = inputs.split_off(inputs.len().saturating_sub(count));
                inputs.push(Input::Several(several));
            }
            Step::Other(input) => inputs.extend([*input, Input::Serve]),
        }
    }
    inputs
}

pub fn inputs() -> impl Strategy<Value = Vec<Input>> {
    use Claim::*;
    let habits: &[&[Claim]] = &[
        &[None],
        &[Nonce],
        &[Transaction],
        &[None, None, Nonce, Transaction],
        &[Signed(Reported::Signed), Signed(Reported::Settled), Signed(Reported::Failed), None],
    ];
    select(habits).prop_flat_map(|claims| prop::collection::vec(step(claims), 1..50)).prop_map(unfold)
}
