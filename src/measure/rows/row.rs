//! A row, as users of the library see it.

use std::fmt;
use std::path::Path;

use super::Rows;
use super::count_row::CountRow;
use super::key::Key;
use super::mean::Mean;
use super::place::Place;
use super::value_row::ValueRow;
use crate::backend::count::reading::{Reading, State};
use crate::metric::value::MetricValue;

/// One event's count or one metric's value, in one place. In a [`Summary`](crate::Summary) it is the mean over runs.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    content: Content<'a>,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Count(&'a CountRow),
    Value(&'a ValueRow),
}

/// Evaluates `$result` for whichever kind of row `$row` is.
macro_rules! either {
    ($row:expr, $own:ident => $result:expr) => {
        match $row.content {
            Content::Count($own) => $result,
            Content::Value($own) => $result,
        }
    };
}

impl<'a> Row<'a> {
    pub(crate) fn of_count(rows: &'a Rows, row: &'a CountRow) -> Self {
        Row { rows, content: Content::Count(row) }
    }

    pub(crate) fn of_value(rows: &'a Rows, row: &'a ValueRow) -> Self {
        Row { rows, content: Content::Value(row) }
    }

    /// What it measured and where. Join rows by this, never by their names or positions.
    pub fn key(self) -> &'a Key {
        either!(self, row => &row.key)
    }

    /// Its name as measured: with `:u` if it fell back to user space, and for an event with the PMU if it is for only one.
    pub fn name(self) -> &'a str {
        either!(self, row => &row.name)
    }

    /// The unit of its [`value`](Self::value). It may be empty.
    pub fn unit(self) -> &'a str {
        match self.content {
            Content::Count(row) => &row.unit,
            Content::Value(row) => row.metric().unit(),
        }
    }

    fn mean(self) -> Option<Mean> {
        either!(self, row => row.mean())
    }

    /// Its value, or the mean of the runs that have one. `None` if none has.
    pub fn value(self) -> Option<f64> {
        self.mean().map(|mean| mean.value)
    }

    /// The standard error of that mean. It is 0 for a single run.
    pub fn standard_error(self) -> Option<f64> {
        self.mean().map(|mean| mean.standard_error)
    }

    /// How far the value can be trusted.
    pub fn state(self) -> State {
        either!(self, row => row.state())
    }

    /// Why a metric has no value, or why its value cannot be true.
    pub fn problem(self) -> Option<&'a str> {
        match self.content {
            Content::Count(_) => None,
            Content::Value(row) => row.cause().or(row.implausibility()),
        }
    }

    /// An event's reading in each run that has this row. It is empty for a metric.
    pub fn readings(self) -> &'a [Reading] {
        match self.content {
            Content::Count(row) => &row.readings,
            Content::Value(_) => &[],
        }
    }

    /// The mean of a number of an event's readings, over the runs that have that number.
    pub(crate) fn mean_of(self, number: impl Fn(&Reading) -> Option<u64>) -> Option<u64> {
        let numbers = || self.readings().iter().filter_map(&number).map(u128::from);
        numbers().sum::<u128>().checked_div(numbers().count() as u128).map(|mean| mean as u64)
    }

    /// A metric's value in each run that has this row. It is empty for an event.
    pub fn metric_values(self) -> &'a [MetricValue] {
        match self.content {
            Content::Count(_) => &[],
            Content::Value(row) => &row.values,
        }
    }

    /// On a hybrid machine, the core PMU that it is for, unless it sums all core types.
    pub fn core_type(self) -> Option<&'a str> {
        match self.content {
            Content::Count(row) => row.core_type.as_deref(),
            Content::Value(row) => row.metric().core_type(),
        }
    }

    /// Its CPU, core, thread or other place as `perf stat` names it, such as `CPU3` or `S0-D0-C1`. Where each cluster numbers
    /// its cores from 0, a core has its cluster too, as in `S0-D0-CLS1-C1`. `None` if it is for the whole target.
    pub fn place(self) -> Option<String> {
        match self.own_place() {
            Place::Everywhere => None,
            place => Some(self.rows.distinct_label(place)),
        }
    }

    pub(crate) fn own_place(self) -> Place {
        either!(self, row => row.place)
    }

    /// Its cgroup, as the target named it.
    pub fn cgroup(self) -> Option<&'a Path> {
        self.key().cgroup.as_deref()
    }

    /// Whether it is of the whole system although tasks were measured, because it counts for a package or a device.
    pub fn is_system_wide(self) -> bool {
        match self.content {
            Content::Count(row) => row.counted.is_system_wide,
            Content::Value(row) => row.is_system_wide,
        }
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row")
            .field("name", &self.name())
            .field("place", &self.place())
            .field("value", &self.value())
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
