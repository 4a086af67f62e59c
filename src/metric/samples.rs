//! Counts as formulas take them: raw, without any scale of sysfs, and summed over a row's CPUs, threads and units.

use std::collections::BTreeMap;

use crate::backend::count::counts::Total;
use crate::backend::count::reading::{Reading, State};
use crate::base::sorting;

/// One input in one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// Scaled up for multiplexing. Times that evc supplies are in seconds.
    pub count: f64,
    pub state: State,
    /// In nanoseconds, summed over its counters.
    pub enabled: u64,
    pub running: u64,
    pub counters: usize,
    pub units: usize,
}

/// From the most trustworthy to the least.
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

impl Sample {
    pub(crate) fn has_count(&self) -> bool {
        weakness(self.state) <= weakness(State::Partial)
    }

    fn plain(reading: Reading) -> Sample {
        Sample {
            count: reading.count().unwrap_or(0) as f64,
            state: reading.state(),
            enabled: reading.time_enabled(),
            running: reading.time_running(),
            counters: reading.parts(),
            units: 0,
        }
    }

    fn plus(self, other: Sample) -> Sample {
        Sample {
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

/// An input in every row.
pub(super) enum Samples<K> {
    /// It has one value for all rows, as the time that has passed does, or the lack of an event.
    Everywhere(Sample),
    ByRow(BTreeMap<K, Sample>),
}

impl<K: Ord + Clone> Samples<K> {
    /// `row` gives the row of a CPU and a thread.
    pub(super) fn new(total: Total<'_>, row: &impl Fn(Option<u32>, Option<u32>) -> K) -> Self {
        if total.parts().all(|part| part.cpu().is_none() && part.thread().is_none()) {
            let mut sample = Sample { units: 1, ..Sample::plain(total.reading()) };
            if total.event().resolved().class.figure().is_some_and(|tool| tool.is_time()) {
                sample.count /= 1e9;
            }
            return Samples::Everywhere(sample);
        }
        let mut rows: BTreeMap<K, Sample> = BTreeMap::new();
        let (mut units, mut lacks_a_unit) = (Vec::new(), false);
        for part in total.parts() {
            let (key, sample) = (row(part.cpu(), part.thread()), Sample::plain(part.reading()));
            lacks_a_unit |= sample.state == State::Unsupported;
            units.push((key.clone(), part.event().index()));
            rows.entry(key).and_modify(|sum| *sum = sum.plus(sample)).or_insert(sample);
        }
        for (key, _) in sorting::distinct(units) {
            rows.entry(key).and_modify(|sample| sample.units += 1);
        }
        // A unit that the kernel refused is in no row, and makes the sum of the others incomplete in all of them.
        if lacks_a_unit {
            rows.retain(|_, sample| sample.state != State::Unsupported);
            rows.values_mut().for_each(|sample| sample.state = weaker(sample.state, State::Partial));
        }
        Samples::ByRow(rows)
    }

    pub(super) fn get(&self, row: &K) -> Option<Sample> {
        match self {
            Samples::Everywhere(sample) => Some(*sample),
            Samples::ByRow(rows) => rows.get(row).copied(),
        }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &K> {
        let rows = match self {
            Samples::Everywhere(_) => None,
            Samples::ByRow(rows) => Some(rows),
        };
        rows.into_iter().flat_map(BTreeMap::keys)
    }
}
