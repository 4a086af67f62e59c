//! Top-down metrics for an Intel core whose table has none, or that has no table.

use super::catalog::{Catalog, CatalogEntry};
use super::resolved::topdown_level;
use crate::machine::Machine;
use crate::machine::drivers::Maker;
use crate::machine::pmu::Pmu;
use crate::machine::tables::metric_row::MetricRow;
use crate::machine::tables::{cpu_facts, packed_metrics};

/// Adds the metrics for `pmu`, which is the core type `core`, unless the catalog has its vendor's.
pub(super) fn add(catalog: &mut Catalog, machine: &Machine, pmu: &Pmu, core: Option<usize>) {
    let is_vendors = |entry: &CatalogEntry| {
        (entry.core == core || entry.core.is_none()) && topdown_level(&entry.row) == Some(1)
    };
    if machine.maker() != Maker::Intel || catalog.entries.iter().any(is_vendors) {
        return;
    }
    for row in of_predecessor(pmu).unwrap_or_else(|| from_sysfs(pmu)) {
        catalog.add(CatalogEntry { row, start: 0, core });
    }
}

fn of_predecessor(pmu: &Pmu) -> Option<Vec<MetricRow>> {
    let predecessor = cpu_facts::topdown_predecessor(pmu.table().model.name)?;
    let mut rows = packed_metrics::table(predecessor.table);
    rows.retain(|row| topdown_level(row).is_some());
    for row in &mut rows {
        row.formula = row.formula.replace(predecessor.old, predecessor.new);
    }
    Some(rows)
}

/// The levels that the kernel names events for: two on a big core, and one on a small core.
fn from_sysfs(pmu: &Pmu) -> Vec<MetricRow> {
    let levels = if pmu.has_alias("topdown-heavy-ops") || pmu.has_hidden_slots() {
        2
    } else {
        u32::from(pmu.has_alias("topdown-retiring"))
    };
    let mut rows = packed_metrics::table("topdown-from-sysfs");
    rows.retain(|row| topdown_level(row) <= Some(levels));
    rows
}
