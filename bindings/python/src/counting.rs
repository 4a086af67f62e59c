//! Targets, open events, and what they read.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use evc::{MetricList, MetricRequest, MetricValue, Plan, StatReport, Total};
use pyo3::prelude::*;

use crate::error::{Result, rendered};
use crate::events::EventList;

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

/// An event's total or a metric's value.
#[derive(Default, IntoPyObject)]
struct Reading {
    /// What else it can be asked for by, best first.
    keys: Vec<String>,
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
}

impl Reading {
    fn of_total(total: Total<'_>, expression: &str) -> Self {
        let (event, reading) = (total.event(), total.reading());
        let text = expression.get(event.span()).filter(|_| !event.is_added());
        Reading {
            keys: [event.written_name()].into_iter().chain(text.map(str::to_owned)).collect(),
            name: total.name(),
            value: reading.value(),
            unit: event.unit().into(),
            state: reading.state().as_str(),
            kind: "event",
            count: reading.count(),
            time_enabled: Some(reading.time_enabled()),
            time_running: Some(reading.time_running()),
            ..Reading::default()
        }
    }

    fn of_metric(value: &MetricValue) -> Self {
        let metric = value.metric();
        Reading {
            name: metric.name().into(),
            value: value.value(),
            unit: metric.unit().into(),
            state: value.state().as_str(),
            kind: "metric",
            core_type: metric.core_type().map(str::to_owned),
            problem: value.cause().or(value.implausibility()).map(str::to_owned),
            ..Reading::default()
        }
    }
}

#[derive(IntoPyObject)]
struct Results {
    readings: Vec<Reading>,
    notes: Vec<String>,
    elapsed: f64,
}

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Counters {
    /// Locked only without the GIL, so that neither waits for the other.
    counters: Mutex<evc::Counters>,
    metrics: Option<MetricList>,
}

impl Counters {
    fn open(events: evc::EventList, metrics: Option<MetricList>, target: &evc::Target) -> Result<Self> {
        Ok(Counters { counters: Mutex::new(Plan::counting(&events, target)?.open()?), metrics })
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&mut evc::Counters) -> Result<T> + Send,
    ) -> Result<T> {
        py.detach(|| action(&mut self.counters.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

fn default_events(target: &evc::Target) -> Result<evc::EventList> {
    let machine = evc::Machine::live()?;
    Ok(machine.compile_inputs(StatReport::default_events(&machine, target.tasks().is_empty(), false))?)
}

#[pymethods]
impl Counters {
    /// With neither events nor metrics, it counts what `evc stat` would.
    #[new]
    fn new(
        py: Python<'_>,
        target: &Target,
        events: Option<&EventList>,
        metrics: Vec<String>,
        definitions: Vec<String>,
    ) -> Result<Self> {
        let (target, events) = (&target.0, events.map(|events| &events.0));
        py.detach(|| {
            if metrics.is_empty() && definitions.is_empty() {
                return Counters::open(
                    events.cloned().map_or_else(|| default_events(target), Ok)?,
                    None,
                    target,
                );
            }
            let request = events.into_iter().fold(MetricRequest::new(), MetricRequest::events);
            let request = metrics.iter().map(String::as_str).fold(request, MetricRequest::metrics);
            let request = definitions.iter().map(String::as_str).fold(request, MetricRequest::define);
            let machine = events.map_or_else(evc::Machine::live, |events| Ok(events.machine().clone()))?;
            let list = machine.compile_metrics(&request, target)?;
            Counters::open(list.events().clone(), Some(list), target)
        })
    }

    fn enable(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |counters| Ok(counters.enable()?))
    }

    fn disable(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |counters| Ok(counters.disable()?))
    }

    fn read(&self, py: Python<'_>) -> Result<Results> {
        self.with(py, |counters| {
            let counts = counters.read()?;
            let values = self.metrics.as_ref().map(|metrics| metrics.evaluate(&counts)).transpose()?;
            let events = counters.plan().events();
            let totals = counts.totals().map(|total| Reading::of_total(total, events.expression()));
            let notes_of_compiling = self.metrics.as_ref().map_or(events.notes(), MetricList::notes);
            Ok(Results {
                readings: totals.chain(values.iter().flatten().map(Reading::of_metric)).collect(),
                notes: rendered(notes_of_compiling.iter().chain(counters.notes()).chain(&counts.notes())),
                elapsed: counts.elapsed().as_secs_f64(),
            })
        })
    }
}
