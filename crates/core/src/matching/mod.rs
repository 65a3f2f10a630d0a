//! Facts in, books out. Nothing here reads a clock, a network or a database.

mod batches;
pub mod check;
mod evidence;
mod group_totals;
mod hops;
mod judge;
mod nominations;
mod outcomes;
mod parties;
mod policy;
pub mod question;
mod rails;
pub mod reach;
pub mod reversed;
mod rules;
mod strangers;
pub mod successors;
mod sums;
mod sweep;
mod trust;
mod unmatched;
mod wallet_health;
mod working_set;
mod write_offs;

use foldhash::HashMap;

use crate::domain::{
    Alert, Classes, Decision, Order, OrderBook, Refund, RefundBook, Report, Subject, Timestamp, Transfer, TransferId,
};
pub use evidence::{Coverage, Evidence, Need, Proof, ProofRequest};
pub use group_totals::Share;
pub use hops::origins;
pub use parties::{AddressRoles, OrderRole, Parties};
pub use policy::{DeliveryPolicy, Limits, Policy, RefundPolicy, WalletPolicy};
pub use rules::{near_amounts, twins::TOGETHER};
pub use strangers::Arrival;
pub use sums::{Part, Sum};
pub use trust::Trust;
pub use unmatched::Unexplained;
pub use wallet_health::{Examiner, Observation, WalletHealth};
pub use write_offs::WriteOffs;

/// Changes with any edit of this crate's source, since that may give other books for the same facts.
pub const RULES_DIGEST: &str = env!("RULES_DIGEST");

/// All of the facts, or any part of them that no other fact can affect.
///
/// Every refund's order must be among `orders`. Decisions come oldest first.
pub struct Facts<'a> {
    pub orders: Vec<&'a Order>,
    pub refunds: Vec<&'a Refund>,
    pub transfers: Vec<&'a Transfer>,
    pub decisions: Vec<&'a Decision>,
    /// Payments that `exact` gave to these orders when it saw all their equals. They keep them without a new choice.
    pub pinned: HashMap<TransferId, &'a Order>,
    pub write_offs: &'a WriteOffs,
    pub classes: &'a Classes,
    pub parties: &'a Parties,
    pub evidence: &'a Evidence,
    pub policy: &'a Policy,
}

/// What matching has to say about one subject, beyond its book.
#[derive(Debug, Default, PartialEq)]
pub struct Finding {
    pub alerts: Vec<Alert>,
    /// What must be read from the chain, or kept watched, to judge it.
    pub needs: Vec<Need>,
    /// The chain time at which the verdict may change although no fact does.
    pub wake_at: Option<Timestamp>,
    /// Its history is still being read, so no alert should open or close yet.
    pub on_hold: bool,
    /// What it adds to alerts that sum over groups.
    pub shares: Vec<Share>,
    /// A refund that the settings call for. The daemon records it.
    pub refund_to_open: Option<Box<Refund>>,
    /// Refunds whose wallets have been in no doubt for long enough. The daemon records them, and observes no more.
    pub cleared: Vec<TransferId>,
}

impl Finding {
    /// Takes in the alerts and needs of another finding about the same subject.
    fn absorb(&mut self, other: Self) {
        self.alerts.extend(other.alerts);
        self.needs.extend(other.needs);
        self.wake_at = self.wake_at.into_iter().chain(other.wake_at).min();
        self.on_hold |= other.on_hold;
        self.alerts.retain(|_| !self.on_hold);
    }
}

/// Books line up with the records in [`Facts`].
pub struct Books {
    pub orders: Vec<OrderBook>,
    pub refunds: Vec<RefundBook>,
    /// Only those that say something.
    pub findings: Vec<(Subject, Finding)>,
    pub unexplained: Vec<Unexplained>,
    /// Orders for the payments that no record takes. The books are whole once these are among the facts.
    pub adoptable: Vec<Order>,
}

fn reconcile_and<T>(facts: &Facts<'_>, and: impl FnOnce(&working_set::WorkingSet<'_>) -> T) -> (Books, T) {
    let hops = hops::Hops::of(facts);
    let mut work = working_set::WorkingSet::new(facts, &hops);
    rules::apply(&mut work);
    outcomes::follow_stranded_money(&mut work);
    batches::gather(&mut work);
    (judge::books(&work), and(&work))
}

/// Matches some of the facts. Their books are right once the group holds all that their footprints read.
pub fn reconcile_group(facts: &Facts<'_>) -> (Books, reach::Footprints) {
    reconcile_and(facts, reach::footprints)
}

/// A whole set of facts, owned.
pub struct AllFacts {
    pub orders: Vec<Order>,
    pub refunds: Vec<Refund>,
    pub transfers: Vec<Transfer>,
    pub decisions: Vec<Decision>,
    pub write_offs: WriteOffs,
    pub classes: Classes,
    pub parties: Parties,
    pub evidence: Evidence,
}

impl AllFacts {
    fn books(&self, policy: &Policy) -> Books {
        let facts = Facts {
            pinned: HashMap::default(),
            orders: self.orders.iter().collect(),
            refunds: self.refunds.iter().collect(),
            transfers: self.transfers.iter().collect(),
            decisions: self.decisions.iter().collect(),
            write_offs: &self.write_offs,
            classes: &self.classes,
            parties: &self.parties,
            evidence: &self.evidence,
            policy,
        };
        reconcile_and(&facts, |_| ()).0
    }

    /// Adds an order for each payment that no record takes, where the policy asks for that.
    pub fn adopt(&mut self, policy: &Policy) {
        if policy.adopt.is_some() {
            let taken = foldhash::HashSet::from_iter(self.orders.iter().map(|order| &order.id));
            let mut new = self.books(policy).adoptable;
            new.retain(|order| !taken.contains(&order.id));
            self.orders.extend(new);
        }
    }
}

/// The books of all the facts. The engine must always agree with this.
pub fn reconcile(all: AllFacts, policy: &Policy) -> Report {
    reconcile_with_holds(all, policy).0
}

/// What is still being read, and so keeps the daemon's alerts from being those of a report.
pub struct Holds {
    /// The report has none of their alerts.
    pub subjects: Vec<Subject>,
    pub untraced: Vec<TransferId>,
}

pub fn reconcile_with_holds(all: AllFacts, policy: &Policy) -> (Report, Holds) {
    let mut books = all.books(policy);
    drop(all.transfers);

    let shares = books.findings.iter_mut().flat_map(|(_, finding)| std::mem::take(&mut finding.shares));
    let summed =
        sums::findings(shares.map(Part::Share).chain(books.unexplained.into_iter().map(Part::Unexplained)), policy);
    books.findings.extend(summed);
    let held = books.findings.iter().filter(|(_, finding)| finding.on_hold).map(|(subject, _)| subject.clone());
    let needs = books.findings.iter().flat_map(|(_, finding)| &finding.needs);
    let untraced =
        needs.filter_map(|need| if let Need::Trace { transfer, .. } = need { Some(*transfer) } else { None });
    let holds = Holds { subjects: held.collect(), untraced: untraced.collect() };
    let mut alerts: Vec<Alert> = books.findings.into_iter().flat_map(|(_, finding)| finding.alerts).collect();
    alerts.sort_by(|a, b| a.urgency().cmp(&b.urgency()));

    let report = Report {
        as_of: all.evidence.clock.unwrap_or(Timestamp::MIN),
        notes: Vec::new(),
        orders: all.orders.into_iter().zip(books.orders).map(|(order, book)| policy.order_view(order, book)).collect(),
        refunds: (all.refunds.into_iter().zip(books.refunds))
            .map(|(refund, book)| policy.refund_view(refund, book))
            .collect(),
        alerts,
    };
    (report, holds)
}

#[cfg(test)]
mod tests;
