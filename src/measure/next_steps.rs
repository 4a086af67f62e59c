//! What to measure after a top-down analysis: the level below its bottleneck, and samples that find the code.

use super::rows::tree::Tree;
use crate::backend::plan::Plan;
use crate::backend::plan::sampling::options::Sampling;
use crate::backend::plan::target::Target;
use crate::machine::Machine;
use crate::metric::list::Topdown;

/// A measurement that shows more of the hierarchy.
pub(crate) struct Deeper {
    pub level: usize,
    /// A group to ask for besides, because its parent is not flagged and it would be folded away.
    pub group: Option<String>,
}

/// What a recording should sample.
pub(crate) enum CodeFinder {
    /// An expression for the events that the vendor names.
    Events(String),
    Cycles,
}

/// From the bottleneck, follows the largest shares to the first node whose children are not on show. `None` if the
/// hierarchy ends there.
pub(crate) fn deeper(tree: &Tree<'_>, topdown: &Topdown) -> Option<Deeper> {
    let largest_below = |parent| Some(tree.largest_child(parent, |_| true)?.0);
    let mut node = tree.path.last().copied().or_else(|| largest_below(None))?;
    while tree.is_open(node) && tree.children(Some(node)).any(|child| tree.nodes[child].row.is_some()) {
        node = largest_below(Some(node))?;
    }
    let (level, metric) = (tree.nodes[node].level, tree.nodes[node].row?.metric());
    topdown.hierarchy.children(metric).next()?;
    Some(match tree.is_open(node) {
        true => Deeper { level: level + 1, group: None },
        false => Deeper { level, group: Some(format!("{}_group", metric.name())) },
    })
}

/// On the live machine, this opens the events for a moment.
pub(crate) fn code_finder(tree: &Tree<'_>, machine: &Machine) -> CodeFinder {
    let bottleneck = tree.path.last().and_then(|&node| tree.nodes[node].row);
    let mut events = bottleneck.map(|row| row.metric().sampling_expressions(machine)).unwrap_or_default();
    events.retain(|expression| !machine.is_live() || can_sample(machine, expression));
    if events.is_empty() { CodeFinder::Cycles } else { CodeFinder::Events(events.join(",")) }
}

fn can_sample(machine: &Machine, expression: &str) -> bool {
    let options = Sampling::new().side_band(false);
    let plan = machine
        .compile(expression)
        .and_then(|events| Plan::sampling(&events, &Target::this_thread(), &options));
    plan.and_then(|plan| plan.open()).is_ok()
}
