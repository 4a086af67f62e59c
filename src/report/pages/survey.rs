//! The page of `evc check` without events: what can be measured on a machine, and why not the rest.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::parts::label_model;
use crate::base::diagnostic::Error;
use crate::base::text::printable;
use crate::machine::Machine;
use crate::machine::tables::cpuid;
use crate::metric::survey::{Ability, Survey};
use crate::report::json::JsonWriter;
use crate::report::schema::events::MachineShape;
use crate::report::table;

pub(super) struct Surveyed<'a> {
    name: &'a str,
    machine: &'a Machine,
    survey: Survey,
}

impl<'a> Surveyed<'a> {
    pub(super) fn new(name: &'a str, machine: &'a Machine) -> Self {
        Surveyed { name, machine, survey: Survey::of(machine) }
    }

    fn heading(&self) -> String {
        let id = self.machine.cpuid().unwrap_or("no CPU id");
        let cpu = match self.machine.platform().table().model.name {
            "" => format!("a CPU that evc has no table for ({id})"),
            table => format!("{} ({id})", cpuid::describe(table)),
        };
        match self.machine.is_live() {
            true => format!("What this user can measure here, on {cpu}:"),
            false => format!("What root can measure on {}, {cpu}:", self.name),
        }
    }
}

/// The cause in an error's message, without the event that was opened to find it and without the errno.
fn cause(error: &Error) -> &str {
    let message = error.message();
    let Some((_, cause)) = message.strip_prefix("cannot open ").and_then(|rest| rest.split_once(": ")) else {
        return message;
    };
    let errno = error.raw_os_error().map(|errno| format!(" ({})", io::Error::from_raw_os_error(errno)));
    errno.and_then(|errno| cause.strip_suffix(&errno)).unwrap_or(cause)
}

/// A line for each ability. A cure follows on a line of its own, the first time that it applies.
fn rows(survey: &Survey) -> Vec<[Cow<'_, str>; 3]> {
    let (mut rows, mut cures) = (Vec::new(), Vec::new());
    for Ability { name, finding } in &survey.abilities {
        let title =
            format!("  {}", if *name == "top-down" { (*name).into() } else { name.replace('-', " ") });
        let (answer, text, cure) = match finding {
            Some(Ok(detail)) => ("yes", detail.as_str(), None),
            Some(Err(error)) => ("no", cause(error), error.help().next()),
            None => ("?", "only the live machine can tell", None),
        };
        rows.push([title.into(), answer.into(), text.into()]);
        if let Some(cure) = cure.filter(|cure| !cures.contains(&(text, *cure))) {
            cures.push((text, cure));
            rows.push(["".into(), "".into(), format!("help: {cure}").into()]);
        }
    }
    rows
}

pub(super) fn write_text(out: &mut dyn Write, machines: &[Surveyed<'_>]) -> io::Result<()> {
    for (position, surveyed) in machines.iter().enumerate() {
        if position > 0 {
            writeln!(out)?;
        }
        label_model(out, surveyed.machine)?;
        writeln!(out, "{}\n", printable(&surveyed.heading()))?;
        table::write(out, rows(&surveyed.survey).into_iter())?;
    }
    Ok(())
}

#[derive(Serialize)]
struct SurveyShape<'a> {
    abilities: Vec<AbilityShape<'a>>,
    counters: Vec<CountersShape<'a>>,
    machine: MachineShape<'a>,
    name: &'a str,
    topdown_level: u32,
}

#[derive(Serialize)]
struct AbilityShape<'a> {
    available: Option<bool>,
    cause: Option<&'a str>,
    cure: Option<&'a str>,
    detail: Option<&'a str>,
    kind: Option<&'a str>,
    name: &'a str,
}

#[derive(Serialize)]
struct CountersShape<'a> {
    fixed: Option<u32>,
    general: Option<u32>,
    pmu: &'a str,
    usable: Option<usize>,
}

fn ability_shape(Ability { name, finding }: &Ability) -> AbilityShape<'_> {
    let error = finding.as_ref().and_then(|finding| finding.as_ref().err());
    AbilityShape {
        available: finding.as_ref().map(Result::is_ok),
        cause: error.map(cause),
        cure: error.and_then(|error| error.help().next()),
        detail: finding.as_ref().and_then(|finding| finding.as_deref().ok()),
        kind: error.map(|error| error.kind().as_str()),
        name,
    }
}

fn shape<'a>(Surveyed { name, machine, survey }: &'a Surveyed<'_>) -> SurveyShape<'a> {
    let counters = survey.counters.iter().map(|core| CountersShape {
        fixed: core.by_rules.map(|rules| rules.fixed),
        general: core.by_rules.map(|rules| rules.least_general),
        pmu: &core.pmu,
        usable: core.usable,
    });
    SurveyShape {
        abilities: survey.abilities.iter().map(ability_shape).collect(),
        counters: counters.collect(),
        machine: MachineShape::of(machine),
        name,
        topdown_level: survey.topdown_level,
    }
}

pub(super) fn write_json(json: &mut JsonWriter<'_>, machines: &[Surveyed<'_>]) -> io::Result<()> {
    json.list("machines", machines.iter().map(shape))
}
