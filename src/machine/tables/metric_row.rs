//! One vendor metric, and its line in a `.metrics` file of `pmu-events/`.
//!
//! The importer compiles this file too, so it uses nothing else of the crate.

/// One metric's columns, as the vendor wrote them. An empty string means "none".
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MetricRow {
    pub name: String,
    pub formula: String,
    /// The core type or uncore PMU that the metric is for.
    pub pmu: String,
    /// A factor and a unit, such as `100%`.
    pub scale: String,
    /// The metric groups, separated by `;`.
    pub groups: String,
    /// A formula that is true when the value deserves attention.
    pub threshold: String,
    /// When the vendor expects the metric's events not to fit in one group, such as `NO_GROUP_EVENTS_SMT`.
    pub constraint: String,
    /// What a `?` in the formula ranges over: `PerChip` or `PerCore`.
    pub parameter: String,
    /// A regular expression for the `identifier` of a system PMU.
    pub compat: String,
    /// The events that the vendor says to sample, separated by `;`. One that ends in `_PS` is to be precise.
    pub sample_with: String,
    /// Only a user's events directory and evc's own metrics have descriptions.
    pub description: String,
    /// The name of the embedded standard metric that fills this row's empty columns. It is looked up only when metrics
    /// are used.
    pub standard: String,
}

impl MetricRow {
    /// The name of the row whose formula is the mean retire latency of `event`. That row is not a metric.
    pub(crate) fn latency_name(event: &str) -> String {
        format!("{}:R", event.to_ascii_lowercase())
    }

    pub(crate) fn is_latency(&self) -> bool {
        self.name.ends_with(":R")
    }

    /// The key that a file is sorted by.
    pub(crate) fn order(&self) -> (&str, &str, &str) {
        (&self.name, &self.pmu, &self.compat)
    }

    pub(crate) fn parse(line: &str) -> Self {
        let mut cells = line.split('\t');
        let [
            name,
            formula,
            pmu,
            scale,
            groups,
            threshold,
            constraint,
            parameter,
            compat,
            sample_with,
            description,
        ] = std::array::from_fn(|_| cells.next().unwrap_or_default().to_owned());
        MetricRow {
            name,
            formula,
            pmu,
            scale,
            groups,
            threshold,
            constraint,
            parameter,
            compat,
            sample_with,
            description,
            standard: String::new(),
        }
    }

    pub(crate) fn fill_from(&mut self, standard: &MetricRow) {
        for (own, given) in [
            (&mut self.formula, &standard.formula),
            (&mut self.scale, &standard.scale),
            (&mut self.groups, &standard.groups),
            (&mut self.threshold, &standard.threshold),
        ] {
            if own.is_empty() {
                own.clone_from(given);
            }
        }
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.split(';').map(str::trim).filter(|group| !group.is_empty())
    }
}
