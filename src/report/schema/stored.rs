//! Rows and runs as plain data, which can be written and read back without the events that they came from.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::count::reading::{Reading, State};
use crate::base::diagnostic::Diagnostic;
use crate::measure::rows::place::Place;
use crate::measure::rows::row::Row;
use crate::measure::run::{Run, Summary};
use crate::report::stat::page::cgroup_text;

serialize_as!(Row<'_>, |&row| StoredRow::from(row));
serialize_as!(Run, StoredRun::from);
serialize_as!(Summary, StoredRun::from);

/// One count or metric that owns its data. It deserializes from a serialized [`Row`], [`Total`](crate::Total) or
/// [`MetricValue`](crate::MetricValue), and from a line of `evc stat --format jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredRow {
    // The keys up to `system_wide` are those of Python's `to_records`, in its order.
    name: String,
    value: Option<f64>,
    unit: String,
    state: State,
    kind: Option<RowKind>,
    count: Option<u64>,
    time_enabled: Option<u64>,
    time_running: Option<u64>,
    core_type: Option<String>,
    problem: Option<String>,
    #[serde(default)]
    system_wide: bool,
    #[serde(flatten)]
    place: Option<StoredPlace>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standard_error: Option<f64>,
    /// A `MetricValue` has this key and the next in place of `problem`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    implausibility: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RowKind {
    Event,
    Metric,
}

/// A row's place, under the key of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredPlace {
    Cpu(u32),
    Thread(String),
    Core(String),
    Cache(String),
    Cluster(String),
    Die(String),
    Socket(String),
    Node(String),
}

impl StoredPlace {
    fn of(row: Row<'_>) -> Option<StoredPlace> {
        let label = row.place()?;
        Some(match row.own_place() {
            Place::Everywhere => return None,
            Place::Cpu(cpu) => StoredPlace::Cpu(cpu),
            Place::Thread(_) => StoredPlace::Thread(label),
            Place::Core(_) | Place::WholeCore(_) => StoredPlace::Core(label),
            Place::Cache { .. } => StoredPlace::Cache(label),
            Place::Cluster { .. } => StoredPlace::Cluster(label),
            Place::Die { .. } => StoredPlace::Die(label),
            Place::Socket(_) => StoredPlace::Socket(label),
            Place::Node(_) => StoredPlace::Node(label),
        })
    }
}

impl From<Row<'_>> for StoredRow {
    fn from(row: Row<'_>) -> Self {
        let runs = row.readings().len().max(row.metric_values().len());
        StoredRow {
            name: row.name().to_owned(),
            value: row.value(),
            unit: row.unit().to_owned(),
            state: row.state(),
            kind: Some(if row.readings().is_empty() { RowKind::Metric } else { RowKind::Event }),
            count: row.mean_of(Reading::count),
            time_enabled: row.mean_of(|reading| Some(reading.time_enabled())),
            time_running: row.mean_of(|reading| Some(reading.time_running())),
            core_type: row.core_type().map(str::to_owned),
            problem: row.problem().map(str::to_owned),
            system_wide: row.is_system_wide(),
            place: StoredPlace::of(row),
            cgroup: row.cgroup().map(|cgroup| cgroup_text(Some(cgroup)).into_owned()),
            standard_error: if runs > 1 { row.standard_error() } else { None },
            cause: None,
            implausibility: None,
        }
    }
}

impl StoredRow {
    /// As [`Row::name`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As [`Row::value`].
    pub fn value(&self) -> Option<f64> {
        self.value
    }

    /// As [`Row::unit`].
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// As [`Row::state`].
    pub fn state(&self) -> State {
        self.state
    }

    /// An event's [count](Reading::count), or its mean over runs. `None` for a metric.
    pub fn count(&self) -> Option<u64> {
        self.count
    }

    /// The standard error of the mean, if the row is of several runs.
    pub fn standard_error(&self) -> Option<f64> {
        self.standard_error
    }

    /// As [`Row::problem`].
    pub fn problem(&self) -> Option<&str> {
        [&self.problem, &self.cause, &self.implausibility].into_iter().find_map(Option::as_deref)
    }

    /// As [`Row::core_type`].
    pub fn core_type(&self) -> Option<&str> {
        self.core_type.as_deref()
    }

    /// As [`Row::place`].
    pub fn place(&self) -> Option<String> {
        use StoredPlace::*;
        Some(match self.place.clone()? {
            Cpu(cpu) => Place::Cpu(cpu).to_string(),
            Thread(label) | Core(label) | Cache(label) | Cluster(label) => label,
            Die(label) | Socket(label) | Node(label) => label,
        })
    }

    /// As [`Row::cgroup`], as text.
    pub fn cgroup(&self) -> Option<&str> {
        self.cgroup.as_deref()
    }

    /// As [`Row::is_system_wide`].
    pub fn is_system_wide(&self) -> bool {
        self.system_wide
    }
}

/// The rows and notes of a measurement, owning their data. It deserializes from a serialized [`Run`], [`Summary`] or
/// [`Counts`](crate::Counts), of this release or an earlier one.
///
/// ```
/// let json = r#"{"elapsed": 0.5, "notes": [], "rows": [{"name": "faults", "value": 7, "unit": "", "state": "exact"}]}"#;
/// let run: evc::StoredRun = serde_json::from_str(json)?;
/// assert_eq!(run.rows()[0].value(), Some(7.0));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredRun {
    /// In seconds.
    elapsed: f64,
    notes: Vec<Diagnostic>,
    #[serde(alias = "totals")]
    rows: Vec<StoredRow>,
}

impl From<&Run> for StoredRun {
    fn from(run: &Run) -> Self {
        StoredRun::new(run.rows(), run.notes(), run.elapsed())
    }
}

impl From<&Summary> for StoredRun {
    fn from(summary: &Summary) -> Self {
        StoredRun::new(summary.rows(), summary.notes(), summary.elapsed())
    }
}

impl StoredRun {
    fn new<'a>(rows: impl Iterator<Item = Row<'a>>, notes: &[Diagnostic], elapsed: Duration) -> Self {
        StoredRun {
            elapsed: elapsed.as_secs_f64(),
            notes: notes.to_vec(),
            rows: rows.map(Into::into).collect(),
        }
    }

    /// As [`Run::rows`].
    pub fn rows(&self) -> &[StoredRow] {
        &self.rows
    }

    /// As [`Run::notes`].
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// As [`Run::elapsed`].
    pub fn elapsed(&self) -> Duration {
        Duration::try_from_secs_f64(self.elapsed).unwrap_or_default()
    }
}
