//! A profile as JSON. A key is promised for ever.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::profile::read::profile::{Doubt, Profile, ProfileRow, Table};
use crate::report::json::JsonWriter;

#[derive(Serialize)]
struct EventJson<'a> {
    core_type: Option<&'a str>,
    name: &'a str,
    samples: u64,
    share: f64,
    units: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
struct FunctionJson<'a> {
    command: Option<&'a str>,
    core_type: Option<&'a str>,
    count: u64,
    doubts: BTreeMap<&'a str, &'static str>,
    event: &'a str,
    library: Option<&'a str>,
    line: Option<&'a str>,
    metrics: BTreeMap<&'a str, Option<f64>>,
    name: Option<&'a str>,
    samples: u64,
    share: f64,
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut json = JsonWriter::start(out)?;
    json.list("events", profile.tables.iter().map(event))?;
    let mut functions = Vec::new();
    for tables in profile.tables.chunk_by(|a, b| a.event == b.event) {
        let first = functions.len();
        functions.extend(tables.iter().flat_map(|table| table.rows.iter().map(move |row| (table, row))));
        functions[first..].sort_by_key(|(_, row)| std::cmp::Reverse(row.weight));
    }
    json.list("functions", functions.into_iter().map(|(table, row)| function(table, row)))?;
    json.value("lost", &profile.lost)?;
    json.list("notes", profile.notes())?;
    json.finish()
}

fn event(table: &Table) -> EventJson<'_> {
    EventJson {
        core_type: table.core_type.as_deref(),
        name: &table.event,
        samples: table.samples,
        share: table.share,
        units: table.metrics.iter().map(|metric| (metric.name.as_str(), metric.unit.as_str())).collect(),
    }
}

fn function<'a>(table: &'a Table, row: &'a ProfileRow) -> FunctionJson<'a> {
    let metrics = || table.metrics.iter().map(|metric| metric.name.as_str()).zip(&row.metrics);
    let word = |doubt| match doubt {
        Doubt::FewSamples => "few_samples",
        Doubt::Mixed => "mixed",
        Doubt::Implausible => "implausible",
        Doubt::Scaled => "estimated",
    };
    FunctionJson {
        command: row.command.as_deref(),
        core_type: table.core_type.as_deref(),
        count: row.weight,
        doubts: metrics().filter_map(|(name, metric)| Some((name, word(metric.doubt?)))).collect(),
        event: &table.event,
        library: row.library.as_deref(),
        line: row.line.as_deref(),
        metrics: metrics().map(|(name, metric)| (name, metric.value)).collect(),
        name: row.function.as_deref().or(row.library.as_deref()).or(row.command.as_deref()),
        samples: row.samples,
        share: row.share,
    }
}
