//! Top-down analysis in a guest, whose hypervisor hides the core's slots or lets their events read 0.

use super::catalog::Catalog;
use super::inputs::InputEvent;
use super::resolved::Metric;
use super::scope::MetricScope;
use crate::base::diagnostic::{Diagnostic, Kind, Notes};
use crate::machine::pmu::{GENERAL_SLOTS, Pmu};
use crate::machine::tables::packed_metrics;

/// The starts of the names of events that divide up slots. No core runs for long without some of each. Arm's three
/// events for stalled slots count as one.
const SLOT_EVENTS: [&str; 9] = [
    "stall_slot",
    "op_retired",
    GENERAL_SLOTS,
    "topdown.backend_bound_slots",
    "uops_retired.slots",
    "idq_uops_not_delivered.core",
    "idq_bubbles.core",
    "de_no_dispatch_per_slot.no_ops_from_frontend",
    "de_no_dispatch_per_slot.backend_stalls",
];

/// Where `pmu`, the core type `core`, has its slots hidden, makes its metrics read general-purpose events.
pub(super) fn replace_formulas(catalog: &mut Catalog, pmu: &Pmu, core: Option<usize>) {
    if !pmu.has_hidden_slots() {
        return;
    }
    for replacement in packed_metrics::table("topdown-without-slots") {
        let Some(index) = catalog.find(&replacement.name, core) else { continue };
        let entry = &mut catalog.entries[index];
        let formula = entry.row.formula.trim_end_matches('@');
        if !entry.is_user_defined() && (formula.contains(r"topdown\-") || formula.ends_with("TOPDOWN.SLOTS"))
        {
            entry.row.formula = replacement.formula;
            // Unlike the hidden events, these would take counters from perf's default events.
            let groups: Vec<&str> = entry.row.groups().filter(|&group| group != "Default").collect();
            entry.row.groups = groups.join(";");
        }
    }
}

/// The entry of [`SLOT_EVENTS`] for an input, such as `STALL_SLOT_BACKEND` or `cpu_core/topdown.slots_p/`.
pub(super) fn slot_event(input: &str) -> Option<&'static str> {
    let name = input.split('/').nth(1).unwrap_or(input).to_ascii_lowercase();
    SLOT_EVENTS.into_iter().find(|start| name.starts_with(start))
}

/// Says so if top-down shares come from general-purpose events.
pub(super) fn report(scope: &MetricScope, inputs: &[InputEvent], metrics: &[Metric], notes: &mut Notes) {
    let reads_general_slots = |metric: &Metric| {
        metric.level().is_some()
            && metric.inputs().iter().any(|input| slot_event(&inputs[input.0].text) == Some(GENERAL_SLOTS))
    };
    if metrics.iter().any(reads_general_slots) && scope.cores.iter().any(|pmu| pmu.has_hidden_slots()) {
        let message = "this machine hides `slots` and the `topdown-*` events, so the top-down shares are worked out from general-purpose events";
        notes.add(|| {
            Diagnostic::warning(Kind::Fallback, message)
                .with_help("most hypervisors hide them; the shares mean the same, and take more counters")
        });
    }
}
