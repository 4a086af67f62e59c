//! Where the counts go: standard error, a file or a descriptor.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use evc::for_command::{Persona, check_replaceable, inherited_file, local_time_now, replace_file};

use super::options::{Format, OutputChoice};
use crate::output::{Failure, Outcome, file_failure};
use crate::signals::Signals;

/// What a pipe with any room takes without waiting.
const PIPE_BYTES: usize = 4096;

pub struct Sink {
    /// `None` under `--quiet`, and after a failure.
    file: Option<File>,
    /// In place of `file`: the path of one that each write replaces whole.
    replaced: Option<PathBuf>,
    can_block: bool,
    failure: Option<io::Error>,
}

impl Sink {
    /// Call it before signals are caught, since opening a named pipe waits for its reader.
    pub fn open(choice: &OutputChoice, persona: &Persona) -> Outcome<Sink> {
        if let (Some(path), Some(Format::Prometheus)) = (choice.file(), choice.format) {
            check_replaceable(path).map_err(file_failure("create", path))?;
            return Ok(Sink { file: None, replaced: Some(path.to_owned()), can_block: false, failure: None });
        }
        let file = match (choice.file(), choice.log_fd) {
            _ if choice.quiet => None,
            (Some(path), _) => Some(open_file(path, choice, persona).map_err(file_failure("create", path))?),
            // Standard error may be closed.
            (None, 0) => io::stderr().as_fd().try_clone_to_owned().ok().map(File::from),
            (None, number) => Some(
                inherited_file(number)
                    .map_err(|error| Failure::Usage(format!("cannot use --log-fd {number}: {error}")))?,
            ),
        };
        if choice.interval_clear && file.as_ref().is_some_and(|file| !file.is_terminal()) {
            return Err(Failure::Io(
                "use --interval-clear".into(),
                io::Error::other("the counts do not go to a terminal"),
            ));
        }
        let can_block =
            file.as_ref().is_some_and(|file| !file.metadata().is_ok_and(|metadata| metadata.is_file()));
        Ok(Sink { file, replaced: None, can_block, failure: None })
    }

    /// After a failure it writes nothing more. A reader that has stopped reading does not keep evc from ending.
    pub fn write(&mut self, text: &str, signals: &mut Signals) {
        if let Some(Err(error)) = self.replaced.as_ref().map(|path| replace_file(path, text.as_bytes())) {
            (self.replaced, self.failure) = (None, Some(error));
        }
        let Some(file) = &mut self.file else { return };
        for piece in text.as_bytes().chunks(if self.can_block { PIPE_BYTES } else { usize::MAX }) {
            let has_room = !self.can_block || signals.wait_for_room(file.as_fd());
            if let Err(error) =
                if has_room { file.write_all(piece) } else { Err(io::ErrorKind::BrokenPipe.into()) }
            {
                (self.file, self.failure) = (None, Some(error));
                return;
            }
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// A reader that has gone had what it wanted, so that is no failure.
    pub fn finish(self) -> Outcome<()> {
        match self.failure {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn open_file(path: &Path, choice: &OutputChoice, persona: &Persona) -> io::Result<File> {
    let mut file =
        File::options().write(true).create(true).append(choice.append).truncate(!choice.append).open(path)?;
    if persona.has_perf_layout && !choice.json_output && choice.format.is_none() {
        writeln!(file, "# started on {}\n", local_time_now())?;
    }
    Ok(file)
}
