//! The records that one pass over the rings has found.

use std::ops::Range;

use super::bytes::Bytes;

#[derive(Default)]
pub(super) struct Round {
    /// The records, and after them the pieces of trace.
    bytes: Bytes,
    /// For each record or piece, where it ends and how many samples there are up to there.
    ends: Vec<(usize, u64)>,
    /// How many of `ends` are records.
    records: usize,
}

/// Some consecutive entries of a round.
pub(super) struct Slice<'a> {
    pub bytes: &'a [u8],
    /// Where in `bytes` the pieces of trace start. A reader finds those only if they are not compressed.
    #[cfg(feature = "compression")]
    pub traces_at: usize,
    pub samples: u64,
    pub traces: u64,
}

impl Round {
    /// Appends a copy of `record`, and returns the copy. Records come before all pieces of trace.
    pub(super) fn push(&mut self, record: &[u8], is_sample: bool) -> &mut [u8] {
        let (start, samples) = self.before(self.ends.len());
        self.bytes.raw(record);
        self.ends.push((self.bytes.0.len(), samples + u64::from(is_sample)));
        self.records += 1;
        &mut self.bytes.0[start..]
    }

    /// Appends the piece of trace that `write` writes.
    pub(super) fn push_trace(&mut self, write: impl FnOnce(&mut Bytes)) {
        let (_, samples) = self.before(self.ends.len());
        write(&mut self.bytes);
        self.ends.push((self.bytes.0.len(), samples));
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn slice(&self, entries: Range<usize>) -> Slice<'_> {
        let ((start, earlier_samples), (end, samples)) =
            (self.before(entries.start), self.before(entries.end));
        let first_trace = self.records.clamp(entries.start, entries.end);
        Slice {
            bytes: &self.bytes.0[start..end],
            #[cfg(feature = "compression")]
            traces_at: self.before(first_trace).0 - start,
            samples: samples - earlier_samples,
            traces: (entries.end - first_trace) as u64,
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.0.clear();
        self.ends.clear();
        self.records = 0;
    }

    /// The bytes and the samples before `entry`.
    fn before(&self, entry: usize) -> (usize, u64) {
        self.ends[..entry].last().copied().unwrap_or_default()
    }
}
