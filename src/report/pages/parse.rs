//! The page of `evc parse`: each event's group, PMU, CPUs and attr.

use std::io::{self, Write};

use super::parts::{label_model, other_fields, write_attr};
use crate::base::text::printable;
use crate::compile::events::{Event, EventList};
use crate::metric::list::MetricList;
use crate::report::json::JsonWriter;
use crate::report::schema::events::{MachineShape, MetricShape, hex};
use crate::report::table;

/// How many bytes of a formula a table shows.
const FORMULA_WIDTH: usize = 100;

pub(super) fn write_json(
    json: &mut JsonWriter<'_>,
    list: &EventList,
    metrics: Option<&MetricList>,
) -> io::Result<()> {
    json.value("machine", &MachineShape::of(list.machine()))?;
    json.value("expression", list.expression())?;
    json.list("events", list.events())?;
    metrics.map_or(Ok(()), |metrics| json.list("metrics", MetricShape::all(metrics)))
}

pub(super) fn write_text(
    out: &mut dyn Write,
    list: &EventList,
    metrics: Option<&MetricList>,
    is_verbose: bool,
) -> io::Result<()> {
    label_model(out, list.machine())?;
    if is_verbose {
        write_attrs(out, list)?;
    } else {
        write_table(out, list)?;
    }
    metrics.map_or(Ok(()), |metrics| write_metrics(out, metrics, is_verbose))
}

/// The properties of an event that are not in its attr.
fn remarks(event: Event<'_>) -> Vec<String> {
    let mut remarks = Vec::new();
    for letter in event.modifiers().chars() {
        let word = match letter {
            'W' => "weak",
            'P' => "most-precise",
            'S' => "sample-read",
            'b' => "bpf",
            'R' => "retire-latency",
            _ => continue,
        };
        remarks.push(word.to_owned());
    }
    for (name, value) in event.terms().filter(|(name, _)| !["period", "freq"].contains(name)) {
        remarks.push(value.map_or_else(|| name.to_owned(), |value| format!("{name}={value}")));
    }
    if event.scale() != 1.0 {
        remarks.push(format!("scale={:e}", event.scale()));
    }
    if !event.unit().is_empty() {
        remarks.push(format!("unit={}", event.unit()));
    }
    let flags = [
        (event.is_per_package(), "per-package"),
        (event.is_snapshot(), "snapshot"),
        (event.is_added(), "(added)"),
    ];
    remarks.extend(flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, word)| word.to_owned()));
    remarks
}

fn leaders(list: &EventList) -> Vec<usize> {
    list.groups().map(|group| group.start).collect()
}

fn write_table(out: &mut dyn Write, list: &EventList) -> io::Result<()> {
    let leaders = leaders(list);
    let row = |event: Event<'_>| {
        let (group, indent) = match (leaders.binary_search(&event.index()), event.group_name()) {
            (Ok(number), Some(name)) => (format!("{} {name}", number + 1), ""),
            (Ok(number), None) => ((number + 1).to_string(), ""),
            (Err(_), _) => (String::new(), "  "),
        };
        let mut other = remarks(event);
        other.splice(0..0, event.attr().map(other_fields).filter(|fields| !fields.is_empty()));
        let [cpus, kind, config] = match event.attr() {
            Some(attr) => [event.cpus().to_string(), attr.type_().to_string(), hex(attr.config())],
            None => ["-"; 3].map(String::from),
        };
        [group, format!("{indent}{}", event.name()), event.pmu().into(), cpus, kind, config, other.join(" ")]
    };
    table::write_titled(
        out,
        ["GROUP", "EVENT", "PMU", "CPUS", "TYPE", "CONFIG", "OTHER"],
        list.events().map(row),
    )
}

fn write_attrs(out: &mut dyn Write, list: &EventList) -> io::Result<()> {
    for (number, group) in (1..).zip(list.groups()) {
        for event in group.clone().map(|index| list.event(index)) {
            let role = match group.len() {
                1 => "alone in",
                _ if event.index() == group.start => "leads",
                _ => "member of",
            };
            let (name, pmu, cpus) = (event.name(), event.pmu(), event.cpus());
            let heading = format!("{name}: {role} group {number}, PMU {pmu}, CPUs {cpus}");
            writeln!(out, "{}", printable(&heading))?;
            match event.attr() {
                Some(attr) => write_attr(out, attr)?,
                None => writeln!(out, "    nothing is opened for it")?,
            }
            let remarks = remarks(event);
            if !remarks.is_empty() {
                writeln!(out, "    besides: {}", printable(&remarks.join(" ")))?;
            }
        }
    }
    Ok(())
}

fn write_metrics(out: &mut dyn Write, list: &MetricList, is_verbose: bool) -> io::Result<()> {
    let leaders = leaders(list.events());
    let mut rows = Vec::new();
    for (index, metric) in list.metrics().iter().enumerate() {
        let number = |event: usize| leaders.partition_point(|&leader| leader <= event) as u32;
        let groups: crate::base::cpus::CpuSet = list.events_of(index).into_iter().map(number).collect();
        let mut formula = metric.formula().unwrap_or_else(|| "-".into());
        if formula.len() > FORMULA_WIDTH && !is_verbose {
            formula.replace_range(formula.floor_char_boundary(FORMULA_WIDTH).., "...");
        }
        let scale = if metric.scale() == 1.0 { String::new() } else { format!("{} ", metric.scale()) };
        rows.push([metric.label(), groups.to_string(), scale + metric.unit(), formula]);
    }
    writeln!(out)?;
    table::write_titled(out, ["METRIC", "GROUPS", "SCALE", "FORMULA"], rows.into_iter())
}
