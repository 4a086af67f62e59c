//! The rows of a run, as plain values.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;

use evc::{Key, Row, Run};
use pyo3::prelude::*;

use crate::error::rendered;

/// The fields of `perf_evc.Reading`.
#[derive(IntoPyObject)]
struct Reading {
    name: String,
    value: Option<f64>,
    unit: String,
    state: &'static str,
    kind: &'static str,
    count: Option<u64>,
    time_enabled: Option<u64>,
    time_running: Option<u64>,
    core_type: Option<String>,
    problem: Option<String>,
    system_wide: bool,
}

impl Reading {
    fn of(row: Row<'_>) -> Self {
        let reading = row.readings().first();
        Reading {
            name: row.name().into(),
            value: row.value(),
            unit: row.unit().into(),
            state: row.state().as_str(),
            kind: if reading.is_some() { "event" } else { "metric" },
            count: reading.and_then(evc::Reading::count),
            time_enabled: reading.map(evc::Reading::time_enabled),
            time_running: reading.map(evc::Reading::time_running),
            core_type: row.core_type().map(str::to_owned),
            problem: row.problem().map(str::to_owned),
            system_wide: row.is_system_wide(),
        }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Results {
    /// The rows that are listed, and then those that only a name leads to.
    readings: Vec<Reading>,
    listed: usize,
    /// Each name with the position of its reading. A reading's best name comes first.
    names: Vec<(String, usize)>,
    notes: Vec<String>,
    elapsed: f64,
    /// As `subprocess` gives it.
    returncode: Option<i32>,
}

impl Results {
    pub(crate) fn of(run: &Run) -> Self {
        let mut readings: Vec<Reading> = run.rows().map(Reading::of).collect();
        let mut positions: HashMap<&Key, usize> = run.rows().map(Row::key).zip(0..).collect();
        let (listed, mut names) = (readings.len(), Vec::new());
        for (name, row) in run.names() {
            let position = *positions.entry(row.key()).or_insert_with(|| {
                readings.push(Reading::of(row));
                readings.len() - 1
            });
            names.push((name, position));
        }
        Results {
            readings,
            listed,
            names,
            notes: rendered(run.notes()),
            elapsed: run.elapsed().as_secs_f64(),
            returncode: run
                .status()
                .and_then(|status| status.code().or(status.signal().map(|signal| -signal))),
        }
    }
}
