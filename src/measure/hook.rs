//! A shell command that runs beside a measured one, and where a command's output goes.

use std::io;
use std::process::{Command, Stdio};

/// A shell command such as that of `--pre`.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The option that gave it, for messages.
    pub(super) option: &'static str,
    line: String,
    pub(super) output: CommandOutput,
}

/// Where the standard output and error of a command go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandOutput {
    /// Nowhere.
    #[default]
    Discarded,
    /// Where this process's go.
    Inherited,
    /// Both to this process's standard error, which keeps its standard output free for results.
    #[doc(hidden)]
    ToStderr,
}

impl CommandOutput {
    pub(super) fn apply(self, command: &mut Command) {
        match self {
            CommandOutput::Discarded => command.stdout(Stdio::null()).stderr(Stdio::null()),
            CommandOutput::Inherited => command,
            CommandOutput::ToStderr => command.stdout(io::stderr()),
        };
    }
}

impl Hook {
    /// The command `line` of `option`, whose output is this process's.
    pub fn new(option: &'static str, line: &str) -> Hook {
        Hook { option, line: line.to_owned(), output: CommandOutput::Inherited }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.line]);
        self.output.apply(&mut command);
        command
    }
}
