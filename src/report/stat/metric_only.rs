//! perf's `--metric-only`: a line for each place, and a column for each metric.

use super::numbers::with_unit;
use super::options::StatFormat;
use super::page::{RowPage, cgroup_text};
use super::script::{self, JsonLine};
use crate::base::text::printable;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;
use crate::metric::input_counts::weaker;
use crate::metric::resolved::Metric;

/// The title of a metric's column. The core type keeps a hybrid machine's apart.
fn title(metric: &ValueRow) -> String {
    with_unit(metric.metric().unit(), &metric.name_with_core_type())
}

/// The title of the column with the standard error of the column `title`.
fn spread_title(title: &str) -> String {
    format!("{title} variance")
}

pub(super) fn lines(page: &RowPage<'_>, columns: &[Metric], has_titles: bool) -> String {
    let lines = page.metrics.chunk_by(|a, b| (a.place, &a.key.cgroup) == (b.place, &b.key.cgroup));
    // Metrics that are in no place and have no value would be an empty line of their own.
    let lines = lines.filter(|line| {
        line[0].place != Place::Everywhere
            || page.some_place().is_none()
            || line.iter().any(|own| own.value().is_some())
    });
    if page.options.format == StatFormat::Json {
        return lines.map(|line| json(page, line)).collect();
    }
    let titles = titles(page, columns);
    let mut records = if has_titles { vec![titles.clone()] } else { Vec::new() };
    records.extend(lines.map(|line| cells(page, line, columns.len())));
    if let StatFormat::Csv(separator) = &page.options.format {
        // As in perf, each line ends in a separator.
        records.iter_mut().for_each(|cells| cells.push(String::new()));
        return script::join(records.into_iter(), separator, page.options);
    }
    let widths: Vec<usize> = titles.iter().map(|title| title.chars().count().max(20)).collect();
    let pad = |cells: &Vec<String>| {
        cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$} ")).collect::<String>()
    };
    records.iter().map(|cells| printable(pad(cells).trim_end()).into_owned() + "\n").collect()
}

/// The spreads of repeated runs follow all the values, whose columns thus stay where they are.
fn titles(page: &RowPage<'_>, columns: &[Metric]) -> Vec<String> {
    let place = page.some_place();
    let before = [
        (page.stamp.is_some() || page.options.labels_summary).then_some("time"),
        place.and_then(Place::key),
        place.is_some_and(Place::shows_counters).then_some("ctrs"),
        page.all.has_cgroups.then_some("cgroup"),
    ];
    let mut metrics = Vec::from_iter(columns.iter().map(|metric| with_unit(metric.unit(), &metric.label())));
    page.metrics.iter().for_each(|metric| metrics[metric.index] = title(metric));
    if page.options.shows_spread {
        metrics.extend(Vec::from_iter(metrics.iter().map(|title| spread_title(title))));
    }
    let metrics = metrics.iter().map(|title| script::text_cell(title, page.options));
    before.into_iter().flatten().map(str::to_owned).chain(metrics).collect()
}

/// How many counters the first event in `place` sums.
fn counters(page: &RowPage<'_>, place: Place) -> usize {
    page.rows.iter().find(|row| row.place == place).map_or(0, |row| row.counters())
}

fn cells(page: &RowPage<'_>, line: &[&ValueRow], columns: usize) -> Vec<String> {
    let (place, options) = (line[0].place, page.options);
    let mut cells = script::first_cells(page, place, counters(page, place), page.some_place());
    if page.all.has_cgroups {
        cells.push(script::text_cell(&cgroup_text(line[0].key.cgroup.as_deref()), options));
    }
    let (mut values, mut spreads) = (vec![String::new(); columns], vec![String::new(); columns]);
    for metric in line {
        values[metric.index] = metric.number(3, options.persona.has_perf_layout).unwrap_or_default();
        spreads[metric.index] =
            metric.mean().map(|mean| format!("{:.2}%", mean.spread())).unwrap_or_default();
    }
    cells.extend(values);
    if options.shows_spread {
        cells.extend(spreads);
    }
    cells
}

fn json(page: &RowPage<'_>, metrics: &[&ValueRow]) -> String {
    let (mut out, place, options) = (String::new(), metrics[0].place, page.options);
    let mut line = JsonLine::start(&mut out, page, place, counters(page, place));
    if page.all.has_cgroups {
        line.text("cgroup", &cgroup_text(metrics[0].key.cgroup.as_deref()));
    }
    for metric in metrics {
        line.text(
            &title(metric),
            metric.number(3, options.persona.has_perf_layout).as_deref().unwrap_or("none"),
        );
        if let (true, Some(mean)) = (options.shows_spread, metric.mean()) {
            line.number(&spread_title(&title(metric)), format_args!("{:.2}", mean.spread()));
        }
    }
    if options.persona.extends_json {
        add_marks(&mut line, metrics);
    }
    out + "}\n"
}

/// Adds the titles of the metrics that are the whole system's or implausible, and the state of the whole line.
fn add_marks(line: &mut JsonLine<'_>, metrics: &[&ValueRow]) {
    let titles = |is_meant: fn(&ValueRow) -> bool| {
        Vec::from_iter(metrics.iter().filter(|metric| is_meant(metric)).map(|metric| title(metric)))
    };
    let implausible = titles(|metric| metric.implausibility().is_some());
    for (key, titles) in
        [("system-wide", &titles(|metric| metric.is_system_wide)), ("implausible", &implausible)]
    {
        if !titles.is_empty() {
            line.number(key, crate::report::json::text(titles).unwrap_or_default());
        }
    }
    let states = metrics.iter().filter(|metric| metric.value().is_some()).map(|metric| metric.state());
    let state = states.reduce(weaker).unwrap_or(metrics[0].state());
    line.text("state", if implausible.is_empty() { state.as_str() } else { "implausible" });
}
