//! A measurement's results as rows, each with a key.
//!
//! The `tabulator` makes the rows of one run: `split` divides each total by `place` and PMU into a `count_row`, `rates`
//! puts a rate beside it, and each metric gets a `value_row`. `tree` arranges the top-down metrics of one
//! place. `row` is how users of the library see a count or a value.
//!
//! Invariant: rows are joined, and divisors are found, by what was measured and where; never by position or by name.

pub(crate) mod by_place;
pub(crate) mod count_row;
pub(crate) mod key;
pub(crate) mod mean;
pub(crate) mod options;
pub(crate) mod place;
pub(crate) mod rates;
pub(crate) mod row;
pub(crate) mod running_totals;
mod split;
pub(crate) mod tabulator;
pub(crate) mod tree;
pub(crate) mod value_row;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use count_row::CountRow;
use key::Key;
use place::Place;
use row::Row;
use value_row::ValueRow;

use crate::backend::count::reading::State;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::metric::list::MetricList;
use crate::metric::value::MetricValue;

/// The rows of one or more runs.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    pub counts: Vec<CountRow>,
    /// Those of one place and cgroup are together.
    pub values: Vec<ValueRow>,
    /// Sums over the core types of events that metrics count on each type. They are found by name, and not listed.
    core_type_sums: Vec<CountRow>,
    pub metrics: Option<MetricList>,
    pub has_cgroups: bool,
    pub has_default_events: bool,
    thread_names: Arc<HashMap<u32, String>>,
    do_core_labels_repeat: bool,
    runs: usize,
}

impl Rows {
    pub(crate) fn all(&self) -> impl Iterator<Item = Row<'_>> {
        let counts = self.counts.iter().map(|row| Row::of_count(self, row));
        counts.chain(self.values.iter().map(|row| Row::of_value(self, row)))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Row<'_>> {
        self.names().into_iter().find(|(own, _)| own == name.trim()).map(|(_, row)| row)
    }

    /// Each name that leads to a row, once. Events come before metrics, and a row's best name before its others.
    pub(crate) fn names(&self) -> Vec<(String, Row<'_>)> {
        let mut names = Vec::new();
        for row in self.counts.iter().chain(&self.core_type_sums) {
            let own = row.aliases.iter().chain([&row.name]);
            names.extend(own.map(|name| (name.clone(), Row::of_count(self, row))));
        }
        for row in &self.values {
            let (metric, view) = (row.metric(), Row::of_value(self, row));
            let is_namesake =
                |other: &ValueRow| other.index != row.index && other.metric().name() == metric.name();
            // The bare name of a metric that several core types have would pass one of them off as the whole.
            if metric.core_type().is_none() || !self.values.iter().any(is_namesake) {
                names.extend([(metric.name().to_owned(), view), (row.name.clone(), view)]);
            }
            names.extend(metric.core_type().map(|core| (format!("{core}/{}/", metric.name()), view)));
        }
        let mut seen = HashSet::new();
        names.retain(|(name, _)| seen.insert(name.clone()));
        names
    }

    pub(crate) fn thread_name(&self, thread: u32) -> &str {
        self.thread_names.get(&thread).map_or("unknown", String::as_str)
    }

    /// `place` as perf's CSV names it.
    pub(crate) fn label(&self, place: Place) -> String {
        match place {
            Place::Thread(thread) => format!("{}-{thread}", self.thread_name(thread)),
            place => place.to_string(),
        }
    }

    /// As [`label`](Self::label), with a core's cluster where two cores would otherwise have one label.
    pub(crate) fn distinct_label(&self, place: Place) -> String {
        match place {
            Place::Core(at) | Place::WholeCore(at) if self.do_core_labels_repeat => {
                format!("S{}-D{}-CLS{}-C{}", at.socket, at.die, at.cluster, at.core)
            }
            place => self.label(place),
        }
    }

    /// Adds the rows of later runs.
    pub(crate) fn join(&mut self, later: &Rows) {
        if self.runs == 0 {
            return self.clone_from(later);
        }
        self.runs += later.runs;
        join_by_key(&mut self.counts, &later.counts, |row| &row.key, CountRow::join);
        join_by_key(&mut self.core_type_sums, &later.core_type_sums, |row| &row.key, CountRow::join);
        join_by_key(&mut self.values, &later.values, |row| &row.key, ValueRow::join);
        self.counts.iter_mut().chain(&mut self.core_type_sums).for_each(|row| row.runs = self.runs);
        self.values.iter_mut().for_each(|row| row.runs = self.runs);
        for (&thread, name) in later.thread_names.iter() {
            if !self.thread_names.contains_key(&thread) {
                Arc::make_mut(&mut self.thread_names).insert(thread, name.clone());
            }
        }
    }

    /// The error of a strict measurement, if a row is not exact or is implausible.
    pub(crate) fn require_exact(&self) -> Result<()> {
        let refuse = |name: &str, place: Place, what: String| {
            let place = if place == Place::Everywhere {
                String::new()
            } else {
                format!(" for {}", self.distinct_label(place))
            };
            let error = Error::error(
                Kind::Counters,
                format!("{}{place} {what}, which strict mode refuses", quote(name)),
            );
            Err(error.with_help("without it, evc shows what it has, and says why"))
        };
        let describe = |state: State| match state {
            State::Estimated => "is an estimate",
            State::Partial => "is from incomplete counts",
            State::Unsupported => "is not supported",
            _ => "was not counted",
        };
        if let Some(row) = self.counts.iter().find(|row| row.state() != State::Exact) {
            return match row.counted_runs() {
                runs if 0 < runs && runs < row.runs => {
                    refuse(&row.name, row.place, format!("was counted in only {runs} of {} runs", row.runs))
                }
                _ => refuse(&row.name, row.place, describe(row.state()).into()),
            };
        }
        for row in &self.values {
            // A core type that the task never ran on has no value, and nothing about it is in doubt.
            let is_inexact =
                |value: &&MetricValue| value.state() != State::Exact && !value.is_for_unused_core_type();
            if let Some(value) = row.values.iter().find(is_inexact) {
                return refuse(&row.name, row.place, describe(value.state()).into());
            } else if let Some(reason) = row.implausibility() {
                return refuse(&row.name, row.place, format!("is implausible ({reason})"));
            } else if row.value().is_some() && row.state() != State::Exact {
                return refuse(&row.name, row.place, "has no value in some runs".into());
            }
        }
        Ok(())
    }
}

fn join_by_key<T: Clone>(rows: &mut Vec<T>, later: &[T], key: fn(&T) -> &Key, join: fn(&mut T, &T)) {
    let positions: HashMap<&Key, usize> = rows.iter().map(key).zip(0..).collect();
    let partners: Vec<Option<usize>> = later.iter().map(|row| positions.get(key(row)).copied()).collect();
    for (row, partner) in later.iter().zip(partners) {
        match partner {
            Some(position) => join(&mut rows[position], row),
            None => rows.push(row.clone()),
        }
    }
}
