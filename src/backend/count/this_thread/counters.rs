//! Events that count the calling thread from when they are opened, for Rust.

use std::fmt;
use std::sync::Arc;

use super::pages::{self, Pages};
use super::stopwatch::Stopwatch;
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::events::EventList;

/// Events that count the calling thread from when they are opened. The thread reads them without a syscall where the
/// kernel allows that, and otherwise gets the same counts from `read(2)`.
///
/// ```
/// # fn main() -> Result<(), evc::Error> {
/// # let Ok(_) = evc::ThreadCounters::open(&"faults:u".parse()?) else { return Ok(()) };
/// let mut counters = evc::ThreadCounters::open(&"faults:u".parse()?)?;
/// let (sum, counts) = counters.measure(|| (0..1000u64).sum::<u64>())?;
/// print!("{counts}");
/// # Ok(()) }
/// ```
///
/// A counter can be read only on its own CPU, so this type is neither `Send` nor `Sync`:
///
/// ```compile_fail,E0277
/// fn hand_over(counters: evc::ThreadCounters) {
///     std::thread::spawn(move || drop(counters));
/// }
/// ```
/// ```compile_fail,E0277
/// fn lend(counters: &'static evc::ThreadCounters) {
///     std::thread::spawn(move || counters.was_fast());
/// }
/// ```
///
/// The child of a `fork` may drop it, but must not read it: the kernel does not copy the pages.
pub struct ThreadCounters {
    pages: Pages,
    counters: Counters,
    stopwatch: Stopwatch,
}

impl ThreadCounters {
    /// Opens `events` on the calling thread, and starts them.
    ///
    /// # Errors
    /// As for [`Plan::counting`] and [`Plan::open`].
    pub fn open(events: &EventList) -> Result<ThreadCounters> {
        let mut counters = pages::open(&Plan::counting(events, &Target::this_thread())?)?;
        let (pages, stopwatch) = (Pages::map(&counters), Stopwatch::start());
        counters.enable()?;
        Ok(ThreadCounters { pages, counters, stopwatch })
    }

    /// As [`Counters::notes`].
    pub fn notes(&self) -> &[Diagnostic] {
        self.counters.notes()
    }

    /// The counts since opening, in newly allocated memory. [`Counts::since`] gives those between two reads.
    ///
    /// # Errors
    /// If a descriptor cannot be read.
    pub fn read(&mut self) -> Result<Counts> {
        let (layout, end) = (Arc::clone(&self.counters.layout), self.counters.latest.clone());
        let mut counts = Counts { layout, start: None, end };
        self.read_into(&mut counts).map(|()| counts)
    }

    /// As [`read`](Self::read), into counts that came from it. This is the fast way.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    #[inline]
    pub fn read_into(&mut self, counts: &mut Counts) -> Result<()> {
        if !Arc::ptr_eq(&counts.layout, &self.counters.layout) || counts.start.is_some() {
            return self.read_from_kernel(counts);
        }
        counts.end.times.elapsed = match self.pages.read(&mut self.counters, counts)? {
            Some(time) => self.stopwatch.elapsed_at(time),
            None => self.stopwatch.elapsed(),
        };
        Ok(())
    }

    /// As [`read_into`](Self::read_into), but always by syscalls. Use it to compare the two ways.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn read_from_kernel(&mut self, counts: &mut Counts) -> Result<()> {
        self.pages.read_from_kernel(&mut self.counters, counts)?;
        counts.end.times.elapsed = self.stopwatch.elapsed();
        Ok(())
    }

    /// Whether the last read needed no system call.
    pub fn was_fast(&self) -> bool {
        self.pages.was_fast
    }
}

impl fmt::Debug for ThreadCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadCounters").field("plan", self.counters.plan()).finish_non_exhaustive()
    }
}
