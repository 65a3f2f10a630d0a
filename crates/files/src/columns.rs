//! Which column, or JSON key, holds which field.

use settlewatch_core::domain::{FieldError, Record, quote};

const MAX_NAME_BYTES: usize = 100;
const MAX_NAMES_IN_NOTE: usize = 10;
const IGNORED_PREFIX: &str = "x_";
pub(super) const HOW_TO_IGNORE: &str = "put x_ before the column's name to have it ignored";

/// Names that mean a field but are not read as it, since in some files they mean something else.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("asset", &["currency", "token", "symbol", "tokensymbol", "tokenaddress", "contract", "contractaddress"]),
    ("asset", &["coin", "coinsymbol", "ticker", "crypto", "cryptocurrency", "stablecoin", "ccy", "currencycode"]),
    ("asset", &["tokenname", "tokencontract", "assetsymbol", "assetname", "assetcode", "denomination"]),
    ("tx_hash", &["tx", "txid", "txnhash", "hash", "transaction", "transactionhash"]),
    ("expires_at", &["expiry", "expirydate", "expiration", "expirationdate", "validuntil"]),
    ("block_number", &["block", "blockno"]),
    ("refund_to", &["refundaddress", "refundwallet"]),
    ("payer", &["from", "fromaddress"]),
    ("destination", &["to", "toaddress", "recipient", "refundto"]),
    ("cancelled", &["iscancelled", "iscanceled", "cancelledat", "canceledat", "void", "voided", "isvoid", "voidedat"]),
    ("status", &["active", "isactive", "rotated", "isrotated", "rotatedat", "retired", "isretired", "retiredat"]),
    ("successor", &["replacedby", "replacement", "rotatedto", "newaddress", "newwallet"]),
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
    /// Whether a column that is no field says how its row stands. A file may have several.
    pub is_status: fn(&str) -> bool,
}

impl Layout {
    pub const fn of<R: Record>() -> Self {
        Self { origin: Origin::Own, fields: R::FIELDS, renamed: &[], required: R::REQUIRED, is_status: |_| false }
    }

    /// In a person's file, another name stands in only for a field that has no column of its own.
    fn field_named(&self, name: &str, names: &[&str]) -> Option<&'static str> {
        let is_taken = |field| self.origin == Origin::Own && names.iter().any(|other| same_name(field, other));
        let renamed = || self.renamed.iter().find(|(known, field)| same_name(known, name) && !is_taken(field));
        self.fields.iter().copied().find(|field| same_name(field, name)).or_else(|| Some(renamed()?.1))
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
    pub names: Vec<String>,
    positions: Vec<(&'static str, usize)>,
    pub statuses: Vec<(String, usize)>,
    /// A person's columns that nothing reads, unless marked to be ignored.
    pub unknowns: Vec<(String, usize)>,
}

impl Columns {
    pub fn fit(names: &[&str], layouts: impl Iterator<Item = &'static Layout>) -> Option<Self> {
        let fits = layouts.map(|layout| {
            let fields = names.iter().enumerate().filter_map(|(at, name)| Some((layout.field_named(name, names)?, at)));
            Self { layout, names: Vec::new(), positions: fields.collect(), statuses: Vec::new(), unknowns: Vec::new() }
        });
        let mut best =
            fits.min_by_key(|columns| (!columns.is_complete(), std::cmp::Reverse(columns.required_found())))?;
        best.names = names.iter().map(|name| name.to_string()).collect();
        for (at, name) in names.iter().enumerate() {
            if best.is_read(at) || name.starts_with(IGNORED_PREFIX) {
                continue;
            }
            if name.len() <= MAX_NAME_BYTES && (best.layout.is_status)(name) {
                // Errors show it unquoted, as a field's name.
                best.statuses.push((name.replace(|mark: char| !mark.is_ascii_graphic(), " "), at));
            } else if best.layout.origin == Origin::Own {
                best.unknowns.push((name.to_string(), at));
            }
        }
        Some(best)
    }

    pub fn position(&self, field: &str) -> Option<usize> {
        self.positions.iter().find(|(known, _)| *known == field).map(|(_, at)| *at)
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.positions.iter().map(|(field, _)| *field)
    }

    pub fn field_at(&self, position: usize) -> Option<&'static str> {
        let status = || self.statuses.iter().any(|(_, at)| *at == position).then_some("status");
        self.positions.iter().find(|(_, at)| *at == position).map(|(field, _)| *field).or_else(status)
    }

    pub fn is_read(&self, position: usize) -> bool {
        self.field_at(position).is_some()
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

/// A name as `same_name` compares it.
pub(super) fn plain_name(name: &str) -> String {
    letters(name).collect()
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|mark| mark.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase())
}

/// Stricter than `domain::nearest`, which would take `remarks` for `reason` and refuse an ordinary file.
fn resembles(name: &str, field: &str) -> bool {
    // A shop's `Fee` is more often what its processor kept than a part of the price.
    if name.len() > MAX_NAME_BYTES || name.starts_with(IGNORED_PREFIX) || matches!(field, "tax" | "fees") {
        return false;
    }
    let [name, known, stem] = [name, field, field.trim_end_matches("_at")].map(plain_name);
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
            ("Coin", "asset"),
            ("Replaced by", "successor"),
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
