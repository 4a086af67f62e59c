//! Rows as plain JSON records, one on each line. `docs/dashboards.md` has the keys.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::Value;

use super::page::{RowPage, cgroup_text};
use crate::backend::count::reading::{Reading, State};
use crate::measure::rows::place::Place;
use crate::measure::rows::row::Row;
use crate::report::json;

/// The keys up to `system_wide` are those of Python's `to_records`.
#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    value: Option<f64>,
    unit: &'a str,
    state: State,
    kind: &'static str,
    count: Option<u64>,
    time_enabled: Option<u64>,
    time_running: Option<u64>,
    core_type: Option<&'a str>,
    problem: Option<&'a str>,
    system_wide: bool,
    #[serde(flatten)]
    place: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standard_error: Option<f64>,
    timestamp: f64,
    elapsed: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval: Option<f64>,
}

/// When a page's rows were read, and how long they were counted for.
pub(super) struct Period {
    pub end: SystemTime,
    pub length: Duration,
}

pub(super) fn lines(page: &RowPage<'_>, period: &Period, shows_counts: bool) -> String {
    let shown = if shows_counts { &page.rows[..] } else { &[] };
    let counts = shown.iter().map(|row| (row.place, Row::of_count(page.all, row)));
    let values = page.metrics.iter().map(|row| (row.place, Row::of_value(page.all, row)));
    let mut out = String::new();
    for (place, row) in counts.chain(values) {
        let place_value = match place {
            Place::Cpu(cpu) => Value::from(cpu),
            _ => Value::from(row.place()),
        };
        let record = Record {
            name: row.name(),
            value: row.value(),
            unit: row.unit(),
            state: row.state(),
            kind: if row.readings().is_empty() { "metric" } else { "event" },
            count: row.mean_of(Reading::count),
            time_enabled: row.mean_of(|reading| Some(reading.time_enabled())),
            time_running: row.mean_of(|reading| Some(reading.time_running())),
            core_type: row.core_type(),
            problem: row.problem(),
            system_wide: row.is_system_wide(),
            place: place.key().map(|key| (key, place_value)).into_iter().collect(),
            cgroup: row.cgroup().map(|cgroup| cgroup_text(Some(cgroup))),
            standard_error: if page.options.shows_spread { row.standard_error() } else { None },
            timestamp: period.end.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            elapsed: period.length.as_secs_f64(),
            interval: page.stamp.map(|stamp| stamp.0.as_secs_f64()),
        };
        // A record has nothing that JSON cannot hold.
        out += &json::text(&record).unwrap_or_default();
        out.push('\n');
    }
    out
}
