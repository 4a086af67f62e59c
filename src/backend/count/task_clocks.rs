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
use std::sync::Arc;

use super::moment::{CallState, KernelCount, ReadResult};
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::machine::pmu::{Pmu, Role};
use crate::sys;

/// Past this many descriptors, the time on each core type is not measured.
const MOST_CPU_CLOCKS: usize = 2048;

/// The clocks of one thread, with or without its children.
struct TaskClock {
    whole: File,
    /// For each core type but the last, a clock for each of its CPUs. The last type has the rest of the time.
    on_types: Vec<Vec<File>>,
    /// A clock for each CPU that was offline at the start, in case it comes online.
    on_late_cpus: Vec<LateCpu>,
    calls: Vec<Served>,
    /// The latest times: on each core type, and in all.
    type_times: Vec<u64>,
    /// The part of `time` on late CPUs that have none of the core types.
    time_on_new_types: u64,
    time: u64,
    /// How much of `time` came between the last two reads.
    step: u64,
}

/// sysfs gives a CPU's core type only while the CPU is online.
struct LateCpu {
    number: u32,
    clock: File,
    /// The position of its core type, once that is known.
    core_type: Option<usize>,
}

/// The core types whose time is measured. There are none on a machine that is not hybrid.
#[derive(Default)]
struct CoreTypes {
    /// Those that have an online CPU, the largest last.
    pmus: Vec<Arc<Pmu>>,
    offline_cpus: CpuSet,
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
pub(super) struct TaskClocks {
    clocks: Vec<TaskClock>,
    types: CoreTypes,
}

/// Whether the event of `call` can be off the PMU while its task runs.
fn can_be_off(plan: &Plan, call: &Call) -> bool {
    let leader = call.leader.map_or(call, |leader| &plan.calls[leader]);
    call.cpu.is_some() || [call, leader].iter().any(|call| plan.events[call.event].pmu.role != Role::Software)
}

fn core_types(plan: &Plan) -> CoreTypes {
    let machine = &plan.events.machine;
    let mut pmus: Vec<Arc<Pmu>> =
        machine.cores().filter_map(|core| machine.load(core).ok()).cloned().collect();
    if pmus.len() < 2 {
        return CoreTypes::default();
    }
    pmus.retain(|pmu| !pmu.cpus.is_empty());
    sorting::sort_by_key(&mut pmus, |pmu| pmu.cpus.len());
    let present = machine.platform().present_cpus().unwrap_or_default();
    let offline_cpus = pmus.iter().fold(present, |cpus, pmu| cpus.without(&pmu.cpus));
    let clocks_for_each_task =
        offline_cpus.len() + pmus.iter().rev().skip(1).map(|pmu| pmu.cpus.len()).sum::<usize>();
    if clocks_for_each_task * plan.target.tasks().len() > MOST_CPU_CLOCKS {
        return CoreTypes::default();
    }
    CoreTypes { pmus, offline_cpus }
}

impl TaskClocks {
    pub(super) fn open(plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let clock_of = |&call: &usize| {
            let Call { thread, attr, .. } = &plan.calls[call];
            (*thread, attr.has(Field::INHERIT), attr.has(Field::EXCLUDE_GUEST))
        };
        let needs_clock =
            |&call: &usize| plan.calls[call].thread.is_some() && can_be_off(plan, &plan.calls[call]);
        let mut served = Vec::from_iter((0..plan.calls.len()).filter(needs_clock));
        sorting::sort_by_key(&mut served, clock_of);
        let (mut clocks, types) =
            (Vec::new(), if served.is_empty() { CoreTypes::default() } else { core_types(plan) });
        for calls in served.chunk_by(|a, b| clock_of(a) == clock_of(b)) {
            let (thread, inherit, _) = clock_of(&calls[0]);
            // The caller cannot end while it reads.
            if !inherit && types.pmus.is_empty() && thread == Some(sys::thread_id()) {
                continue;
            }
            match TaskClock::open(plan, calls, &types, function) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                outcome => clocks.push(outcome?),
            }
        }
        Ok(TaskClocks { clocks, types })
    }

    pub(super) fn switch(&self, on: bool) -> io::Result<()> {
        for clock in &self.clocks {
            // The last core type's time is a difference, so what is taken off must run the longest.
            let on_cpus =
                clock.on_types.iter().flatten().chain(clock.on_late_cpus.iter().map(|late| &late.clock));
            let mut in_stopping_order = [&clock.whole].into_iter().chain(on_cpus);
            match on {
                true => in_stopping_order.rev().try_for_each(|file| sys::set_enabled(file.as_fd(), true))?,
                false => in_stopping_order.try_for_each(|file| sys::set_enabled(file.as_fd(), false))?,
            }
        }
        Ok(())
    }

    pub(super) fn read(&mut self) -> io::Result<()> {
        self.clocks.iter_mut().try_for_each(|clock| clock.read(&self.types))
    }

    /// Corrects the times of `calls`, which must have been read after the clocks.
    pub(super) fn correct(&mut self, calls: &mut [CallState]) {
        for clock in &mut self.clocks {
            // Before Linux 6.2, software and hardware events have separate times, taken at different instants.
            let noise = clock.step / 500;
            for served in &mut clock.calls {
                let raw = &mut calls[served.call];
                raw.forgotten = served.forgotten.update(clock.time, raw.enabled, noise);
                if served.core_type.is_some() {
                    raw.time_on_new_core_types = clock.time_on_new_types;
                }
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
        types: &CoreTypes,
        function: &mut OpenFunction<'_>,
    ) -> io::Result<Self> {
        let mut attr = Attr::dummy();
        attr.set(Field::READ_FORMAT, read::TIMES);
        attr.set(Field::DISABLED, true);
        attr.set(Field::INHERIT, plan.calls[calls[0]].attr.has(Field::INHERIT));
        // With a mediated PMU, the time of such an event stands still while a guest runs, and so must its clock's.
        attr.set(Field::EXCLUDE_GUEST, plan.calls[calls[0]].attr.has(Field::EXCLUDE_GUEST));
        attr.set(Field::ENABLE_ON_EXEC, plan.target.starts_at_exec());
        let thread = plan.calls[calls[0]].thread;
        let mut open = |cpu| function(&OpenRequest::alone(&attr, thread, cpu)).map(File::from);

        let type_of = |call: &Call| {
            let event = &plan.events[call.event];
            types.pmus.iter().position(|pmu| call.cpu.is_none() && pmu.name == event.pmu.name)
        };
        let serve = |&call: &usize| {
            let (forgotten, waiting) = Default::default();
            Served { call, core_type: type_of(&plan.calls[call]), forgotten, waiting }
        };
        let calls: Vec<Served> = calls.iter().map(serve).collect();
        let (mut on_types, mut on_late_cpus) = (Vec::new(), Vec::new());
        if calls.iter().any(|served| served.core_type.is_some()) {
            for pmu in &types.pmus[..types.pmus.len() - 1] {
                on_types.push(pmu.cpus.iter().map(|cpu| open(Some(cpu))).collect::<io::Result<_>>()?);
            }
            for number in types.offline_cpus.iter() {
                on_late_cpus.push(LateCpu { number, clock: open(Some(number))?, core_type: None });
            }
        }
        let type_times = Vec::with_capacity(on_types.len() + 1);
        let whole = open(None)?;
        Ok(TaskClock {
            whole,
            on_types,
            on_late_cpus,
            calls,
            type_times,
            time_on_new_types: 0,
            time: 0,
            step: 0,
        })
    }

    fn read(&mut self, types: &CoreTypes) -> io::Result<()> {
        self.step = times_of(&self.whole)?.enabled.saturating_sub(self.time);
        self.time += self.step;
        self.type_times.clear();
        for files in &self.on_types {
            let on_cpus = files.iter().map(|file| Ok(times_of(file)?.running));
            self.type_times.push(on_cpus.sum::<io::Result<u64>>()?);
        }
        self.add_late_cpus(types)?;
        let on_others = self.type_times.iter().sum::<u64>() + self.time_on_new_types;
        self.type_times.push(self.time.saturating_sub(on_others));
        // The per-CPU clocks are read just after the whole, so they may exceed it a little. A large excess is nonsense.
        if on_others > self.time + self.time / 2 {
            self.type_times.clear();
        }
        Ok(())
    }

    /// Books the time on CPUs that have come online to their core types. The last type's is not measured.
    fn add_late_cpus(&mut self, types: &CoreTypes) -> io::Result<()> {
        self.time_on_new_types = 0;
        for late in &mut self.on_late_cpus {
            let time = times_of(&late.clock)?.running;
            if time > 0 && late.core_type.is_none() {
                let has_it = |pmu: &Arc<Pmu>| pmu.cpus_now().is_some_and(|cpus| cpus.contains(late.number));
                late.core_type = types.pmus.iter().position(has_it);
            }
            match late.core_type {
                Some(position) if position < self.type_times.len() => self.type_times[position] += time,
                Some(_) => {}
                None => self.time_on_new_types += time,
            }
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
