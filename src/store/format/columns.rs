//! How each of the domain's values is held in a column.

use anyhow::{Context, Result};
use serde_json::value::RawValue;
use settlewatch_core::domain::{
    Address, Amount, Asset, Channel, Hash, History, Leg, OrderStatus, Origin, Outcome, RefundStatus, Rule, Scheme,
    Side, Timestamp, TransferId,
};

use super::patch::Patch;
use crate::store::sql::{Column, Row, Value};

/// For each type: the kind of value that holds it, how a row gives that, and the way there and back.
macro_rules! columns {
    ($($($type:ty),+ => $kind:ident, $getter:ident, $write:expr, $read:expr;)*) => {$($(
        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$kind(value.map($write))
            }
        }

        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl Column for $type {
            fn nullable(row: &Row, index: usize) -> Result<Option<Self>> {
                let value = row.$getter(index)?.map($read);
                value.map(|value: Option<Self>| value.context("the database holds a damaged row")).transpose()
            }
        }
    )+)*};
}

columns! {
    Address, Hash, TransferId => Bytes, bytes, |value| value.0.to_vec(), |bytes| bytes.try_into().ok().map(Self);
    Amount => Bytes, bytes, amount_bytes, amount_from;
    Timestamp => Integer, integer, Timestamp::millis, Timestamp::from_millis;
    bool => Integer, integer, i64::from, |number| Some(number != 0);
    Patch => Text, text, |json| Box::<str>::from(json).into(), |json| RawValue::from_string(json.to_owned()).ok();
    Asset, Channel, History, Leg, OrderStatus, Origin, Outcome, RefundStatus, Rule, Scheme, Side =>
        Text, text, |value| value.name().to_owned(), |name| name.parse().ok();
}

/// The length comes first, so that a larger amount has larger bytes.
fn amount_bytes(amount: Amount) -> Vec<u8> {
    let all = amount.units().to_be_bytes();
    let digits = &all[amount.units().leading_zeros() as usize / 8..];
    [&[digits.len() as u8], digits].concat()
}

fn amount_from(bytes: &[u8]) -> Option<Amount> {
    let (&length, digits) = bytes.split_first()?;
    let units = digits.iter().fold(0, |units, &digit| units << 8 | u128::from(digit));
    (length <= 16 && usize::from(length) == digits.len()).then_some(Amount::from_total(units))
}

/// The value that a column has when the API shows this text. It is null, and so finds nothing, if no value does.
pub fn spelled(table: &str, column: &str, text: &str) -> Value {
    match (table, column) {
        (_, "payer" | "payee" | "from_address" | "to_address") => text.parse::<Address>().ok().into(),
        (_, "tx_hash") => text.parse::<Hash>().ok().into(),
        (_, "amount") => text.parse::<Amount>().ok().into(),
        ("transfers", "id") => text.parse::<TransferId>().ok().filter(|id| id.to_string() == text).into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_come_back_whole_and_sort_by_their_bytes() {
        let amounts = [0, 1, 255, 256, 10_000, 65_536, u128::from(u64::MAX) + 1, u128::MAX].map(Amount::from_total);
        let stored = amounts.map(amount_bytes);
        assert!(stored.is_sorted());
        assert_eq!(stored.map(|bytes| amount_from(&bytes)), amounts.map(Some));
        assert_eq!([&[][..], &[2, 1], &[17; 18]].map(amount_from), [None; 3]);
    }
}
