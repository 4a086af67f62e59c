//! Measures for how long each task ran, beside events whose own times cannot be believed.
//!
//! When a task ends while an event is off the PMU, the kernel forgets the time since it last was on, so a count that
//! was multiplexed can look whole. And on a hybrid machine an event's times do not tell waiting for a counter from
//! being on another core type. A `dummy` event is never off, so it has the true time: one that follows the task
//! everywhere gives the whole, and one for each CPU of a core type gives that type's share.
//!
//! Invariant: a clock never shows more than the events' true time. So clocks are started after the events, and are
//! stopped and read before them.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use super::moment::{CallState, KernelCount, ReadResult};
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::machine::pmu::Role;
use crate::sys;

/// Past this many descriptors, the time on each core type is not measured.
const MOST_CPU_CLOCKS: usize = 2048;

/// The clocks of one thread, with or without its children.
struct TaskClock {
    whole: File,
    /// For each core type but the last, a clock for each of its CPUs. The last type has the rest of the time.
    on_types: Vec<Vec<File>>,
    calls: Vec<Served>,
    /// The latest times: on each core type, and in all.
    type_times: Vec<u64>,
    time: u64,
    /// How much of `time` came between the last two reads.
    step: u64,
}

/// A call whose times a clock corrects.
struct Served {
    call: usize,
    /// The position of its core type, if it has one.
    core_type: Option<usize>,
    forgotten: Shortfall,
    waiting: Shortfall,
}

/// By how much one of an event's times falls short of a clock's.
#[derive(Default)]
struct Shortfall {
    greatest: u64,
    /// `greatest`, less the steps that were too small to tell from noise.
    believed: u64,
}

impl Shortfall {
    fn update(&mut self, truth: u64, seen: u64, noise: u64) -> u64 {
        let growth = truth.saturating_sub(seen).saturating_sub(self.greatest);
        self.greatest += growth;
        self.believed += if growth > noise { growth } else { 0 };
        self.believed
    }
}

#[derive(Default)]
pub(super) struct TaskClocks(Vec<TaskClock>);

/// Whether the event of `call` can be off the PMU while its task runs.
fn can_be_off(plan: &Plan, call: &Call) -> bool {
    let leader = call.leader.map_or(call, |leader| &plan.calls[leader]);
    call.cpu.is_some() || [call, leader].iter().any(|call| plan.events[call.event].pmu.role != Role::Software)
}

/// The CPUs of each core type, the largest last; or none, if the time on each is not to be measured.
fn core_types(plan: &Plan) -> Vec<CpuSet> {
    let machine = &plan.events.machine;
    let cores = machine.cores().filter_map(|core| machine.load(core).ok());
    let mut types: Vec<CpuSet> = cores.map(|pmu| pmu.cpus.clone()).filter(|cpus| !cpus.is_empty()).collect();
    sorting::sort_by_key(&mut types, CpuSet::len);
    let clocks_for_each_task: usize = types.iter().rev().skip(1).map(CpuSet::len).sum();
    let is_affordable = clocks_for_each_task * plan.target.tasks().len() <= MOST_CPU_CLOCKS;
    if types.len() > 1 && is_affordable { types } else { Vec::new() }
}

impl TaskClocks {
    pub(super) fn open(plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let clock_of = |&call: &usize| (plan.calls[call].thread, plan.calls[call].attr.has(Field::INHERIT));
        let needs_clock =
            |&call: &usize| plan.calls[call].thread.is_some() && can_be_off(plan, &plan.calls[call]);
        let mut served = Vec::from_iter((0..plan.calls.len()).filter(needs_clock));
        sorting::sort_by_key(&mut served, clock_of);
        let (mut clocks, types) = (Vec::new(), if served.is_empty() { Vec::new() } else { core_types(plan) });
        for calls in served.chunk_by(|a, b| clock_of(a) == clock_of(b)) {
            let (thread, inherit) = clock_of(&calls[0]);
            // The caller cannot end while it reads.
            if !inherit && types.is_empty() && thread == Some(sys::thread_id()) {
                continue;
            }
            match TaskClock::open(plan, calls, &types, function) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                outcome => clocks.push(outcome?),
            }
        }
        Ok(TaskClocks(clocks))
    }

    pub(super) fn switch(&self, on: bool) -> io::Result<()> {
        for clock in &self.0 {
            // The last core type's time is a difference, so what is taken off must run the longest.
            let mut in_stopping_order = [&clock.whole].into_iter().chain(clock.on_types.iter().flatten());
            match on {
                true => in_stopping_order.rev().try_for_each(|file| sys::set_enabled(file.as_fd(), true))?,
                false => in_stopping_order.try_for_each(|file| sys::set_enabled(file.as_fd(), false))?,
            }
        }
        Ok(())
    }

    pub(super) fn read(&mut self) -> io::Result<()> {
        self.0.iter_mut().try_for_each(TaskClock::read)
    }

    /// Corrects the times of `calls`, which must have been read after the clocks.
    pub(super) fn correct(&mut self, calls: &mut [CallState]) {
        for clock in &mut self.0 {
            // Before Linux 6.2, software and hardware events have separate times, taken at different instants.
            let noise = clock.step / 500;
            for served in &mut clock.calls {
                let raw = &mut calls[served.call];
                raw.forgotten = served.forgotten.update(clock.time, raw.enabled, noise);
                let on_own_cpus = served.core_type.and_then(|own| clock.type_times.get(own));
                raw.waiting_on_own_cpus =
                    on_own_cpus.map(|&time| served.waiting.update(time, raw.running, noise));
            }
        }
    }
}

impl TaskClock {
    fn open(
        plan: &Plan,
        calls: &[usize],
        types: &[CpuSet],
        function: &mut OpenFunction<'_>,
    ) -> io::Result<Self> {
        let mut attr = Attr::dummy();
        attr.set(Field::READ_FORMAT, read::TIMES);
        attr.set(Field::DISABLED, true);
        attr.set(Field::INHERIT, plan.calls[calls[0]].attr.has(Field::INHERIT));
        attr.set(Field::ENABLE_ON_EXEC, plan.target.starts_at_exec());
        let thread = plan.calls[calls[0]].thread;
        let mut open = |cpu| function(&OpenRequest::alone(&attr, thread, cpu)).map(File::from);

        let type_of = |call: &Call| {
            let event = &plan.events[call.event];
            types.iter().position(|cpus| {
                call.cpu.is_none() && event.pmu.role == Role::Core && *cpus == event.pmu.cpus
            })
        };
        let serve = |&call: &usize| {
            let (forgotten, waiting) = Default::default();
            Served { call, core_type: type_of(&plan.calls[call]), forgotten, waiting }
        };
        let calls: Vec<Served> = calls.iter().map(serve).collect();
        let measured =
            if calls.iter().any(|served| served.core_type.is_some()) { types.len() - 1 } else { 0 };
        let mut on_types = Vec::new();
        for cpus in &types[..measured] {
            on_types.push(cpus.iter().map(|cpu| open(Some(cpu))).collect::<io::Result<_>>()?);
        }
        let type_times = Vec::with_capacity(measured + 1);
        Ok(TaskClock { whole: open(None)?, on_types, calls, type_times, time: 0, step: 0 })
    }

    fn read(&mut self) -> io::Result<()> {
        self.step = times_of(&self.whole)?.enabled.saturating_sub(self.time);
        self.time += self.step;
        self.type_times.clear();
        for files in &self.on_types {
            let on_cpus = files.iter().map(|file| Ok(times_of(file)?.running));
            self.type_times.push(on_cpus.sum::<io::Result<u64>>()?);
        }
        let on_others: u64 = self.type_times.iter().sum();
        self.type_times.push(self.time.saturating_sub(on_others));
        // The per-CPU clocks are read just after the whole, so they may exceed it a little. A large excess is nonsense.
        if on_others > self.time + self.time / 2 {
            self.type_times.clear();
        }
        Ok(())
    }
}

fn times_of(clock: &File) -> io::Result<KernelCount> {
    let mut buffer = [0; ReadResult::size(0)];
    ReadResult::read(clock, read::TIMES, &mut buffer)?
        .map_or(Ok(KernelCount::default()), |answer| answer.value(0))
}

#[cfg(test)]
mod tests {
    use super::Shortfall;

    #[test]
    fn a_brief_wait_late_in_a_long_run_is_no_noise() {
        const SECOND: u64 = 1_000_000_000;
        let mut shortfall = Shortfall::default();
        assert_eq!(shortfall.update(1000 * SECOND, 999 * SECOND, 2 * SECOND), 0);
        assert_eq!(shortfall.update(1001 * SECOND, 999 * SECOND + SECOND / 2, SECOND / 500), SECOND / 2);
    }
}
