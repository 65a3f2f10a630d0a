//! Limits on how long a caller waits.

use std::time::Duration;

/// `None` if the work took too long. Unit tests wait without limit: their paused clock would jump to the deadline
/// whenever the database works on another thread.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    if cfg!(test) { Some(work.await) } else { tokio::time::timeout(limit, work).await.ok() }
}
