//! Rows as evc's table for people, in which every count that is not exact says so.

use super::page::Page;
use super::place::Place;
use super::row::Row;
use crate::backend::count::reading::State;
use crate::base::text::printable;

/// One very long cell is let run over, and does not widen its column.
const WIDEST: usize = 72;

pub(super) fn rows(page: &Page<'_>) -> String {
    let place = |row: &Row| match row.place {
        Place::Everywhere => String::new(),
        place => page.places.label(place) + " ",
    };
    let label = |row: &Row| {
        let indent = if row.is_detail { "  " } else { "" };
        format!("{indent}{} {}", row.name, row.cgroup.as_deref().unwrap_or(""))
    };
    let width = |cell: &dyn Fn(&Row) -> String| {
        page.rows.iter().map(|row| cell(row).chars().count()).max().unwrap_or(0).min(WIDEST)
    };
    let (place_width, unit_width, label_width) =
        (width(&place), width(&|row| row.unit.clone()), width(&label));
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();

    let mut out = String::new();
    for row in page.rows {
        let (mark, caveat) = doubt(row);
        let value = mark.to_owned() + &page.table_value(row);
        let mut line = format!(
            "{stamp}{:place_width$}{value:>18} {:unit_width$} {:label_width$}",
            place(row),
            row.unit,
            label(row)
        );
        if let Some((value, rate)) = row.rate.and_then(|rate| Some((rate.value?, rate))) {
            line += &format!(" # {value:>8.*} {}", rate.decimals, rate.label);
        }
        if page.options.shows_spread && row.mean().is_some() {
            line += &format!("  (+- {:.2}%)", row.spread());
        }
        out += &printable((line + &caveat).trim_end());
        out.push('\n');
    }
    out
}

/// The mark before a value that is not exact, and the words behind its row.
fn doubt(row: &Row) -> (&'static str, String) {
    let percent = row.percent_running();
    match row.state() {
        State::Estimated => ("~", format!("  (estimated from {percent:.2}% of the time)")),
        State::Partial if percent >= 99.99 => (">=", "  (a lower bound)".into()),
        State::Partial => (">=", format!("  (counted for {percent:.2}% of the time, not scaled)")),
        _ => ("", String::new()),
    }
}
