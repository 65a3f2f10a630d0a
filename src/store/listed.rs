//! The values that lists, searches and scans give.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{AlertView, Classification, Transfer, Wallet, WriteOff};

use super::format::books::{self, Booked};
use super::format::{events, transfers};
use super::import_log::LoggedImport;
use super::sql::{Connection, Json, Query};
use super::{Event, Ruling};

pub trait Listed: Sized + Send {
    /// `rows` selects whole rows of this value's table. Each value comes with its `seq`, in any order.
    fn load(db: &mut Connection, rows: Query) -> impl Future<Output = Result<Vec<(i64, Self)>>> + Send;
}

/// An order or a refund, with its book.
impl<R: Booked<Book = B>, B: Send> Listed for (R, B) {
    async fn load(db: &mut Connection, rows: Query) -> Result<Vec<(i64, Self)>> {
        let found = books::load::<R>(db, rows).await?.into_iter();
        found.map(|(seq, stored)| Ok((i64::try_from(seq)?, books::pair(stored)?))).collect()
    }
}

impl Listed for Transfer {
    async fn load(db: &mut Connection, rows: Query) -> Result<Vec<(i64, Self)>> {
        transfers::load(db, rows).await
    }
}

impl Listed for Event {
    async fn load(db: &mut Connection, rows: Query) -> Result<Vec<(i64, Self)>> {
        Ok(events::load(db, rows).await?.into_iter().map(|event| (event.id, event)).collect())
    }
}

async fn from_json<T: DeserializeOwned>(db: &mut Connection, rows: Query) -> Result<Vec<(i64, T)>> {
    let found = rows.between("SELECT seq, record FROM (", ") AS found").fetch_all(db).await?;
    Ok(found.into_iter().map(|(seq, Json(record))| (seq, record)).collect())
}

macro_rules! listed_as_json {
    ($($type:ty),*) => {$(
        impl Listed for $type {
            async fn load(db: &mut Connection, rows: Query) -> Result<Vec<(i64, Self)>> {
                from_json(db, rows).await
            }
        }
    )*};
}

listed_as_json!(AlertView, Classification, LoggedImport, Ruling, Wallet, WriteOff);
