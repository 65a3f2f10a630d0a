//! What the tests of the readers share.

use settlewatch_core::domain::{BASE, Refund};
use tempfile::NamedTempFile;

use super::Reader;

pub const ANN: &str = "0xa11ce00000000000000000000000000000000001";
pub const SHOP: &str = "0x5409000000000000000000000000000000000002";

pub fn reader() -> Reader {
    Reader::new(&BASE, None, None, None)
}

pub fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    file
}

/// Refunds of an order `o1` in USDC, and the notes.
pub fn refunds(text: &str) -> Result<(Vec<Refund>, String), String> {
    refunds_by(reader(), text)
}

pub fn refunds_by(mut reader: Reader, text: &str) -> Result<(Vec<Refund>, String), String> {
    let orders = reader.orders(file(&format!("id,payee,amount,created_at\no1,{SHOP},5,1794312000\n")).path()).unwrap();
    let refunds = reader.refunds(file(text).path(), &orders).map_err(|error| error.to_string())?;
    Ok((refunds, reader.into_notes().join("\n")))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
