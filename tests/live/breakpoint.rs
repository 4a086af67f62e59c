//! Breakpoints give exact counts without a PMU and without privileges.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

/// A breakpoint on `cell`, which counts each store to it.
pub fn watching(cell: &AtomicU64, terms: &str) -> String {
    format!("mem:{:#x}/8:w/{terms}/u", cell.as_ptr().addr())
}

pub fn store(cell: &AtomicU64, times: u64) {
    (0..times).for_each(|value| black_box(cell).store(value, Ordering::SeqCst));
}
