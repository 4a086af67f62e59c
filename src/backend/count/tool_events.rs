//! Tool events: the values that evc supplies in place of the kernel, such as `user_time` and `num_cpus`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::moment::{Moment, Times};
use crate::backend::plan::Plan;
use crate::backend::plan::target::{Scope, Target};
use crate::backend::tasks::{self, ProcStat};
use crate::base::cpus::CpuSet;
use crate::base::generic::Tool;
use crate::base::sorting;
use crate::compile::events::Event;
use crate::machine::platform::CoreId;
use crate::machine::{Machine, processor};
use crate::sys;

/// Adds up the target's user and system time while the events are enabled.
pub(super) struct CpuTimes {
    /// What [`of_tasks`] gave at the last read.
    last_of_tasks: Vec<Option<[Duration; 2]>>,
    /// What [`of_cpus`] has last given for each CPU.
    last_of_cpus: BTreeMap<u32, [Duration; 2]>,
}

/// Adds the time between `last` and `now` to `sum`.
fn add_difference(sum: &mut [Duration; 2], last: [Duration; 2], now: [Duration; 2]) {
    *sum = [0, 1].map(|kind| sum[kind] + now[kind].saturating_sub(last[kind]));
}

impl CpuTimes {
    /// `None` unless the list has `user_time` or `system_time`.
    pub(super) fn for_plan(plan: &Plan) -> Option<Self> {
        let asks = |event: Event<'_>| matches!(event.class().tool(), Some(Tool::UserTime | Tool::SystemTime));
        plan.events
            .events()
            .any(asks)
            .then(|| CpuTimes { last_of_tasks: Vec::new(), last_of_cpus: BTreeMap::new() })
    }

    pub(super) fn restart(&mut self, plan: &Plan, times: &mut Times) {
        times.starts_with_children += u32::from(times.has_children || has_children(plan));
        (self.last_of_tasks, self.last_of_cpus) = (of_tasks(plan), of_cpus(&plan.target));
    }

    pub(super) fn advance(&mut self, plan: &Plan, moment: &mut Moment) {
        let times = &mut moment.times;
        times.has_children = has_children(plan);
        for (last, now) in self.last_of_tasks.iter_mut().zip(of_tasks(plan)) {
            match (last, now) {
                (Some(last), Some(now)) => {
                    add_difference(times.cpu.get_or_insert_default(), std::mem::replace(last, now), now)
                }
                _ => times.lacks_cpu = true,
            }
        }
        for (cpu, now) in of_cpus(&plan.target) {
            match self.last_of_cpus.insert(cpu, now) {
                Some(last) => add_difference(moment.times_by_cpu.entry(cpu).or_default(), last, now),
                // The CPU has come online, and its time since then is unknown.
                None => times.lacks_cpu = true,
            }
        }
    }
}

fn has_children(plan: &Plan) -> bool {
    match &plan.target.scope {
        _ if !plan.target.inherit => false,
        &Scope::Command(id) => tasks::has_children(id),
        Scope::Threads { processes, .. } => processes.iter().any(|&id| tasks::has_children(id)),
        Scope::System(_) => false,
    }
}

/// The user and system time that each of the target's tasks has had. `None` for what cannot
/// be read, such as a thread that has ended.
fn of_tasks(plan: &Plan) -> Vec<Option<[Duration; 2]>> {
    let target = &plan.target;
    let of_process = |id: u32| ProcStat::of_process(id)?.times_with_children();
    match &target.scope {
        &Scope::Command(id) if target.inherit => {
            vec![sys::ended_child(id).ok().flatten().map(|usage| usage.times).or_else(|| of_process(id))]
        }
        Scope::Threads { processes, .. } if target.inherit && !processes.is_empty() => {
            processes.iter().copied().map(of_process).collect()
        }
        Scope::Command(_) | Scope::Threads { .. } => {
            let own = target.tasks().iter().map(|&id| ProcStat::of_thread(id)?.own_times());
            // The time of a thread's children is kept nowhere.
            own.chain(target.inherit.then_some(None)).collect()
        }
        Scope::System(_) => Vec::new(),
    }
}

/// The user and system time that each online CPU of a system-wide target has had. A cgroup has none of these.
fn of_cpus(target: &Target) -> BTreeMap<u32, [Duration; 2]> {
    if !matches!(&target.scope, Scope::System(cgroups) if cgroups.iter().all(Option::is_none)) {
        return BTreeMap::new();
    }
    let (stat, mut times) = (std::fs::read_to_string("/proc/stat").unwrap_or_default(), BTreeMap::new());
    for line in stat.lines().filter_map(|line| line.strip_prefix("cpu")).filter(|line| !line.starts_with(' '))
    {
        let numbers: Vec<u64> = line.split_whitespace().map_while(|word| word.parse().ok()).collect();
        if let [cpu, user, nice, system, ..] = numbers[..]
            && target.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu as u32))
        {
            times.insert(
                cpu as u32,
                [user + nice, system].map(|ticks| sys::clock_tick().mul_f64(ticks as f64)),
            );
        }
    }
    times
}

/// The value of a tool event that does not change during a run.
pub(crate) fn constant(machine: &Machine, target: &Target, tool: Tool) -> Option<u64> {
    let platform = machine.platform();
    let online = platform.online().ok()?;
    let distinct = |key: fn(CoreId) -> CoreId, cpus: &CpuSet| {
        cpus.iter()
            .map(|cpu| platform.core_of(cpu).ok().map(key))
            .collect::<Option<Vec<_>>>()
            .map(sorting::distinct)
    };
    let core = |id: CoreId| id;
    Some(match tool {
        Tool::Cores => distinct(core, online)?.len() as u64,
        Tool::Dies => distinct(|id| CoreId { cluster: 0, core: 0, ..id }, online)?.len() as u64,
        Tool::Packages => distinct(|id| CoreId { die: 0, cluster: 0, core: 0, ..id }, online)?.len() as u64,
        Tool::Cpus => platform.present_cpus()?.len() as u64,
        Tool::CpusOnline => online.len() as u64,
        Tool::SmtOn => platform.is_smt_on()?.into(),
        Tool::HasPmem => {
            platform.source.list("sys/firmware/acpi/tables").ok()?.iter().any(|table| table == "NFIT").into()
        }
        Tool::TargetCpu => target.is_system().into(),
        // Whether every thread of each measured core is measured.
        Tool::CoreWide => {
            let wanted = target.cpus.as_ref().unwrap_or(online).intersection(online);
            let cores = |cpus: &CpuSet| Some(distinct(core, cpus)?.len());
            (target.is_system() && cores(&wanted)? + cores(&online.without(&wanted))? == cores(online)?)
                .into()
        }
        Tool::Slots => machine.cores().find_map(|core| machine.load(core).ok()?.slots())?,
        Tool::TscFrequency => processor::tsc_frequency()?,
        Tool::Duration | Tool::UserTime | Tool::SystemTime => return None,
    })
}
