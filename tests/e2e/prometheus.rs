//! Prometheus's own checks, on our metrics and on the scrape job that we ship.

use std::fs::File;
use std::io::ErrorKind;
use std::process::Command;

use crate::support::receiver::Receiver;
use crate::support::shop::Shop;
use crate::support::skip;

/// Outside CI, a machine without promtool skips the test.
fn promtool() -> Option<Command> {
    if Command::new("promtool").arg("--version").output().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "promtool is not installed");
        skip("promtool is not installed");
        return None;
    }
    Some(Command::new("promtool"))
}

#[track_caller]
fn assert_passes(check: &mut Command) {
    let output = check.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_metrics_are_clean() {
    let Some(mut promtool) = promtool() else { return };
    // A series with labels appears only once it has been used.
    let receiver = Receiver::start();
    let shop = Shop::open_with(|install| receiver.subscribe(install));
    shop.miss_a_refund();
    shop.daemon.wait_for_metric("settlewatch_deliveries_total", &[], 1.0);
    shop.daemon.get("/v1/refunds/r1");

    let metrics = shop.daemon.try_get("/metrics").text;
    for name in ["head_block", "scanned_block", "lag_seconds", "orders", "refunds", "alerts_open", "rpc_requests_total"]
    {
        assert!(metrics.contains(&format!("# TYPE settlewatch_{name} ")), "{name} is missing");
    }
    for line in metrics.lines().filter(|line| !line.starts_with('#')) {
        assert!(line.starts_with("settlewatch_"), "{line}");
        assert!(!line.contains("0x") && !line.contains("r1"), "an address or an id is a label: {line}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, metrics).unwrap();
    assert_passes(promtool.args(["check", "metrics"]).stdin(File::open(&file).unwrap()));
}

#[test]
fn the_scrape_job_is_valid() {
    let Some(mut promtool) = promtool() else { return };
    assert_passes(promtool.args(["check", "config", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus.yml")]));
}
