//! Machines, diagnostics, attrs, events and metrics.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::base::attr::Attr;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Kind, Severity, Span};
use crate::compile::events::Event;
use crate::machine::Machine;
use crate::metric::list::MetricList;
use crate::metric::resolved::Metric;

serialize_as!(CpuSet, CpuSet::to_string);
serialize_as!(Diagnostic, DiagnosticShape::of);
serialize_as!(Attr, attr_shape);
serialize_as!(Event<'_>, EventShape::of);
serialize_as!(Metric, MetricShape::of);

/// JSON's numbers do not hold 64 bits.
pub(crate) fn hex(value: u64) -> String {
    format!("{value:#x}")
}

#[derive(Serialize)]
pub(crate) struct MachineShape<'a> {
    arch: &'a str,
    cpuid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    derived_from: Option<&'a str>,
    live: bool,
    model: bool,
}

impl<'a> MachineShape<'a> {
    pub(crate) fn of(machine: &'a Machine) -> Self {
        MachineShape {
            arch: machine.arch(),
            cpuid: machine.cpuid(),
            derived_from: machine.derived_from(),
            live: machine.is_live(),
            model: machine.is_model(),
        }
    }
}

#[derive(Serialize)]
struct DiagnosticShape<'a> {
    help: Vec<&'a str>,
    kind: &'a str,
    message: &'a str,
    severity: &'a str,
    spans: Vec<[usize; 2]>,
    suggestions: Vec<&'a str>,
}

impl<'a> DiagnosticShape<'a> {
    fn of(diagnostic: &'a Diagnostic) -> Self {
        DiagnosticShape {
            help: diagnostic.help().collect(),
            kind: diagnostic.kind().as_str(),
            message: diagnostic.message(),
            severity: diagnostic.severity().as_str(),
            spans: diagnostic.spans().map(|span| [span.start, span.end]).collect(),
            suggestions: diagnostic.suggestions().collect(),
        }
    }
}

/// The keys of a [`DiagnosticShape`], as they are read back.
#[derive(Deserialize)]
struct StoredDiagnostic {
    help: Vec<String>,
    kind: Kind,
    message: String,
    severity: Severity,
    spans: Vec<[u32; 2]>,
    suggestions: Vec<String>,
}

/// The expression is not stored, so the result prints no excerpt of it.
impl<'de> Deserialize<'de> for Diagnostic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredDiagnostic::deserialize(deserializer)?;
        let plain = Diagnostic::error(stored.kind, stored.message).with_severity(stored.severity);
        let placed = stored.spans.into_iter().fold(plain, |sum, [start, end]| sum.at(Span { start, end }));
        Ok(stored.help.iter().fold(placed, Diagnostic::with_help).with_suggestions(stored.suggestions))
    }
}

/// A field of an attr, by its width.
#[derive(Serialize)]
#[serde(untagged)]
enum FieldShape {
    Flag(bool),
    Number(u64),
    Wide(String),
}

fn attr_shape(attr: &Attr) -> BTreeMap<&'static str, FieldShape> {
    let shape = |(name, value)| match Attr::width(name) {
        1 => (name, FieldShape::Flag(true)),
        64 => (name, FieldShape::Wide(hex(value))),
        _ => (name, FieldShape::Number(value)),
    };
    attr.fields().filter(|(name, _)| *name != "size").map(shape).collect()
}

#[derive(Serialize)]
struct EventShape<'a> {
    added: bool,
    attr: Option<&'a Attr>,
    cpus: &'a CpuSet,
    group_name: Option<&'a str>,
    input: usize,
    leader: usize,
    modifiers: String,
    name: String,
    per_package: bool,
    pmu: &'a str,
    scale: f64,
    snapshot: bool,
    terms: Vec<TermShape<'a>>,
    unit: &'a str,
    written: WrittenShape,
}

#[derive(Serialize)]
struct TermShape<'a> {
    name: &'a str,
    value: Option<&'a str>,
}

#[derive(Serialize)]
struct WrittenShape {
    index: usize,
    name: String,
    span: [usize; 2],
}

impl<'a> EventShape<'a> {
    fn of(&event: &Event<'a>) -> Self {
        EventShape {
            added: event.is_added(),
            attr: event.attr(),
            cpus: event.cpus(),
            group_name: event.group_name(),
            input: event.input(),
            leader: event.leader(),
            modifiers: event.modifiers(),
            name: event.name(),
            per_package: event.is_per_package(),
            pmu: event.pmu(),
            scale: event.scale(),
            snapshot: event.is_snapshot(),
            terms: event.terms().map(|(name, value)| TermShape { name, value }).collect(),
            unit: event.unit(),
            written: WrittenShape {
                index: event.written_index(),
                name: event.written_name(),
                span: [event.span().start, event.span().end],
            },
        }
    }
}

#[derive(Serialize)]
pub(crate) struct MetricShape<'a> {
    core_type: Option<&'a str>,
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<usize>>,
    formula: Option<String>,
    groups: Vec<&'a str>,
    name: &'a str,
    problem: Option<&'a Diagnostic>,
    scale: f64,
    threshold: Option<&'a str>,
    unit: &'a str,
}

impl<'a> MetricShape<'a> {
    #[cfg(feature = "cli")]
    pub(crate) fn described(metric: &'a Metric, description: &'a str) -> Self {
        MetricShape { description, ..Self::of(metric) }
    }

    fn of(metric: &'a Metric) -> Self {
        MetricShape {
            core_type: metric.core_type(),
            description: metric.description(),
            events: None,
            formula: metric.formula(),
            groups: metric.groups().collect(),
            name: metric.name(),
            problem: metric.problem(),
            scale: metric.scale(),
            threshold: metric.threshold(),
            unit: metric.unit(),
        }
    }

    /// Each metric of `list`, with its events.
    pub(crate) fn all(list: &'a MetricList) -> impl Iterator<Item = Self> {
        let metrics = list.metrics().iter().enumerate();
        metrics.map(|(index, metric)| MetricShape { events: Some(list.events_of(index)), ..Self::of(metric) })
    }
}
