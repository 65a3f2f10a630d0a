//! Reading a record's fields, whether they come from a request or from a row of a file.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Amount, Timestamp};

const MAX_ID_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 2_000;
const MAX_METADATA_BYTES: usize = 16 * 1024;
const MAX_METADATA_DEPTH: usize = 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }
}

pub type Field<T> = Result<Option<T>, FieldError>;

/// One record's fields by name. An absent, null or empty field is `None`.
///
/// Amounts and times are strict unless the source knows better: files also take what people type.
pub trait Fields {
    fn text(&self, field: &'static str) -> Field<Cow<'_, str>>;

    fn metadata(&self) -> Field<Metadata>;

    /// The time at which the record came, for one that does not say when it happened.
    fn received_at(&self) -> Timestamp;

    /// A list or an object, as JSON text.
    fn json(&self, field: &'static str) -> Field<Cow<'_, str>> {
        self.text(field)
    }

    fn amount(&self, field: &'static str) -> Field<Amount> {
        self.parsed(field)
    }

    fn time(&self, field: &'static str) -> Field<Timestamp> {
        self.parsed(field)
    }

    fn flag(&self, field: &'static str) -> Field<bool> {
        self.read(field, |text| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(format!("{} is neither true nor false", quote(text))),
        })
    }

    fn read<T>(&self, field: &'static str, read: impl Fn(&str) -> Result<T, String>) -> Field<T> {
        let text = self.text(field)?;
        text.map(|text| read(&text).map_err(|cause| FieldError::new(field, cause))).transpose()
    }

    fn parsed<T: FromStr<Err = String>>(&self, field: &'static str) -> Field<T> {
        self.read(field, str::parse)
    }

    fn id(&self, field: &'static str) -> Field<String> {
        self.read(field, |text| match text.chars().any(char::is_control) {
            true => Err(format!("{} holds a control character", quote(text))),
            false => at_most(text, MAX_ID_BYTES),
        })
    }

    fn free_text(&self, field: &'static str) -> Field<String> {
        self.read(field, |text| at_most(text, MAX_TEXT_BYTES))
    }
}

pub fn required<T>(field: &'static str, read: impl FnOnce(&'static str) -> Field<T>) -> Result<T, FieldError> {
    read(field)?.ok_or_else(|| FieldError::new(field, "is required"))
}

fn at_most(text: &str, bytes: usize) -> Result<String, String> {
    match text.len() <= bytes {
        true => Ok(text.to_owned()),
        false => Err(format!("is over the limit of {bytes} bytes")),
    }
}

/// Outside text for an error message: escaped, and cut short.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The known name that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.get(..64).unwrap_or(typed).to_lowercase();
    (known.into_iter().map(|name| (strsim::jaro_winkler(&typed, name), name)))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The caller's own JSON, kept as written so that no number in it is rounded.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(value_type = Value)]
pub struct Metadata(Box<RawValue>);

impl Metadata {
    pub fn from_json(json: &str) -> Result<Self, String> {
        // JSON allows these only between tokens. Without them a record fits on one line.
        let json = at_most(json, MAX_METADATA_BYTES)?.replace(['\n', '\r', '\t'], "");
        let value = serde_json::from_str(&json).map_err(|error| format!("is not JSON: {error}"))?;
        if depth(&value) > MAX_METADATA_DEPTH {
            return Err(format!("is nested deeper than the limit of {MAX_METADATA_DEPTH}"));
        }
        RawValue::from_string(json).map(Self).map_err(|error| format!("is not JSON: {error}"))
    }
}

fn depth(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        serde_json::Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        let value = |raw: &Self| serde_json::from_str::<serde_json::Value>(raw.0.get()).ok();
        value(self) == value(other)
    }
}

pub(super) struct TextVisitor<T>(&'static str, PhantomData<T>);

impl<T> TextVisitor<T> {
    pub(super) fn new(description: &'static str) -> Self {
        Self(description, PhantomData)
    }
}

impl<T: FromStr<Err = String>> serde::de::Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}
