//! What a machine can count.

use std::collections::{BTreeMap, HashMap};

use crate::base::arch::Arch;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Severity};
use crate::base::generic::{Generic, Tool};
use crate::base::limits;
use crate::compile::lower::names::define;
use crate::machine::Machine;
use crate::machine::names::{family, is_glob};
use crate::machine::pmu::{Named, Pmu, Role, TOOL};
use crate::machine::tables::Entry;
use crate::machine::tables::row::Row;

/// Who gives an event its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The kernel, for a generic hardware event.
    Hardware,
    /// The kernel, for a generic cache event.
    Cache,
    /// The kernel, for an event that it counts itself.
    Software,
    /// evc, for a figure such as `duration_time`.
    Tool,
    /// A PMU's driver, in sysfs.
    Sysfs,
    /// The vendor's table.
    Vendor,
    /// tracefs.
    Tracepoint,
}

impl Source {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        ["hardware", "cache", "software", "tool", "sysfs", "vendor", "tracepoint"][self as usize]
    }
}

/// One named event, on one PMU or on all units of one.
#[derive(Clone, Debug)]
pub struct Listed<'a> {
    source: Source,
    pmu: &'a str,
    units: usize,
    /// A machine has thousands of vendor events, whose facts stay where they are.
    entry: Option<Entry<'a>>,
    own: Option<Box<Facts>>,
}

/// What no vendor's table says of an event.
#[derive(Clone, Debug)]
struct Facts {
    name: String,
    terms: String,
    aliases: &'static [&'static str],
    scale: f64,
    unit: String,
}

impl Listed<'_> {
    fn row(&self) -> Row<&str> {
        self.entry.map(Entry::row).unwrap_or_default()
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.entry.map_or("", Entry::name), |own| &own.name)
    }

    /// Its other spellings. Those of cache events are too many to give.
    pub fn aliases(&self) -> &[&'static str] {
        self.own.as_ref().map_or(&[], |own| own.aliases)
    }

    /// An expression for it on [`pmu`](Self::pmu) and no other.
    pub fn expression(&self) -> String {
        match self.source {
            Source::Software | Source::Tool | Source::Tracepoint => self.name().to_owned(),
            _ => format!("{}/{}/", self.pmu, self.name()),
        }
    }

    /// Who names it.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Its PMU, without the units' numbers if there are several.
    pub fn pmu(&self) -> &str {
        self.pmu
    }

    /// How many units of the PMU have it.
    pub fn unit_count(&self) -> usize {
        self.units
    }

    /// Its encoding: terms such as `event=0xd1,umask=0x20`, or `type:config` for a generic event or a tracepoint.
    #[inline]
    pub fn encoding(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.entry.map_or("", Entry::terms), |own| &own.terms)
    }

    /// What to multiply its count by to get [`unit`](Self::unit)s.
    pub fn scale(&self) -> f64 {
        self.own.as_ref().map_or(1.0, |own| own.scale)
    }

    /// The unit of its scaled count, or nothing.
    pub fn unit(&self) -> &str {
        self.own.as_ref().map_or("", |own| &own.unit)
    }

    /// The vendor's topic, such as `cache`, or nothing.
    pub fn topic(&self) -> &str {
        self.row().topic
    }

    /// The vendor's description if an events directory supplies it, or nothing.
    pub fn description(&self) -> &str {
        match self.entry {
            Some(Entry::Loaded(row)) => &row.description,
            _ => "",
        }
    }

    /// The counters that the vendor allows it, such as `0,1,2,3`, or nothing.
    pub fn counters(&self) -> &str {
        self.row().counters
    }

    /// The vendor's sampling period.
    pub fn period(&self) -> Option<u64> {
        (self.row().period != 0).then_some(self.row().period.into())
    }

    /// Whether the vendor advises against it.
    pub fn is_deprecated(&self) -> bool {
        match self.entry {
            Some(Entry::Packed(record)) => record.is_deprecated(),
            _ => self.row().deprecated,
        }
    }
}

/// A PMU, or all units of one.
#[derive(Clone, Debug)]
pub struct ListedPmu<'a> {
    name: &'a str,
    units: Vec<&'a str>,
    cpus: CpuSet,
    fields: Vec<(&'a str, String)>,
}

impl ListedPmu<'_> {
    /// Its name, without the units' numbers if there are several.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The names of its units.
    pub fn units(&self) -> &[&str] {
        &self.units
    }

    /// The online CPUs that it counts on.
    pub fn cpus(&self) -> &CpuSet {
        &self.cpus
    }

    /// Its format fields and their bits, such as `umask` and `config:8-15`.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, bits)| (*name, bits.as_str()))
    }
}

/// The answer of [`Machine::list`].
#[derive(Clone, Debug, Default)]
pub struct Listing<'a> {
    events: Vec<Listed<'a>>,
    pmus: Vec<ListedPmu<'a>>,
    notes: Vec<Diagnostic>,
}

impl<'a> Listing<'a> {
    /// The events, by source and PMU.
    pub fn events(&self) -> &[Listed<'a>] {
        &self.events
    }

    /// The PMUs whose names match, or that have one of the events.
    pub fn pmus(&self) -> &[ListedPmu<'a>] {
        &self.pmus
    }

    /// What could not be read, and is missing from the list.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

/// One unit of a PMU. The kernel's uncore driver makes all units of one kind alike, and a server has a hundred, so
/// for those `pmu` is the first of them.
#[derive(Clone, Copy)]
struct Unit<'a> {
    name: &'a str,
    pmu: &'a Pmu,
}

struct Lister<'a> {
    /// In lower case.
    pattern: String,
    listing: Listing<'a>,
}

impl<'a> Lister<'a> {
    fn matches(&self, name: &str) -> bool {
        self.pattern.is_empty() || {
            let name = name.to_ascii_lowercase();
            if is_glob(&self.pattern) {
                fast_glob::glob_match(&self.pattern, &name)
            } else {
                name.contains(&self.pattern)
            }
        }
    }

    fn is_pmu_wanted(&self, pmu: &str) -> bool {
        let is_it = |name: &str| name.eq_ignore_ascii_case(self.pattern.trim_end_matches('/'));
        is_it(pmu) || is_it(pmu.trim_start_matches("uncore_")) || family(&self.pattern) == pmu
    }

    fn wants(&self, source: Source, pmu: &str, name: &str, topic: &str) -> bool {
        let short = match source {
            Source::Hardware => "hw",
            Source::Software => "sw",
            _ => "",
        };
        self.matches(name)
            || [source.as_str(), short, topic].contains(&&*self.pattern)
            || self.is_pmu_wanted(pmu)
    }

    fn warn(&mut self, error: Error) {
        self.listing.notes.push(error.with_severity(Severity::Warning));
    }

    fn push(&mut self, source: Source, pmu: &'a str, name: String, terms: String) -> &mut Facts {
        self.listing.events.push(Listed { source, pmu, units: 1, entry: None, own: None });
        let last = self.listing.events.len() - 1;
        self.listing.events[last].own.insert(Box::new(Facts {
            name,
            terms,
            aliases: &[],
            scale: 1.0,
            unit: String::new(),
        }))
    }

    fn generic(&mut self, machine: &Machine, pmu: &'a Pmu) {
        if pmu.role != Role::Core && pmu.kind != kind::SOFTWARE {
            return;
        }
        let lacking = crate::query::fit::lacking(machine, pmu);
        for generic in Generic::all() {
            let source = match (generic.kind, pmu.role) {
                (kind::SOFTWARE, _) if pmu.kind == kind::SOFTWARE => Source::Software,
                (kind::HARDWARE, Role::Core) => Source::Hardware,
                (kind::CACHE, Role::Core) => Source::Cache,
                _ => continue,
            };
            let (name, aliases) = (generic.name(), generic.spellings().get(1..).unwrap_or_default());
            let is_wanted =
                self.wants(source, &pmu.name, &name, "") || aliases.iter().any(|alias| self.matches(alias));
            // The PMU's own entry wins, and is listed in its place.
            if is_wanted
                && matches!(pmu.event(&*name.to_ascii_lowercase()), Ok(None))
                && !lacking.contains(&generic)
            {
                let extension =
                    if machine.is_hybrid() && pmu.role == Role::Core { u64::from(pmu.kind) << 32 } else { 0 };
                let encoding = format!("{}:{:#x}", generic.kind, generic.config | extension);
                let listed = self.push(source, &pmu.name, name, encoding);
                listed.aliases = aliases;
                if generic.is_clock() {
                    (listed.scale, listed.unit) = (1e-6, "msec".into());
                }
            }
        }
    }

    fn tools(&mut self, arch: Arch) {
        for (name, tool) in Tool::all(arch).map(|tool| (tool.name(), tool)) {
            if self.wants(Source::Tool, TOOL, name, "") {
                self.push(Source::Tool, TOOL, name.into(), "".into()).unit =
                    if tool.is_time() { "ns" } else { "" }.into();
            }
        }
    }

    /// `owners` are the units of the PMU `shown` that have the event. `entry` is its vendor's, if it has one.
    fn named(
        &mut self,
        shown: &'a str,
        owners: &[Unit<'a>],
        named: Result<Named<'a>>,
        entry: Option<Entry<'a>>,
    ) {
        match named.and_then(|named| define(owners[0].pmu, &named).map(|_| named)) {
            Ok(named) => {
                let (scale, unit) =
                    named.measure.as_ref().map_or((1.0, ""), |measure| (measure.scale, &measure.unit));
                let facts = || {
                    Box::new(Facts {
                        name: named.name.into(),
                        terms: named.terms.into(),
                        aliases: &[],
                        scale,
                        unit: unit.into(),
                    })
                };
                self.listing.events.push(Listed {
                    source: if entry.is_some() { Source::Vendor } else { Source::Sysfs },
                    pmu: if let [only] = owners { only.name } else { shown },
                    units: owners.len(),
                    entry,
                    own: (entry.is_none() || (scale, unit) != (1.0, "")).then(facts),
                });
            }
            // The table has events for fields that this kernel lacks. They cannot be counted here.
            Err(_) if entry.is_some() => {}
            Err(error) => self.warn(error),
        }
    }

    /// `lists` are the vendor's events for this kind of CPU.
    fn family(&mut self, shown: &'a str, units: &[Unit<'a>], lists: &[Vec<Entry<'a>>]) {
        let (first, mut lists_used) = (self.listing.events.len(), 0);
        for list in lists {
            let (unit, compat) = list[0].unit();
            let owners: Vec<Unit<'_>> =
                units.iter().copied().filter(|own| own.pmu.suits_as(own.name, unit, compat)).collect();
            lists_used += usize::from(!owners.is_empty());
            for &entry in list.iter().take_while(|_| !owners.is_empty()) {
                let (name, terms) = (entry.name(), entry.terms());
                if self.pattern.is_empty() || self.wants(Source::Vendor, shown, name, entry.row().topic) {
                    let is_dotted = name.bytes().any(|byte| byte == b'.');
                    let named = match entry {
                        Entry::Packed(record) if is_dotted && !record.has_scale() => {
                            Ok(Named { name, terms, ..Named::default() })
                        }
                        _ => owners[0].pmu.vendor_event(entry, is_dotted),
                    };
                    self.named(shown, &owners, named, Some(entry));
                }
            }
        }
        // An event that another overrides comes behind it.
        if lists_used > 1 {
            let mut own = self.listing.events.split_off(first);
            own.sort_by(|a, b| (a.pmu, a.name()).cmp(&(b.pmu, b.name())));
            own.dedup_by(|a, b| (a.pmu, a.name()) == (b.pmu, b.name()));
            self.listing.events.extend(own);
        }
        let mut aliases: BTreeMap<&str, Vec<Unit<'_>>> = BTreeMap::new();
        for &unit in units {
            for name in unit.pmu.alias_names().filter(|&name| unit.pmu.vendor_entry(name.into()).is_none()) {
                aliases.entry(name).or_default().push(unit);
            }
        }
        for (name, owners) in aliases {
            if self.wants(Source::Sysfs, shown, name, "")
                && let Some(named) = owners[0].pmu.alias(name).transpose()
            {
                self.named(shown, &owners, named, None);
            }
        }
    }

    fn tracepoints(&mut self, machine: &Machine) -> Result<()> {
        for (system, name) in machine.tracepoint_names()? {
            let full = format!("{system}:{name}");
            if self.wants(Source::Tracepoint, "", &full, "") {
                match machine.tracepoint_id(&system, &name) {
                    Ok(Some(id)) => {
                        _ = self.push(Source::Tracepoint, "tracepoint", full, format!("2:{id:#x}"))
                    }
                    Ok(None) => {}
                    Err(error) if error.kind() == Kind::Permission => return Err(error),
                    Err(error) => self.warn(error),
                }
            }
        }
        Ok(())
    }
}

impl Machine {
    /// The events that this machine has by name, and its PMUs.
    ///
    /// `pattern` is a glob or a part of a name, in any letter case; or a PMU, a topic or a [`Source`]. An empty one
    /// matches everything.
    ///
    /// # Errors
    /// If the PMUs cannot be listed. What else cannot be read is in [`Listing::notes`].
    pub fn list(&self, pattern: &str) -> Result<Listing<'_>> {
        if pattern.len() > limits::NAME_BYTES {
            return Err(Error::error(
                Kind::Limit,
                format!("the pattern is longer than the limit of {} bytes", limits::NAME_BYTES),
            ));
        }
        // A pattern is as in an expression, where braces are no part of a glob.
        let pattern = pattern.trim().to_ascii_lowercase().replace('{', "\\{");
        let mut lister = Lister { pattern, listing: Listing::default() };
        if let Some(problem) = self.host().unserved_cpu() {
            lister.warn(
                Error::error(Kind::File, problem).with_help("check its `mapfile.csv` and its architecture"),
            );
        }
        let mut all: Vec<Unit<'_>> = Vec::new();
        for device in self.devices()? {
            let is_alike = |last: &&Unit<'_>| {
                device.name.starts_with("uncore_") && last.pmu.family() == family(&device.name)
            };
            match all
                .last()
                .filter(is_alike)
                .map_or_else(|| self.load(device).map(|pmu| &**pmu), |last| Ok(last.pmu))
            {
                Ok(pmu) => all.push(Unit { name: &device.name, pmu }),
                Err(error) => lister.warn(error),
            }
        }
        let mut tables = HashMap::new();
        for units in all.chunk_by(|a, b| a.pmu.family() == b.pmu.family() && a.pmu.role != Role::Core) {
            let (before, first) = (lister.listing.events.len(), units[0].pmu);
            let name = if let [only] = units { only.name } else { first.family() };
            lister.generic(self, first);
            lister.family(
                name,
                units,
                tables.entry(first.table().model.name).or_insert_with(|| first.table().by_unit()),
            );
            if name != TOOL
                && (lister.listing.events.len() > before
                    || lister.matches(name)
                    || lister.is_pmu_wanted(name))
            {
                lister.listing.pmus.push(ListedPmu {
                    name,
                    units: units.iter().map(|unit| unit.name).collect(),
                    cpus: units.iter().fold(CpuSet::default(), |cpus, unit| cpus.union(&unit.pmu.cpus)),
                    fields: first.fields().into_iter().map(|(name, bits)| (name, bits.to_string())).collect(),
                });
            }
        }
        lister.tools(self.architecture());
        if let Err(error) = lister.tracepoints(self) {
            lister.warn(error.with_help("tracepoints are missing from the list"));
        }
        lister.listing.events.sort_by_key(|event| event.source);
        Ok(lister.listing)
    }
}
