//! Whether the order was paid, and how much of that is not yet refunded, promised or reserved.

use foldhash::HashMap;

use super::CheckVerdict::{Review, Stop};
use super::{Case, Reasons, Reservation};
use crate::domain::{
    Alert, Amount, Channel, History, Match, OrderStatus, Outcome, Refund, RefundBook, RefundStatus, money,
};
use crate::matching::{Arrival, reversed};

/// Final or not: money on its way must not be sent again.
pub fn received(parts: &[Match]) -> Amount {
    parts.iter().filter(|part| part.outcome == Some(Outcome::Received)).map(|part| part.amount).sum()
}

fn given((_, book): (&Refund, &RefundBook)) -> Amount {
    received(&book.matches) + book.settled_elsewhere
}

fn unsent(entry @ (refund, book): (&Refund, &RefundBook)) -> Amount {
    if !refund.is_owed() { Amount::ZERO } else { refund.amount - given(entry) - book.written_off }
}

/// What is held for one refund, or with `None` for no refund on record.
fn held(case: &Case<'_>, refund_id: Option<&String>) -> Amount {
    case.reservations.iter().filter(|hold| hold.refund_id.as_ref() == refund_id).map(|hold| hold.amount).sum()
}

/// What is held for each refund beyond what it promises or has received since. Its caller may still send that, though
/// the refund has been cancelled, lowered or settled in another way.
fn held_beyond<'c>(case: &'c Case<'_>) -> HashMap<&'c String, Amount> {
    let mut holds: HashMap<&String, (Amount, Amount)> = HashMap::default();
    for (id, hold) in case.reservations.iter().filter_map(|hold| Some((hold.refund_id.as_ref()?, hold))) {
        let (held, received_before) = holds.entry(id).or_insert((Amount::ZERO, hold.received_before));
        *held += hold.amount;
        *received_before = hold.received_before.min(*received_before);
    }
    for &entry @ (refund, book) in &case.refunds {
        if let Some((held, received_before)) = holds.get_mut(&refund.id) {
            *held -= unsent(entry) + (received(&book.matches) - *received_before);
        }
    }
    holds.into_iter().map(|(id, (beyond, _))| (id, beyond)).filter(|(_, beyond)| !beyond.is_zero()).collect()
}

/// Returns the amount that was judged.
pub fn judge(case: &Case<'_>, reasons: &mut Reasons) -> Amount {
    let show = |amount| money(amount, case.order.asset);
    let own_id = case.request.refund_id.as_ref();
    let others = || case.refunds.iter().copied().filter(|(refund, _)| Some(&refund.id) != own_id);

    let claimed = case.book.claim.as_ref().map(|claim| claim.amount);
    let paid: Amount =
        case.book.matches.iter().map(|payment| payment.amount).chain(claimed).chain(case.book.paid_elsewhere).sum();
    let refunded = case.refunds.iter().copied().map(given).sum::<Amount>() + received(&case.book.undeclared_refunds);
    let promised: Amount = others().map(unsent).sum();
    let beyond = held_beyond(case);
    let left_behind: Amount = beyond.iter().filter(|&(&id, _)| Some(id) != own_id).map(|(_, &amount)| amount).sum();
    let (reserved, own_reserved) =
        (held(case, None) + left_behind, own_id.map_or(Amount::ZERO, |id| held(case, Some(id))));

    let own_left = case.refund.map(unsent);
    let candidates = [paid - refunded - promised, paid - refunded];
    let amount =
        case.request.amount.or(own_left).or(candidates.into_iter().find(|left| !left.is_zero())).unwrap_or_default();

    if paid.is_zero() {
        unpaid(case, reasons);
        return amount;
    }
    if case.book.history == History::Scanning || case.refunds.iter().any(|(_, book)| book.history == History::Scanning)
    {
        reasons.incomplete("The order's transfers are still being read. Ask again shortly.");
    }
    if amount > case.book.paid - refunded && case.book.paid < paid {
        reasons.add(
            Review,
            "payment_not_final",
            "The payment is not final yet, and could still leave the chain. Ask again in a few minutes.",
        );
    }
    if case.book.paid_elsewhere.is_some() {
        reasons.add(
            Review,
            "paid_elsewhere",
            "Circle Gateway settled this payment off the chain, so only its report says that it was made. Check it \
             with Circle before you send.",
        );
    }
    match case.refund {
        Some((refund, book)) if book.status == RefundStatus::Requested => {
            reasons.add(Stop, "not_approved", format!("Refund {} is only requested. Approve it first.", refund.id));
        }
        Some((refund, book)) if book.status.is_void() || book.status == RefundStatus::WrittenOff => {
            reasons.add(
                Stop,
                "refund_closed",
                format!("Refund {} is {}, and is owed nothing.", refund.id, book.status.name().replace('_', " ")),
            );
        }
        Some((refund, _)) if refund.channel != Channel::Transfer => {
            reasons.add(
                Stop,
                "other_channel",
                format!("Refund {} is to be paid by {}, not by a transfer.", refund.id, refund.channel),
            );
        }
        Some(entry @ (refund, _)) if amount > unsent(entry) || amount.is_zero() => {
            let code = if given(entry).is_zero() { "amount_too_large" } else { "already_refunded" };
            reasons.add(
                Stop,
                code,
                format!(
                    "Refund {} is for {}, of which {} is left to send.",
                    refund.id,
                    show(refund.amount),
                    show(unsent(entry))
                ),
            );
        }
        _ if amount > paid - refunded || amount.is_zero() => {
            let code = if refunded.is_zero() { "amount_too_large" } else { "already_refunded" };
            reasons.add(
                Stop,
                code,
                format!(
                    "Only {} is left to refund: the order was paid {}, and {} has gone back.",
                    show(paid - refunded),
                    show(paid),
                    show(refunded)
                ),
            );
        }
        _ if amount > paid - refunded - promised => {
            let ids: Vec<&str> =
                others().filter(|&entry| !unsent(entry).is_zero()).map(|(refund, _)| &*refund.id).take(5).collect();
            let message = format!(
                "{} is already promised by refund {}. To send that refund, ask about it by its id.",
                show(promised),
                ids.join(", ")
            );
            reasons.add(Stop, "refund_under_way", message);
        }
        _ if amount > paid - refunded - promised - reserved
            || own_left.is_some_and(|left| amount > left - own_reserved) =>
        {
            let longest = case.reservations.iter().max_by_key(|hold| (hold.refund_id.as_ref() == own_id, hold.until));
            let message = match longest.and_then(|hold| hold.payout_id()) {
                Some(id) => format!("Payout {id} has reserved this money until it is paid or cancelled."),
                None => format!(
                    "Another caller was told to send {}, and has reserved it until {}.{}",
                    show(reserved + own_reserved),
                    longest.map_or(case.now, |hold| hold.until).minute(),
                    longest
                        .and_then(|hold| hold.id.as_ref())
                        .map_or(String::new(), |id| format!(" The reservation's id is {id}."))
                ),
            };
            reasons.add(Stop, "reserved", message);
        }
        _ => doubts(case, amount, &beyond, reasons),
    }
    amount
}

fn unpaid(case: &Case<'_>, reasons: &mut Reasons) {
    match case.book.history {
        _ if case.book.status == OrderStatus::Superseded => reasons.add(
            Stop,
            "superseded",
            "This order was adopted, and its payment now belongs to a record of yours, or needs none. Ask about that \
             record.",
        ),
        _ if case.book.status == OrderStatus::Cancelled => reasons.add(
            Stop,
            "not_paid",
            "This order is cancelled, and has no payment. If it was paid, record its refund, which brings that payment back onto its books.",
        ),
        _ if case.book.awaits_decision => reasons.add(
            Review,
            "awaits_decision",
            "A transfer may be this order's payment. A person must decide that first.",
        ),
        History::Scanned if case.is_current => {
            reasons.add(Stop, "not_paid", "No payment of this order is on the chain, so there is nothing to refund.")
        }
        _ => reasons.incomplete("No payment has been found, but the blocks that could hold it have not all been read."),
    }
}

/// The amount fits, and yet may be money that has been sent before.
fn doubts(case: &Case<'_>, amount: Amount, held_beyond: &HashMap<&String, Amount>, reasons: &mut Reasons) {
    let show = |amount| money(amount, case.order.asset);
    let mut under_way = |message: String| reasons.add(Review, "refund_under_way", message);
    match case.refund {
        Some((refund, book)) if book.awaits_decision => {
            under_way(format!("A transfer may be refund {}. A person must decide that first.", refund.id))
        }
        Some((refund, book)) if refund.tx_hash.is_some() && book.matches.is_empty() => {
            under_way(format!(
                "Refund {} names a transaction, which may yet land. Check it before sending another.",
                refund.id
            ));
        }
        Some(_) => {
            if let Some(sent) = case.book.undeclared_refunds.last() {
                under_way(format!(
                    "{} went back in transaction {} with no refund on record. It may be this one.",
                    show(sent.amount),
                    sent.tx_hash
                ));
            }
        }
        None => {
            if let Some((twin, _)) = case.refunds.iter().find(|&&entry| unsent(entry) == amount) {
                under_way(format!(
                    "Refund {} is open for the same amount. If this is that refund, ask about it by its id.",
                    twin.id
                ));
            }
        }
    }
    let could_hold_it = |&&(sent, is_anothers): &&(Arrival, bool)| {
        if is_anothers { sent.amount == amount } else { sent.amount >= amount }
    };
    let is_undecided = case.refund.is_some_and(|(_, book)| book.awaits_decision);
    if let Some((sent, _)) = case.strays.iter().find(could_hold_it).filter(|_| !is_undecided) {
        under_way(format!(
            "{} went to the payer in transaction {} with no refund on record. It may hold this one.",
            money(sent.amount, sent.asset),
            sent.tx_hash
        ));
    }
    if let Some((sent, order_id)) = case.reversed.iter().rfind(|(sent, _)| sent.amount == amount) {
        under_way(reversed::in_words(sent, order_id));
    }
    if let Some((sent, order_id)) = &case.orphan {
        under_way(format!(
            "{} went back to the payer in transaction {} for order {order_id}, which is cancelled or unpaid. If this \
             order replaces that one, the payment has been refunded already.",
            money(sent.amount, sent.asset),
            sent.tx_hash
        ));
    }
    let paid_at = case.book.matches.first().map_or(case.order.created_at, |paid| paid.timestamp);
    let lookback = case.refund.map(|(refund, _)| refund.dated_at() - case.examiner.policy.refund_lookback);
    let since = lookback.map_or(paid_at, |since| since.max(paid_at));
    let from_stranger = |sent| case.examiner.strangers_refund(case.order, (sent, since), case.arrivals.iter().copied());
    if let Some(arrival) =
        [amount].into_iter().chain(case.batch_total.filter(|total| *total > amount)).find_map(from_stranger)
    {
        under_way(arrival.in_words());
    }
    // The alert names one record, though its transfer may have paid the refunds of several orders.
    let may_return = |gone: &&&Alert| gone.order_id.as_ref() == Some(&case.order.id) || gone.amount >= Some(amount);
    if let Some(Alert { id, tx_hash: Some(tx_hash), .. }) = case.reorged.iter().find(may_return) {
        let message = format!(
            "A reorg took transaction {tx_hash} off the chain, and it may yet come back. Once you are sure that it \
             cannot, resolve the alert {id}."
        );
        reasons.add(Review, "match_reorged", message);
    }
    // Room for both does not make them two refunds.
    let may_be_this = |hold: &&&Reservation| match (&hold.refund_id, case.refund) {
        (Some(id), Some((refund, _))) => *id == refund.id || held_beyond.contains_key(id),
        _ => true,
    };
    if let Some(hold) = case.reservations.iter().filter(may_be_this).find(|hold| hold.amount == amount) {
        let holder = match hold.payout_id() {
            Some(id) => format!("Payout {id} is to send the same amount"),
            None => {
                format!(
                    "Another caller was told to send the same amount, and has reserved it until {}",
                    hold.until.minute()
                )
            }
        };
        let message = format!("{holder}. To send two, record two open refunds, and give each refund_id.");
        reasons.add(Review, "reserved", message);
    }
    let (attempts, written_off) = match case.refund {
        Some((_, book)) => (&book.matches, book.loss_written_off),
        None => (&case.book.undeclared_refunds, case.book.loss_written_off),
    };
    let mut losses = attempts.iter().filter(|part| part.is_lost());
    // A write-off is the decision that the money will not be recovered.
    let is_given_up = losses.clone().map(|part| part.amount).sum::<Amount>() <= written_off;
    if let Some(lost) = losses.next_back().filter(|_| !is_given_up) {
        let message = format!(
            "{} was sent to {} before, and is lost for now. Sending again pays twice if it is recovered. If it \
             cannot be, write off the loss.",
            show(lost.amount),
            lost.to
        );
        reasons.add(Review, "sent_before", message);
    }
    let minimum = case.examiner.policy.refunds.minimum;
    if amount < minimum && case.batch_total.is_none() {
        let message = format!(
            "{} costs more to send than it returns. Record the refund, and check its batch, by that batch's amount, \
             once it is ready or has reached {}.",
            show(amount),
            show(minimum)
        );
        reasons.add(Review, "dust", message);
    }
}
