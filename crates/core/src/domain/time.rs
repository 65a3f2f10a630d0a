use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::quote;

/// An instant, to the millisecond, from 1970 to 9998. Arithmetic stops at those ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

json_as_text!(Timestamp, "an RFC 3339 time, such as \"2026-11-10T12:00:00Z\"");

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_millisecond().clamp(Self::MIN.0, Self::MAX.0))
    }
}

impl Timestamp {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(253_370_764_799_000);

    pub fn from_millis(millis: i64) -> Option<Self> {
        (Self::MIN.0..=Self::MAX.0).contains(&millis).then_some(Self(millis))
    }

    pub fn from_seconds(seconds: u64) -> Option<Self> {
        Self::from_millis(i64::try_from(seconds).ok()?.checked_mul(1000)?)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub const fn seconds(self) -> i64 {
        self.0 / 1000
    }

    /// Blocks carry whole seconds, so a record's time is cut to one before it is compared with theirs.
    pub const fn whole_second(self) -> Self {
        Self(self.0 - self.0 % 1000)
    }

    pub const fn start_of_utc_day(self) -> Self {
        Self(self.0 - self.0 % 86_400_000)
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// For people: `2026-11-10`.
    pub fn date(self) -> impl fmt::Display {
        self.to_jiff().strftime("%Y-%m-%d")
    }

    /// For people: `2026-11-10 12:00 UTC`.
    pub fn minute(self) -> impl fmt::Display {
        self.to_jiff().strftime("%Y-%m-%d %H:%M UTC")
    }

    pub fn day_in(self, zone: &TimeZone) -> Date {
        zone.to_datetime(self.to_jiff()).date()
    }

    fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| format!("{} is not a time zone, such as Europe/Berlin", quote(name)))
}

/// A length of time on a record, to the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span(u32);

json_as_text!(Span, "a duration, such as \"7d\"");

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_secs(span.0.into())
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(u32::try_from(duration(text)?.as_secs()).unwrap_or(u32::MAX)))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400, "d"), (3_600, "h"), (60, "m")];
        let (seconds, unit) =
            units.into_iter().find(|&(seconds, _)| self.0.is_multiple_of(seconds)).unwrap_or((1, "s"));
        write!(f, "{}{unit}", self.0 / seconds)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(3_650 * 86_400);
    // The parser reads a capital M as months, which nobody means here.
    match humantime::parse_duration(&text.to_ascii_lowercase()) {
        Ok(span) if span <= TEN_YEARS => Ok(span),
        Ok(_) => Err(format!("{} is over the limit of 3650d", quote(text))),
        Err(_) => Err(format!("{} is not a duration such as \"500ms\", \"10m\" or \"30d\"", quote(text))),
    }
}

fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span))).min(Self::MAX)
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span))).max(Self::MIN)
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time: jiff::Timestamp = text
            .parse()
            .map_err(|_| format!("{} is not an RFC 3339 time, such as 2026-11-10T12:00:00Z", quote(text)))?;
        Self::from_millis(time.as_millisecond())
            .ok_or_else(|| format!("{} is outside the years 1970 to 9998", quote(text)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_jiff())
    }
}

/// A month of the calendar, in no time zone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(Date);

json_as_text!(Month, "a month, such as \"2026-11\"");

impl Month {
    pub fn containing(time: Timestamp, zone: &TimeZone) -> Self {
        Self(time.day_in(zone).first_of_month())
    }

    pub fn first_day(self) -> Date {
        self.0
    }

    pub fn next(self) -> Self {
        self.0.last_of_month().tomorrow().map_or(self, Self)
    }

    /// The day of an instant that counts to this month. After a change of time zone, it may lie just outside it.
    pub fn day_of(self, time: Timestamp, zone: &TimeZone) -> Date {
        time.day_in(zone).clamp(self.0, self.0.last_of_month())
    }
}

impl FromStr for Month {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let first_day = format!("{text}-01").parse::<Date>().ok().filter(|_| text.len() == "2026-11".len());
        (first_day.filter(|day| (2000..3000).contains(&day.year())).map(Self))
            .ok_or_else(|| format!("{} is not a month, such as 2026-11", quote(text)))
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.strftime("%Y-%m"))
    }
}
