//! Rows as plain JSON records, one on each line. `docs/dashboards.md` has the keys.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::page::RowPage;
use crate::measure::rows::row::Row;
use crate::report::json;

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    row: Row<'a>,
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
    let counts = shown.iter().map(|row| Row::of_count(page.all, row));
    let values = page.metrics.iter().map(|row| Row::of_value(page.all, row));
    let mut out = String::new();
    for row in counts.chain(values) {
        let record = Record {
            row,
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
