//! PMUs, tracepoints and topology, read lazily from sysfs or from a snapshot by the same code.

pub(crate) mod derived;
pub(crate) mod drivers;
pub(crate) mod format;
mod identity;
pub(crate) mod named;
pub(crate) mod names;
#[cfg(feature = "cli")]
pub(crate) mod perf_texts;
pub(crate) mod platform;
pub(crate) mod pmu;
pub(crate) mod processor;
mod snapshot;
pub(crate) mod source;
pub(crate) mod symbols;
pub(crate) mod tables;
pub(crate) mod tracepoints;
mod uncore_cpus;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use names::family;
use platform::{Location, Platform};
use pmu::{BUILT_IN, Pmu, Role};
use source::{DEVICES, FileSource, Mounts, pmu_path};
use tables::Name;

use crate::base::arch::Arch;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Kind, Result, words};
use crate::base::generic::Generic;
use crate::base::sorting;

/// A machine to compile for: the one that this runs on, a snapshot of another, or a built-in model.
///
/// A `Machine` reads only the files that an expression needs, and each of those once. So it is cheap to make, gets
/// faster as it is used, and does not see CPUs or PMUs that come and go later. Clones share what was read.
#[derive(Clone)]
pub struct Machine(Arc<MachineState>);

#[derive(Clone, Default)]
struct MachineOptions {
    is_model: bool,
    /// The model that a derived machine was made from.
    derived_from: Option<&'static str>,
    description: String,
    /// The core PMU from `--cputype`. Bare names expand to no other core PMU.
    core_type: Option<String>,
    assumes_core_pmu: bool,
    /// Glob from `--pmu-filter`. Bare names and wildcards expand only to PMUs that match it.
    pmu_filter: Option<String>,
    /// Whether a uprobe's file is read only when the probe is opened, and not when it is compiled too.
    defers_uprobes: bool,
}

struct MachineState {
    platform: Arc<Platform>,
    options: MachineOptions,
    built_in: [Device; BUILT_IN.len()],
    /// Sorted by family and unit number: `uncore_cha_2` before `uncore_cha_10`.
    devices: OnceLock<Result<Vec<Device>>>,
    /// The PMU `cpu`, which is kept apart so that its events compile without listing the other PMUs.
    cpu: Device,
    cores: OnceLock<Vec<usize>>,
    /// Each name in any PMU's `events/`, in lower case and sorted, with the positions in `devices` of the units that
    /// have it.
    alias_owners: OnceLock<Vec<(String, Range<usize>)>>,
}

/// A PMU's folder in sysfs. Its files are read when they are first needed.
pub(crate) struct Device {
    pub name: String,
    alias: OnceLock<Option<String>>,
    pmu: OnceLock<Result<Arc<Pmu>>>,
}

/// The PMUs of [`BUILT_IN`].
#[derive(Clone, Copy)]
pub(crate) enum BuiltIn {
    Software,
    Tracepoint,
    Breakpoint,
    Tool,
}

/// Whether a PMU of this name is the core PMU of all CPUs.
fn is_sole_core(name: &str) -> bool {
    name == "cpu" || name == "cpum_cf"
}

impl Device {
    fn new(name: String) -> Self {
        Device { name, alias: OnceLock::new(), pmu: OnceLock::new() }
    }
}

impl Machine {
    fn new(platform: impl Into<Arc<Platform>>, options: MachineOptions) -> Self {
        Machine(Arc::new(MachineState {
            platform: platform.into(),
            options,
            built_in: BUILT_IN.map(|(name, _)| Device::new(name.into())),
            devices: OnceLock::new(),
            cpu: Device::new("cpu".into()),
            cores: OnceLock::new(),
            alias_owners: OnceLock::new(),
        }))
    }

    /// The machine that this program runs on.
    ///
    /// It honours perf's variables `SYSFS_PATH`, `PROCFS_PATH`, `TRACEFS_PATH` and `PERF_CPUID`, and passes
    /// `EVC_EVENTS_DIR` to [`with_events_dir`](Self::with_events_dir).
    ///
    /// # Errors
    /// If `EVC_EVENTS_DIR` is set and cannot be loaded.
    pub fn live() -> Result<Machine> {
        let cpuid = std::env::var("PERF_CPUID").ok().filter(|id| !id.is_empty());
        let machine = Machine::new(
            Platform::new(FileSource::Live(Mounts::from_env()), None, cpuid),
            MachineOptions::default(),
        );
        match std::env::var_os("EVC_EVENTS_DIR") {
            Some(folder) if !folder.is_empty() => machine.with_events_dir(folder),
            _ => Ok(machine),
        }
    }

    /// A copy of this machine with the vendor events in `folder`. They add to the embedded events, override those of
    /// the same name, and replace the events of any earlier folder.
    ///
    /// `folder` is perf's `pmu-events/arch`, one architecture's folder in it, or a plain folder of JSON files
    /// in that format.
    ///
    /// # Errors
    /// If a file cannot be used. The error names the file and the line.
    pub fn with_events_dir(&self, folder: impl AsRef<Path>) -> Result<Machine> {
        self.with_events_dirs(&[folder.as_ref()])
    }

    /// As [`with_events_dir`](Self::with_events_dir), with the events of all `folders`. A later folder overrides an
    /// earlier one.
    ///
    /// # Errors
    /// If a file cannot be used.
    #[doc(hidden)]
    pub fn with_events_dirs(&self, folders: &[&Path]) -> Result<Machine> {
        Ok(Machine::new(self.platform().with_events_dirs(folders)?, self.0.options.clone()))
    }

    /// A copy of this machine on which a name without a PMU expands to only one of the core PMUs, as with perf's
    /// `--cputype`. `name` is that PMU's name or its suffix: `atom` for `cpu_atom`.
    ///
    /// # Errors
    /// If there is no such core PMU.
    pub fn with_core_type(&self, name: &str) -> Result<Machine> {
        let has_suffix =
            |core: &&str| core.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'));
        let core = self.core_pmus().find(has_suffix).ok_or_else(|| {
            Error::error(
                Kind::UnknownPmu,
                format!("there is no core type {} on this machine", words::quote(name)),
            )
            .with_help(format!("its core PMUs are: {}", words::all(self.core_pmus())))
        })?;
        Ok(self.with_options(|options| options.core_type = Some(core.to_owned())))
    }

    /// A copy of this machine on which generic hardware events and raw codes compile even without a core PMU, as in
    /// perf. Their counts are then [unsupported](crate::State::Unsupported), and sampling `cycles` falls back to a
    /// clock.
    #[must_use]
    pub fn assuming_core_pmu(&self) -> Machine {
        self.with_options(|options| options.assumes_core_pmu = true)
    }

    /// A copy of this machine on which bare names and wildcards expand only to the PMUs that match `name`, as with
    /// perf's `--pmu-filter`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_pmu_filter(&self, name: &str) -> Machine {
        self.with_options(|options| options.pmu_filter = Some(name.into()))
    }

    /// A copy that does not read a uprobe's file while compiling, as the file may not be there yet, or not be the one that
    /// the target sees.
    #[doc(hidden)]
    #[must_use]
    pub fn deferring_uprobes(&self) -> Machine {
        self.with_options(|options| options.defers_uprobes = true)
    }

    pub(crate) fn defers_uprobes(&self) -> bool {
        self.0.options.defers_uprobes
    }

    fn with_options(&self, change: impl FnOnce(&mut MachineOptions)) -> Machine {
        let mut options = self.0.options.clone();
        change(&mut options);
        Machine::new(Arc::clone(self.platform()), options)
    }

    pub(crate) fn pmu_filter(&self) -> Option<&str> {
        self.0.options.pmu_filter.as_deref()
    }

    pub(crate) fn assumes_core_pmu(&self) -> bool {
        self.0.options.assumes_core_pmu
    }

    /// The core PMUs that a name without a PMU expands to.
    pub(crate) fn chosen_cores(&self) -> impl Iterator<Item = &Device> {
        self.cores()
            .filter(|device| self.0.options.core_type.as_ref().is_none_or(|chosen| *chosen == device.name))
    }

    /// The architecture, such as `x86_64` or `aarch64`.
    pub fn arch(&self) -> &str {
        self.platform().arch()
    }

    pub(crate) fn architecture(&self) -> Arch {
        self.platform().architecture()
    }

    /// The size of a machine word, in bytes.
    pub(crate) fn word_size(&self) -> u64 {
        if self.arch().contains("64") || self.arch() == "s390x" { 8 } else { 4 }
    }

    /// The CPU id that selects the vendor's table, such as `GenuineIntel-6-97-2`. On arm64 it is the first CPU's id.
    pub fn cpuid(&self) -> Option<&str> {
        self.platform().cpuid()
    }

    /// Whether this is a model rather than a real machine.
    pub fn is_model(&self) -> bool {
        self.0.options.is_model
    }

    pub(crate) fn derived_from(&self) -> Option<&'static str> {
        self.0.options.derived_from
    }

    /// Whether this machine came from [`live`](Self::live). Only then can its events be opened.
    pub fn is_live(&self) -> bool {
        matches!(*self.platform().source, FileSource::Live(_))
    }

    /// The description in a model or a snapshot. It may be empty.
    pub fn description(&self) -> &str {
        &self.0.options.description
    }

    /// The CPUs that are online.
    ///
    /// # Errors
    /// If the list of CPUs in sysfs is missing or malformed.
    pub fn online_cpus(&self) -> Result<&CpuSet> {
        self.platform().online()
    }

    /// The socket, die and core of an online CPU.
    ///
    /// # Errors
    /// If the CPU's topology in sysfs is missing or malformed.
    pub fn location(&self, cpu: u32) -> Result<Location> {
        self.platform().location(cpu)
    }

    /// The names of the core PMUs: several on a hybrid machine, and none in most virtual ones.
    pub fn core_pmus(&self) -> impl Iterator<Item = &str> {
        self.cores().map(|device| device.name.as_str())
    }

    pub(crate) fn platform(&self) -> &Arc<Platform> {
        &self.0.platform
    }

    pub(crate) fn load<'a>(&'a self, device: &'a Device) -> Result<&'a Arc<Pmu>> {
        self.loaded(if device.name == "cpu" { &self.0.cpu } else { device }).as_ref().map_err(Clone::clone)
    }

    fn loaded<'a>(&self, device: &'a Device) -> &'a Result<Arc<Pmu>> {
        device.pmu.get_or_init(|| Pmu::load(self.platform(), &device.name).map(Arc::new))
    }

    /// Whether a core PMU that cannot be loaded would have had the event `name`.
    pub(crate) fn may_have_event(&self, core: &Device, name: Name<'_>) -> bool {
        let stand_in = Pmu::new(self.platform(), &core.name, 0, Role::Core, CpuSet::default());
        // On arm64 the PMU's table depends on its CPU list, which may be the file that cannot be read.
        self.architecture() == Arch::Arm64
            || Generic::on_core(name.text).is_some()
            || !matches!(stand_in.event_called(name), Ok(None))
    }

    pub(crate) fn built_in(&self, which: BuiltIn) -> Result<&Arc<Pmu>> {
        self.load(&self.0.built_in[which as usize])
    }

    pub(crate) fn devices(&self) -> Result<&[Device]> {
        let list = || {
            let mut all = self.platform().source.list(DEVICES)?;
            all.extend(BUILT_IN.map(|(name, _)| name.to_owned()));
            sorting::sort_by(&mut all, |a, b| (family(a), a.len(), a).cmp(&(family(b), b.len(), b)));
            all.dedup();
            Ok(all.into_iter().map(Device::new).collect())
        };
        self.0.devices.get_or_init(list).as_deref().map_err(Clone::clone)
    }

    /// The PMUs that can be read.
    pub(crate) fn pmus(&self) -> impl Iterator<Item = &Arc<Pmu>> {
        self.devices().unwrap_or_default().iter().filter_map(|device| self.load(device).ok())
    }

    /// The second name that a device's `alias` file gives it.
    pub(crate) fn alias_of<'a>(&self, device: &'a Device) -> Option<&'a str> {
        device.alias.get_or_init(|| self.platform().source.text(&pmu_path(&device.name, "alias"))).as_deref()
    }

    /// The PMU named `cpu`, if there is one. It is then the only core PMU.
    pub(crate) fn usual_core(&self) -> Option<&Arc<Pmu>> {
        self.loaded(&self.0.cpu).as_ref().ok()
    }

    pub(crate) fn cores(&self) -> impl ExactSizeIterator<Item = &Device> + Clone {
        let has_cpu = self.usual_core().is_some();
        let devices =
            if has_cpu { std::slice::from_ref(&self.0.cpu) } else { self.devices().unwrap_or_default() };
        let find = || match devices.iter().position(|device| is_sole_core(&device.name)) {
            Some(only) => vec![only],
            None => {
                let has_cpus =
                    |name: &str| !matches!(self.platform().source.read(&pmu_path(name, "cpus")), Ok(None));
                (0..devices.len()).filter(|&index| has_cpus(&devices[index].name)).collect()
            }
        };
        self.0.cores.get_or_init(find).iter().map(|&index| &devices[index])
    }

    pub(crate) fn is_hybrid(&self) -> bool {
        self.cores().len() > 1
    }

    /// The positions in [`devices`](Self::devices) of the PMUs that have an event called `name` in sysfs.
    pub(crate) fn alias_owners(&self, name: &str) -> impl Iterator<Item = usize> {
        let all = self.0.alias_owners.get_or_init(|| {
            let (mut all, mut first) = (Vec::new(), 0);
            let list = |device: &Device| self.platform().source.list(&pmu_path(&device.name, "events"));
            // Only a live kernel guarantees that twins are alike. A snapshot may have been edited, and is cheap to
            // read.
            let are_twins = |a: &Device, b: &Device| self.is_live() && names::are_twins(&a.name, &b.name);
            for units in self.devices().unwrap_or_default().chunk_by(are_twins) {
                let positions = first..first + units.len();
                first = positions.end;
                for name in units.iter().find_map(|unit| list(unit).ok()).unwrap_or_default() {
                    all.push((name.to_ascii_lowercase(), positions.clone()));
                }
            }
            sorting::sort_by(&mut all, |(a, _), (b, _)| a.cmp(b));
            all
        });
        let from_first = all[all.partition_point(|(known, _)| **known < *name)..].iter();
        from_first.take_while(move |(known, _)| known == name).flat_map(|(_, positions)| positions.clone())
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("arch", &self.arch())
            .field("cpuid", &self.cpuid())
            .finish_non_exhaustive()
    }
}
