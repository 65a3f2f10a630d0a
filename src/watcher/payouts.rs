//! What is read from the chain before a payout is made, and before its file is handed out.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_core::domain::{Address, Amount};
use settlewatch_core::matching::Need;
use settlewatch_core::matching::check::CheckVerdict;
use tokio::time::{Instant, timeout};

use super::Watcher;
use super::checks::{WAIT_FOR_BALANCES, freshness_by};
use super::departures::Witness;
use super::questions::{LONGEST_LAG_FOR_A_CALLER, WAIT_FOR_A_WALLET};
use crate::checks::{Dossier, Freshness, Terms};
use crate::engine::commands::observations::Hasten;
use crate::engine::commands::shares::MatchQueued;
use crate::engine::{Refusal, Session, State, observed};
use crate::payouts::Payout;
use crate::payouts::commands::MakePayout;
use crate::payouts::draft::{Candidates, PayoutRequest, Vetting, draft};
use crate::payouts::review::review;
use crate::queries::observer::has_recent_snapshot;

const WAIT_FOR_MATCHING: Duration = Duration::from_secs(25);

/// What a first look at the books shows must be read.
#[derive(Default)]
struct Survey {
    destinations: BTreeSet<Address>,
    /// Our sides of the orders.
    payees: BTreeSet<Address>,
    paid_block: Option<u64>,
    needs: Vec<Need>,
}

impl Survey {
    fn of(state: &State, dossier: &Dossier, candidates: &Candidates) -> Result<Self, Refusal> {
        let terms = Terms { freshness: &Freshness::Current, batch_total: Some(Amount::ZERO), is_for_its_payout: false };
        let mut survey = Self::default();
        for request in &candidates.requests {
            let checked = dossier.check(state, request, terms)?;
            let is_stopped = |code: &str, verdict| verdict == CheckVerdict::Stop && code != "refund_deadline_passed";
            let is_stopped = checked.answer.reasons.iter().any(|reason| is_stopped(&reason.code, reason.verdict));
            let Some(route) = checked.route.filter(|_| !is_stopped) else { continue };
            survey.destinations.insert(route.destination);
            survey.payees.insert(route.address);
            survey.paid_block = survey.paid_block.into_iter().chain(route.paid_block).min();
            if checked
                .answer
                .reasons
                .iter()
                .any(|reason| ["history_incomplete", "wallet_unknown"].contains(&&*reason.code))
            {
                survey.needs.extend(checked.needs);
            }
        }
        // Open refunds' wallets are looked at every few minutes, so few of them need that now.
        let is_old = |address: &&Address| !has_recent_snapshot(dossier.evidence.wallets.get(address), state.position);
        // Asking for one wallet has them all followed up to the head.
        let first = survey.destinations.first().filter(|_| observed::lag(state) > Some(LONGEST_LAG_FOR_A_CALLER));
        let wanted = survey
            .destinations
            .iter()
            .filter(is_old)
            .chain(first)
            .filter(|to| dossier.evidence.wallets.contains_key(to));
        survey.needs.extend(wanted.map(|&address| Need::Snapshot { address, block: 0 }));
        Ok(survey)
    }
}

impl Watcher {
    /// A preview reserves nothing, and has no id.
    pub async fn make_payout(
        &self,
        request: &PayoutRequest,
        key: Option<String>,
        is_preview: bool,
    ) -> Result<Result<Payout, Refusal>> {
        let payout = async {
            let is_at_head = self.read_head_and_escrows().await?;
            let (candidates, survey) = {
                let Session { state, db } = &mut self.engine.read().await?;
                let candidates = Candidates::find(state, db, request).await?;
                let survey = Survey::of(state, &Dossier::load(state, db, &candidates.requests).await?, &candidates)?;
                (candidates, survey)
            };
            let vetting = match is_at_head && !survey.destinations.is_empty() {
                true => self.vet(&candidates, survey).await?,
                false => Vetting { freshness: Freshness::Behind, wallets: HashSet::default(), unrecorded: Vec::new() },
            };
            if is_preview {
                let Session { state, db } = &mut self.engine.read().await?;
                return Ok(draft(state, db, &candidates, &vetting).await?.0);
            }
            Ok(self.engine.run(key, MakePayout(candidates, vetting)).await??)
        };
        Refusal::among(payout.await)
    }

    /// As for a single check, with one reading for all destinations.
    async fn vet(
        &self,
        candidates: &Candidates,
        Survey { destinations, payees, paid_block, needs }: Survey,
    ) -> Result<Vetting> {
        self.vouch_in_time(&needs).await;
        let destinations = Vec::from_iter(destinations);
        let wallets = self.read_wallets(&destinations, needs).await?;
        let (own, mut unrecorded) = (Vec::from_iter([candidates.from].into_iter().chain(payees)), Vec::new());
        let proof = async {
            if let Some(doubt) =
                self.doubt_about_departures((&own, candidates.asset), paid_block, Witness::Senders).await?
            {
                return Ok(Some(doubt));
            }
            let found = self.unrecorded_arrivals(&destinations, candidates.asset, paid_block).await?;
            let doubt =
                found.is_none().then(|| "No node shows what the payers have just received. Ask again shortly.".into());
            unrecorded.extend(found.into_iter().flatten());
            Ok(doubt)
        };
        let freshness = freshness_by(Instant::now() + WAIT_FOR_BALANCES, proof).await?;
        Ok(Vetting { freshness, wallets, unrecorded })
    }

    /// Returns whether it came true in time.
    async fn wait_until(&self, is_true: fn(&State) -> bool, patience: Duration) -> Result<bool> {
        let mut commits = self.engine.status();
        let wait = async {
            while !self.engine.view(is_true).await? {
                commits.changed().await?;
            }
            Ok(true)
        };
        timeout(patience, wait).await.unwrap_or(Ok(false))
    }

    /// Starts on what is lacking, and waits a while for it. Returns those of the wallets that are known as of about now.
    async fn read_wallets(&self, wallets: &[Address], mut needs: Vec<Need>) -> Result<HashSet<Address>> {
        needs.retain(|need| matches!(need, Need::Wallet { .. } | Need::Snapshot { .. }));
        if !needs.is_empty() {
            self.engine.apply(Hasten(needs)).await?;
            let is_read = |state: &State| state.observer.asked.is_empty() && !state.backlog.has_wallets_behind;
            self.wait_until(is_read, WAIT_FOR_A_WALLET).await?;
        }
        let Session { state, db } = &mut self.engine.read().await?;
        let mut known = HashSet::from_iter(wallets.iter().copied().filter(|_| !self.pool.is_down()));
        for (address, observation) in db.observations(wallets).await? {
            if state.policy().wallets.infer && !has_recent_snapshot(Some(&observation), state.position) {
                known.remove(&address);
            }
        }
        Ok(known)
    }

    /// The payout as of the head, or why it is not known whether its money has just been sent.
    pub async fn payout_at_head(&self, stored: Payout) -> Result<Result<Payout, String>> {
        let unread = || {
            Err("The chain has not been read up to now, so this payout may just have been sent. Ask again shortly."
                .into())
        };
        // A large payout is indexed after it is made, and its transfers must find its lines.
        if self.engine.view(|state| state.backlog.has_dirty).await? {
            self.engine.apply(MatchQueued(stored.summary.refund_count)).await?;
        }
        if !self.wait_until(|state| !state.backlog.has_dirty, WAIT_FOR_MATCHING).await? {
            return Ok(Err("The books are being matched again. Ask again shortly.".into()));
        }
        if !self.read_up_to_head().await {
            return Ok(unread());
        }
        let summary = &stored.summary;
        let proof = self.doubt_about_departures(
            (std::slice::from_ref(&summary.from), summary.asset),
            Some(summary.after_block + 1),
            Witness::Senders,
        );
        if let Freshness::Unproven(doubt) = freshness_by(Instant::now() + WAIT_FOR_BALANCES, proof).await? {
            return Ok(Err(doubt));
        }
        self.vouch_in_time(&[]).await;
        let Session { state, db } = &mut self.engine.read().await?;
        let stored = Payout::load(db, &summary.id).await?.unwrap_or(stored);
        let found = review(state, db, stored).await?;
        Ok(if found.alerts.is_some() { Ok(found.payout) } else { unread() })
    }
}
