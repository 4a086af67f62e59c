//! The page of `evc list`: a machine's events, PMUs and metrics.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::descriptions::{Descriptions, meaning_of};
use super::machines::{self, ListedMachine};
use super::page::ListOptions;
use super::parts::label_model;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::text::printable;
use crate::machine::Machine;
use crate::machine::names::is_glob;
use crate::machine::tables::meanings::Meaning;
use crate::machine::tables::metric_row::MetricRow;
use crate::machine::tracepoints::TracepointField;
use crate::metric::resolved::Metric;
use crate::query::list::listing::{Listed, ListedPmu, Listing, Source};
use crate::query::list::words::Words;
use crate::report::json::JsonWriter;
use crate::report::schema::events::{MachineShape, MetricShape};
use crate::report::table;

/// The patterns that select a kind of event. They are not matched against the names of metrics.
const KINDS: [&str; 10] =
    ["", "hw", "hardware", "sw", "software", "cache", "tool", "sysfs", "vendor", "tracepoint"];

pub(super) struct Catalogue<'a> {
    machine: &'a Machine,
    descriptions: Option<&'a Descriptions>,
    shows_fields: bool,
    /// One listing for each pattern.
    listings: Vec<Listing<'a>>,
    pub metrics: Option<Vec<Metric>>,
    /// Each metric group, with the names of its metrics.
    pub groups: Option<BTreeMap<String, Vec<String>>>,
    pub machines: Option<Vec<ListedMachine>>,
}

impl<'a> Catalogue<'a> {
    pub(super) fn new(machine: &'a Machine, words: &[&str], options: ListOptions<'a>) -> Result<Self> {
        let mut catalogue = Catalogue {
            machine,
            descriptions: options.descriptions,
            shows_fields: false,
            listings: Vec::new(),
            metrics: None,
            groups: None,
            machines: None,
        };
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
        let mut searches = Vec::new();
        for (position, pattern) in
            patterns.iter().enumerate().filter(|(_, pattern)| !KINDS.contains(&pattern.as_str()))
        {
            let words =
                if options.is_for_people { catalogue.search_by_words(position, pattern)? } else { None };
            searches.push((pattern, words));
        }
        catalogue.shows_fields =
            options.descriptions.is_some() || options.is_for_people && !searches.is_empty();
        if wants_all_metrics || !searches.is_empty() {
            let metrics = machine.metrics_where(|row| {
                let has_words = |words: &Words| words.are_in(&row.name, || catalogue.texts_of_metric(row));
                wants_all_metrics
                    || searches.iter().any(|(pattern, words)| {
                        has_pattern(row, pattern) || words.as_ref().is_some_and(has_words)
                    })
            })?;
            if wants_all_metrics || !metrics.is_empty() {
                catalogue.metrics = Some(metrics);
            }
        }
        Ok(catalogue)
    }

    /// Adds the events that have the words of `pattern` to the listing at `position`, and returns those words. Texts
    /// are searched for a phrase, and for a single word that is in no name.
    fn search_by_words(&mut self, position: usize, pattern: &str) -> Result<Option<Words>> {
        let Some(mut words) = Words::of(pattern) else { return Ok(None) };
        let found = &self.listings[position];
        if words.is_single() {
            let is_in_a_name = !found.events().is_empty()
                || !found.pmus().is_empty()
                || !self.machine.metrics_where(|row| has_pattern(row, pattern))?.is_empty();
            if is_in_a_name && !words.has_other_spellings() {
                return Ok(None);
            }
            words.searches_texts = !is_in_a_name;
        }
        let (machine, descriptions) = (self.machine, self.descriptions);
        let whole = machine.list("")?;
        let texts_of = |event: &Listed<'_>| {
            let ours = meaning_of(machine, event).map(|meaning| meaning.text);
            let theirs = descriptions.and_then(|all| all.of_event(machine, event)).map(|found| found.text);
            [ours.unwrap_or_default(), theirs.unwrap_or(event.description())].join(" ")
        };
        self.listings[position].widen(&whole, |event| words.are_in(event.name(), || texts_of(event)));
        Ok(Some(words))
    }

    fn texts_of_metric(&self, row: &MetricRow) -> String {
        let ours = Meaning::of_metric(&row.name).map(|meaning| meaning.text);
        let perfs = self.descriptions.and_then(|all| all.perfs(self.machine)?.of_metric(&row.name, &row.pmu));
        [ours.unwrap_or_default(), &row.description, perfs.unwrap_or_default()].join(" ")
    }

    /// Without `-v`, only what an events directory says.
    fn describe_event<'e>(&'e self, event: &'e Listed<'_>) -> &'e str {
        let Some(all) = self.descriptions else { return event.description() };
        let ours = meaning_of(self.machine, event).map(|meaning| meaning.text);
        ours.or_else(|| Some(all.of_event(self.machine, event)?.text)).unwrap_or_default()
    }

    fn describe_metric<'m>(&'m self, metric: &'m Metric) -> &'m str {
        let Some(all) = self.descriptions else { return metric.description() };
        let ours = metric.meaning().map(|meaning| meaning.text);
        ours.or_else(|| Some(all.of_metric(self.machine, metric)?.text)).unwrap_or_default()
    }

    /// `None` unless `event` is a tracepoint whose fields are wanted and can be read. A snapshot has no fields.
    fn fields_of(&self, event: &Listed<'_>) -> Option<Vec<TracepointField>> {
        let is_wanted = self.shows_fields && event.source() == Source::Tracepoint;
        is_wanted.then(|| self.machine.tracepoint_fields(event.name()).ok())?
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
        json.list(
            "events",
            self.events().into_iter().map(|event| ListedShape {
                description: self.describe_event(event),
                fields: self.descriptions.and_then(|_| self.fields_of(event)),
                ..ListedShape::of(event)
            }),
        )?;
        json.list("pmus", self.pmus().into_iter().map(PmuShape::of))?;
        if let Some(metrics) = &self.metrics {
            json.list(
                "metrics",
                metrics.iter().map(|metric| MetricShape::described(metric, self.describe_metric(metric))),
            )?;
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
            write_section(out, self, section)?;
        }
        if let Some(metrics) = self.metrics.as_ref().filter(|metrics| !metrics.is_empty()) {
            write_metrics(out, self, metrics)?;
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

/// Whether `pattern`, in lower case, is a part of the metric's name, a glob for it, or one of its groups.
fn has_pattern(row: &MetricRow, pattern: &str) -> bool {
    let name = row.name.to_ascii_lowercase();
    if is_glob(pattern) {
        return fast_glob::glob_match(pattern.replace('{', "\\{"), &name);
    }
    name.contains(pattern) || row.groups().any(|group| group.eq_ignore_ascii_case(pattern))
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
fn write_section(out: &mut dyn Write, catalogue: &Catalogue<'_>, section: &[&Listed<'_>]) -> io::Result<()> {
    let (source, pmu) = (section[0].source(), printable(section[0].pmu()));
    match source {
        Source::Software | Source::Tool | Source::Tracepoint => writeln!(out, "{} events", source.as_str())?,
        _ => writeln!(out, "{} events of {pmu}{}", source.as_str(), units(section[0].unit_count()))?,
    }
    let name_width = section.iter().map(|event| event.name().len()).max().unwrap_or(0);
    let encoding_width = section.iter().map(|event| event.encoding().len()).max().unwrap_or(0);
    let mut line = String::new();
    for event in section {
        line.clear();
        line.push_str("  ");
        push_cell(&mut line, event.name(), name_width);
        push_cell(&mut line, event.encoding(), encoding_width);
        push_remarks(&mut line, event);
        if let Some(fields) = catalogue.fields_of(event).filter(|fields| !fields.is_empty()) {
            line += &format!(
                "[fields: {}] ",
                Vec::from_iter(fields.into_iter().map(|field| field.name)).join(" ")
            );
        }
        line.push_str(catalogue.describe_event(event));
        writeln!(out, "{}", printable(line.trim_ascii_end()))?;
    }
    writeln!(out)
}

/// Appends `cell`, and the spaces that lead to the next column.
fn push_cell(line: &mut String, cell: &str, width: usize) {
    const SPACES: &str = "                                                                                ";
    line.push_str(cell);
    line.push_str(&SPACES[..width.min(SPACES.len() - 2).saturating_sub(cell.len()) + 2]);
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
}

fn write_metrics(out: &mut dyn Write, catalogue: &Catalogue<'_>, metrics: &[Metric]) -> io::Result<()> {
    let row = |metric: &Metric| {
        let unit = if metric.unit().is_empty() { String::new() } else { format!("[{}]", metric.unit()) };
        let about = match catalogue.describe_metric(metric) {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<TracepointField>>,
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
            fields: None,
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
