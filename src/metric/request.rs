//! The metrics that a user asks for, and the options for compiling them.

use super::pack::PackOptions;
use crate::base::diagnostic::Error;
use crate::compile::events::EventList;

/// Metrics to measure, and how. Pass it to [`Machine::compile_metrics`](crate::Machine::compile_metrics).
///
/// ```
/// use evc::{Machine, MetricRequest, Target};
///
/// let request = MetricRequest::new().metrics("TopdownL1,cpi2").define("cpi2=cycles / instructions");
/// let list = Machine::model("sapphirerapids")?.compile_metrics(&request, &Target::system())?;
/// assert_eq!(list.metrics().len(), 5);
/// assert_eq!(list.events().groups().count(), 1);
/// # Ok::<(), evc::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MetricRequest {
    pub(super) names: Vec<String>,
    pub(super) definitions: Vec<String>,
    pub(super) topdown: Option<u32>,
    pub(super) events: Option<EventList>,
    pub(super) packing: PackOptions,
    /// Whether a formula may read one of `events` in place of its own.
    pub(super) shares_own_events: bool,
    pub(super) multiplexes: bool,
    pub(super) merges_core_types: bool,
    pub(super) largest_group: usize,
    /// Puts all events at one privilege level.
    pub(super) level: Option<fn(EventList) -> EventList>,
    pub(super) is_probed: bool,
    /// Events that a trial open showed this user may not count, each with its error.
    pub(super) denied: Vec<(String, Error)>,
}

impl Default for MetricRequest {
    fn default() -> Self {
        MetricRequest {
            names: Vec::new(),
            definitions: Vec::new(),
            topdown: None,
            events: None,
            packing: PackOptions { groups: true, merges: true, thresholds: true },
            shares_own_events: true,
            multiplexes: true,
            merges_core_types: false,
            largest_group: usize::MAX,
            level: None,
            is_probed: false,
            denied: Vec::new(),
        }
    }
}

impl MetricRequest {
    /// An empty request.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a comma-separated list of metrics and metric groups, in any letter case. `all` means every metric. A glob
    /// takes the metrics whose names match it, or if there are none the groups.
    pub fn metrics(mut self, names: &str) -> Self {
        self.names.push(names.to_owned());
        self
    }

    /// Defines a metric, as `NAME=FORMULA` or `NAME[UNIT]=FORMULA`. It wins over a vendor's of that name. A request
    /// that names no metrics measures all that it defines.
    pub fn define(mut self, definition: &str) -> Self {
        self.definitions.push(definition.to_owned());
        self
    }

    /// Adds the top-down hierarchy of this CPU's vendor, from level 1 down to `level`.
    pub fn topdown(self, level: u32) -> Self {
        MetricRequest { topdown: Some(level.max(1)), ..self }
    }

    /// Whether it asks for no metric.
    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.definitions.is_empty() && self.topdown.is_none()
    }

    pub(crate) fn has_events(&self) -> bool {
        self.events.is_some()
    }

    pub(crate) fn sharing_own_events(self, shares_own_events: bool) -> Self {
        MetricRequest { shares_own_events, ..self }
    }

    /// Counts `events` too. Their totals come first. One that a formula reads too is opened once, where the metric's group
    /// stays whole.
    pub fn events(self, events: &EventList) -> Self {
        MetricRequest { events: Some(events.clone()), ..self }
    }

    /// Whether each metric's events are kept in one group, as they are by default.
    pub fn grouped(self, groups: bool) -> Self {
        MetricRequest { packing: PackOptions { groups, ..self.packing }, ..self }
    }

    /// Whether metrics share events and groups, with each other and with [`events`](Self::events), as they do by default.
    pub fn shared(self, merges: bool) -> Self {
        MetricRequest { packing: PackOptions { merges, ..self.packing }, ..self }
    }

    /// Whether spare counters go to the events of thresholds, as they do by default.
    pub fn thresholds(self, thresholds: bool) -> Self {
        MetricRequest { packing: PackOptions { thresholds, ..self.packing }, ..self }
    }

    /// Whether groups may be multiplexed, as they may by default. If not, the list has
    /// [`passes`](crate::MetricList::passes).
    pub fn multiplexed(self, multiplexes: bool) -> Self {
        MetricRequest { multiplexes, ..self }
    }

    /// Whether a formula for any core gives one value on a hybrid machine. By default it gives one for each core type.
    pub fn core_types_merged(self, merges_core_types: bool) -> Self {
        MetricRequest { merges_core_types, ..self }
    }

    /// Whether to check the list with trial opens on the live machine. If the kernel does not schedule groups that
    /// should fit, they are made smaller. A metric with an event that this user may not count gets a
    /// [`problem`](crate::Metric::problem), so that the other metrics can still be opened.
    pub fn probed(self, is_probed: bool) -> Self {
        MetricRequest { is_probed, ..self }
    }

    /// Counts user space and not the kernel, as [`EventList::in_user_space`] does.
    pub fn in_user_space(self) -> Self {
        MetricRequest { level: Some(EventList::in_user_space), ..self }
    }

    /// Counts the kernel and not user space.
    pub fn in_kernel(self) -> Self {
        MetricRequest { level: Some(EventList::in_kernel), ..self }
    }

    /// Limits each group to this many counters, for a machine that has fewer than its CPU model should.
    pub fn counters(self, most: usize) -> Self {
        MetricRequest { largest_group: most.max(1), ..self }
    }
}
