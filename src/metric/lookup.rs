//! What `evc explain` and `evc stat --topdown` ask about metrics, besides their values.

use super::catalog::Catalog;
use super::hierarchy::Hierarchy;
use super::resolved::Metric;
use super::scope::MetricScope;
use super::select;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::machine::Machine;
use crate::machine::tables::meanings::Meaning;
use crate::machine::tables::packed_metrics;

/// All the metrics that are defined for a machine, even those whose events it lacks.
pub(crate) struct MetricLookup {
    scope: MetricScope,
    catalog: Catalog,
    pub hierarchy: Hierarchy,
}

impl MetricLookup {
    pub(crate) fn new(machine: &Machine) -> Result<Self> {
        let scope = MetricScope::new(machine, &Target::system())?;
        let catalog = Catalog::new(&scope, Vec::new());
        Ok(MetricLookup { hierarchy: Hierarchy::new(&scope, &catalog), scope, catalog })
    }

    fn resolve(&self, entries: &[usize]) -> Result<Vec<Metric>> {
        Ok(select::resolve(&self.scope, &self.catalog, entries, false)?.0)
    }

    /// The metric `name`, once for each core type that has it.
    pub(crate) fn named(&self, name: &str) -> Result<Vec<Metric>> {
        self.resolve(&select::entries_where(&self.catalog, |row| row.name.eq_ignore_ascii_case(name)))
    }

    /// The metrics of the group `name`.
    pub(crate) fn members(&self, name: &str) -> Result<Vec<Metric>> {
        let is_name = |group: &str| group.eq_ignore_ascii_case(name);
        self.resolve(&select::entries_where(&self.catalog, |row| row.groups().any(is_name)))
    }

    /// The names of the metrics whose own formulas have one of an event's `spellings`.
    pub(crate) fn readers_of(&self, spellings: &[&str]) -> Vec<String> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.\\-".contains(c);
        let is_event =
            |word: &str| spellings.iter().any(|name| word.replace('\\', "").eq_ignore_ascii_case(name));
        let readers =
            self.catalog.metrics().filter(|(_, row)| row.formula.split(|c| !is_in_name(c)).any(is_event));
        sorting::distinct(readers.map(|(_, row)| row.name.clone()))
    }

    /// The metrics and groups that `-M` suggests for the unknown `name`.
    pub(crate) fn suggestions(&self, name: &str) -> Vec<String> {
        select::unknown_name(&self.scope, &self.catalog, name).suggestions().map(str::to_owned).collect()
    }

    /// A name for `--machine` of a CPU that has the metric or group `name`.
    pub(crate) fn machine_with(name: &str) -> Option<&'static str> {
        let mut models = select::tables_with(name).filter_map(|table| table.rsplit('/').next());
        models.find(|model| Machine::model(model).is_ok())
    }
}

impl Metric {
    pub(crate) fn meaning(&self) -> Option<Meaning> {
        Meaning::of_metric(self.name())
    }

    /// Whether it is one of the metrics that evc adds, and no events directory has replaced it.
    pub(crate) fn is_evcs_own(&self) -> bool {
        packed_metrics::table("own").contains(&self.0.row)
    }

    /// Its formula as the vendor wrote it, in which other metrics keep their names.
    pub(crate) fn written_formula(&self) -> &str {
        &self.0.row.formula
    }

    /// The events that its vendor says to sample to find the code. Intel's suffix `_PS`, for "precise", is no part of
    /// an event's name.
    pub(crate) fn sample_with(&self) -> Vec<String> {
        let names = self.0.row.sample_with.split(';').filter(|name| !name.is_empty());
        names.map(|name| name.strip_suffix("_PS").unwrap_or(name).to_ascii_lowercase()).collect()
    }

    /// An expression for each of [`sample_with`](Self::sample_with) that `machine` has, as precise as it can be.
    pub(crate) fn sampling_expressions(&self, machine: &Machine) -> Vec<String> {
        let expression = |name: String| match self.core_type() {
            Some(core) => format!("{core}/{name}/P"),
            None => format!("{name}:P"),
        };
        self.sample_with().into_iter().map(expression).filter(|text| machine.compile(text).is_ok()).collect()
    }
}
