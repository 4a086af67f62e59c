//! A comparison as a table for a terminal.

use std::borrow::Cow;
use std::fmt;

use super::cells::ComparisonLine;
use crate::measure::compare::comparison::Comparison;
use crate::report::table;

fn cells(line: &ComparisonLine) -> [Cow<'_, str>; 5] {
    let command = format!("  {}{}", line.command, if line.is_baseline { " (baseline)" } else { "" });
    [
        command.into(),
        (&line.mean).into(),
        (&line.range).into(),
        (&line.histogram).into(),
        (&line.change).into(),
    ]
}

/// The table of `evc compare`, without the notes.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measures, mut rows) = (self.lines(), Vec::new());
        let change = if self.changes().is_empty() { "" } else { "CHANGE" };
        rows.push(["", "MEAN", "RANGE", "DISTRIBUTION", change].map(Cow::from));
        for lines in &measures {
            rows.extend(lines.last().map(|line| [&*line.measure, "", "", "", ""].map(Cow::from)));
            rows.extend(lines.iter().map(cells));
        }
        let mut text = Vec::new();
        table::write(&mut text, rows.into_iter()).map_err(|_| fmt::Error)?;
        writeln!(f, "{}\n{}", String::from_utf8_lossy(&text), self.caption())
    }
}
