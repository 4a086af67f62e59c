//! A list in the forms that scripts read from `perf list`.

use std::collections::HashSet;
use std::io::{self, Write};

use super::list::Catalogue;
use crate::base::generic::Generic;
use crate::base::text::printable;
use crate::query::list::listing::{Listed, Source};
use crate::report::json;

/// The names that perf lists for `event`. It writes a sysfs event as `pmu/name/`, and lists each spelling of a generic
/// event separately.
fn names(event: &Listed<'_>, pmu: &str) -> Vec<String> {
    match event.source() {
        Source::Sysfs if Generic::on_core(event.name()).is_none() => vec![format!("{pmu}/{}/", event.name())],
        _ => [event.name()].iter().chain(event.aliases()).map(|&name| name.to_owned()).collect(),
    }
}

/// Writes all names on one line. `by_unit` repeats a sysfs event for each unit of its PMU.
pub(super) fn write_names(out: &mut dyn Write, catalogue: &Catalogue<'_>, by_unit: bool) -> io::Result<()> {
    let (pmus, mut words) = (catalogue.pmus(), Vec::new());
    for event in catalogue.events() {
        match pmus.iter().find(|pmu| by_unit && event.source() == Source::Sysfs && pmu.name() == event.pmu())
        {
            Some(pmu) => words.extend(pmu.units().iter().flat_map(|unit| names(event, unit))),
            None => words.extend(names(event, event.pmu())),
        }
    }
    words.extend(catalogue.metrics.iter().flatten().map(|metric| metric.name().to_owned()));
    words.extend(catalogue.groups.iter().flatten().map(|(name, _)| name.clone()));
    words.extend(catalogue.machines.iter().flatten().map(|machine| machine.name.to_owned()));
    let mut seen = HashSet::new();
    words.retain(|word| seen.insert(word.clone()));
    writeln!(out, "{}", printable(&words.join(" ")))
}

/// Scripts read this with awk, so the braces and each key have their own line, as in perf.
pub(super) fn write_json(out: &mut dyn Write, catalogue: &Catalogue<'_>) -> io::Result<()> {
    let mut separator = "";
    write!(out, "[")?;
    let mut write_object = |pairs: &[(&str, &str)]| {
        let mut lines = Vec::new();
        for (key, value) in pairs.iter().filter(|(_, value)| !value.is_empty()) {
            lines.push(format!("\t\"{key}\": {}", json::text(value)?));
        }
        write!(out, "{}\n{{\n{}\n}}", std::mem::replace(&mut separator, ","), lines.join(",\n"))
    };
    for event in catalogue.events() {
        let kind = if event.source() == Source::Tracepoint { "Tracepoint event" } else { "Kernel PMU event" };
        for name in names(event, event.pmu()) {
            write_object(&[
                ("Unit", event.pmu()),
                ("Topic", event.topic()),
                ("EventName", &name),
                ("EventType", kind),
                ("Deprecated", if event.is_deprecated() { "1" } else { "" }),
                ("BriefDescription", event.description()),
                ("Encoding", &encoding(event)),
            ])?;
        }
    }
    for metric in catalogue.metrics.iter().flatten() {
        write_object(&[
            ("MetricGroup", &metric.groups().collect::<Vec<_>>().join(";")),
            ("MetricName", metric.name()),
            ("MetricExpr", &metric.formula().unwrap_or_default()),
            ("ScaleUnit", metric.scale_and_unit()),
            ("BriefDescription", metric.description()),
            ("Unit", metric.core_type().unwrap_or_default()),
        ])?;
    }
    for (name, _) in catalogue.groups.iter().flatten() {
        write_object(&[("MetricGroup", name)])?;
    }
    writeln!(out, "\n]")
}

/// An expression for the event that needs no table.
fn encoding(event: &Listed<'_>) -> String {
    match event.source() {
        Source::Sysfs | Source::Vendor => format!("{}/{}/", event.pmu(), event.encoding()),
        _ => event.encoding().to_owned(),
    }
}
