//! Rows in the columns of perf's table.

use super::entries::{Entry, entries};
use super::page::{RowPage, cgroup_text};
use crate::base::text::printable;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;

/// The width of a rate with its `#` and its label.
const RATE_WIDTH: usize = 38;

fn place_width(place: Place) -> usize {
    match place {
        Place::Cache { .. } => 22,
        Place::Cluster { .. } => 20,
        Place::Core(_) | Place::WholeCore(_) => 18,
        Place::Die { .. } => 12,
        _ => 6,
    }
}

fn unit_width(page: &RowPage<'_>) -> usize {
    page.rows.iter().map(|row| row.unit.chars().count()).fold(4, usize::max)
}

/// The titles above the rows of intervals.
pub(super) fn titles(page: &RowPage<'_>) -> String {
    let place = match page.some_place() {
        None => String::new(),
        Some(Place::Thread(_)) => format!(" {:>16}-{:7}", "comm", "pid"),
        Some(Place::Cpu(_) | Place::WholeCore(_)) => " cpu   ".into(),
        Some(place) => format!(" {:1$} ctrs", place.key().unwrap_or_default(), place_width(place)),
    };
    format!("#{:>15}{place} {:>18} {:>3$} events\n", "time", "counts", "unit", unit_width(page))
}

fn prefix(page: &RowPage<'_>, entry: &Entry<'_>) -> String {
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();
    match entry.place {
        Place::Everywhere => stamp,
        Place::Thread(thread) => format!("{stamp}{:>16}-{thread:<7} ", page.all.thread_name(thread)),
        place if place.shows_counters() => {
            format!("{stamp}{place:0$} {1:>4} ", place_width(place), entry.counters)
        }
        place => format!("{stamp}{place:0$} ", place_width(place)),
    }
}

/// A top-down share without its events has its level as a heading, such as `TopdownL1 (cpu_core)`.
fn level_heading(entry: &Entry<'_>) -> String {
    let (Some(metric), None, 0) = (entry.metric.map(ValueRow::metric), entry.row, entry.counters) else {
        return String::new();
    };
    let core = metric.core_type().map(|core| format!(" ({core})")).unwrap_or_default();
    metric.level().map(|level| format!("TopdownL{level}{core}")).unwrap_or_default()
}

pub(super) fn rows(page: &RowPage<'_>) -> String {
    let (unit_width, mut out) = (unit_width(page), String::new());
    let mut heading = String::new();
    for entry in entries(page) {
        let (value, unit, name) =
            entry.row.map(|row| (page.table_value(row), &*row.unit, &*row.name)).unwrap_or_default();
        let level = level_heading(&entry);
        let name = if level.is_empty() || level == heading { name } else { &level };
        if !level.is_empty() {
            heading.clone_from(&level);
        }
        let mut line = format!("{}{value:>18} {unit:unit_width$} {name:32}", prefix(page, &entry));
        if page.all.has_cgroups {
            line += &format!(" {:16}", cgroup_text(entry.cgroup));
        }
        let rate =
            entry.row.and_then(|row| row.shown_rate()).map(|rate| (rate.text(), rate.label.to_owned()));
        let rate = entry.metric.map(|metric| (metric.number(0, true), metric.label())).or(rate);
        let rate = rate.map(|(value, label)| format!(" # {:>8} {label}", value.as_deref().unwrap_or("nan")));
        line += &format!("{:RATE_WIDTH$}", rate.unwrap_or_default());
        if let Some(row) = entry.row {
            if page.options.shows_spread && row.spread() > 0.0 {
                line += &format!("  ( +-{:>6.2}% )", row.spread());
            }
            if row.percent_running() < 100.0 && (row.mean().is_some() || row.readings[0].time_enabled() > 0) {
                line += &format!("  ({:.2}%)", row.percent_running());
            }
        }
        out += &printable(&line);
        out.push('\n');
    }
    out
}
