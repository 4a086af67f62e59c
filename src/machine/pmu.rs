//! One PMU: its type, CPUs, format fields and named events, each read when it is first needed.

use std::sync::{Arc, OnceLock};

use super::Platform;
use super::format::Bits;
use super::named::{ListedCounters, Measure, Named};
use super::source::pmu_path;
use super::{names, uncore_cpus};
use crate::base::arch::Arch;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::machine::tables::by_unit::Spelled;
use crate::machine::tables::row::{ANY_CORE, number};
use crate::machine::tables::wording::Wording;
use crate::machine::tables::{Name, Table, VendorEvent, cpuid};

/// What a PMU's events may share a group with, and where they count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Core,
    /// Counts for a package or a device, on the CPUs of its `cpumask`, and never for a task.
    Uncore,
    /// Writes a hardware trace to the AUX area.
    Trace,
    /// Needs no hardware counter, and may join any group.
    Software,
    /// Any other hardware, such as AMD's IBS.
    Other,
}

/// Whether a PMU sets uprobes or kprobes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probes {
    Uprobes,
    Kprobes,
}

/// The PMU of the tool events, such as `duration_time`, which evc measures itself.
pub(crate) const TOOL: &str = "tool";

/// PMUs that every kernel has under a fixed type, so that their events need no sysfs.
pub(crate) const BUILT_IN: [(&str, u32); 4] = [
    ("software", kind::SOFTWARE),
    ("tracepoint", kind::TRACEPOINT),
    ("breakpoint", kind::BREAKPOINT),
    (TOOL, u32::MAX),
];

/// Intel's event for slots on a general-purpose counter.
pub(crate) const GENERAL_SLOTS: &str = "topdown.slots_p";

const TRACERS: [&str; 5] = ["intel_pt", "intel_bts", "arm_spe", "cs_etm", "hisi_ptt"];

struct Alias {
    terms: String,
    measure: Option<Arc<Measure>>,
}

/// A file of `format/` or `events/`, which is read when it is first needed.
struct LazyFile<T> {
    name: String,
    content: OnceLock<Result<T>>,
}

struct Aliases {
    /// Each event's file, with the event's name in lower case.
    events: Vec<(String, LazyFile<Alias>)>,
    /// The sorted names of the files that describe the events, such as `energy-pkg.scale`.
    details: Vec<String>,
}

pub(crate) struct Pmu {
    pub name: String,
    pub kind: u32,
    pub role: Role,
    /// The online CPUs that the PMU covers.
    pub cpus: CpuSet,
    platform: Arc<Platform>,
    table: OnceLock<Table>,
    identifier: OnceLock<Option<String>>,
    formats: OnceLock<Result<Vec<LazyFile<Bits>>>>,
    aliases: OnceLock<Result<Aliases>>,
}

/// Whether Arm's architecture defines the event `code`, and a core says whether it has it.
pub(super) fn is_common_arm_event(code: u64) -> bool {
    matches!(code, 0x01..0x40 | 0x4000..0x4040)
}

fn cached<T>(cell: &OnceLock<Result<T>>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(load).as_ref().map_err(Clone::clone)
}

impl Pmu {
    pub(crate) fn new(platform: &Arc<Platform>, name: &str, kind: u32, role: Role, cpus: CpuSet) -> Self {
        Pmu {
            name: name.to_owned(),
            kind,
            role,
            cpus,
            platform: Arc::clone(platform),
            table: OnceLock::new(),
            identifier: OnceLock::new(),
            formats: OnceLock::new(),
            aliases: OnceLock::new(),
        }
    }

    pub(super) fn load(platform: &Arc<Platform>, name: &str) -> Result<Self> {
        let online = platform.online()?;
        if let Some(&(_, kind)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Ok(Pmu::new(platform, name, kind, Role::Software, online.clone()));
        }
        let path = |file| pmu_path(name, file);
        let cpu_list =
            |file| platform.source.parse(&path(file), "a list of CPUs", |text| text.parse::<CpuSet>().ok());
        let kind = platform.source.require(&path("type"), "a PMU's type number", |text| text.parse().ok())?;
        // An uncore unit has no `cpus` file, and a server has a hundred units, so the file is not looked for.
        let (role, cpus) = match if name.starts_with("uncore_") { None } else { cpu_list("cpus")? } {
            Some(cpus) => (Role::Core, Some(cpus)),
            None => match cpu_list("cpumask")? {
                cpus if TRACERS.iter().any(|tracer| name.starts_with(tracer)) => (Role::Trace, cpus),
                cpus if super::is_sole_core(name) => (Role::Core, cpus),
                Some(cpus) => (Role::Uncore, Some(uncore_cpus::corrected(platform, name, cpus))),
                None if ["kprobe", "uprobe", "msr"].contains(&name) => (Role::Software, None),
                None => (Role::Other, None),
            },
        };
        let cpus = cpus.map_or_else(|| online.clone(), |cpus| cpus.intersection(online));
        Ok(Pmu::new(platform, name, kind, role, cpus))
    }

    pub(crate) fn probes(&self) -> Option<Probes> {
        match self.name.as_str() {
            "uprobe" => Some(Probes::Uprobes),
            "kprobe" => Some(Probes::Kprobes),
            _ => None,
        }
    }

    fn path(&self, file: &str) -> String {
        pmu_path(&self.name, file)
    }

    /// The trimmed content of one of the PMU's files, such as `caps/max_precise`.
    pub(crate) fn file(&self, file: &str) -> Option<String> {
        self.platform.source.text(&self.path(file))
    }

    /// Reads the PMU's `cpus` or `cpumask` afresh.
    pub(crate) fn cpus_now(&self) -> Option<CpuSet> {
        let listed = self.file("cpus").or_else(|| self.file("cpumask"))?.parse().ok()?;
        Some(uncore_cpus::corrected(&self.platform, &self.name, listed))
    }

    /// The slots in a cycle of an Arm core. A guest reads 0 from sysfs, and then the core's manual decides.
    pub(crate) fn slots(&self) -> Option<u64> {
        self.capability("slots").filter(|&slots| slots > 0).or_else(|| self.table().documented_slots())
    }

    /// Whether this is an Intel core that has `slots` and the `topdown-*` events, and sysfs lacks them.
    pub(crate) fn has_hidden_slots(&self) -> bool {
        self.vendor_entry(GENERAL_SLOTS.into()).is_some() && !self.has_alias("topdown-retiring")
    }

    pub(crate) fn capability(&self, name: &str) -> Option<u64> {
        number(&self.file(&format!("caps/{name}"))?)
    }

    pub(crate) fn architecture(&self) -> Arch {
        self.platform.architecture()
    }

    pub(crate) fn family(&self) -> &str {
        names::family(&self.name)
    }

    /// The vendor table for the PMU's CPUs. On arm64, each core PMU may have a different table.
    pub(crate) fn table(&self) -> &Table {
        match self.role {
            Role::Core => self.table.get_or_init(|| self.platform.table_of(self.cpus.first())),
            _ => self.platform.table(),
        }
    }

    fn formats(&self) -> Result<&[LazyFile<Bits>]> {
        let entry = |name| LazyFile { name, content: OnceLock::new() };
        let load = || Ok(self.platform.source.list(&self.path("format"))?.into_iter().map(entry).collect());
        cached(&self.formats, load).map(Vec::as_slice)
    }

    fn bits(&self, entry: &LazyFile<Bits>) -> Result<Bits> {
        let path = || self.path(&["format/", &entry.name].concat());
        let load = || self.platform.source.require(&path(), "a format such as `config:0-7`", Bits::parse);
        cached(&entry.content, load).copied()
    }

    pub(crate) fn field(&self, name: &str) -> Result<Option<Bits>> {
        self.formats()?.iter().find(|file| file.name == name).map(|file| self.bits(file)).transpose()
    }

    /// The fields that can be read, in the order of their bits, wide ones first.
    pub(crate) fn fields(&self) -> Vec<(&str, Bits)> {
        let entries = self.formats().unwrap_or_default().iter();
        let mut fields: Vec<_> =
            entries.filter_map(|entry| Some((&*entry.name, self.bits(entry).ok()?))).collect();
        sorting::sort_by_key(&mut fields, |&(name, bits)| {
            (bits.word, bits.mask.trailing_zeros(), bits.mask.count_zeros(), name)
        });
        fields
    }

    fn aliases(&self) -> Result<&Aliases> {
        cached(&self.aliases, || {
            let is_detail = |name: &String| {
                [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end))
            };
            let (details, events): (Vec<_>, Vec<_>) =
                self.platform.source.list(&self.path("events"))?.into_iter().partition(is_detail);
            let entry =
                |name: String| (name.to_ascii_lowercase(), LazyFile { name, content: OnceLock::new() });
            Ok(Aliases { events: events.into_iter().map(entry).collect(), details })
        })
    }

    fn load_alias(&self, name: &str, details: &[String]) -> Result<Alias> {
        let source = &self.platform.source;
        let path = |end: &str| self.path(&["events/", name, end].concat());
        let has = |end: &str| details.binary_search(&[name, end].concat()).is_ok();
        let terms = source.require(&path(""), "a list of terms", |text| {
            (!text.is_empty()).then(|| text.replace(' ', ""))
        })?;
        let finite = |text: &str| text.parse().ok().filter(|scale: &f64| scale.is_finite());
        let read_scale = || source.require(&path(".scale"), "a number", finite);
        let read_unit = || source.require(&path(".unit"), "a unit", |text| Some(text.to_owned()));
        let measure = Measure {
            scale: if has(".scale") { read_scale()? } else { 1.0 },
            unit: if has(".unit") { read_unit()? } else { String::new() },
            per_package: has(".per-pkg"),
            snapshot: has(".snapshot"),
        };
        Ok(Alias { terms, measure: measure.shared() })
    }

    /// The names in `events/`, in lower case.
    pub(crate) fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.aliases().into_iter().flat_map(|aliases| &aliases.events).map(|(name, _)| name.as_str())
    }

    /// Whether `events/` has `name`, in lower case, whatever its file holds.
    pub(crate) fn has_alias(&self, name: &str) -> bool {
        self.alias_names().any(|known| known == name)
    }

    /// Whether `config` is one of Arm's common events and this core does not implement it. Arm's driver lists the
    /// implemented ones in sysfs, but opens the others without an error.
    pub(crate) fn lacks_common_event(&self, config: u64) -> bool {
        let code = config & 0xffff;
        let code_of = |name| number(self.alias(name).ok()??.wording.terms().strip_prefix("event=")?);
        is_common_arm_event(code)
            && self.role == Role::Core
            && self.architecture() == Arch::Arm64
            && self.has_alias("cpu_cycles")
            && !self.alias_names().any(|name| code_of(name) == Some(code))
    }

    /// The event of `events/` called `name`, in lower case.
    pub(crate) fn alias(&self, name: &str) -> Result<Option<Named<'_>>> {
        let aliases = self.aliases()?;
        let Some((_, entry)) = aliases.events.iter().find(|(known, _)| known == name) else {
            return Ok(None);
        };
        let alias = cached(&entry.content, || self.load_alias(&entry.name, &aliases.details))?;
        let wording = Wording::Text { name: &entry.name, terms: &alias.terms };
        Ok(Some(Named { measure: alias.measure.clone(), ..Named::plain(wording) }))
    }

    /// Whether a vendor event with this `pmu` and `compat` is one of this PMU's.
    pub(crate) fn suits(&self, unit: &str, compat: &str) -> bool {
        self.suits_as(&self.name, unit, compat)
    }

    /// Like [`suits`](Self::suits), for the twin of this PMU that is called `name`.
    pub(crate) fn suits_as(&self, name: &str, unit: &str, compat: &str) -> bool {
        if self.role == Role::Core {
            return unit == ANY_CORE || unit == name;
        }
        let identifier = || self.identifier.get_or_init(|| self.file("identifier")).as_deref();
        names::is_table_unit(unit, name)
            && (compat.is_empty()
                || identifier().is_some_and(|identifier| cpuid::is_full_match(compat, identifier)))
    }

    /// The names of the PMU's events, from the vendor's table and from sysfs. A name may appear twice.
    pub(crate) fn event_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for list in self.table().by_unit().iter().filter(|list| self.suits(list.unit().0, list.unit().1)) {
            names.extend(list.iter().map(Spelled::name));
        }
        names.extend(self.alias_names());
        names
    }

    pub(crate) fn vendor_entry(&self, name: Name<'_>) -> Option<VendorEvent<'_>> {
        self.table().find(name, |unit, compat| self.suits(unit, compat))
    }

    /// The event called `name`, in lower case. The vendor's table overrides sysfs.
    pub(crate) fn event(&self, name: &str) -> Result<Option<Named<'_>>> {
        self.event_called(name.into())
    }

    /// Like [`event`](Self::event), for a name that has been looked up in the tables once to be tried on several PMUs.
    pub(crate) fn event_called(&self, name: Name<'_>) -> Result<Option<Named<'_>>> {
        match self.vendor_entry(name) {
            Some(entry) => {
                self.vendor_event(entry, if name.is_dotted { None } else { Some(name.text) }).map(Some)
            }
            None => self.alias(name.text),
        }
    }

    /// A vendor's event on this PMU. If `name_in_sysfs` is given, the sysfs event of that name supplies the scale and
    /// flags that the table lacks. Callers leave it out for a dotted name, which saves reading `events/`.
    pub(crate) fn vendor_event<'a>(
        &'a self,
        entry: VendorEvent<'a>,
        name_in_sysfs: Option<&str>,
    ) -> Result<Named<'a>> {
        let row = entry.essentials();
        let in_sysfs = match name_in_sysfs {
            Some(name) => self.alias(name)?.and_then(|alias| alias.measure),
            None => None,
        };
        let mut measure = in_sysfs.map_or(Measure::PLAIN, Arc::unwrap_or_clone);
        measure.per_package |= row.per_package;
        if let Ok(scale) = row.scale.parse() {
            (measure.scale, measure.unit) = (scale, row.unit.to_owned());
        }
        let counters = match entry {
            VendorEvent::Loaded(_) => ListedCounters::parse(row.counters),
            VendorEvent::Packed(_) => ListedCounters::default(),
        };
        Ok(Named { wording: entry.wording(), period: row.period, measure: measure.shared(), counters })
    }
}
