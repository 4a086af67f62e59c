//! The page of `evc list`: a machine's events, PMUs and metrics.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::machines::{self, ListedMachine};
use super::parts::label_model;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::text::printable;
use crate::machine::Machine;
use crate::machine::names::is_glob;
use crate::metric::resolved::Metric;
use crate::query::list::listing::{Listed, ListedPmu, Listing, Source};
use crate::report::json::JsonWriter;
use crate::report::schema::events::MachineShape;
use crate::report::table;

/// The patterns that select a kind of event. They are not matched against the names of metrics.
const KINDS: [&str; 10] =
    ["", "hw", "hardware", "sw", "software", "cache", "tool", "sysfs", "vendor", "tracepoint"];

pub(super) struct Catalogue<'a> {
    machine: &'a Machine,
    /// One listing for each pattern.
    listings: Vec<Listing<'a>>,
    pub metrics: Option<Vec<Metric>>,
    /// Each metric group, with the names of its metrics.
    pub groups: Option<BTreeMap<String, Vec<String>>>,
    pub machines: Option<Vec<ListedMachine>>,
}

impl<'a> Catalogue<'a> {
    pub(super) fn new(machine: &'a Machine, words: &[&str]) -> Result<Self> {
        let mut catalogue =
            Catalogue { machine, listings: Vec::new(), metrics: None, groups: None, machines: None };
        let (mut patterns, mut wants_all_metrics) = (Vec::new(), false);
        for word in if words.is_empty() { &[""] } else { words } {
            match word.trim().to_ascii_lowercase().as_str() {
                "metric" | "metrics" => wants_all_metrics = true,
                "metricgroup" | "metricgroups" => catalogue.groups = Some(groups(&machine.metrics()?)),
                "machines" => catalogue.machines = Some(machines::all()?),
                "pmu" => patterns.extend(["sysfs".to_owned(), "vendor".to_owned()]),
                "hwcache" => patterns.push("cache".to_owned()),
                other => patterns.push(other.to_owned()),
            }
        }
        catalogue.listings = patterns.iter().map(|pattern| machine.list(pattern)).collect::<Result<_>>()?;
        patterns.retain(|pattern| !KINDS.contains(&pattern.as_str()));
        if wants_all_metrics || !patterns.is_empty() {
            let metrics = machine.metrics_where(|row| {
                let name = row.name.to_ascii_lowercase();
                let matches = |pattern: &String| {
                    if is_glob(pattern) {
                        return fast_glob::glob_match(pattern.replace('{', "\\{"), &name);
                    }
                    name.contains(pattern) || row.groups().any(|group| group.eq_ignore_ascii_case(pattern))
                };
                wants_all_metrics || patterns.iter().any(matches)
            })?;
            if wants_all_metrics || !metrics.is_empty() {
                catalogue.metrics = Some(metrics);
            }
        }
        Ok(catalogue)
    }

    /// The events of each pattern in turn, without those that an earlier pattern found.
    pub(super) fn events(&self) -> Vec<&Listed<'a>> {
        let mut events: Vec<_> = self.listings.iter().flat_map(Listing::events).collect();
        if self.listings.len() > 1 {
            let mut seen = HashSet::new();
            events.retain(|&event| seen.insert((event.pmu(), event.name())));
        }
        events
    }

    pub(super) fn pmus(&self) -> Vec<&ListedPmu<'a>> {
        let mut seen = HashSet::new();
        self.listings.iter().flat_map(Listing::pmus).filter(|&pmu| seen.insert(pmu.name())).collect()
    }

    pub(super) fn notes(&self) -> Vec<&Diagnostic> {
        let mut seen = HashSet::new();
        self.listings.iter().flat_map(Listing::notes).filter(|&note| seen.insert(note.message())).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listings.iter().all(|listing| listing.events().is_empty() && listing.pmus().is_empty())
            && self.metrics.as_ref().is_none_or(Vec::is_empty)
            && self.machines.is_none()
            && self.groups.as_ref().is_none_or(BTreeMap::is_empty)
    }

    pub(super) fn write_json(&self, json: &mut JsonWriter<'_>) -> io::Result<()> {
        json.value("machine", &MachineShape::of(self.machine))?;
        json.list("events", self.events().into_iter().map(ListedShape::of))?;
        json.list("pmus", self.pmus().into_iter().map(PmuShape::of))?;
        if let Some(metrics) = &self.metrics {
            json.list("metrics", metrics)?;
        }
        if let Some(machines) = &self.machines {
            json.list("machines", machines)?;
        }
        if let Some(groups) = &self.groups {
            json.list(
                "metric_groups",
                groups.iter().map(|(name, metrics)| MetricGroupShape { metrics, name }),
            )?;
        }
        Ok(())
    }

    pub(super) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        label_model(out, self.machine)?;
        for section in self.events().chunk_by(|a, b| (a.source(), a.pmu()) == (b.source(), b.pmu())) {
            write_section(out, section)?;
        }
        if let Some(metrics) = self.metrics.as_ref().filter(|metrics| !metrics.is_empty()) {
            write_metrics(out, metrics)?;
        }
        if let Some(groups) = self.groups.as_ref().filter(|groups| !groups.is_empty()) {
            writeln!(out, "metric groups")?;
            table::write(
                out,
                groups.iter().map(|(name, metrics)| [format!("  {name}").into(), metrics.join(" ").into()]),
            )?;
            writeln!(out)?;
        }
        for pmu in self.pmus() {
            let (name, units) = (printable(pmu.name()), units(pmu.units().len()));
            writeln!(out, "PMU {name}{units} on CPUs {}", pmu.cpus())?;
            let rows = pmu.fields().map(|(name, bits)| [Cow::from(format!("  {name}")), bits.into()]);
            table::write(out, Vec::from_iter(rows).into_iter())?;
        }
        self.machines.iter().try_for_each(|listed| machines::write_text(out, listed))
    }
}

fn groups(metrics: &[Metric]) -> BTreeMap<String, Vec<String>> {
    let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for metric in metrics {
        metric.groups().for_each(|group| groups.entry(group.into()).or_default().push(metric.name().into()));
    }
    groups.values_mut().for_each(Vec::dedup);
    groups
}

fn units(count: usize) -> String {
    if count > 1 { format!(" ({count} units)") } else { String::new() }
}

/// Writes the events of one source and PMU under a heading.
fn write_section(out: &mut dyn Write, section: &[&Listed<'_>]) -> io::Result<()> {
    let (source, pmu) = (section[0].source(), printable(section[0].pmu()));
    match source {
        Source::Software | Source::Tool | Source::Tracepoint => writeln!(out, "{} events", source.as_str())?,
        _ => writeln!(out, "{} events of {pmu}{}", source.as_str(), units(section[0].unit_count()))?,
    }
    let name_width = section.iter().map(|event| event.name().len()).max().unwrap_or(0);
    let encoding_width = section.iter().map(|event| event.encoding().len()).max().unwrap_or(0);
    for event in section {
        let mut line = String::from("  ");
        push_cell(&mut line, event.name(), name_width);
        push_cell(&mut line, event.encoding(), encoding_width);
        push_remarks(&mut line, event);
        writeln!(out, "{}", printable(line.trim_ascii_end()))?;
    }
    writeln!(out)
}

/// Appends `cell`, and the spaces that lead to the next column.
fn push_cell(line: &mut String, cell: &str, width: usize) {
    const WIDEST: usize = 78;
    line.push_str(cell);
    line.push_str(&" ".repeat(width.min(WIDEST).saturating_sub(cell.len()) + 2));
}

fn push_remarks(line: &mut String, event: &Listed<'_>) {
    for alias in event.aliases() {
        line.extend(["[or ", alias, "] "]);
    }
    if !event.unit().is_empty() {
        line.extend(["[", event.unit(), "] "]);
    }
    if event.is_deprecated() {
        line.push_str("[deprecated] ");
    }
    line.push_str(event.description());
}

fn write_metrics(out: &mut dyn Write, metrics: &[Metric]) -> io::Result<()> {
    let row = |metric: &Metric| {
        let unit = if metric.unit().is_empty() { String::new() } else { format!("[{}]", metric.unit()) };
        let about = match metric.description() {
            "" => metric.groups().collect::<Vec<_>>().join(" "),
            description => description.to_owned(),
        };
        [format!("  {}", metric.name()), metric.core_type().unwrap_or_default().into(), unit, about]
            .map(Cow::from)
    };
    writeln!(out, "metrics")?;
    table::write(out, metrics.iter().map(row))?;
    writeln!(out)
}

#[derive(Serialize)]
struct ListedShape<'a> {
    aliases: &'a [&'static str],
    counters: &'a str,
    deprecated: bool,
    description: &'a str,
    encoding: &'a str,
    expression: String,
    name: &'a str,
    period: Option<u64>,
    pmu: &'a str,
    scale: f64,
    source: &'a str,
    topic: &'a str,
    unit: &'a str,
    units: usize,
}

impl<'a> ListedShape<'a> {
    fn of(event: &'a Listed<'_>) -> Self {
        ListedShape {
            aliases: event.aliases(),
            counters: event.counters(),
            deprecated: event.is_deprecated(),
            description: event.description(),
            encoding: event.encoding(),
            expression: event.expression(),
            name: event.name(),
            period: event.period(),
            pmu: event.pmu(),
            scale: event.scale(),
            source: event.source().as_str(),
            topic: event.topic(),
            unit: event.unit(),
            units: event.unit_count(),
        }
    }
}

#[derive(Serialize)]
struct PmuShape<'a> {
    cpus: &'a CpuSet,
    fields: BTreeMap<&'a str, &'a str>,
    name: &'a str,
    units: &'a [&'a str],
}

impl<'a> PmuShape<'a> {
    fn of(pmu: &'a ListedPmu<'_>) -> Self {
        PmuShape { cpus: pmu.cpus(), fields: pmu.fields().collect(), name: pmu.name(), units: pmu.units() }
    }
}

#[derive(Serialize)]
struct MetricGroupShape<'a> {
    metrics: &'a [String],
    name: &'a str,
}
