//! What every layout is given: the rows of one interval, or of all runs.

use std::fmt;
use std::time::Duration;

use super::metrics::Measured;
use super::options::StatOptions;
use super::place::{Place, Places};
use super::row::Row;

#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub rows: &'a [Row],
    /// Those of one place and cgroup are together.
    pub metrics: &'a [Measured],
    /// For an interval.
    pub stamp: Option<Stamp>,
    pub options: &'a StatOptions,
    pub places: &'a Places,
    pub has_cgroups: bool,
}

/// The time of an interval's end.
#[derive(Clone, Copy)]
pub(super) struct Stamp(pub Duration);

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{:09}", self.0.as_secs(), self.0.subsec_nanos()))
    }
}

impl Page<'_> {
    /// A place that shows which columns places have, unless nothing has one.
    pub(super) fn some_place(&self) -> Option<Place> {
        self.rows.iter().map(|row| row.place).find(|&place| place != Place::Everywhere)
    }

    /// The row's value for a table, with commas between its thousands unless the options say otherwise.
    pub(super) fn table_value(&self, row: &Row) -> String {
        let mut number = row.short_value_text();
        if !self.options.plain_numbers {
            let digits = number.bytes().take_while(u8::is_ascii_digit).count();
            (1..digits).rev().skip(2).step_by(3).for_each(|at| number.insert(at, ','));
        }
        number
    }
}
