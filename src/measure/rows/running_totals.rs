//! Each event's sum over the intervals so far, for outputs that want a counter.

use std::collections::HashMap;

use super::Rows;
use super::key::Key;

/// A sum never falls, as a scaled count of the whole run can. A row that an interval lacks is forgotten.
#[derive(Debug, Default)]
pub(crate) struct RunningTotals(HashMap<Key, f64>);

impl RunningTotals {
    pub(crate) fn add(&mut self, interval: &Rows) {
        let mut totals = HashMap::with_capacity(interval.counts.len());
        for row in &interval.counts {
            let (earlier, own) = (self.get(&row.key), row.mean().map(|mean| mean.value));
            if let Some(total) = [earlier, own].into_iter().flatten().reduce(|earlier, own| earlier + own) {
                totals.insert(row.key.clone(), total);
            }
        }
        self.0 = totals;
    }

    /// `None` if no interval has had a count.
    pub(crate) fn get(&self, key: &Key) -> Option<f64> {
        self.0.get(key).copied()
    }
}
