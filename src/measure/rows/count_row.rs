//! The row of one event in one place, over one or more runs.

use super::key::Key;
use super::mean::Mean;
use super::place::Place;
use super::rates::Rate;
use crate::backend::count::reading::{Reading, State};
use crate::base::cpus::CpuSet;
use crate::base::generic::Generic;
use crate::compile::class::Class;

#[derive(Clone)]
pub(crate) struct CountRow {
    pub key: Key,
    /// Where it was counted in the first run that has it.
    pub place: Place,
    pub name: String,
    /// What the user wrote for it, where that differs from `name` and means this row alone.
    pub aliases: Vec<String>,
    pub unit: String,
    /// The position of its written event in the list of all events.
    pub mention: usize,
    /// The position, in its pass, of the first event that it sums.
    pub event: usize,
    pub counted: Counted,
    /// The core PMU, if the row is for one core type of several.
    pub core_type: Option<String>,
    /// Whether it is a part of the row above.
    pub is_detail: bool,
    /// Whether its scale gives fractions.
    pub has_decimals: bool,
    /// One for each run that has this row.
    pub readings: Vec<Reading>,
    /// How many runs there were.
    pub runs: usize,
    pub rate: Option<Rate>,
}

/// What a row counts, as far as that decides which rows it can be divided by.
#[derive(Clone, Debug)]
pub(crate) struct Counted {
    pub class: Class,
    pub generic: Option<Generic>,
    /// The target's CPUs that its events cover.
    pub cpus: CpuSet,
    /// The `exclude_` bits that it was opened with.
    pub excludes: [bool; 6],
    pub has_children: bool,
    /// Whether it reads a level, such as a temperature, and not a running total.
    pub is_level: bool,
    /// Whether it counted for the whole system, although the target is tasks.
    pub is_system_wide: bool,
}

impl CountRow {
    /// The least trustworthy state of the runs that have a count. Runs without one are no part of the mean, which is then
    /// an estimate.
    pub(crate) fn state(&self) -> State {
        let has = |state| self.readings.iter().any(|reading| reading.state() == state);
        match [State::Partial, State::Estimated, State::Exact].into_iter().find(|&state| has(state)) {
            Some(State::Exact) if self.counted_runs() < self.runs => State::Estimated,
            state => state.unwrap_or(self.readings[0].state()),
        }
    }

    /// How many runs have a count.
    pub(crate) fn counted_runs(&self) -> usize {
        self.readings.iter().filter_map(Reading::value).count()
    }

    pub(crate) fn mean(&self) -> Option<Mean> {
        Mean::of(self.readings.iter().filter_map(Reading::value))
    }

    pub(crate) fn spread(&self) -> f64 {
        self.mean().unwrap_or_default().spread()
    }

    pub(crate) fn counters(&self) -> usize {
        self.readings[0].parts()
    }

    pub(crate) fn time_running(&self) -> u64 {
        self.readings.iter().map(|reading| reading.time_running() / self.readings.len() as u64).sum()
    }

    /// Scripts take 100.00 for exact, so no other count reaches that.
    pub(crate) fn percent_running(&self) -> f64 {
        let percent = 100.0 * self.readings.iter().map(Reading::coverage).sum::<f64>() / self.runs as f64;
        if matches!(self.state(), State::Estimated | State::Partial) { percent.min(99.99) } else { percent }
    }

    /// Adds the same row of later runs.
    pub(super) fn join(&mut self, later: &CountRow) {
        self.readings.extend(&later.readings);
        match (&mut self.rate, &later.rate) {
            (Some(rate), Some(later)) => rate.join(later),
            (None, later) => self.rate.clone_from(later),
            (Some(_), None) => {}
        }
    }
}
