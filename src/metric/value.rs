//! A metric's value, with how far it can be trusted.

use std::fmt;

use super::resolved::Metric;
use crate::backend::count::reading::State;

/// A metric's value, or why it has none.
#[derive(Clone, Debug)]
pub struct MetricValue {
    pub(super) metric: Metric,
    /// The value, or why there is none.
    pub(super) value: Result<f64, String>,
    pub(super) state: State,
    pub(super) exceeds_threshold: Option<bool>,
    pub(super) implausibility: Option<String>,
    /// Whether an event of it fell back to user space.
    pub(super) has_fallen_back: bool,
    /// Whether the kernel or the hardware turned out not to have one of its events.
    pub(crate) lacks_an_event: bool,
    /// Whether it has no value because the task never ran on its core type.
    pub(super) is_for_unused_core_type: bool,
}

impl MetricValue {
    /// Its metric, which has its name and unit.
    pub fn metric(&self) -> &Metric {
        &self.metric
    }

    /// Its metric's name, with `:u` if the kernel allowed its events to count only in user space.
    pub fn name(&self) -> String {
        [self.metric.name(), if self.has_fallen_back { ":u" } else { "" }].concat()
    }

    pub(crate) fn is_for_unused_core_type(&self) -> bool {
        self.is_for_unused_core_type
    }

    /// The value in the metric's unit. It is always finite. `None` if an input is missing or a divisor is zero.
    pub fn value(&self) -> Option<f64> {
        self.value.as_ref().ok().copied()
    }

    /// The weakest state of its inputs. A value from a vendor's mean latency is [`State::Estimated`]. One that is
    /// [`State::Partial`] comes from a lower bound, and may itself be too high or too low.
    pub fn state(&self) -> State {
        self.state
    }

    /// Why there is no value, in one line.
    pub fn cause(&self) -> Option<&str> {
        self.value.as_ref().err().map(String::as_str)
    }

    /// Whether the vendor's threshold says that it deserves a look. `None` without a threshold, or without its events.
    pub fn exceeds_threshold(&self) -> Option<bool> {
        self.exceeds_threshold
    }

    /// Why the value cannot be true, if it cannot: it is a share outside 0 to 100%, or one of top-down shares that do
    /// not add up, or the vendor's formula does not hold for this machine or target.
    pub fn implausibility(&self) -> Option<&str> {
        self.implausibility.as_deref()
    }
}

/// The name and the value, marked if it is not exact; or why there is none.
impl fmt::Display for MetricValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let core = self.metric.core_type().map(|core| format!(" on {core}")).unwrap_or_default();
        let value = match (&self.value, self.state) {
            (Err(cause), _) => format!("no value, because {cause}"),
            (Ok(value), State::Exact) => format!("{value:.3} {}", self.metric.unit()),
            (Ok(value), State::Estimated) => format!("about {value:.3} {}", self.metric.unit()),
            (Ok(value), _) => format!("{value:.3} {} (from incomplete counts)", self.metric.unit()),
        };
        let doubt =
            self.implausibility().map(|reason| format!(" (implausible: {reason})")).unwrap_or_default();
        let line = format!("{}{core}: {}{doubt}", self.name(), value.trim_end());
        f.pad(&crate::base::text::printable(&line))
    }
}
