//! perf's `--metric-only`: a line for each place, and a column for each metric.

use super::metrics::{self, Measured};
use super::options::StatFormat;
use super::page::Page;
use super::place::Place;
use super::script::{self, Line};
use crate::base::text::printable;
use crate::metric::input_counts::weaker;
use crate::metric::resolved::Metric;

/// The title of a metric's column. The core type keeps a hybrid machine's apart.
fn title(metric: &Metric) -> String {
    metrics::label(metric, &metric.label())
}

pub(super) fn lines(page: &Page<'_>, columns: &[Metric], has_titles: bool) -> String {
    let lines = page.metrics.chunk_by(|a, b| (a.place, &a.cgroup) == (b.place, &b.cgroup));
    // What is in no place would be on a line of its own, all empty.
    let lines = lines.filter(|line| {
        line[0].place != Place::Everywhere
            || page.some_place().is_none()
            || line.iter().any(|own| own.value().is_some())
    });
    if page.options.format == StatFormat::Json {
        return lines.map(|line| json(page, line)).collect();
    }
    let mut records: Vec<Vec<String>> = has_titles.then(|| titles(page, columns)).into_iter().collect();
    records.extend(lines.map(|line| cells(page, line, columns.len())));
    if let StatFormat::Csv(separator) = &page.options.format {
        // As in perf, each line ends in a separator.
        records.iter_mut().for_each(|cells| cells.push(String::new()));
        return script::join(records.into_iter(), separator, page.options);
    }
    let widths: Vec<usize> =
        titles(page, columns).iter().map(|title| title.chars().count().max(20)).collect();
    let pad = |cells: &Vec<String>| {
        cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$} ")).collect::<String>()
    };
    records.iter().map(|cells| printable(pad(cells).trim_end()).into_owned() + "\n").collect()
}

fn titles(page: &Page<'_>, columns: &[Metric]) -> Vec<String> {
    let place = page.some_place();
    let before = [
        (page.stamp.is_some() || page.options.labels_summary).then_some("time"),
        place.and_then(Place::key),
        place.filter(|place| place.shows_counters()).map(|_| "ctrs"),
        page.has_cgroups.then_some("cgroup"),
    ];
    let metrics = columns.iter().map(|metric| script::text_cell(&title(metric), page.options));
    before.into_iter().flatten().map(str::to_owned).chain(metrics).collect()
}

/// How many counters the first event in `place` sums.
fn counters(page: &Page<'_>, place: Place) -> usize {
    page.rows.iter().find(|row| row.place == place).map_or(0, |row| row.counters())
}

fn cells(page: &Page<'_>, line: &[Measured], columns: usize) -> Vec<String> {
    let place = line[0].place;
    let mut cells = script::first_cells(page, place, counters(page, place), page.some_place());
    cells.extend(
        page.has_cgroups.then(|| script::text_cell(line[0].cgroup.as_deref().unwrap_or(""), page.options)),
    );
    let mut values = vec![String::new(); columns];
    for own in line {
        values[own.index] = own.number(3, page.options.persona.has_perf_layout).unwrap_or_default();
    }
    cells.extend(values);
    cells
}

fn json(page: &Page<'_>, metrics: &[Measured]) -> String {
    let (mut out, place) = (String::new(), metrics[0].place);
    let mut line = Line::start(&mut out, page, place, counters(page, place));
    if page.has_cgroups {
        line.text("cgroup", metrics[0].cgroup.as_deref().unwrap_or(""));
    }
    for own in metrics {
        line.text(
            &title(own.metric()),
            own.number(3, page.options.persona.has_perf_layout).as_deref().unwrap_or("none"),
        );
    }
    let known = metrics.iter().filter(|own| own.value().is_some()).map(Measured::state);
    if page.options.persona.extends_json {
        line.text("state", known.reduce(weaker).unwrap_or(metrics[0].state()).as_str());
    }
    out + "}\n"
}
