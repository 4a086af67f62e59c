//! Rows in the columns of perf's table.

use super::page::Page;
use super::place::Place;
use super::row::Row;
use crate::base::text::printable;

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

fn unit_width(page: &Page<'_>) -> usize {
    page.rows.iter().map(|row| row.unit.chars().count()).fold(4, usize::max)
}

/// The titles above the rows of intervals.
pub(super) fn titles(page: &Page<'_>) -> String {
    let place = match page.rows.iter().map(|row| row.place).find(|&place| place != Place::Everywhere) {
        None => String::new(),
        Some(Place::Thread(_)) => format!(" {:>16}-{:7}", "comm", "pid"),
        Some(Place::Cpu(_) | Place::WholeCore(_)) => " cpu   ".into(),
        Some(place) => format!(" {:1$} ctrs", place.key().unwrap_or_default(), place_width(place)),
    };
    format!("#{:>15}{place} {:>18} {:>3$} events\n", "time", "counts", "unit", unit_width(page))
}

fn prefix(page: &Page<'_>, row: &Row) -> String {
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();
    match row.place {
        Place::Everywhere => stamp,
        Place::Thread(thread) => format!("{stamp}{:>16}-{thread:<7} ", page.places.thread_name(thread)),
        place if place.shows_counters() => {
            format!("{stamp}{place:0$} {1:>4} ", place_width(place), row.counters())
        }
        place => format!("{stamp}{place:0$} ", place_width(place)),
    }
}

pub(super) fn rows(page: &Page<'_>) -> String {
    let (unit_width, mut out) = (unit_width(page), String::new());
    for row in page.rows {
        let mut line = format!(
            "{}{:>18} {:unit_width$} {:32}",
            prefix(page, row),
            page.table_value(row),
            row.unit,
            row.name
        );
        if page.has_cgroups {
            line += &format!(" {:16}", row.cgroup.as_deref().unwrap_or(""));
        }
        let rate = row.rate.map(|rate| {
            let value = rate.value.map_or("nan".into(), |value| format!("{value:.*}", rate.decimals));
            format!(" # {value:>8} {}", rate.label)
        });
        line += &format!("{:RATE_WIDTH$}", rate.unwrap_or_default());
        if page.options.shows_spread && row.spread() > 0.0 {
            line += &format!("  ( +-{:>6.2}% )", row.spread());
        }
        if row.percent_running() < 100.0 && (row.mean().is_some() || row.readings[0].time_enabled() > 0) {
            line += &format!("  ({:.2}%)", row.percent_running());
        }
        out += &printable(&line);
        out.push('\n');
    }
    out
}
