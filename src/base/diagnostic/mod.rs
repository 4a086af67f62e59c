//! Errors, warnings and notes, as data and as text.

#[cfg(feature = "cli")]
pub(crate) mod causes;
mod render;
pub(crate) mod words;
pub(crate) mod written;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use written::Span;
use written::Written;

/// The most notes that one expression keeps. A final warning then says that the rest were left out.
const MOST_NOTES: usize = 10_000;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// evc changed something, and the result still means what was written.
    Note,
    /// The result may not be what the writer expects.
    Warning,
    /// There is no result.
    Error,
}

impl Severity {
    /// `note`, `warning` or `error`.
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        }
    }
}

/// What a [`Diagnostic`] is about. Match on this: the wording of messages may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// The text is not an event expression.
    Syntax,
    /// A modifier is unknown, repeated or out of place.
    Modifier,
    /// A term is unknown, or its value is wrong.
    Term,
    /// The machine has no such event or tracepoint.
    UnknownEvent,
    /// The machine has no such PMU.
    UnknownPmu,
    /// An event went to fewer PMUs or CPUs than one might expect.
    Partial,
    /// An event was moved or added, or a group was split.
    Regrouped,
    /// A member is on other CPUs than its leader, and leaves its group when counting. When sampling it stays.
    OtherCpus,
    /// The input is past one of evc's limits.
    Limit,
    /// A file of sysfs, a snapshot or an events directory cannot be used.
    File,
    /// The events cannot be opened for this target, or the target does not exist.
    Target,
    /// The kernel denies this user the event.
    Permission,
    /// The kernel, the hardware or evc cannot do what the event asks.
    Unsupported,
    /// The process is out of descriptors or locked memory, or a PMU is busy.
    Resources,
    /// The kernel refused an event, and evc opened a weaker one, such as its `:u` form.
    Fallback,
    /// Events compete for counters.
    Counters,
    /// Another system call failed.
    System,
    /// The process or thread that was to be measured has ended.
    Ended,
    /// The machine has no such metric or group of metrics.
    UnknownMetric,
}

impl Kind {
    /// The name in JSON output, such as `unknown-event`.
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Syntax => "syntax",
            Kind::Modifier => "modifier",
            Kind::Term => "term",
            Kind::UnknownEvent => "unknown-event",
            Kind::UnknownPmu => "unknown-pmu",
            Kind::Partial => "partial",
            Kind::Regrouped => "regrouped",
            Kind::OtherCpus => "other-cpus",
            Kind::Limit => "limit",
            Kind::File => "file",
            Kind::Target => "target",
            Kind::Permission => "permission",
            Kind::Unsupported => "unsupported",
            Kind::Resources => "resources",
            Kind::Fallback => "fallback",
            Kind::Counters => "counters",
            Kind::System => "system",
            Kind::UnknownMetric => "unknown-metric",
            Kind::Ended => "ended",
        }
    }
}

/// An error, a warning or a note: its cause, its span in the expression, and what to do.
///
/// `Display` prints these on several lines, with an excerpt of the expression. A warning about events that evc chose
/// itself, such as the default ones, has no excerpt and takes one line. [`to_line`](Self::to_line) always gives one
/// line. Neither holds raw control characters.
#[derive(Clone)]
pub struct Diagnostic(Arc<Parts>);

/// Every failure in this crate is a [`Diagnostic`] of [`Severity::Error`].
pub type Error = Diagnostic;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
struct Parts {
    severity: Severity,
    kind: Kind,
    message: String,
    /// The message without its event's name, if other events may share the cause.
    shared_cause: Option<String>,
    /// The first span points at the cause.
    spans: Vec<Span>,
    help: Vec<String>,
    suggestions: Vec<String>,
    os_error: Option<i32>,
    expression: Option<Written>,
}

impl Diagnostic {
    fn new(severity: Severity, kind: Kind, message: &str) -> Self {
        Diagnostic(Arc::new(Parts {
            severity,
            kind,
            message: crate::base::text::printable(message).into_owned(),
            shared_cause: None,
            spans: Vec::new(),
            help: Vec::new(),
            suggestions: Vec::new(),
            os_error: None,
            expression: None,
        }))
    }

    fn parts(&mut self) -> &mut Parts {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn error(kind: Kind, message: impl AsRef<str>) -> Self {
        Self::new(Severity::Error, kind, message.as_ref())
    }

    pub(crate) fn warning(kind: Kind, message: impl AsRef<str>) -> Self {
        Self::new(Severity::Warning, kind, message.as_ref())
    }

    pub(crate) fn note(kind: Kind, message: impl AsRef<str>) -> Self {
        Self::new(Severity::Note, kind, message.as_ref())
    }

    /// A failed system call: `cannot {action}: {cause}`.
    pub(crate) fn system(action: impl fmt::Display, cause: &std::io::Error) -> Self {
        Self::error(Kind::System, format!("cannot {action}: {cause}")).caused_by(cause)
    }

    pub(crate) fn at(mut self, span: Span) -> Self {
        if !self.0.spans.contains(&span) {
            self.parts().spans.push(span);
        }
        self
    }

    /// Adds `span` only if the diagnostic has no span yet.
    pub(crate) fn or_at(self, span: Span) -> Self {
        if self.0.spans.is_empty() { self.at(span) } else { self }
    }

    pub(crate) fn with_help(mut self, help: impl AsRef<str>) -> Self {
        self.parts().help.push(crate::base::text::printable(help.as_ref()).into_owned());
        self
    }

    /// Sets the suggestions, and adds no help for them.
    pub(crate) fn with_suggestions(mut self, suggestions: Vec<String>) -> Self {
        self.parts().suggestions = suggestions;
        self
    }

    /// Offers `candidates` in place of the text under the span.
    pub(crate) fn suggesting<S: Into<String>>(mut self, candidates: impl IntoIterator<Item = S>) -> Self {
        let names: Vec<String> = candidates.into_iter().map(Into::into).collect();
        if names.is_empty() {
            return self;
        }
        let help = format!("did you mean {}?", words::either(names.iter().map(|name| words::quote(name))));
        self.parts().suggestions.extend(names);
        self.with_help(help)
    }

    pub(crate) fn caused_by(mut self, cause: &std::io::Error) -> Self {
        self.parts().os_error = cause.raw_os_error();
        self
    }

    /// Lets the command print `cause` in place of the messages of several events.
    pub(crate) fn sharing(mut self, cause: &str) -> Self {
        self.parts().shared_cause = Some(crate::base::text::printable(cause).into_owned());
        self
    }

    pub(crate) fn with_severity(mut self, severity: Severity) -> Self {
        self.parts().severity = severity;
        self
    }

    pub(crate) fn in_expression(mut self, expression: &Written) -> Self {
        self.parts().expression = Some(expression.clone());
        self
    }

    /// Whether this is an error, a warning or a note.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// The category of the problem, for programs to match on.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The byte range of the cause in the expression.
    pub fn span(&self) -> Option<Range<usize>> {
        self.spans().next()
    }

    /// [`span`](Self::span), followed by any related spans, such as events that compete for a counter.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.spans.iter().map(|span| span.range())
    }

    /// The index of the input (a string or a file) that holds the cause, when several were compiled together.
    pub fn input(&self) -> Option<usize> {
        Some(self.0.expression.as_ref()?.piece_at(*self.0.spans.first()?))
    }

    /// Advice on fixing the problem, one line each.
    pub fn help(&self) -> impl Iterator<Item = &str> {
        self.0.help.iter().map(String::as_str)
    }

    /// Likely replacements for the text under [`span`](Self::span), best first.
    pub fn suggestions(&self) -> impl Iterator<Item = &str> {
        self.0.suggestions.iter().map(String::as_str)
    }

    /// The `errno`, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.os_error
    }

    /// The whole diagnostic on one line, for a log. It quotes the text under the spans, and has no excerpt.
    ///
    /// ```
    /// let error = evc::Machine::model("amdzen4")?.compile("faults,cylces").unwrap_err();
    /// assert!(error.to_line().starts_with("error: ") && error.to_line().contains("did you mean `cycles`"));
    /// assert_eq!(error.to_line().lines().count(), 1);
    /// # Ok::<(), evc::Error>(())
    /// ```
    pub fn to_line(&self) -> String {
        let mut line = format!("{}: {}", self.0.severity.as_str(), self.0.message);
        line += &render::name_places(&self.0, &self.0.spans);
        self.0.help.iter().fold(line, |line, help| line + ". help: " + help)
    }

    /// Whether `Display` prints one line, because this is a warning or a note about events that evc chose.
    #[doc(hidden)]
    pub fn is_brief(&self) -> bool {
        render::is_brief(&self.0)
    }

    /// The text that `Display` prints, with ANSI colours.
    pub fn to_ansi(&self) -> String {
        render::render(&self.0, true)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render::render(&self.0, false))
    }
}

/// `Debug` prints what `Display` does, so that `unwrap` and an error returned from `main` are readable too.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostic {}

impl From<Diagnostic> for std::io::Error {
    fn from(error: Diagnostic) -> Self {
        let errno = error.raw_os_error().map(std::io::Error::from_raw_os_error);
        std::io::Error::new(errno.map_or(std::io::ErrorKind::Other, |errno| errno.kind()), error)
    }
}

/// The warnings and notes of one run, up to a limit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes(pub Vec<Diagnostic>);

impl Notes {
    pub(crate) fn add(&mut self, note: impl FnOnce() -> Diagnostic) {
        if self.0.len() < MOST_NOTES {
            self.0.push(note());
        } else if self.0.len() == MOST_NOTES {
            let message = format!("notes and warnings after the first {MOST_NOTES} are left out");
            self.0.push(Diagnostic::warning(Kind::Limit, message));
        }
    }

    /// Adds `note` unless it repeats a recent one, as the expansions of one written event would.
    pub(crate) fn add_once(&mut self, note: Diagnostic) {
        let same = |old: &Diagnostic| old.0.spans == note.0.spans && old.0.message == note.0.message;
        if !self.0.iter().rev().take(16).any(same) {
            self.add(|| note);
        }
    }

    /// Adds `note`. If a recent note has the same message, adds the spans to that note instead.
    pub(crate) fn merge(&mut self, note: Diagnostic) {
        match self.0.iter_mut().rev().take(16).find(|old| old.0.message == note.0.message) {
            Some(old) if old.0.spans.len() < 64 => {
                *old = note.0.spans.iter().fold(old.clone(), |old, &span| old.at(span))
            }
            Some(_) => {}
            None => self.add(|| note),
        }
    }

    pub(crate) fn in_expression(mut self, expression: &Written) -> Vec<Diagnostic> {
        for note in &mut self.0 {
            note.parts().expression = Some(expression.clone());
        }
        self.0
    }
}
