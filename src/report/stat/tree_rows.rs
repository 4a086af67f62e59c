//! Top-down for many rows, as under `-I` or `-A`: a line for each, with level 1 in columns and then the bottleneck.

use super::metric_table::{flag, marked, place, short_number};
use super::numbers::SYSTEM_WIDE;
use super::page::RowPage;
use super::tree::describe_path;
use crate::base::sorting;
use crate::base::text::printable;
use crate::measure::rows::place::Place;
use crate::measure::rows::tree::{Tree, by_place};
use crate::measure::rows::value_row::ValueRow;
use crate::metric::list::Topdown;

/// The narrowest columns for a place, for a core type with its share of the time, and for a value with its marks.
const PLACE_WIDTH: usize = 6;
const CORE_WIDTH: usize = 13;
const VALUE_WIDTH: usize = 12;

pub(super) struct TreeRows {
    pub heading: String,
    pub lines: String,
}

/// One core type in one place.
struct Line<'a> {
    place: String,
    tree: Tree<'a>,
    /// The metrics that have a column.
    cells: Vec<&'a ValueRow>,
}

impl<'a> Line<'a> {
    fn new(place: String, tree: Tree<'a>, topdown: &Topdown) -> Self {
        let in_tree = tree
            .nodes
            .iter()
            .filter_map(|node| node.row.filter(|row| node.level == 1 || topdown.is_listed(row.metric())));
        let cells = in_tree.chain(tree.others.iter().copied()).collect();
        Line { place, tree, cells }
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|row| row.value().is_some())
    }

    fn core_type(&self) -> String {
        let share = self.tree.time_share.map(|share| format!(" {share:.0}%")).unwrap_or_default();
        format!("{}{share}", self.tree.core_type.unwrap_or_default())
    }

    fn cell(&self, column: &str) -> String {
        let row = self.cells.iter().find(|row| title(row) == column);
        row.map(|row| format!("{}{:2}", marked(row, short_number(row)), flag(row))).unwrap_or_default()
    }

    /// The bottleneck, and the first reason why a value is missing or cannot be true.
    fn verdict(&self) -> String {
        let doubted = self.tree.doubted.and_then(|node| self.tree.nodes[node].row);
        let implausible = doubted.iter().chain(&self.cells).find_map(|row| {
            row.implausibility().map(|reason| format!("({} is implausible: {reason})", row.name))
        });
        let cause = self.cells.iter().find_map(|row| row.cause()).map(|cause| format!("({cause})"));
        let path = Some(describe_path(&self.tree, &self.tree.path)).filter(|path| !path.is_empty());
        Vec::from_iter([path, implausible, cause].into_iter().flatten()).join("  ")
    }
}

fn title(row: &ValueRow) -> String {
    let unit = row.metric().unit();
    let unit = if unit.is_empty() || row.metric().is_share() { String::new() } else { format!(" [{unit}]") };
    format!("{}{unit}{}", row.name, if row.is_system_wide { &SYSTEM_WIDE[1..] } else { "" })
}

fn lines<'a>(page: &RowPage<'a>, topdown: &'a Topdown) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for rows in by_place(&page.metrics) {
        let trees = Tree::for_each_core_type(topdown, rows).into_iter();
        let mut own = Vec::from_iter(trees.map(|tree| Line::new(place(page, rows[0]), tree, topdown)));
        // A core type that the task did not run on gets no line. Nor do metrics that are in no place at all.
        let is_nowhere = rows[0].place == Place::Everywhere && page.some_place().is_some();
        own.retain(|line| line.has_values() || !is_nowhere && line.tree.time_share != Some(0.0));
        // On a hybrid machine, the metrics of no core type join the first line.
        if let Some(position) =
            own.iter().position(|line| line.tree.core_type.is_none()).filter(|_| own.len() > 1)
        {
            let cells = own.remove(position).cells;
            own[0].cells.extend(cells);
        }
        lines.extend(own);
    }
    lines
}

pub(super) fn lay_out<'a>(page: &RowPage<'a>, topdown: &'a Topdown) -> TreeRows {
    let lines = lines(page, topdown);
    let mut cells = Vec::from_iter(lines.iter().flat_map(|line| &line.cells));
    sorting::sort_by_key(&mut cells, |row| row.index);
    let mut titles: Vec<String> = Vec::new();
    for title in cells.into_iter().map(|row| title(row)) {
        if !titles.contains(&title) {
            titles.push(title);
        }
    }
    // A column that is empty in every line takes no room.
    let width_of = |text: fn(&Line<'_>) -> String, least: usize| {
        let widest = lines.iter().map(|line| text(line).chars().count()).max().unwrap_or(0);
        if widest == 0 { 0 } else { widest.max(least) + 1 }
    };
    let place_width = width_of(|line| line.place.clone(), PLACE_WIDTH);
    let core_width = width_of(|line| line.core_type(), CORE_WIDTH);
    let join = |time: &str, place: &str, core: &str, values: Vec<String>, verdict: &str| {
        let mut text = if page.stamp.is_some() { format!("{time:>16} ") } else { " ".to_owned() };
        text += &format!("{place:place_width$}{core:core_width$}");
        for (value, title) in values.iter().zip(&titles) {
            text += &format!("{value:>0$}", (title.chars().count() + 2).max(VALUE_WIDTH));
        }
        printable(format!("{text}  {verdict}").trim_end()).into_owned() + "\n"
    };

    let stamp = page.stamp.map(|stamp| stamp.to_string()).unwrap_or_default();
    let text_of = |line: &Line<'_>| {
        let values = titles.iter().map(|title| line.cell(title)).collect();
        join(&stamp, &line.place, &line.core_type(), values, &line.verdict())
    };
    let place_title =
        page.some_place().and_then(Place::key).unwrap_or(if place_width > 0 { "cgroup" } else { "" });
    let core_title = if core_width > 0 { "core type" } else { "" };
    let above_values = titles.iter().map(|title| format!("{title}  ")).collect();
    TreeRows {
        heading: join("time", place_title, core_title, above_values, "bottleneck"),
        lines: lines.iter().map(text_of).collect(),
    }
}
