//! The top-down hierarchy, which vendors state through groups: `TopdownL2` for the level, and `PARENT_group`.

use super::resolved::{Metric, topdown_level};
use crate::machine::tables::metric_row::MetricRow;

/// The metrics that replace level 1 on Arm cores that count stalled cycles and not slots.
pub(super) const STALLS: [&str; 2] = ["frontend_stalled_cycles", "backend_stalled_cycles"];

/// Whether `child` is directly below `parent`.
pub(super) fn is_child(child: &MetricRow, parent: &MetricRow) -> bool {
    child.groups().any(|group| group.strip_suffix("_group") == Some(&parent.name))
        && topdown_level(parent).is_some_and(|above| topdown_level(child).is_some_and(|own| own > above))
}

/// Shares that must add up to `whole`, or to 100% if that is `None`. Each is an index into a list of metrics.
#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub parts: Vec<usize>,
    pub whole: Option<usize>,
}

/// The partitions of which `metrics` has every part. `defined` gives the vendor's rows for a metric's core type.
///
/// Only levels 1 and 2 divide slots. Further down, vendors' metrics are estimates of stalls that may overlap.
pub(super) fn partitions<'a>(
    metrics: &[Metric],
    defined: impl Fn(&Metric) -> Vec<&'a MetricRow>,
) -> Vec<Partition> {
    let mut partitions: Vec<Partition> = Vec::new();
    for (index, metric) in metrics.iter().enumerate() {
        if topdown_level(&metric.0.row) != Some(1) || !metric.is_share() {
            continue;
        }
        let rows = defined(metric);
        let positions = |belongs: &dyn Fn(&MetricRow) -> bool| -> Option<Vec<usize>> {
            let position = |row: &&MetricRow| {
                metrics.iter().position(|other| other.0.core == metric.0.core && other.0.row.name == row.name)
            };
            rows.iter().filter(|row| belongs(row)).map(position).collect()
        };
        if let Some(parts) = positions(&|row| topdown_level(row) == Some(1))
            .filter(|parts| parts.len() >= 4 && parts[0] == index)
        {
            partitions.push(Partition { parts, whole: None });
        }
        if let Some(parts) = positions(&|row| is_child(row, &metric.0.row)).filter(|parts| parts.len() >= 2) {
            let whole = (!metrics[parts[0]].is_share_of_parent()).then_some(index);
            partitions.push(Partition { parts, whole });
        }
    }
    partitions
}
