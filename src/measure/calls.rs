//! Measures calls of a function on the calling thread.

use std::ops::ControlFlow;

use super::measurement::Measurement;
use super::run::{Run, Summary};
use crate::backend::count::this_thread::counters::ThreadCounters;
use crate::backend::open::strict_refusal;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::{Kind, Result};

impl Measurement {
    /// The mean of `times` calls of `function`, each without the cost of the reads around it; see
    /// [`ThreadCounters::measure`]. `accept` gets each result, unmeasured; if it returns `Break`, that call is the last,
    /// and is left out.
    ///
    /// # Errors
    /// If the events cannot be compiled, opened or read, or a strict measurement falls back or is not exact.
    #[doc(hidden)]
    pub fn calls<T>(
        &self,
        times: u64,
        mut function: impl FnMut() -> T,
        mut accept: impl FnMut(T) -> ControlFlow<()>,
    ) -> Result<Summary> {
        let target = Target::this_thread();
        let compiled = self.compile(&target)?;
        let mut counters = ThreadCounters::open(&compiled.events)?;
        if self.options.is_strict
            && let Some(fallback) = counters.notes().iter().find(|note| note.kind() == Kind::Fallback)
        {
            return Err(strict_refusal(fallback.clone()));
        }
        let (mut tabulator, mut summary) = (self.tabulator(&compiled, &target), Summary::default());
        for _ in 0..times {
            let (result, counts) = counters.measure(&mut function)?;
            if accept(result).is_break() {
                break;
            }
            summary.add(&Run::of_meter(&mut tabulator, counts)?);
        }
        if self.options.is_strict {
            summary.rows.require_exact()?;
        }
        Ok(summary)
    }
}
