//! Open events, which threads may share and a forked child may inherit.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::counting::Measurement;
use crate::error::Failure;
use crate::results::Run;

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Meter {
    /// `None` once closed. It is locked only without the GIL, so that neither waits for the other.
    events: Mutex<Option<evc::Meter>>,
    measurement: Measurement,
    /// The process that opened the events.
    opener: u32,
}

impl Meter {
    pub(crate) fn new(events: evc::Meter, measurement: Measurement) -> Self {
        Meter { events: Mutex::new(Some(events)), measurement, opener: std::process::id() }
    }

    /// A forked child never waits for the lock: a thread that held it at the fork is not there to release it.
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<evc::Meter>>> {
        if !self.is_inherited() {
            return Ok(self.events.lock().unwrap_or_else(PoisonError::into_inner));
        }
        let problem = "this process was forked while another thread was using the counters";
        self.events.try_lock().map_err(|_| PyRuntimeError::new_err(problem))
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&mut evc::Meter) -> Result<T, evc::Error> + Send,
    ) -> PyResult<T> {
        py.detach(|| match self.lock()?.as_mut() {
            Some(events) => Ok(action(events).map_err(Failure::from)?),
            None => Err(PyValueError::new_err("the counters are closed")),
        })
    }
}

#[pymethods]
impl Meter {
    fn is_inherited(&self) -> bool {
        std::process::id() != self.opener
    }

    fn switch(&self, py: Python<'_>, on: bool) -> PyResult<()> {
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err("a forked child cannot start or stop its parent's counters"));
        }
        self.with(py, if on { evc::Meter::enable } else { evc::Meter::disable })
    }

    fn read(&self, py: Python<'_>) -> PyResult<Run> {
        Ok(Run::new(self.with(py, evc::Meter::read)?, self.measurement.clone()))
    }

    fn close(&self, py: Python<'_>) {
        if !self.is_inherited() {
            py.detach(|| drop(self.lock().map(|mut events| events.take())));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // A child's copy may have been taken halfway through a change, and its probes are still the parent's.
        if self.is_inherited() {
            std::mem::forget(std::mem::take(&mut self.events));
        }
    }
}
