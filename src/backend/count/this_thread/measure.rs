//! Measures a closure, and subtracts the overhead of the reads around it.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use super::counters::ThreadCounters;
use crate::backend::count::counts::Counts;
use crate::backend::count::moment::Moment;
use crate::base::diagnostic::Result;

/// How often the overhead is measured. The first round has cold caches, and another may be interrupted.
const EMPTY_ROUNDS: usize = 5;

/// The smallest counts seen between two back-to-back reads.
struct Overhead {
    /// For each call, its count and its time running.
    calls: Vec<[u64; 2]>,
    elapsed: Duration,
}

impl Overhead {
    fn lower_to(&mut self, start: &Moment, end: &Moment) {
        for ([count, running], (start, end)) in self.calls.iter_mut().zip(start.calls.iter().zip(&end.calls))
        {
            let between = end.since(start);
            (*count, *running) = (between.value.min(*count), between.running.min(*running));
        }
        self.elapsed = self.elapsed.min(end.times.elapsed.saturating_sub(start.times.elapsed));
    }

    /// Moves `start` later by the overhead, but never past `end`.
    fn skip(&self, start: &mut Moment, end: &Moment) {
        for (&[count, running], (start, end)) in self.calls.iter().zip(start.calls.iter_mut().zip(&end.calls))
        {
            let between = end.since(start);
            // An event that ran keeps some time, or it would pass for one that did not.
            let time = running.min(between.running.saturating_sub(1));
            start.value += count.min(between.value);
            start.enabled += time;
            start.running += time;
        }
        start.times.elapsed = end.times.elapsed.min(start.times.elapsed + self.elapsed);
    }
}

impl ThreadCounters {
    /// Runs `work` once, and gives its result and what it counted.
    ///
    /// The overhead of the two reads around `work` is subtracted. It is measured just before, on the same CPU, as the
    /// minimum of a few empty rounds. No count goes below 0.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Counts)> {
        let mut start = self.read()?;
        let mut end = start.clone();
        let mut overhead =
            Overhead { calls: vec![[u64::MAX; 2]; end.end.calls.len()], elapsed: Duration::MAX };
        for _ in 0..EMPTY_ROUNDS {
            self.run_between(&mut start, &mut end, || ())?;
            overhead.lower_to(&start.end, &end.end);
        }
        let result = self.run_between(&mut start, &mut end, work)?;
        overhead.skip(&mut start.end, &end.end);
        Ok((result, Counts { start: Some(Arc::new(start.end)), ..end }))
    }

    #[inline(never)]
    fn run_between<T>(
        &mut self,
        start: &mut Counts,
        end: &mut Counts,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        self.read_out_of_line(start)?;
        // The compiler may move no part of the work across a read.
        let result = black_box(black_box(work)());
        self.read_out_of_line(end)?;
        Ok(result)
    }

    /// Never inlined, so that the empty rounds and the real one read with the same instructions.
    #[inline(never)]
    fn read_out_of_line(&mut self, counts: &mut Counts) -> Result<()> {
        self.read_into(counts)
    }
}
