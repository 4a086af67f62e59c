//! One metric, resolved for a machine.

use std::fmt;
use std::sync::Arc;

use super::formula::{Formulas, InputId, Node, NodeId};
use super::scope::Extent;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::machine::tables::metric_row::MetricRow;

/// A metric for one machine, and on a hybrid machine for one core type. Clones are cheap.
#[derive(Clone)]
pub struct Metric(pub(super) Arc<ResolvedMetric>);

/// A formula, ready to be evaluated.
pub(super) struct CompiledFormula {
    /// The nodes in the order of evaluation. The last gives the result.
    pub steps: Vec<NodeId>,
    pub inputs: Vec<InputId>,
}

pub(super) struct ResolvedMetric {
    pub row: MetricRow,
    /// Its index in the catalog that it was resolved from.
    pub entry: usize,
    /// The name of its core PMU.
    pub core: Option<String>,
    pub scale: f64,
    pub unit: String,
    pub formulas: Arc<Formulas>,
    /// The formula, or why the metric cannot be measured.
    pub program: Result<CompiledFormula>,
    pub threshold: Option<CompiledFormula>,
    /// Whether it reads an event that counts for a package or a device.
    pub is_uncore: bool,
    /// If the metric reads both uncore and per-CPU events: what a row must cover whole, dies or packages.
    pub needs_whole: Option<Extent>,
    /// Whether the vendor's formula is a constant here, because this machine lacks its events.
    pub is_placeholder: bool,
}

/// The level that `row` has in the top-down hierarchy, from its group `TopdownL<level>`.
pub(super) fn topdown_level(row: &MetricRow) -> Option<u32> {
    row.groups().find_map(|group| group.strip_prefix("TopdownL")?.parse().ok())
}

impl CompiledFormula {
    pub(super) fn new(formulas: &Formulas, root: NodeId) -> Self {
        let steps = formulas.steps(root);
        CompiledFormula { inputs: formulas.inputs(&steps), steps }
    }

    fn text(&self, formulas: &Formulas) -> String {
        self.steps.last().map(|&root| formulas.text(root)).unwrap_or_default()
    }
}

impl Metric {
    /// Its name, as its vendor or its definition writes it.
    pub fn name(&self) -> &str {
        &self.0.row.name
    }

    /// On a hybrid machine, the core PMU that it is for. Other metrics may have the same name.
    pub fn core_type(&self) -> Option<&str> {
        self.0.core.as_deref()
    }

    /// The unit of its values, such as `%` or `MB/s`. It may be empty.
    pub fn unit(&self) -> &str {
        &self.0.unit
    }

    /// What to multiply its [`formula`](Self::formula) by to get [`unit`](Self::unit)s. Values include it.
    pub fn scale(&self) -> f64 {
        self.0.scale
    }

    /// The metric's description. It is usually empty, since vendors' descriptions come only from an events directory.
    pub fn description(&self) -> &str {
        &self.0.row.description
    }

    /// The names of its groups.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.0.row.groups()
    }

    /// Its formula for this machine and target: with other metrics written out, and without dead branches. `None` if
    /// it has a [`problem`](Self::problem).
    pub fn formula(&self) -> Option<String> {
        Some(self.0.program.as_ref().ok()?.text(&self.0.formulas))
    }

    /// Why it cannot be measured on this machine or for this target, if it cannot.
    pub fn problem(&self) -> Option<&Diagnostic> {
        self.0.program.as_ref().err()
    }

    /// Whether it needs events that count for a package or a device, and so cannot follow a task.
    pub fn is_uncore(&self) -> bool {
        self.0.is_uncore
    }

    /// Its name, with its core type if it has one.
    pub(crate) fn label(&self) -> String {
        self.core_type().map_or_else(|| self.name().to_owned(), |core| format!("{} [{core}]", self.name()))
    }

    /// Its scale and unit as the vendor writes them, such as `100%`.
    pub(crate) fn scale_and_unit(&self) -> &str {
        &self.0.row.scale
    }

    /// The vendor's threshold, as written.
    pub(crate) fn threshold(&self) -> Option<&str> {
        Some(self.0.row.threshold.as_str()).filter(|text| !text.is_empty())
    }

    /// Its level in the top-down hierarchy, from 1.
    pub(crate) fn level(&self) -> Option<u32> {
        topdown_level(&self.0.row)
    }

    /// Whether its values are percentages.
    pub(crate) fn is_share(&self) -> bool {
        self.unit().starts_with('%') || self.unit().starts_with("percent")
    }

    /// Below level 1, Arm's shares are of the parent's stalls. Other vendors' are of all slots or cycles.
    pub(crate) fn is_share_of_parent(&self) -> bool {
        self.level() > Some(1) && self.groups().any(|group| group.starts_with("Topdown_"))
    }

    /// Whether its formula has a literal such as `#num_cores`, which changes when CPUs go offline.
    pub(super) fn reads_topology(&self) -> bool {
        let mut steps = self.0.program.iter().flat_map(|program| &program.steps);
        steps.any(|&step| matches!(self.0.formulas.node(step), Node::Extent(_)))
    }

    pub(super) fn inputs(&self) -> &[InputId] {
        self.0.program.as_ref().map_or(&[], |program| &program.inputs)
    }
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metric")
            .field("name", &self.name())
            .field("core_type", &self.core_type())
            .finish_non_exhaustive()
    }
}
