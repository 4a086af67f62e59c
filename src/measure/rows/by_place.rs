//! Two other views of a run that has rows for places: each place alone, and all of them together.
//!
//! A name leads to one row of a run, so among rows for CPUs it would pass the first CPU's off as the whole.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::Rows;
use super::options::Aggregation;
use super::place::Place;
use super::row::Row;
use super::tabulator::Tabulator;
use crate::base::diagnostic::Result;
use crate::measure::measurement::Measurement;
use crate::measure::run::{Run, Summary};

/// The rows of one place and cgroup.
#[derive(Debug)]
pub struct PlaceRows {
    /// The kind of place, such as `cpu`, and its name. `None` for the whole target.
    pub place: Option<(&'static str, String)>,
    /// The CPU, if the place is one.
    pub cpu: Option<u32>,
    /// The cgroup, as the target named it.
    pub cgroup: Option<Arc<Path>>,
    /// Its rows.
    pub rows: Summary,
}

impl Run {
    /// Its rows, divided by place and cgroup.
    #[doc(hidden)]
    pub fn by_place(&self) -> Vec<PlaceRows> {
        let all = &self.rows;
        let mut parts: BTreeMap<(Option<Arc<Path>>, Place), Rows> = BTreeMap::new();
        let is_of_tasks = self.counts.iter().any(|counts| !counts.plan().target.is_system());
        for row in &all.counts {
            // A task's `user_time` stands with the first CPU, though the task may never have run there.
            let has_no_place =
                is_of_tasks && !row.counted.class.is_opened() && !matches!(row.place, Place::Thread(_));
            let place = if has_no_place { Place::Everywhere } else { row.place };
            parts.entry((row.key.cgroup.clone(), place)).or_default().counts.push(row.clone());
        }
        for row in &all.core_type_sums {
            parts.entry((row.key.cgroup.clone(), row.place)).or_default().core_type_sums.push(row.clone());
        }
        for row in &all.values {
            parts.entry((row.key.cgroup.clone(), row.place)).or_default().values.push(row.clone());
        }
        let describe = |((cgroup, place), rows): ((Option<Arc<Path>>, Place), Rows)| {
            let mut summary = Summary::default();
            summary.rows = Rows { thread_names: Arc::clone(&all.thread_names), ..rows };
            PlaceRows {
                place: place.key().map(|kind| (kind, all.distinct_label(place))),
                cpu: if let Place::Cpu(cpu) = place { Some(cpu) } else { None },
                cgroup,
                rows: summary,
            }
        };
        parts.into_iter().map(describe).collect()
    }
}

impl Summary {
    /// As [`Run::names`].
    #[doc(hidden)]
    pub fn names(&self) -> Vec<(String, Row<'_>)> {
        self.rows.names()
    }
}

impl Measurement {
    /// `run`, which is of this measurement, with its rows for the whole target. Metrics are evaluated afresh.
    ///
    /// # Errors
    /// If they cannot be.
    #[doc(hidden)]
    pub fn in_total(&self, run: &Run) -> Result<Run> {
        let mut options = self.options.rows;
        options.aggregation = Aggregation::Whole;
        let mut tabulator = Tabulator::new(options);
        tabulator.metrics.clone_from(&run.tabulator.metrics);
        tabulator.was_asked_for_tasks = run.tabulator.was_asked_for_tasks;
        Run::new(&mut tabulator, run.counts.clone(), Vec::new())
    }
}
