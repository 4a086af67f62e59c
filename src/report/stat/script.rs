//! Rows as perf's CSV and JSON, for scripts.

use std::fmt::Write;

use super::entries::{Entry, entries};
use super::options::StatOptions;
use super::page::{RowPage, cgroup_text};
use crate::base::text::printable;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;
use crate::report::json;

/// perf gives a tool event a time running of 1.
fn time_running(row: &CountRow, options: &StatOptions) -> u64 {
    if options.persona.has_perf_layout && !row.counted.class.is_opened() { 1 } else { row.time_running() }
}

/// perf drops the fraction, and gives 100 for an event that was never enabled.
fn percent_running(row: &CountRow, options: &StatOptions) -> f64 {
    match options.persona.has_perf_layout {
        true if row.mean().is_none() && row.readings[0].time_enabled() == 0 => 100.0,
        true => row.percent_running().trunc(),
        false => row.percent_running(),
    }
}

pub(super) fn csv(page: &RowPage<'_>, separator: &str) -> String {
    let some_place = page.some_place();
    join(entries(page).iter().map(|entry| cells(page, entry, some_place)), separator, page.options)
}

pub(super) fn join(
    records: impl Iterator<Item = Vec<String>>,
    separator: &str,
    options: &StatOptions,
) -> String {
    match separator.as_bytes() {
        _ if !options.persona.quotes_csv => records.map(|cells| cells.join(separator) + "\n").collect(),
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

/// A user's text as a cell that no spreadsheet takes for a formula.
pub(super) fn text_cell(text: &str, options: &StatOptions) -> String {
    let is_risky = options.persona.quotes_csv && text.starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_risky { "'" } else { "" }, printable(text))
}

/// The time and the place. A line that is for no one place keeps the columns of `some_place`.
pub(super) fn first_cells(
    page: &RowPage<'_>,
    place: Place,
    counters: usize,
    some_place: Option<Place>,
) -> Vec<String> {
    let mut cells = Vec::with_capacity(12);
    match page.stamp {
        Some(stamp) => cells.push(stamp.to_string()),
        None if page.options.labels_summary => cells.push("summary".into()),
        None => {}
    }
    match (place, some_place) {
        (_, None) => {}
        (Place::Everywhere, Some(other)) => {
            cells.extend(vec![String::new(); 1 + usize::from(other.shows_counters())])
        }
        (place, _) => {
            cells.push(text_cell(&page.all.label(place), page.options));
            cells.extend(place.shows_counters().then(|| counters.to_string()));
        }
    }
    cells
}

fn cells(page: &RowPage<'_>, entry: &Entry<'_>, some_place: Option<Place>) -> Vec<String> {
    let (options, row) = (page.options, entry.row);
    let text = |text: &str| text_cell(text, options);
    let mut cells = first_cells(page, entry.place, entry.counters, some_place);
    cells.extend(
        row.map(|row| [row.short_value_text(), text(&row.unit), text(&row.name)]).unwrap_or_default(),
    );
    cells.extend(page.all.has_cgroups.then(|| text(&cgroup_text(entry.cgroup))));
    cells.extend(
        options.shows_spread.then(|| row.map(|row| format!("{:.2}%", row.spread())).unwrap_or_default()),
    );
    let times =
        |row| [time_running(row, options).to_string(), format!("{:.2}", percent_running(row, options))];
    cells.extend(row.map(times).unwrap_or_default());
    cells.extend(match (entry.metric, row.and_then(CountRow::shown_rate)) {
        (Some(metric), _) => {
            [metric.number(3, options.persona.has_perf_layout).unwrap_or_default(), text(&metric.label())]
        }
        (None, Some(rate)) => [rate.text().unwrap_or_default(), rate.label.to_owned()],
        (None, None) => Default::default(),
    });
    cells
}

/// An object on one line, spaced as perf's are, since some readers search for `"interval" : `.
pub(super) struct JsonLine<'a> {
    out: &'a mut String,
    separator: &'static str,
}

impl<'a> JsonLine<'a> {
    /// With the time and the place.
    pub(super) fn start(out: &'a mut String, page: &RowPage<'_>, place: Place, counters: usize) -> Self {
        out.push('{');
        let mut line = JsonLine { out, separator: "" };
        if let Some(stamp) = page.stamp {
            line.number("interval", stamp);
        }
        match (place, place.key()) {
            (Place::Cpu(cpu), _) => line.text("cpu", &cpu.to_string()),
            (place, Some(key)) => line.text(key, &page.all.label(place)),
            (_, None) => {}
        }
        if place.shows_counters() {
            line.number("counters", counters);
        }
        line
    }

    pub(super) fn number(&mut self, key: &str, value: impl std::fmt::Display) {
        let key = json::text(key).unwrap_or_default();
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{}{key} : {value}", std::mem::replace(&mut self.separator, ", "));
    }

    pub(super) fn text(&mut self, key: &str, value: &str) {
        self.number(key, json::text(value).unwrap_or_default());
    }
}

pub(super) fn json(page: &RowPage<'_>) -> String {
    let (options, mut out) = (page.options, String::new());
    for entry in entries(page) {
        let mut line = JsonLine::start(&mut out, page, entry.place, entry.counters);
        if let Some(row) = entry.row {
            line.text("counter-value", &row.value_text(6));
            line.text("unit", &row.unit);
            line.text("event", &row.name);
        }
        if page.all.has_cgroups {
            line.text("cgroup", &cgroup_text(entry.cgroup));
        }
        if let Some(row) = entry.row {
            add_times_and_rate(&mut line, row, options);
        }
        if let Some(metric) = entry.metric {
            add_metric(&mut line, metric, options);
        }
        if options.persona.extends_json {
            if entry.is_system_wide() {
                line.number("system-wide", true);
            }
            if let Some(state) = entry.row.map(CountRow::state).or(entry.metric.map(ValueRow::state)) {
                line.text("state", state.as_str());
            }
        }
        out.push_str("}\n");
    }
    out
}

fn add_times_and_rate(line: &mut JsonLine<'_>, row: &CountRow, options: &StatOptions) {
    if options.shows_spread {
        line.number("variance", format_args!("{:.2}", row.spread()));
    }
    line.number("event-runtime", time_running(row, options));
    line.number("pcnt-running", format_args!("{:.2}", percent_running(row, options)));
    if let Some(rate) = row.shown_rate() {
        add_value(
            line,
            &rate.value.map_or("nan".into(), |value| format!("{value:.6}")),
            rate.label,
            rate.is_bad,
        );
    }
}

fn add_value(line: &mut JsonLine<'_>, value: &str, label: &str, is_bad: Option<bool>) {
    line.text("metric-value", value);
    line.text("metric-unit", label);
    if let Some(is_bad) = is_bad {
        line.text("metric-threshold", if is_bad { "bad" } else { "good" });
    }
}

fn add_metric(line: &mut JsonLine<'_>, metric: &ValueRow, options: &StatOptions) {
    let value = match options.persona.has_perf_layout {
        true => metric.value().map_or("nan".into(), |value| format!("{value:.6}")),
        false => metric.number(6, false).unwrap_or_else(|| "none".into()),
    };
    add_value(line, &value, &metric.label(), metric.exceeds_threshold());
    if !options.persona.extends_json {
        return;
    }
    if let (true, Some(mean)) = (options.shows_spread, metric.mean()) {
        line.number("metric-variance", format_args!("{:.2}", mean.spread()));
    }
    let details = [
        ("metric-state", Some(metric.state().as_str())),
        ("metric-core-type", metric.metric().core_type()),
        ("metric-cause", metric.cause()),
        ("metric-implausible", metric.implausibility()),
    ];
    for (key, value) in details {
        if let Some(value) = value {
            line.text(key, value);
        }
    }
}
