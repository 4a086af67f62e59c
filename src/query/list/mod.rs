//! Lists a machine's named events and PMUs.

pub(crate) mod listing;
mod wanted;
#[cfg(feature = "cli")]
pub(crate) mod words;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use listing::{Listed, ListedPmu, Listing, OwnedDetails, Source};
use wanted::Wanted;

use super::fit;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Kind, Result, Severity};
use crate::base::generic::{Generic, Tool};
use crate::base::sorting;
use crate::compile::lower::names::define;
use crate::machine::named::Named;
use crate::machine::names::{are_twins, family};
use crate::machine::pmu::{Pmu, Role, TOOL};
use crate::machine::tables::by_unit::UnitEvents;
use crate::machine::tables::is_dotted;
use crate::machine::{Device, Machine};

/// A list starts one extra thread for this many jobs, up to [`MAX_EXTRA_THREADS`].
const JOBS_PER_THREAD: usize = 24;
const MAX_EXTRA_THREADS: usize = 3;

/// A part of the list that does not depend on the others.
#[derive(Clone, Copy)]
enum Job<'a, 's> {
    /// Lists the tool events, and warns if the events directory has nothing for this CPU.
    ToolEvents,
    /// Lists the events of all units of one PMU.
    Family(&'a [Device]),
    /// Lists the tracepoints of one system, such as `sched`.
    Tracepoints(&'s str),
    /// Warns that tracefs cannot be read.
    NoTracepoints(&'s Error),
}

impl Machine {
    /// Lists this machine's named events and its PMUs.
    ///
    /// `pattern` is a glob or a part of a name, in any letter case; or a PMU, a topic or a [`Source`]. An empty one
    /// matches everything. A large sysfs or tracefs is read on a few threads.
    ///
    /// # Errors
    /// If the PMUs cannot be listed. Anything else that cannot be read is reported in [`Listing::notes`].
    pub fn list(&self, pattern: &str) -> Result<Listing<'_>> {
        let (wanted, devices) = (&Wanted::new(pattern)?, self.devices()?);
        let families = devices.chunk_by(|a, b| family(&a.name) == family(&b.name));
        let mut jobs = Vec::from_iter([Job::ToolEvents].into_iter().chain(families.map(Job::Family)));
        let systems = self.tracing_systems();
        match &systems {
            Ok(systems) => jobs.extend(systems.iter().map(|system| Job::Tracepoints(system))),
            Err(error) => jobs.push(Job::NoTracepoints(error)),
        }
        let lister = || Lister { machine: self, wanted, listing: Listing::default() };

        // Most of the time goes to reading sysfs and tracefs, so each thread takes the next job until none is left.
        let parts = vec![OnceLock::new(); jobs.len()];
        let next = AtomicUsize::new(0);
        let work = || loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(&job) = jobs.get(index) else { break };
            parts[index].get_or_init(|| lister().run(job));
        };
        let extra_threads = if self.is_live() { jobs.len() / JOBS_PER_THREAD } else { 0 };
        thread::scope(|scope| {
            for _ in 0..extra_threads.min(MAX_EXTRA_THREADS) {
                // If a thread cannot be started, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        Ok(Listing::joined(parts.into_iter().filter_map(OnceLock::into_inner).collect()))
    }
}

/// One unit of a PMU. All [twins](are_twins) share the `pmu` of the first, so that only its files are read.
#[derive(Clone, Copy)]
struct Unit<'a> {
    name: &'a str,
    pmu: &'a Pmu,
}

/// The name to show for some units of one PMU: the unit's own if there is one, or else their family.
fn name_of<'a>(units: &[Unit<'a>]) -> &'a str {
    if let [only] = units { only.name } else { units[0].pmu.family() }
}

struct Lister<'a, 'w> {
    machine: &'a Machine,
    wanted: &'w Wanted,
    listing: Listing<'a>,
}

impl<'a> Lister<'a, '_> {
    fn run(mut self, job: Job<'a, '_>) -> Listing<'a> {
        match job {
            Job::ToolEvents => self.add_tools(),
            Job::Family(devices) => {
                for units in self.units(devices).chunk_by(|unit, _| unit.pmu.role != Role::Core) {
                    self.add_pmu(units);
                }
            }
            Job::Tracepoints(system) => {
                if let Err(error) = self.add_tracepoints(system) {
                    self.warn(error.with_help("some tracepoints are missing from the list"));
                }
            }
            Job::NoTracepoints(error) => {
                self.warn(error.clone().with_help("tracepoints are missing from the list"))
            }
        }
        self.listing
    }

    fn warn(&mut self, error: Error) {
        self.listing.notes.push(error.with_severity(Severity::Warning));
    }

    fn push(&mut self, source: Source, pmu: &'a str, units: usize, details: OwnedDetails) {
        let own = Some(Box::new(details));
        self.listing.events.push(Listed { source, pmu, units, vendor_event: None, own });
    }

    fn units(&mut self, devices: &'a [Device]) -> Vec<Unit<'a>> {
        let mut units: Vec<Unit<'_>> = Vec::new();
        for device in devices {
            let name = &device.name;
            match units.last() {
                Some(&last) if are_twins(last.name, name) => {
                    units.push(Unit { name, ..last });
                }
                _ => match self.machine.load(device) {
                    Ok(pmu) => units.push(Unit { name, pmu }),
                    Err(error) => self.warn(error),
                },
            }
        }
        units
    }

    /// Adds the events of `units`, and the PMU itself.
    fn add_pmu(&mut self, units: &[Unit<'a>]) {
        let (name, first, events_before) = (name_of(units), units[0].pmu, self.listing.events.len());
        self.add_generic_events(first);
        self.add_sysfs_events(units);
        self.add_vendor_events(units);
        let has_events = self.listing.events.len() > events_before;
        if name != TOOL && (has_events || self.wanted.has_name(name) || self.wanted.has_pmu(name)) {
            self.listing.pmus.push(ListedPmu {
                name,
                units: units.iter().map(|unit| unit.name).collect(),
                cpus: units
                    .chunk_by(|a, b| a.pmu.cpus == b.pmu.cpus)
                    .fold(CpuSet::default(), |cpus, alike| cpus.union(&alike[0].pmu.cpus)),
                fields: first.fields().into_iter().map(|(name, bits)| (name, bits.to_string())).collect(),
            });
        }
    }

    fn add_generic_events(&mut self, pmu: &'a Pmu) {
        if pmu.role != Role::Core && pmu.kind != kind::SOFTWARE {
            return;
        }
        let lacking = fit::lacking(self.machine, pmu);
        let is_one_of_several = pmu.role == Role::Core && self.machine.is_hybrid();
        let extension = if is_one_of_several { u64::from(pmu.kind) << 32 } else { 0 };
        for generic in Generic::all().filter(|generic| !lacking.contains(generic)) {
            let source = match (generic.kind, pmu.role) {
                (kind::SOFTWARE, _) if pmu.kind == kind::SOFTWARE => Source::Software,
                (kind::HARDWARE, Role::Core) => Source::Hardware,
                (kind::CACHE, Role::Core) => Source::Cache,
                _ => continue,
            };
            let (name, aliases) = (generic.name(), generic.spellings().get(1..).unwrap_or_default());
            let is_wanted = self.wanted.has_event(source, &pmu.name, &name, "")
                || aliases.iter().any(|alias| self.wanted.has_name(alias));
            // If the PMU has its own event of this name, that event is listed instead.
            if is_wanted && matches!(pmu.event(&name.to_ascii_lowercase()), Ok(None)) {
                let encoding = format!("{}:{:#x}", generic.kind, generic.config | extension);
                let (scale, unit) = if generic.is_clock() { (1e-6, "msec") } else { (1.0, "") };
                let details = OwnedDetails::new(name, encoding);
                self.push(
                    source,
                    &pmu.name,
                    1,
                    OwnedDetails { aliases, scale, unit: unit.into(), ..details },
                );
            }
        }
    }

    fn add_vendor_events(&mut self, units: &[Unit<'a>]) {
        let (events_before, mut lists_used) = (self.listing.events.len(), 0);
        for list in units[0].pmu.table().by_unit() {
            let (unit, compat) = list.unit();
            let owners: Vec<Unit<'_>> =
                units.iter().copied().filter(|own| own.pmu.suits_as(own.name, unit, compat)).collect();
            if !owners.is_empty() {
                self.add_entries(list, name_of(units), &owners);
                lists_used += 1;
            }
        }
        // Of two events with one name, the overridden one comes second, and is dropped.
        if lists_used > 1 {
            let mut own = self.listing.events.split_off(events_before);
            sorting::sort_by(&mut own, |a, b| (a.pmu, a.name()).cmp(&(b.pmu, b.name())));
            own.dedup_by(|a, b| (a.pmu, a.name()) == (b.pmu, b.name()));
            self.listing.events.extend(own);
        }
    }

    /// Adds the events of `list`. `owners` are the units of the PMU `shown` that have them.
    fn add_entries(&mut self, list: &'a UnitEvents, shown: &str, owners: &[Unit<'a>]) {
        let (pmu, owners_name) = (owners[0].pmu, name_of(owners));
        if self.wanted.is_everything() {
            self.listing.events.reserve(list.iter().len());
        }
        for event in list.iter() {
            let (name, entry) = (event.name(), event.entry);
            if !self.wanted.is_everything()
                && !self.wanted.has_event(Source::Vendor, shown, name, entry.details().topic)
            {
                continue;
            }
            let named = pmu.vendor_event(entry, if is_dotted(name) { None } else { Some(name) });
            // The table has events for fields that this kernel lacks. They cannot be counted here.
            let Some(named) = named.ok().filter(|named| define(pmu, named).is_ok()) else { continue };
            let is_scaled =
                named.measure.as_ref().is_some_and(|own| own.scale != 1.0 || !own.unit.is_empty());
            let own = if is_scaled { Some(Box::new(details_of(&named))) } else { None };
            let (source, units, vendor_event) = (Source::Vendor, owners.len(), Some(event));
            self.listing.events.push(Listed { source, pmu: owners_name, units, vendor_event, own });
        }
    }

    fn add_sysfs_events(&mut self, units: &[Unit<'a>]) {
        let mut owners_by_event: BTreeMap<&str, Vec<Unit<'_>>> = BTreeMap::new();
        for &unit in units {
            for name in unit.pmu.alias_names().filter(|&name| unit.pmu.vendor_entry(name.into()).is_none()) {
                owners_by_event.entry(name).or_default().push(unit);
            }
        }
        owners_by_event.retain(|name, _| self.wanted.has_event(Source::Sysfs, name_of(units), name, ""));
        for (name, owners) in owners_by_event {
            let pmu = owners[0].pmu;
            match pmu.alias(name).and_then(|named| named.map(|named| usable(pmu, named)).transpose()) {
                Ok(Some(named)) => {
                    self.push(Source::Sysfs, name_of(&owners), owners.len(), details_of(&named))
                }
                Ok(None) => {}
                Err(error) => self.warn(error),
            }
        }
    }

    fn add_tools(&mut self) {
        if let Some(problem) = self.machine.platform().unserved_cpu() {
            let help = "check its `mapfile.csv` and its architecture";
            self.warn(Error::error(Kind::File, problem).with_help(help));
        }
        for tool in Tool::all(self.machine.architecture()) {
            if self.wanted.has_event(Source::Tool, TOOL, tool.name(), "") {
                let unit = if tool.is_time() { "ns" } else { "" }.into();
                self.push(Source::Tool, TOOL, 1, OwnedDetails { unit, ..OwnedDetails::new(tool.name(), "") });
            }
        }
    }

    fn add_tracepoints(&mut self, system: &str) -> Result<()> {
        for name in self.machine.tracepoints_of(system)? {
            let full = format!("{system}:{name}");
            if !self.wanted.has_event(Source::Tracepoint, "", &full, "") {
                continue;
            }
            match self.machine.tracepoint_id(system, &name) {
                Ok(Some(id)) => {
                    let encoding = format!("2:{id:#x}");
                    self.push(Source::Tracepoint, "tracepoint", 1, OwnedDetails::new(full, encoding))
                }
                Ok(None) => {}
                Err(error) if error.kind() == Kind::Permission => return Err(error),
                Err(error) => self.warn(error),
            }
        }
        Ok(())
    }
}

/// Returns `named`, or the reason why `pmu` cannot encode it.
fn usable<'a>(pmu: &Pmu, named: Named<'a>) -> Result<Named<'a>> {
    define(pmu, &named).map(|_| named)
}

fn details_of(named: &Named<'_>) -> OwnedDetails {
    let details = OwnedDetails::new(named.wording.name(), named.wording.terms());
    match &named.measure {
        Some(measure) => OwnedDetails { scale: measure.scale, unit: measure.unit.clone(), ..details },
        None => details,
    }
}
