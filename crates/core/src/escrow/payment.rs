//! A payment's state, from its transfers.

use crate::domain::{Amount, EscrowBook, EscrowStep, EscrowTerms, Transfer};

/// As the contract has it: the refund deadline is the caller's to apply.
pub fn book(terms: EscrowTerms, legs: &[&Transfer], is_final: impl Fn(&Transfer) -> bool) -> EscrowBook {
    let sum =
        |step| -> Amount { legs.iter().filter(|leg| leg.escrow_step() == Some(step)).map(|leg| leg.amount).sum() };
    let (authorized, fees) = (sum(EscrowStep::Hold), sum(EscrowStep::Fee));
    let (captured, released) = (sum(EscrowStep::Payout) + fees, sum(EscrowStep::Void) + sum(EscrowStep::Reclaim));
    EscrowBook {
        terms,
        authorized,
        held: authorized - captured - released,
        captured,
        fees,
        released,
        refundable: captured - sum(EscrowStep::Refund),
        is_final: legs.iter().all(|leg| is_final(leg)),
    }
}
