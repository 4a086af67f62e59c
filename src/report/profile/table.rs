//! A profile for people: a table for each event, with the hottest rows first.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::base::diagnostic::words::counted;
use crate::base::text::printable;
use crate::metric::portable::PortableMetric;
use crate::profile::read::options::GroupBy;
use crate::profile::read::profile::{Doubt, Profile, ProfileRow, RowMetric, Table, file_name};
use crate::profile::read::sums::FEW_SAMPLES;

/// The length of the bar of a row that has all the samples.
const BAR_CELLS: usize = 16;

/// With more metrics than this, their names are broken into lines.
const FEW_METRICS: usize = 6;

struct Column {
    /// Its lines, from the top.
    title: Vec<String>,
    cells: Vec<String>,
    is_number: bool,
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile, most_rows: usize) -> io::Result<()> {
    let mut doubts = BTreeSet::new();
    for (position, table) in profile.tables.iter().enumerate() {
        let (shown, rest) = table.rows.split_at(most_rows.min(table.rows.len()));
        let on_core = match &table.core_type {
            Some(core) => format!(" on {core} ({})", percent(table.share)),
            None if profile
                .tables
                .iter()
                .any(|other| other.event == table.event && other.core_type.is_some()) =>
            {
                format!(" on the other cores ({})", percent(table.share))
            }
            None => String::new(),
        };
        let samples = counted(table.samples as usize, "sample");
        let heading = format!("{}: {samples} of {}{}", profile.name, table.event, on_core);
        writeln!(out, "{}{}\n", if position > 0 { "\n" } else { "" }, printable(&heading))?;
        write_columns(out, &columns(table, shown, profile.finest))?;
        if !rest.is_empty() {
            let share = percent(rest.iter().map(|row| row.share).sum());
            writeln!(out, "{share:>6}  in {} more; `--limit 0` shows all", rest.len())?;
        }
        let values = shown.iter().flat_map(|row| &row.metrics).filter(|metric| metric.value.is_some());
        doubts.extend(values.filter_map(|metric| metric.doubt));
    }
    if !doubts.is_empty() {
        writeln!(out)?;
    }
    doubts.into_iter().try_for_each(|doubt| writeln!(out, "{} {}", mark(doubt), meaning(doubt)))
}

fn columns(table: &Table, rows: &[ProfileRow], finest: GroupBy) -> Vec<Column> {
    let column = |title: &str, is_number, cell: &dyn Fn(&ProfileRow) -> String| Column {
        title: vec![title.to_owned()],
        cells: rows.iter().map(|row| printable(&cell(row)).into_owned()).collect(),
        is_number,
    };
    let mut columns = vec![
        column(" share", true, &|row| percent(row.share)),
        column("", false, &|row| bar(row.share)),
        column("samples", true, &|row| row.samples.to_string()),
    ];
    for (position, metric) in table.metrics.iter().enumerate() {
        let own = column("", true, &|row| value(metric, &row.metrics[position]));
        columns.push(Column { title: title(metric, table.metrics.len() > FEW_METRICS), ..own });
    }
    let short = |path: &Option<String>| path.as_deref().map_or("-", file_name).to_owned();
    if rows.iter().any(|row| row.command.is_some()) {
        columns.push(column("command", false, &|row| row.command.clone().unwrap_or_default()));
    }
    match finest {
        GroupBy::Command => {}
        GroupBy::Library => {
            columns.push(column("library", false, &|row| row.library.clone().unwrap_or_default()))
        }
        GroupBy::Function | GroupBy::Line => {
            columns.push(column("library", false, &|row| short(&row.library)));
            columns.extend((finest == GroupBy::Line).then(|| column("line", false, &|row| short(&row.line))));
            // A function's name can be very long, so it comes last.
            columns.push(column("function", false, &|row| row.function.clone().unwrap_or_default()));
        }
    }
    columns
}

fn title(metric: &PortableMetric, is_narrow: bool) -> Vec<String> {
    let has_unit = !metric.is_share && !metric.unit.is_empty();
    let whole = if has_unit { format!("{} [{}]", metric.name, metric.unit) } else { metric.name.clone() };
    // The space at the end is above the cells' marks.
    let lines = whole.split_inclusive(|letter| is_narrow && "_ ".contains(letter));
    lines.map(|line| format!("{} ", printable(line.trim_end()))).collect()
}

fn write_columns(out: &mut dyn Write, columns: &[Column]) -> io::Result<()> {
    let width =
        |column: &Column| column.cells.iter().chain(&column.title).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = columns.iter().map(|column| width(column).unwrap_or(0)).collect();
    let title_lines = columns.iter().map(|column| column.title.len()).max().unwrap_or(0);
    for line in 0..title_lines + columns[0].cells.len() {
        let mut text = String::new();
        for (column, &width) in columns.iter().zip(&widths) {
            let cell = match line.checked_sub(title_lines) {
                Some(row) => &column.cells[row],
                // All titles end on one line.
                None => {
                    (line + column.title.len()).checked_sub(title_lines).map_or("", |own| &column.title[own])
                }
            };
            let padding = " ".repeat(width - cell.chars().count());
            text.extend(if column.is_number { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
        }
        writeln!(out, "{}", text.trim_end())?;
    }
    Ok(())
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn bar(share: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * (8 * BAR_CELLS) as f64).round() as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}

fn value(metric: &PortableMetric, own: &RowMetric) -> String {
    let mark = own.doubt.map_or(' ', mark);
    match own.value {
        None => "- ".into(),
        Some(value) if metric.is_share => format!("{value:.1}%{mark}"),
        Some(value) if value.abs() >= 1000.0 => format!("{value:.0}{mark}"),
        Some(value) if value == 0.0 || value.abs() >= 0.1 => format!("{value:.2}{mark}"),
        Some(value) if value.abs() >= 0.001 => format!("{value:.4}{mark}"),
        Some(value) => format!("{value:.2e}{mark}"),
    }
}

fn mark(doubt: Doubt) -> char {
    match doubt {
        Doubt::FewSamples => '?',
        Doubt::Mixed => '~',
        Doubt::Implausible => '!',
        Doubt::Scaled => '*',
    }
}

fn meaning(doubt: Doubt) -> String {
    match doubt {
        Doubt::FewSamples => format!("too few samples: the value comes from under {FEW_SAMPLES}; record for longer, or with a higher -F"),
        Doubt::Mixed => "mixed with the code around it, since it seldom runs from one sample to the next; a higher -F may part them".into(),
        Doubt::Implausible => "implausible: a share outside 0 to 100%".into(),
        Doubt::Scaled => "an estimate: a total that is scaled up from some of the samples; a ratio needs no scaling".into(),
    }
}
