//! Compiled metrics, as users of the library see them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use super::formula::InputId;
use super::hierarchy::Hierarchy;
use super::passes::MetricPass;
use super::resolved::Metric;
use super::scope::MetricScope;
use super::topdown::Partition;
use crate::base::diagnostic::{Diagnostic, Kind, Severity};
use crate::compile::events::EventList;

/// Metrics, and the events to count for them. Clones are cheap.
///
/// Plan and open its [`events`](Self::events) for the target that the list was compiled for, and pass the counts to
/// [`evaluate`](Self::evaluate).
#[derive(Clone)]
pub struct MetricList(pub(super) Arc<CompiledMetrics>);

/// Where a metric reads an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct InputLocation {
    /// The input's mention in the list of all events.
    pub whole: usize,
    pub pass: usize,
    /// The input's mention in the list of `pass`.
    pub mention: usize,
    /// The type number of the one core PMU to read, if the mention is a user's event that is shared.
    pub core: Option<u32>,
}

pub(super) struct CompiledMetrics {
    pub scope: MetricScope,
    pub events: EventList,
    /// How many mentions at the start of `events` are the user's own.
    pub user_mentions: usize,
    /// For each mention, the positions of its events.
    pub positions: Vec<Vec<usize>>,
    pub passes: Vec<MetricPass>,
    pub metrics: Vec<Metric>,
    /// For each metric, where it reads its inputs.
    pub locations: Vec<HashMap<InputId, InputLocation>>,
    pub partitions: Vec<Partition>,
    /// The catalog's entries that were asked for by their own names.
    pub named: HashSet<usize>,
    /// `Some` if the request asked for the top-down hierarchy, as `--topdown` does.
    pub topdown: Option<Topdown>,
    pub notes: Vec<Diagnostic>,
}

/// What it takes to show a list's metrics as a tree.
pub(crate) struct Topdown {
    pub hierarchy: Hierarchy,
    /// The catalog's entries that a list of names asked for besides.
    pub(super) listed: HashSet<usize>,
}

impl Topdown {
    pub(crate) fn is_listed(&self, metric: &Metric) -> bool {
        self.listed.contains(&metric.0.entry)
    }
}

impl MetricList {
    /// The metrics, in the order asked for.
    pub fn metrics(&self) -> &[Metric] {
        &self.0.metrics
    }

    /// All the events: those of the request, and then the metrics' in their groups. An event of the request that a formula
    /// reads too may be in that metric's group.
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

    /// Whether every event and metric is uncore, so that the list can only be counted system-wide.
    pub fn is_uncore(&self) -> bool {
        let users = self
            .events()
            .events()
            .filter(|event| event.written_index() < self.0.user_mentions && event.attr().is_some());
        let measured =
            self.metrics().iter().filter(|metric| metric.problem().is_none() && !metric.0.is_placeholder);
        let mut answers =
            users.map(|event| event.is_uncore()).chain(measured.map(Metric::is_uncore)).peekable();
        answers.peek().is_some() && answers.all(|is_uncore| is_uncore)
    }

    /// The positions in [`events`](Self::events) of those that the metric at `index` reads.
    pub(crate) fn events_of(&self, index: usize) -> Vec<usize> {
        let mut positions = Vec::new();
        for location in self.metrics()[index].inputs().iter().map(|input| self.0.locations[index][input]) {
            let is_read = |&&position: &&usize| {
                location.core.is_none_or(|core| self.events().event(position).resolved().pmu.kind == core)
            };
            positions.extend(self.0.positions[location.whole].iter().filter(is_read));
        }
        positions
    }

    /// The mentions that the metric at `index` reads.
    pub(crate) fn mentions_of(&self, index: usize) -> impl Iterator<Item = usize> {
        self.metrics()[index].inputs().iter().map(move |input| self.0.locations[index][input].whole)
    }

    /// Whether a mention of [`events`](Self::events) is the user's own, and not a metric's.
    pub(crate) fn is_users(&self, mention: usize) -> bool {
        mention % self.events().ir.mentions.len() < self.0.user_mentions
    }

    /// Maps the mentions of a pass to those of [`events`](Self::events).
    pub(crate) fn whole_mentions(&self, pass: usize) -> HashMap<usize, usize> {
        self.0.passes[pass].mentions.iter().map(|(&whole, &own)| (own, whole)).collect()
    }

    /// The first pass that counts a mention of [`events`](Self::events).
    pub(crate) fn first_pass_of(&self, mention: usize) -> Option<usize> {
        self.0.passes.iter().position(|pass| pass.mentions.contains_key(&mention))
    }

    /// Whether the metric at `index` was asked for by its own name, and not through a group or a glob.
    pub(crate) fn is_named(&self, index: usize) -> bool {
        self.0.named.contains(&self.metrics()[index].0.entry)
    }

    /// Makes a mere note of the kernel's word that it lacks an event, if nobody named that event or a metric of it.
    pub(crate) fn soften(&self, note: &Diagnostic) -> Diagnostic {
        if note.kind() != Kind::Unsupported || !note.is_brief() {
            return note.clone();
        }
        let named = (0..self.metrics().len()).filter(|&index| self.is_named(index));
        let wanted: HashSet<usize> = named.flat_map(|index| self.mentions_of(index)).collect();
        let mut events = self.events().events().filter(|event| Some(event.span()) == note.span());
        let is_wanted = events
            .any(|event| self.is_users(event.written_index()) || wanted.contains(&event.written_index()));
        if is_wanted { note.clone() } else { note.clone().with_severity(Severity::Note) }
    }

    pub(crate) fn topdown(&self) -> Option<&Topdown> {
        self.0.topdown.as_ref()
    }
}

impl fmt::Debug for MetricList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricList").field("metrics", &self.metrics()).field("events", self.events()).finish()
    }
}
