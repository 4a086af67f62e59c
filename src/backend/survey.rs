//! Finds out which kinds of events this user can measure on a machine.
//!
//! On the live machine each answer comes from opening such an event, which is closed at once. On any other it comes
//! from compiling one, and so says nothing of privileges.

use super::cgroup::Finder;
use super::plan::Plan;
use super::plan::sampling::options::Sampling;
use super::plan::target::Target;
use crate::base::diagnostic::words::all;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::events::EventList;
use crate::compile::lower::explain::NO_CORE;
use crate::machine::Machine;
use crate::machine::drivers::Maker;
use crate::machine::names::family;
use crate::machine::pmu::Pmu;
use crate::query::fit::answer::Verdict;
use crate::query::fit::{self, CounterNumbers};

/// No core has more general counters.
const MOST_COUNTERS: usize = 32;

const IN_A_GUEST: &str =
    "in a virtual machine, turn on its virtual PMU, or choose an instance type that has one";
const ON_BARE_METAL: &str = "use a bare-metal machine; most hypervisors hide this";

/// What there is of one kind of measurement, or an error with the cause of its absence and the cure.
pub(crate) type Finding = Result<String>;

/// The counters of one core PMU.
pub(crate) struct CoreCounters {
    pub pmu: String,
    /// How many general counters ran at once in a trial open.
    pub usable: Option<usize>,
    pub by_rules: Option<CounterNumbers>,
}

fn lacking(cause: impl AsRef<str>, cure: impl AsRef<str>) -> Error {
    Error::error(Kind::Unsupported, cause).with_help(cure)
}

/// The error for a PMU that sysfs lacks. `pmu` is the start of its name.
pub(crate) fn missing_pmu(machine: &Machine, what: &str, pmu: &str) -> Error {
    lacking(format!("no {what}"), machine.advice_on_missing_pmu(pmu).unwrap_or(ON_BARE_METAL.into()))
}

/// The first PMU of one of these families.
pub(crate) fn find_pmu<'a>(machine: &'a Machine, families: &[&str]) -> Option<&'a str> {
    let mut names = machine.devices().unwrap_or_default().iter().map(|device| device.name.as_str());
    names.find(|name| families.contains(&family(name)))
}

/// Opens `plan` without any fallback, if it is for the live machine.
fn open(plan: Plan) -> Result<()> {
    if !plan.events.machine.is_live() {
        return Ok(());
    }
    let counters = plan.strict().open()?;
    counters.notes().iter().find(|note| note.kind() == Kind::Unsupported).cloned().map_or(Ok(()), Err)
}

pub(crate) fn try_counting(events: &EventList, target: &Target) -> Result<()> {
    open(Plan::counting(events, target)?)
}

fn try_on_this_thread(machine: &Machine, expression: &str) -> Result<()> {
    try_counting(&machine.compile(expression)?, &Target::this_thread())
}

fn try_sampling(machine: &Machine, expression: &str) -> Result<()> {
    let options = Sampling::new().side_band(false);
    open(Plan::sampling(&machine.compile(expression)?, &Target::this_thread(), &options)?)
}

fn on_first_cpu(machine: &Machine, target: Target) -> Result<Target> {
    Ok(target.on_cpus(machine.online_cpus()?.first().into_iter().collect()))
}

pub(crate) fn software_events(machine: &Machine) -> Finding {
    try_on_this_thread(machine, "task-clock:u").map(|()| "clocks and page faults".into())
}

pub(crate) fn kernel_code(machine: &Machine) -> Finding {
    try_on_this_thread(machine, "page-faults:k").map(|()| "a task's events in the kernel too".into())
}

pub(crate) fn whole_system(machine: &Machine) -> Finding {
    try_counting(&machine.compile("cpu-clock")?, &on_first_cpu(machine, Target::system())?)?;
    Ok(format!("CPUs {}", machine.online_cpus()?))
}

pub(crate) fn counters(machine: &Machine) -> Result<Vec<CoreCounters>> {
    if machine.cores().len() == 0 {
        return Err(lacking(NO_CORE, IN_A_GUEST));
    }
    let mut found = Vec::new();
    for core in machine.cores() {
        let pmu = machine.load(core)?;
        if !pmu.cpus.is_empty() {
            let usable = if machine.is_live() { usable_counters(machine, pmu)? } else { None };
            found.push(CoreCounters {
                pmu: pmu.name.clone(),
                usable,
                by_rules: fit::counter_numbers(machine, pmu),
            });
        }
    }
    Ok(found)
}

/// The size of the largest group that runs. Branch misses have no fixed counter on any core. `None` if this process may
/// not run on the PMU's CPUs.
fn usable_counters(machine: &Machine, pmu: &Pmu) -> Result<Option<usize>> {
    let event = format!("{}/branch-misses/u", pmu.name);
    for size in 1..=MOST_COUNTERS {
        let trial = machine.compile(&format!("{{{}}}", vec![&*event; size].join(",")))?.probe()?;
        match trial.groups().iter().find(|group| group.verdict() != Verdict::Fits).map(|group| group.reason())
        {
            None => {}
            Some(_) if size > 1 => return Ok(Some(size - 1)),
            Some(reason) if reason.kind() == Kind::Target => return Ok(None),
            Some(reason) if reason.kind() == Kind::Counters => {
                return Err(lacking(
                    format!("no counter of `{}` is free", pmu.name),
                    "stop the program that holds them",
                ));
            }
            Some(reason) => return Err(reason.clone()),
        }
    }
    Ok(Some(MOST_COUNTERS))
}

pub(crate) fn precise_sampling(machine: &Machine) -> Finding {
    let (method, pmu) = match machine.maker() {
        _ if machine.cores().len() == 0 => return Err(lacking(NO_CORE, IN_A_GUEST)),
        Maker::Amd => ("IBS", "ibs_op"),
        Maker::Arm => ("SPE", "arm_spe"),
        Maker::Intel if machine.pmus().all(|pmu| pmu.capability("max_precise").unwrap_or(0) == 0) => {
            return Err(lacking("the core PMU offers no PEBS", ON_BARE_METAL));
        }
        Maker::Intel => return try_sampling(machine, "cycles:up").map(|()| "PEBS, as `cycles:p`".into()),
        Maker::Other => return try_sampling(machine, "cycles:up").map(|()| "as `cycles:p`".into()),
    };
    let unit = find_pmu(machine, &[pmu]).ok_or_else(|| missing_pmu(machine, &format!("`{pmu}` PMU"), pmu))?;
    // IBS cannot leave out the kernel.
    try_sampling(machine, &format!("{unit}//{}", if machine.maker() == Maker::Amd { "" } else { "u" }))?;
    Ok(format!("{method}, as `{pmu}//`"))
}

pub(crate) fn traces(machine: &Machine) -> Finding {
    match (find_pmu(machine, &["intel_pt", "cs_etm"]), machine.maker()) {
        (Some(pmu), _) => try_sampling(machine, &format!("{pmu}//u")).map(|()| format!("`{pmu}//`")),
        (None, Maker::Intel) => Err(missing_pmu(machine, "`intel_pt` PMU", "intel_pt")),
        (None, Maker::Arm) => Err(missing_pmu(machine, "`cs_etm` PMU", "cs_etm")),
        (None, _) => {
            Err(lacking("this CPU has no tracing unit", "sample branches (`record -b`) or call graphs"))
        }
    }
}

pub(crate) fn tracepoints(machine: &Machine) -> Finding {
    try_on_this_thread(machine, "sched:sched_switch").map(|()| "such as `sched:sched_switch`".into())
}

pub(crate) fn probes(machine: &Machine) -> Finding {
    // The first byte of a program is its header, which never runs.
    let kinds = [("uprobe", "path='/proc/self/exe',offset=0"), ("kprobe", "symbol=schedule")];
    let (mut working, mut first_error) = (Vec::new(), None);
    for (pmu, terms) in kinds.into_iter().filter(|(pmu, _)| find_pmu(machine, &[pmu]).is_some()) {
        let outcome =
            if machine.is_live() { try_on_this_thread(machine, &format!("{pmu}/{terms}/")) } else { Ok(()) };
        match outcome {
            Ok(()) => working.push(format!("{pmu}s")),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if working.is_empty() {
        let cure = "use a kernel that has CONFIG_UPROBE_EVENTS and CONFIG_KPROBE_EVENTS";
        return Err(first_error.unwrap_or_else(|| lacking("no `uprobe` or `kprobe` PMU", cure)));
    }
    Ok(if let [only] = &working[..] { format!("{only} only") } else { all(working) })
}

/// `None` unless the machine is live, because a snapshot has no mounts.
pub(crate) fn cgroups(machine: &Machine) -> Option<Finding> {
    let try_root = || {
        let root = Finder::default().root()?.to_owned();
        try_counting(&machine.compile("cpu-clock")?, &on_first_cpu(machine, Target::cgroup(&root))?)?;
        Ok(format!("below {}", root.display()))
    };
    machine.is_live().then(try_root)
}
