//! An escrow payment's figures, against its transfers and the contract's events.

use settlewatch_chain::{Anchor, Fault, Session};
use settlewatch_core::domain::{EscrowBook, EscrowLeg, EscrowStep, Transfer};
use settlewatch_core::escrow::Event;

use super::figures::Figures;

/// Where the order's `escrow` disagrees with the package's transfers.
pub fn faults(figures: &Figures) -> Vec<String> {
    let order = &figures.order;
    let is_leg = |transfer: &&Transfer| {
        transfer.escrow.as_ref().zip(order.escrow.as_ref()).is_some_and(|(leg, book)| leg.terms == book.terms)
    };
    let legs: Vec<&Transfer> = figures.transfers.iter().map(|cited| &cited.transfer).filter(is_leg).collect();
    let is_step = |id, steps: &[EscrowStep]| {
        legs.iter().any(|leg| leg.id == id && leg.escrow_step().is_some_and(|step| steps.contains(&step)))
    };
    let mut faults = Vec::new();
    let payments = order.matches.iter().map(|part| (part, &[EscrowStep::Fee, EscrowStep::Payout][..]));
    for (part, steps) in payments.chain(figures.refund_parts().map(|part| (part, &[EscrowStep::Refund][..]))) {
        if part.rule == "escrow" && !is_step(part.transfer_id, steps) {
            faults.push(format!("{}: is matched as a step of the order's escrow that it is not", part.transfer_id));
        }
    }
    let Some(stated) = &order.escrow else { return faults };

    let terms = stated.terms;
    if terms.receiver != order.payee || order.payer.is_some_and(|payer| payer != terms.payer) {
        faults.push("order.escrow: is not between the order's payer and payee".into());
    }
    // Only the event that opened it shows the terms.
    if legs.iter().all(|leg| leg.escrow_step() != Some(EscrowStep::Hold)) {
        faults.push("order.escrow: has no transfer that opened it on these terms".into());
    }
    let mut due = settlewatch_core::escrow::book(terms, &legs, |_| true);
    if figures.as_of.is_some_and(|clock| clock >= terms.refund_deadline) {
        due.refundable = Default::default();
    }
    let sums =
        |book: &EscrowBook| [book.authorized, book.held, book.captured, book.fees, book.released, book.refundable];
    let names = ["authorized", "held", "captured", "fees", "released", "refundable"];
    for (name, (stated, due)) in names.into_iter().zip(sums(stated).into_iter().zip(sums(&due))) {
        faults
            .extend((stated != due).then(|| format!("order.escrow.{name}: is {stated}, but its transfers give {due}")));
    }
    faults
}

/// Whether the contract's events give a transfer, in this block, this place in its payment.
pub async fn is_leg(session: &Session<'_>, transfer: &Transfer, leg: &EscrowLeg, block: Anchor) -> Result<bool, Fault> {
    let payments = [(leg.terms.payment, leg.terms)].into_iter().collect();
    let legs = session.escrow_legs((transfer.tx_hash, block), &payments).await?;
    if !legs.iter().any(|real| real.id == transfer.id && real.escrow_step() == Some(leg.step)) {
        return Ok(false);
    }
    if leg.step != EscrowStep::Hold {
        return Ok(true);
    }
    let (_, logs) = session.escrow_logs(block.number, block.number, block).await?;
    let events = Event::read_all(logs, session.node.network);
    Ok(events.iter().any(|(_, event)| event.opens.is_some_and(|(terms, _)| terms == leg.terms)))
}
