//! How one measure of one command differs from another command's.

use super::samples::Samples;
use super::statistics::{Estimate, TwoSamples};
use crate::backend::count::reading::State;
use crate::metric::input_counts::weaker;

/// What the runs say of a [`Change`]. It always agrees with the change's interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// The measure is higher.
    Higher,
    /// The measure is lower.
    Lower,
    /// The runs cannot tell a change from none.
    Unclear,
}

impl Direction {
    /// The name in JSON output, such as `unclear`.
    pub fn as_str(self) -> &'static str {
        ["higher", "lower", "unclear"][self as usize]
    }
}

/// The change of one measure's mean, from the first command or a baseline to another command.
#[derive(Clone, Debug)]
pub struct Change {
    /// The position of its command in the comparison.
    pub(crate) position: usize,
    pub(crate) command: String,
    /// The name of the command that it is compared with.
    pub(crate) against: String,
    measure: String,
    estimate: Estimate,
    state: State,
}

/// One measure of two commands. The old one may lack it.
pub(super) struct Pair<'a> {
    pub position: usize,
    pub command: &'a str,
    pub against: &'a str,
    pub old: Option<&'a Samples>,
    pub new: &'a Samples,
    /// Whether both ran in the same rounds.
    pub took_turns: bool,
}

impl Pair<'_> {
    /// The weaker state of the two. Counts of different privilege levels cannot be compared at all.
    fn state(&self) -> State {
        match self.old {
            Some(old) if old.measured_as == self.new.measured_as && old.unit == self.new.unit => {
                weaker(old.state(), self.new.state())
            }
            _ => State::Unsupported,
        }
    }

    /// The old and the new values, if they can give a change. A lower bound cannot.
    fn values(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let old = self.old?;
        let (old, new): (Vec<f64>, Vec<f64>) = match self.took_turns {
            true => old.values().zip(self.new.values()).filter_map(|(old, new)| old.zip(new)).unzip(),
            false => (old.known().collect(), self.new.known().collect()),
        };
        let is_usable =
            matches!(self.state(), State::Exact | State::Estimated) && !old.is_empty() && !new.is_empty();
        is_usable.then_some((old, new))
    }

    pub(super) fn can_change(&self) -> bool {
        self.values().is_some()
    }

    /// The change, as one of `changes` that share the chance of a false alarm.
    pub(super) fn change(&self, changes: usize) -> Change {
        let estimate = self.values().map(|(old, new)| {
            TwoSamples { old: &old, new: &new, are_paired: self.took_turns, resolution: self.new.resolution }
                .estimate(changes)
        });
        Change {
            position: self.position,
            command: self.command.to_owned(),
            against: self.against.to_owned(),
            measure: self.new.name.clone(),
            estimate: estimate.unwrap_or_default(),
            state: self.state(),
        }
    }
}

impl Change {
    /// The name of the command that is compared.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// The name of the measure.
    pub fn measure(&self) -> &str {
        &self.measure
    }

    /// The change as a fraction, such as 0.02 for 2% more. `None` if a side has no value or only a lower bound, or the
    /// change is from 0.
    pub fn fraction(&self) -> Option<f64> {
        self.estimate.change
    }

    /// The lowest and highest fraction that the runs allow. With 95% confidence, all intervals of a comparison hold at
    /// once. `None` without a fraction, or with fewer than two runs.
    pub fn interval(&self) -> Option<(f64, f64)> {
        self.estimate.interval.map(Into::into)
    }

    /// Whether the measure is higher or lower, or the runs cannot tell.
    pub fn direction(&self) -> Direction {
        match self.estimate.sign {
            Some(sign) if sign > 0.0 => Direction::Higher,
            Some(_) => Direction::Lower,
            None => Direction::Unclear,
        }
    }

    /// The weaker state of the two sides.
    pub fn state(&self) -> State {
        self.state
    }
}
