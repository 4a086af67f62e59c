//! Rows as perf's CSV and JSON, for scripts.

use std::fmt::Write;

use super::options::StatOptions;
use super::page::{Page, Stamp};
use super::place::Place;
use super::row::Row;
use crate::base::text::printable;
use crate::report::json;

/// perf gives a figure a time running of 1.
fn time_running(row: &Row, options: &StatOptions) -> u64 {
    if options.imitates_perf && !row.identity.class.is_opened() { 1 } else { row.time_running() }
}

/// perf drops the fraction, and gives 100 for an event that was never enabled.
fn percent_running(row: &Row, options: &StatOptions) -> f64 {
    match options.imitates_perf {
        true if row.mean().is_none() && row.readings[0].time_enabled() == 0 => 100.0,
        true => row.percent_running().trunc(),
        false => row.percent_running(),
    }
}

pub(super) fn csv(page: &Page<'_>, separator: &str) -> String {
    // A row that is for no one place keeps the columns of the others.
    let some_place = page.rows.iter().map(|row| row.place).find(|&place| place != Place::Everywhere);
    let records = page.rows.iter().map(|row| cells(page, row, some_place));
    match separator.as_bytes() {
        _ if page.options.imitates_perf => records.map(|cells| cells.join(separator) + "\n").collect(),
        &[byte] => {
            let mut writer = csv::WriterBuilder::new().delimiter(byte).flexible(true).from_writer(Vec::new());
            // Writing to memory cannot fail.
            records.for_each(|cells| drop(writer.write_record(cells)));
            String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
        }
        // CSV writers know only separators of one byte.
        _ => {
            let quoted = |cell: String| match cell.contains('"')
                || !separator.is_empty() && cell.contains(separator)
            {
                true => format!("\"{}\"", cell.replace('"', "\"\"")),
                false => cell,
            };
            records
                .map(|cells| cells.into_iter().map(quoted).collect::<Vec<_>>().join(separator) + "\n")
                .collect()
        }
    }
}

fn cells(page: &Page<'_>, row: &Row, some_place: Option<Place>) -> Vec<String> {
    let options = page.options;
    // A user's text is to be a cell that no spreadsheet takes for a formula.
    let text = |text: &str| {
        let is_risky = !options.imitates_perf && text.starts_with(['=', '+', '-', '@']);
        format!("{}{}", if is_risky { "'" } else { "" }, printable(text))
    };
    let mut cells = Vec::with_capacity(12);
    match page.stamp {
        Some(stamp) => cells.push(stamp.to_string()),
        None if options.labels_summary => cells.push("summary".into()),
        None => {}
    }
    match (row.place, some_place) {
        (_, None) => {}
        (Place::Everywhere, Some(other)) => {
            cells.extend(vec![String::new(); 1 + usize::from(other.shows_counters())])
        }
        (place, _) => {
            cells.push(text(&page.places.label(place)));
            cells.extend(place.shows_counters().then(|| row.counters().to_string()));
        }
    }
    cells.extend([row.short_value_text(), text(&row.unit), text(&row.name)]);
    cells.extend(page.has_cgroups.then(|| text(row.cgroup.as_deref().unwrap_or(""))));
    cells.extend(options.shows_spread.then(|| format!("{:.2}%", row.spread())));
    cells.extend([time_running(row, options).to_string(), format!("{:.2}", percent_running(row, options))]);
    let rate = row.rate.and_then(|rate| Some(format!("{:.*}", rate.decimals, rate.value?)));
    cells.extend([rate.unwrap_or_default(), row.rate.map_or("", |rate| rate.label).to_owned()]);
    cells
}

/// An object on one line, spaced as perf's are, since some readers search for `"interval" : `.
struct Line<'a> {
    out: &'a mut String,
    separator: &'static str,
}

impl<'a> Line<'a> {
    fn start(out: &'a mut String, stamp: Option<Stamp>) -> Self {
        out.push('{');
        let mut line = Line { out, separator: "" };
        if let Some(stamp) = stamp {
            line.number("interval", stamp);
        }
        line
    }

    fn number(&mut self, key: &str, value: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{}\"{key}\" : {value}", std::mem::replace(&mut self.separator, ", "));
    }

    fn text(&mut self, key: &str, value: &str) {
        self.number(key, json::text(value).unwrap_or_default());
    }
}

pub(super) fn json(page: &Page<'_>) -> String {
    let (options, mut out) = (page.options, String::new());
    for row in page.rows {
        let mut line = Line::start(&mut out, page.stamp);
        match (row.place, row.place.key()) {
            (Place::Cpu(cpu), _) => line.text("cpu", &cpu.to_string()),
            (place, Some(key)) => line.text(key, &page.places.label(place)),
            (_, None) => {}
        }
        if row.place.shows_counters() {
            line.number("counters", row.counters());
        }
        line.text("counter-value", &row.value_text(6));
        line.text("unit", &row.unit);
        line.text("event", &row.name);
        if page.has_cgroups {
            line.text("cgroup", row.cgroup.as_deref().unwrap_or(""));
        }
        if options.shows_spread {
            line.number("variance", format_args!("{:.2}", row.spread()));
        }
        line.number("event-runtime", time_running(row, options));
        line.number("pcnt-running", format_args!("{:.2}", percent_running(row, options)));
        if let Some(rate) = row.rate {
            line.text("metric-value", &rate.value.map_or("nan".into(), |value| format!("{value:.6}")));
            line.text("metric-unit", rate.label);
            if let Some(is_bad) = rate.is_bad {
                line.text("metric-threshold", if is_bad { "bad" } else { "good" });
            }
        }
        if !options.imitates_perf {
            line.text("state", row.state().as_str());
        }
        out.push_str("}\n");
    }
    out
}
