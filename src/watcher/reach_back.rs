//! `--since`: history from some time before the first start.

use std::time::Duration;

use anyhow::{Result, anyhow};
use settlewatch_chain::{FREE_KEY_ADVICE, Fault, Pool, Priority, SPENT_ALLOWANCE_ADVICE, Session};

use crate::store::{Reach, Store};

async fn find(session: &Session<'_>, span: Duration, earlier: Option<Reach>) -> Result<Reach, Fault> {
    let latest = session.latest().await?.anchor;
    let first_start = earlier.map_or(latest.time, |reach| reach.first_start);
    Ok(Reach { first_start, span, start_block: session.last_block_before(first_start - span, latest).await? + 1 })
}

/// The reach is stored, so that a restart neither slides it forward nor needs the flag again. A longer span extends it.
pub async fn reach_back(store: &Store, pool: &Pool, span: Option<Duration>) -> Result<Option<Reach>> {
    let earlier = store.reach().await?;
    let Some(span) = span.filter(|&span| earlier.is_none_or(|reach| reach.span < span)) else { return Ok(earlier) };
    let reach = pool.attempt(Priority::Background, &(), |session, ()| Box::pin(find(session, span, earlier))).await;
    let reach = reach.map_err(|fault| {
        let advice = if matches!(fault, Fault::Spent(_)) { SPENT_ALLOWANCE_ADVICE } else { FREE_KEY_ADVICE };
        anyhow!(
            "--since needs a node with old headers, and with eth_getLogs or an index, but the node {fault}. {advice}"
        )
    })?;
    store.set_reach(&reach).await?;
    Ok(Some(reach))
}
