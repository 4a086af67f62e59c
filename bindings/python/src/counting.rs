//! Targets and measurements.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use evc::{Aggregation, MetricRequest, Subject};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::command::Invocation;
use crate::error::{Failure, Result};
use crate::events::EventList;
use crate::meter::Meter;
use crate::results::{Results, Run};
use crate::watchdog::Watchdog;

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Target(evc::Target);

#[pymethods]
impl Target {
    #[staticmethod]
    fn command() -> Self {
        Target(evc::Target::command(evc::Target::UNSTARTED))
    }

    #[staticmethod]
    fn processes(ids: Vec<u32>) -> Result<Self> {
        Ok(Target(evc::Target::processes(ids)?))
    }

    #[staticmethod]
    fn threads(ids: Vec<u32>) -> Self {
        Target(evc::Target::threads(ids).with_children(false))
    }

    #[staticmethod]
    fn system(cgroup: Option<PathBuf>) -> Self {
        Target(cgroup.map_or_else(evc::Target::system, evc::Target::cgroup))
    }

    #[staticmethod]
    fn each_cgroup(cgroups: Vec<PathBuf>) -> Self {
        Target(evc::Target::each_cgroup(cgroups))
    }

    fn on_cpus(&self, cpus: &str) -> Result<Self> {
        Ok(Target(self.0.clone().on_cpus(cpus.parse()?)))
    }

    /// With an event for each CPU, so that a task's counts can be told apart by where they arose.
    fn on_each_cpu(&self) -> Result<Self> {
        Ok(Target(self.0.clone().on_cpus(evc::Machine::live()?.online_cpus()?.clone())))
    }
}

/// The values of `by`. Cgroups get their rows from the target.
const PLACES: [(&str, Aggregation); 9] = [
    ("cpu", Aggregation::Cpu),
    ("core", Aggregation::Core),
    ("cache", Aggregation::Cache(None)),
    ("cluster", Aggregation::Cluster),
    ("die", Aggregation::Die),
    ("socket", Aggregation::Socket),
    ("node", Aggregation::Node),
    ("thread", Aggregation::Thread),
    ("cgroup", Aggregation::Whole),
];

fn aggregation(by: &str) -> PyResult<Aggregation> {
    let known = PLACES.into_iter().find_map(|(name, aggregation)| (name == by).then_some(aggregation));
    let names = PLACES.map(|(name, _)| name).join(", ");
    known.ok_or_else(|| PyValueError::new_err(format!("by must be one of {names}, not {by:?}")))
}

#[pyclass(frozen, module = "perf_evc._native")]
#[derive(Clone)]
pub(crate) struct Measurement {
    pub choices: Arc<evc::Measurement>,
    /// Whether `by` was given.
    pub has_places: bool,
}

#[pymethods]
impl Measurement {
    /// With neither events nor metrics, it counts what `evc stat` would.
    #[new]
    fn new(
        py: Python<'_>,
        events: Option<&EventList>,
        metrics: Vec<String>,
        definitions: Vec<String>,
        strict: bool,
        by: Option<&str>,
    ) -> PyResult<Self> {
        let mut choices = match events {
            Some(events) => evc::Measurement::new(events.0.machine()).events(&events.0),
            None => evc::Measurement::new(&py.detach(evc::Machine::live).map_err(Failure::from)?),
        };
        if !metrics.is_empty() || !definitions.is_empty() {
            let request =
                metrics.iter().map(String::as_str).fold(MetricRequest::new(), MetricRequest::metrics);
            choices =
                choices.metrics(definitions.iter().map(String::as_str).fold(request, MetricRequest::define));
        }
        if strict {
            choices = choices.strict();
        }
        if let Some(by) = by {
            choices = choices.aggregation(aggregation(by)?);
        }
        Ok(Measurement { choices: Arc::new(choices), has_places: by.is_some() })
    }

    fn open(&self, py: Python<'_>, target: &Target) -> Result<Meter> {
        Ok(Meter::new(py.detach(|| self.choices.open(&target.0))?, self.clone()))
    }

    /// The run, and whether its time is up. A run whose time is up may have no rows.
    fn run(
        &self,
        py: Python<'_>,
        invocation: Invocation,
        target: &Target,
        timeout: Option<f64>,
    ) -> PyResult<(Option<Run>, bool)> {
        // A time that is too long to represent never comes.
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
        let mut choices = evc::Measurement::clone(&self.choices);
        choices.options.timeout = timeout;
        let mut watchdog = Watchdog::new(timeout);
        let outcome = py.detach(|| {
            let subject =
                Subject::target(target.0.clone()).while_running_in_any_process(|| invocation.command());
            choices.run(subject, &mut watchdog)
        });
        let is_out_of_time = watchdog.is_out_of_time();
        match (watchdog.raised, outcome) {
            (Some(exception), _) => Err(exception),
            (None, Ok(run)) => Ok((Some(Run::new(run, self.clone())), is_out_of_time)),
            (None, Err(_)) if is_out_of_time => Ok((None, true)),
            (None, Err(error)) => Err(Failure::from(error).into()),
        }
    }

    /// The mean of `times` calls. It keeps the GIL, since taking that back would be counted.
    fn calls(&self, function: &Bound<'_, PyAny>, times: u64) -> PyResult<Results> {
        let mut raised = None;
        let accept = |result: PyResult<_>| {
            // A function that is written in C never looks at signals.
            raised = result.and_then(|_| function.py().check_signals()).err();
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let summary = self.choices.calls(times, || function.call0(), accept);
        match raised {
            Some(exception) => Err(exception),
            None => Ok(Results::of_summary(&summary.map_err(Failure::from)?)),
        }
    }
}
