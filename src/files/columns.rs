//! Which column, or JSON key, holds which field.

use crate::domain::{FieldError, Record, quote};

const MAX_NAME_BYTES: usize = 100;
const MAX_NAMES_IN_NOTE: usize = 10;

/// Names that mean a field but are not read as it, since in some files they mean something else.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("asset", &["currency", "token", "symbol", "tokensymbol", "tokenaddress", "contract", "contractaddress"]),
    ("tx_hash", &["tx", "txid", "txnhash", "hash", "transaction", "transactionhash"]),
    ("expires_at", &["expiry", "expirydate", "expiration", "expirationdate", "validuntil"]),
    ("block_number", &["block", "blockno"]),
    ("refund_to", &["refundaddress", "refundwallet"]),
    ("payer", &["from", "fromaddress"]),
    ("destination", &["to", "toaddress", "recipient", "refundto"]),
    ("cancelled", &["iscancelled", "iscanceled", "cancelledat", "canceledat"]),
];

/// Endings that leave a name's meaning as it is: `due_date`, `Payer address`.
const ENDINGS: &[&str] = &["", "on", "date", "time", "utc", "atutc", "addr", "address", "wallet"];

/// Who wrote a row, and so how to read it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// A person or their program, with settlewatch's own field names.
    Own,
    /// An explorer, with amounts in whole tokens.
    ExplorerTokens,
    /// An explorer, with amounts in the token's smallest unit.
    ExplorerUnits,
    Log,
    Receipt,
}

/// One set of columns that a file may have.
pub(super) struct Layout {
    pub origin: Origin,
    /// Fields whose columns bear their own names.
    pub fields: &'static [&'static str],
    /// Other column names, each with the field that it holds.
    pub renamed: &'static [(&'static str, &'static str)],
    pub required: &'static [&'static str],
}

impl Layout {
    pub const fn of<R: Record>() -> Self {
        Self { origin: Origin::Own, fields: R::FIELDS, renamed: &[], required: R::REQUIRED }
    }

    fn field_named(&self, name: &str) -> Option<&'static str> {
        let mut names = self.fields.iter().map(|field| (*field, *field)).chain(self.renamed.iter().copied());
        names.find(|(known, _)| same_name(known, name)).map(|(_, field)| field)
    }

    fn column_name<'a>(&self, field: &'a str) -> &'a str {
        let renamed = self.renamed.iter().find(|(_, held)| *held == field && !self.fields.contains(held));
        renamed.map_or(field, |(name, _)| name)
    }

    /// The error, under the name that the field has in the file.
    pub fn blame(&self, error: FieldError) -> FieldError {
        FieldError::new(self.column_name(&error.field), error.cause)
    }
}

/// What a file is expected to hold.
pub(super) struct Contents {
    /// Also the JSON key under which a list of them may stand.
    pub plural: &'static str,
    /// Settlewatch's own comes first.
    pub layouts: &'static [Layout],
}

/// A header row, or an object's keys, laid over the layout that fits them best.
pub(super) struct Columns {
    pub layout: &'static Layout,
    positions: Vec<(&'static str, usize)>,
}

impl Columns {
    pub fn fit(names: &[&str], layouts: impl Iterator<Item = &'static Layout>) -> Option<Self> {
        let fits = layouts.map(|layout| {
            let fields = names.iter().enumerate().filter_map(|(at, name)| Some((layout.field_named(name)?, at)));
            Self { layout, positions: fields.collect() }
        });
        fits.min_by_key(|columns| (!columns.is_complete(), std::cmp::Reverse(columns.required_found())))
    }

    pub fn position(&self, field: &str) -> Option<usize> {
        self.positions.iter().find(|(known, _)| *known == field).map(|(_, at)| *at)
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.positions.iter().map(|(field, _)| *field)
    }

    pub fn is_read(&self, position: usize) -> bool {
        self.positions.iter().any(|(_, at)| *at == position)
    }

    pub fn required_found(&self) -> usize {
        self.layout.required.iter().filter(|field| self.position(field).is_some()).count()
    }

    pub fn is_complete(&self) -> bool {
        self.required_found() == self.layout.required.len()
    }

    /// Refuses names under which a value would be lost or mistaken, and remembers the harmless unknown ones.
    pub fn check(&self, names: &[&str], unread: &mut Unread) -> Result<(), FieldError> {
        if let Some((field, at)) = self.positions.iter().find(|(field, at)| self.position(field) != Some(*at)) {
            return Err(FieldError::new(*field, format!("is given twice, the second time as {}", quote(names[*at]))));
        }
        let unknown = names.iter().enumerate().filter(|(at, _)| !self.is_read(*at)).map(|(_, name)| *name);
        // Nodes and explorers name their columns themselves, and add new ones freely.
        for name in unknown.filter(|_| self.layout.origin == Origin::Own) {
            let mut absent = self.layout.fields.iter().filter(|field| self.position(field).is_none());
            if let Some(field) = absent.find(|field| resembles(name, field)) {
                let cause = format!(
                    "is missing, but {} looks like it; rename that to {field}, or put x_ before it to have it ignored",
                    quote(name)
                );
                return Err(FieldError::new(*field, cause));
            }
            unread.add(name);
        }
        match self.layout.required.iter().find(|field| self.position(field).is_none()) {
            Some(field) => {
                let needed: Vec<_> = self.layout.required.iter().map(|field| self.layout.column_name(field)).collect();
                let cause = format!("is missing; these are required: {}", needed.join(", "));
                Err(FieldError::new(self.layout.column_name(field), cause))
            }
            None => Ok(()),
        }
    }
}

/// The names in a file that nothing reads.
#[derive(Default)]
pub(super) struct Unread(Vec<String>);

impl Unread {
    fn add(&mut self, name: &str) {
        let name = if name.is_empty() { "one with no name".to_owned() } else { quote(name) };
        if self.0.len() <= MAX_NAMES_IN_NOTE && !self.0.contains(&name) {
            self.0.push(name);
        }
    }

    pub fn into_note(mut self, what: &str) -> Option<String> {
        if let Some(last) = self.0.get_mut(MAX_NAMES_IN_NOTE) {
            *last = "and more".into();
        }
        (!self.0.is_empty()).then(|| format!("ignored unknown {what}: {}", self.0.join(", ")))
    }
}

/// Letter case, spaces and punctuation do not count: `Created At` is `created_at`.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.len().max(b.len()) <= MAX_NAME_BYTES && letters(a).eq(letters(b))
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|mark| mark.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase())
}

/// Stricter than `domain::nearest`, which would take `remarks` for `reason` and refuse an ordinary file.
fn resembles(name: &str, field: &str) -> bool {
    if name.len() > MAX_NAME_BYTES || name.starts_with("x_") {
        return false;
    }
    let [name, known, stem] = [name, field, field.trim_end_matches("_at")].map(|n| letters(n).collect::<String>());
    let slips = if known.len() >= 9 { 2 } else { 1 };
    strsim::osa_distance(&name, &known) <= slips
        || name.strip_prefix(&stem).is_some_and(|ending| ENDINGS.contains(&ending))
        || SYNONYMS.iter().any(|(meant, synonyms)| *meant == field && synonyms.contains(&&*name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_resembles_its_field_and_another_word_does_not() {
        for (name, field) in [
            ("payor", "payer"),
            ("Payer Address", "payer"),
            ("expires", "expires_at"),
            ("Due date", "due_at"),
            ("canceled", "cancelled"),
            ("Currency", "asset"),
            ("destinaton", "destination"),
        ] {
            assert!(resembles(name, field), "{name}");
        }
        for (name, field) in [
            ("Remarks", "reason"),
            ("notes", "nonce"),
            ("paid", "payer"),
            ("refunded", "refund_to"),
            ("x_tx_hash", "tx_hash"),
        ] {
            assert!(!resembles(name, field), "{name}");
        }
    }
}
