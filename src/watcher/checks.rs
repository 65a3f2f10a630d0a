//! The check before a refund: what is read from the chain before it is answered.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use settlewatch_core::domain::Address;
use settlewatch_core::matching::Need;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict};
use tokio::time::{Instant, timeout};

use super::Watcher;
use super::departures::Witness;
use crate::checks::holds::CheckAndReserve;
use crate::checks::{Checked, Freshness, Route, arrays, check_refund};
use crate::deadline::within;
use crate::engine::{Refusal, Session, State};

const WAIT_FOR_ESCROWS: Duration = Duration::from_secs(2);
const WAIT_FOR_RECEIPTS: Duration = Duration::from_secs(3);
pub(super) const WAIT_FOR_BALANCES: Duration = Duration::from_secs(10);

impl Watcher {
    /// Reads up to the head first. Before it says "send", balances must show that no transfer has been missed.
    pub async fn check_refund(
        &self,
        request: CheckRequest,
        key: Option<String>,
    ) -> Result<Result<CheckAnswer, Refusal>> {
        let answer = async {
            // A request that is refused costs no call.
            self.judge(0, &request, &Freshness::Current).await?;
            self.answer(std::slice::from_ref(&request), key).await?.pop().context("a check has no answer")
        };
        Refusal::among(answer.await)
    }

    /// As `check_refund` for each, with one reading of the head and in the time that one check has.
    pub async fn check_refunds(
        &self,
        requests: &[CheckRequest],
        key: Option<String>,
    ) -> Result<Result<Vec<CheckAnswer>, Refusal>> {
        let answers = async {
            {
                let Session { state, db } = &mut self.engine.read().await?;
                arrays::vet(state, db, requests).await?;
            }
            if requests.is_empty() { Ok(Vec::new()) } else { self.answer(requests, key).await }
        };
        Refusal::among(answers.await)
    }

    /// It fails with a [`Refusal`] for a request that makes no sense.
    async fn judge(&self, index: usize, request: &CheckRequest, freshness: &Freshness) -> Result<Checked> {
        let Session { state, db } = &mut self.engine.read().await?;
        Ok(check_refund(state, db, request, freshness).await?.map_err(|refusal| refusal.at(index))?)
    }

    async fn answer(&self, requests: &[CheckRequest], key: Option<String>) -> Result<Vec<CheckAnswer>> {
        let is_current = self.read_what_is_needed(requests).await?;
        let (deadline, mut freshness) = (Instant::now() + WAIT_FOR_BALANCES, Vec::new());
        for (index, (request, is_current)) in requests.iter().zip(is_current).enumerate() {
            let known = if is_current { Freshness::Current } else { Freshness::Behind };
            freshness.push(match self.judge(index, request, &known).await? {
                Checked { answer, route: Some(route), .. } if answer.verdict == CheckVerdict::Send => {
                    Ok(self.prove(&route, deadline).await?)
                }
                // It is not judged again, since it might then be told to send without a proof.
                checked => Err(checked.answer),
            });
        }
        // One proof may store a transfer that bears on another request, so all proofs come before any "send".
        let (mut answers, mut to_reserve) = (BTreeMap::new(), Vec::new());
        for (index, (request, freshness)) in requests.iter().zip(freshness).enumerate() {
            match freshness {
                Ok(freshness) if request.reserve => to_reserve.push((index, request.clone(), freshness)),
                Ok(freshness) => _ = answers.insert(index, self.judge(index, request, &freshness).await?.answer),
                Err(answer) => _ = answers.insert(index, answer),
            }
        }
        if !to_reserve.is_empty() {
            answers.extend(self.engine.run(key, CheckAndReserve(to_reserve)).await??);
        }
        Ok(answers.into_values().collect())
    }

    /// Returns for each request whether the chain, and its destination, are known as of about now.
    async fn read_what_is_needed(&self, requests: &[CheckRequest]) -> Result<Vec<bool>> {
        let is_at_head = self.read_head_and_escrows().await?;
        let mut needs = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            needs.extend(self.judge(index, request, &Freshness::Current).await?.needs);
        }
        self.vouch_in_time(&needs).await;

        let (mut destinations, mut lacking) = (Vec::new(), BTreeMap::<Option<Address>, Vec<Need>>::new());
        for (index, request) in requests.iter().enumerate() {
            let Checked { answer, mut needs, .. } = self.judge(index, request, &Freshness::Current).await?;
            needs.retain(|need| !matches!(need, Need::Header(_)));
            lacking.entry(answer.destination).or_default().extend(needs);
            destinations.push(answer.destination);
        }
        let wallets = Vec::from_iter(lacking.keys().copied());
        let refreshes = Vec::from_iter(lacking.into_iter().map(|(wallet, needs)| self.refresh(wallet, needs)));
        let is_known = BTreeMap::from_iter(wallets.into_iter().zip(try_join_all(refreshes).await?));
        Ok(destinations.iter().map(|destination| is_at_head && is_known[destination]).collect())
    }

    /// Returns whether the head was read.
    pub(super) async fn read_head_and_escrows(&self) -> Result<bool> {
        let is_at_head = self.read_up_to_head().await;
        if is_at_head {
            timeout(WAIT_FOR_ESCROWS, self.wait_for_escrows()).await.unwrap_or(Ok(()))?;
        }
        Ok(is_at_head)
    }

    /// What this leaves unread is named in the answer.
    pub(super) async fn vouch_in_time(&self, needs: &[Need]) {
        _ = within(WAIT_FOR_RECEIPTS, self.vouch_for(needs)).await;
    }

    async fn wait_for_escrows(&self) -> Result<()> {
        let mut commits = self.engine.status();
        while !self.engine.view(State::is_escrow_current).await? {
            commits.changed().await?;
        }
        Ok(())
    }

    /// Traces what waits for that, and checks the headers that an answer needs.
    async fn vouch_for(&self, needs: &[Need]) -> Result<()> {
        let mut blocks = Vec::from_iter(
            needs.iter().filter_map(|need| if let Need::Header(block) = need { Some(*block) } else { None }),
        );
        blocks.sort_unstable();
        blocks.dedup();
        if let Some((basis, ())) = self.plan(|_| ()).await?.filter(|_| !blocks.is_empty()) {
            self.check_headers(basis, blocks).await?;
        }
        while self.trace_transfers().await? && self.engine.view(State::may_hide_a_refund).await? {}
        Ok(())
    }

    async fn prove(&self, route: &Route, deadline: Instant) -> Result<Freshness> {
        let proof = async {
            let witness = Witness::Destination(route.destination);
            match self.doubt_about_departures((&[route.address], route.asset), route.paid_block, witness).await? {
                None => self.doubt_about_strangers(route).await,
                doubt => Ok(doubt),
            }
        };
        freshness_by(deadline, proof).await
    }
}

/// `proof` gives why there is none, if there is none.
pub(super) async fn freshness_by(
    deadline: Instant,
    proof: impl Future<Output = Result<Option<String>>>,
) -> Result<Freshness> {
    let left = deadline.saturating_duration_since(Instant::now());
    let doubt = if left.is_zero() { None } else { within(left, proof).await.transpose()? };
    Ok(match doubt {
        Some(None) => Freshness::Current,
        Some(Some(doubt)) => Freshness::Unproven(doubt),
        None => Freshness::Unproven("Our balances could not be compared in time. Ask again shortly.".into()),
    })
}
