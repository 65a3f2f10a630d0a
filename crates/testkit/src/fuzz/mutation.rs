//! Damages a sample, mostly a word at a time, so that many inputs get past the syntax.

use std::ops::Range;

use fastrand::Rng;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", "0", "1", "-1", "00", "13", "31", "60", "9999", "0.0000001", "1e9", "1E-400", "1e4000000000", "NaN", "0x",
    "4294967296", "253370764799", "253402300800", "9223372036854775807", "-9223372036854775808",
    "18446744073709551615", "999999999999999999", "340282366920938463463374607431768211455",
    "0x0000000000000000000000000000000000000000", "0xffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
    "null", "true", "[]", "{}", "[[{\"a\":[]}]]", "\\u0000", "\\ud800", "é", "İ", "٣", "😀", "\u{a0}", "\u{feff}", "−",
];
const MARKS: &[u8] = b"\"',;:.-+/\\ \t\r\n\0()[]{}<>=$%TZe\xff";

pub fn of(samples: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut input = samples[rng.usize(..samples.len())].to_vec();
    for _ in 0..rng.choice([1, 1, 1, 2, 3, 8]).unwrap() {
        let (at, other) = (rng.usize(..=input.len()), samples[rng.usize(..samples.len())]);
        let up_to = |length: usize| at..input.len().min(at + length);
        let (place, new): (_, Vec<u8>) = match rng.u8(..12) {
            0..4 => (word_at(&input, at), rng.choice(WORDS).unwrap().as_bytes().into()),
            4 => (word_at(&input, at), other[word_at(other, rng.usize(..other.len()))].into()),
            5 => (at..at, rng.choice(WORDS).unwrap().as_bytes().into()),
            6 => (up_to(rng.usize(..2)), vec![*rng.choice(MARKS).unwrap()]),
            7 => (up_to(1), vec![rng.digit(10) as u8]),
            8 => (up_to(1), vec![rng.u8(..)]),
            9 => (up_to(rng.choice([1, 8, 64, 1 << 20]).unwrap()), Vec::new()),
            10 => (at..at, input[up_to(rng.usize(..8))].repeat(rng.choice([1, 2, 40, 300]).unwrap())),
            _ => (at..at, other.iter().skip(rng.usize(..other.len())).take(rng.usize(..200)).copied().collect()),
        };
        input.splice(place, new);
    }
    input
}

fn word_at(bytes: &[u8], at: usize) -> Range<usize> {
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
    at - bytes[..at].iter().rev().take_while(in_word).count()..at + bytes[at..].iter().take_while(in_word).count()
}
