//! The metrics that are defined for one machine, whether or not it has their events.

use std::collections::HashMap;

use super::scope::MetricScope;
use super::{hidden_slots, missing_topdown};
use crate::machine::tables::metric_row::MetricRow;
use crate::machine::tables::row::ANY_CORE;
use crate::machine::tables::{Table, packed_metrics};

const CORRECTIONS: &str = include_str!("../../pmu-events/corrections.txt");

pub(super) struct CatalogEntry {
    pub row: MetricRow,
    /// The formula's offset in `row.formula`. In a user's definition, `NAME=` comes first.
    pub start: usize,
    /// On a hybrid machine, the index in `MetricScope::cores` of the core type that the metric is for.
    pub core: Option<usize>,
}

impl CatalogEntry {
    pub(super) fn is_user_defined(&self) -> bool {
        self.start > 0
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    pub entries: Vec<CatalogEntry>,
    /// Indexes into `entries`, by lower-case name.
    by_name: HashMap<String, Vec<usize>>,
}

impl Catalog {
    /// When metrics share a name, the order of precedence is: user, events directory, vendor, common.
    pub(super) fn new(scope: &MetricScope, definitions: Vec<CatalogEntry>) -> Self {
        let mut catalog = Catalog::default();
        definitions.into_iter().rev().for_each(|entry| catalog.add(entry));

        let first = scope.machine.platform().table();
        let has_own_tables = scope.cores.iter().any(|pmu| !pmu.table().is(first));
        if has_own_tables {
            for (core, pmu) in scope.cores.iter().enumerate() {
                catalog.add_table(scope, pmu.table(), Some(core));
            }
        } else {
            catalog.add_table(scope, first, None);
        }
        for (position, pmu) in scope.cores.iter().enumerate() {
            let core = scope.machine.is_hybrid().then_some(position);
            missing_topdown::add(&mut catalog, &scope.machine, pmu, core);
            hidden_slots::replace_formulas(&mut catalog, pmu, core);
        }
        for row in ["common", "own"].into_iter().flat_map(packed_metrics::table) {
            catalog.add(CatalogEntry { row, start: 0, core: None });
        }
        catalog
    }

    /// If each core type has its own table, `owner` is the core type of `table`.
    fn add_table(&mut self, scope: &MetricScope, table: &Table, owner: Option<usize>) {
        let mut corrections: Vec<Correction> = CORRECTIONS.lines().filter_map(Correction::parse).collect();
        let is_for_table = |glob| fast_glob::glob_match(glob, table.model.name);
        corrections.retain(|correction| correction.tables.is_none_or(is_for_table));
        for mut row in table.metrics() {
            let core = if !row.compat.is_empty() {
                if !scope.machine.pmus().any(|pmu| pmu.suits(&row.pmu, &row.compat)) {
                    continue;
                }
                None
            } else if row.pmu.starts_with("cpu_") {
                let Some(core) = scope.cores.iter().position(|pmu| pmu.name == row.pmu) else { continue };
                Some(core)
            } else if row.pmu.is_empty() || row.pmu == ANY_CORE {
                owner
            } else {
                None
            };
            corrections.iter().for_each(|correction| correction.apply(&mut row));
            self.add(CatalogEntry { row, start: 0, core });
        }
    }

    pub(super) fn add(&mut self, entry: CatalogEntry) {
        let namesakes = self.by_name.entry(entry.row.name.to_ascii_lowercase()).or_default();
        let hides = |earlier: &CatalogEntry| earlier.core == entry.core || earlier.is_user_defined();
        if !namesakes.iter().any(|&earlier| hides(&self.entries[earlier])) {
            namesakes.push(self.entries.len());
            self.entries.push(entry);
        }
    }

    /// The metrics called `name`, for any core type.
    pub(super) fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// The metric that `name` means in a formula for `core`.
    pub(super) fn find(&self, name: &str, core: Option<usize>) -> Option<usize> {
        let with = |core| self.named(name).iter().copied().find(|&index| self.entries[index].core == core);
        with(core).or_else(|| with(None))
    }

    /// The metrics and their indexes, without the rows that hold retire latencies.
    pub(super) fn metrics(&self) -> impl Iterator<Item = (usize, &MetricRow)> {
        self.entries.iter().map(|entry| &entry.row).enumerate().filter(|(_, row)| !row.is_latency())
    }
}

/// A line of `pmu-events/corrections.txt`.
struct Correction {
    names: &'static str,
    is_of_formula: bool,
    old: &'static str,
    new: &'static str,
    /// A glob of the tables that it is for, if not all.
    tables: Option<&'static str>,
}

impl Correction {
    fn parse(line: &'static str) -> Option<Self> {
        match line.split('\t').collect::<Vec<_>>()[..] {
            [names, column, old, new, ref tables @ ..] if !names.starts_with('#') => {
                let tables = tables.first().copied();
                Some(Correction { names, is_of_formula: column == "formula", old, new, tables })
            }
            _ => None,
        }
    }

    fn apply(&self, row: &mut MetricRow) {
        let cell = if self.is_of_formula { &mut row.formula } else { &mut row.groups };
        if cell.contains(self.old) && fast_glob::glob_match(self.names, &row.name) {
            *cell = cell.replace(self.old, self.new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "cli")]
    #[test]
    fn every_top_down_node_has_a_meaning_to_level_3_on_intel_and_to_level_2_elsewhere() {
        use crate::machine::tables::meanings::Meaning;
        use crate::metric::resolved::topdown_level;

        let mut nodes = 0;
        for (table, _) in packed_metrics::tables() {
            let depth = if table.starts_with("x86/") && !table.contains("amd") { 3 } else { 2 };
            for mut row in packed_metrics::table(table) {
                CORRECTIONS
                    .lines()
                    .filter_map(Correction::parse)
                    .for_each(|correction| correction.apply(&mut row));
                let is_node = topdown_level(&row).is_some_and(|level| level <= depth);
                if is_node || crate::metric::topdown::STALLS.contains(&row.name.as_str()) {
                    assert!(Meaning::of_metric(&row.name).is_some(), "{} of {table}", row.name);
                    nodes += 1;
                }
            }
        }
        assert!(nodes > 1000, "{nodes}");
    }

    /// A new import may mend or reword a formula, and its rule must then go or follow.
    #[test]
    fn every_correction_changes_some_imported_metric() {
        let rows: Vec<MetricRow> =
            packed_metrics::tables().flat_map(|(name, _)| packed_metrics::table(name)).collect();
        for line in CORRECTIONS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let correction = Correction::parse(line).expect(line);
            let changes = |row: &MetricRow| {
                let mut corrected = row.clone();
                correction.apply(&mut corrected);
                corrected != *row
            };
            // Only Arm's own files, in an events directory, spell the group so.
            assert!(correction.old == "Topdown_L1" || rows.iter().any(changes), "{line}");
        }
    }
}
