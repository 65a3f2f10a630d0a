//! All that is known about the refunds of some orders. It is loaded once, so that thousands can be checked together.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{
    Address, Alert, AlertFilter, AlertKind, Amount, FieldError, Nominator, PayoutShare, Refund, RefundBook, quote,
};
use settlewatch_core::matching::check::{Case, CheckRequest, Reservation, check, received};
use settlewatch_core::matching::reach::{Span, Topic};
use settlewatch_core::matching::{Evidence, Examiner, Parties};

use super::arrivals::{Arrivals, Inflows};
use super::family::{Family, families};
use super::{Checked, Freshness, Route};
use crate::engine::{KnownParties, Refusal, State, observed};
use crate::queries::{facts_under, members};
use crate::store::Reader;

/// Holds on one order at a time. Only dust could make so many.
const MAX_RESERVATIONS: usize = 1_000;

/// The circumstances in which a request is judged.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub freshness: &'a Freshness,
    /// The whole transfer, if it pays other refunds too.
    pub batch_total: Option<Amount>,
    /// The payout that holds the refund is the one that asks.
    pub is_for_its_payout: bool,
}

pub struct Dossier {
    pub families: HashMap<String, Family>,
    pub parties: KnownParties,
    pub evidence: Evidence,
    pub inflows: Inflows,
    /// The lines that payouts have yet to send, by destination.
    lines: HashMap<Address, Vec<PayoutShare>>,
    /// Every open `match_reorged`.
    reorged: Vec<Alert>,
}

impl Family {
    pub fn refund(&self, id: &str) -> Option<(&Refund, &RefundBook)> {
        self.refunds.iter().find(|(refund, _)| refund.id == id).map(|(refund, book)| (refund, book))
    }

    /// The addresses that the records and the request name for the money.
    fn named(&self, request: &CheckRequest) -> impl Iterator<Item = Address> + use<> {
        let own = request.refund_id.as_ref().and_then(|id| self.refund(id)?.0.destination);
        [self.book.paying_address().or(self.order.payer), self.order.refund_to, request.destination, own]
            .into_iter()
            .flatten()
    }

    fn kin(&self, parties: &Parties, request: &CheckRequest) -> BTreeSet<Address> {
        self.named(request).flat_map(|root| parties.kin(root)).collect()
    }
}

async fn waiting_lines(
    state: &State,
    db: &mut Reader,
    wallets: &[Address],
) -> Result<HashMap<Address, Vec<PayoutShare>>> {
    let keys = Vec::from_iter(wallets.iter().map(|&to| members(Topic::Reserved(to))));
    let mut refunds = facts_under(db, keys, Span::TIMELESS, usize::MAX).await?.refunds;
    // The refunds of a large payout reach that index only after it is made.
    if state.backlog.has_dirty {
        let keys = Vec::from_iter(wallets.iter().map(|&to| members(Topic::Refunds(to))));
        refunds.extend(facts_under(db, keys, Span::ALWAYS, usize::MAX).await?.refunds);
        refunds.retain(|(_, refund)| refund.book.as_ref().is_some_and(|book| book.reserved));
    }
    let mut lines: HashMap<Address, Vec<PayoutShare>> = HashMap::default();
    for (_, refund) in refunds {
        let Some(share) = refund.record.payout else { continue };
        let known = lines.entry(share.destination).or_default();
        if known.iter().all(|line| line.id != share.id) {
            known.push(*share);
        }
    }
    Ok(lines)
}

async fn open_reorg_alerts(state: &State, db: &mut Reader) -> Result<Vec<Alert>> {
    let mut alerts = Vec::new();
    if state.has_reorged_matches() {
        let (kind, now) = (Some(AlertKind::MatchReorged), crate::clock::now());
        let filter = AlertFilter { kind, severity: None, owner: None, counterparty: None, snoozed: None, now };
        db.each_open_alert(&filter, |_, view| alerts.push(view.alert)).await?;
    }
    Ok(alerts)
}

impl Dossier {
    pub async fn load(state: &State, db: &mut Reader, requests: &[CheckRequest]) -> Result<Self> {
        let families = families(db, &Vec::from_iter(requests.iter().map(|request| &*request.order_id))).await?;
        let asked = Vec::from_iter(requests.iter().filter_map(|one| Some((families.get(&one.order_id)?, one))));
        let named = asked.iter().flat_map(|(family, request)| family.named(request).chain([family.order.payee]));
        let mut parties = KnownParties::of(db, &state.settings, Vec::from_iter(named)).await?;
        let refunds = requests.iter().filter_map(|request| request.refund_id.clone()).map(Nominator::Refund);
        let nominators = Vec::from_iter(refunds.chain(families.keys().cloned().map(Nominator::Order)));
        parties.load_nominations(db, &nominators).await?;

        let asked = Vec::from_iter(asked.into_iter().map(|(family, request)| (family, family.kin(&parties, request))));
        let wallets = Vec::from_iter(BTreeSet::from_iter(asked.iter().flat_map(|(_, kin)| kin).copied()));
        let mut evidence = state.evidence();
        let bearing = observed::load(db, &mut evidence, &wallets).await?;
        parties.load(db, &state.settings, bearing).await?;
        let inflows = Inflows::load(state, db, (&mut parties, &evidence), &asked).await?;
        let blocks = families.values().flat_map(|family| &family.payments).filter_map(|paid| paid.block_hash);
        evidence.checked_blocks.extend(db.checked(&Vec::from_iter(blocks)).await?);
        let (lines, reorged) = (waiting_lines(state, db, &wallets).await?, open_reorg_alerts(state, db).await?);
        Ok(Self { families, parties, evidence, inflows, lines, reorged })
    }

    /// The request must be among those that it was loaded for.
    pub fn check(&self, state: &State, request: &CheckRequest, terms: Terms<'_>) -> Result<Checked, Refusal> {
        let invalid = |field, cause: String| Refusal::Invalid(0, FieldError::new(field, cause));
        let family = self.families.get(&request.order_id).ok_or(Refusal::NotFound)?;
        let Family { order, book, payments, .. } = family;
        let find = |id: &String| {
            let unknown = || invalid("refund_id", format!("order {} has no refund {}", quote(&order.id), quote(id)));
            family.refund(id).ok_or_else(unknown)
        };
        let (refund, now) = (request.refund_id.as_ref().map(find).transpose()?, crate::clock::now());
        let mut holds = Vec::from_iter(family.holds.iter().filter(|hold| hold.until > now));
        if request.reserve && holds.len() >= MAX_RESERVATIONS {
            return Err(invalid(
                "reserve",
                format!("an order has a limit of {MAX_RESERVATIONS} reservations at a time"),
            ));
        }
        let of_payouts = family.refunds.iter().filter_map(|(refund, book)| Reservation::of_payout(refund, book));
        let of_payouts =
            Vec::from_iter(of_payouts.filter(|hold| !(terms.is_for_its_payout && hold.refund_id == request.refund_id)));
        holds.extend(&of_payouts);

        let kin = family.kin(&self.parties, request);
        let own_payout = refund.and_then(|(refund, _)| Some(&refund.payout.as_ref()?.id));
        let lines = kin.iter().filter_map(|to| self.lines.get(to)).flatten();
        let Arrivals { strays, strangers, orphan, reversed } = self.inflows.of(&self.parties, family, &kin);
        let bears_on_it = |alert: &&Alert| {
            alert.order_id.as_ref() == Some(&order.id) || alert.address.is_some_and(|to| kin.contains(&to))
        };
        let unchecked =
            payments.iter().filter(|paid| self.evidence.is_final(paid.block_number) && !self.evidence.is_checked(paid));
        let is_observed = !observed::has_wallets(state) || !state.policy().wallets.infer || observed::is_current(state);
        let is_in_contract = book.escrow.is_some() || book.claim.is_some();
        let (answer, needs) = check(&Case {
            request,
            order,
            book,
            refunds: family.refunds.iter().map(|(refund, book)| (refund, book)).collect(),
            refund,
            reservations: holds,
            strays,
            orphan,
            reversed,
            arrivals: strangers,
            reorged: self.reorged.iter().filter(bears_on_it).collect(),
            unchecked_blocks: unchecked.filter_map(|paid| paid.block_number).collect(),
            is_untraced: state.may_hide_a_refund() || family.has_untraced_payment,
            batch_total: terms.batch_total,
            lines: lines.filter(|line| Some(&line.id) != own_payout).collect(),
            has_many_claims: family.has_many_claims,
            examiner: Examiner::new(&self.parties, &self.evidence, state.policy()),
            now: now.max(state.present()),
            is_current: *terms.freshness != Freshness::Behind
                && state.is_at_head
                && state.undoing.is_empty()
                && is_observed
                && (!is_in_contract || state.is_escrow_current()),
            balance_doubt: if let Freshness::Unproven(doubt) = terms.freshness { Some(doubt) } else { None },
        });
        let paid_block = payments.iter().filter_map(|payment| payment.block_number).min();
        let (address, asset, amount, side) = (order.our_address(), answer.asset, answer.amount, order.side);
        let route =
            answer.destination.map(|destination| Route { address, destination, asset, amount, side, paid_block });
        let received = refund.map_or(Amount::ZERO, |(_, book)| received(&book.matches));
        Ok(Checked { request: request.clone(), answer, received, needs, route })
    }
}
