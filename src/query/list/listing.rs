//! The answer: events and PMUs, as a list shows them.

use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Diagnostic;
use crate::base::sorting;
use crate::machine::tables::by_unit::Spelled;
use crate::machine::tables::row::EventRow;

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
    pub(super) source: Source,
    pub(super) pmu: &'a str,
    pub(super) units: u32,
    /// A machine has thousands of vendor events, whose facts stay where they are.
    pub(super) vendor_event: Option<Spelled<'a>>,
    pub(super) own: Option<Box<OwnedDetails>>,
}

/// What no vendor's table says of an event.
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
        self.vendor_event.map(|event| event.entry().details()).unwrap_or_default()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.vendor_event.map_or("", Spelled::name), |own| &own.name)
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
        self.units as usize
    }

    /// Its encoding: terms such as `event=0xd1,umask=0x20`, or `type:config` for a generic event or a tracepoint.
    pub fn encoding(&self) -> &str {
        self.own.as_ref().map_or_else(|| self.vendor_event.map_or("", Spelled::terms), |own| &own.terms)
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
        self.row().description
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
        self.row().deprecated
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

/// The answer of [`Machine::list`](crate::Machine::list).
#[derive(Clone, Debug, Default)]
pub struct Listing<'a> {
    pub(super) events: Vec<Listed<'a>>,
    pub(super) pmus: Vec<ListedPmu<'a>>,
    pub(super) notes: Vec<Diagnostic>,
}

impl<'a> Listing<'a> {
    /// Joins the `parts` of a list, and sorts its events by source.
    pub(super) fn joined(parts: impl Iterator<Item = Self>) -> Self {
        let mut whole = Listing::default();
        for part in parts {
            whole.events.extend(part.events);
            whole.pmus.extend(part.pmus);
            whole.notes.extend(part.notes);
        }
        sorting::sort_by_key(&mut whole.events, |event| event.source);
        whole.notes.dedup_by(|a, b| a.message() == b.message());
        whole
    }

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
