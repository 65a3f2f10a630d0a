//! What an escrow lets a refund do: reach the original payer, before a deadline, out of what was captured.

use crate::domain::{EscrowBook, money};
use crate::matching::check::CheckVerdict::{Review, Stop};
use crate::matching::check::{Case, Reasons};

pub fn judge(case: &Case<'_>, escrow: &EscrowBook, reasons: &mut Reasons) {
    let terms = escrow.terms;
    if case.now >= terms.refund_deadline && !escrow.captured.is_zero() {
        let message = format!(
            "The escrow has refused refunds of this payment since {}. Only a plain transfer can refund it now.",
            terms.refund_deadline.minute()
        );
        reasons.add(Stop, "refund_deadline_passed", message);
    }
    if escrow.captured.is_zero() && !escrow.held.is_zero() {
        let message = format!(
            "{} is held, and none of it is captured. Void the hold to give it back.",
            money(escrow.held, terms.asset)
        );
        reasons.add(Stop, "not_captured", message);
    }
    if let Some(asked) = case.request.destination.filter(|&asked| asked != terms.payer) {
        let message =
            format!("An escrow refund goes only to the original payer, {}, so {asked} was not judged.", terms.payer);
        reasons.add(Review, "escrow_pays_payer", message);
    }
}
