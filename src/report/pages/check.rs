//! The page of `evc check`: whether events can count, on one machine or several.

use std::io::{self, Write};

use serde::Serialize;

use super::parts::label_model;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::base::text::printable;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::machine::Machine;
use crate::metric::list::MetricList;
use crate::query::fit::answer::{Fit, GroupFit, Verdict};
use crate::query::fit::judge::Judge;
use crate::report::json::JsonWriter;
use crate::report::schema::events::{MachineShape, MetricShape};
use crate::report::table;

/// The result of checking some events on one machine, for [`Page::checks`](super::page::Page::checks).
pub struct Checked {
    name: String,
    machine: Machine,
    findings: Result<Findings>,
}

struct Findings {
    list: EventList,
    metrics: Option<MetricList>,
    model: Fit,
    trial: Option<Fit>,
    /// The model's verdicts, overruled by those of the trial open.
    fit: Fit,
    split: Option<Result<String>>,
    /// Warnings about the groups that the split left whole.
    warnings: Vec<Diagnostic>,
}

impl Checked {
    /// Checks `list`, the result of compiling for `machine`, which the page calls `name`. If `probes` is true, each
    /// group also gets a trial open on the running kernel, and the trial's verdict wins unless it is unknown.
    pub fn new(name: &str, machine: &Machine, list: Result<EventList>, probes: bool) -> Self {
        let findings = list.and_then(|list| {
            let model = list.check();
            let trial = if probes { Some(list.probe()?) } else { None };
            let fit = trial.as_ref().map_or_else(|| model.clone(), |trial| model.overruled_by(trial));
            Ok(Findings { list, metrics: None, model, trial, fit, split: None, warnings: Vec::new() })
        });
        Checked { name: name.to_owned(), machine: machine.clone(), findings }
    }

    /// Adds the metrics that the events are for.
    #[must_use]
    pub fn with_metrics(self, metrics: Option<MetricList>) -> Self {
        Checked { findings: self.findings.map(|findings| Findings { metrics, ..findings }), ..self }
    }

    /// Adds the same events in groups that all fit, as [`EventList::split`] gives them. If the check made trial opens,
    /// the new groups must pass one too.
    #[must_use]
    pub fn with_split(mut self) -> Self {
        if let Ok(findings) = &mut self.findings {
            let split =
                if findings.trial.is_some() { findings.list.split_by_trial() } else { findings.list.split() };
            findings.warnings = findings.left_whole();
            findings.split = Some(split);
        }
        self
    }

    /// Why the events do not compile, or cannot be split.
    pub fn error(&self) -> Option<&Error> {
        match &self.findings {
            Ok(findings) => findings.split.as_ref()?.as_ref().err(),
            Err(error) => Some(error),
        }
    }

    /// Whether the events compile and each group may get counts. After a split, this is about the new groups.
    pub fn can_run(&self) -> bool {
        self.findings.as_ref().is_ok_and(|findings| match &findings.split {
            Some(split) => split.is_ok(),
            None => findings.fit.groups().iter().all(GroupFit::can_run),
        })
    }
}

impl Findings {
    /// A warning for each group that the split leaves whole although it may not fit.
    fn left_whole(&self) -> Vec<Diagnostic> {
        let unknown = self
            .fit
            .groups()
            .iter()
            .filter(|group| group.verdict() == Verdict::Unknown && group.events().len() > 1);
        let warning = |group: &GroupFit| {
            let message = format!("this group is left whole, and may not fit: {}", group.reason().message());
            let warning = Diagnostic::warning(Kind::Counters, message);
            self.list.point(
                warning.with_help("`--probe --split` tries groups on the machine itself"),
                group.leader(),
            )
        };
        // The split does divide a group of unknown fit if each of its members has a known verdict.
        let judge = Judge::new(&self.list);
        let is_divided = |group: &&GroupFit| {
            group.events().all(|index| judge.verdict(&[EventId::at(index)]) != Verdict::Unknown)
        };
        unknown.filter(|group| !is_divided(group)).map(warning).collect()
    }

    fn notes(&self) -> impl Iterator<Item = &Diagnostic> {
        let own = self.metrics.as_ref().map_or(self.list.notes(), MetricList::notes);
        own.iter().chain(self.fit.notes()).chain(&self.warnings)
    }

    fn names(&self, group: &GroupFit) -> Vec<String> {
        group.events().map(|index| self.list.event(index).name()).collect()
    }

    fn trial(&self, number: usize) -> Option<&GroupFit> {
        Some(&self.trial.as_ref()?.groups()[number])
    }
}

/// The diagnostics to print below the page. A table of several machines has none, because it includes its reasons.
pub(super) fn notes(checks: &[Checked]) -> Vec<&Diagnostic> {
    let [Checked { findings: Ok(findings), .. }] = checks else { return Vec::new() };
    if findings.split.is_some() {
        return findings.warnings.iter().collect();
    }
    let refused = findings.model.groups().iter().filter(|group| group.verdict() == Verdict::DoesNotFit);
    let failed = findings.trial.iter().flat_map(Fit::groups).filter(|group| group.verdict() != Verdict::Fits);
    refused.chain(failed).map(GroupFit::reason).chain(findings.notes()).collect()
}

pub(super) fn write_text(out: &mut dyn Write, checks: &[Checked]) -> io::Result<()> {
    match checks {
        [Checked { findings: Ok(Findings { split: Some(Ok(expression)), .. }), .. }] => {
            writeln!(out, "{}", printable(expression))
        }
        [Checked { findings: Ok(findings @ Findings { split: None, .. }), .. }] => {
            write_groups(out, findings)?;
            if notes(checks).is_empty() { Ok(()) } else { writeln!(out) }
        }
        _ => write_machines(out, checks),
    }
}

fn verdict_text(group: &GroupFit) -> String {
    match group.verdict() {
        Verdict::DoesNotFit if group.can_run() => "breaks up".into(),
        verdict => verdict.to_string(),
    }
}

fn write_groups(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let row = |(number, group): (usize, &GroupFit)| {
        let names = findings.names(group);
        let events = match &names[..] {
            [only] => only.clone(),
            [first, _, _, _, ..] => format!("{{{first} and {} more}}", names.len() - 1),
            _ => format!("{{{}}}", names.join(",")),
        };
        let trial = findings.trial(number);
        let failed_trial = trial.is_some_and(|trial| trial.verdict() == Verdict::DoesNotFit);
        let share = if failed_trial { None } else { group.share() };
        [
            (number + 1).to_string(),
            events,
            verdict_text(group),
            trial.map(verdict_text).unwrap_or_default(),
            share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share)),
            group.reason().message().into(),
        ]
    };
    label_model(out, findings.list.machine())?;
    let titles =
        ["GROUP", "EVENTS", "ANSWER", if findings.trial.is_some() { "TRIAL" } else { "" }, "RUNS", "WHY"];
    table::write_titled(out, titles, findings.model.groups().iter().enumerate().map(row))
}

fn machine_row(checked: &Checked) -> [String; 4] {
    let name = match checked.machine.derived_from() {
        Some(_) => format!("{} (derived)", checked.name),
        None if checked.machine.is_model() => format!("{} (model)", checked.name),
        None => checked.name.clone(),
    };
    let findings = match &checked.findings {
        Ok(findings) => findings,
        Err(error) => return [name, "no".into(), "-".into(), error.message().into()],
    };
    let doubtful = findings.fit.groups().iter().filter(|group| group.verdict() != Verdict::Fits);
    let worst = doubtful.min_by_key(|group| (group.can_run(), std::cmp::Reverse(group.verdict())));
    let lacking = findings.metrics.iter().flat_map(MetricList::metrics).find_map(|metric| metric.problem());
    let why = match &findings.split {
        Some(split) => split.as_deref().unwrap_or_else(|error| error.message()),
        None => lacking
            .or(worst.map(GroupFit::reason))
            .or(findings.model.notes().first())
            .map_or("", Diagnostic::message),
    };
    let compiles = if lacking.is_some() { "partly" } else { "yes" };
    [name, compiles.into(), worst.map_or("fits".into(), verdict_text), why.into()]
}

fn write_machines(out: &mut dyn Write, checks: &[Checked]) -> io::Result<()> {
    let is_split =
        checks.iter().flat_map(|checked| &checked.findings).any(|findings| findings.split.is_some());
    let titles = ["MACHINE", "COMPILES", "ANSWER", if is_split { "SPLIT" } else { "WHY" }];
    table::write_titled(out, titles, checks.iter().map(machine_row))
}

#[derive(Serialize)]
struct CheckedShape<'a> {
    can_run: bool,
    compiles: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<GroupShape<'a>>>,
    machine: MachineShape<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<Vec<MetricShape<'a>>>,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<Vec<&'a Diagnostic>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
}

#[derive(Serialize)]
struct GroupShape<'a> {
    can_run: bool,
    events: Vec<String>,
    reason: &'a Diagnostic,
    share: Option<f64>,
    trial: Option<&'a GroupFit>,
    verdict: Verdict,
}

fn group_shapes(findings: &Findings) -> Vec<GroupShape<'_>> {
    let groups = findings.model.groups().iter().enumerate();
    let shapes = groups.map(|(number, group)| GroupShape {
        can_run: group.can_run(),
        events: findings.names(group),
        reason: group.reason(),
        share: group.share(),
        trial: findings.trial(number),
        verdict: group.verdict(),
    });
    shapes.collect()
}

fn shape(checked: &Checked) -> CheckedShape<'_> {
    let findings = checked.findings.as_ref().ok();
    CheckedShape {
        can_run: checked.can_run(),
        compiles: findings.is_some(),
        error: checked.error(),
        groups: findings.map(group_shapes),
        machine: MachineShape::of(&checked.machine),
        metrics: findings
            .and_then(|findings| findings.metrics.as_ref())
            .map(|list| MetricShape::all(list).collect()),
        name: &checked.name,
        notes: findings.map(|findings| findings.notes().collect()),
        split: findings.and_then(|findings| findings.split.as_ref()?.as_deref().ok()),
        verdict: findings.map(|findings| findings.fit.verdict()),
    }
}

pub(super) fn write_json(json: &mut JsonWriter<'_>, checks: &[Checked]) -> io::Result<()> {
    json.list("machines", checks.iter().map(shape))
}
