//! A limit on a change, such as `instructions:u > +1%`.

use std::fmt;
use std::str::FromStr;

use super::change::{Change, Direction};
use super::comparison::Comparison;
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;

/// A condition on which a comparison fails, parsed from `MEASURE > +1%` or `MEASURE < -1%`.
#[derive(Clone, Debug)]
pub struct Gate {
    text: String,
    measure: String,
    /// Whether a change above the limit fails, and not one below it.
    is_upper_limit: bool,
    /// As a fraction.
    limit: f64,
}

/// Where a change's interval lies against a [`Gate`]'s limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GateOutcome {
    /// None of the interval is past the limit.
    Passed,
    /// The limit is within the interval, or there is no interval: the runs were too few to tell.
    Undecided,
    /// The whole interval is past the limit.
    Failed,
}

impl GateOutcome {
    /// The name in JSON output, such as `undecided`.
    pub fn as_str(self) -> &'static str {
        ["passed", "undecided", "failed"][self as usize]
    }
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Gate> {
        let refusal = |problem: &str| {
            let error = Error::error(Kind::Syntax, format!("the gate {} {problem}", quote(text)));
            error.with_help("write a measure, `>` or `<`, and a change in percent: `instructions:u > +1%`")
        };
        let at = text.rfind(['<', '>']).ok_or_else(|| refusal("has no `>` or `<`"))?;
        let (measure, limit) = (text[..at].trim(), text[at + 1..].trim());
        let percent = limit.strip_suffix('%').ok_or_else(|| refusal("has no `%` at its end"))?;
        let percent = percent.trim().parse::<f64>().ok().filter(|percent| percent.is_finite());
        let percent = percent.ok_or_else(|| refusal("has no number such as `+1.5` before its `%`"))?;
        if measure.is_empty() {
            return Err(refusal("names no measure"));
        }
        let is_upper_limit = text[at..].starts_with('>');
        Ok(Gate {
            text: text.trim().to_owned(),
            measure: measure.to_owned(),
            is_upper_limit,
            limit: percent / 100.0,
        })
    }
}

/// The gate as it was written.
impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Gate {
    pub(super) fn measure(&self) -> &str {
        &self.measure
    }

    /// Fails unless its measure is among `names`.
    pub(super) fn require_measure(&self, names: &[String]) -> Result<()> {
        if names.contains(&self.measure) {
            return Ok(());
        }
        let known = sorting::distinct(names.iter().map(String::as_str));
        let error = Error::error(
            Kind::UnknownEvent,
            format!("the gate {} is on nothing that is measured", quote(&self.text)),
        );
        let help = format!("the measures are {}", all(known.iter().take(12).map(|name| quote(name))));
        Err(error.with_help(help).suggesting(nearest(&self.measure, known)))
    }

    /// The outcome for each change of its measure.
    ///
    /// # Errors
    /// If there is no such change, or a side of one has no exact value. That is never a pass.
    pub fn judge<'a>(&self, comparison: &'a Comparison) -> Result<Vec<(&'a Change, GateOutcome)>> {
        if comparison.changes().is_empty() {
            let message = format!("the gate {} has nothing to compare", quote(&self.text));
            return Err(Error::error(Kind::Target, message).with_help("give two commands, or a baseline"));
        }
        self.require_measure(&Vec::from_iter(
            comparison.changes().iter().map(|change| change.measure().to_owned()),
        ))?;
        let changes = comparison.changes().iter().filter(|change| change.measure() == self.measure);
        changes.map(|change| Ok((change, self.outcome(change)?))).collect()
    }

    fn outcome(&self, change: &Change) -> Result<GateOutcome> {
        if change.state() != State::Exact {
            let (gate, measure, command) = (quote(&self.text), quote(&self.measure), quote(change.command()));
            let message = format!(
                "the gate {gate} cannot be judged: the change of {measure} for {command} has no exact value"
            );
            return Err(Error::error(Kind::Counters, message).with_help(format!("it is {}", change.state())));
        }
        let (low, high) = match (change.interval(), change.direction()) {
            (Some(interval), _) => interval,
            // A change from 0 is past any limit.
            (None, Direction::Higher) => (f64::INFINITY, f64::INFINITY),
            (None, Direction::Lower) => (f64::NEG_INFINITY, f64::NEG_INFINITY),
            (None, Direction::Unclear) => return Ok(GateOutcome::Undecided),
        };
        let is_past = |bound: f64| if self.is_upper_limit { bound > self.limit } else { bound < self.limit };
        Ok(match (is_past(low), is_past(high)) {
            (true, true) => GateOutcome::Failed,
            (false, false) => GateOutcome::Passed,
            _ => GateOutcome::Undecided,
        })
    }
}
