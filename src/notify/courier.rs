//! Takes one channel's queue to its service, and tries again for as long as that may help.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::retry;
use tokio::time::{Instant, sleep, timeout};

use super::notice::{Change, News, Notice};
use super::services::{Failure, Service};
use super::{IDLE_PAUSE, Post};
use crate::config::destinations::Destination;
use crate::metrics::METRICS;
use crate::store::lease::Lease;
use crate::store::outbox::{Case, DeliveryState, Stage, Verdict};

const LONGEST_PAUSE: Duration = Duration::from_secs(3_600);
/// A failing service is tried no more often than this allows, however much waits for it.
const LONGEST_SERVICE_PAUSE: Duration = Duration::from_secs(60);
/// A storm that goes on is sent after this many times `alerts.group_wait`.
const LONGEST_GROUPING: u32 = 6;
/// Alertmanager asks for resolutions to be repeated for this long, in case it restarts.
const REPEAT_RESOLUTIONS_FOR: Duration = Duration::from_secs(300);

pub struct Courier {
    post: Arc<Post>,
    lease: Lease,
    service: Arc<Service>,
    failures: u32,
    next_resend: Instant,
}

impl Courier {
    pub fn new(post: Arc<Post>, lease: Lease, service: Arc<Service>) -> Self {
        Self { post, lease, service, failures: 0, next_resend: Instant::now() }
    }

    pub async fn run(mut self) {
        loop {
            match async { self.resend().await.and(self.deliver().await) }.await {
                Ok(Some(pause)) => self.rest(pause).await,
                Ok(None) => drop(timeout(IDLE_PAUSE, self.post.queued.notified()).await),
                Err(error) => {
                    crate::logging::failure(
                        format_args!("{}: a delivery will be tried again", self.post.channel.name),
                        &error,
                    );
                    sleep(IDLE_PAUSE).await;
                }
            }
        }
    }

    /// A replay cuts the pause after a failure short.
    async fn rest(&self, pause: Duration) {
        let replayed = async {
            loop {
                sleep(IDLE_PAUSE).await;
                if self.failures > 0 && self.post.store.take_replays(&self.post.channel.id).await.unwrap_or(false) {
                    return;
                }
            }
        };
        _ = timeout(pause, replayed).await;
    }

    /// Sends one message, if one is due, and returns how long to pause after it.
    async fn deliver(&mut self) -> Result<Option<Duration>> {
        let Post { channel, settings, store, .. } = &*self.post;
        if self.is_gathering().await? {
            return Ok(None);
        }
        let (mut ids, mut notices, mut attempts) = (Vec::new(), Vec::<Notice>::new(), 0);
        for parcel in store.due_deliveries(&channel.id, crate::clock::now(), self.service.capacity()).await? {
            let Ok(notice) = Notice::read(parcel.body) else {
                let verdict = Verdict::Failed { cause: "its stored body is damaged".into() };
                store.record_attempt(&[parcel.id], &verdict, crate::clock::now()).await?;
                continue;
            };
            // A digest or a summary travels alone.
            if notices.first().is_none_or(|first| first.alert().is_some() && notice.alert().is_some()) {
                attempts = attempts.max(parcel.attempts);
                ids.push(parcel.id);
                notices.push(notice);
            }
        }
        if notices.is_empty() || !self.lease.is_sure() {
            return Ok(None);
        }

        let (verdict, pause) = match self.send(&notices).await {
            Ok(()) => {
                self.failures = 0;
                (Verdict::Delivered, Duration::ZERO)
            }
            Err(Failure { cause, is_final: true, .. }) => {
                tracing::error!("{}: {cause}; delivery {} has failed, and can be replayed", channel.name, ids[0]);
                (Verdict::Failed { cause }, Duration::ZERO)
            }
            Err(Failure { cause, retry_after, .. }) => {
                self.failures = self.failures.saturating_add(1);
                let after =
                    |failures, longest| retry::pause(failures, settings.retry_initial, longest).max(retry_after);
                let rest = after(self.failures, LONGEST_SERVICE_PAUSE);
                // One that travels alone may be the cause, so it falls behind the others.
                let wait =
                    if self.service.capacity() == 1 { after(attempts.saturating_add(1), LONGEST_PAUSE) } else { rest };
                let seconds = wait.as_millis().div_ceil(1_000);
                tracing::warn!("{}: {cause}; delivery {} will be sent again in {seconds} s", channel.name, ids[0]);
                (Verdict::Postponed { cause, until: crate::clock::now() + wait }, rest)
            }
        };
        // It has been sent, so a busy database must not make us send it again.
        while let Err(error) = store.record_attempt(&ids, &verdict, crate::clock::now()).await {
            crate::logging::failure(format_args!("{}: a delivery cannot be recorded yet", channel.name), &error);
            sleep(IDLE_PAUSE).await;
        }
        Ok(Some(pause.max(self.service.spacing())))
    }

    /// Whether news is still coming in that should go in the same message.
    async fn is_gathering(&self) -> Result<bool> {
        let Post { channel, settings, store, .. } = &*self.post;
        if !channel.destination.is_read_by_people() {
            return Ok(false);
        }
        let waiting = store.backlogs(DeliveryState::Waiting).await?;
        let (now, wait) = (crate::clock::now(), settings.group_wait);
        Ok(waiting.get(&channel.id).is_none_or(|backlog| {
            now.since(backlog.newest) < wait && now.since(backlog.oldest) < wait * LONGEST_GROUPING
        }))
    }

    async fn send(&self, notices: &[Notice]) -> Result<(), Failure> {
        let name = self.post.channel.name.as_str();
        let timer = METRICS.delivery_duration.with_label_values(&[name]).start_timer();
        let outcome = self.service.send(notices).await;
        timer.observe_duration();
        METRICS.deliveries.with_label_values(&[name, if outcome.is_ok() { "delivered" } else { "failed" }]).inc();
        outcome
    }

    /// Alertmanager forgets an alert that is not repeated, and all of them when it restarts.
    async fn resend(&mut self) -> Result<()> {
        let Post { channel, store, .. } = &*self.post;
        let Destination::Alertmanager(alertmanager) = &channel.destination else { return Ok(()) };
        if Instant::now() < self.next_resend || !self.lease.is_sure() {
            return Ok(());
        }
        self.next_resend = Instant::now() + alertmanager.resend_interval;
        let resolutions = store.resolutions_since(&channel.id, crate::clock::now() - REPEAT_RESOLUTIONS_FOR).await?;
        let mut notices: Vec<_> = resolutions.into_iter().filter_map(|body| Notice::read(body).ok()).collect();
        let mut after = 0;
        loop {
            if !notices.is_empty()
                && let Err(failure) = self.send(&notices).await
            {
                tracing::warn!("{}: {}; open alerts will be repeated later", channel.name, failure.cause);
                return Ok(());
            }
            let cases = store.open_cases(&channel.id, after).await?;
            let Some(last) = cases.last() else { return Ok(()) };
            after = last.seq;
            notices = cases.into_iter().filter_map(still_firing).collect();
        }
    }
}

fn still_firing(Case { view, notice_state, .. }: Case) -> Option<Notice> {
    notice_state
        .filter(|notice_state| notice_state.stage != Stage::Held && notice_state.severity == view.alert.severity)?;
    Some(Notice {
        body: String::new(),
        timestamp: crate::clock::now(),
        news: News::Alert(Change::Opened, Box::new(view)),
    })
}
