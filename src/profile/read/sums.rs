//! What a row has of one group's counts, and the metrics that follow from them.
//!
//! The difference between two samples' counts is of all the code that ran between them. If both samples are in one
//! function, that is very likely the function's own; if not, it is partly another's. So a row's counts come from the
//! first kind, scaled up to the row's share. A function that seldom keeps the CPU from one sample to the next has too
//! few of those, and gets all differences and a mark.

use super::profile::{Doubt, RowMetric};
use crate::metric::portable::PortableMetric;

/// A value from fewer samples than this is marked.
pub(crate) const FEW_SAMPLES: u64 = 20;

/// The percentage points by which rounding can take a share outside 0 to 100%.
const ROUNDING: f64 = 0.5;

#[derive(Clone, Default)]
struct Differences {
    samples: u64,
    /// The sum of the samples' periods.
    weight: f64,
    /// For each member of the group.
    counts: Vec<f64>,
}

impl Differences {
    fn add(&mut self, period: u64, differences: &[u64]) {
        self.samples += 1;
        self.weight += period as f64;
        self.counts.resize(differences.len(), 0.0);
        self.counts.iter_mut().zip(differences).for_each(|(sum, &difference)| *sum += difference as f64);
    }
}

#[derive(Clone, Default)]
pub(super) struct GroupSums {
    all: Differences,
    /// Those between two samples of this row.
    own: Differences,
}

impl GroupSums {
    /// Adds a sample. `follows_own` says whether the group's last sample was of this row too.
    pub(super) fn add(&mut self, period: u64, differences: &[u64], follows_own: bool) {
        self.all.add(period, differences);
        if follows_own {
            self.own.add(period, differences);
        }
    }

    /// The value of `metric` for a row whose samples, of all groups, have the periods `weight`.
    pub(super) fn evaluate(&self, metric: &PortableMetric, weight: f64) -> RowMetric {
        let is_mixed = 2 * self.own.samples < self.all.samples;
        let used = if is_mixed { &self.all } else { &self.own };
        let counts: Vec<f64> = used.counts.iter().map(|count| count * (weight / used.weight)).collect();
        let value = metric.evaluate(&counts);
        let is_implausible =
            value.is_some_and(|value| metric.is_share && !(-ROUNDING..=100.0 + ROUNDING).contains(&value));
        let doubts = [
            (used.samples < FEW_SAMPLES, Doubt::FewSamples),
            (is_mixed, Doubt::Mixed),
            (is_implausible, Doubt::Implausible),
        ];
        RowMetric { value, doubt: doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt)) }
    }
}
