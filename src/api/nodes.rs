//! What each node can do, and what following the chain costs.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use settlewatch_chain::{Node, NodeReport};
use utoipa::ToSchema;

use super::{Answer, Shared};

#[derive(Serialize, ToSchema)]
pub struct Nodes {
    /// The nodes and then the indexes, each in order of preference.
    nodes: Vec<NodeReport>,
    /// The calls to all of them in 30 days in which no money moves. Null if none serves logs or an index.
    calls_per_month: Option<u64>,
    /// If not, a payer's wallet is read only when a refund or a question needs it.
    follows_every_payer: bool,
}

/// What each node serves, and the calls a month at this pace
#[utoipa::path(get, path = "/v1/nodes", responses((status = 200, body = Nodes)))]
pub async fn get_nodes(State(context): Shared) -> Answer<Json<Nodes>> {
    let (pool, config) = (&context.pool, &context.config.chain);
    let view = context.engine()?.view(|books| (books.watches.watched.clone(), books.policy().wallets.infer));
    let (watched, observes_wallets) = view.await?;
    Ok(Json(Nodes {
        nodes: pool.all().map(Node::describe).collect(),
        calls_per_month: pool.calls_per_month(config, &watched, observes_wallets),
        follows_every_payer: observes_wallets && pool.follows_every_payer(config),
    }))
}
