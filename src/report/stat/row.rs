//! One row of a report: an event in one place, over one or more runs.

use super::place::Place;
use crate::backend::count::reading::{Reading, State};
use crate::base::generic::Generic;
use crate::compile::class::Class;

#[derive(Clone)]
pub(super) struct Row {
    pub place: Place,
    pub name: String,
    pub unit: String,
    pub cgroup: Option<String>,
    /// The position of its event among those written.
    pub mention: usize,
    /// The position in the list of the first event that it sums.
    pub event: usize,
    pub identity: Identity,
    /// Whether it is a part of the row above.
    pub is_detail: bool,
    /// Whether its scale gives fractions.
    pub has_decimals: bool,
    /// One for each run.
    pub readings: Vec<Reading>,
    pub rate: Option<Rate>,
}

/// What a row counts, whatever it is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub class: Class,
    pub generic: Option<Generic>,
    /// The position of its PMU's first CPU, if the row is for one core type of several.
    pub core_type: Option<u32>,
    /// Its `exclude_` bits. Only counts with the same ones can be divided.
    pub filters: [bool; 6],
}

/// What is shown beside a count.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    /// `None` is shown only in imitation of perf.
    pub value: Option<f64>,
    pub decimals: usize,
    pub label: &'static str,
    /// If it has a threshold.
    pub is_bad: Option<bool>,
}

/// The mean of several runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    pub value: f64,
    pub standard_error: f64,
}

impl Mean {
    pub(super) fn of(values: impl Iterator<Item = f64> + Clone) -> Option<Mean> {
        let count = Some(values.clone().count() as f64).filter(|&count| count > 0.0)?;
        let value = values.clone().sum::<f64>() / count;
        let variance = values.map(|own| (own - value).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        Some(Mean { value, standard_error: (variance / count).sqrt() })
    }

    /// The standard error as a percentage.
    pub(super) fn spread(self) -> f64 {
        if self.value == 0.0 { 0.0 } else { 100.0 * self.standard_error / self.value.abs() }
    }
}

impl Row {
    /// The least trustworthy state of the runs that have a count. Runs without one are no part of the mean.
    pub(super) fn state(&self) -> State {
        let has = |state| self.readings.iter().any(|reading| reading.state() == state);
        match [State::Partial, State::Estimated, State::Exact].into_iter().find(|&state| has(state)) {
            Some(State::Exact) if has(State::NeverScheduled) || has(State::Unsupported) => State::Estimated,
            state => state.unwrap_or(self.readings[0].state()),
        }
    }

    pub(super) fn mean(&self) -> Option<Mean> {
        Mean::of(self.readings.iter().filter_map(Reading::value))
    }

    pub(super) fn spread(&self) -> f64 {
        self.mean().unwrap_or_default().spread()
    }

    pub(super) fn counters(&self) -> usize {
        self.readings[0].parts()
    }

    pub(super) fn time_running(&self) -> u64 {
        self.readings.iter().map(|reading| reading.time_running() / self.readings.len() as u64).sum()
    }

    /// Scripts take 100.00 for exact, so no other count reaches that.
    pub(super) fn percent_running(&self) -> f64 {
        let percent =
            100.0 * self.readings.iter().map(Reading::coverage).sum::<f64>() / self.readings.len() as f64;
        if matches!(self.state(), State::Estimated | State::Partial) { percent.min(99.99) } else { percent }
    }

    /// Its value with this many decimals, or perf's words for the lack of one.
    pub(super) fn value_text(&self, decimals: usize) -> String {
        let Some(mean) = self.mean() else {
            return if self.state() == State::Unsupported { "<not supported>" } else { "<not counted>" }
                .into();
        };
        match self.readings[0].count() {
            // A count past 2^53 has more digits than a float.
            Some(count) if decimals == 0 && count as f64 == mean.value => count.to_string(),
            _ => format!("{:.decimals$}", mean.value),
        }
    }

    pub(super) fn short_value_text(&self) -> String {
        self.value_text(if self.has_decimals { 2 } else { 0 })
    }
}
