//! Pages and diagnostics, on their way to the user.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use evc::{Diagnostic, Form, Page, printable};
use serde_json::Value;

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

pub type Outcome<T = std::process::ExitCode> = Result<T, Failure>;

impl From<evc::Error> for Failure {
    fn from(error: evc::Error) -> Self {
        Failure::Evc(error)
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
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Writes a line to standard error. There is nowhere to report a failure to do so.
pub fn say(line: impl AsRef<str>) {
    let _ = io::stderr().write_all(format!("{}\n", printable(line.as_ref())).as_bytes());
}

pub fn report<'a>(notes: impl IntoIterator<Item = &'a Diagnostic>) {
    let mut notes = notes.into_iter();
    for note in notes.by_ref().take(NOTES_SHOWN) {
        let _ = anstream::stderr().write_all((note.to_ansi() + "\n\n").as_bytes());
    }
    if let more @ 1.. = notes.count() {
        say(format!("and {more} more notes and warnings"));
    }
}

/// Reports the warnings, and not the notes, for commands whose own output goes to standard error.
pub fn report_warnings<'a>(notes: impl IntoIterator<Item = &'a Diagnostic>) {
    report(notes.into_iter().filter(|note| note.severity() > evc::Severity::Note));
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

/// `value` as JSON, with the control characters escaped that JSON itself lets pass.
pub fn json_text(value: &Value) -> String {
    let text = value.to_string();
    let is_safe = |c: char| matches!(printable(c.encode_utf8(&mut [0; 4])), Cow::Borrowed(_));
    if text.bytes().all(|byte| byte < 0x7f) {
        return text;
    }
    text.chars()
        .map(|c| if is_safe(c) { c.to_string() } else { format!("\\u{:04x}", u32::from(c)) })
        .collect()
}
