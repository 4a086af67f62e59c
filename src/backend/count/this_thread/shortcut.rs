//! Recognises the plainest exact counts in a few instructions, where `trust` takes a thousand.
//!
//! The case is a count of tasks whose event has been on a counter whenever they ran. Invariant: whatever this calls exact,
//! `trust` does too. It judges nothing else; all other counts go to `trust`.

use super::raw_reads::RawReading;
use crate::backend::count::counts::Counts;
use crate::backend::count::layout::{Layout, Sum, Timeline, Zero};
use crate::backend::count::moment::{CallState, KernelCount, Stage};
use crate::backend::count::reading::State;
use crate::backend::plan::Plan;
use crate::base::attr::Field;
use crate::compile::class::Class;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

/// `trust` suspects a dead counter only at far fewer counts than one in this many nanoseconds.
const SURELY_ALIVE: u64 = 1 << 12;

/// A total of ordinary events that follow their tasks to any CPU.
pub(super) struct PlainTotal {
    /// The calls on each task: one, or one for each core type.
    tasks: Vec<Vec<usize>>,
    /// Whether a count of 0, or next to it, may mean that the event cannot count.
    must_advance: bool,
}

impl PlainTotal {
    pub(super) fn of(plan: &Plan, sum: &Sum) -> Option<PlainTotal> {
        let is_plain = !plan.may_miss_threads
            && sum.unsupported.is_empty()
            && !sum.timelines.is_empty()
            && sum.timelines.iter().all(|timeline| is_plain(plan, timeline));
        let may_be_dead =
            |timeline: &Timeline| timeline.zero != Zero::Possible || !timeline.cycles.is_empty();
        is_plain.then(|| PlainTotal {
            tasks: sum.timelines.iter().map(|timeline| timeline.calls.to_vec()).collect(),
            must_advance: sum.timelines.iter().any(may_be_dead),
        })
    }

    /// Its reading in `counts`, if that is surely exact.
    #[inline]
    pub(super) fn exact(&self, counts: &Counts) -> Option<RawReading> {
        if counts.end.stage != Stage::Started || counts.end.times.has_changed_owner {
            return None;
        }
        let (mut raw, mut time) = (0u64, 0u64);
        for calls in &self.tasks {
            let (raw_of_task, time_of_task) = count_and_time(counts, calls)?;
            if self.must_advance && time_of_task > 0 && !is_alive(raw_of_task, time_of_task) {
                return None;
            }
            (raw, time) = (raw.checked_add(raw_of_task)?, time.checked_add(time_of_task)?);
        }
        Some(exact_reading(raw, time))
    }
}

fn is_plain(plan: &Plan, timeline: &Timeline) -> bool {
    let is_plain_call = |&call: &usize| {
        let call = &plan.calls[call];
        let event = plan.events.view(call.event);
        let is_ordinary = matches!(event.class(), Class::Clock | Class::Scheduling | Class::Software)
            || event.resolved().pmu.role == Role::Core;
        is_ordinary
            && call.thread.is_some()
            && call.cpu.is_none()
            && !plan.uninherited.contains(&call.event)
            && !event.resolved().has(Modifier::Pinned)
            && !event.is_snapshot()
    };
    let can_count = matches!(timeline.zero, Zero::Possible | Zero::Impossible);
    timeline.is_whole && can_count && timeline.calls.iter().all(is_plain_call)
}

/// What the calls on one task counted, and for how long, if one of them had a counter whenever the task ran.
#[inline]
fn count_and_time(counts: &Counts, calls: &[usize]) -> Option<(u64, u64)> {
    let (mut count, mut running, mut enabled, mut waiting) = (0u64, 0u64, u64::MAX, Some(0u64));
    for &call in calls {
        let now = counts.end.calls[call];
        let state = counts.start.as_ref().map_or(now, |start| now.since(&start.calls[call]));
        if state.time_on_new_core_types > 0 || state.is_evicted {
            return None;
        }
        count = count.checked_add(state.value)?;
        running = running.checked_add(state.running)?;
        enabled = enabled.min(state.true_enabled());
        waiting = waiting.zip(state.waiting_on_own_cpus).map(|(sum, own)| sum.saturating_add(own));
    }
    waiting.map_or(running >= enabled, |time| time == 0).then_some((count, running))
}

#[inline]
fn is_alive(raw: u64, time: u64) -> bool {
    raw > time / SURELY_ALIVE
}

#[inline]
fn exact_reading(raw: u64, time: u64) -> RawReading {
    RawReading { raw, time_enabled: time, time_running: time, state: State::Exact }
}

/// A plain total that is one descriptor on the calling thread, so that the kernel's three numbers are all the evidence.
/// It holds what that descriptor showed at the last reset.
#[derive(Clone, Copy, Default)]
pub(super) struct LoneCall {
    count: u64,
    running: u64,
    /// The time for which it was enabled and had no counter.
    time_off: u64,
    must_advance: bool,
}

impl LoneCall {
    /// One for each total, and so for each call. `None` unless all are such. Call this on the thread that opened.
    pub(super) fn all_of(layout: &Layout, totals: &[Option<PlainTotal>]) -> Option<Vec<LoneCall>> {
        let plan = &layout.plan;
        if plan.target.tasks().len() != 1
            || !plan.target.includes_caller()
            || totals.len() != plan.calls.len()
        {
            return None;
        }
        let lone_call = |(position, total): (usize, &Option<PlainTotal>)| {
            let (total, call) = (total.as_ref()?, &plan.calls[position]);
            let has_core_types =
                plan.events[call.event].pmu.role == Role::Core && plan.events.machine.is_hybrid();
            let is_lone = total.tasks == [[position]] && !has_core_types && !call.attr.has(Field::INHERIT);
            is_lone.then_some(LoneCall { must_advance: total.must_advance, ..LoneCall::default() })
        };
        totals.iter().enumerate().map(lone_call).collect()
    }

    pub(super) fn start_from(&mut self, state: &CallState) {
        (self.count, self.running) = (state.value, state.running);
        self.time_off = state.enabled.wrapping_sub(state.running);
    }

    /// The reading since the last reset, if it is surely exact. A group has the times of its `leader`.
    #[inline]
    pub(super) fn exact(&self, leader: LoneCall, now: KernelCount) -> Option<RawReading> {
        let (raw, time) = (now.count.checked_sub(self.count)?, now.running.checked_sub(leader.running)?);
        let ran_throughout = time > 0 && now.enabled.wrapping_sub(now.running) == leader.time_off;
        (ran_throughout && (!self.must_advance || is_alive(raw, time))).then_some(exact_reading(raw, time))
    }
}
