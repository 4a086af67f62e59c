//! Embeds the files that the build script writes. They hold no pointers, so the loader has nothing to relocate.

use std::ops::Range;

use super::layout::Index;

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

/// The bytes of the item at `index`, given the offset at which each item `ends`.
pub(super) fn extent(ends: &[[u8; 4]], index: Index) -> Range<usize> {
    let end = |index: Index| u32::from_le_bytes(ends[usize::from(index)]) as usize;
    index.checked_sub(1).map_or(0, end)..end(index)
}
