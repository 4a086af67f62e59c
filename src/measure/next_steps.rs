//! What to measure after a top-down analysis: the level below its bottleneck, and samples that find the code.

use super::rows::tree::Tree;
use crate::backend::count::reading::State;
use crate::backend::plan::Plan;
use crate::backend::plan::sampling::options::Sampling;
use crate::backend::plan::target::Target;
use crate::compile::events::EventList;
use crate::machine::Machine;
use crate::metric::list::Topdown;
use crate::metric::request::MetricRequest;
use crate::metric::sampled::SampledMetrics;

/// A measurement that shows more of the hierarchy.
pub(crate) struct Deeper {
    pub level: usize,
    /// A group to ask for besides, because its parent is not flagged and it would be folded away.
    pub group: Option<String>,
    /// Whether the level was measured already, in a run that ended before multiplexing reached its events.
    pub needs_passes: bool,
}

/// What a recording should sample.
pub(crate) enum CodeFinder {
    /// An expression for the events that the vendor names.
    Events(String),
    /// Cycles, with each function's own value of this metric.
    Metric(String),
    /// Cycles, with each function's own shares of level 1.
    Topdown,
    Cycles,
}

/// From the bottleneck, follows the largest shares to the first node whose children are not on show. `None` if there
/// is nothing more to see.
pub(crate) fn deeper(tree: &Tree<'_>, topdown: &Topdown) -> Option<Deeper> {
    let bottleneck = tree.path.last().copied();
    let mut children = tree.children(bottleneck).filter_map(|child| tree.nodes[child].row);
    if children.any(|row| row.state() == State::NeverScheduled) {
        return Some(Deeper { level: tree.path.len() + 1, group: None, needs_passes: true });
    }
    let largest_below = |parent| Some(tree.largest_child(parent, |_| true)?.0);
    let mut node = bottleneck.or_else(|| largest_below(None))?;
    while tree.is_open(node) && tree.children(Some(node)).any(|child| tree.nodes[child].row.is_some()) {
        node = largest_below(Some(node))?;
    }
    let (level, metric) = (tree.nodes[node].level, tree.nodes[node].row?.metric());
    topdown.hierarchy.children(metric).next()?;
    Some(match tree.is_open(node) {
        true => Deeper { level: level + 1, group: None, needs_passes: false },
        false => Deeper { level, group: Some(format!("{}_group", metric.name())), needs_passes: false },
    })
}

/// The most specific recording that opens here. This opens its events for a moment.
pub(crate) fn code_finder(tree: &Tree<'_>, machine: &Machine) -> CodeFinder {
    let path = Vec::from_iter(tree.path.iter().filter_map(|&node| Some(tree.nodes[node].row?.metric())));
    let mut events = path.last().map(|metric| metric.sampling_expressions(machine)).unwrap_or_default();
    events.retain(|expression| machine.compile(expression).is_ok_and(|events| can_sample(&events)));
    if !events.is_empty() {
        return CodeFinder::Events(events.join(","));
    }
    let can_record = |request: MetricRequest| {
        SampledMetrics::compile(machine, Vec::new(), &request, &Target::this_thread())
            .is_ok_and(|metrics| can_sample(metrics.events()))
    };
    let mut below_level_1 = path.iter().skip(1).rev().map(|metric| metric.name());
    match below_level_1.find(|name| can_record(MetricRequest::new().metrics(name))) {
        Some(name) => CodeFinder::Metric(name.into()),
        None if can_record(MetricRequest::new().topdown(1)) => CodeFinder::Topdown,
        None => CodeFinder::Cycles,
    }
}

fn can_sample(events: &EventList) -> bool {
    let plan = Plan::sampling(events, &Target::this_thread(), &Sampling::new().side_band(false));
    plan.and_then(|plan| plan.open()).is_ok()
}
