//! The `[alerts]` section: who is told of what, and when.

use std::time::Duration;

use alloy_primitives::hex;
use anyhow::{Result, bail};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use settlewatch_core::domain::{AlertKind, Amount, Severity, Timestamp, duration, quote, time_zone};
use settlewatch_core::named_enum;
use sha2::{Digest, Sha256};
use url::Url;

use super::MAX_ENDPOINTS;
use super::destinations::{self, Destination};
use super::section::Section;
use super::values::{flag, interval, url_with_scheme};

#[derive(Clone, Debug)]
pub struct AlertsConfig {
    pub channels: Vec<Channel>,
    pub retry_initial: Duration,
    /// Alerts about things from before this are only summed up.
    pub since: Option<Timestamp>,
    pub group_wait: Duration,
    pub escalate_after: Option<Duration>,
    pub digest_at: Option<Time>,
    pub digest_time_zone: TimeZone,
    pub console_url: Option<Url>,
}

#[derive(Clone, Debug)]
pub struct Channel {
    /// Names it in the database, which holds no URL or key.
    pub id: String,
    /// Names it in logs, metrics and the API.
    pub name: String,
    pub destination: Destination,
    /// One for each section that describes this channel. It takes what any of them takes.
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug)]
pub struct Route {
    /// Empty means all.
    pub kinds: Vec<AlertKind>,
    pub min_severity: Severity,
    pub min_amount: Amount,
    pub escalations_only: bool,
    pub statuses: Statuses,
}

named_enum! {
    /// Whose changes of status a webhook gets.
    Statuses { None = "none", Refunds = "refunds", All = "all" }
}

pub fn read(alerts: &mut Section) -> Result<AlertsConfig> {
    let config = AlertsConfig {
        channels: read_channels(alerts)?,
        retry_initial: alerts.value("retry_initial", "5s", interval)?,
        since: alerts.optional("since", |text| text.parse().or_else(|cause| midnight(text).ok_or(cause)))?,
        group_wait: alerts.value("group_wait", "10s", duration)?,
        escalate_after: alerts.value("escalate_after", "30m", |text| unless_off(text, interval))?,
        digest_at: alerts.value("digest_at", "09:00", |text| unless_off(text, time_of_day))?,
        digest_time_zone: alerts.value("digest_time_zone", "UTC", time_zone)?,
        console_url: alerts
            .optional("console_url", |text| url_with_scheme(text, &["https", "http"]).map(|url| url.0))?,
    };
    let awaits_escalation = |channel: &&Channel| channel.routes.iter().any(|route| route.escalations_only);
    if let Some(channel) = config.channels.iter().find(awaits_escalation).filter(|_| config.escalate_after.is_none()) {
        bail!("alerts.escalate_after: is off, but {} has escalations_only", channel.name);
    }
    Ok(config)
}

fn read_channels(alerts: &mut Section) -> Result<Vec<Channel>> {
    let mut channels: Vec<Channel> = Vec::new();
    for (service, read_destination) in destinations::READERS {
        let sections = alerts.sections(service, |section| {
            let destination = read_destination(section)?;
            Ok((section.optional("name", channel_name)?, read_route(section, &destination)?, destination))
        })?;
        if sections.len() > MAX_ENDPOINTS {
            bail!("alerts.{service}: has a limit of {MAX_ENDPOINTS} entries");
        }
        for ((name, route, destination), number) in sections.into_iter().zip(1..) {
            // A named channel keeps its queue when its URL or key is replaced.
            let identity = name.as_ref().map_or_else(|| destination.identity(), |name| format!("named {name}"));
            let id = hex::encode(&Sha256::digest(identity)[..8]);
            match channels.iter_mut().find(|channel| channel.id == id) {
                Some(same) if same.destination.identity() == destination.identity() => same.routes.push(route),
                Some(other) => bail!("alerts.{service}[{number}].name: another channel is named {}", other.name),
                None => {
                    let name = name.unwrap_or_else(|| format!("{service} {number}"));
                    channels.push(Channel { id, name, destination, routes: vec![route] });
                }
            }
        }
    }
    Ok(channels)
}

fn read_route(section: &mut Section, destination: &Destination) -> Result<Route> {
    let least = if matches!(destination, Destination::PagerDuty(_)) { Severity::Critical } else { Severity::Info };
    Ok(Route {
        kinds: section.list("kinds", str::parse)?,
        min_severity: section.value("min_severity", least.name(), str::parse)?,
        min_amount: section.value("min_amount", "0", str::parse)?,
        escalations_only: section.value("escalations_only", "false", flag)?,
        statuses: match destination {
            Destination::Webhook(_) => section.value("statuses", "refunds", str::parse)?,
            _ => Statuses::None,
        },
    })
}

fn channel_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=40).contains(&text.len()))
        .then(|| text.to_owned())
        .ok_or_else(|| "must be 1 to 40 letters, digits, hyphens or underscores".into())
}

fn unless_off<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    if text.eq_ignore_ascii_case("off") {
        Ok(None)
    } else {
        parse(text).map(Some).map_err(|cause| cause + ", or \"off\"")
    }
}

fn time_of_day(text: &str) -> Result<Time, String> {
    (Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text)))
        .map_err(|_| format!("{} is not a time of day such as \"09:00\"", quote(text)))
}

fn midnight(date: &str) -> Option<Timestamp> {
    format!("{date}T00:00:00Z").parse().ok()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::testing::config;

    const SLACK: &str = "[[alerts.slack]]\nurl = 'http://127.0.0.1:1/hunter2'\n";
    const EMAIL: &str = "[[alerts.email]]\nhost = 'mail.test'\nfrom = 'a@mail.test'\n";

    #[test]
    fn sections_for_one_destination_are_one_channel_and_a_name_outlives_its_url() {
        let channels = config(&format!("{SLACK}min_amount = 100\n{SLACK}min_severity = 'critical'")).alerts.channels;
        assert_eq!((channels.len(), channels[0].routes.len(), &*channels[0].name), (1, 2, "slack 1"));

        let id = |toml: &str| config(toml).alerts.channels.remove(0).id;
        let moved = SLACK.replace("hunter2", "other");
        assert_ne!(id(SLACK), id(&moved));
        assert_eq!(id(&format!("{SLACK}name = 'finance'")), id(&format!("{moved}name = 'finance'")));
    }

    #[test]
    fn dates_and_times_read_as_people_write_them() {
        let alerts = config("[alerts]\nsince = 2026-11-01\ndigest_at = '8:30'").alerts;
        assert_eq!(alerts.since.unwrap().to_string(), "2026-11-01T00:00:00Z");
        assert_eq!(alerts.digest_at.unwrap().to_string(), "08:30:00");
    }

    #[test]
    fn errors_name_the_key_and_keep_secrets() {
        let twins = format!("{SLACK}name = 'a'\n{}name = 'a'", SLACK.replace(":1/", ":2/"));
        for (toml, expected) in [
            (format!("{SLACK}kinds = ['refund_mising']"), "alerts.slack[1].kinds[1]: "),
            (twins, "alerts.slack[2].name: another channel"),
            (format!("[alerts]\nescalate_after = 'off'\n{SLACK}escalations_only = true"), "alerts.escalate_after: "),
            ("[alerts]\ndigest_at = '25:00'".into(), "alerts.digest_at: "),
            ("[alerts]\ndigest_time_zone = 'Berlin'".into(), "alerts.digest_time_zone: "),
            ("[[alerts.pagerduty]]\nrouting_key = 'hunter2'".into(), "alerts.pagerduty[1].routing_key: "),
            (EMAIL.into(), "alerts.email[1].to: "),
            (format!("{EMAIL}to = 'b@mail.test'\npassword = 'hunter2'"), "alerts.email[1].username: "),
            (
                format!("{EMAIL}to = 'b@mail.test'\ntls = 'none'\nusername = 'a'\npassword = 'hunter2'"),
                "alerts.email[1].tls: ",
            ),
            (EMAIL.replace("'mail.test'", "'smtp://a:hunter2@mail.test'"), "alerts.email[1].host: "),
        ] {
            let error = format!("{:#}", Config::parse(&toml, []).unwrap_err());
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
