//! Vendors' events and metrics: the embedded tables, and a user's events directory that overrides them.

mod built;
pub(crate) mod by_unit;
pub(crate) mod cpu_facts;
pub(crate) mod cpuid;
mod document;
mod encoding;
mod event_corrections;
mod layout;
#[cfg(feature = "cli")]
pub(crate) mod meanings;
pub(crate) mod metric_row;
mod object;
pub(crate) mod overlay;
pub(crate) mod packed;
pub(crate) mod packed_metrics;
pub(crate) mod row;
mod upstream;
pub(crate) mod wording;

use std::sync::{Arc, OnceLock};

use by_unit::UnitEvents;
use metric_row::MetricRow;
use overlay::Overlay;
use packed::{Namesakes, Packed, PackedEvent};
use row::EventRow;
use wording::Wording;

/// The folder of `pmu-events/` for an architecture as `uname -m` or Rust names it.
pub(crate) fn table_arch(arch: &str) -> &str {
    let folders = [
        ("x86", "x86"),
        ("i", "x86"),
        ("aarch64", "arm64"),
        ("p", "powerpc"),
        ("s390", "s390"),
        ("riscv", "riscv"),
    ];
    folders.iter().find(|(prefix, _)| arch.starts_with(prefix)).map_or(arch, |(_, folder)| folder)
}

/// Whether `name` has a dot, like `inst_retired.any`. Only vendors' names do.
pub(crate) fn is_dotted(name: &str) -> bool {
    name.contains('.')
}

/// An event's name in lower case, ready to be looked up in several tables.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub text: &'a str,
    pub embedded: Namesakes,
    pub is_dotted: bool,
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(text: &'a str) -> Self {
        Name { text, embedded: Namesakes::of(text), is_dotted: is_dotted(text) }
    }
}

/// One vendor event, either embedded or loaded from an events directory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VendorEvent<'a> {
    Packed(PackedEvent),
    Loaded(&'a EventRow<String>),
}

impl<'a> VendorEvent<'a> {
    /// The event's row. For an embedded event, the name and the terms are left empty.
    pub(crate) fn details(self) -> EventRow<&'a str> {
        match self {
            VendorEvent::Packed(record) => record.details(),
            VendorEvent::Loaded(row) => row.borrowed(),
        }
    }

    /// As [`details`](Self::details), but an embedded event has only [what compiling needs](PackedEvent::essentials).
    pub(crate) fn essentials(self) -> EventRow<&'a str> {
        match self {
            VendorEvent::Packed(record) => record.essentials(),
            VendorEvent::Loaded(row) => row.borrowed(),
        }
    }

    pub(crate) fn wording(self) -> Wording<'a> {
        match self {
            VendorEvent::Packed(record) => Wording::Packed(record),
            VendorEvent::Loaded(row) => Wording::Text { name: &row.name, terms: &row.terms },
        }
    }

    /// The event's `pmu` and `compat`.
    pub(crate) fn unit(self) -> (&'a str, &'a str) {
        match self {
            VendorEvent::Packed(record) => record.unit(),
            VendorEvent::Loaded(row) => (&row.pmu, &row.compat),
        }
    }
}

/// The vendor events and metrics of one kind of CPU.
#[derive(Clone, Default)]
pub(crate) struct Table {
    pub model: Packed,
    /// The events of PMUs that are known by their `identifier`, whatever the CPU.
    system: Packed,
    /// The rows of the user's events directory.
    overlay: Option<Arc<Overlay>>,
    /// The id by which the tables know the CPU.
    cpuid: Option<String>,
    by_unit: Arc<OnceLock<Vec<UnitEvents>>>,
}

impl Table {
    pub(crate) fn new(arch: &str, cpuid: Option<&str>, overlay: Option<Arc<Overlay>>) -> Self {
        let model = cpuid.and_then(cpuid::table_for).and_then(Packed::named).unwrap_or_default();
        let system = Packed::named(&format!("{}/system", table_arch(arch))).unwrap_or_default();
        let cpuid = cpuid.map(|id| cpu_facts::same_as(id).unwrap_or_else(|| id.to_owned()));
        Table { model, system, overlay, cpuid, by_unit: Arc::default() }
    }

    /// The slots in a cycle of this Arm core, by its manual.
    pub(crate) fn documented_slots(&self) -> Option<u64> {
        cpu_facts::slots(self.cpuid.as_deref()?)
    }

    /// Whether the two tables have the same content.
    pub(crate) fn is(&self, other: &Table) -> bool {
        let overlay = |table: &Table| table.overlay.as_ref().map(Arc::as_ptr);
        self.model.name == other.model.name && overlay(self) == overlay(other)
    }

    /// Whether the table's CPU id matches `pattern`. An Arm pattern may lack its leading zeros, as it does in formulas.
    pub(crate) fn is_for(&self, pattern: &str) -> bool {
        let Some(own) = &self.cpuid else { return false };
        match row::number(pattern) {
            Some(midr) if cpuid::midr(own).is_some() => cpuid::matches(&format!("{midr:#018x}"), own),
            _ => cpuid::matches(pattern, own),
        }
    }

    /// The table's metrics. If two have the same name, the earlier one applies.
    pub(crate) fn metrics(&self) -> Vec<MetricRow> {
        let mut rows = self.overlay.as_ref().map_or(Vec::new(), |overlay| overlay.metrics.clone());
        for row in rows.iter_mut().filter(|row| !row.standard.is_empty()) {
            let tables = packed_metrics::tables().filter(|(name, _)| name.ends_with("/standard"));
            let mut standards = tables.flat_map(|(name, _)| packed_metrics::table(name));
            if let Some(standard) =
                standards.find(|standard| standard.name.eq_ignore_ascii_case(&row.standard))
            {
                row.fill_from(&standard);
            }
        }
        let embedded =
            Vec::from_iter([self.model.name, self.system.name].into_iter().flat_map(packed_metrics::table));
        for row in rows.iter_mut().filter(|row| row.sample_with.is_empty()) {
            if let Some(namesake) = embedded.iter().find(|other| other.order() == row.order()) {
                row.sample_with.clone_from(&namesake.sample_with);
            }
        }
        rows.extend(embedded);
        rows
    }

    /// What the events directory says of the metric group `name`.
    #[cfg(feature = "cli")]
    pub(crate) fn group_description(&self, name: &str) -> Option<&str> {
        let mut groups = self.overlay.as_ref()?.groups.iter();
        groups.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| text.as_str())
    }

    /// The first event called `name` whose `pmu` and `compat` are accepted by `suits`.
    pub(crate) fn find(
        &self,
        name: Name<'_>,
        mut suits: impl FnMut(&str, &str) -> bool,
    ) -> Option<VendorEvent<'_>> {
        if let Some(overlay) = &self.overlay {
            let first = overlay.events.partition_point(|row| *row.name < *name.text);
            let mut named = overlay.events[first..].iter().take_while(|row| row.name == name.text);
            if let Some(row) = named.find(|row| suits(&row.pmu, &row.compat)) {
                return Some(VendorEvent::Loaded(row));
            }
        }
        for table in [self.system, self.model] {
            for entry in table.among(name.embedded).map(VendorEvent::Packed) {
                let (unit, compat) = entry.unit();
                if suits(unit, compat) {
                    return Some(entry);
                }
            }
        }
        None
    }

    /// The event called `name`, provided that it is the only one, it is for any core PMU, and there is no events
    /// directory.
    pub(crate) fn only_of_cores(&self, name: Name<'_>) -> Option<VendorEvent<'_>> {
        let mut own = self.model.among(name.embedded);
        let record = own.next().filter(|record| record.is_for_any_core())?;
        let has_rival = own.next().is_some()
            || self.overlay.is_some()
            || self.system.among(name.embedded).next().is_some();
        (!has_rival).then_some(VendorEvent::Packed(record))
    }

    /// The events, in one list for each `pmu` and `compat`. If two lists have the same name, the earlier list's event
    /// applies.
    pub(crate) fn by_unit(&self) -> &[UnitEvents] {
        self.by_unit.get_or_init(|| {
            let mut lists = self.overlay.as_ref().map_or(Vec::new(), UnitEvents::of_overlay);
            lists.append(&mut UnitEvents::of_embedded(self.system));
            lists.append(&mut UnitEvents::of_embedded(self.model));
            lists
        })
    }
}
