//! What a run measures, and what marks its end.

use std::fmt;
use std::io;
use std::process::Command;

use crate::backend::plan::target::Target;
use crate::backend::workload::Workload;
use crate::base::diagnostic::{Error, Result};

/// What a [`Measurement`](crate::Measurement) is run on.
#[must_use]
pub struct Subject<'a> {
    pub(super) target: Target,
    pub(super) make_command: Option<Box<dyn FnMut() -> Result<Command> + 'a>>,
    /// How a command is forked and held.
    pub(super) fork: fn(Command) -> Result<Workload>,
}

impl<'a> Subject<'a> {
    /// A command and its children, from its exec to its end. `make` is called for each run and each pass.
    pub fn command(make: impl FnMut() -> Command + 'a) -> Self {
        Self::target(Target::command(Target::UNSTARTED)).while_running(make)
    }

    /// Running tasks, CPUs or cgroups. A run lasts until those tasks have ended, the time is up, or the observer asks to
    /// stop.
    pub fn target(target: Target) -> Self {
        Subject { target, make_command: None, fork: Workload::new }
    }

    /// Makes each run last for as long as a command runs.
    pub fn while_running(self, mut make: impl FnMut() -> Command + 'a) -> Self {
        Subject { make_command: Some(Box::new(move || Ok(make()))), ..self }
    }

    /// As [`while_running`](Self::while_running), with a `make` that can fail. A run keeps its counts, and has no status,
    /// if the command was reaped by the kernel because SIGCHLD is ignored, or by another thread.
    #[doc(hidden)]
    pub fn while_running_in_any_process(self, mut make: impl FnMut() -> io::Result<Command> + 'a) -> Self {
        let make = move || make().map_err(|error| Error::system("prepare the command", &error));
        Subject { make_command: Some(Box::new(make)), fork: Workload::with_optional_status, ..self }
    }
}

impl fmt::Debug for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("target", &self.target).finish_non_exhaustive()
    }
}
