//! What formulas may know of the machine and the target before anything is counted.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::backend::plan::target::{Scope, Target};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Result};
use crate::base::generic::Tool;
use crate::compile::events::EventList;
use crate::machine::Machine;
use crate::machine::pmu::Pmu;
use crate::machine::source::{CPUS, FileSource};

/// A literal such as `#num_cores`, whose value depends on the CPUs of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    Cpus,
    CpusOnline,
    Cores,
    Dies,
    Packages,
}

impl Extent {
    const ALL: [Extent; 5] =
        [Extent::Cpus, Extent::CpusOnline, Extent::Cores, Extent::Dies, Extent::Packages];

    pub(super) fn of(tool: Tool) -> Option<Extent> {
        Self::ALL.into_iter().find(|extent| extent.tool() == tool)
    }

    pub(super) fn tool(self) -> Tool {
        match self {
            Extent::Cpus => Tool::Cpus,
            Extent::CpusOnline => Tool::CpusOnline,
            Extent::Cores => Tool::Cores,
            Extent::Dies => Tool::Dies,
            Extent::Packages => Tool::Packages,
        }
    }

    /// Identifies the CPU, core, die or package that `cpu` is in.
    fn place(self, machine: &Machine, cpu: u32) -> Option<[u32; 4]> {
        let core = || machine.platform().core_of(cpu).ok();
        match self {
            Extent::Cpus | Extent::CpusOnline => Some([cpu, 0, 0, 0]),
            Extent::Cores => core().map(|at| [at.socket, at.die, at.cluster, at.core]),
            Extent::Dies => core().map(|at| [at.socket, at.die, 0, 0]),
            Extent::Packages => core().map(|at| [at.socket, 0, 0, 0]),
        }
    }

    fn places(self, machine: &Machine, cpus: &CpuSet) -> Option<HashSet<[u32; 4]>> {
        cpus.iter().map(|cpu| self.place(machine, cpu)).collect()
    }

    /// How many CPUs, cores, dies or packages `cpus` span. `None` if sysfs does not say.
    pub(super) fn count(self, machine: &Machine, cpus: &CpuSet) -> Option<usize> {
        if self == Extent::Cpus && machine.online_cpus().is_ok_and(|online| online == cpus) {
            let present = machine.platform().source.text(&format!("{CPUS}/present"));
            return Some(
                present.and_then(|text| text.parse::<CpuSet>().ok()).map_or(cpus.len(), |all| all.len()),
            );
        }
        Some(self.places(machine, cpus)?.len())
    }

    /// Whether `cpus` cover every core, die or package that they touch.
    pub(super) fn is_filled_by(self, machine: &Machine, cpus: &CpuSet) -> bool {
        let others = machine.online_cpus().map(|online| online.without(cpus)).unwrap_or_default();
        let places = || self.places(machine, cpus).zip(self.places(machine, &others));
        others.is_empty() || places().is_some_and(|(own, others)| own.is_disjoint(&others))
    }
}

#[derive(Clone)]
pub(super) struct MetricScope {
    pub machine: Machine,
    /// The core PMUs that events without a PMU resolve to.
    pub cores: Vec<Arc<Pmu>>,
    pub online: CpuSet,
    pub online_dies: OnceLock<Option<usize>>,
    /// The online CPUs of the target.
    pub cpus: CpuSet,
    /// The CPUs that the target is restricted to, online or not.
    pub wanted_cpus: Option<CpuSet>,
    pub follows_tasks: bool,
    /// Whether the target is tasks, and uncore events are counted for the whole system beside them.
    pub counts_uncore_beside_tasks: bool,
    pub has_cgroup: bool,
    /// Events that this user may not count, and why.
    pub denied: Vec<(String, Error)>,
    /// Restricts all events to one privilege level.
    pub level: Option<fn(EventList) -> EventList>,
}

impl MetricScope {
    pub(super) fn new(machine: &Machine, target: &Target) -> Result<Self> {
        let online = machine.online_cpus()?.clone();
        let cores = machine.chosen_cores().filter_map(|device| machine.load(device).ok());
        // Planning refuses a target without an online CPU, so that is no error here.
        let cpus =
            target.cpus.as_ref().map(|cpus| cpus.intersection(&online)).filter(|cpus| !cpus.is_empty());
        Ok(MetricScope {
            machine: machine.clone(),
            cores: cores.filter(|pmu| !pmu.cpus.is_empty()).cloned().collect(),
            cpus: cpus.unwrap_or_else(|| online.clone()),
            online,
            online_dies: OnceLock::new(),
            denied: Vec::new(),
            level: None,
            wanted_cpus: target.cpus.clone(),
            follows_tasks: !target.is_system(),
            counts_uncore_beside_tasks: !target.is_system() && target.counts_uncore_for_system,
            has_cgroup: target.cgroup_patterns.is_some()
                || matches!(&target.scope, Scope::System(cgroups) if cgroups.last().is_some_and(Option::is_some)),
        })
    }

    pub(super) fn covers(&self, cpus: &CpuSet) -> bool {
        !self.cpus.intersection(cpus).is_empty()
    }

    /// What one count of an uncore `pmu` covers: a die if the PMU is read on each, or else a package.
    pub(super) fn extent_of(&self, pmu: &Pmu) -> Extent {
        let dies = |cpus| Extent::Dies.count(&self.machine, cpus);
        let online_dies = *self.online_dies.get_or_init(|| dies(&self.online));
        if dies(&pmu.cpus) < online_dies { Extent::Packages } else { Extent::Dies }
    }

    /// The value of a literal that is constant for the run, on the core type `core`. `None` if it is unknown.
    pub(super) fn constant(&self, tool: Tool, core: Option<usize>) -> Option<f64> {
        let platform = self.machine.platform();
        let has_siblings =
            || Extent::Cores.count(&self.machine, &self.online).map(|cores| cores < self.online.len());
        match tool {
            Tool::SmtOn => platform.is_smt_on().or_else(has_siblings).map(f64::from),
            Tool::TargetCpu => Some(f64::from(!self.follows_tasks)),
            Tool::CoreWide => {
                let is_smt_off = platform.is_smt_on() == Some(false);
                let is_whole = !self.has_cgroup && Extent::Cores.is_filled_by(&self.machine, &self.cpus);
                Some(f64::from(!self.follows_tasks && (is_smt_off || is_whole)))
            }
            Tool::HasPmem => {
                let tables = platform.source.list("sys/firmware/acpi/tables").unwrap_or_default();
                Some(f64::from(tables.iter().any(|table| table == "NFIT")))
            }
            Tool::Slots => self.cores.get(core.unwrap_or(0))?.slots().map(|slots| slots as f64),
            Tool::TscFrequency => match &*platform.source {
                FileSource::Live(mounts) if !mounts.is_redirected() => {
                    crate::machine::processor::tsc_frequency().map(|hertz| hertz as f64)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// How many values the `?` of a formula takes. POWER's hypervisor counts by chip or by core.
    pub(super) fn parameter_values(&self, parameter: &str) -> u32 {
        let Some(pmu) = self.machine.pmus().find(|pmu| pmu.name == "hv_24x7") else { return 1 };
        let number = |file: &str| pmu.file(&format!("interface/{file}")).and_then(|text| text.parse().ok());
        let values = if parameter.eq_ignore_ascii_case("PerCore") {
            number("coresperchip")
        } else {
            number("sockets")
                .map(|sockets: u32| sockets.saturating_mul(number("chipspersocket").unwrap_or(1)))
        };
        values.unwrap_or(1).clamp(1, 1024)
    }
}
