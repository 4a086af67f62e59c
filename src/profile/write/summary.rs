//! What a recording holds, and what it lacks.

use std::fmt;
use std::path::PathBuf;

use super::output::Written;
use crate::backend::sample::tally::Tally;
use crate::base::diagnostic::Diagnostic;
use crate::base::text::printable;

/// What a [`Recorder`](crate::Recorder) has written. `Display` gives a line, and one more for each kind of loss.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(super) path: PathBuf,
    pub(super) written: Written,
    pub(super) tally: Tally,
    pub(super) trace_files: usize,
    pub(super) notes: Vec<Diagnostic>,
}

impl Recording {
    /// The samples in the file.
    pub fn samples(&self) -> u64 {
        self.written.samples
    }

    /// The records that the kernel dropped, and the samples that could not be written.
    pub fn lost(&self) -> u64 {
        self.tally.lost + if self.written.is_full { 0 } else { self.unwritten() }
    }

    /// A warning for each part of the target that was not sampled: a set-user-id program, a CPU or cgroup that came
    /// or went, or an event that happens only in the kernel and was kept to user space.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    fn unwritten(&self) -> u64 {
        self.tally.samples.iter().sum::<u64>().saturating_sub(self.samples())
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (megabytes, path) = (self.written.bytes as f64 / 1e6, self.path.to_string_lossy());
        let (samples, lost, tally) = (self.samples(), self.lost(), &self.tally);
        let trace = if self.written.pieces_of_trace > 0 { " and a trace" } else { "" };
        write!(f, "{samples} samples{trace} ({megabytes:.3} MB) in {}, ", printable(&path))?;
        let unwritten_trace = self.written.unwritten_pieces_of_trace;
        let lacks_trace = tally.trace_gaps > 0 || unwritten_trace > 0 && !self.written.is_full;
        match (lost, lacks_trace) {
            (0, true) => write!(f, "some trace lost")?,
            (_, true) => write!(f, "{lost} lost, and some trace")?,
            (_, false) => write!(f, "{lost} lost")?,
        }
        let unwritten =
            if self.written.is_full { "were past the size limit" } else { "could not be written" };
        let [unwritten_samples, unwritten_pieces] =
            ["samples", "pieces of trace"].map(|what| format!("{what} {unwritten}"));
        let troubles = [
            (tally.lost, "records were dropped by the kernel; use a larger -m or a lower rate"),
            (self.unwritten(), &unwritten_samples),
            (unwritten_trace, &unwritten_pieces),
            (
                tally.throttled,
                "times the kernel paused an event for interrupting too often; use a lower rate",
            ),
            (tally.past_limit, "samples past an `nr` term were left out"),
            (
                tally.overwritten,
                "rings of `overwrite` events wrapped around, and kept only their latest samples",
            ),
            (tally.unattributed, "records had an unknown id"),
            (tally.unreadable_bytes, "bytes of the ring buffers did not form a whole record"),
            (tally.trace_gaps, "gaps are in the hardware trace; use a larger AUX area, as with -m ,16M"),
            (self.trace_files as u64, "files beside it hold the raw hardware trace"),
        ];
        for (count, words) in troubles.into_iter().filter(|&(count, _)| count > 0) {
            write!(f, "\n  {count} {words}")?;
        }
        Ok(())
    }
}
