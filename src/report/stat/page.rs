//! What every layout is given: the rows of one interval, or of all runs.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::str::Utf8Chunk;
use std::time::Duration;

use super::options::StatOptions;
use crate::measure::rows::Rows;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;

pub(super) struct RowPage<'a> {
    /// All rows, the hidden ones too.
    pub all: &'a Rows,
    pub rows: Vec<&'a CountRow>,
    /// Those of one place and cgroup are together.
    pub metrics: Vec<&'a ValueRow>,
    /// For an interval.
    pub stamp: Option<Stamp>,
    pub options: &'a StatOptions,
}

/// A cgroup's name, or nothing. A byte that is not UTF-8 is written as `\xff`, so that different names stay different.
pub(crate) fn cgroup_text(cgroup: Option<&Path>) -> Cow<'_, str> {
    let Some(name) = cgroup else { return "".into() };
    let escaped = |chunk: Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    name.to_str()
        .map_or_else(|| name.as_os_str().as_encoded_bytes().utf8_chunks().map(escaped).collect(), Cow::from)
}

/// The time of an interval's end.
#[derive(Clone, Copy)]
pub(super) struct Stamp(pub Duration);

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{:09}", self.0.as_secs(), self.0.subsec_nanos()))
    }
}

impl RowPage<'_> {
    /// The place of some row, which shows which columns the places take. `None` if all rows are for the whole target.
    pub(super) fn some_place(&self) -> Option<Place> {
        self.rows.iter().map(|row| row.place).find(|&place| place != Place::Everywhere)
    }

    /// The row's value for a table, with commas between its thousands unless the options say otherwise.
    pub(super) fn table_value(&self, row: &CountRow) -> String {
        let mut number = row.short_value_text();
        if !self.options.plain_numbers {
            let digits = number.bytes().take_while(u8::is_ascii_digit).count();
            (1..digits).rev().skip(2).step_by(3).for_each(|at| number.insert(at, ','));
        }
        number
    }
}
