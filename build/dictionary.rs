//! Stores what repeats only once.

use std::collections::HashMap;

use crate::Result;
use crate::layout::{Index, NONE};

/// Distinct items, stored one after another in the order in which they were first added.
#[derive(Default)]
pub struct Dictionary {
    indexes: HashMap<Vec<u8>, Index>,
    pub content: Vec<u8>,
    /// The offset at which each item ends, in 32 bits.
    pub ends: Vec<u8>,
}

impl Dictionary {
    /// Adds `item` if it is new, and returns its index.
    pub fn add(&mut self, item: impl AsRef<[u8]>) -> Result<Index> {
        let item = item.as_ref();
        if let Some(&known) = self.indexes.get(item) {
            return Ok(known);
        }
        let new = index(self.indexes.len())?;
        self.indexes.insert(item.to_owned(), new);
        self.content.extend(item);
        self.ends.extend(u32::try_from(self.content.len())?.to_le_bytes());
        Ok(new)
    }
}

pub fn index(position: usize) -> Result<Index> {
    match Index::try_from(position) {
        Ok(index) if index != NONE => Ok(index),
        _ => Err("the tables have outgrown 16-bit indexes".into()),
    }
}
