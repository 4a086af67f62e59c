//! The choices that shape a report of counts.

use crate::measure::persona::Persona;
use crate::measure::rows::options::{Aggregation, PmuRows, RowOptions};

/// How a [`StatReport`](crate::StatReport) is laid out. Start from `StatOptions::default()`, which is a table of
/// totals.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StatOptions {
    /// The layout.
    pub format: StatFormat,
    /// Which places get rows of their own.
    pub aggregation: Aggregation,
    /// Which PMUs of one event get rows of their own.
    pub pmu_rows: PmuRows,
    /// Whose headings, keys, default rows and rates are printed.
    #[doc(hidden)]
    pub persona: Persona,
    /// Whether rows show the standard error of their mean over runs.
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
    /// Whether CSV gets a comment line that names the metrics whose values are implausible.
    #[doc(hidden)]
    pub comments_on_implausible: bool,
    /// Whether a table's top-down tree leaves out the children of nodes that are not flagged, and shrinks to one line
    /// if there is a tree for each of many rows or intervals.
    #[doc(hidden)]
    pub folds_topdown: bool,
    /// Whether the screen is cleared before each interval, so that each needs its heading.
    #[doc(hidden)]
    pub clears_screen: bool,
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
    /// A plain JSON record for each row, one on each line.
    JsonLines,
    /// Prometheus's text format. The text of each interval is a whole file, which replaces the one before.
    Prometheus,
}

impl StatOptions {
    pub(super) fn has_own_table(&self) -> bool {
        self.format == StatFormat::Table && !self.persona.has_perf_layout
    }

    /// How to divide counts into the rows of this layout.
    #[doc(hidden)]
    pub fn row_options(&self) -> RowOptions {
        RowOptions {
            aggregation: self.aggregation,
            pmu_rows: self.pmu_rows,
            totals_core_types: self.has_own_table(),
            unscaled: self.unscaled,
            repeats_core_sums: self.repeats_core_sums,
            persona: self.persona,
        }
    }
}
