//! Rows in Prometheus's text format, for node_exporter's textfile collector. `docs/dashboards.md` has the names.

use std::collections::HashMap;
use std::fmt::Write;

use super::page::cgroup_text;
use crate::base::text::printable;
use crate::measure::rows::Rows;
use crate::measure::rows::place::Place;
use crate::measure::rows::row::Row;
use crate::measure::rows::running_totals::RunningTotals;

/// The samples of one metric name.
struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    samples: String,
}

impl Family {
    fn new(name: &'static str, kind: &'static str, help: &'static str) -> Family {
        Family { name, kind, help, samples: String::new() }
    }

    /// A row without a value has no sample, so that nothing takes it for 0.
    fn add(&mut self, labels: &str, value: Option<f64>) {
        if let Some(value) = value {
            // Writing to a string cannot fail.
            let _ = writeln!(self.samples, "{}{{{labels}}} {value}", self.name);
        }
    }

    fn add_state(&mut self, labels: &str, state: &str) {
        self.add(&format!("{labels},state=\"{state}\""), Some(1.0));
    }

    fn text(&self) -> String {
        let Family { name, kind, help, samples } = self;
        if samples.is_empty() {
            String::new()
        } else {
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{samples}")
        }
    }
}

/// Gives each row its labels. Rows that would have the same ones, as those of `-e x,x`, are numbered.
#[derive(Default)]
struct Labeller {
    seen: HashMap<String, usize>,
}

impl Labeller {
    /// `kind` is the label that has the row's name.
    fn labels(&mut self, kind: &'static str, row: Row<'_>, place: Place) -> String {
        let place_text = if let Place::Cpu(cpu) = place { Some(cpu.to_string()) } else { row.place() };
        let (cgroup, scope) = (cgroup_text(row.cgroup()), if row.is_system_wide() { "system" } else { "" });
        let pairs = [
            (kind, row.name()),
            ("unit", row.unit()),
            ("core_type", row.core_type().unwrap_or_default()),
            (place.key().unwrap_or_default(), place_text.as_deref().unwrap_or_default()),
            ("cgroup", &cgroup),
            ("scope", scope),
        ];
        let label = |(name, value): (&str, &str)| {
            format!("{name}=\"{}\"", printable(value).replace('\\', r"\\").replace('"', r#"\""#))
        };
        let given = pairs.into_iter().filter(|&(name, value)| name == kind || !value.is_empty());
        let labels = Vec::from_iter(given.map(label)).join(",");
        match self.seen.entry(labels.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => labels,
            occurrence => format!("{labels},occurrence=\"{occurrence}\""),
        }
    }
}

/// The whole file. Events have their `totals`; metrics and states are those of `rows`.
pub(super) fn file(rows: &Rows, totals: &RunningTotals, shows_counts: bool) -> String {
    let mut counters =
        Family::new("evc_event_total", "counter", "An event's count since counting began, in its unit.");
    let mut levels =
        Family::new("evc_event_level", "gauge", "The level that a snapshot event has read last.");
    let mut event_states =
        Family::new("evc_event_state", "gauge", "How far an event's last interval can be trusted.");
    let mut values =
        Family::new("evc_metric_value", "gauge", "A metric's value in the last interval, in its unit.");
    let mut metric_states =
        Family::new("evc_metric_state", "gauge", "How far a metric's value can be trusted.");
    let mut labeller = Labeller::default();
    for own in if shows_counts { &rows.counts[..] } else { &[] } {
        let row = Row::of_count(rows, own);
        let labels = labeller.labels("event", row, own.place);
        match own.counted.is_level {
            true => levels.add(&labels, row.value()),
            false => counters.add(&labels, totals.get(row.key())),
        }
        event_states.add_state(&labels, row.state().as_str());
    }
    for own in &rows.values {
        let row = Row::of_value(rows, own);
        let labels = labeller.labels("metric", row, own.place);
        values.add(&labels, row.value());
        let state = match (own.implausibility(), row.value()) {
            (Some(_), _) => "implausible",
            (None, None) => "no-value",
            (None, Some(_)) => row.state().as_str(),
        };
        metric_states.add_state(&labels, state);
    }
    [counters, levels, event_states, values, metric_states].iter().map(Family::text).collect()
}
