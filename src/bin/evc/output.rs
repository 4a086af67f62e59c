//! Pages and diagnostics, on their way to the user.

use std::io::{self, BufWriter, Write};
use std::sync::OnceLock;

use evc::for_command::{Form, Page, RunFailure};
use evc::{Diagnostic, Severity, printable};

/// Notes shown on standard error. JSON has them all.
const NOTES_SHOWN: usize = 50;

/// Why a command stopped.
pub enum Failure {
    Evc(evc::Error),
    /// What could not be done, and why.
    Io(String, io::Error),
    Usage(String),
    /// The command to measure could not be run.
    Command(evc::Error),
}

/// How warnings and remarks are written to standard error. Errors are always written in full.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Plain,
    /// As lines that start with `#`, which the readers of perf's CSV and JSON skip.
    Comments,
    Quiet,
}

static VOICE: OnceLock<Voice> = OnceLock::new();

/// Only the first call counts.
pub fn set_voice(voice: Voice) {
    VOICE.get_or_init(|| voice);
}

fn voice() -> Voice {
    VOICE.get().copied().unwrap_or(Voice::Plain)
}

pub type Outcome<T = std::process::ExitCode> = Result<T, Failure>;

impl From<evc::Error> for Failure {
    fn from(error: evc::Error) -> Self {
        Failure::Evc(error)
    }
}

impl From<RunFailure> for Failure {
    fn from(failure: RunFailure) -> Self {
        match failure {
            RunFailure::Exec(error) => Failure::Command(error),
            RunFailure::Other(error) => Failure::Evc(error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Failure::Io("write the output".into(), error)
    }
}

/// For `map_err`: says which file could not be used.
pub fn file_failure(action: &str, path: &std::path::Path) -> impl FnOnce(io::Error) -> Failure {
    move |error| Failure::Io(format!("{action} {}", path.display()), error)
}

pub fn stdout() -> BufWriter<io::StdoutLock<'static>> {
    BufWriter::with_capacity(1 << 14, io::stdout().lock())
}

/// Writes a line to standard error. There is nowhere to report a failure to do so.
pub fn say(line: impl AsRef<str>) {
    let _ = io::stderr().write_all(format!("{}\n", printable(line.as_ref())).as_bytes());
}

/// Says something that is no error.
pub fn remark(line: impl AsRef<str>) {
    match voice() {
        Voice::Plain => say(line),
        Voice::Comments => say(format!("# {}", line.as_ref())),
        Voice::Quiet => {}
    }
}

pub fn report<'a>(notes: impl IntoIterator<Item = &'a Diagnostic>) {
    let mut notes = notes.into_iter();
    for note in notes.by_ref().take(NOTES_SHOWN) {
        if voice() == Voice::Plain || note.severity() == Severity::Error {
            let end = if note.is_brief() { "\n" } else { "\n\n" };
            let _ = anstream::stderr().write_all((note.to_ansi() + end).as_bytes());
        } else {
            remark(note.to_line());
        }
    }
    if let more @ 1.. = notes.count() {
        remark(format!("and {more} more notes and warnings"));
    }
}

pub fn form(json: bool, verbose: bool) -> Form {
    match (json, verbose) {
        (true, _) => Form::Json,
        (_, true) => Form::Verbose,
        _ => Form::Text,
    }
}

pub fn print(page: &Page<'_>, form: Form) -> io::Result<()> {
    let mut out = stdout();
    page.write(&mut out, form)?;
    out.flush()
}
