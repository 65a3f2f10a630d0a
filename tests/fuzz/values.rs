use std::fmt::{Debug, Display};
use std::str::FromStr;

use settlewatch_core::domain::{Amount, Cursor, Month, Net, Span, Timestamp, duration};
use settlewatch_testkit::fuzz::run_on_text;

fn reads_what_it_writes<T: FromStr<Err: Debug> + Display>(samples: &[&str]) {
    run_on_text(samples, |text| {
        let Ok(written) = text.parse::<T>().map(|value| value.to_string()) else { return false };
        assert_eq!(written.parse::<T>().unwrap().to_string(), written);
        true
    });
}

#[test]
fn amounts() {
    reads_what_it_writes::<Amount>(&["19.99", "0.000001", "1250", "999999999999999999.999999"]);
    reads_what_it_writes::<Net>(&["-19.99", "0.50"]);
}

#[test]
fn times() {
    reads_what_it_writes::<Timestamp>(&["2026-11-09T09:12:00Z", "2028-02-29T23:59:59.999+05:30"]);
    reads_what_it_writes::<Month>(&["2026-11"]);
}

#[test]
fn durations() {
    let samples = ["10m", "30d", "1h 30m", "3650d"];
    reads_what_it_writes::<Span>(&samples);
    let saturates = |&span: &std::time::Duration| {
        assert_eq!((Timestamp::MAX + span, Timestamp::MIN - span), (Timestamp::MAX, Timestamp::MIN))
    };
    run_on_text(&samples, |text| duration(text).inspect(saturates).is_ok());
}

#[test]
fn cursors() {
    reads_what_it_writes::<Cursor<String, i64>>(&[&Cursor("000123", 17).to_string()]);
    reads_what_it_writes::<Cursor<u128, u64>>(&[&Cursor(u128::MAX, 0).to_string()]);
}
