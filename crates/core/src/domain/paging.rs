//! Pages of a sorted list.

use std::str::FromStr;

use super::quote;

/// Where a page of a sorted list ended: the value that it is sorted by, and what breaks ties.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor<R, T>(pub R, pub T);

impl<R: FromStr, T: FromStr> FromStr for Cursor<R, T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.split_once('-').and_then(|(rank, tie)| Some(Self(rank.parse().ok()?, tie.parse().ok()?))))
            .ok_or_else(|| format!("{} did not come from this list", quote(text)))
    }
}

impl<R: std::fmt::Display, T: std::fmt::Display> std::fmt::Display for Cursor<R, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// The first `limit` items past `after`, and where the next page starts if there is one.
pub fn page_after<K: Ord + Copy, T>(
    items: impl IntoIterator<Item = (K, T)>,
    after: Option<K>,
    limit: usize,
) -> (Vec<T>, Option<K>) {
    let mut items: Vec<_> = items.into_iter().filter(|(key, _)| Some(*key) > after).collect();
    let has_more = items.len() > limit;
    if has_more {
        items.select_nth_unstable_by_key(limit, |(key, _)| *key);
        items.truncate(limit);
    }
    items.sort_unstable_by_key(|(key, _)| *key);
    let next = items.last().map(|(key, _)| *key).filter(|_| has_more);
    (items.into_iter().map(|(_, item)| item).collect(), next)
}
