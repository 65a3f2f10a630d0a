//! What a start and a snapshot both read.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{AlertView, ChannelBlock, Classification, Subject, WriteOff};
use settlewatch_core::matching::Evidence;

use super::sql::{Json, Parsed, Query, query};
use super::{Connection, Position, Review, settings};

pub(super) async fn position(connection: &mut Connection) -> Result<Option<Position>> {
    settings::get(connection, "position").await
}

/// What is never at rest, and so is read whole by a start too.
pub struct Common {
    pub position: Option<Position>,
    /// The block that the settings ask to have explained from.
    pub chosen_start: Option<u64>,
    pub review: Option<Review>,
    /// Without its receipts, checked blocks, proofs and clearances.
    pub evidence: Evidence,
    pub write_offs: Vec<WriteOff>,
    pub classifications: Vec<Classification>,
}

pub(super) async fn common(db: &mut Connection, start_block: Option<u64>) -> Result<Common> {
    let position = position(db).await?;
    let finality = position.and_then(|position| position.finality);
    let reach = settings::reach(db).await?.map(|reach| reach.start_block);
    let chosen_start = start_block.into_iter().chain(reach).min();
    let mut evidence = Evidence {
        clock: finality.map(|(_, time)| time),
        final_block: finality.map(|(block, _)| block),
        start_block: chosen_start.or(position.map(|position| position.first_block)),
        coverage: keyed(db, "SELECT address, record FROM watches").await?,
        escrows: keyed(db, "SELECT address, record FROM escrow_watches").await?,
        wallets: keyed(db, "SELECT address, record FROM observations").await?,
        observed: settings::get(db, "observed").await?,
        ..Evidence::default()
    };
    for block in values::<ChannelBlock>(db, "SELECT record FROM channel_blocks").await? {
        evidence.channels.entry(block.channel).or_default().insert(block.number, block);
    }
    Ok(Common {
        position,
        chosen_start,
        review: settings::get(db, "review").await?,
        evidence,
        write_offs: values(db, "SELECT record FROM write_offs ORDER BY seq").await?,
        classifications: values(db, "SELECT record FROM classifications ORDER BY seq").await?,
    })
}

/// Oldest first.
pub(super) async fn alerts(db: &mut Connection, select: Query) -> Result<Vec<(Subject, i64, AlertView)>> {
    let mut rows: Vec<(Json<Subject>, i64, Json<AlertView>)> = select.fetch_all(db).await?;
    rows.sort_unstable_by_key(|(_, seq, _)| *seq);
    Ok(rows.into_iter().map(|(Json(subject), seq, Json(view))| (subject, seq, view)).collect())
}

pub(super) async fn values<T: DeserializeOwned>(db: &mut Connection, sql: &'static str) -> Result<Vec<T>> {
    query(sql).records(db).await
}

pub(super) async fn keyed<
    K: std::str::FromStr,
    V: DeserializeOwned,
    C: Default + Extend<(K, V)> + IntoIterator<Item = (K, V)>,
>(
    db: &mut Connection,
    sql: &'static str,
) -> Result<C> {
    let mut all = C::default();
    let keep = |(Parsed(key), Json(value)): (Parsed<K>, Json<V>)| {
        all.extend([(key, value)]);
        Ok(())
    };
    query(sql).each(db, keep).await?;
    Ok(all)
}
