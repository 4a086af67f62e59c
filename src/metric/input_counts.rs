//! The counts that formulas read: without sysfs's scale, and summed over a row's CPUs, threads and PMU units.

use std::collections::BTreeMap;

use crate::backend::count::counts::{Part, Total};
use crate::backend::count::reading::State;
use crate::base::attr::Field;
use crate::base::sorting;
use crate::compile::class::Class;

/// The count of one input in one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputCount {
    /// The count, scaled up for multiplexing. The times of tool events are in seconds.
    pub count: f64,
    pub state: State,
    /// In nanoseconds, summed over its counters.
    pub enabled: u64,
    pub running: u64,
    pub counters: usize,
    pub units: usize,
    pub levels: Levels,
    /// Whether the kernel counts it, unlike `duration_time`.
    pub is_opened: bool,
}

/// The privilege levels that an input was counted at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Levels {
    /// All of them, or they make no difference to it, as to a clock.
    All,
    /// Only those that the formula names, as in `cycles:u`.
    AsWritten,
    /// Only user space, since the kernel refused more.
    FellBack,
}

/// Ranks states from the most trustworthy to the least.
pub(crate) fn weakness(state: State) -> u8 {
    match state {
        State::Exact => 0,
        State::Estimated => 1,
        State::Partial => 2,
        State::NeverScheduled => 3,
        State::Unsupported => 4,
    }
}

pub(crate) fn weaker(one: State, other: State) -> State {
    std::cmp::max_by_key(one, other, |&state| weakness(state))
}

impl InputCount {
    pub(crate) fn has_count(&self) -> bool {
        weakness(self.state) <= weakness(State::Partial)
    }

    fn of(part: &Part<'_>) -> InputCount {
        let (reading, event) = (part.reading(), part.event());
        let written = &event.resolved().attr;
        let levels = if event.class() == Class::Clock || !event.class().is_opened() {
            Levels::All
        } else if written.has(Field::EXCLUDE_KERNEL) || written.has(Field::EXCLUDE_USER) {
            Levels::AsWritten
        } else if part.attr().has(Field::EXCLUDE_KERNEL) {
            Levels::FellBack
        } else {
            Levels::All
        };
        let divisor = if event.class().tool().is_some_and(|tool| tool.is_time()) { 1e9 } else { 1.0 };
        InputCount {
            count: reading.count().unwrap_or(0) as f64 / divisor,
            state: reading.state(),
            enabled: reading.time_enabled(),
            running: reading.time_running(),
            counters: reading.parts(),
            units: 0,
            levels,
            is_opened: event.class().is_opened(),
        }
    }

    fn plus(self, other: InputCount) -> InputCount {
        InputCount {
            count: self.count + other.count,
            state: if self.has_count() == other.has_count() {
                weaker(self.state, other.state)
            } else {
                State::Partial
            },
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
            counters: self.counters + other.counters,
            ..self
        }
    }
}

/// The counts of one input, for all rows.
pub(super) enum InputCounts<K> {
    /// One count serves all rows, as for `duration_time` or an unsupported event.
    Everywhere(InputCount),
    ByRow(BTreeMap<K, InputCount>),
}

impl<K: Ord + Clone> InputCounts<K> {
    /// Reads `total`, or its part on the core PMU of type `core`. `row` gives the row of a CPU and a thread.
    pub(super) fn new(
        total: Total<'_>,
        core: Option<u32>,
        row: &impl Fn(Option<u32>, Option<u32>) -> K,
    ) -> Self {
        let parts: Vec<Part<'_>> =
            core.map_or_else(|| total.parts().collect(), |core| total.parts_on_core_type(core));
        if parts.iter().all(|part| part.cpu().is_none() && part.thread().is_none())
            && let Some(sum) = parts.iter().map(InputCount::of).reduce(InputCount::plus)
        {
            return InputCounts::Everywhere(InputCount { units: 1, ..sum });
        }
        let mut rows: BTreeMap<K, InputCount> = BTreeMap::new();
        let (mut units, mut lacks_a_unit) = (Vec::new(), false);
        for part in &parts {
            let (key, input) = (row(part.cpu(), part.thread()), InputCount::of(part));
            lacks_a_unit |= input.state == State::Unsupported;
            units.push((key.clone(), part.event().index()));
            rows.entry(key).and_modify(|sum| *sum = sum.plus(input)).or_insert(input);
        }
        for (key, _) in sorting::distinct(units) {
            rows.entry(key).and_modify(|input| input.units += 1);
        }
        // A PMU unit that the kernel refused belongs to no row, so the sum in every row is partial.
        if lacks_a_unit {
            rows.retain(|_, input| input.state != State::Unsupported);
            rows.values_mut().for_each(|input| input.state = weaker(input.state, State::Partial));
        }
        InputCounts::ByRow(rows)
    }

    pub(super) fn get(&self, row: &K) -> Option<InputCount> {
        match self {
            InputCounts::Everywhere(input) => Some(*input),
            InputCounts::ByRow(rows) => rows.get(row).copied(),
        }
    }

    /// Whether any row has a count above 0.
    pub(super) fn has_risen(&self) -> bool {
        match self {
            InputCounts::Everywhere(input) => input.count > 0.0,
            InputCounts::ByRow(rows) => rows.values().any(|input| input.count > 0.0),
        }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &K> {
        let rows = match self {
            InputCounts::Everywhere(_) => None,
            InputCounts::ByRow(rows) => Some(rows),
        };
        rows.into_iter().flat_map(BTreeMap::keys)
    }
}
