//! The time since the events were opened, by the clock.
//!
//! Asking the clock costs as much as reading four counters. But while a group stays on its counters, its thread has not
//! stopped, so its time enabled has kept pace with the clock.

use std::time::{Duration, Instant};

use super::group::Turn;

/// The kernel's two clocks drift apart by less than a microsecond in this many nanoseconds.
const LONGEST_RECKONING: u64 = 1_000_000;

pub(super) struct Stopwatch {
    started: Instant,
    /// No later answer is less than this.
    latest: u64,
    /// A moment in a turn, and what the clock said just after it.
    mark: Option<(Turn, u64)>,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        Stopwatch { started: Instant::now(), latest: 0, mark: None }
    }

    pub(super) fn elapsed(&mut self) -> Duration {
        self.advance_to(self.started.elapsed().as_nanos() as u64)
    }

    /// The same, at a moment that has just been read. It must always be of the same group.
    #[inline]
    pub(super) fn elapsed_at(&mut self, now: Turn) -> Duration {
        if let Some((then, elapsed)) = self.mark
            && then.version == now.version
            && now.enabled.wrapping_sub(then.enabled) < LONGEST_RECKONING
        {
            return self.advance_to(elapsed.wrapping_add(now.enabled.wrapping_sub(then.enabled)));
        }
        // If the thread is stopped before it asks the clock, no later moment has this version.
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
