//! The fields in which one value differs from another, as a JSON object. A null stands for an absent field.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::store::decode;
use crate::store::rows::{Changes, FieldChange};

pub type Patch = Box<RawValue>;

/// Values stay as they were written, so that no number in a caller's metadata is rounded.
type Fields<'j> = BTreeMap<&'j str, &'j RawValue>;

pub fn between<T: Serialize>(base: &T, value: &T) -> Patch {
    let differing = || {
        let (base, value) = (serde_json::to_string(base)?, serde_json::to_string(value)?);
        let mut fields: Fields<'_> = serde_json::from_str(&value)?;
        for (name, old) in serde_json::from_str::<Fields<'_>>(&base)? {
            if fields.entry(name).or_insert(RawValue::NULL).get() == old.get() {
                fields.remove(name);
            }
        }
        to_raw_value(&fields)
    };
    differing().expect("stored types are objects with plain keys")
}

/// The old and the new value of each field that differs.
pub fn changes<T: Serialize>(old: &T, new: &T) -> Changes {
    let fields = |patch: Patch| {
        serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(patch.get()).expect("a patch is an object")
    };
    let pairs = fields(between(new, old)).into_iter().zip(fields(between(old, new)).into_values());
    pairs.map(|((name, old), new)| (name, FieldChange { old, new })).collect()
}

/// `None` if the value is the usual one, which is found without writing any JSON.
pub fn beyond<T: Serialize + PartialEq>(usual: &T, value: &T) -> Option<Patch> {
    (usual != value).then(|| between(usual, value))
}

pub fn apply<T: Serialize + DeserializeOwned>(base: T, patch: Option<&RawValue>) -> Result<T> {
    let Some(patch) = patch else { return Ok(base) };
    let base = serde_json::to_string(&base)?;
    let mut fields: Fields<'_> = serde_json::from_str(&base)?;
    fields.extend(serde_json::from_str::<Fields<'_>>(patch.get()).context("the database holds a damaged row")?);
    fields.retain(|_, value| value.get() != "null");
    decode(&serde_json::to_string(&fields)?)
}
