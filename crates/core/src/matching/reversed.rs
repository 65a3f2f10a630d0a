//! Money that went back to a payer, and that an order in the other direction took as its payment by amount alone.
//!
//! That order may have payer and payee swapped, and the money may be a refund.

use super::reach::{Span, Topic};
use super::{Arrival, Policy};
use crate::domain::{Address, Order, Rule, Timestamp, money};

/// Where to look for such orders, given the order that was paid at this time.
pub fn reach(order: &Order, payer: Address, paid_at: Timestamp, policy: &Policy) -> (Topic<'static>, Span) {
    let since = paid_at - policy.payment_window - policy.late_window;
    (Topic::Orders(order.payee, Some(payer)), Span::of(since, Timestamp::MAX))
}

/// Whether a match by this rule could as well have been a refund.
pub fn is_guess(rule: Rule) -> bool {
    matches!(rule, Rule::Exact | Rule::Late)
}

pub fn in_words(sent: &Arrival, order_id: &str) -> String {
    format!(
        "{} went to the payer in transaction {}, and counts as the payment of order {order_id}. If that order has payer \
         and payee swapped, correct it: the money may be this refund.",
        money(sent.amount, sent.asset),
        sent.tx_hash
    )
}
