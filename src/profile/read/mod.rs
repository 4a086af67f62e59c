//! Reads a `perf.data`, evc's or perf's, into functions with their shares and metrics.
//!
//! ```text
//! container ─records→ description, happening ─order→ tasks ─programs→ tally ─→ Profile
//! ```
//!
//! Invariant: no sample is kept for longer than two rounds of the recorder, so memory follows the functions and stacks.
//!
//! `linux-perf-event-reader` parses the attrs and the records of tasks and mappings, and the crates behind `machine::symbols` the
//! programs. `container` walks the file itself: `linux-perf-data`, which sits on that parser, reads nothing of a file
//! that is cut, aborts on a damaged size, and loses its place at the tracepoint formats in a pipe.

mod container;
mod description;
mod happening;
mod kernel;
mod lacks;
pub(crate) mod options;
mod order;
pub(crate) mod profile;
mod programs;
mod reading;
pub(crate) mod sums;
mod tables;
mod tally;
mod tasks;

type Map<K, V> = foldhash::HashMap<K, V>;

/// Takes numbers, in this machine's byte order, from the front of some bytes.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes(4)?.first_chunk()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.bytes(8)?.first_chunk()?))
    }

    /// All the whole words that are left.
    fn words(self) -> impl Iterator<Item = u64> + Clone + use<'a> {
        self.0.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
    }

    /// What is left, up to the first zero.
    fn text(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// A string of a feature section: its padded length, and then itself.
    fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(String::from_utf8_lossy(Fields(self.bytes(length as usize)?).text()).into_owned())
    }
}
