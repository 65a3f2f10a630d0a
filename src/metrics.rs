//! The metrics that `/metrics` serves, with those of the nodes. None carries an address, an id or a URL as a label.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::proto::MetricType;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder,
};
use settlewatch_chain::metrics::NODE_METRICS;
use settlewatch_core::domain::Amount;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    leader: IntGauge,
    pub head_block: IntGauge,
    pub scanned_block: IntGauge,
    pub final_block: IntGauge,
    pub lag: Gauge,
    pub backfill_blocks: IntGauge,
    pub history_unknown: IntGauge,
    pub facts_in_memory: IntGauge,
    pub reorgs: IntCounter,
    pub repaired_transfers: IntCounter,
    pub orders: IntGaugeVec,
    pub refunds: IntGaugeVec,
    pub alerts_open: IntGaugeVec,
    pub outstanding: GaugeVec,
    pub overdue: GaugeVec,
    pub refunded: GaugeVec,
    pub lost: GaugeVec,
    pub loss_written_off: GaugeVec,
    pub at_risk: GaugeVec,
    pub time_to_refund: Histogram,
    pub api_requests: IntCounterVec,
    pub api_duration: HistogramVec,
    pub deliveries: IntCounterVec,
    pub delivery_duration: HistogramVec,
    pub deliveries_waiting: IntGaugeVec,
    pub deliveries_failed: IntGaugeVec,
    pub delivery_delay: GaugeVec,
    pub outbox: IntGauge,
}

impl Metrics {
    fn new() -> Self {
        let registry = Registry::new_custom(Some("settlewatch".into()), None).expect("the prefix is valid");
        fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
            let metric = metric.expect("names and labels are valid");
            registry.register(Box::new(metric.clone())).expect("names are unique");
            metric
        }
        NODE_METRICS.register_in(&registry).expect("names are unique");
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let gauges = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let money = |name, help| add(&registry, GaugeVec::new(Opts::new(name, help), &["asset"]));
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let timings = |name, help, label| add(&registry, HistogramVec::new(HistogramOpts::new(name, help), &[label]));
        let refund_buckets = vec![60.0, 600.0, 3_600.0, 21_600.0, 86_400.0, 172_800.0, 604_800.0, 2_592_000.0];
        let time_to_refund =
            HistogramOpts::new("time_to_refund_seconds", "From a refund's approval to the transfer that settled it.");
        let delivery_delay = Opts::new("delivery_delay_seconds", "The age of the oldest delivery in a queue.");
        Self {
            leader: gauge("leader", "Whether this instance leads."),
            head_block: gauge("head_block", "The newest block that a node has reported."),
            scanned_block: gauge("scanned_block", "The newest block that has been read."),
            final_block: gauge("final_block", "The newest block that has been read and is final."),
            lag: add(&registry, Gauge::new("lag_seconds", "The age of the newest block that has been read.")),
            backfill_blocks: gauge("backfill_remaining_blocks", "Blocks of history still to read."),
            history_unknown: gauge("history_unknown_addresses", "Addresses whose history no node serves."),
            facts_in_memory: gauge("facts_in_memory", "Orders, refunds, transfers and decisions that are in memory."),
            reorgs: counter("reorgs_total", "Reorgs undone."),
            repaired_transfers: counter("repaired_transfers_total", "Transfers added or removed by a second look."),
            orders: gauges("orders", "Orders by status.", &["status"]),
            refunds: gauges("refunds", "Refunds by status.", &["status"]),
            alerts_open: gauges("alerts_open", "Open alerts.", &["kind", "severity"]),
            outstanding: money("refunds_outstanding_tokens", "Approved refunds not yet received, in whole tokens."),
            overdue: money("refunds_overdue_tokens", "Outstanding refunds past their due date, in whole tokens."),
            refunded: money("refunded_tokens", "What refunds have received, in whole tokens."),
            lost: money("refunds_lost_tokens", "Stranded or misdirected and not written off, in whole tokens."),
            loss_written_off: money("refunds_loss_written_off_tokens", "Losses written off, in whole tokens."),
            at_risk: money("refunds_at_risk_tokens", "Refunded money that may have reached nobody, in whole tokens."),
            time_to_refund: add(&registry, Histogram::with_opts(time_to_refund.buckets(refund_buckets))),
            api_requests: counters("api_requests_total", "API requests.", &["route", "status"]),
            api_duration: timings("api_request_duration_seconds", "Time to answer an API request.", "route"),
            deliveries: counters("deliveries_total", "Attempts to send a message.", &["channel", "result"]),
            delivery_duration: timings("delivery_duration_seconds", "Round trips to a channel's service.", "channel"),
            deliveries_waiting: gauges("deliveries_waiting", "Deliveries in a channel's queue.", &["channel"]),
            deliveries_failed: gauges("deliveries_failed", "Refused deliveries that await a replay.", &["channel"]),
            delivery_delay: add(&registry, GaugeVec::new(delivery_delay, &["channel"])),
            outbox: gauge("outbox_pending", "Notifications not yet delivered."),
            registry,
        }
    }

    /// Forgets the series of an earlier term, which a new engine may never set.
    pub fn begin_term(&self) {
        self.alerts_open.reset();
        NODE_METRICS.up.reset();
    }

    /// Gauges describe the installation, so only the leader gives them: summed over instances, they are still right.
    pub fn render(&self, is_leader: bool) -> String {
        self.leader.set(is_leader.into());
        let mut families = self.registry.gather();
        families.retain(|family| {
            is_leader || family.get_field_type() != MetricType::GAUGE || family.name() == "settlewatch_leader"
        });
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

/// Prometheus has only floats. Nothing is ever computed from this one.
pub fn whole_tokens(amount: Amount) -> f64 {
    amount.units() as f64 / 1e6
}
