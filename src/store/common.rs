//! Reads that several parts of the store share.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{AlertView, Subject};

use super::sql::{Json, Parsed, Query, query};
use super::{Connection, Position, settings};

pub(super) async fn position(connection: &mut Connection) -> Result<Option<Position>> {
    settings::get(connection, "position").await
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
