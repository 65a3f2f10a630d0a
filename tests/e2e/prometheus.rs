//! A real Prometheus on our metrics, and on the scrape job, rules and dashboard that we ship.

use std::fs::File;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::process::Process;
use crate::support::programs::{assert_passes, installed};
use crate::support::receiver::Receiver;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
const RULES: &str = include_str!("../../deploy/prometheus-rules.yml");
const RULE_TESTS: &str = include_str!("../../deploy/prometheus-rules.test.yml");
const DASHBOARD: &str = include_str!("../../deploy/grafana-dashboard.json");
const RUNBOOK: &str = include_str!("../../docs/runbook.md");

fn promtool() -> Option<Command> {
    installed(&["promtool"], &["--version"])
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
    let folder = TempDir::new().unwrap();
    for name in ["prometheus.yml", "prometheus-rules.yml"] {
        std::fs::copy(format!("{DEPLOY}/{name}"), folder.path().join(name)).unwrap();
    }
    std::fs::write(folder.path().join("settlewatch.token"), "sw_1").unwrap();
    assert_passes(promtool.args(["check", "config", "prometheus.yml"]).current_dir(&folder));
}

fn rule_names() -> Vec<&'static str> {
    let names: Vec<_> = RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!names.is_empty());
    names
}

#[test]
fn each_rule_fires_when_it_should_and_no_sooner() {
    for name in rule_names() {
        assert!(RULE_TESTS.contains(&format!("- alertname: {name}\n")), "{name} has no test");
    }
    let Some(mut promtool) = promtool() else { return };
    assert_passes(promtool.args(["test", "rules", "prometheus-rules.test.yml"]).current_dir(DEPLOY));
}

#[test]
fn the_runbook_has_an_entry_for_each_rule_and_alert_kind_and_no_other() {
    let metrics = Shop::open().daemon.try_get("/metrics").text;
    let series =
        metrics.lines().filter(|line| line.starts_with("settlewatch_alerts_open{") && line.contains("critical"));
    let kinds = series.map(|line| line.split_once("kind=\"").unwrap().1.split('"').next().unwrap());
    let mut needed: Vec<_> = kinds.chain(rule_names()).collect();
    let mut entries: Vec<_> = RUNBOOK.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    needed.sort_unstable();
    entries.sort_unstable();
    assert_eq!(entries, needed);
}

/// A Prometheus with our own scrape job and rules, pointed at these daemons.
struct Prometheus {
    url: String,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(mut command: Command, targets: &[&str], key: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let shipped = include_str!("../../deploy/prometheus.yml");
        let config = shipped.replace(r#"["127.0.0.1:8402"]"#, &json!(targets).to_string()).replace("15s", "1s");
        assert!(!config.contains("127.0.0.1:8402"));
        std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        std::fs::write(folder.path().join("settlewatch.token"), key).unwrap();
        std::fs::write(folder.path().join("prometheus-rules.yml"), RULES).unwrap();
        let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
        let mut process = Process::spawn(command.current_dir(&folder).args(flags));
        let url = format!("http://{}", process.address_after("\"Listening on\" address="));
        Self { url, _process: process, _folder: folder }
    }

    #[track_caller]
    fn wait_for_data(&self, query: &str) {
        let url = format!("{}/api/v1/query?{}", self.url, serde_urlencoded::to_string([("query", query)]).unwrap());
        eventually(query, || {
            let reply = http::send(http::request(Method::GET, &url));
            assert_ne!(reply.status, 400, "{query}: {}", reply.text);
            let answer: Value = serde_json::from_str(&reply.text).unwrap_or_default();
            let mut samples = answer["data"]["result"].as_array().into_iter().flatten();
            if samples.any(|sample| sample["value"][1] != "NaN") { Ok(()) } else { Err(reply.text) }
        });
    }
}

#[test]
fn every_dashboard_query_and_every_rules_metric_has_data() {
    const WITHOUT_CHANNELS: &str = " or on() vector(0)";
    let Some(command) = installed(&["prometheus"], &["--version"]) else { return };
    let demo = Daemon::demo();
    // The demo has no channel, so its zeros would prove nothing about those queries.
    let receiver = Receiver::start();
    let shop = Shop::open_with(|install| receiver.subscribe(install));
    let [on_demo, on_shop] = [&demo, &shop.daemon].map(|daemon| daemon.url.trim_start_matches("http://"));
    let prometheus =
        Prometheus::scraping(command, &[on_demo, on_shop], &shop.install.create_key("prometheus", "viewer"));

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        prometheus.wait_for_data(&query.replace("$instance", on_demo));
        if let Some(by_channel) = query.strip_suffix(WITHOUT_CHANNELS) {
            prometheus.wait_for_data(&by_channel.replace("$instance", on_shop));
        }
    }
    let words = RULES.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("settlewatch_")).for_each(|metric| prometheus.wait_for_data(metric));
    prometheus.wait_for_data("up{job=\"settlewatch\"} == 1");
}
