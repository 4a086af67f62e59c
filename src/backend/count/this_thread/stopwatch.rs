//! The wall-clock time since the events were opened.
//!
//! `clock_gettime` costs as much as reading four counters. But while a group stays on its counters, its thread has not
//! been switched out, so the group's enabled time advances with the clock and can replace it.

use std::time::{Duration, Instant};

use super::group::GroupTime;

/// The kernel's two clocks drift apart by less than a microsecond in this many nanoseconds.
const MAX_EXTRAPOLATION: u64 = 1_000_000;

pub(super) struct Stopwatch {
    started: Instant,
    /// The last result, which keeps results monotonic.
    latest: u64,
    /// A group's time, and the clock's reading just after it.
    mark: Option<(GroupTime, u64)>,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        Stopwatch { started: Instant::now(), latest: 0, mark: None }
    }

    pub(super) fn elapsed(&mut self) -> Duration {
        self.advance_to(self.started.elapsed().as_nanos() as u64)
    }

    /// The elapsed time at `now`, which was just read. Every call must be for the same group.
    #[inline]
    pub(super) fn elapsed_at(&mut self, now: GroupTime) -> Duration {
        if let Some((then, elapsed)) = self.mark
            && then.version == now.version
            && now.enabled.wrapping_sub(then.enabled) < MAX_EXTRAPOLATION
        {
            return self.advance_to(elapsed.wrapping_add(now.enabled.wrapping_sub(then.enabled)));
        }
        // If the thread is switched out before it reads the clock, the version changes and this mark is never used.
        let elapsed = self.elapsed();
        self.mark = Some((now, self.latest));
        elapsed
    }

    #[inline]
    fn advance_to(&mut self, nanoseconds: u64) -> Duration {
        self.latest = self.latest.max(nanoseconds);
        Duration::from_nanos(self.latest)
    }
}
