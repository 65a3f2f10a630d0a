//! How orders, refunds, transfers, matches and events are laid out in rows.
//!
//! A row's typed columns describe the usual value. Whatever else the value has is kept beside them as a
//! [patch](patch), so a new or rare field needs no column, and nothing is lost for want of one.

/// Declares a table's row. The fields are its columns in the migration's order, and the first is the key that it is
/// written and deleted by.
macro_rules! row {
    ($(#[$meta:meta])* $name:ident { $key:ident: $key_type:ty, $($field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name {
            pub $key: $key_type,
            $(pub $field: $type,)*
        }

        impl $crate::store::format::TypedRow for $name {
            const COLUMNS: &[&str] = &[stringify!($key), $(stringify!($field)),*];
            const AFTER_KEY: &str = concat!($(", ", stringify!($field)),*).split_at(2).1;

            fn read(row: &$crate::store::sql::Row, first: usize) -> anyhow::Result<Self> {
                let mut index = first;
                Ok(Self { $key: row.get(index)?, $($field: { index += 1; row.get(index)? },)* })
            }

            fn values(self) -> Vec<$crate::store::sql::Value> {
                vec![self.$key.into(), $(self.$field.into()),*]
            }
        }
    };
}

pub mod allocations;
pub mod books;
mod columns;
pub mod events;
pub mod orders;
pub mod patch;
pub mod refunds;
#[cfg(test)]
mod tests;
pub mod transfers;

use anyhow::Result;

use super::sql::{Row, Value};
pub use columns::spelled;

pub trait TypedRow: Sized {
    const COLUMNS: &[&str];
    /// The names of all columns but the first, as SQL lists them.
    const AFTER_KEY: &str;

    /// Reads the columns that start at `first`.
    fn read(row: &Row, first: usize) -> Result<Self>;

    fn values(self) -> Vec<Value>;

    /// The columns as a `SELECT` lists them, for the table that has this alias.
    fn columns_of(alias: &str) -> String {
        format!("{alias}.{}", Self::COLUMNS.join(&format!(", {alias}.")))
    }
}
