//! Reads the protocol's JSON, naming the path of whatever is at fault.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use crate::domain::{Address, Amount, Field, FieldError, Fields, Hash, Timestamp, quote};

const MAX_OBJECT_BYTES: usize = 256 * 1024;

/// One of the protocol's objects, given as JSON or as the base64 of its header.
pub fn object(fields: &impl Fields, field: &'static str) -> Field<Value> {
    let Some(json) = fields.json(field)?.filter(|json| json != "\"\"") else { return Ok(None) };
    decode(&json).map(Some).map_err(|cause| FieldError::new(field, cause))
}

fn decode(json: &str) -> Result<Value, String> {
    if json.len() > MAX_OBJECT_BYTES {
        return Err(format!("is over the limit of {MAX_OBJECT_BYTES} bytes"));
    }
    let value = match serde_json::from_str(json).map_err(|error| format!("is not JSON: {error}"))? {
        Value::String(header) => {
            let digits = header.trim().trim_end_matches('=').replace('-', "+").replace('_', "/");
            let bytes = STANDARD_NO_PAD.decode(digits).map_err(|_| "is a malformed header: it is not base64")?;
            serde_json::from_slice(&bytes)
                .map_err(|error| format!("is a malformed header: it holds no JSON: {error}"))?
        }
        value => value,
    };
    if value.is_object() { Ok(value) } else { Err("must be an object, or the base64 of one".into()) }
}

/// A place in an object, which may hold nothing.
#[derive(Clone)]
pub struct Node<'v> {
    pub value: &'v Value,
    path: String,
}

impl<'v> Node<'v> {
    pub fn root(name: &str, value: Option<&'v Value>) -> Self {
        Self { value: value.unwrap_or(&Value::Null), path: name.to_owned() }
    }

    pub fn at(&self, key: &str) -> Self {
        Self { value: &self.value[key], path: format!("{}.{key}", self.path) }
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) })
    }

    /// The protocol writes an empty string where it has no value.
    pub fn is_given(&self) -> bool {
        !self.value.is_null() && self.value != ""
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_given() || !other.is_given() { self } else { other }
    }

    pub fn fault(&self, cause: impl Into<String>) -> FieldError {
        FieldError::new(&self.path, cause)
    }

    pub fn required<T>(&self, read: impl FnOnce(&Self) -> Field<T>) -> Result<T, FieldError> {
        read(self)?.ok_or_else(|| self.fault("is required"))
    }

    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Field<T> {
        let parsed = match self.value {
            _ if !self.is_given() => return Ok(None),
            Value::String(text) => parse(text),
            Value::Number(number) if number.is_u64() => parse(&number.to_string()),
            _ => Err("must be a string".into()),
        };
        parsed.map(Some).map_err(|cause| self.fault(cause))
    }

    pub fn flag(&self) -> Field<bool> {
        self.is_given().then(|| self.value.as_bool().ok_or_else(|| self.fault("must be true or false"))).transpose()
    }

    /// A counterparty's words. They are cut short rather than refused, lest they keep a payment off the books.
    pub fn words(&self, most_bytes: usize) -> Option<String> {
        let text = self.value.as_str().filter(|text| !text.is_empty())?;
        Some(text[..text.floor_char_boundary(most_bytes)].to_owned())
    }

    /// The signature covers the bytes, so a wrong checksum does not stop the payment.
    pub fn address(&self) -> Field<Address> {
        self.read(|text| text.to_ascii_lowercase().parse())
    }

    pub fn hash(&self) -> Field<Hash> {
        self.read(str::parse)
    }

    /// Permit2 writes its nonce in decimal.
    pub fn uint256(&self) -> Field<Hash> {
        self.read(|text| {
            let number = text.parse::<alloy_primitives::U256>();
            number.map(|number| Hash(number.to_be_bytes())).map_err(|_| format!("{} is not a uint256", quote(text)))
        })
    }

    pub fn units(&self) -> Field<Amount> {
        self.read(|text| {
            (text.parse().ok().and_then(Amount::from_units))
                .ok_or_else(|| format!("{} is not a whole number of atomic units, up to 10^24", quote(text)))
        })
    }

    /// Seconds since 1970. Zero, and a time beyond the calendar, mean no bound.
    pub fn time(&self) -> Field<Timestamp> {
        let time = self.read(|text| match text.bytes().all(|byte| byte.is_ascii_digit()) {
            true => Ok(text.parse().ok().filter(|&seconds| seconds > 0).and_then(Timestamp::from_seconds)),
            false => Err(format!("{} is not a whole number of seconds", quote(text))),
        });
        time.map(Option::flatten)
    }
}
