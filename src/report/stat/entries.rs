//! The lines of perf's layouts, in which a metric is beside one of its events or below it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use super::page::RowPage;
use crate::base::sorting;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::place::Place;
use crate::measure::rows::value_row::ValueRow;
use crate::metric::input_counts::weakness;

/// One line: an event, a metric, or both.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub place: Place,
    pub counters: usize,
    pub cgroup: Option<&'a Path>,
    pub row: Option<&'a CountRow>,
    pub metric: Option<&'a ValueRow>,
}

impl<'a> Entry<'a> {
    fn of_metric(metric: &'a ValueRow, counters: usize) -> Self {
        Entry {
            place: metric.place,
            counters,
            cgroup: metric.key.cgroup.as_deref(),
            row: None,
            metric: Some(metric),
        }
    }

    pub(super) fn is_system_wide(&self) -> bool {
        self.row.is_some_and(|row| row.counted.is_system_wide)
            || self.metric.is_some_and(|metric| metric.is_system_wide)
    }
}

/// Each metric goes with its least trustworthy event, so that a script which reads that row's share of the time reads the
/// metric's.
pub(super) fn entries<'a>(page: &RowPage<'a>) -> Vec<Entry<'a>> {
    let rows = &page.rows;
    let mut positions: HashMap<(usize, Place, Option<&Path>), Vec<usize>> = HashMap::new();
    if !page.metrics.is_empty() {
        for (position, row) in rows.iter().enumerate() {
            positions
                .entry((row.mention, row.key.place, row.key.cgroup.as_deref()))
                .or_default()
                .push(position);
        }
    }
    let (mut beside, mut loose) = (vec![Vec::new(); rows.len()], Vec::new());
    for &metric in &page.metrics {
        let row_of = |&mention: &usize| {
            let candidates = positions.get(&(mention, metric.key.place, metric.key.cgroup.as_deref()))?;
            let has_core_type =
                |&&position: &&usize| rows[position].core_type.as_deref() == metric.metric().core_type();
            candidates.iter().find(has_core_type).or(candidates.first()).copied()
        };
        let rank = |&position: &usize| {
            let row = rows[position];
            (Reverse(weakness(row.state())), !row.counted.class.is_opened(), beside[position].len())
        };
        match metric.sources.iter().filter_map(row_of).min_by_key(rank) {
            Some(position) => beside[position].push(metric),
            None => loose.push(metric),
        }
    }
    let mut entries = Vec::with_capacity(rows.len());
    for (&row, metrics) in rows.iter().zip(beside) {
        let (place, counters, cgroup) = (row.place, row.counters(), row.key.cgroup.as_deref());
        // A line has room for one value, and an event that the user named keeps its rate.
        let (first, rest) = metrics.split_at(metrics.len().min(usize::from(row.rate.is_none())));
        entries.push(Entry { place, counters, cgroup, row: Some(row), metric: first.first().copied() });
        entries.extend(rest.iter().map(|metric| Entry::of_metric(metric, counters)));
    }
    sorting::sort_by_key(&mut loose, |metric| {
        (metric.place, &metric.key.cgroup, metric.metric().core_type())
    });
    entries.extend(loose.into_iter().map(|metric| Entry::of_metric(metric, 0)));
    entries
}
