//! Puts records into the order of time.
//!
//! A recorder empties one CPU's ring after another, so a sample can come before the mapping that explains it. But it
//! marks the end of each round over the rings, and nothing in a round is older than the newest record two rounds before.

/// The most records that wait, whatever the rounds. Some writers mark none.
const MOST_WAITING: usize = 1 << 21;

pub(super) struct TimeOrder<T> {
    waiting: Vec<(u64, T)>,
    /// The latest time when the last round ended.
    settled: u64,
    /// Whether records were let out before their round had ended.
    pub has_overflowed: bool,
}

impl<T> TimeOrder<T> {
    pub(super) fn new() -> Self {
        TimeOrder { waiting: Vec::new(), settled: 0, has_overflowed: false }
    }

    pub(super) fn push(&mut self, time: u64, item: T, mut release: impl FnMut(T)) {
        self.waiting.push((time, item));
        if self.waiting.len() >= MOST_WAITING {
            self.has_overflowed = true;
            self.sort();
            self.waiting.drain(..MOST_WAITING / 2).for_each(|(_, item)| release(item));
        }
    }

    /// Releases what no later round can come before.
    pub(super) fn end_round(&mut self, mut release: impl FnMut(T)) {
        self.sort();
        let count = self.waiting.partition_point(|(time, _)| *time <= self.settled);
        self.settled = self.waiting.last().map_or(self.settled, |(time, _)| *time);
        self.waiting.drain(..count).for_each(|(_, item)| release(item));
    }

    pub(super) fn finish(&mut self, release: impl FnMut(T)) {
        self.settled = u64::MAX;
        self.end_round(release);
    }

    /// The sort is stable, and finds the runs that the rings have in order already.
    fn sort(&mut self) {
        self.waiting.sort_by_key(|(time, _)| *time);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_record_waits_for_the_end_of_the_next_round() {
        let (mut order, mut released) = (super::TimeOrder::new(), Vec::new());
        for round in [[30, 10], [20, 50], [40, 60]] {
            round.into_iter().for_each(|time| order.push(time, time, |_| unreachable!()));
            order.end_round(|time| released.push(time));
        }
        assert_eq!(released, [10, 20, 30, 40, 50]);
        order.finish(|time| released.push(time));
        assert_eq!(released, [10, 20, 30, 40, 50, 60]);
    }
}
