//! The figures that evc supplies itself, such as `user_time` and `num_cpus`.

use std::collections::HashSet;
use std::time::Duration;

use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::backend::sys;
use crate::base::cpus::CpuSet;
use crate::base::generic::Tool;
use crate::machine::host::Location;
use crate::machine::source::CPUS;

/// The user and system time that each of the target's tasks, or its CPUs together, have had so far. `None` for
/// what cannot be read, such as a thread that has ended.
pub(super) fn cpu_times(plan: &Plan) -> Vec<Option<[Duration; 2]>> {
    let ticks = |count: u64| sys::clock_tick().mul_f64(count as f64);
    let of_task = |path: String, with_children: bool| {
        let stat = std::fs::read_to_string(path).ok()?;
        // The name in brackets may hold anything. Own and children's times are the 14th to 17th fields.
        let fields: Vec<u64> = stat
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .skip(11)
            .take(4)
            .filter_map(|field| field.parse().ok())
            .collect();
        let [user, system, children_user, children_system] = fields.try_into().ok()?;
        let children = u64::from(with_children);
        Some([ticks(user + children * children_user), ticks(system + children * children_system)])
    };
    let inherit = plan.target.inherit;
    match &plan.target.scope {
        Scope::Command(id) if inherit => {
            vec![sys::ended_child(*id).ok().flatten().or_else(|| of_task(format!("/proc/{id}/stat"), true))]
        }
        Scope::Threads { processes, .. } if inherit && !processes.is_empty() => {
            processes.iter().map(|id| of_task(format!("/proc/{id}/stat"), true)).collect()
        }
        Scope::Command(_) | Scope::Threads { .. } => {
            let own =
                plan.target.tasks().iter().map(|id| of_task(format!("/proc/{id}/task/{id}/stat"), false));
            // The time of a thread's children is kept nowhere.
            own.chain(inherit.then_some(None)).collect()
        }
        // The times in /proc/stat are not a cgroup's.
        Scope::System(cgroups) if cgroups.iter().any(Option::is_some) => vec![None],
        Scope::System(_) => vec![
            std::fs::read_to_string("/proc/stat")
                .ok()
                .map(|stat| system_ticks(&stat, plan.target.cpus.as_ref()).map(ticks)),
        ],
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

/// A figure that does not change during a run.
pub(super) fn constant(plan: &Plan, tool: Tool) -> Option<u64> {
    let host = plan.events.machine.host();
    let online = host.online().ok()?;
    let distinct = |key: fn(Location) -> (u32, u32, u32), cpus: &CpuSet| {
        cpus.iter().map(|cpu| host.location(cpu).ok().map(key)).collect::<Option<HashSet<_>>>()
    };
    let core = |place: Location| (place.socket, place.die, place.core);
    Some(match tool {
        Tool::Cores => distinct(core, online)?.len() as u64,
        Tool::Dies => distinct(|place| (place.socket, place.die, 0), online)?.len() as u64,
        Tool::Packages => distinct(|place| (place.socket, 0, 0), online)?.len() as u64,
        Tool::Cpus => host.source.text(&format!("{CPUS}/present"))?.parse::<CpuSet>().ok()?.len() as u64,
        Tool::CpusOnline => online.len() as u64,
        Tool::SmtOn => host.is_smt_on()?.into(),
        Tool::HasPmem => {
            host.source.list("sys/firmware/acpi/tables").ok()?.iter().any(|table| table == "NFIT").into()
        }
        Tool::TargetCpu => plan.target.is_system().into(),
        // Whether every thread of each measured core is measured.
        Tool::CoreWide => {
            let wanted = plan.target.cpus.as_ref().unwrap_or(online).intersection(online);
            (plan.target.is_system()
                && distinct(core, &wanted)?.is_disjoint(&distinct(core, &online.without(&wanted))?))
            .into()
        }
        Tool::Slots => {
            plan.events.machine.pmus().find_map(|pmu| pmu.capability("slots")).filter(|&slots| slots > 0)?
        }
        Tool::TscFrequency => crate::machine::processor::tsc_frequency()?,
        Tool::Duration | Tool::UserTime | Tool::SystemTime => return None,
    })
}
