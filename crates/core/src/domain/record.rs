//! What all records that users send have in common.

use super::{Amount, FieldError, Fields, Network, required};

/// A kind of record that can be read from a request or a file.
pub trait Record: Sized {
    const FIELDS: &[&str];
    const REQUIRED: &[&str];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError>;
}

pub fn positive_amount(fields: &impl Fields) -> Result<Amount, FieldError> {
    let amount = required("amount", |name| fields.amount(name))?;
    if amount.is_zero() { Err(FieldError::new("amount", "must be more than zero")) } else { Ok(amount) }
}

pub fn optional_positive_amount(fields: &impl Fields) -> Result<Option<Amount>, FieldError> {
    fields.text("amount")?.map(|_| positive_amount(fields)).transpose()
}
