//! The rows of a run, as plain values.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use evc::{Key, Row, Summary};
use pyo3::prelude::*;

use crate::counting::Measurement;
use crate::error::{Result, rendered};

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
    standard_error: Option<f64>,
}

/// The mean of `field` over the readings that have it, to the nearest whole number.
fn mean(readings: &[evc::Reading], field: impl Fn(&evc::Reading) -> Option<u64>) -> Option<u64> {
    let values = Vec::from_iter(readings.iter().filter_map(field).map(u128::from));
    let number = values.len() as u128;
    Some((values.iter().sum::<u128>() + number / 2).checked_div(number)? as u64)
}

impl Reading {
    fn of(row: Row<'_>) -> Self {
        let readings = row.readings();
        let is_mean = readings.len() + row.metric_values().len() > 1;
        Reading {
            name: row.name().into(),
            value: row.value(),
            unit: row.unit().into(),
            state: row.state().as_str(),
            kind: if readings.is_empty() { "metric" } else { "event" },
            count: mean(readings, evc::Reading::count),
            time_enabled: mean(readings, |reading| Some(reading.time_enabled())),
            time_running: mean(readings, |reading| Some(reading.time_running())),
            core_type: row.core_type().map(str::to_owned),
            problem: row.problem().map(str::to_owned),
            system_wide: row.is_system_wide(),
            standard_error: if is_mean { row.standard_error() } else { None },
        }
    }
}

/// The rows of the whole target, or of one place.
#[derive(IntoPyObject, Default)]
pub(crate) struct Results {
    /// The rows that are listed, and then those that only a name leads to.
    readings: Vec<Reading>,
    listed: usize,
    /// Each name with the position of its reading. A reading's best name comes first.
    names: Vec<(String, usize)>,
    notes: Vec<String>,
    elapsed: f64,
}

impl Results {
    fn of_rows(rows: &[Row<'_>], names: Vec<(String, Row<'_>)>) -> Self {
        let mut readings: Vec<Reading> = rows.iter().copied().map(Reading::of).collect();
        let mut positions: HashMap<&Key, usize> = rows.iter().copied().map(Row::key).zip(0..).collect();
        let mut position_of = |row: Row<'_>, key| {
            *positions.entry(key).or_insert_with(|| {
                readings.push(Reading::of(row));
                readings.len() - 1
            })
        };
        let names = names.into_iter().map(|(name, row)| (name, position_of(row, row.key()))).collect();
        Results { readings, listed: rows.len(), names, ..Results::default() }
    }

    pub(crate) fn of_summary(summary: &Summary) -> Self {
        Results {
            notes: rendered(summary.notes()),
            elapsed: summary.elapsed().as_secs_f64(),
            ..Results::of_rows(&Vec::from_iter(summary.rows()), summary.names())
        }
    }
}

/// A place as records name it.
#[derive(IntoPyObject)]
enum Place {
    Cpu(u32),
    Named(OsString),
}

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Run {
    run: evc::Run,
    measurement: Measurement,
}

impl Run {
    pub(crate) fn new(run: evc::Run, measurement: Measurement) -> Self {
        Run { run, measurement }
    }
}

#[pymethods]
impl Run {
    /// The rows of the whole target. Several cgroups have none, since one may lie inside another.
    fn totals(&self) -> Result<Results> {
        let of_run = |run: &evc::Run| Results::of_rows(&Vec::from_iter(run.rows()), run.names());
        let first_cgroup = self.run.rows().next().and_then(Row::cgroup);
        let totals = if !self.measurement.has_places {
            of_run(&self.run)
        } else if self.run.rows().all(|row| row.cgroup() == first_cgroup) {
            of_run(&self.measurement.choices.in_total(&self.run)?)
        } else {
            Results::default()
        };
        Ok(Results { notes: rendered(self.run.notes()), elapsed: self.run.elapsed().as_secs_f64(), ..totals })
    }

    /// Under `by`: each place, behind its key in records, with its rows. Rows that have no place have neither.
    fn places(&self) -> Vec<(Option<(&'static str, Place)>, Results)> {
        let parts = if self.measurement.has_places { self.run.by_place() } else { Vec::new() };
        let described = parts.into_iter().map(|part| {
            let place = match (part.place, part.cpu, part.cgroup) {
                (Some((key, _)), Some(cpu), _) => Some((key, Place::Cpu(cpu))),
                (Some((key, name)), None, _) => Some((key, Place::Named(name.into()))),
                (None, _, cgroup) => cgroup.map(|path| ("cgroup", Place::Named(path.as_os_str().into()))),
            };
            (place, Results { elapsed: self.run.elapsed().as_secs_f64(), ..Results::of_summary(&part.rows) })
        });
        described.collect()
    }

    /// As `subprocess` gives it.
    fn returncode(&self) -> Option<i32> {
        self.run.status().and_then(|status| status.code().or(status.signal().map(|signal| -signal)))
    }

    fn since(&self, earlier: &Run) -> Result<Run> {
        Ok(Run::new(self.run.since(&earlier.run)?, self.measurement.clone()))
    }
}
