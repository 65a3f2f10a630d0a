//! The metrics of calls to nodes. A node is labelled by its place in the config, since its URL is a secret.

use std::sync::LazyLock;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry};

pub static NODE_METRICS: LazyLock<NodeMetrics> =
    LazyLock::new(|| NodeMetrics::new().expect("names and labels are valid"));

pub struct NodeMetrics {
    pub up: IntGaugeVec,
    pub(crate) requests: IntCounterVec,
    pub(crate) duration: HistogramVec,
}

impl NodeMetrics {
    fn new() -> prometheus::Result<Self> {
        let up = Opts::new("node_up", "Whether a node's last use at the head succeeded.");
        let requests = Opts::new("rpc_requests_total", "Calls to nodes.");
        let duration = HistogramOpts::new("rpc_request_duration_seconds", "Round trips to nodes.");
        Ok(Self {
            up: IntGaugeVec::new(up, &["node"])?,
            requests: IntCounterVec::new(requests, &["node", "method", "result"])?,
            duration: HistogramVec::new(duration, &["node"])?,
        })
    }

    pub fn register_in(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.up.clone()))?;
        registry.register(Box::new(self.requests.clone()))?;
        registry.register(Box::new(self.duration.clone()))
    }
}
