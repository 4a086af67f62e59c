//! Compiled events, and whether they fit.

use evc::for_command::{Form, Page};
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::error::{Result, rendered};

/// An attr's fields that are set, by the kernel's names.
type Fields = Vec<(String, u64)>;

fn settable(attr: &evc::Attr) -> impl Iterator<Item = (&'static str, u64)> {
    attr.fields().filter(|(name, _)| *name != "size")
}

/// The kernel's `struct perf_event_attr`. Its fields are attributes under the kernel's names, and `bytes(attr)` can go
/// straight to `perf_event_open`.
#[pyclass(frozen, eq, hash, module = "perf_evc")]
#[derive(PartialEq, Hash)]
pub(crate) struct Attr(evc::Attr);

#[pymethods]
impl Attr {
    fn __getattr__(&self, name: &str) -> PyResult<u64> {
        self.0.get(name).ok_or_else(|| PyAttributeError::new_err(format!("an attr has no field {name:?}")))
    }

    fn __bytes__(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: Bound<'py, PyAny>) -> Bound<'py, Self> {
        this
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, (Fields,))> {
        let fields = settable(&this.get().0).map(|(name, value)| (name.to_owned(), value)).collect();
        Ok((this.get_type().getattr("_of_fields")?, (fields,)))
    }

    /// What unpickling calls. Only compiling makes an attr, so it starts from the plainest event.
    #[classmethod]
    fn _of_fields(_class: &Bound<'_, PyType>, fields: Fields) -> Result<Self> {
        let plain: evc::EventList = "cpu-clock".parse()?;
        let plain = plain.event(0).attr().expect("a software event has an attr");
        let mut attr = plain.clone();
        settable(plain).try_for_each(|(name, _)| attr.try_set(name, 0))?;
        fields.iter().try_for_each(|(name, value)| attr.try_set(name, *value))?;
        Ok(Attr(attr))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        let fields: Vec<String> = self.0.fields().map(|(name, value)| format!("{name}={value:#x}")).collect();
        format!("Attr({})", fields.join(", "))
    }
}

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct EventList(pub(crate) evc::EventList);

#[derive(IntoPyObject)]
struct Event {
    name: String,
    pmu: String,
    cpus: Vec<u32>,
    leader: usize,
    scale: f64,
    unit: String,
    attr: Option<Attr>,
}

#[derive(IntoPyObject)]
struct Fit {
    events: (usize, usize),
    verdict: &'static str,
    reason: String,
    share: Option<f64>,
}

#[pymethods]
impl EventList {
    fn events(&self) -> Vec<Event> {
        let convert = |event: evc::Event<'_>| Event {
            name: event.name(),
            pmu: event.pmu().into(),
            cpus: event.cpus().iter().collect(),
            leader: event.leader(),
            scale: event.scale(),
            unit: event.unit().into(),
            attr: event.attr().cloned().map(Attr),
        };
        self.0.events().map(convert).collect()
    }

    fn notes(&self) -> Vec<String> {
        rendered(self.0.notes())
    }

    fn check(&self, py: Python<'_>) -> Vec<Fit> {
        let convert = |group: &evc::GroupFit| Fit {
            events: (group.events().start, group.events().end),
            verdict: group.verdict().as_str(),
            reason: group.reason().to_string(),
            share: group.share(),
        };
        py.detach(|| self.0.check().groups().iter().map(convert).collect())
    }

    fn table(&self) -> PyResult<String> {
        let mut text = Vec::new();
        Page::events(&self.0).write(&mut text, Form::Text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
