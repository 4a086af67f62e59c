//! Stores what repeats only once.

use std::collections::HashMap;

use crate::Result;

/// The number of an item, in 16 bits with the low ones first.
pub type Number = [u8; 2];

/// Distinct items, numbered in the order in which they first came and stored one after another.
#[derive(Default)]
pub struct Dictionary {
    numbers: HashMap<Vec<u8>, Number>,
    pub content: Vec<u8>,
    /// Where each item ends, in 32 bits.
    pub ends: Vec<u8>,
}

impl Dictionary {
    /// The highest number is never given out, since it stands for none.
    pub fn number(position: usize) -> Result<Number> {
        let next = u16::try_from(position + 1).map_err(|_| "the tables have outgrown 16-bit numbers")?;
        Ok((next - 1).to_le_bytes())
    }

    /// The number of `item`. Its end is recorded in units of `width` bytes.
    pub fn add(&mut self, item: &[u8], width: usize) -> Result<Number> {
        if let Some(&number) = self.numbers.get(item) {
            return Ok(number);
        }
        let number = Self::number(self.numbers.len())?;
        self.numbers.insert(item.to_owned(), number);
        self.content.extend(item);
        self.ends.extend(u32::try_from(self.content.len() / width)?.to_le_bytes());
        Ok(number)
    }
}
