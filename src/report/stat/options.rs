//! The choices that shape a report of counts.

use crate::measure::persona::Persona;

/// How a [`StatReport`](crate::StatReport) is laid out. Start from `StatOptions::default()`, which is a table of
/// totals.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StatOptions {
    /// The layout.
    pub format: StatFormat,
    /// By what the counts of each event are kept apart.
    pub aggregation: Aggregation,
    /// Which PMUs of one event get rows of their own.
    pub pmu_rows: PmuRows,
    /// Whose headings, keys, default rows and rates are printed.
    #[doc(hidden)]
    pub persona: Persona,
    /// Whether rows show how much runs differ.
    pub shows_spread: bool,
    /// Whether a table ends with the time of each run.
    #[doc(hidden)]
    pub lists_runs: bool,
    /// Whether a table's numbers have no commas in them.
    pub plain_numbers: bool,
    /// Whether multiplexed counts stay as they were counted, as lower bounds.
    pub unscaled: bool,
    /// Whether rows of 0 are left out.
    pub hides_zeros: bool,
    /// Whether, among rows for CPUs, each thread of a core shows the core's sum of a `percore` event.
    #[doc(hidden)]
    pub repeats_core_sums: bool,
    /// Whether the totals in CSV have `summary` in the column of an interval's time.
    #[doc(hidden)]
    pub labels_summary: bool,
    /// Whether only metrics are shown, and no counts. For scripts, each metric then has a column or a key.
    pub metrics_only: bool,
}

/// The layout of a report of counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatFormat {
    /// For people.
    #[default]
    Table,
    /// perf's columns, with this between them.
    Csv(String),
    /// perf's keys, one object a line.
    Json,
}

/// What gets a row of its own for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregation {
    /// The whole target.
    #[default]
    Whole,
    /// Each thread of the target.
    Thread,
    /// Each CPU.
    Cpu,
    /// Each core.
    Core,
    /// The CPUs that share a cache of this level, or of the highest.
    Cache(Option<u8>),
    /// Each cluster of cores.
    Cluster,
    /// Each die.
    Die,
    /// Each socket.
    Socket,
    /// Each NUMA node.
    Node,
}

/// Which PMUs of one event get rows of their own. Unlike PMUs always do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PmuRows {
    /// Each core type of a hybrid machine. In evc's own table they stand below their total.
    #[default]
    CoreTypes,
    /// None.
    Merged,
    /// Every PMU, even each unit of an uncore one.
    All,
}

impl StatOptions {
    pub(super) fn has_own_table(&self) -> bool {
        self.format == StatFormat::Table && !self.persona.has_perf_layout
    }
}
