//! Tables, JSON documents and diagnostics, on their way to the user.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use evc::{Diagnostic, printable};
use serde_json::{Value, json};

/// The version of every JSON document that `docs/json.md` describes.
const JSON_VERSION: u32 = 1;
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

/// Writes rows in aligned columns. They are made twice, so that a million need not be held at once.
pub fn table<'a, const N: usize>(
    out: &mut impl Write,
    rows: impl Iterator<Item = [Cow<'a, str>; N]> + Clone,
) -> io::Result<()> {
    // One very long cell is let run over, and does not widen its column.
    const WIDEST: usize = 72;
    let mut widths = [0; N];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(&row) {
            *width = cell.chars().count().min(WIDEST).max(*width);
        }
    }
    let mut line = String::new();
    for row in rows {
        line.clear();
        for (cell, width) in row.iter().zip(widths).filter(|&(_, width)| width > 0) {
            line.push_str(&printable(cell));
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.chars().count()) + 2));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

pub fn hex(value: u64) -> String {
    format!("{value:#x}")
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

/// A JSON object, written as it is made, with each item of a list on its own line.
pub struct Document<W: Write>(W);

impl<W: Write> Document<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        write!(out, "{{\n  \"version\": {JSON_VERSION}")?;
        Ok(Document(out))
    }

    pub fn value(mut self, key: &str, value: impl Into<Value>) -> io::Result<Self> {
        write!(self.0, ",\n  \"{key}\": {}", json_text(&value.into()))?;
        Ok(self)
    }

    pub fn list(mut self, key: &str, items: impl IntoIterator<Item = Value>) -> io::Result<Self> {
        write!(self.0, ",\n  \"{key}\": [")?;
        let mut separator = "";
        for item in items {
            write!(self.0, "{separator}\n    {}", json_text(&item))?;
            separator = ",";
        }
        self.0.write_all(if separator.is_empty() { b"]" } else { b"\n  ]" })?;
        Ok(self)
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.0, "\n}}")?;
        self.0.flush()
    }
}

pub fn diagnostic_json(note: &Diagnostic) -> Value {
    json!({
        "severity": note.severity().as_str(),
        "kind": note.kind().as_str(),
        "message": note.message(),
        "spans": note.spans().map(|span| [span.start, span.end]).collect::<Vec<_>>(),
        "help": note.help().collect::<Vec<_>>(),
        "suggestions": note.suggestions().collect::<Vec<_>>(),
    })
}

pub fn machine_json(machine: &evc::Machine) -> Value {
    json!({"arch": machine.arch(), "cpuid": machine.cpuid(), "model": machine.is_model(), "live": machine.is_live()})
}

/// Words that keep a model's answers from being taken for a real machine's.
pub fn label_model(out: &mut impl Write, machine: &evc::Machine) -> io::Result<()> {
    if machine.is_model() {
        writeln!(out, "On a model of: {}\n", printable(machine.description()))
    } else {
        Ok(())
    }
}

/// Whether an attr's field is 64 bits wide, which is more than JSON's numbers hold.
fn is_wide(field: &str) -> bool {
    field.starts_with("config")
        || ["sample_period", "sample_type", "read_format", "branch_sample_type", "sample_regs_user"]
            .contains(&field)
}

fn is_number(field: &str) -> bool {
    [
        "type",
        "size",
        "bp_type",
        "precise_ip",
        "sample_stack_user",
        "sample_max_stack",
        "aux_sample_size",
        "aux_action",
        "clockid",
    ]
    .contains(&field)
}

pub fn attr_json(attr: &evc::Attr) -> Value {
    let value = |name, value: u64| match name {
        _ if is_wide(name) => Value::from(hex(value)),
        _ if is_number(name) => Value::from(value),
        _ => Value::from(true),
    };
    attr.fields()
        .filter(|(name, _)| *name != "size")
        .map(|(name, number)| (name, value(name, number)))
        .collect()
}

/// The fields of `attr` that are set, but for `type`, `size` and `config`.
pub fn other_fields(attr: &evc::Attr) -> String {
    let word = |(name, value)| match name {
        "type" | "size" | "config" => None,
        "sample_period" => Some(format!("{name}={value}")),
        _ if is_wide(name) => Some(format!("{name}={value:#x}")),
        _ if is_number(name) => Some(format!("{name}={value}")),
        _ => Some(name.to_owned()),
    };
    attr.fields().filter_map(word).collect::<Vec<_>>().join(" ")
}

pub fn write_attr(out: &mut impl Write, attr: &evc::Attr) -> io::Result<()> {
    attr.to_string().lines().try_for_each(|line| writeln!(out, "    {line}"))
}
