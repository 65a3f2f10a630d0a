//! Fills one channel's queue: from the engine's outbox, and from rounds over the open alerts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use settlewatch_core::domain::{AlertView, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::notice::{self, Change};
use super::notice_state::{Situation, Step};
use super::summary::Summary;
use super::{IDLE_PAUSE, Post};
use crate::config::destinations::Destination;
use crate::engine::Status;
use crate::routing::{Interest, interest, is_before};
use crate::store::Event;
use crate::store::lease::Lease;
use crate::store::outbox::{Case, Dispatch, Marks, NewDelivery, NoticeState};

/// Rounds take at most a twentieth of the time, however many alerts are open.
const REST_PER_ROUND: u32 = 19;
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Dispatcher {
    post: Arc<Post>,
    lease: Lease,
    commits: watch::Receiver<Status>,
    next_round: Instant,
    /// The newest alert that waits to be summed up, and since when it has been the newest.
    newest_history: Option<(i64, Instant)>,
}

#[derive(serde::Deserialize)]
struct Identified {
    id: String,
}

/// What a round gathers on its way.
#[derive(Default)]
struct Findings {
    open: Summary,
    history: Summary,
    newest_history: i64,
}

impl Dispatcher {
    pub fn new(post: Arc<Post>, lease: Lease, commits: watch::Receiver<Status>) -> Self {
        Self { post, lease, commits, next_round: Instant::now(), newest_history: None }
    }

    pub async fn run(mut self) {
        loop {
            self.commits.mark_unchanged();
            match self.step().await {
                Ok(true) => {}
                Ok(false) => drop(timeout(IDLE_PAUSE, self.commits.changed()).await),
                Err(error) => {
                    crate::logging::failure(
                        format_args!("{}: queueing will be tried again", self.post.channel.name),
                        &error,
                    );
                    sleep(IDLE_PAUSE).await;
                }
            }
        }
    }

    /// Returns whether there may be more to do at once.
    async fn step(&mut self) -> Result<bool> {
        let started = Instant::now();
        if started >= self.next_round {
            self.make_round().await?;
            self.next_round = Instant::now() + (started.elapsed() * REST_PER_ROUND).clamp(IDLE_PAUSE, LONGEST_REST);
        }
        self.sort_outbox().await
    }

    async fn sort_outbox(&self) -> Result<bool> {
        let mut dispatch = Dispatch::default();
        for (event, stored) in self.post.store.outbox(&self.post.channel.id).await? {
            dispatch.through_event = event.id;
            if let Some(record) = event.kind.strip_suffix(".status_changed") {
                let subject = format!("{record} {}", serde_json::from_str::<Identified>(event.data.get())?.id);
                dispatch.deliveries.push(NewDelivery {
                    subject,
                    body: serde_json::to_string(&event)?,
                    kind: event.kind,
                });
                continue;
            }
            let view: AlertView = serde_json::from_str(event.data.get())?;
            let notice_state = dispatch.notice_states.get(&view.alert.id).copied().unwrap_or(stored);
            let situation = self.situation(&view, notice_state);
            match event.kind.parse() {
                Ok(change) => plan(&mut dispatch, &situation, situation.after(change), Some(&event))?,
                Err(_)
                    if situation.told().is_some()
                        && matches!(situation.channel.destination, Destination::Webhook(_)) =>
                {
                    let (subject, body) = (view.alert.id.clone(), serde_json::to_string(&event)?);
                    dispatch.deliveries.push(NewDelivery { subject, kind: event.kind.clone(), body });
                }
                Err(_) => {}
            }
        }
        self.commit(dispatch).await
    }

    async fn make_round(&mut self) -> Result<()> {
        let Post { channel, settings, store, .. } = &*self.post;
        let (marks, was_caught_up) = (store.channel_marks(&channel.id).await?, self.commits.borrow().caught_up);
        let (mut findings, mut after) = (Findings::default(), 0);
        loop {
            let cases = store.open_cases(&channel.id, after).await?;
            let Some(last) = cases.last() else { break };
            after = last.seq;
            let mut dispatch = Dispatch::default();
            for case in &cases {
                let mut situation = self.situation(&case.view, case.notice_state);
                // What was summed up stays so, even if `alerts.since` is then taken out.
                let was_summed = marks
                    .summary
                    .is_some_and(|(since, seq)| case.seq <= seq && is_before(&case.view.alert, Some(since)));
                situation.is_history |= was_summed;
                findings.note(case, &situation, was_summed);
                if !case.has_news {
                    plan(&mut dispatch, &situation, situation.review(settings.escalate_after), None)?;
                }
            }
            self.commit(dispatch).await?;
        }

        let mut dispatch = Dispatch::default();
        for case in store.lapsed_cases(&channel.id).await? {
            let situation = self.situation(&case.view, case.notice_state);
            plan(&mut dispatch, &situation, situation.after(Change::Resolved), None)?;
        }
        let is_loaded = was_caught_up && self.commits.borrow().caught_up;
        self.sum_up(&mut dispatch, marks, findings, is_loaded);
        self.commit(dispatch).await.map(drop)
    }

    /// Adds the digest and the summary of history, where they are due.
    fn sum_up(&mut self, dispatch: &mut Dispatch, before: Marks, findings: Findings, is_loaded: bool) {
        let Post { channel, settings, .. } = &*self.post;
        let (mut marks, now) = (before, crate::clock::now());
        let mut send = |kind: &str, summary: &Summary| {
            let body = notice::body(kind, now, summary);
            dispatch.deliveries.push(NewDelivery { subject: kind.into(), kind: kind.into(), body });
        };

        let digest_at = settings.digest_at.filter(|_| channel.destination.is_read_by_people());
        let due = digest_at.and_then(|time| last_occurrence(time, &settings.digest_time_zone, now));
        if due.is_some() && marks.digest < due {
            if marks.digest.is_some() && findings.open.count > 0 {
                send(notice::DIGEST, &findings.open);
            }
            marks.digest = Some(now);
        }

        // An import comes in many requests, so the summary waits until a round has found nothing new.
        let newest = findings.newest_history;
        let quiet_since = self.newest_history.filter(|&(seq, _)| seq == newest).map(|(_, since)| since);
        self.newest_history = Some((newest, quiet_since.unwrap_or_else(Instant::now)));
        let is_quiet = quiet_since.is_some_and(|since| since.elapsed() >= settings.group_wait);
        if let Some(since) = settings.since.filter(|_| is_loaded && is_quiet && findings.history.count > 0) {
            send(notice::SUMMARY, &Summary { since: Some(since), ..findings.history });
            marks.summary = Some((since, marks.summary.map_or(newest, |(_, seq)| seq.max(newest))));
        }
        dispatch.marks = Some(marks).filter(|marks| *marks != before);
    }

    fn situation<'a>(&'a self, view: &'a AlertView, notice_state: Option<NoticeState>) -> Situation<'a> {
        let is_history = is_before(&view.alert, self.post.settings.since);
        // Never before the alert opened, even if the clock is set back.
        let now = crate::clock::now().max(view.opened_at);
        Situation { channel: &self.post.channel, view, notice_state, is_history, now }
    }

    /// Returns whether there was anything to commit.
    async fn commit(&self, dispatch: Dispatch) -> Result<bool> {
        let Dispatch { through_event, notice_states, deliveries, marks } = &dispatch;
        if *through_event == 0 && notice_states.is_empty() && deliveries.is_empty() && marks.is_none() {
            return Ok(false);
        }
        let Post { channel, store, queued, .. } = &*self.post;
        store.dispatch(&channel.id, &channel.name, dispatch, &self.lease).await?;
        queued.notify_one();
        Ok(true)
    }
}

impl Findings {
    fn note(&mut self, case: &Case, situation: &Situation<'_>, was_summed: bool) {
        let is_routed = interest(situation.channel, &case.view.alert) == Interest::AtOnce;
        if situation.told().is_some() || (is_routed && !situation.is_history) {
            self.open.add(&case.view);
        } else if is_routed && !was_summed {
            self.history.add(&case.view);
            self.newest_history = case.seq;
        }
    }
}

/// Adds a step to what will be committed. Where the news is `event` itself, that is the body.
fn plan(dispatch: &mut Dispatch, situation: &Situation<'_>, step: Step, event: Option<&Event>) -> Result<()> {
    let ((notice_state, changes), subject) = (step, &situation.view.alert.id);
    if notice_state != situation.notice_state {
        dispatch.notice_states.insert(subject.clone(), notice_state);
    }
    for change in changes {
        let body = match event.filter(|event| event.kind == change.name()) {
            Some(event) => serde_json::to_string(event)?,
            None => {
                let mut view = situation.view.clone();
                if let (Change::Replaced | Change::Resolved, Some(told)) = (change, situation.told()) {
                    view.alert.severity = told.severity;
                }
                notice::body(change.name(), situation.now, &view)
            }
        };
        dispatch.deliveries.push(NewDelivery { subject: subject.clone(), kind: change.name().into(), body });
    }
    Ok(())
}

/// When the clocks of `zone` last showed `time`.
fn last_occurrence(time: Time, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let today = zone.to_datetime(jiff::Timestamp::from_millisecond(now.millis()).ok()?).date();
    [today, today.yesterday().ok()?]
        .into_iter()
        .filter_map(|date| Timestamp::from_millis(zone.to_timestamp(date.to_datetime(time)).ok()?.as_millisecond()))
        .find(|&moment| moment <= now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_comes_once_on_days_when_the_clocks_change() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        for (now, expected) in [
            ("2027-01-10T01:29:59Z", "2027-01-09T01:30:00Z"),
            ("2027-01-10T01:30:00Z", "2027-01-10T01:30:00Z"),
            // Half past two is skipped on the first day, and comes twice on the second.
            ("2027-03-28T12:00:00Z", "2027-03-28T01:30:00Z"),
            ("2027-10-31T01:45:00Z", "2027-10-31T00:30:00Z"),
        ] {
            let found = last_occurrence(Time::constant(2, 30, 0, 0), &zone, now.parse().unwrap());
            assert_eq!(found.unwrap().to_string(), expected, "at {now}");
        }
    }
}
