//! What a statement gives back.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row as _, ValueRef};

use crate::store::decode;

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<T: Column>(&self, index: usize) -> Result<T> {
        T::read(self, index)
    }

    pub fn text(&self, index: usize) -> Result<Option<&str>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(index)?,
            Self::Postgres(row) => row.try_get(index)?,
        })
    }

    pub fn bytes(&self, index: usize) -> Result<Option<&[u8]>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(index)?,
            Self::Postgres(row) => row.try_get(index)?,
        })
    }

    /// PostgreSQL's `SUM` is no integer: write `CAST(SUM(x) AS BIGINT)`.
    pub fn integer(&self, index: usize) -> Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(index)?,
            Self::Postgres(row) => {
                let raw = row.try_get_raw(index)?;
                match if raw.is_null() { None } else { raw.as_bytes().ok().map(<[u8]>::len) } {
                    None => None,
                    Some(2) => Some(row.try_get::<i16, _>(index)?.into()),
                    Some(4) => Some(row.try_get::<i32, _>(index)?.into()),
                    Some(_) => Some(row.try_get(index)?),
                }
            }
        })
    }
}

/// A column of JSON, parsed where it lies.
pub struct Json<T>(pub T);

/// A column of text, as what it spells.
pub struct Parsed<T>(pub T);

pub trait Column: Sized {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>>;

    fn read(row: &Row, index: usize) -> Result<Self> {
        Self::nullable(row, index)?.context("the database holds a row that lacks a value")
    }
}

impl Column for i64 {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        row.integer(index)
    }
}

impl Column for String {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        Ok(row.text(index)?.map(str::to_owned))
    }
}

impl Column for Vec<u8> {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        Ok(row.bytes(index)?.map(<[u8]>::to_vec))
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        row.text(index)?.map(|json| decode(json).map(Json)).transpose()
    }
}

impl<T: std::str::FromStr> Column for Parsed<T> {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        row.text(index)?
            .map(|text| text.parse().map(Parsed).ok().context("the database holds a damaged key"))
            .transpose()
    }
}

impl<T: Column> Column for Option<T> {
    fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
        T::nullable(row, index).map(Some)
    }
}

/// A row's first column, a tuple of its columns, or the row itself.
pub trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self>;
}

impl FromRow for Row {
    fn from_row(row: Row) -> Result<Self> {
        Ok(row)
    }
}

impl<T: Column> FromRow for T {
    fn from_row(row: Row) -> Result<Self> {
        row.get(0)
    }
}

macro_rules! tuples_from_row {
    ($(($($column:ident $index:tt),*))*) => {$(
        impl<$($column: Column),*> FromRow for ($($column,)*) {
            fn from_row(row: Row) -> Result<Self> {
                Ok(($(row.get::<$column>($index)?,)*))
            }
        }
    )*};
}

tuples_from_row! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
}
