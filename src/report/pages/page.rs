//! [`Page`], the public entry point to all the pages.

use std::io::{self, Write};

use super::check::{self, Checked};
use super::descriptions::Descriptions;
use super::explanation::{self, Explanation};
use super::list::Catalogue;
use super::survey::{self, Surveyed};
use super::{decode, explain, parse, perf_list, plan};
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::events::EventList;
use crate::machine::Machine;
use crate::metric::list::MetricList;
use crate::query::decode::Decoded;
use crate::report::json::JsonWriter;

/// The form of a [`Page`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// Tables for people. They may change from release to release.
    Text,
    /// Like `Text`, with every attr in full if the page has attrs.
    Verbose,
    /// One JSON object, as `docs/json.md` describes it.
    Json,
    /// For a list, the array that `perf list --json` prints. Other pages are written as with `Json`.
    PerfJson,
    /// For a list, all names on one line. Other pages are written as with `Text`.
    Names,
    /// Like `Names`, with a sysfs event repeated for each unit of its PMU.
    NamesByUnit,
}

/// How much a list looks for, and how much it says.
#[derive(Clone, Copy, Default)]
pub struct ListOptions<'a> {
    /// Whether a pattern also finds things by its words, and tracepoints that it finds show their fields.
    pub is_for_people: bool,
    /// With these, every entry is described, and every tracepoint shows its fields.
    pub descriptions: Option<&'a Descriptions>,
}

/// The output of `evc parse`, `plan`, `list`, `explain`, `decode` or `check`, ready to be written.
pub struct Page<'a> {
    content: Content<'a>,
    metrics: Option<&'a MetricList>,
}

enum Content<'a> {
    Events(&'a EventList),
    Plan(&'a Plan),
    List(Catalogue<'a>),
    Explanations(&'a Machine, Vec<Explanation>),
    Code(&'a Machine, Vec<Decoded>),
    Checks(&'a [Checked]),
    Survey(Vec<Surveyed<'a>>),
    Error(Error),
}

impl<'a> Page<'a> {
    fn new(content: Content<'a>) -> Self {
        Page { content, metrics: None }
    }

    /// The page of `evc parse`: a list's groups, PMUs, CPUs and attrs.
    pub fn events(list: &'a EventList) -> Self {
        Self::new(Content::Events(list))
    }

    /// The page of `evc plan`: every `perf_event_open` call. Thread 0 stands for a command that has not been started.
    pub fn plan(plan: &'a Plan) -> Self {
        Self::new(Content::Plan(plan))
    }

    /// The page of `evc list`: whatever matches any of `words`, or all events if there are no words. A word is a
    /// pattern of [`Machine::list`], which here also matches metrics, or one of `pmu`, `hwcache`, `metrics`,
    /// `metricgroups` and `machines`.
    ///
    /// # Errors
    /// As for [`Machine::list`].
    pub fn list(machine: &'a Machine, words: &[impl AsRef<str>], options: ListOptions<'a>) -> Result<Self> {
        let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        Ok(Self::new(Content::List(Catalogue::new(machine, &words, options)?)))
    }

    /// The page of `evc explain`: every metric, group and event that has one of `names`.
    ///
    /// # Errors
    /// If nothing has one of the names.
    pub fn explain(machine: &'a Machine, names: &[String], descriptions: &Descriptions) -> Result<Self> {
        Ok(Self::new(Content::Explanations(machine, explanation::all(machine, names, descriptions)?)))
    }

    /// The page of `evc decode`: the terms and event names of `code`.
    ///
    /// # Errors
    /// As for [`Machine::decode`].
    pub fn code(machine: &'a Machine, code: &str) -> Result<Self> {
        Ok(Self::new(Content::Code(machine, machine.decode(code)?)))
    }

    /// The page of `evc check`: a line for each group on one machine, or a line for each of several machines.
    pub fn checks(checks: &'a [Checked]) -> Self {
        Self::new(Content::Checks(checks))
    }

    /// The page of `evc check` without events: what can be measured on each machine, which the page calls by the name
    /// beside it. On the live machine, this opens an event of each kind for a moment.
    pub fn survey(machines: &'a [(String, Machine)]) -> Self {
        Self::new(Content::Survey(
            machines.iter().map(|(name, machine)| Surveyed::new(name, machine)).collect(),
        ))
    }

    /// A page that reports `error`.
    pub fn error(error: &Error) -> Self {
        Self::new(Content::Error(error.clone()))
    }

    /// A page that reports a file that the caller could not use.
    pub fn file_error(message: &str) -> Self {
        Self::new(Content::Error(Error::error(Kind::File, message)))
    }

    /// Adds the metrics that the events are for, to a page of events or of a plan.
    #[must_use]
    pub fn with_metrics(self, metrics: Option<&'a MetricList>) -> Self {
        Page { metrics, ..self }
    }

    fn notes_of(&self, list: &'a EventList) -> &'a [Diagnostic] {
        self.metrics.map_or(list.notes(), MetricList::notes)
    }

    /// The page's warnings and notes. JSON includes them; with the other forms, the caller prints them.
    pub fn notes(&self) -> Vec<&Diagnostic> {
        match &self.content {
            Content::Events(list) => self.notes_of(list).iter().collect(),
            Content::Plan(plan) => {
                // When sampling, a member on other CPUs stays in its group.
                let applies = |note: &&Diagnostic| !plan.is_sampling || note.kind() != Kind::OtherCpus;
                self.notes_of(plan.events()).iter().filter(applies).chain(plan.notes()).collect()
            }
            Content::List(catalogue) => catalogue.notes(),
            Content::Checks(checks) => check::notes(checks),
            Content::Explanations(..) | Content::Code(..) | Content::Survey(_) | Content::Error(_) => {
                Vec::new()
            }
        }
    }

    /// Whether the page is a list in which nothing matched.
    pub fn is_empty(&self) -> bool {
        matches!(&self.content, Content::List(catalogue) if catalogue.is_empty())
    }

    /// Writes the page. This makes many small writes, so `out` should be buffered.
    ///
    /// # Errors
    /// If writing to `out` fails.
    pub fn write(&self, out: &mut dyn Write, form: Form) -> io::Result<()> {
        match (&self.content, form) {
            (Content::List(catalogue), Form::PerfJson) => perf_list::write_json(out, catalogue),
            (Content::List(catalogue), Form::Names | Form::NamesByUnit) => {
                perf_list::write_names(out, catalogue, form == Form::NamesByUnit)
            }
            (_, Form::Json | Form::PerfJson) => self.write_json(out),
            (Content::Events(list), _) => parse::write_text(out, list, self.metrics, form == Form::Verbose),
            (Content::Plan(plan), _) => plan::write_text(out, plan, form == Form::Verbose),
            (Content::List(catalogue), _) => catalogue.write_text(out),
            (Content::Explanations(machine, all), _) => explain::write_text(out, machine, all),
            (Content::Code(machine, meanings), _) => decode::write_text(out, machine, meanings),
            (Content::Checks(checks), _) => check::write_text(out, checks),
            (Content::Survey(machines), _) => survey::write_text(out, machines),
            (Content::Error(error), _) => writeln!(out, "{error}"),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut json = JsonWriter::start(out)?;
        match &self.content {
            Content::Events(list) => parse::write_json(&mut json, list, self.metrics)?,
            Content::Plan(plan) => plan::write_json(&mut json, plan, self.metrics)?,
            Content::List(catalogue) => catalogue.write_json(&mut json)?,
            Content::Explanations(machine, all) => explain::write_json(&mut json, machine, all)?,
            Content::Code(machine, meanings) => decode::write_json(&mut json, machine, meanings)?,
            Content::Checks(checks) => check::write_json(&mut json, checks)?,
            Content::Survey(machines) => survey::write_json(&mut json, machines)?,
            Content::Error(error) => json.value("error", error)?,
        }
        if matches!(self.content, Content::Events(_) | Content::Plan(_) | Content::List(_)) {
            json.list("notes", self.notes())?;
        }
        json.finish()
    }
}
