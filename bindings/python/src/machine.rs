//! Machines, and what they have by name.

use pyo3::prelude::*;

use crate::error::{Failure, Result, rendered};
use crate::events::EventList;

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Machine(evc::Machine);

#[derive(IntoPyObject)]
struct Entry {
    name: String,
    expression: String,
    pmu: String,
    source: &'static str,
    encoding: String,
    unit: String,
    description: String,
}

impl Entry {
    fn of_event(event: &evc::Listed<'_>) -> Self {
        Entry {
            name: event.name().into(),
            expression: event.expression(),
            pmu: event.pmu().into(),
            source: event.source().as_str(),
            encoding: event.encoding().into(),
            unit: event.unit().into(),
            description: event.description().into(),
        }
    }

    fn of_metric(metric: &evc::Metric) -> Self {
        Entry {
            name: metric.name().into(),
            expression: metric.name().into(),
            pmu: metric.core_type().unwrap_or_default().into(),
            source: "metric",
            encoding: metric.formula().unwrap_or_default(),
            unit: metric.unit().into(),
            description: metric.description().into(),
        }
    }
}

#[pymethods]
impl Machine {
    #[staticmethod]
    fn live(py: Python<'_>) -> Result<Self> {
        Ok(Machine(py.detach(evc::Machine::live)?))
    }

    #[staticmethod]
    fn model(name: &str) -> Result<Self> {
        Ok(Machine(evc::Machine::model(name)?))
    }

    #[staticmethod]
    fn models() -> Vec<&'static str> {
        evc::Machine::models().collect()
    }

    #[staticmethod]
    fn from_snapshot(py: Python<'_>, json: &[u8]) -> Result<Self> {
        Ok(Machine(py.detach(|| evc::Machine::from_snapshot(json))?))
    }

    fn describe(&self) -> String {
        format!("{} {}", self.0.arch(), self.0.cpuid().unwrap_or_default())
    }

    /// The live machine, on which `cycles` without a PMU reads as unsupported and spoils no other event.
    #[staticmethod]
    fn for_counting() -> Result<Self> {
        Ok(Machine(evc::Machine::live()?.assuming_core_pmu()))
    }

    fn compile(&self, py: Python<'_>, expressions: Vec<String>, pfm: bool) -> Result<EventList> {
        let input = |text: &String| if pfm { evc::Input::pfm(text) } else { text.into() };
        let outcome = py.detach(|| self.0.compile_inputs(expressions.iter().map(input)));
        outcome.map(EventList).map_err(|error| Failure::in_expression(error, &expressions.join(",")))
    }

    fn events(&self, py: Python<'_>, pattern: &str) -> Result<(Vec<Entry>, Vec<String>)> {
        let listing = py.detach(|| self.0.list(pattern))?;
        Ok((listing.events().iter().map(Entry::of_event).collect(), rendered(listing.notes())))
    }

    fn metrics(&self, py: Python<'_>) -> Result<Vec<Entry>> {
        py.detach(|| Ok(self.0.metrics()?.iter().map(Entry::of_metric).collect()))
    }
}
