//! The nodes, in order of preference: failover, and return.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use settlewatch_core::domain::{Network, Secret};
use tokio::time::Instant;

use super::explorer::Explorer;
use super::transport::{Http, Transport};
use super::websocket::WebSocket;
use super::{Fault, Node, Session};
use crate::{ChainConfig, http_client};

/// After an index has failed, nodes that scan widely go first for this long.
const INDEX_PASSED_OVER_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// The head, and questions that a caller waits on.
    Head,
    Background,
    /// Background work that goes first to a node other than the usual one.
    SecondOpinion,
}

pub struct Pool {
    /// Never empty.
    pub nodes: Vec<Node>,
    explorers: Vec<Node>,
    index_failed_at: Mutex<Option<Instant>>,
}

impl Pool {
    pub fn new(config: &ChainConfig) -> anyhow::Result<Self> {
        let nodes = (config.rpc_urls.iter().zip(1..)).map(|(Secret(url), number)| {
            let transport: Box<dyn Transport> = match url.scheme() {
                "ws" | "wss" => Box::new(WebSocket::new(url.clone())),
                _ => Box::new(Http { client: http_client::new(url)?, url: url.clone() }),
            };
            Ok(Node::new(number, url, transport, config))
        });
        let explorers = (config.index_urls.iter().zip(1..)).map(|(Secret(url), number)| {
            let transport = Box::new(Explorer { client: http_client::new(url)?, url: url.clone() });
            Ok(Node::explorer(number, url, transport, config))
        });
        Ok(Self::of(nodes.collect::<anyhow::Result<_>>()?, explorers.collect::<anyhow::Result<_>>()?))
    }

    pub fn of(nodes: Vec<Node>, explorers: Vec<Node>) -> Self {
        Self { nodes, explorers, index_failed_at: Mutex::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().chain(&self.explorers)
    }

    pub(super) fn network(&self) -> &'static Network {
        self.nodes[0].network
    }

    /// Those that are known to list an address's transfers.
    pub(super) fn indexes(&self) -> impl Iterator<Item = &Node> {
        self.all().filter(|node| node.serves(node.listing_method()))
    }

    pub(super) fn note_index_failure(&self) {
        *self.index_failed_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub(super) fn has_index_failed_lately(&self) -> bool {
        let failed_at = self.index_failed_at.lock().unwrap_or_else(PoisonError::into_inner);
        failed_at.is_some_and(|at| at.elapsed() < INDEX_PASSED_OVER_FOR)
    }

    /// The nodes in the order in which to try them now.
    pub fn candidates(&self, priority: Priority) -> Vec<&Node> {
        let now = Instant::now();
        let mut nodes: Vec<&Node> = self.nodes.iter().collect();
        nodes.sort_by_key(|node| node.state().demoted_until.max(now));
        if priority == Priority::SecondOpinion {
            nodes.rotate_left(1);
        }
        nodes
    }

    /// Does the work on the first node that can. The fault is a lasting one only if every healthy node's was.
    ///
    /// `input` is what the work borrows: a closure could not lend it to the future.
    pub async fn attempt<I: Sync + ?Sized, T>(
        &self,
        priority: Priority,
        input: &I,
        work: impl for<'a> Fn(&'a Session<'a>, &'a I) -> BoxFuture<'a, Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut faults = Faults::default();
        for node in self.candidates(priority) {
            match async { work(&node.open(priority).await?, input).await }.await {
                Ok(done) => return Ok(done),
                Err(fault) => faults.add(node, fault),
            }
        }
        Err(faults.worst())
    }

    /// Whether every node failed when it was last asked for the head.
    pub fn is_down(&self) -> bool {
        self.nodes.iter().all(|node| node.state().failures > 0)
    }
}

/// The fault that best explains why no node could do a piece of work.
#[derive(Default)]
pub(super) struct Faults(Option<(u8, Fault)>);

impl Faults {
    pub fn add(&mut self, node: &Node, fault: Fault) {
        tracing::debug!("{} {fault}", node.label);
        // A node that is stuck or down at the head may never answer, so it is not waited for.
        let weight = match &fault {
            Fault::WrongChain { .. } => 0,
            Fault::Unserved(_) => 1,
            fault if fault.is_lasting() => 3,
            _ if node.state().last_fault.is_some() => 2,
            _ => 4,
        };
        if self.0.as_ref().is_none_or(|(heaviest, _)| weight > *heaviest) {
            self.0 = Some((weight, fault));
        }
    }

    pub fn worst(self) -> Fault {
        self.0.map_or(Fault::Resting, |(_, fault)| fault)
    }
}
