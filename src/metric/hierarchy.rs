//! Which top-down metric is below which on one machine, whether or not it is measured.

use super::catalog::{Catalog, CatalogEntry};
use super::resolved::{Metric, topdown_level};
use super::scope::MetricScope;
use super::topdown::{STALLS, is_child};

pub(crate) struct Hierarchy(Vec<Node>);

struct Node {
    name: String,
    core_type: Option<String>,
    is_root: bool,
    /// Its parent's name. A few of the vendors' deeper nodes name none.
    parent: Option<String>,
}

impl Hierarchy {
    pub(super) fn new(scope: &MetricScope, catalog: &Catalog) -> Self {
        let has_levels = catalog.metrics().any(|(_, row)| topdown_level(row).is_some());
        let node = |entry: &CatalogEntry| {
            let is_stall = !has_levels && STALLS.contains(&entry.row.name.as_str());
            let level = if is_stall { 1 } else { topdown_level(&entry.row)? };
            let named = entry
                .row
                .groups()
                .filter_map(|group| catalog.find(group.strip_suffix("_group")?, entry.core));
            let parent = named.map(|index| &catalog.entries[index].row).find(|row| is_child(&entry.row, row));
            Some(Node {
                name: entry.row.name.clone(),
                core_type: entry.core.map(|core| scope.cores[core].name.clone()),
                is_root: level == 1,
                parent: parent.map(|row| row.name.clone()),
            })
        };
        Hierarchy(catalog.entries.iter().filter_map(node).collect())
    }

    fn nodes_for(&self, core_type: Option<&str>) -> impl Iterator<Item = &Node> {
        self.0.iter().filter(move |node| node.core_type.is_none() || node.core_type.as_deref() == core_type)
    }

    /// The names from level 1 down to `metric` itself. `None` unless `metric` is connected to level 1.
    pub(crate) fn lineage(&self, metric: &Metric) -> Option<Vec<&str>> {
        let find = |name: &str| self.nodes_for(metric.core_type()).find(|node| node.name == name);
        let mut nodes = Vec::from_iter(
            std::iter::successors(find(metric.name()), |node| find(node.parent.as_deref()?))
                .take(self.0.len()),
        );
        nodes.reverse();
        nodes.first()?.is_root.then(|| nodes.iter().map(|node| node.name.as_str()).collect())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn children(&self, metric: &Metric) -> impl Iterator<Item = &str> {
        let is_below = |node: &&Node| node.parent.as_deref() == Some(metric.name());
        self.nodes_for(metric.core_type()).filter(is_below).map(|node| node.name.as_str())
    }
}
