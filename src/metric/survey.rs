//! What a user can measure on a machine: the backend's survey of events, and the metrics that most people want.

use super::request::MetricRequest;
use super::resolved::{Metric, topdown_level};
use super::topdown::STALLS;
use crate::backend::plan::target::Target;
use crate::backend::survey::{self, CoreCounters, Finding};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::machine::Machine;
use crate::machine::drivers::Maker;
use crate::query::fit::CounterNumbers;

/// One kind of measurement on one machine.
pub(crate) struct Ability {
    /// Its name in JSON.
    pub name: &'static str,
    /// `None` if only the live machine can tell.
    pub finding: Option<Finding>,
}

pub(crate) struct Survey {
    pub abilities: Vec<Ability>,
    pub counters: Vec<CoreCounters>,
    /// The deepest top-down level on any core type, or 0.
    pub topdown_level: u32,
}

impl Survey {
    pub(crate) fn of(machine: &Machine) -> Survey {
        let counters = survey::counters(machine);
        let depths = counters.as_ref().map_err(Clone::clone).and_then(|_| topdown_depths(machine));
        let topdown_level = depths.iter().flatten().map(|depth| depth.level).max().unwrap_or(0);
        let findings = [
            ("software-events", Some(survey::software_events(machine))),
            ("kernel-code", Some(survey::kernel_code(machine))),
            ("whole-system", Some(survey::whole_system(machine))),
            (
                "hardware-counters",
                Some(
                    counters.as_deref().map(|cores| describe_counters(machine, cores)).map_err(Clone::clone),
                ),
            ),
            ("top-down", Some(depths.and_then(|depths| topdown(machine, &depths)))),
            ("power", Some(power(machine))),
            ("memory-bandwidth", Some(memory_bandwidth(machine))),
            ("precise-sampling", Some(survey::precise_sampling(machine))),
            ("traces", Some(survey::traces(machine))),
            ("tracepoints", Some(survey::tracepoints(machine))),
            ("probes", Some(survey::probes(machine))),
            ("cgroups", survey::cgroups(machine)),
        ];
        let abilities = findings.into_iter().map(|(name, finding)| Ability { name, finding }).collect();
        Survey { abilities, counters: counters.unwrap_or_default(), topdown_level }
    }
}

fn describe_numbers(CounterNumbers { least_general, most_general, fixed }: CounterNumbers) -> String {
    let range = if least_general < most_general { format!(" to {most_general}") } else { String::new() };
    let fixed = if fixed > 0 { format!(" and {fixed} fixed") } else { String::new() };
    format!("{least_general}{range} general{fixed}")
}

fn describe_counters(machine: &Machine, cores: &[CoreCounters]) -> String {
    let describe = |core: &CoreCounters| {
        let number = match (core.usable, core.by_rules.map(describe_numbers)) {
            (Some(usable), Some(rules)) => format!("{usable} general ones ran at once, of {rules}"),
            (Some(usable), None) => format!("{usable} general ones ran at once"),
            (None, Some(rules)) => rules,
            (None, None) => "an unknown number".into(),
        };
        let lacks_one = core
            .usable
            .zip(core.by_rules)
            .is_some_and(|(usable, rules)| usable + 1 == rules.least_general as usize);
        let cause =
            if lacks_one && machine.platform().has_watchdog() { " (the NMI watchdog holds one)" } else { "" };
        format!("{}: {number}{cause}", core.pmu)
    };
    cores.iter().map(describe).collect::<Vec<_>>().join("; ")
}

/// How far one core type's top-down hierarchy goes.
pub(crate) struct TopdownDepth {
    core_type: Option<String>,
    pub level: u32,
}

/// For each core type that has level 1, the deepest level that it and all above have a metric for.
pub(crate) fn topdown_depths(machine: &Machine) -> Result<Vec<TopdownDepth>> {
    let metrics = machine.metrics_where(|row| topdown_level(row).is_some())?;
    let depth = |core_type: Option<&str>| {
        let has = |&level: &u32| {
            metrics.iter().any(|own| own.core_type() == core_type && own.level() == Some(level))
        };
        Some(TopdownDepth { core_type: core_type.map(Into::into), level: (1..).take_while(has).last()? })
    };
    Ok([None].into_iter().chain(machine.core_pmus().map(Some)).filter_map(depth).collect())
}

fn topdown(machine: &Machine, depths: &[TopdownDepth]) -> Finding {
    let list = machine.compile_metrics(&MetricRequest::new().topdown(1), &Target::this_thread())?;
    if let Some(problem) = list.metrics().iter().find_map(Metric::problem) {
        return Err(problem.clone());
    }
    if list.metrics().iter().all(|metric| STALLS.contains(&metric.name())) {
        return Ok("only stalled cycles, since this CPU does not count slots".into());
    }
    let describe = |depth: &TopdownDepth| match &depth.core_type {
        Some(core_type) => format!("{core_type}: to level {}", depth.level),
        None => format!("to level {}", depth.level),
    };
    let is_indirect = machine.pmus().any(|pmu| pmu.has_hidden_slots());
    let levels = depths.iter().map(describe).collect::<Vec<_>>().join("; ");
    Ok(levels + if is_indirect { ", from general-purpose events" } else { "" })
}

/// Tries the metric `name` on the whole system. `missing` is the error if the machine lacks its events.
fn uncore_metric(machine: &Machine, name: &str, missing: Error) -> Finding {
    let system = Target::system();
    let list = machine.compile_metrics(&MetricRequest::new().metrics(name), &system);
    let list = list.map_err(|error| if error.kind() == Kind::File { error } else { missing })?;
    survey::try_counting(list.events(), &system)?;
    Ok(format!("`-M {name}`"))
}

fn power(machine: &Machine) -> Finding {
    let missing = match (machine.maker(), survey::find_pmu(machine, &["power"])) {
        (_, Some(_)) => survey::missing_pmu(machine, "event `power/energy-pkg/`", "power"),
        (Maker::Intel | Maker::Amd, None) => survey::missing_pmu(machine, "`power` PMU", "power"),
        _ => Error::error(Kind::Unsupported, "this CPU has no `power` PMU")
            .with_help("the board may have sensors in /sys/class/hwmon"),
    };
    uncore_metric(machine, "package_power", missing)
}

fn memory_bandwidth(machine: &Machine) -> Finding {
    let pmu = match machine.maker() {
        Maker::Intel => "uncore_imc",
        Maker::Amd => "amd_df",
        Maker::Arm => "arm_cmn",
        Maker::Other => "",
    };
    let missing = match survey::find_pmu(machine, &[pmu]) {
        Some(_) => {
            Error::error(Kind::Unsupported, format!("evc knows no events of `{pmu}` for this CPU's memory"))
                .with_help("an events directory (`--events-dir`) can supply them")
        }
        None => survey::missing_pmu(machine, "PMU of a memory controller", pmu),
    };
    uncore_metric(machine, "dram_bandwidth", missing)
}
