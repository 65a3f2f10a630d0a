//! What one turn has learned of ids that are not in memory.

use foldhash::HashMap;

use crate::engine::stock::Shelf;
use crate::store::Stored;

type Row<R, B> = (u64, Stored<R, B>);

/// Each id's record is at rest, or does not exist.
pub struct LookedUp<R, B>(HashMap<String, Option<Box<Row<R, B>>>>);

impl<R, B> Default for LookedUp<R, B> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<R: Clone, B: Clone> LookedUp<R, B> {
    /// Reads those that are neither known nor on the shelf.
    pub fn look_up<'i>(
        &mut self,
        ids: impl IntoIterator<Item = &'i str>,
        shelf: &Shelf<R, B>,
        read: impl FnOnce(&[&str]) -> Vec<Row<R, B>>,
        id_of: fn(&R) -> &str,
    ) {
        let ids = Vec::from_iter(ids.into_iter().filter(|&id| shelf.seq_of(id).is_none() && !self.0.contains_key(id)));
        if !ids.is_empty() {
            self.0.extend(ids.iter().map(|&id| (id.to_owned(), None)));
            self.0.extend(read(&ids).into_iter().map(|row| (id_of(&row.1.record).to_owned(), Some(Box::new(row)))));
        }
    }

    /// The id must have been looked up.
    pub fn get(&self, id: &str) -> Option<&Stored<R, B>> {
        self.0[id].as_ref().map(|row| &row.1)
    }

    pub fn at_rest(&self, ids: &[&str]) -> Vec<Row<R, B>> {
        ids.iter().filter_map(|&id| self.0.get(id)?.as_deref().cloned()).collect()
    }
}
