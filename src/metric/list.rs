//! Compiled metrics, as users of the library see them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::formula::InputId;
use super::passes::Pass;
use super::resolved::Metric;
use super::scope::Scope;
use super::topdown::Partition;
use crate::base::diagnostic::Diagnostic;
use crate::compile::events::EventList;

/// Metrics, and the events to count for them. Clones are cheap.
///
/// Plan and open its [`events`](Self::events) like any others, for the target that it was compiled for, and give the
/// counts to [`evaluate`](Self::evaluate).
#[derive(Clone)]
pub struct MetricList(pub(super) Arc<Compiled>);

/// Where a metric reads an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    /// Its mention in the list of all events.
    pub whole: usize,
    pub pass: usize,
    /// Its mention in that pass.
    pub mention: usize,
}

pub(super) struct Compiled {
    pub scope: Scope,
    pub events: EventList,
    /// The mentions before this one are the user's own events.
    pub first_own: usize,
    /// For each mention, the positions of its events.
    pub positions: Vec<Vec<usize>>,
    pub passes: Vec<Pass>,
    pub metrics: Vec<Metric>,
    /// For each metric.
    pub slots: Vec<HashMap<InputId, Slot>>,
    pub partitions: Vec<Partition>,
    /// Whether the hierarchy was asked for as such.
    pub is_topdown: bool,
    pub notes: Vec<Diagnostic>,
}

impl MetricList {
    /// The metrics, in the order asked for.
    pub fn metrics(&self) -> &[Metric] {
        &self.0.metrics
    }

    /// All the events: those of the request, and then the metrics' in their groups.
    pub fn events(&self) -> &EventList {
        &self.0.events
    }

    /// The events of each run. Unless the request forbade multiplexing there is one, with all events.
    pub fn passes(&self) -> impl ExactSizeIterator<Item = &EventList> {
        self.0.passes.iter().map(|pass| &pass.events)
    }

    /// Warnings and notes, such as why a metric cannot be measured. Those of the request's events are among them.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.0.notes
    }

    /// Whether nothing in it could follow a task, so that it is for the whole system.
    pub fn is_uncore(&self) -> bool {
        let users = self
            .events()
            .events()
            .filter(|event| event.written_index() < self.0.first_own && event.attr().is_some());
        let measured =
            self.metrics().iter().filter(|metric| metric.problem().is_none() && !metric.0.is_placeholder);
        let mut answers =
            users.map(|event| event.is_uncore()).chain(measured.map(Metric::is_uncore)).peekable();
        answers.peek().is_some() && answers.all(|is_uncore| is_uncore)
    }

    /// The positions in [`events`](Self::events) of those that the metric at `index` reads.
    pub(crate) fn events_of(&self, index: usize) -> Vec<usize> {
        self.mentions_of(index).flat_map(|mention| &self.0.positions[mention]).copied().collect()
    }

    /// The same, as mentions.
    pub(crate) fn mentions_of(&self, index: usize) -> impl Iterator<Item = usize> {
        self.metrics()[index].inputs().iter().map(move |input| self.0.slots[index][input].whole)
    }

    /// Whether a mention of [`events`](Self::events) is the user's own, and not a metric's.
    pub(crate) fn is_users(&self, mention: usize) -> bool {
        mention % self.events().ir.mentions.len() < self.0.first_own
    }

    /// For each mention of a pass, that of [`events`](Self::events), unless an earlier pass has it too.
    pub(crate) fn firsts_of(&self, pass: usize) -> HashMap<usize, usize> {
        let (earlier, own) = (&self.0.passes[..pass], &self.0.passes[pass].mentions);
        let firsts =
            own.iter().filter(|(whole, _)| !earlier.iter().any(|pass| pass.mentions.contains_key(whole)));
        firsts.map(|(&whole, &own)| (own, whole)).collect()
    }

    pub(crate) fn is_topdown(&self) -> bool {
        self.0.is_topdown
    }
}

impl fmt::Debug for MetricList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricList").field("metrics", &self.metrics()).field("events", self.events()).finish()
    }
}
