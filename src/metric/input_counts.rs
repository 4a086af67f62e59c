//! The counts that formulas read: without sysfs's scale, and summed over a row's CPUs, threads and PMU units.

use std::collections::BTreeMap;

use crate::backend::count::counts::Total;
use crate::backend::count::reading::{Reading, State};
use crate::base::sorting;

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

    fn plain(reading: Reading) -> InputCount {
        InputCount {
            count: reading.count().unwrap_or(0) as f64,
            state: reading.state(),
            enabled: reading.time_enabled(),
            running: reading.time_running(),
            counters: reading.parts(),
            units: 0,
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
            units: 0,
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
    /// `row` gives the row of a CPU and a thread.
    pub(super) fn new(total: Total<'_>, row: &impl Fn(Option<u32>, Option<u32>) -> K) -> Self {
        if total.parts().all(|part| part.cpu().is_none() && part.thread().is_none()) {
            let mut input = InputCount { units: 1, ..InputCount::plain(total.reading()) };
            if total.event().resolved().class.tool().is_some_and(|tool| tool.is_time()) {
                input.count /= 1e9;
            }
            return InputCounts::Everywhere(input);
        }
        let mut rows: BTreeMap<K, InputCount> = BTreeMap::new();
        let (mut units, mut lacks_a_unit) = (Vec::new(), false);
        for part in total.parts() {
            let (key, input) = (row(part.cpu(), part.thread()), InputCount::plain(part.reading()));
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

    pub(super) fn rows(&self) -> impl Iterator<Item = &K> {
        let rows = match self {
            InputCounts::Everywhere(_) => None,
            InputCounts::ByRow(rows) => Some(rows),
        };
        rows.into_iter().flat_map(BTreeMap::keys)
    }
}
