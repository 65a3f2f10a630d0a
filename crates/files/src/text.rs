//! From bytes to text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const MAX_FILE_BYTES: u64 = 1 << 30;

const SAVE_AS_CSV: &str = "not text; save it as CSV";
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a workbook (xlsx, ods) or a zip archive"),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook (xls)"),
    (b"\x1F\x8B", "a gzip archive"),
    (b"%PDF-", "a PDF"),
];

/// The whole of a file or a pipe.
pub fn load(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let too_large = || format!("is over the limit of {} GiB; split it", MAX_FILE_BYTES >> 30);
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    if size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Decodes a file of records, and turns any bare carriage returns into line feeds.
pub(super) fn decode_records(bytes: Vec<u8>) -> Result<String, String> {
    let text = decode(bytes)?;
    if text.trim().is_empty() {
        return Err("is empty, as a failed export is; for no records, give a header row or []".into());
    }
    let has_bare_return = text.match_indices('\r').any(|(at, _)| text.as_bytes().get(at + 1) != Some(&b'\n'));
    Ok(if has_bare_return { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Decodes UTF-8, UTF-16 or, failing those, Windows-1252, and drops a byte order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    decode(bytes.to_vec())
}

/// Takes the bytes, so that a large UTF-8 file is not held twice.
fn decode(mut bytes: Vec<u8>) -> Result<String, String> {
    if let Some((_, what)) = SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)) {
        return Err(format!("is {what}, {SAVE_AS_CSV}"));
    }
    let (encoding, mark_bytes) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark_bytes);
    let text = if encoding == UTF_8 {
        String::from_utf8(bytes)
            .unwrap_or_else(|error| WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned())
    } else {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        text.ok_or("is damaged UTF-16, or was cut short")?.into_owned()
    };
    match text.bytes().take(1024).take_while(|&byte| byte != b'\n').any(|byte| byte == 0) {
        true => Err(format!("is binary, {SAVE_AS_CSV}")),
        false => Ok(text),
    }
}

/// Finds line numbers, in time that grows with the distance from the last one asked for.
pub(super) struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    pub fn at(&mut self, offset: usize) -> usize {
        // Sums of bytes, in chunks too short to overflow one, compile to vector instructions.
        let in_chunk = |chunk: &[u8]| usize::from(chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>());
        let breaks = |from, to| self.text[from..to].chunks(128).map(in_chunk).sum::<usize>();
        let offset = offset.min(self.text.len());
        self.line = match offset >= self.offset {
            true => self.line + breaks(self.offset, offset),
            false => self.line - breaks(offset, self.offset),
        };
        self.offset = offset;
        self.line
    }

    /// The line on which `part`, a slice of the text, starts.
    pub fn of(&mut self, part: &str) -> usize {
        self.at(part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_windows_writes() {
        for bytes in [
            &b"caf\xC3\xA9"[..],
            b"\xEF\xBB\xBFcaf\xC3\xA9",
            b"caf\xE9",
            b"\xFF\xFEc\0a\0f\0\xE9\0",
            b"\xFE\xFF\0c\0a\0f\0\xE9",
            b"c\0a\0f\0\xE9\0",
        ] {
            assert_eq!(decode_text(bytes).as_deref(), Ok("café"));
        }
    }

    #[test]
    fn refuses_what_is_not_text() {
        assert!(decode_text(b"PK\x03\x04\x14\0").unwrap_err().contains("xlsx"));
        assert!(decode_text(b"SQLite format 3\0").unwrap_err().contains("binary"));
        assert!(decode_text(b"\xFF\xFEc\0a").unwrap_err().contains("cut short"));
    }

    #[test]
    fn counts_lines_in_both_directions() {
        let mut lines = Lines::new("a\nb\r\nc\n");
        assert_eq!([5, 2, 0, 99].map(|offset| lines.at(offset)), [3, 2, 1, 4]);
    }
}
