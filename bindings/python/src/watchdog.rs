//! Kills a measured command when a signal handler raises an exception, or when its time is up.

use std::time::{Duration, Instant};

use evc::{Counters, Observer, Plan, Stop};
use pyo3::prelude::*;

const SIGKILL: i32 = 9;

#[derive(Default)]
pub(crate) struct Watchdog {
    /// An exception such as `KeyboardInterrupt`.
    pub raised: Option<PyErr>,
    timeout: Option<Duration>,
    /// When the events had been opened, which is just before the command starts.
    opened: Option<Instant>,
}

impl Watchdog {
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Watchdog { timeout, ..Watchdog::default() }
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.opened.zip(self.timeout).is_some_and(|(opened, timeout)| opened.elapsed() >= timeout)
    }
}

impl Observer for Watchdog {
    fn stop_request(&mut self) -> Option<Stop> {
        if self.raised.is_none() {
            self.raised = Python::attach(|py| py.check_signals()).err();
        }
        (self.raised.is_some() || self.is_out_of_time()).then_some(Stop::Now(SIGKILL))
    }

    fn open(&mut self, plan: &Plan) -> Result<Counters, evc::Error> {
        let counters = plan.open()?;
        self.opened = Some(Instant::now());
        Ok(counters)
    }
}
