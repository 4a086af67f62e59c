//! The rates beside counts, such as instructions per cycle. They go by what an event is, never by its name.

use std::collections::HashMap;
use std::time::Duration;

use super::place::Place;
use super::row::{Rate, Row};
use crate::backend::count::reading::State;
use crate::base::generic::Generic;
use crate::compile::class::Class;

/// The rows that can be divided by each other, which are those of one place and cgroup.
pub(super) struct Neighbours<'a> {
    by_place: HashMap<(Place, Option<&'a str>), Vec<&'a Row>>,
}

/// A lower bound gives no rate.
pub(super) fn usable_value(row: &Row) -> Option<f64> {
    row.mean().filter(|_| row.state() != State::Partial).map(|mean| mean.value)
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(rows: &'a [Row]) -> Self {
        let mut by_place: HashMap<_, Vec<&Row>> = HashMap::new();
        let can_divide = |row: &&Row| row.identity.generic.is_some() || row.identity.class == Class::Slots;
        for row in rows.iter().filter(can_divide) {
            by_place.entry((row.place, row.cgroup.as_deref())).or_default().push(row);
        }
        Neighbours { by_place }
    }

    fn find(&self, row: &Row, is_it: impl Fn(&Row) -> bool) -> Option<f64> {
        let others = self.by_place.get(&(row.place, row.cgroup.as_deref()))?;
        others.iter().filter(|other| is_it(other)).find_map(|other| usable_value(other))
    }

    /// The value of a row with the same core type and filters as `row`.
    fn alike(&self, row: &Row, is_it: impl Fn(&Row) -> bool) -> Option<f64> {
        let scope = |row: &Row| (row.identity.core_type, row.identity.filters);
        self.find(row, |other| is_it(other) && scope(other) == scope(row))
    }

    pub(super) fn generic(&self, row: &Row, wanted: Generic) -> Option<f64> {
        self.alike(row, |other| other.identity.generic == Some(wanted))
    }

    /// The time on CPUs, of all core types together.
    pub(super) fn seconds(&self, row: &Row) -> Option<f64> {
        Some(self.find(row, |other| other.identity.class == Class::Clock)? / 1e3)
    }
}

pub(super) fn divide(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor > 0.0).then(|| dividend / divisor)
}

/// An event, the event to divide it by, a factor, and the words for the result.
const RATIOS: [(Generic, Generic, f64, &str); 11] = [
    (Generic::INSTRUCTIONS, Generic::CYCLES, 1.0, "insn per cycle"),
    (Generic::BRANCH_MISSES, Generic::BRANCHES, 100.0, "% of all branches"),
    (Generic::CACHE_MISSES, Generic::CACHE_REFERENCES, 100.0, "% of all cache refs"),
    (Generic::FRONTEND_STALLS, Generic::CYCLES, 100.0, "% frontend cycles idle"),
    (Generic::BACKEND_STALLS, Generic::CYCLES, 100.0, "% backend cycles idle"),
    (Generic::L1D_LOADS.misses(), Generic::L1D_LOADS, 100.0, "% of all L1-dcache loads"),
    (Generic::L1D_PREFETCHES.misses(), Generic::L1D_PREFETCHES, 100.0, "% of all L1-dcache prefetches"),
    (Generic::L1I_LOADS.misses(), Generic::L1I_LOADS, 100.0, "% of all L1-icache loads"),
    (Generic::LLC_LOADS.misses(), Generic::LLC_LOADS, 100.0, "% of all LLC loads"),
    (Generic::DTLB_LOADS.misses(), Generic::DTLB_LOADS, 100.0, "% of all dTLB loads"),
    (Generic::ITLB_LOADS.misses(), Generic::ITLB_LOADS, 100.0, "% of all iTLB loads"),
];

/// Gives each row evc's rate for it, if the other rows allow one.
pub(super) fn add(rows: &mut [Row], elapsed: Duration) {
    let neighbours = Neighbours::new(rows);
    let rates: Vec<_> = rows.iter().map(|row| rate(row, &neighbours, elapsed)).collect();
    for (row, rate) in rows.iter_mut().zip(rates) {
        row.rate = rate.map(|(value, label)| Rate { value: Some(value), decimals: 3, label, is_bad: None });
    }
}

fn rate(row: &Row, neighbours: &Neighbours<'_>, elapsed: Duration) -> Option<(f64, &'static str)> {
    let own = usable_value(row)?;
    if row.identity.class == Class::Clock {
        return Some((divide(own / 1e3, elapsed.as_secs_f64())?, "CPUs utilized"));
    }
    ratio(row, own, neighbours).or_else(|| per_second(row, divide(own, neighbours.seconds(row)?)?))
}

fn ratio(row: &Row, own: f64, neighbours: &Neighbours<'_>) -> Option<(f64, &'static str)> {
    if row.identity.class.is_topdown_metric() {
        let slots = neighbours.alike(row, |other| other.identity.class == Class::Slots)?;
        return Some((divide(100.0 * own, slots)?, "% of slots"));
    }
    let &(_, base, factor, label) = RATIOS.iter().find(|(event, ..)| Some(*event) == row.identity.generic)?;
    Some((divide(factor * own, neighbours.generic(row, base)?)?, label))
}

fn per_second(row: &Row, rate: f64) -> Option<(f64, &'static str)> {
    match rate {
        _ if !row.unit.is_empty() || row.is_detail => None,
        // The clock is for all core types together, so it gives no one type's frequency.
        _ if row.identity.generic == Some(Generic::CYCLES) => {
            row.identity.core_type.is_none().then_some((rate / 1e9, "GHz"))
        }
        1e9.. => Some((rate / 1e9, "G/sec")),
        1e6.. => Some((rate / 1e6, "M/sec")),
        1e3.. => Some((rate / 1e3, "K/sec")),
        _ => Some((rate, "/sec")),
    }
}
