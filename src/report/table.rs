//! Aligned columns.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::base::text::printable;

/// A longer cell overflows instead of widening its column.
const WIDEST: usize = 72;

/// Writes rows in aligned columns, and omits any column that is empty in every row. `rows` is iterated twice, so that a
/// million rows need not be held at once.
pub(crate) fn write<'a, const N: usize>(
    out: &mut dyn Write,
    rows: impl Iterator<Item = [Cow<'a, str>; N]> + Clone,
) -> io::Result<()> {
    let mut widths = [0; N];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(&row) {
            *width = cell.chars().count().min(WIDEST).max(*width);
        }
    }
    let mut line = String::new();
    for row in rows {
        line.clear();
        for (cell, width) in row.iter().zip(widths).filter(|&(_, width)| width > 0) {
            line.push_str(&printable(cell));
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.chars().count()) + 2));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// Like [`write()`], under a line of titles.
pub(crate) fn write_titled<const N: usize>(
    out: &mut dyn Write,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]> + Clone,
) -> io::Result<()> {
    write(out, std::iter::once(titles.map(Cow::from)).chain(rows.map(|row| row.map(Cow::from))))
}
