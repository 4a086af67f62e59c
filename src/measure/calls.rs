//! Measures calls of a function on the calling thread.

use std::ops::ControlFlow;

use super::measurement::Measurement;
use super::run::{Run, Summary};
use crate::backend::count::this_thread::counters::ThreadCounters;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Result;

impl Measurement {
    /// The mean of `times` calls of `function`, each without the cost of the reads around it; see
    /// [`ThreadCounters::measure`]. A call that returns `Break` is the last, and is left out.
    ///
    /// # Errors
    /// If the events cannot be compiled, opened or read.
    #[doc(hidden)]
    pub fn calls(&self, times: u64, mut function: impl FnMut() -> ControlFlow<()>) -> Result<Summary> {
        let target = Target::this_thread();
        let compiled = self.compile(&target)?;
        let mut counters = ThreadCounters::open(&compiled.events)?;
        let (mut tabulator, mut summary) = (self.tabulator(&compiled, &target), Summary::default());
        for _ in 0..times {
            let (flow, counts) = counters.measure(&mut function)?;
            if flow.is_break() {
                break;
            }
            summary.add(&Run::of_meter(&mut tabulator, counts)?);
        }
        Ok(summary)
    }
}
