//! Rows as evc's table for people, in which every count that is not exact says so.

use std::fmt::Write as _;

use super::numbers::SYSTEM_WIDE;
use super::page::{RowPage, cgroup_text};
use crate::backend::count::reading::State;
use crate::base::text::printable;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::place::Place;

/// One very long cell is let run over, and does not widen its column.
const WIDEST: usize = 72;
const USUAL_LINE: usize = 80;

pub(super) fn rows(page: &RowPage<'_>) -> String {
    let cells = |row: &&CountRow| {
        let place = if row.place == Place::Everywhere {
            String::new()
        } else {
            page.all.distinct_label(row.place) + " "
        };
        let indent = if row.is_detail { "  " } else { "" };
        [place, row.unit.clone(), [indent, &row.name, " ", &cgroup_text(row.key.cgroup.as_deref())].concat()]
    };
    let cells: Vec<[String; 3]> = page.rows.iter().map(cells).collect();
    let width =
        |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST);
    let [place_width, unit_width, label_width] = [0, 1, 2].map(width);
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();

    let (mut out, mut line) = (String::with_capacity(USUAL_LINE * page.rows.len()), String::new());
    for (row, [place, unit, label]) in page.rows.iter().zip(&cells) {
        let (mark, caveat) = doubt(row);
        let mut value = page.table_value(row);
        value.insert_str(0, mark);
        line.clear();
        // Writing to a string cannot fail.
        let _ =
            write!(line, "{stamp}{place:place_width$}{value:>18} {unit:unit_width$} {label:label_width$}");
        if let Some(rate) = row.shown_rate()
            && let Some(number) = rate.text()
        {
            // The row's own mark covers its rate.
            let number = if rate.is_estimated && mark.is_empty() { format!("~{number}") } else { number };
            let _ = write!(line, " # {number:>8} {}", rate.label);
        }
        if page.options.shows_spread && row.mean().is_some() {
            let _ = write!(line, "  (+- {:.2}%)", row.spread());
        }
        line += &caveat;
        if row.counted.is_system_wide {
            line += SYSTEM_WIDE;
        }
        out += &printable(line.trim_end());
        out.push('\n');
    }
    out
}

/// The mark before a value that is not exact, and the words behind its row.
fn doubt(row: &CountRow) -> (&'static str, String) {
    let percent = || row.percent_running();
    match row.state() {
        State::Estimated if row.counted_runs() < row.runs => {
            ("~", format!("  (the mean of only {} of {} runs)", row.counted_runs(), row.runs))
        }
        State::Estimated => ("~", format!("  (estimated from {:.2}% of the time)", percent())),
        State::Partial if percent() >= 99.99 => (">=", "  (a lower bound)".into()),
        State::Partial => (">=", format!("  (counted for {:.2}% of the time, not scaled)", percent())),
        _ => ("", String::new()),
    }
}
