//! The dossiers that lead to closed books, and the alerts that rest with those.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{AlertView, Subject};

use super::facts::numbered;
use super::opening::DEALT_WITH;
use super::{integer, integers, jsons};
use crate::store::Writer;
use crate::store::common::alerts;
use crate::store::sql::{Json, query};

impl Writer {
    pub async fn dealt_with_alerts(&mut self, subjects: &[Subject]) -> Result<Vec<(Subject, i64, AlertView)>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let select = query(format!("SELECT subject, seq, record {DEALT_WITH} AND subject")).among(jsons(subjects)?);
        alerts(&mut *self.connection().await?, select).await
    }

    /// The first row of each that has any.
    pub async fn dossiers<T: DeserializeOwned>(&mut self, links: &[u64]) -> Result<Vec<(u64, T)>> {
        Ok(numbered(self.among("SELECT link, record FROM dossiers WHERE place = 0 AND link", integers(links)).await?))
    }

    pub async fn later_dossier_rows<T: DeserializeOwned>(&mut self, links: &[u64]) -> Result<Vec<T>> {
        let rows = self.among("SELECT record FROM dossiers WHERE place > 0 AND link", integers(links)).await?;
        Ok(rows.into_iter().map(|Json(row)| row).collect())
    }

    /// A page of all rows, each with its link and place.
    pub async fn dossier_rows<T: DeserializeOwned>(
        &mut self,
        (link, place): (i64, u64),
        most: usize,
    ) -> Result<Vec<(u64, u64, T)>> {
        let select =
            "SELECT link, place, record FROM dossiers WHERE (link, place) > ($1, $2) ORDER BY link, place LIMIT $3";
        let select = query(select).bind(link).bind(integer(place)).bind(i64::try_from(most)?);
        let rows: Vec<(i64, i64, Json<T>)> = select.fetch_all(&mut *self.connection().await?).await?;
        Ok(rows.into_iter().map(|(link, place, Json(row))| (link.unsigned_abs(), place.unsigned_abs(), row)).collect())
    }
}
