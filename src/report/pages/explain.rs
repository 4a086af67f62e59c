//! The page of `evc explain`.

use std::borrow::Cow;
use std::io::{self, Write};

use super::explanation::{EventFacts, Explanation, Facts, GroupFacts, Member, MetricFacts};
use super::parts::label_model;
use crate::base::diagnostic::words::all;
use crate::base::text::printable;
use crate::machine::Machine;
use crate::report::json::JsonWriter;
use crate::report::schema::events::MachineShape;
use crate::report::stat::conclusion::shell_word;
use crate::report::table;

/// A label and its text. One without text is left out.
type Line = (&'static str, String);

pub(super) fn write_json(
    json: &mut JsonWriter<'_>,
    machine: &Machine,
    all: &[Explanation],
) -> io::Result<()> {
    json.value("machine", &MachineShape::of(machine))?;
    json.list("explanations", all)
}

pub(super) fn write_text(out: &mut dyn Write, machine: &Machine, all: &[Explanation]) -> io::Result<()> {
    label_model(out, machine)?;
    for explanation in all {
        writeln!(out, "{}", printable(&heading(explanation)))?;
        for (label, text) in lines(explanation).into_iter().filter(|(_, text)| !text.is_empty()) {
            writeln!(out, "  {label:14} {}", printable(&text))?;
        }
        if let Facts::Group(group) = &explanation.facts {
            table::write(out, group.metrics.iter().map(member_cells))?;
        }
        writeln!(out)?;
    }
    if all.iter().any(|explanation| explanation.meaning.is_some()) {
        writeln!(out, "A language model wrote the lines of meaning and advice.")?;
    }
    Ok(())
}

fn heading(explanation: &Explanation) -> String {
    let what = match &explanation.facts {
        Facts::Metric(MetricFacts { level, core_type, .. }) => {
            let kind = level.map_or("a metric".into(), |level| format!("a top-down metric of level {level}"));
            core_type.iter().fold(kind, |kind, core| format!("{kind}, on {core}"))
        }
        Facts::Group(GroupFacts { parent: Some(parent), .. }) => {
            format!("the group of the metrics below {parent}")
        }
        Facts::Group(_) => "a group of metrics".into(),
        Facts::Event(EventFacts { source: "tracepoint", .. }) => "a tracepoint".into(),
        Facts::Event(EventFacts { source, pmu: Some(pmu), .. }) if pmu != source => {
            format!("a {source} event of {pmu}")
        }
        Facts::Event(EventFacts { source, .. }) => format!("a {source} event"),
    };
    format!("{}: {what}", explanation.name)
}

fn lines(explanation: &Explanation) -> Vec<Line> {
    let mut lines = vec![
        ("meaning", explanation.meaning.unwrap_or_default().to_owned()),
        ("usually helps", explanation.advice.unwrap_or_default().to_owned()),
        ("description", description(explanation)),
    ];
    match &explanation.facts {
        Facts::Metric(metric) => lines.extend(metric_lines(metric)),
        Facts::Event(event) => lines.extend(event_lines(event)),
        Facts::Group(_) => {}
    }
    if let Facts::Metric(_) = explanation.facts {
        lines.push(("sample with", explanation.sample_with.join(" ")));
    }
    let record =
        |events: &String| format!("evc record -e {} -- COMMAND && evc report", shell_word(events.as_ref()));
    lines.extend(explanation.sample_expression.as_ref().map(|events| ("find the code", record(events))));
    lines.extend(explanation.problem.as_ref().map(|problem| ("not available", problem.message().to_owned())));
    lines
}

fn description(explanation: &Explanation) -> String {
    match (&explanation.description, &explanation.facts) {
        (Some(text), _) if explanation.description_source == Some("perf") => format!("{text} (from perf)"),
        (Some(text), _) => text.clone(),
        (None, Facts::Metric(_) | Facts::Event(EventFacts { source: "vendor", .. }))
            if explanation.meaning.is_none() =>
        {
            "(none here: the vendor's comes from `--events-dir`, or from a perf that has `list --json`)"
                .into()
        }
        (None, _) => String::new(),
    }
}

fn metric_lines(metric: &MetricFacts) -> [Line; 6] {
    let factor =
        if metric.scale == 1.0 { String::new() } else { format!(" (the formula times {})", metric.scale) };
    [
        ("formula", metric.written_formula.clone()),
        ("unit", format!("{}{factor}", metric.unit).trim().to_owned()),
        ("threshold", metric.threshold.clone().unwrap_or_default()),
        ("parent", metric.parent.clone().unwrap_or_default()),
        ("children", metric.children.join(" ")),
        ("groups", metric.groups.join(" ")),
    ]
}

fn event_lines(event: &EventFacts) -> Vec<Line> {
    let mut lines = vec![
        ("also called", event.aliases.join(" ")),
        ("encoding", event.encoding.clone()),
        ("unit", event.unit.clone()),
        ("topic", event.topic.clone()),
        ("counters", event.counters.clone()),
        ("deprecated", if event.deprecated { "by its vendor".into() } else { String::new() }),
        ("used by", if event.metrics.is_empty() { String::new() } else { all(&event.metrics) }),
    ];
    let fields = event.fields.as_deref().unwrap_or_default();
    let width = fields.iter().map(|field| field.name.chars().count()).max().unwrap_or(0);
    for (position, field) in fields.iter().enumerate() {
        lines.push((
            if position == 0 { "fields" } else { "" },
            format!("{:width$}  {}", field.name, field.c_type),
        ));
    }
    lines
}

fn member_cells(member: &Member) -> [Cow<'_, str>; 3] {
    let mark = if member.available { "" } else { "[not available] " };
    [
        format!("  {}", member.name).into(),
        member.core_type.as_deref().unwrap_or_default().into(),
        format!("{mark}{}", member.summary.as_deref().unwrap_or_default()).into(),
    ]
}
