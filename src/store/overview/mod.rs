//! What the console reads. Each query walks one index and stops at a limit, so none grows with the books.

mod search;

use anyhow::Result;
use settlewatch_core::domain::{Address, Timestamp, Transfer};

use super::{Allocation, Reader};
use crate::store::sql::query;
pub use search::{Searchable, Sought};

const REFUNDS_RECEIVED: &str = "SELECT '[' || recent.record || ',' || allocations.record || ']' FROM \
    (SELECT id, time_ms, record FROM transfers WHERE to_address = $1 AND time_ms >= $2 ORDER BY time_ms DESC LIMIT $3) AS recent \
    JOIN allocations ON transfer_id = recent.id WHERE allocations.record LIKE '%\"outcome\":\"received\"%' ORDER BY time_ms DESC";

const HAS_MORE: &str = "SELECT 1 FROM transfers WHERE to_address = $1 AND time_ms >= $2 LIMIT 1 OFFSET $3";

impl Reader {
    /// The refunds received among an address's newest `most` transfers since a time, and whether those were all.
    pub async fn refunds_received(
        &mut self,
        address: Address,
        since: Timestamp,
        most: i64,
    ) -> Result<(Vec<(Transfer, Allocation)>, bool)> {
        let (address, since) = (address.to_string(), since.whole_second().millis());
        let received = query(REFUNDS_RECEIVED).bind(&address).bind(since).bind(most).records(&mut self.0).await?;
        let has_more = query(HAS_MORE).bind(&address).bind(since).bind(most).exists(&mut self.0).await?;
        Ok((received, !has_more))
    }
}
