//! The top-down metrics of one place and core type as a tree, with the path to its bottleneck.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::value_row::ValueRow;
use crate::base::sorting;
use crate::metric::list::Topdown;

pub(crate) struct Node<'a> {
    pub name: &'a str,
    /// `None` for a node that was not measured, and only connects a deeper one to level 1.
    pub row: Option<&'a ValueRow>,
    pub parent: Option<usize>,
    /// 1 for a root.
    pub level: usize,
    /// Whether `-M` asked for a node below it.
    has_listed_descendant: bool,
}

pub(crate) struct Tree<'a> {
    pub core_type: Option<&'a str>,
    /// The percentage of the place's time that was on this core type, if there are several.
    pub time_share: Option<f64>,
    pub nodes: Vec<Node<'a>>,
    /// The core type's metrics that have no place in the hierarchy.
    pub others: Vec<&'a ValueRow>,
    /// The nodes from level 1 down to the bottleneck.
    pub path: Vec<usize>,
    /// The node at which `path` would have gone on, if its share were not implausible.
    pub doubted: Option<usize>,
}

impl<'a> Tree<'a> {
    /// A tree for each core type among the `rows` of one place, the most used first. A task that only started on a core
    /// type has a tree there that says little.
    pub(crate) fn for_each_core_type(topdown: &'a Topdown, rows: &[&'a ValueRow]) -> Vec<Tree<'a>> {
        let mut by_core: BTreeMap<Option<&str>, Vec<&ValueRow>> = BTreeMap::new();
        rows.iter().for_each(|&row| by_core.entry(row.metric().core_type()).or_default().push(row));
        let mut trees =
            Vec::from_iter(by_core.into_iter().map(|(core, rows)| Tree::new(topdown, core, &rows)));
        sorting::sort_by_key(&mut trees, |tree| Reverse(tree.time()));
        let whole: u64 = trees.iter().map(Tree::time).sum();
        if whole > 0 && trees.iter().filter(|tree| !tree.nodes.is_empty()).count() > 1 {
            for tree in trees.iter_mut().filter(|tree| !tree.nodes.is_empty()) {
                tree.time_share = Some(100.0 * tree.time() as f64 / whole as f64);
            }
        }
        trees
    }

    fn new(topdown: &'a Topdown, core_type: Option<&'a str>, rows: &[&'a ValueRow]) -> Self {
        let (nodes, others, path) = Default::default();
        let mut tree = Tree { core_type, time_share: None, nodes, others, path, doubted: None };
        for &row in rows {
            match topdown.hierarchy.lineage(row.metric()) {
                Some(lineage) => tree.add(row, &lineage, topdown.is_listed(row.metric())),
                None => tree.others.push(row),
            }
        }
        tree.find_bottleneck();
        tree
    }

    /// Adds `row`, and those of its ancestors that are not there yet.
    fn add(&mut self, row: &'a ValueRow, lineage: &[&'a str], is_listed: bool) {
        let mut parent = None;
        for (&name, level) in lineage.iter().zip(1..) {
            let index = self.nodes.iter().position(|node| node.name == name).unwrap_or(self.nodes.len());
            if index == self.nodes.len() {
                self.nodes.push(Node { name, row: None, parent, level, has_listed_descendant: false });
            }
            if level == lineage.len() {
                self.nodes[index].row = Some(row);
            } else {
                self.nodes[index].has_listed_descendant |= is_listed;
            }
            parent = Some(index);
        }
    }

    /// From level 1 down, the largest share that is past its threshold; without thresholds, the largest loss.
    fn find_bottleneck(&mut self) {
        let has_thresholds = self.has_thresholds();
        let is_candidate = |row: &ValueRow| {
            if has_thresholds { row.exceeds_threshold() == Some(true) } else { is_loss(row) }
        };
        while let Some((node, row)) = self.largest_child(self.path.last().copied(), is_candidate) {
            // Without a threshold, a share stands out only against all its siblings.
            if !has_thresholds && self.lacks_values_below(self.path.last().copied()) {
                return;
            }
            // Pointing at a smaller sibling instead would mislead just as much.
            if row.implausibility().is_some() {
                self.doubted = Some(node);
                return;
            }
            self.path.push(node);
        }
    }

    /// The largest of `parent`'s children that `is_candidate`. Retiring is useful work, so any loss comes before it.
    pub(crate) fn largest_child(
        &self,
        parent: Option<usize>,
        is_candidate: impl Fn(&ValueRow) -> bool,
    ) -> Option<(usize, &'a ValueRow)> {
        let measured = self.children(parent).filter_map(|node| Some((node, self.nodes[node].row?)));
        let share = |row: &ValueRow| row.value().unwrap_or(0.0);
        measured
            .filter(|(_, row)| share(row) > 0.0 && is_candidate(row))
            .max_by(|(_, a), (_, b)| is_loss(a).cmp(&is_loss(b)).then(share(a).total_cmp(&share(b))))
    }

    pub(crate) fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(move |&node| self.nodes[node].parent == parent)
    }

    /// Whether this run gave no value for some child of `parent` that the machine can measure.
    pub(crate) fn lacks_values_below(&self, parent: Option<usize>) -> bool {
        let mut rows = self.children(parent).filter_map(|node| self.nodes[node].row);
        rows.any(|row| row.value().is_none() && row.metric().problem().is_none())
    }

    /// The rows of the nodes that were measured.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &'a ValueRow> {
        self.nodes.iter().filter_map(|node| node.row)
    }

    fn time(&self) -> u64 {
        self.rows().map(|row| row.time).max().unwrap_or(0)
    }

    /// Whether the vendor gives thresholds, as Intel does.
    pub(crate) fn has_thresholds(&self) -> bool {
        self.rows().any(|row| row.exceeds_threshold().is_some())
    }

    /// Whether the children of `node` deserve a look: it is flagged, or some node below it was asked for.
    pub(crate) fn is_open(&self, node: usize) -> bool {
        let own = &self.nodes[node];
        own.has_listed_descendant
            || self.path.contains(&node)
            || own.row.is_some_and(|row| row.exceeds_threshold() == Some(true))
    }

    /// Why no node has a value, if that is so for one reason.
    pub(crate) fn common_cause(&self) -> Option<&'a str> {
        // A metric that the machine lacks has its own cause, whatever happened in the run.
        let mut measurable = self.rows().filter(|row| row.metric().problem().is_none());
        let cause = measurable.next().or(self.rows().next())?.cause()?;
        measurable.all(|row| row.cause() == Some(cause)).then_some(cause)
    }
}

fn is_loss(row: &ValueRow) -> bool {
    !["tma_retiring", "retiring", "retired_fraction"].contains(&row.metric().name())
}

/// The rows of each place and cgroup.
pub(crate) fn by_place<'r, 'a>(rows: &'r [&'a ValueRow]) -> impl Iterator<Item = &'r [&'a ValueRow]> {
    rows.chunk_by(|a, b| (a.place, &a.key.cgroup) == (b.place, &b.key.cgroup))
}
