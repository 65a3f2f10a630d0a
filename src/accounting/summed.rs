//! What must be read beside the running totals of simple payments.

use anyhow::Result;

use crate::engine::is_indexed;
use crate::store::index::NeedKind;
use crate::store::{FactSeqs, Reader};

/// With more, a pass over whole tables is as quick.
const MOST_UNSUMMED: usize = 500_000;

/// The orders and transfers that have more to them. `None` if they are too many, or the totals are not up to date.
pub async fn unsummed(db: &mut Reader) -> Result<Option<FactSeqs>> {
    if !is_indexed(db).await? || db.backlog().await?.has_dirty {
        return Ok(None);
    }
    let facts = db.needing(NeedKind::Unsummed, vec![String::new()], 0..=0, MOST_UNSUMMED).await?;
    Ok((facts.len() < MOST_UNSUMMED).then(|| facts.into_iter().collect()))
}
