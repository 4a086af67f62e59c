//! What a row has of one group's counts, and the metrics that follow from them.
//!
//! The difference between two samples' counts is of all the code that ran between them. If both samples are in one
//! function, that is very likely the function's own; if not, it is partly another's. So a row's counts come from the
//! first kind, scaled up to the row's share. That fails for a function that seldom keeps the CPU from one sample to the
//! next, whose samples then follow each other only by chance. It gets all differences and a mark.

use super::profile::{Doubt, RowMetric};
use crate::metric::portable::PortableMetric;

/// A value from fewer samples than this is marked.
pub(crate) const FEW_SAMPLES: u64 = 20;

/// The percentage points by which rounding can take a share outside 0 to 100%.
const ROUNDING: f64 = 0.5;

/// With this share of the samples, a row has too little other code around it for a mark.
const NEARLY_ALL: f64 = 0.97;

#[derive(Clone, Default)]
struct Differences {
    samples: u64,
    /// The sum of the samples' periods.
    weight: f64,
    /// For each member of the group. It is NaN for one that cannot count.
    counts: Vec<f64>,
}

impl Differences {
    fn add(&mut self, period: u64, differences: &[f64]) {
        self.samples += 1;
        self.weight += period as f64;
        self.counts.resize(differences.len(), 0.0);
        self.counts.iter_mut().zip(differences).for_each(|(sum, &difference)| *sum += difference);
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
    pub(super) fn add(&mut self, period: u64, differences: &[f64], follows_own: bool) {
        self.all.add(period, differences);
        if follows_own {
            self.own.add(period, differences);
        }
    }

    /// Whether the row runs in stretches that are shorter than a sampling period. If they are far shorter, a sample
    /// follows one of its own as often as the row's `share` of all samples says; if they are far longer, always.
    fn is_mixed(&self, share: f64) -> bool {
        let halfway = if share < NEARLY_ALL { (1.0 + share) / 2.0 } else { 0.5 };
        (self.own.samples as f64) < halfway * self.all.samples as f64
    }

    /// The value of `metric` for a row whose samples, of all groups, have the periods `weight` and are a `share` of
    /// its table's samples.
    pub(super) fn evaluate(&self, metric: &PortableMetric, weight: f64, share: f64) -> RowMetric {
        let is_mixed = self.is_mixed(share);
        let used = if is_mixed { &self.all } else { &self.own };
        let counts: Vec<f64> = used.counts.iter().map(|count| count * (weight / used.weight)).collect();
        let value = metric.evaluate(&counts);
        let is_implausible =
            value.is_some_and(|value| metric.is_share && !(-ROUNDING..=100.0 + ROUNDING).contains(&value));
        // A ratio is the same for twice the counts.
        let doubled = metric.evaluate(&Vec::from_iter(counts.iter().map(|count| 2.0 * count)));
        let is_scaled = used.weight != weight && doubled != value;
        let doubts = [
            (used.samples < FEW_SAMPLES, Doubt::FewSamples),
            (is_mixed, Doubt::Mixed),
            (is_implausible, Doubt::Implausible),
            (is_scaled, Doubt::Scaled),
        ];
        RowMetric { value, doubt: doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt)) }
    }
}

#[cfg(test)]
mod tests {
    /// Whether a row is mixed that has the samples for which `is_own` holds, among a thousand.
    fn is_mixed(is_own: impl FnMut(u32) -> bool) -> bool {
        let samples = Vec::from_iter((0..1000).map(is_own));
        let mut sums = super::GroupSums::default();
        samples.windows(2).filter(|pair| pair[1]).for_each(|pair| sums.add(1, &[1.0], pair[0]));
        sums.is_mixed(sums.all.samples as f64 / 1000.0)
    }

    #[test]
    fn short_calls_are_marked_whatever_their_share_and_long_ones_are_not() {
        let mut dice = fastrand::Rng::with_seed(1);
        for percent in [20, 50, 70, 90] {
            assert!(is_mixed(|_| dice.u32(0..100) < percent), "{percent}%");
            assert!(!is_mixed(|sample| sample % 100 < percent), "{percent}%");
        }
        assert!(!is_mixed(|_| dice.u32(0..100) < 99));
    }
}
