//! Recognises the plainest exact count in a few instructions, where `trust` takes hundreds.
//!
//! The case is a thread that counts itself with one descriptor for each total, whose event has been on its counter all
//! the time. Invariant: whatever this calls exact, `trust` does too. It judges nothing else; all other counts go to `trust`.

use super::raw_reads::RawReading;
use crate::backend::count::layout::{Layout, Sum, Zero};
use crate::backend::count::moment::{CallState, KernelCount};
use crate::backend::count::reading::State;
use crate::base::attr::Field;
use crate::compile::class::Class;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

/// `trust` suspects a dead counter only at far fewer counts than one in this many nanoseconds.
const SURELY_ALIVE: u64 = 1 << 12;

/// One total, and what its descriptor showed at the last reset.
#[derive(Clone, Copy, Default)]
pub(super) struct PlainTotal {
    count: u64,
    running: u64,
    /// The time for which it was enabled and had no counter.
    time_off: u64,
    /// Whether a count of 0, or next to it, may mean that the event cannot count.
    must_advance: bool,
}

/// One for each total, and so for each call. `None` unless all of them are plain. Call this on the thread that opened.
pub(super) fn plain_totals(layout: &Layout) -> Option<Vec<PlainTotal>> {
    let plan = &layout.plan;
    let is_caller_alone = plan.target.tasks().len() == 1 && plan.target.includes_caller();
    if !is_caller_alone || plan.may_miss_threads || layout.sums.len() != plan.calls.len() {
        return None;
    }
    layout.sums.iter().enumerate().map(|(call, sum)| PlainTotal::of(layout, sum, call)).collect()
}

impl PlainTotal {
    fn of(layout: &Layout, sum: &Sum, position: usize) -> Option<PlainTotal> {
        let ([timeline], []) = (&sum.timelines[..], &sum.unsupported[..]) else { return None };
        let call = &layout.plan.calls[position];
        let (event, machine) = (layout.plan.events.view(call.event), &layout.plan.events.machine);
        let is_plain_event = match event.class() {
            Class::Clock | Class::Scheduling | Class::Software => true,
            _ => event.resolved().pmu.role == Role::Core && !machine.is_hybrid(),
        };
        let is_plain = is_plain_event
            && timeline.calls == [position]
            && timeline.is_whole
            && timeline.zero != Zero::Unclaimed
            && call.cpu.is_none()
            && !call.attr.has(Field::INHERIT)
            && !event.resolved().has(Modifier::Pinned)
            && !event.is_snapshot();
        let must_advance = timeline.zero != Zero::Possible || !timeline.cycles.is_empty();
        is_plain.then_some(PlainTotal { must_advance, ..PlainTotal::default() })
    }

    pub(super) fn start_from(&mut self, state: &CallState) {
        (self.count, self.running) = (state.value, state.running);
        self.time_off = state.enabled.wrapping_sub(state.running);
    }

    /// The reading since the last reset, if it is surely exact.
    #[inline]
    pub(super) fn exact(&self, now: KernelCount) -> Option<RawReading> {
        let (raw, time) = (now.count.checked_sub(self.count)?, now.running.checked_sub(self.running)?);
        let ran_throughout = time > 0 && now.enabled.wrapping_sub(now.running) == self.time_off;
        let is_alive = !self.must_advance || raw > time / SURELY_ALIVE;
        (ran_throughout && is_alive).then_some(RawReading {
            raw,
            time_enabled: time,
            time_running: time,
            state: State::Exact,
        })
    }
}
