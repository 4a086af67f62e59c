//! A count, with how far it can be trusted.

use std::fmt;

/// How far a [`Reading`] can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// It counted all the time.
    Exact,
    /// It shared a counter, and its count is scaled up to the whole time.
    Estimated,
    /// It is a lower bound. Some part has no count, or stopped early; or a task spent time on CPUs that the event does not cover,
    /// which cannot be told from multiplexing and is not scaled for.
    Partial,
    /// It never got a counter, was never enabled, or had nothing that it could count. There is no count.
    NeverScheduled,
    /// The kernel or the machine does not have it, or its counter is dead. There is no count.
    Unsupported,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["exact", "estimated", "partial", "never scheduled", "unsupported"][*self as usize])
    }
}

impl State {
    /// The name in JSON output, such as `never-scheduled`.
    pub fn as_str(self) -> &'static str {
        ["exact", "estimated", "partial", "never-scheduled", "unsupported"][self as usize]
    }

    fn has_count(self) -> bool {
        matches!(self, State::Exact | State::Estimated | State::Partial)
    }
}

/// One count, or the sum of several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    state: State,
    raw: u64,
    count: u64,
    value: f64,
    enabled: u64,
    running: u64,
    parts: usize,
}

impl Reading {
    pub(super) const UNSUPPORTED: Reading =
        Reading { state: State::Unsupported, raw: 0, count: 0, value: 0.0, enabled: 0, running: 0, parts: 1 };

    /// Of a CPU that ran with no event open on it.
    pub(super) const MISSED: Reading = Reading { state: State::Partial, parts: 0, ..Reading::UNSUPPORTED };

    pub(super) fn new(state: State, raw: u64, [enabled, running]: [u64; 2], scale: f64) -> Self {
        Reading { state, raw, count: raw, value: raw as f64 * scale, enabled, running, parts: 1 }
    }

    pub(super) fn with_count(self, count: u64, scale: f64) -> Self {
        Reading { count, value: count as f64 * scale, ..self }
    }

    /// A reading from the numbers that its methods gave. `None` if the state has a count and `scaled` lacks it.
    pub(crate) fn restored(
        state: State,
        raw: u64,
        scaled: Option<(u64, f64)>,
        [enabled, running]: [u64; 2],
        parts: usize,
    ) -> Option<Self> {
        let (count, value) = if state.has_count() { scaled? } else { (raw, raw as f64) };
        Some(Reading { state, raw, count, value, enabled, running, parts })
    }

    /// What was really counted, which for an estimate is a lower bound.
    pub(crate) fn unscaled(self, scale: f64) -> Self {
        let state = if self.state == State::Estimated { State::Partial } else { self.state };
        Reading { state, ..self.with_count(self.raw, scale) }
    }

    pub(crate) fn plus(self, other: Reading) -> Reading {
        let state = match (self.state, other.state) {
            (a, b) if a == b => a,
            (State::Exact | State::Estimated, State::Exact | State::Estimated) => State::Estimated,
            (a, b) if a.has_count() || b.has_count() => State::Partial,
            _ => State::NeverScheduled,
        };
        Reading {
            state,
            raw: self.raw.saturating_add(other.raw),
            count: self.count.saturating_add(other.count),
            value: self.value + other.value,
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
            parts: self.parts + other.parts,
        }
    }

    /// How far it can be trusted.
    pub fn state(&self) -> State {
        self.state
    }

    /// How often the event happened, scaled up if it is [`State::Estimated`]. `None` if there is no count.
    pub fn count(&self) -> Option<u64> {
        self.state.has_count().then_some(self.count)
    }

    /// [`count`](Self::count) in the event's unit, such as MiB or milliseconds.
    pub fn value(&self) -> Option<f64> {
        self.state.has_count().then_some(self.value)
    }

    /// What the kernel counted, before any scaling. This is 0 where there is no count.
    pub fn raw(&self) -> u64 {
        self.raw
    }

    /// The nanoseconds for which it should have counted. A task's time on a core type or CPU is given to the part
    /// that covers it, and to no other.
    pub fn time_enabled(&self) -> u64 {
        self.enabled
    }

    /// The nanoseconds for which it did count.
    pub fn time_running(&self) -> u64 {
        self.running
    }

    /// The share of its time for which it counted, from 0 to 1.
    pub fn coverage(&self) -> f64 {
        match self.enabled {
            0 => f64::from(u8::from(!matches!(self.state, State::NeverScheduled | State::Partial))),
            enabled => self.running as f64 / enabled as f64,
        }
    }

    /// How many counters it sums.
    pub fn parts(&self) -> usize {
        self.parts
    }
}

/// The value, marked if it is not exact; or why there is none.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = if self.value == self.count as f64 {
            self.count.to_string()
        } else {
            format!("{:.2}", self.value)
        };
        f.pad(&match self.state {
            State::Exact => number,
            State::Estimated => format!("about {number}"),
            State::Partial => format!("at least {number}"),
            State::NeverScheduled => "not counted".into(),
            State::Unsupported => "not supported".into(),
        })
    }
}
