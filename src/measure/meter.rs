//! A measurement whose start and end the caller marks.
//!
//! The modules below this one are what the C interface needs beyond the public API.

pub(crate) mod array_meter;
pub(crate) mod attrs;
pub(crate) mod choices;
pub(crate) mod origin;

use std::fmt;

use super::descriptor_limit::DescriptorLimit;
use super::measurement::Measurement;
use super::rows::tabulator::Tabulator;
use super::run::Run;
use crate::backend::count::counters::Counters;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::{Error, Kind, Result};

/// The open events of a [`Measurement`]. They start disabled.
pub struct Meter {
    counters: Counters,
    tabulator: Tabulator,
    /// Restored on drop, after the descriptors have been closed.
    _limit: DescriptorLimit,
}

impl Meter {
    pub(super) fn open(
        measurement: &Measurement,
        target: &Target,
        open: impl FnOnce(&Plan) -> Result<Counters>,
    ) -> Result<Meter> {
        let compiled = measurement.compile(target)?;
        if compiled.passes().len() > 1 {
            let error = Error::error(Kind::Counters, "without multiplexing, these events need several runs");
            return Err(error.with_help("allow multiplexing, or measure a command that can be run again"));
        }
        let plan = measurement.plan(&compiled.events, &compiled.target.refreshed()?)?;
        let limit = DescriptorLimit::raise_for(&plan);
        let counters = open(&plan)?;
        let mut tabulator = measurement.tabulator(&compiled, target);
        tabulator.begin(counters.plan())?;
        Ok(Meter { counters, tabulator, _limit: limit })
    }

    /// Starts counting, or resumes it; see [`Counters::enable`].
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn enable(&mut self) -> Result<()> {
        self.counters.enable()
    }

    /// Stops counting. The counts stay.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn disable(&mut self) -> Result<()> {
        self.counters.disable()
    }

    /// Makes later reads count from here.
    ///
    /// # Errors
    /// If a descriptor cannot be read.
    pub fn reset(&mut self) -> Result<()> {
        self.counters.reset()
    }

    /// The rows since opening, or since the last [`reset`](Self::reset). Counting goes on.
    ///
    /// # Errors
    /// If a descriptor cannot be read, or the measurement is strict and a row is not exact.
    pub fn read(&mut self) -> Result<Run> {
        Run::of_meter(&mut self.tabulator, self.counters.read()?)
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("counters", &self.counters).finish_non_exhaustive()
    }
}
