//! The events and PMUs that [`Machine::list`](crate::Machine::list) returns.

use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Diagnostic;
use crate::base::sorting;
use crate::machine::tables::by_unit::Spelled;
use crate::machine::tables::row::EventRow;

/// Where an event's name is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The kernel, for a generic hardware event.
    Hardware,
    /// The kernel, for a generic cache event.
    Cache,
    /// The kernel, for an event that it counts itself.
    Software,
    /// evc, for a tool event such as `duration_time`.
    Tool,
    /// A PMU's driver, in sysfs.
    Sysfs,
    /// The vendor's table.
    Vendor,
    /// tracefs.
    Tracepoint,
}

impl Source {
    /// The source's name in lower case.
    pub fn as_str(self) -> &'static str {
        ["hardware", "cache", "software", "tool", "sysfs", "vendor", "tracepoint"][self as usize]
    }
}

/// One named event, on one PMU or on all units of one.
#[derive(Clone, Debug)]
pub struct Listed<'a> {
    pub(super) source: Source,
    pub(super) pmu: &'a str,
    pub(super) units: usize,
    /// A vendor event is borrowed from its table, because a machine has thousands.
    pub(super) vendor_event: Option<Spelled<'a>>,
    pub(super) own: Option<Box<OwnedDetails>>,
}

/// The details of an event that is not a vendor's, or that has a scale or a unit.
#[derive(Clone, Debug)]
pub(super) struct OwnedDetails {
    pub(super) name: String,
    pub(super) terms: String,
    pub(super) aliases: &'static [&'static str],
    pub(super) scale: f64,
    pub(super) unit: String,
}

impl OwnedDetails {
    pub(super) fn new(name: impl Into<String>, terms: impl Into<String>) -> Self {
        OwnedDetails { name: name.into(), terms: terms.into(), aliases: &[], scale: 1.0, unit: String::new() }
    }
}

impl Listed<'_> {
    fn row(&self) -> EventRow<&str> {
        self.vendor_event.map(|event| event.entry.details()).unwrap_or_default()
    }

    /// The event's name.
    pub fn name(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.vendor_event.map_or("", Spelled::name), |own| &own.name)
    }

    /// The event's other spellings. A cache event has too many, so none are given.
    pub fn aliases(&self) -> &[&'static str] {
        self.own.as_ref().map_or(&[], |own| own.aliases)
    }

    /// An expression for the event on [`pmu`](Self::pmu) only.
    pub fn expression(&self) -> String {
        match self.source {
            Source::Software | Source::Tool | Source::Tracepoint => self.name().to_owned(),
            _ => format!("{}/{}/", self.pmu, self.name()),
        }
    }

    /// Where the event's name is defined.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The event's PMU, without the unit number if several units have the event.
    pub fn pmu(&self) -> &str {
        self.pmu
    }

    /// How many units of the PMU have the event.
    pub fn unit_count(&self) -> usize {
        self.units
    }

    /// The event's encoding: terms such as `event=0xd1,umask=0x20`, or `type:config` for a generic event or a
    /// tracepoint.
    pub fn encoding(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.vendor_event.map_or("", |event| event.terms), |own| &own.terms)
    }

    /// The factor that converts the event's count to its [`unit`](Self::unit).
    pub fn scale(&self) -> f64 {
        self.own.as_ref().map_or(1.0, |own| own.scale)
    }

    /// The unit of the scaled count, or an empty string.
    pub fn unit(&self) -> &str {
        self.own.as_ref().map_or("", |own| &own.unit)
    }

    /// The vendor's topic, such as `cache`, or an empty string.
    pub fn topic(&self) -> &str {
        self.row().topic
    }

    /// The vendor's description if an events directory supplies it, or an empty string.
    pub fn description(&self) -> &str {
        self.vendor_event.map_or("", |event| event.entry.essentials().description)
    }

    /// The counters that the vendor allows the event, such as `0,1,2,3`, or an empty string.
    pub fn counters(&self) -> &str {
        self.row().counters
    }

    /// The vendor's sampling period.
    pub fn period(&self) -> Option<u64> {
        Some(self.row().period.into()).filter(|&period| period != 0)
    }

    /// Whether the vendor has deprecated the event.
    pub fn is_deprecated(&self) -> bool {
        self.vendor_event.is_some_and(|event| event.entry.essentials().deprecated)
    }
}

/// A PMU, or all units of one.
#[derive(Clone, Debug)]
pub struct ListedPmu<'a> {
    pub(super) name: &'a str,
    pub(super) units: Vec<&'a str>,
    pub(super) cpus: CpuSet,
    pub(super) fields: Vec<(&'a str, String)>,
}

impl ListedPmu<'_> {
    /// The PMU's name, without the unit number if there are several units.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The names of the PMU's units.
    pub fn units(&self) -> &[&str] {
        &self.units
    }

    /// The online CPUs that the PMU counts on.
    pub fn cpus(&self) -> &CpuSet {
        &self.cpus
    }

    /// The PMU's format fields and their bits, such as `umask` and `config:8-15`.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, bits)| (*name, bits.as_str()))
    }
}

/// The answer of [`Machine::list`](crate::Machine::list).
#[derive(Clone, Debug, Default)]
pub struct Listing<'a> {
    pub(super) events: Vec<Listed<'a>>,
    pub(super) pmus: Vec<ListedPmu<'a>>,
    pub(super) notes: Vec<Diagnostic>,
}

impl<'a> Listing<'a> {
    /// Joins the `parts` of a list, and sorts its events by source.
    pub(super) fn joined(parts: Vec<Self>) -> Self {
        let mut whole = Listing::default();
        whole.events.reserve_exact(parts.iter().map(|part| part.events.len()).sum());
        for part in parts {
            whole.events.extend(part.events);
            whole.pmus.extend(part.pmus);
            whole.notes.extend(part.notes);
        }
        sorting::sort_by_key(&mut whole.events, |event| event.source);
        whole.notes.dedup_by(|a, b| a.message() == b.message());
        whole
    }

    /// Adds the events of `whole`, a list of everything, that `is_wanted`.
    #[cfg(feature = "cli")]
    pub(crate) fn widen(&mut self, whole: &Self, is_wanted: impl Fn(&Listed<'a>) -> bool) {
        let own = std::collections::HashSet::<_>::from_iter(
            self.events.iter().map(|event| (event.pmu, event.name())),
        );
        let kept =
            whole.events.iter().filter(|event| own.contains(&(event.pmu, event.name())) || is_wanted(event));
        self.events = kept.cloned().collect();
    }

    /// The events, sorted by source and PMU.
    pub fn events(&self) -> &[Listed<'a>] {
        &self.events
    }

    /// The PMUs whose names match, or that have one of the events.
    pub fn pmus(&self) -> &[ListedPmu<'a>] {
        &self.pmus
    }

    /// Warnings about what could not be read, and is therefore missing from the list.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}
