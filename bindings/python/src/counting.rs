//! Targets, measurements and their open events.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use evc::{MetricRequest, Observer, Stop, Subject};
use pyo3::prelude::*;

use crate::error::{Failure, Result};
use crate::events::EventList;
use crate::results::Results;

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Target(pub(crate) evc::Target);

#[pymethods]
impl Target {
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

    fn on_cpus(&self, cpus: &str) -> Result<Self> {
        Ok(Target(self.0.clone().on_cpus(cpus.parse()?)))
    }
}

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Measurement(evc::Measurement);

/// Kills the command when a signal handler raises an exception, such as `KeyboardInterrupt`.
#[derive(Default)]
struct PythonSignals {
    raised: Option<PyErr>,
}

impl Observer for PythonSignals {
    fn stop_request(&mut self) -> Option<Stop> {
        const SIGKILL: i32 = 9;
        if self.raised.is_none() {
            self.raised = Python::attach(|py| py.check_signals()).err();
        }
        self.raised.as_ref().map(|_| Stop::Now(SIGKILL))
    }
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
    ) -> Result<Self> {
        let mut measurement = match events {
            Some(events) => evc::Measurement::new(events.0.machine()).events(&events.0),
            None => evc::Measurement::new(&py.detach(evc::Machine::live)?),
        };
        if !metrics.is_empty() || !definitions.is_empty() {
            let request =
                metrics.iter().map(String::as_str).fold(MetricRequest::new(), MetricRequest::metrics);
            measurement = measurement
                .metrics(definitions.iter().map(String::as_str).fold(request, MetricRequest::define));
        }
        Ok(Measurement(measurement))
    }

    fn open(&self, py: Python<'_>, target: &Target) -> Result<Meter> {
        Ok(Meter(Mutex::new(py.detach(|| self.0.open(&target.0))?)))
    }

    fn run(
        &self,
        py: Python<'_>,
        program: PathBuf,
        arguments: Vec<OsString>,
        cwd: Option<PathBuf>,
        env: Option<HashMap<OsString, OsString>>,
    ) -> PyResult<Results> {
        let make_command = || {
            let mut command = Command::new(&program);
            command.args(&arguments);
            if let Some(cwd) = &cwd {
                command.current_dir(cwd);
            }
            if let Some(env) = &env {
                command.env_clear().envs(env);
            }
            command
        };
        let mut signals = PythonSignals::default();
        let results = py
            .detach(|| self.0.run(Subject::command(make_command), &mut signals).map(|run| Results::of(&run)));
        match signals.raised {
            Some(exception) => Err(exception),
            None => Ok(results.map_err(Failure::from)?),
        }
    }
}

/// The mutex is locked only without the GIL, so that neither waits for the other.
#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Meter(Mutex<evc::Meter>);

impl Meter {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&mut evc::Meter) -> Result<T> + Send,
    ) -> Result<T> {
        py.detach(|| action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Meter {
    fn enable(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |meter| Ok(meter.enable()?))
    }

    fn disable(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |meter| Ok(meter.disable()?))
    }

    fn read(&self, py: Python<'_>) -> Result<Results> {
        self.with(py, |meter| Ok(Results::of(&meter.read()?)))
    }
}
