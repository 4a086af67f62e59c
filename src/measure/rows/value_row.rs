//! The row of one metric in one place, over one or more runs.

use super::key::Key;
use super::mean::Mean;
use super::place::Place;
use crate::backend::count::reading::State;
use crate::metric::input_counts::weaker;
use crate::metric::resolved::Metric;
use crate::metric::value::MetricValue;

#[derive(Clone)]
pub(crate) struct ValueRow {
    pub key: Key,
    /// Where it was measured in the first run that has it.
    pub place: Place,
    /// The metric's name, with `:u` if its events fell back to user space.
    pub name: String,
    /// The metric's position in its list.
    pub index: usize,
    /// The positions of the written events that it reads.
    pub sources: Vec<usize>,
    /// The nanoseconds on its core type, in all runs.
    pub time: u64,
    /// Whether it is of the whole system, although the target is tasks.
    pub is_system_wide: bool,
    /// One for each run that has this row.
    pub values: Vec<MetricValue>,
    /// How many runs there were.
    pub runs: usize,
}

impl ValueRow {
    pub(crate) fn metric(&self) -> &Metric {
        self.values[0].metric()
    }

    /// The name, with the core type if the metric has one.
    pub(crate) fn name_with_core_type(&self) -> String {
        match self.metric().core_type() {
            Some(core) => format!("{} [{core}]", self.name),
            None => self.name.clone(),
        }
    }

    /// Runs without a value are no part of the mean.
    pub(crate) fn mean(&self) -> Option<Mean> {
        Mean::of(self.values.iter().filter_map(MetricValue::value))
    }

    pub(crate) fn value(&self) -> Option<f64> {
        self.mean().map(|mean| mean.value)
    }

    /// The weakest state of the runs that have a value. If others have none, the mean is an estimate at best.
    pub(crate) fn state(&self) -> State {
        let states = || self.values.iter().filter(|value| value.value().is_some()).map(MetricValue::state);
        let best = if states().count() == self.runs { State::Exact } else { State::Estimated };
        states().reduce(weaker).map_or(self.values[0].state(), |state| weaker(state, best))
    }

    /// Why no run has a value.
    pub(crate) fn cause(&self) -> Option<&str> {
        if self.mean().is_none() { self.values[0].cause() } else { None }
    }

    pub(crate) fn implausibility(&self) -> Option<&str> {
        self.values.iter().find_map(MetricValue::implausibility)
    }

    /// What most runs say.
    pub(crate) fn exceeds_threshold(&self) -> Option<bool> {
        let verdicts: Vec<bool> = self.values.iter().filter_map(MetricValue::exceeds_threshold).collect();
        if verdicts.is_empty() {
            return None;
        }
        Some(2 * verdicts.iter().filter(|&&exceeds| exceeds).count() >= verdicts.len())
    }

    /// Whether it is 0 or lacks a value in this row only, as for a thread that slept.
    pub(crate) fn is_idle(&self) -> bool {
        self.value().is_none_or(|value| value == 0.0) && self.metric().problem().is_none()
    }

    /// Adds the same row of later runs.
    pub(super) fn join(&mut self, later: &ValueRow) {
        self.time += later.time;
        self.values.extend_from_slice(&later.values);
    }
}
