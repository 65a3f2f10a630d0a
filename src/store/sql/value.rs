//! What a statement is given.

use std::borrow::Cow;

use anyhow::{Result, anyhow};
use sqlx::Arguments;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;

/// A null has a type, since PostgreSQL fixes a statement's types when it first sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    /// An array to PostgreSQL, and JSON to SQLite.
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    ByteStrings(Vec<Option<Vec<u8>>>),
}

impl Value {
    pub fn byte_strings(items: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self::ByteStrings(items.into_iter().map(|bytes| Some(bytes.into())).collect())
    }

    pub fn is_empty_list(&self) -> bool {
        match self {
            Self::Integers(list) => list.is_empty(),
            Self::Texts(list) => list.is_empty(),
            Self::ByteStrings(list) => list.is_empty(),
            Self::Integer(_) | Self::Text(_) | Self::Bytes(_) => false,
        }
    }
}

macro_rules! value_from {
    ($($type:ty => |$given:ident| $value:expr,)*) => {$(
        impl From<$type> for Value {
            fn from($given: $type) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    i64 => |number| Self::Integer(Some(number)),
    Option<i64> => |number| Self::Integer(number),
    String => |text| Self::Text(Some(text)),
    &str => |text| Self::Text(Some(text.to_owned())),
    &String => |text| Self::Text(Some(text.clone())),
    Option<String> => |text| Self::Text(text),
    Option<&str> => |text| Self::Text(text.map(str::to_owned)),
    &Option<String> => |text| Self::Text(text.clone()),
    Vec<u8> => |bytes| Self::Bytes(Some(bytes)),
    &[u8] => |bytes| Self::Bytes(Some(bytes.to_vec())),
    Option<&[u8]> => |bytes| Self::Bytes(bytes.map(<[u8]>::to_vec)),
    Vec<Vec<u8>> => |list| Self::byte_strings(list),
    Vec<i64> => |numbers| Self::Integers(numbers.into_iter().map(Some).collect()),
    &[i64] => |numbers| Self::Integers(numbers.iter().copied().map(Some).collect()),
    Vec<String> => |texts| Self::Texts(texts.into_iter().map(Some).collect()),
    &[String] => |texts| Self::Texts(texts.iter().cloned().map(Some).collect()),
}

pub(super) fn for_sqlite(values: Vec<Value>) -> Result<SqliteArguments> {
    let mut arguments = SqliteArguments::default();
    arguments.reserve(values.len(), 0);
    for value in values {
        let added = match value {
            Value::Integer(number) => arguments.add(number),
            Value::Text(text) => arguments.add(text),
            Value::Integers(numbers) => arguments.add(serde_json::to_string(&numbers)?),
            Value::Texts(texts) => arguments.add(serde_json::to_string(&texts)?),
            Value::Bytes(bytes) => arguments.add(bytes),
            Value::ByteStrings(list) => {
                let digits = Vec::from_iter(list.iter().map(|bytes| bytes.as_ref().map(alloy_primitives::hex::encode)));
                arguments.add(serde_json::to_string(&digits)?)
            }
        };
        added.map_err(|error| anyhow!(error))?;
    }
    Ok(arguments)
}

pub(super) fn for_postgres(values: Vec<Value>) -> Result<PgArguments> {
    let mut arguments = PgArguments::default();
    for value in values {
        let added = match value {
            Value::Integer(number) => arguments.add(number),
            Value::Text(text) => arguments.add(text.as_deref().map(without_nul)),
            Value::Bytes(bytes) => arguments.add(bytes),
            Value::ByteStrings(list) => arguments.add(list),
            Value::Integers(numbers) => arguments.add(numbers),
            Value::Texts(texts) => {
                arguments.add(texts.iter().map(|text| text.as_deref().map(without_nul)).collect::<Vec<_>>())
            }
        };
        added.map_err(|error| anyhow!(error))?;
    }
    Ok(arguments)
}

/// PostgreSQL refuses NUL in text. Records hold it escaped, as JSON, so this touches only the columns that are
/// searched. No id may hold a control character, so the stand-in finds no record that NUL would not.
fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1}").into() } else { text.into() }
}
