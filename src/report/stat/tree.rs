//! The top-down hierarchy of one place, as a tree with bars.

use super::metric_table::{flag, marked, remarks, short_number};
use super::page::RowPage;
use crate::base::diagnostic::words::counted;
use crate::measure::rows::tree::Tree;

/// The characters of a bar of 100%.
const BAR: usize = 20;

pub(super) fn lines(page: &RowPage<'_>, tree: &Tree<'_>) -> Vec<String> {
    if tree.nodes.is_empty() {
        return Vec::new();
    }
    let weight = tree.time_share.map(|share| format!(" ({share:.1}% of the time)")).unwrap_or_default();
    let mut lines = Vec::from_iter(tree.core_type.map(|core| format!(" {core}{weight}")));
    if let Some(cause) = tree.common_cause() {
        lines.push(format!("   no values: {cause}"));
        return lines;
    }
    let mut shown = Vec::new();
    walk(tree, None, page.options.folds_topdown, &mut shown);
    let width = shown.iter().map(|&node| indented_name(tree, node).chars().count()).max().unwrap_or(0);
    lines.extend(
        shown
            .iter()
            .map(|&node| format!("   {:width$} {}", indented_name(tree, node), figures(page, tree, node))),
    );
    let is_folded = |node: &usize| tree.nodes[*node].row.is_some() && !shown.contains(node);
    if let folded @ 1.. = (0..tree.nodes.len()).filter(is_folded).count() {
        lines.push(format!("   (-v shows {} that did not stand out)", counted(folded, "more node")));
    }
    lines
}

/// Appends the nodes below `parent`, each followed by those below itself.
fn walk(tree: &Tree<'_>, parent: Option<usize>, folds: bool, shown: &mut Vec<usize>) {
    for node in tree.children(parent) {
        shown.push(node);
        if !folds || tree.is_open(node) {
            walk(tree, Some(node), folds, shown);
        }
    }
}

fn indented_name(tree: &Tree<'_>, node: usize) -> String {
    let own = &tree.nodes[node];
    "  ".repeat(own.level - 1) + own.row.map_or(own.name, |row| &row.name)
}

/// What follows a node's name: its value, its bar and its marks.
fn figures(page: &RowPage<'_>, tree: &Tree<'_>, node: usize) -> String {
    let Some(row) = tree.nodes[node].row else { return format!("{:10}  (not measured)", "") };
    let share = row.value().filter(|_| row.metric().is_share()).unwrap_or(0.0);
    let filled = (share.clamp(0.0, 100.0) / 100.0 * BAR as f64).round() as usize;
    let bar = "#".repeat(filled) + &".".repeat(BAR - filled);
    let arrow = if tree.path.contains(&node) { " <==" } else { "" };
    let base = if row.metric().is_share_of_parent() { "  (of its parent)" } else { "" };
    format!("{:>10}  {bar}{}{arrow}{base}{}", marked(row, short_number(row)), flag(row), remarks(page, row))
}

/// The nodes from level 1 to the bottleneck, with their values: `tma_backend_bound 61.0% > tma_memory_bound 48.2%`.
pub(super) fn describe_path(tree: &Tree<'_>, path: &[usize]) -> String {
    let rows = path.iter().filter_map(|&node| tree.nodes[node].row);
    let steps = rows.map(|row| {
        let base = if row.metric().is_share_of_parent() { " of that" } else { "" };
        format!("{} {}{base}", row.name, marked(row, short_number(row)))
    });
    Vec::from_iter(steps).join(" > ")
}
