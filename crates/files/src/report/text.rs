//! Makes users' text safe to show.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

/// Spells out the characters that would drive a terminal, or reorder or hide the text around them.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |mark: char| {
        mark.is_control()
            || matches!(mark, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
            || matches!(mark, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for mark in text.chars() {
        if is_unsafe(mark) { safe.extend(mark.escape_default()) } else { safe.push(mark) }
    }
    safe.into()
}

/// For a cell of a spreadsheet.
pub(super) fn defused(text: &str) -> String {
    printable(&crate::guarded(text)).into_owned()
}

/// Breaks at spaces only, so that an address or a hash can be copied whole.
pub fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= columns) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_out_control_and_bidi_characters() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}\u{9b}注"), "é\\u{1b}[2J\\n\\u{202e}\\u{9b}注");
    }

    #[test]
    fn defuses_formulas() {
        let texts = ["=1+1", " @x", "-2", "\t=1", "a;+1", "A-1; b"];
        assert_eq!(texts.map(defused), ["'=1+1", "' @x", "'-2", "'\\t=1", "a;'+1", "A-1; b"]);
    }

    #[test]
    fn wraps_by_width_on_screen() {
        assert_eq!(wrapped("注文 one two 0x1234567890", 8), ["注文 one", "two", "0x1234567890"]);
    }
}
