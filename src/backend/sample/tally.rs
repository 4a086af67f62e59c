//! Counts what a sampler has seen, and what it has missed.

use super::record::{self, kind};

/// What a [`Sampler`](crate::Sampler) has seen, and what it has missed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// For each event, the samples that were delivered.
    pub samples: Vec<u64>,
    /// Records that the kernel dropped, mostly because a ring buffer was full.
    pub lost: u64,
    /// Times that the kernel paused an event for interrupting too often.
    pub throttled: u64,
    /// Samples that came after an event's `nr` term had been reached.
    pub past_limit: u64,
    /// Records that were delivered with an id that is not in the index.
    pub unattributed: u64,
    /// Bytes that did not form a whole record.
    pub unreadable_bytes: u64,
    /// Times that an `overwrite` event's ring had wrapped around since it was last read.
    pub overwritten: u64,
    /// Gaps in a hardware trace.
    pub trace_gaps: u64,
}

impl Tally {
    /// Counts `record` if it reports a loss, throttling or a gap in a trace.
    pub(super) fn count_losses(&mut self, record: &[u8]) {
        const TRUNCATED_OR_PARTIAL: u64 = 0b101;
        let word = |index| record::word(record, index).unwrap_or(0);
        match record::kind_of(record) {
            kind::LOST => self.lost = self.lost.saturating_add(word(1)),
            kind::LOST_SAMPLES => self.lost = self.lost.saturating_add(word(0)),
            kind::THROTTLE => self.throttled += 1,
            kind::AUX => self.trace_gaps += u64::from(word(2) & TRUNCATED_OR_PARTIAL != 0),
            _ => {}
        }
    }
}
