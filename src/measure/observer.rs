//! How a caller follows a measurement while it runs, and ends it early.

use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;

use super::run::Run;
use crate::backend::count::counters::Counters;
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Result};

/// Follows a [`Measurement`](crate::Measurement) while it runs. Every method has a default, and `()` observes nothing.
pub trait Observer {
    /// Called with warnings and notes that are known before a run ends, such as fallbacks. The run has them too.
    fn notes(&mut self, _notes: &[Diagnostic]) {}

    /// Called with the rows of each [interval](crate::Measurement::interval). `Break` ends the counting, and leaves a
    /// command to run to its end.
    fn interval(&mut self, _interval: &Run) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Called with each whole run of a repeated measurement. `Break` makes it the last.
    fn run(&mut self, _run: &Run) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Called after each round of a comparison, with the rounds so far and the number that there will probably be.
    fn round(&mut self, _done: usize, _expected: usize) {}

    /// Whether the measurement is to stop. It is asked ten times a second. Once it has returned a request, it should
    /// keep returning one.
    fn stop_request(&mut self) -> Option<Stop> {
        None
    }

    /// A descriptor that is readable when [`stop_request`](Self::stop_request) has news, which must then drain it.
    #[doc(hidden)]
    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Opens the plan of a run. Override it to open through [`Plan::open_with`].
    ///
    /// # Errors
    /// As for [`Plan::open`].
    #[doc(hidden)]
    fn open(&mut self, plan: &Plan) -> Result<Counters> {
        plan.open()
    }

    /// Called with a line on the run's progress, such as `Events enabled`.
    #[doc(hidden)]
    fn remark(&mut self, _line: &str) {}

    /// Called once if the command is still running a second after a [`Stop::AfterCommand`].
    #[doc(hidden)]
    fn command_lingers(&mut self, _process: u32) {}
}

impl Observer for () {}

/// A request to stop measuring, with the number of the signal that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Start nothing more, and let a running command end by itself, as after Ctrl-C.
    AfterCommand(i32),
    /// End a running command too. SIGHUP, SIGQUIT and SIGKILL are passed on to it; for any other it gets SIGTERM.
    Now(i32),
}

impl Stop {
    /// The number of the signal.
    pub fn signal(self) -> i32 {
        let (Stop::AfterCommand(signal) | Stop::Now(signal)) = self;
        signal
    }
}
