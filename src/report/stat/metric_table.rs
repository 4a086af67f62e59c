//! Metrics as evc's table for people: a line for each, and the top-down hierarchy as a tree with bars.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::numbers::SYSTEM_WIDE;
use super::page::{RowPage, cgroup_text};
use crate::backend::count::reading::State;
use crate::base::sorting;
use crate::base::text::printable;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;
use crate::metric::topdown;

/// The characters of a bar of 100%.
const BAR: usize = 20;

pub(super) fn lines(page: &RowPage<'_>, draws_tree: bool) -> String {
    let place_width = page.metrics.iter().map(|own| place(page, own).chars().count()).max().unwrap_or(0);
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();
    let mut out = String::new();
    for metrics in page.metrics.chunk_by(|a, b| (a.place, &a.key.cgroup) == (b.place, &b.key.cgroup)) {
        let (in_tree, others): (Vec<&ValueRow>, Vec<&ValueRow>) =
            metrics.iter().copied().partition(|own| draws_tree && own.metric().level().is_some());
        let prefix = format!("{stamp}{:place_width$}", place(page, metrics[0]));
        for line in
            trees(page, &in_tree).into_iter().chain(others.iter().map(|own| plain(page, own, &others)))
        {
            out += printable(&format!("{prefix}{line}")).trim_end();
            out.push('\n');
        }
    }
    out
}

fn place(page: &RowPage<'_>, own: &ValueRow) -> String {
    let place =
        Some(own.place).filter(|&place| place != Place::Everywhere).map(|place| page.all.label(place));
    let cgroup = own.key.cgroup.as_ref().map(|cgroup| cgroup_text(Some(cgroup)).into_owned());
    place.iter().chain(&cgroup).map(|word| format!("{word} ")).collect()
}

/// The value, behind a mark if it is not exact.
fn marked(own: &ValueRow, number: Option<String>) -> String {
    match (number, own.state()) {
        (None, _) => "<no value>".into(),
        (Some(number), State::Exact) => number,
        (Some(number), State::Estimated) => format!("~{number}"),
        (Some(number), _) => format!("?{number}"),
    }
}

fn remarks(page: &RowPage<'_>, own: &ValueRow) -> String {
    let mut remarks: Vec<String> = own.cause().map(str::to_owned).into_iter().collect();
    if let (true, Some(mean)) = (page.options.shows_spread, own.mean()) {
        remarks.push(format!("+- {:.2}%", mean.spread()));
    }
    if own.value().is_some() && own.state() == State::Partial {
        remarks.push("from incomplete counts".into());
    }
    remarks.extend(own.implausibility().map(|reason| format!("implausible: {reason}")));
    let scope = if own.is_system_wide { SYSTEM_WIDE } else { "" };
    remarks.iter().map(|remark| format!("  ({remark})")).collect::<String>() + scope
}

fn flag(own: &ValueRow) -> &'static str {
    if own.exceeds_threshold() == Some(true) { " !" } else { "" }
}

fn plain(page: &RowPage<'_>, own: &ValueRow, all: &[&ValueRow]) -> String {
    let unit_width = all.iter().map(|other| other.metric().unit().chars().count()).max().unwrap_or(0);
    let number = if own.metric().is_share() {
        own.value().map(|share| format!("{share:.1}"))
    } else {
        own.number(2, false)
    };
    let (value, metric) = (marked(own, number), own.metric());
    format!(
        "{value:>18} {:unit_width$} {}{}{}",
        metric.unit(),
        own.name_with_core_type(),
        flag(own),
        remarks(page, own)
    )
}

/// One for each core type, the most used first. A task that only started on one has a tree there that says little.
fn trees(page: &RowPage<'_>, metrics: &[&ValueRow]) -> Vec<String> {
    let mut by_core: BTreeMap<Option<&str>, Vec<&ValueRow>> = BTreeMap::new();
    metrics.iter().for_each(|&own| by_core.entry(own.metric().core_type()).or_default().push(own));
    let time_of = |nodes: &[&ValueRow]| nodes.iter().map(|own| own.time).max().unwrap_or(0);
    let whole: u64 = by_core.values().map(|nodes| time_of(nodes)).sum();
    let is_shared = by_core.len() > 1 && whole > 0;
    let mut by_core = Vec::from_iter(by_core);
    sorting::sort_by_key(&mut by_core, |(_, nodes)| Reverse(time_of(nodes)));

    let mut lines = Vec::new();
    for (core, nodes) in by_core {
        let share = 100.0 * time_of(&nodes) as f64 / whole as f64;
        let weight = if is_shared { format!(" ({share:.1}% of the time)") } else { String::new() };
        lines.extend(core.map(|core| format!(" {core}{weight}")));
        match nodes[0].cause().filter(|&cause| nodes.iter().all(|own| own.cause() == Some(cause))) {
            Some(cause) => lines.push(format!("   no values: {cause}")),
            None => lines.extend(Tree::new(nodes).lines(page)),
        }
    }
    lines
}

struct Tree<'a> {
    nodes: Vec<&'a ValueRow>,
    parents: Vec<Option<usize>>,
}

impl<'a> Tree<'a> {
    fn new(mut nodes: Vec<&'a ValueRow>) -> Self {
        sorting::sort_by_key(&mut nodes, |own| own.metric().level());
        let parent = |child: &&ValueRow| {
            nodes.iter().position(|other| topdown::is_below(child.metric(), other.metric()))
        };
        Tree { parents: nodes.iter().map(parent).collect(), nodes }
    }

    fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(move |&node| self.parents[node] == parent)
    }

    /// From level 1 down, the largest share that is past its threshold; without thresholds, the largest. Retiring is
    /// useful work, so it is the bottleneck only if nothing else is.
    fn bottleneck(&self) -> Vec<usize> {
        let is_judged = self.nodes.iter().any(|own| own.exceeds_threshold().is_some());
        let mut path: Vec<usize> = Vec::new();
        loop {
            let rank = |node: usize| {
                let own = self.nodes[node];
                let is_loss = !own.metric().name().ends_with("retiring");
                let is_candidate = if is_judged { own.exceeds_threshold() == Some(true) } else { is_loss };
                let is_in_place = !path.is_empty() || own.metric().level() == Some(1);
                own.value()
                    .filter(|&share| is_candidate && is_in_place && share > 0.0)
                    .map(|share| (is_loss, share, node))
            };
            let candidates = self.children(path.last().copied()).filter_map(rank);
            match candidates.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))) {
                Some((.., node)) => path.push(node),
                None => return path,
            }
        }
    }

    /// Each node below `parent` with its indented name, and behind it those below itself.
    fn walk(&self, parent: Option<usize>, order: &mut Vec<(usize, String)>) {
        for node in self.children(parent) {
            let metric = self.nodes[node].metric();
            let indent = "  ".repeat(metric.level().unwrap_or(1).clamp(1, 16) as usize - 1);
            order.push((node, indent + &self.nodes[node].name));
            self.walk(Some(node), order);
        }
    }

    fn lines(&self, page: &RowPage<'_>) -> Vec<String> {
        let (mut order, path) = (Vec::new(), self.bottleneck());
        self.walk(None, &mut order);
        let width = order.iter().map(|(_, name)| name.chars().count()).max().unwrap_or(0);
        let line = |(node, name): &(usize, String)| {
            let own = self.nodes[*node];
            let share = own.value().filter(|_| own.metric().is_share());
            let value =
                marked(own, share.map(|share| format!("{share:.1}%")).or_else(|| own.number(2, false)));
            let filled = (share.unwrap_or(0.0).clamp(0.0, 100.0) / 100.0 * BAR as f64).round() as usize;
            let bar = "#".repeat(filled) + &".".repeat(BAR - filled);
            let arrow = if path.contains(node) { " <==" } else { "" };
            let base = if own.metric().is_share_of_parent() { "  (of its parent)" } else { "" };
            format!("   {name:width$} {value:>10}  {bar}{}{arrow}{base}{}", flag(own), remarks(page, own))
        };
        order.iter().map(line).collect()
    }
}
