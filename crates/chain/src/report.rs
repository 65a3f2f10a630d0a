//! Tells a person what each node can do, and what is lacking.

use serde::Serialize;
use utoipa::ToSchema;

use super::ability::Service;
use super::{Fault, Method, Node, Pool, RECENT_BLOCKS};

pub const FREE_KEY_ADVICE: &str = "Make a free key at https://dashboard.alchemy.com, and pass its HTTPS URL for Base \
    with --rpc-url or in chain.rpc_urls. An Etherscan-style API in chain.index_urls can serve as the index too.";
pub const SPENT_ALLOWANCE_ADVICE: &str =
    "Wait until the allowance is renewed, use a larger plan, or add another node with --rpc-url.";

#[derive(Serialize, ToSchema)]
pub struct NodeReport {
    /// `node 1` is the first of `chain.rpc_urls`, and `index 1` the first of `chain.index_urls`.
    pub name: String,
    /// Null for a configured one, whose URL is a secret.
    pub host: Option<String>,
    /// Why it is not being used now, as the end of a sentence about it.
    pub problem: Option<String>,
    /// Those that it has been asked for.
    pub methods: Vec<MethodReport>,
}

#[derive(Serialize, ToSchema)]
pub struct MethodReport {
    pub method: Method,
    /// Null while that is not known.
    pub served: Option<bool>,
    /// Why not.
    pub refusal: Option<String>,
    /// For logs, the most blocks that one query has covered.
    pub max_blocks: Option<u64>,
    /// How far below the head, in blocks, it has lately been refused as too old.
    pub refused_depth: Option<u64>,
    /// The most calls in a batch, if it has refused a larger one.
    pub max_batch: Option<u64>,
    /// The present pace: `chain.requests_per_second`, or less after throttling.
    pub calls_per_minute: u64,
    /// Since this instance started.
    pub calls: u64,
    /// Those of them that were refused as over a rate limit.
    pub throttled: u64,
}

impl Node {
    pub fn problem(&self) -> Option<Fault> {
        let state = self.state();
        let spent = state.spent.as_ref().map(|(words, ..)| Fault::Spent(words.clone()));
        spent.or_else(|| state.last_fault.clone()).or_else(|| state.survey.fault.clone())
    }

    pub fn describe(&self) -> NodeReport {
        let problem = self.problem().filter(|fault| *fault != Fault::Behind).map(|fault| fault.to_string());
        let mut state = self.state();
        let (blocks, _) = state.limits.filtered_blocks.known();
        let methods = Method::ALL.iter().filter(|&&method| method != Method::ChainId).filter_map(|&method| {
            let ability = state.ability(method);
            let (served, refusal) = match &ability.service {
                Service::Unknown => (None, None),
                Service::Served => (Some(true), None),
                Service::Refused { words, .. } => (Some(false), Some(words.clone())),
            };
            let (batch, is_limited) = ability.batch.known();
            (ability.calls > 0).then(|| MethodReport {
                method,
                served,
                refusal,
                max_blocks: (method == Method::Logs && served == Some(true)).then_some(blocks),
                refused_depth: ability.refused_depth(),
                max_batch: is_limited.then_some(batch),
                calls_per_minute: (60_000_000_000 / ability.pace.gap().as_nanos().max(1)) as u64,
                calls: ability.calls,
                throttled: ability.throttled,
            })
        });
        NodeReport { name: self.label.clone(), host: self.public_host.clone(), problem, methods: methods.collect() }
    }

    fn why_no_logs(&self) -> String {
        let refused_depth = self.state().ability(Method::Logs).refused_depth();
        let cause = match (self.refusal(Method::Logs).or_else(|| self.problem()), refused_depth) {
            (Some(fault), _) => fault.to_string(),
            _ if self.serves(self.listing_method()) => {
                "lists transfers, but no node has the old balances that prove a list".to_owned()
            }
            (None, Some(depth)) => format!("refuses the logs of blocks that are {depth} below the head"),
            (None, None) => "has given no logs".to_owned(),
        };
        format!("{} {cause}", self.label)
    }
}

impl Pool {
    /// Why the head cannot be followed, node by node. Empty if no node is failing.
    pub fn trouble(&self) -> String {
        let faults = self.all().filter_map(|node| Some(format!("{} {}", node.label, node.problem()?)));
        faults.collect::<Vec<_>>().join("; ")
    }

    /// Says so, and what to do, if every node has been surveyed and none can give transfers.
    pub fn lack(&self) -> Option<String> {
        let is_unspent = |node: &&Node| node.state().spent.is_none();
        let has_logs = |node: &Node| node.serves(Method::Logs) && !node.refuses_depth(Method::Logs, RECENT_BLOCKS);
        let can_list = |index: &Node| is_unspent(&index) && !(index.is_explorer && index.problem().is_some());
        let has_state = |node: &Node| !node.refuses_depth(Method::Call, RECENT_BLOCKS);
        if self.all().any(|node| !node.state().survey.has_been_made())
            || self.nodes.iter().filter(is_unspent).any(has_logs)
            || (self.indexes().any(can_list) && self.nodes.iter().filter(is_unspent).any(has_state))
        {
            return None;
        }
        let causes = Vec::from_iter(self.all().map(Node::why_no_logs)).join("; ");
        let is_spent = self.all().any(|node| !is_unspent(&node));
        let advice = if is_spent { SPENT_ALLOWANCE_ADVICE } else { FREE_KEY_ADVICE };
        Some(format!(
            "No node serves eth_getLogs or an index of transfers that can be used, so payments cannot be read: \
             {causes}. {advice}"
        ))
    }
}
