//! The refund receipt: what went back, in one line.

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Amount, Asset, money};
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use super::figures::{Figures, Part};

named_enum! {
    /// `full`: all that was paid has gone back. `partial`: some has. `rejected`: none has, and the claim was denied.
    ReceiptKind { Full = "full", Partial = "partial", Rejected = "rejected" }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RefundReceipt {
    pub kind: ReceiptKind,
    pub asset: Asset,
    pub paid: Amount,
    /// What has arrived on the chain: final, and at a wallet that is neither stale nor at risk.
    pub received: Amount,
    /// What was paid by credit, processor or card.
    pub settled_elsewhere: Amount,
    /// What is approved, and has neither arrived nor been written off.
    pub outstanding: Amount,
    /// What was asked for and denied.
    pub denied: Amount,
}

/// `is_judged` is false while the wallet that got the money is still being looked at.
fn safely_received(parts: &[Part], is_judged: bool) -> Amount {
    parts
        .iter()
        .filter(|part| is_judged && part.has_ended_as("received") && !part.at_risk)
        .map(|part| part.amount)
        .sum()
}

impl RefundReceipt {
    pub fn of(figures: &Figures) -> Option<Self> {
        let order = &figures.order;
        let mut received = safely_received(&order.undeclared_refunds, order.history != "scanning");
        let [mut settled_elsewhere, mut outstanding, mut denied] = [Amount::ZERO; 3];
        let mut is_undecided = false;
        for refund in figures.own_refunds() {
            let arrived = safely_received(&refund.matches, refund.status != "confirming");
            received += arrived;
            settled_elsewhere += refund.settled_elsewhere;
            match &*refund.status {
                "denied" => denied += refund.amount,
                "requested" => is_undecided = true,
                _ if refund.is_granted() => {
                    outstanding += refund.amount - arrived - refund.settled_elsewhere - refund.written_off;
                }
                _ => {}
            }
        }
        // With no payment on the chain, as when a processor took it, the price is the measure.
        let whole = if order.paid.is_zero() { order.amount } else { order.paid };
        let kind = match received + settled_elsewhere {
            back if back >= whole => ReceiptKind::Full,
            back if !back.is_zero() => ReceiptKind::Partial,
            _ if !denied.is_zero() && outstanding.is_zero() && !is_undecided => ReceiptKind::Rejected,
            _ => return None,
        };
        Some(Self { kind, asset: order.asset, paid: order.paid, received, settled_elsewhere, outstanding, denied })
    }

    pub fn title(&self) -> &'static str {
        match self.kind {
            ReceiptKind::Full => "Refunded in full",
            ReceiptKind::Partial => "Refunded in part",
            ReceiptKind::Rejected => "Refund rejected",
        }
    }

    /// Each figure that says something, with its name.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let always = [("Paid", self.paid), ("Refunded on the chain", self.received)];
        let others = [
            ("Refunded by other means", self.settled_elsewhere),
            ("Still owed", self.outstanding),
            ("Denied", self.denied),
        ];
        (always.into_iter().chain(others.into_iter().filter(|(_, amount)| !amount.is_zero())))
            .map(|(name, amount)| (name, money(amount, self.asset)))
            .collect()
    }

    pub fn in_words(&self) -> String {
        let lines = self.lines().into_iter().map(|(name, figure)| format!("{} {figure}", name.to_lowercase()));
        format!("{}: {}.", self.title(), lines.collect::<Vec<_>>().join(", "))
    }
}
