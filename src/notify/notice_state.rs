//! What one channel hears of one alert, given what it has heard. No I/O, and time is passed in.

use std::time::Duration;

use settlewatch_core::domain::{AlertView, Severity, Timestamp};

use super::notice::Change;
use crate::config::alerts::Channel;
use crate::config::destinations::Destination;
use crate::routing::{Interest, interest};
use crate::store::outbox::{NoticeState, Stage};

pub struct Situation<'a> {
    pub channel: &'a Channel,
    pub view: &'a AlertView,
    pub notice_state: Option<NoticeState>,
    /// Whether it is from before `alerts.since`.
    pub is_history: bool,
    pub now: Timestamp,
}

/// The channel's new state, and what to send.
pub type Step = (Option<NoticeState>, Vec<Change>);

impl Situation<'_> {
    /// The channel's state, if it has heard of the alert.
    pub fn told(&self) -> Option<NoticeState> {
        self.notice_state.filter(|notice_state| notice_state.stage != Stage::Held)
    }

    fn at(&self, stage: Stage) -> Option<NoticeState> {
        Some(NoticeState { stage, severity: self.view.alert.severity, since: self.now })
    }

    fn interest(&self) -> Interest {
        if self.is_history { Interest::None } else { interest(self.channel, &self.view.alert) }
    }

    pub fn after(&self, change: Change) -> Step {
        let destination = &self.channel.destination;
        match (change, self.told()) {
            (Change::Opened | Change::Updated, Some(told)) => {
                let severity = self.view.alert.severity;
                let must_replace = match destination {
                    // An incident that is already there pages nobody again.
                    Destination::PagerDuty(_) => change == Change::Opened || severity > told.severity,
                    // Severity is a label, and labels are an alert's identity.
                    Destination::Alertmanager(_) => severity != told.severity,
                    _ => false,
                };
                (self.at(Stage::Told), if must_replace { vec![Change::Replaced, change] } else { vec![change] })
            }
            (Change::Opened | Change::Updated, None) => self.introduce(),
            (Change::Resolved, told) => (None, told.map(|_| change).into_iter().collect()),
            (_, Some(_)) if !matches!(destination, Destination::Alertmanager(_)) => (self.notice_state, vec![change]),
            _ => (self.notice_state, vec![]),
        }
    }

    fn introduce(&self) -> Step {
        match self.interest() {
            Interest::AtOnce => (self.at(Stage::Told), vec![Change::Opened]),
            Interest::OnEscalation => (self.at(Stage::Held), vec![]),
            Interest::None => (None, vec![]),
        }
    }

    /// What is due with no event to prompt it: time has passed, an amount has grown, or the config has changed.
    pub fn review(&self, escalate_after: Option<Duration>) -> Step {
        let AlertView { alert, acknowledged, snoozed_until, opened_at, .. } = self.view;
        let is_in_hand = acknowledged.is_some() || snoozed_until.is_some_and(|until| until > self.now);
        let unchanged = (self.notice_state, vec![]);
        let Some(notice_state) = self.notice_state else {
            return if is_in_hand { unchanged } else { self.introduce() };
        };
        if notice_state.severity != alert.severity {
            return self.after(Change::Updated);
        }
        if notice_state.since < *opened_at {
            return self.after(Change::Opened);
        }
        if is_in_hand || self.is_history {
            return unchanged;
        }
        let is_overdue = alert.severity == Severity::Critical
            && escalate_after.is_some_and(|wait| notice_state.since + wait <= self.now);
        // The other services have their own ways to insist.
        let may_escalate = match notice_state.stage {
            Stage::Held if self.interest() != Interest::OnEscalation => return self.introduce(),
            Stage::Held => true,
            Stage::Told => self.channel.destination.is_read_by_people(),
            Stage::Escalated => false,
        };
        if is_overdue && may_escalate { (self.at(Stage::Escalated), vec![Change::Escalated]) } else { unchanged }
    }
}

#[cfg(test)]
mod tests {
    use settlewatch_core::domain::Handling;
    use settlewatch_core::testing::{at, tokens};

    use super::Change::*;
    use super::*;
    use crate::notify::letter::tests::view;
    use crate::testing::config;

    const SLACK: &str = "[[alerts.slack]]\nurl = 'http://127.0.0.1:1'\n";
    const PAGERDUTY: &str =
        "[[alerts.pagerduty]]\nurl = 'http://127.0.0.1:1'\nrouting_key = '0123456789abcdef0123456789abcdef'\n";
    const ALERTMANAGER: &str = "[[alerts.alertmanager]]\nurl = 'http://127.0.0.1:1'\n";

    /// One critical alert of ten dollars, on one channel that escalates after 100 seconds.
    struct Subscriber {
        channel: Channel,
        view: AlertView,
        notice_state: Option<NoticeState>,
        is_history: bool,
    }

    impl Subscriber {
        fn on(toml: &str) -> Self {
            Self {
                channel: config(toml).alerts.channels.remove(0),
                view: view("r1", 10),
                notice_state: None,
                is_history: false,
            }
        }

        fn step(&mut self, seconds: u64, change: Option<Change>) -> Vec<Change> {
            let Self { channel, view, notice_state, is_history } = self;
            let situation =
                Situation { channel, view, notice_state: *notice_state, is_history: *is_history, now: at(seconds) };
            let step = change.map(|change| situation.after(change));
            let (next, news) = step.unwrap_or_else(|| situation.review(Some(Duration::from_secs(100))));
            self.notice_state = next;
            news
        }
    }

    #[test]
    fn a_route_takes_by_kind_severity_and_amount() {
        for (route, severity, amount, is_taken) in [
            ("kinds = ['refund_missing']", Severity::Info, Some(10), true),
            ("kinds = ['refund_short']", Severity::Critical, Some(10), false),
            ("min_severity = 'warning'", Severity::Warning, Some(10), true),
            ("min_severity = 'warning'", Severity::Info, Some(10), false),
            ("min_amount = '10'", Severity::Info, Some(10), true),
            ("min_amount = '10.000001'", Severity::Info, Some(10), false),
            ("min_amount = '10'", Severity::Info, None, true),
        ] {
            let mut subscriber = Subscriber::on(&format!("{SLACK}{route}"));
            (subscriber.view.alert.severity, subscriber.view.alert.amount) = (severity, amount.map(tokens));
            assert_eq!(subscriber.step(0, Some(Opened)).len(), usize::from(is_taken), "{route}");
            assert_eq!(subscriber.step(1, Some(Resolved)).len(), usize::from(is_taken), "{route}");
        }
    }

    #[test]
    fn an_amount_that_grows_into_a_route_is_told_once_and_resolved_though_it_shrinks() {
        let mut subscriber = Subscriber::on(&format!("{SLACK}min_amount = '20'"));
        assert_eq!(subscriber.step(0, Some(Opened)), []);
        subscriber.view.alert.amount = Some(tokens(20));
        assert_eq!([subscriber.step(1, None), subscriber.step(2, None)], [vec![Opened], vec![]]);
        subscriber.view.alert.amount = Some(tokens(1));
        assert_eq!(subscriber.step(3, Some(Resolved)), [Resolved]);
    }

    #[test]
    fn escalation_counts_from_turning_critical_waits_out_a_snooze_and_comes_once() {
        let mut subscriber = Subscriber::on(SLACK);
        subscriber.view.alert.severity = Severity::Warning;
        subscriber.step(0, Some(Opened));
        assert_eq!(subscriber.step(500, None), []);
        subscriber.view.alert.severity = Severity::Critical;
        assert_eq!([subscriber.step(500, Some(Updated)), subscriber.step(599, None)], [vec![Updated], vec![]]);
        subscriber.view.snoozed_until = Some(at(700));
        assert_eq!([699, 700, 9_000].map(|seconds| subscriber.step(seconds, None)), [vec![], vec![Escalated], vec![]]);
    }

    #[test]
    fn a_channel_for_escalations_hears_nothing_of_what_is_handled_in_time() {
        let mut subscriber = Subscriber::on(&format!("{PAGERDUTY}escalations_only = true"));
        assert_eq!(subscriber.step(0, Some(Opened)), []);
        subscriber.view.acknowledged = Some(Handling { at: at(1), who: None, why: None, key: None });
        assert_eq!(
            [subscriber.step(1, Some(Acknowledged)), subscriber.step(500, None), subscriber.step(501, Some(Resolved))]
                .concat(),
            []
        );
    }

    #[test]
    fn history_is_neither_told_nor_escalated() {
        let mut subscriber = Subscriber { is_history: true, ..Subscriber::on(SLACK) };
        let steps = [(0, Some(Opened)), (1, Some(Updated)), (500, None), (501, Some(Resolved))];
        assert_eq!(steps.map(|(seconds, change)| subscriber.step(seconds, change)).concat(), []);
    }

    #[test]
    fn a_service_that_would_miss_a_change_gets_a_new_alert() {
        let mut paged = Subscriber::on(PAGERDUTY);
        paged.step(0, Some(Opened));
        assert_eq!(paged.step(1, Some(Opened)), [Replaced, Opened]);

        let mut labelled = Subscriber::on(ALERTMANAGER);
        labelled.step(0, Some(Opened));
        assert_eq!(labelled.step(1, Some(Opened)), [Opened]);
        labelled.view.alert.severity = Severity::Warning;
        assert_eq!(labelled.step(2, Some(Updated)), [Replaced, Updated]);
    }
}
