//! Reaches the files that the build script writes. They hold no pointers, so they cost nothing at start-up.

use std::ops::Range;

/// A built file as `text`, or as an array of `bytes`.
macro_rules! built {
    (text $file:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $file))
    };
    (bytes $file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file))
    };
}
pub(super) use built;

/// The number of an item, in 16 bits with the low ones first.
pub(super) type Number = [u8; 2];

pub(super) fn position(number: Number) -> usize {
    u16::from_le_bytes(number).into()
}

/// Where the item `number` lies, given where each item ends.
pub(super) fn extent(ends: &[[u8; 4]], number: Number) -> Range<usize> {
    let end = |index: usize| u32::from_le_bytes(ends[index]) as usize;
    position(number).checked_sub(1).map_or(0, end)..end(position(number))
}
