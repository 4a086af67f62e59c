//! Tool events: the values that evc supplies in place of the kernel, such as `user_time` and `num_cpus`.

use std::time::Duration;

use super::moment::Times;
use crate::backend::plan::Plan;
use crate::backend::plan::target::{Scope, Target};
use crate::backend::tasks::{self, ProcStat};
use crate::base::cpus::CpuSet;
use crate::base::generic::Tool;
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::machine::platform::Location;
use crate::machine::{Machine, processor};
use crate::sys;

/// Adds up the target's user and system time while the events are enabled.
pub(super) struct CpuTimes {
    /// What [`so_far`] gave at the last read.
    last: Vec<Option<[Duration; 2]>>,
}

impl CpuTimes {
    /// `None` unless the list has `user_time` or `system_time`.
    pub(super) fn for_plan(plan: &Plan) -> Option<Self> {
        let asks = |event: Event<'_>| matches!(event.class(), Class::Tool(Tool::UserTime | Tool::SystemTime));
        plan.events.events().any(asks).then(|| CpuTimes { last: Vec::new() })
    }

    pub(super) fn restart(&mut self, plan: &Plan, times: &mut Times) {
        times.starts_with_children += u32::from(times.has_children || has_children(plan));
        self.last = so_far(plan);
    }

    pub(super) fn advance(&mut self, plan: &Plan, times: &mut Times) {
        times.has_children = has_children(plan);
        for (last, now) in self.last.iter_mut().zip(so_far(plan)) {
            let (Some(last), Some(now)) = (last, now) else {
                times.lacks_cpu = true;
                continue;
            };
            let sums = times.cpu.get_or_insert_default();
            *sums = [0, 1].map(|kind| sums[kind] + now[kind].saturating_sub(last[kind]));
            *last = now;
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

/// The user and system time that each of the target's tasks, or its CPUs together, have had. `None` for what cannot
/// be read, such as a thread that has ended.
fn so_far(plan: &Plan) -> Vec<Option<[Duration; 2]>> {
    let target = &plan.target;
    let of_process = |id: u32| ProcStat::of_process(id)?.times_with_children();
    match &target.scope {
        &Scope::Command(id) if target.inherit => {
            vec![sys::ended_child(id).ok().flatten().or_else(|| of_process(id))]
        }
        Scope::Threads { processes, .. } if target.inherit && !processes.is_empty() => {
            processes.iter().copied().map(of_process).collect()
        }
        Scope::Command(_) | Scope::Threads { .. } => {
            let own = target.tasks().iter().map(|&id| ProcStat::of_thread(id)?.own_times());
            // The time of a thread's children is kept nowhere.
            own.chain(target.inherit.then_some(None)).collect()
        }
        // The times in /proc/stat are not a cgroup's.
        Scope::System(cgroups) if cgroups.iter().any(Option::is_some) => vec![None],
        Scope::System(_) => {
            let ticks =
                std::fs::read_to_string("/proc/stat").map(|stat| system_ticks(&stat, target.cpus.as_ref()));
            vec![ticks.ok().map(|ticks| ticks.map(|count| sys::clock_tick().mul_f64(count as f64)))]
        }
    }
}

fn system_ticks(stat: &str, cpus: Option<&CpuSet>) -> [u64; 2] {
    let mut sums = [0; 2];
    for line in stat.lines().filter_map(|line| line.strip_prefix("cpu")).filter(|line| !line.starts_with(' '))
    {
        let numbers: Vec<u64> = line.split_whitespace().map_while(|word| word.parse().ok()).collect();
        if let [cpu, user, nice, system, ..] = numbers[..]
            && cpus.is_none_or(|cpus| cpus.contains(cpu as u32))
        {
            sums = [sums[0] + user + nice, sums[1] + system];
        }
    }
    sums
}

/// The value of a tool event that does not change during a run.
pub(crate) fn constant(machine: &Machine, target: &Target, tool: Tool) -> Option<u64> {
    let platform = machine.platform();
    let online = platform.online().ok()?;
    let distinct = |key: fn(Location) -> (u32, u32, u32), cpus: &CpuSet| {
        cpus.iter()
            .map(|cpu| platform.location(cpu).ok().map(key))
            .collect::<Option<Vec<_>>>()
            .map(sorting::distinct)
    };
    let core = |place: Location| (place.socket, place.die, place.core);
    Some(match tool {
        Tool::Cores => distinct(core, online)?.len() as u64,
        Tool::Dies => distinct(|place| (place.socket, place.die, 0), online)?.len() as u64,
        Tool::Packages => distinct(|place| (place.socket, 0, 0), online)?.len() as u64,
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
        Tool::Slots => machine.pmus().find_map(|pmu| pmu.capability("slots")).filter(|&slots| slots > 0)?,
        Tool::TscFrequency => processor::tsc_frequency()?,
        Tool::Duration | Tool::UserTime | Tool::SystemTime => return None,
    })
}
