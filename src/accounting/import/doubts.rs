//! Rows that can be stored, but more likely hold a mistake.

use foldhash::HashSet;
use settlewatch_core::domain::{Address, FieldError, Order, Refund, Side, money};
use settlewatch_core::matching::Parties;

/// The addresses that these orders would make ours by being paid.
pub fn payees(orders: &[Order]) -> HashSet<Address> {
    orders.iter().filter(|order| order.side == Side::Sale && !order.cancelled).map(|order| order.payee).collect()
}

pub fn of_order(order: &Order, parties: &Parties, payees: &HashSet<Address>) -> Option<FieldError> {
    // Where the file alone speaks, either of two rows may be the swapped one, so a known payee clears its row.
    let is_ours =
        |payer: &Address| parties.is_ours(*payer) || (payees.contains(payer) && !parties.is_ours(order.payee));
    let payer = order.payer.filter(|payer| order.side == Side::Sale && !order.cancelled && is_ours(payer))?;
    let cause =
        format!("{payer} is a payee of ours. If payer and payee are swapped, this row makes a customer's wallet ours");
    Some(FieldError::new("payer", cause))
}

pub fn of_refund(refund: &Refund, order: &Order) -> Option<FieldError> {
    if !refund.is_owed() {
        None
    } else if refund.amount > order.amount {
        Some(FieldError::new("amount", format!("is more than its order's {}", money(order.amount, order.asset))))
    } else if refund.dated_at() < order.created_at {
        Some(FieldError::new(
            "approved_at",
            format!("is before its order was created, on {}", order.created_at.minute()),
        ))
    } else {
        None
    }
}
