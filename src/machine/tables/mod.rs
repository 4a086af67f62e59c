//! Vendors' event names: the embedded tables, and a user's events directory over them.

mod built;
pub(crate) mod by_unit;
pub(crate) mod cpuid;
mod document;
mod encoding;
mod layout;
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

/// Whether `name` is like `inst_retired.any`, as only vendors' names are.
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

/// One vendor event, wherever it is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry<'a> {
    Packed(PackedEvent),
    Loaded(&'a EventRow<String>),
}

impl<'a> Entry<'a> {
    /// Its facts. The name and the terms may be left out.
    pub(crate) fn details(self) -> EventRow<&'a str> {
        match self {
            Entry::Packed(record) => record.details(),
            Entry::Loaded(row) => row.borrowed(),
        }
    }

    pub(crate) fn wording(self) -> Wording<'a> {
        match self {
            Entry::Packed(record) => Wording::Packed(record),
            Entry::Loaded(row) => Wording::Text { name: &row.name, terms: &row.terms },
        }
    }

    /// Its `pmu` and `compat`.
    pub(crate) fn unit(self) -> (&'a str, &'a str) {
        match self {
            Entry::Packed(record) => record.unit(),
            Entry::Loaded(row) => (&row.pmu, &row.compat),
        }
    }
}

/// The vendor events and metrics of one kind of CPU.
#[derive(Clone, Default)]
pub(crate) struct Table {
    pub model: Packed,
    /// The events of PMUs that are known by their `identifier`, whatever the CPU.
    system: Packed,
    /// Sorted by name.
    overlay: Option<Arc<Overlay>>,
    cpuid: Option<Box<str>>,
    by_unit: Arc<OnceLock<Vec<UnitEvents>>>,
}

impl Table {
    pub(crate) fn new(arch: &str, cpuid: Option<&str>, overlay: Option<Arc<Overlay>>) -> Self {
        let model = cpuid.and_then(cpuid::table_for).and_then(Packed::named).unwrap_or_default();
        let system = Packed::named(&format!("{}/system", table_arch(arch))).unwrap_or_default();
        Table { model, system, overlay, cpuid: cpuid.map(Box::from), by_unit: Arc::default() }
    }

    /// Whether the two have the same content.
    pub(crate) fn is(&self, other: &Table) -> bool {
        let overlay = |table: &Table| table.overlay.as_ref().map(Arc::as_ptr);
        self.model.name == other.model.name && overlay(self) == overlay(other)
    }

    /// Whether its CPU's id matches `pattern`. An Arm id may lack its leading zeros, as formulas write it.
    pub(crate) fn is_for(&self, pattern: &str) -> bool {
        let Some(own) = &self.cpuid else { return false };
        match row::number(pattern).filter(|_| cpuid::midr(own).is_some()) {
            Some(midr) => cpuid::matches(&format!("{midr:#018x}"), own),
            None => cpuid::matches(pattern, own),
        }
    }

    /// Its metrics. Of two with one name, the earlier holds.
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
        rows.extend([self.model.name, self.system.name].into_iter().flat_map(packed_metrics::table));
        rows
    }

    /// The first event called `name` whose `pmu` and `compat` suit the caller.
    pub(crate) fn find(
        &self,
        name: Name<'_>,
        mut suits: impl FnMut(&str, &str) -> bool,
    ) -> Option<Entry<'_>> {
        if let Some(rows) = &self.overlay {
            let named = rows[rows.partition_point(|row| *row.name < *name.text)..]
                .iter()
                .take_while(|row| row.name == name.text);
            if let Some(row) = { named }.find(|row| suits(&row.pmu, &row.compat)) {
                return Some(Entry::Loaded(row));
            }
        }
        for table in [self.system, self.model] {
            for entry in table.among(name.embedded).map(Entry::Packed) {
                let (unit, compat) = entry.unit();
                if suits(unit, compat) {
                    return Some(entry);
                }
            }
        }
        None
    }

    /// The event called `name`, if there is only one, it is for any core, and no events directory has a say.
    pub(crate) fn only_of_cores(&self, name: Name<'_>) -> Option<Entry<'_>> {
        let mut own = self.model.among(name.embedded);
        let record = own.next().filter(|record| record.is_for_any_core())?;
        let has_rival = own.next().is_some()
            || self.overlay.is_some()
            || self.system.among(name.embedded).next().is_some();
        (!has_rival).then_some(Entry::Packed(record))
    }

    /// The events for each `pmu` and `compat`. Of two with one name, the one in the earlier list holds.
    pub(crate) fn by_unit(&self) -> &[UnitEvents] {
        self.by_unit.get_or_init(|| {
            let mut lists = self.overlay.as_ref().map_or(Vec::new(), UnitEvents::of_overlay);
            lists.append(&mut UnitEvents::of_embedded(self.system));
            lists.append(&mut UnitEvents::of_embedded(self.model));
            lists
        })
    }
}
