//! The rates beside counts, such as instructions per cycle.
//!
//! A rate is a small metric. It is evaluated in each run, from rows of one pass, place and cgroup that cover the same
//! CPUs and tasks, and a summary has the mean of those values.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use super::count_row::CountRow;
use super::mean::Mean;
use super::place::Place;
use crate::backend::count::reading::State;
use crate::base::cpus::CpuSet;
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::class::Class;

/// The rate beside one row.
#[derive(Clone)]
pub(crate) struct Rate {
    pub formula: &'static RateFormula,
    /// One for each run that has one. Only perf's default rows show a rate without any.
    values: Vec<f64>,
    /// Whether a count in it is an estimate.
    pub is_estimated: bool,
}

pub(crate) struct RateFormula {
    /// The event beside which it is shown. `None` is for rows that are chosen by their class.
    beside: Option<Generic>,
    dividend: Operand,
    divisor: Operand,
    factor: f64,
    pub label: &'static str,
    pub decimals: usize,
    /// The values that perf calls good.
    good: Option<RangeInclusive<f64>>,
}

#[derive(Clone, Copy)]
enum Operand {
    /// The row's own value.
    Own,
    /// This event, on the row's CPUs and at its privilege levels.
    Event(Generic),
    Slots,
    /// The seconds on the row's CPUs.
    OwnSeconds,
    /// The seconds on any CPU of the target.
    AllSeconds,
    /// The seconds by the clock.
    Elapsed,
}

impl Rate {
    pub(crate) fn value(&self) -> Option<f64> {
        Mean::of(self.values.iter().copied()).map(|mean| mean.value)
    }

    /// Whether it is past its threshold, if it has one.
    pub(crate) fn is_bad(&self) -> Option<bool> {
        Some(!self.formula.good.as_ref()?.contains(&self.value()?))
    }

    /// Whether it is a plain count per second, to be shown with a prefix such as `K`.
    pub(crate) fn is_per_second(&self) -> bool {
        std::ptr::eq(self.formula, &PER_SECOND)
    }

    pub(super) fn join(&mut self, later: &Rate) {
        // A run whose divisor has no count gives its row another rate.
        if std::ptr::eq(self.formula, later.formula) {
            self.values.extend(&later.values);
            self.is_estimated |= later.is_estimated;
        }
    }
}

const fn own_over(divisor: Operand, factor: f64, label: &'static str) -> RateFormula {
    RateFormula { beside: None, dividend: Operand::Own, divisor, factor, label, decimals: 3, good: None }
}

const fn ratio(event: Generic, base: Generic, factor: f64, label: &'static str) -> RateFormula {
    RateFormula { beside: Some(event), ..own_over(Operand::Event(base), factor, label) }
}

const fn miss_share(accesses: Generic, label: &'static str) -> RateFormula {
    ratio(accesses.misses(), accesses, 100.0, label)
}

static CPUS_UTILIZED: RateFormula = own_over(Operand::Elapsed, 1e-3, "CPUs utilized");
static SHARE_OF_SLOTS: RateFormula = own_over(Operand::Slots, 100.0, "% of slots");
static PER_SECOND: RateFormula = own_over(Operand::AllSeconds, 1.0, "/sec");

static BY_EVENT: [RateFormula; 12] = [
    RateFormula { beside: Some(Generic::CYCLES), ..own_over(Operand::OwnSeconds, 1e-9, "GHz") },
    ratio(Generic::INSTRUCTIONS, Generic::CYCLES, 1.0, "insn per cycle"),
    ratio(Generic::BRANCH_MISSES, Generic::BRANCHES, 100.0, "% of all branches"),
    ratio(Generic::CACHE_MISSES, Generic::CACHE_REFERENCES, 100.0, "% of all cache refs"),
    ratio(Generic::FRONTEND_STALLS, Generic::CYCLES, 100.0, "% frontend cycles idle"),
    ratio(Generic::BACKEND_STALLS, Generic::CYCLES, 100.0, "% backend cycles idle"),
    miss_share(Generic::L1D_LOADS, "% of all L1-dcache loads"),
    miss_share(Generic::L1D_PREFETCHES, "% of all L1-dcache prefetches"),
    miss_share(Generic::L1I_LOADS, "% of all L1-icache loads"),
    miss_share(Generic::LLC_LOADS, "% of all LLC loads"),
    miss_share(Generic::DTLB_LOADS, "% of all dTLB loads"),
    miss_share(Generic::ITLB_LOADS, "% of all iTLB loads"),
];

const fn perf_row(event: Generic, divisor: Operand, factor: f64, label: &'static str) -> RateFormula {
    RateFormula { beside: Some(event), decimals: 1, ..own_over(divisor, factor, label) }
}

const fn perf_miss_rate(
    beside: Generic,
    misses: Generic,
    accesses: Generic,
    label: &'static str,
) -> RateFormula {
    RateFormula {
        dividend: Operand::Event(misses),
        good: Some(0.0..=5.0),
        ..perf_row(beside, Operand::Event(accesses), 100.0, label)
    }
}

const fn perf_cache_row(beside: Generic, accesses: Generic, label: &'static str) -> RateFormula {
    perf_miss_rate(beside, accesses.misses(), accesses, label)
}

const fn perf_idle_share(stalls: Generic, label: &'static str, most: f64) -> RateFormula {
    RateFormula {
        decimals: 2,
        good: Some(0.0..=most),
        ..perf_row(stalls, Operand::Event(Generic::CYCLES), 1.0, label)
    }
}

/// perf's default rows, in its order.
static PERF_DEFAULTS: [RateFormula; 17] = [
    perf_row(Generic::CONTEXT_SWITCHES, Operand::AllSeconds, 1.0, "cs/sec  cs_per_second"),
    perf_row(Generic::CPU_CLOCK, Operand::Elapsed, 1e-3, "CPUs  CPUs_utilized"),
    perf_row(Generic::MIGRATIONS, Operand::AllSeconds, 1.0, "migrations/sec  migrations_per_second"),
    perf_row(Generic::PAGE_FAULTS, Operand::AllSeconds, 1.0, "faults/sec  page_faults_per_second"),
    perf_row(Generic::TASK_CLOCK, Operand::Elapsed, 1e-3, "CPUs  CPUs_utilized"),
    perf_cache_row(Generic::L1D_LOADS.misses(), Generic::L1D_LOADS, "%  l1d_miss_rate"),
    perf_cache_row(Generic::L1D_PREFETCHES, Generic::L1D_PREFETCHES, "%  l1_prefetch_miss_rate"),
    perf_cache_row(Generic::L1I_LOADS.misses(), Generic::L1I_LOADS, "%  l1i_miss_rate"),
    perf_cache_row(Generic::LLC_LOADS, Generic::LLC_LOADS, "%  llc_miss_rate"),
    perf_miss_rate(Generic::BRANCH_MISSES, Generic::BRANCH_MISSES, Generic::BRANCHES, "%  branch_miss_rate"),
    perf_row(Generic::BRANCHES, Operand::AllSeconds, 1e-6, "M/sec  branch_frequency"),
    perf_row(Generic::CYCLES, Operand::AllSeconds, 1e-9, "GHz  cycles_frequency"),
    RateFormula {
        good: Some(1.0..=f64::MAX),
        ..perf_row(
            Generic::INSTRUCTIONS,
            Operand::Event(Generic::CYCLES),
            1.0,
            "instructions  insn_per_cycle",
        )
    },
    perf_idle_share(Generic::FRONTEND_STALLS, "frontend_cycles_idle", 0.1),
    perf_idle_share(Generic::BACKEND_STALLS, "backend_cycles_idle", 0.2),
    perf_cache_row(Generic::DTLB_LOADS, Generic::DTLB_LOADS, "%  dtlb_miss_rate"),
    perf_cache_row(Generic::ITLB_LOADS, Generic::ITLB_LOADS, "%  itlb_miss_rate"),
];

/// Gives each row that `wants_rate` the first of evc's rates that the other rows allow.
pub(super) fn add(rows: &mut [CountRow], elapsed: Duration, wants_rate: impl Fn(&CountRow) -> bool) {
    let divisors = Divisors::new(rows, elapsed);
    let rate = |row: &CountRow| {
        if !wants_rate(row) {
            return None;
        }
        candidates(row).find_map(|formula| divisors.evaluate(formula, row))
    };
    let rates: Vec<Option<Rate>> = rows.iter().map(rate).collect();
    rows.iter_mut().zip(rates).for_each(|(row, rate)| row.rate = rate);
}

/// The rates that suit `row`, the most telling first.
fn candidates(row: &CountRow) -> impl Iterator<Item = &'static RateFormula> {
    let counted = &row.counted;
    let best = match counted.class {
        Class::Clock => Some(&CPUS_UTILIZED),
        Class::TopdownMetric(_) => Some(&SHARE_OF_SLOTS),
        _ => BY_EVENT.iter().find(|formula| formula.beside == counted.generic),
    };
    let is_plain_count = row.unit.is_empty() && !row.is_detail && counted.generic != Some(Generic::CYCLES);
    best.into_iter().chain(is_plain_count.then_some(&PER_SECOND))
}

/// The rows that perf shows for its default events: in its order, with its rates, and without those that only serve a
/// rate or that the machine lacks.
pub(super) fn perf_default_rows(rows: Vec<CountRow>, elapsed: Duration) -> Vec<CountRow> {
    let (divisors, mut shown) = (Divisors::new(&rows, elapsed), Vec::new());
    for formula in &PERF_DEFAULTS {
        for row in rows.iter().filter(|row| row.counted.generic == formula.beside) {
            if row.state() != State::Unsupported || formula.beside == Some(Generic::CYCLES) {
                let without_value = || Rate { formula, values: Vec::new(), is_estimated: false };
                let rate = divisors.evaluate(formula, row).unwrap_or_else(without_value);
                shown.push(CountRow { rate: Some(rate), ..row.clone() });
            }
        }
    }
    let cgroup_position = |row: &CountRow| rows.iter().position(|first| first.key.cgroup == row.key.cgroup);
    let core_type_position = |row: &CountRow| row.core_type.as_ref().and(row.counted.cpus.first());
    shown.sort_by_cached_key(|row| (cgroup_position(row), core_type_position(row)));
    shown
}

/// An operand's value in one run.
#[derive(Clone, Copy, Default)]
struct Amount {
    value: f64,
    is_estimated: bool,
}

impl Amount {
    /// A lower bound gives no rate.
    fn of(row: &CountRow) -> Option<Amount> {
        match row.state() {
            State::Partial => None,
            state => Some(Amount { value: row.mean()?.value, is_estimated: state == State::Estimated }),
        }
    }
}

/// The rows of one pass that other rows can be divided by.
struct Divisors<'a> {
    by_place: HashMap<(Place, Option<&'a Path>), Vec<&'a CountRow>>,
    /// The CPUs that any row covers.
    all_cpus: CpuSet,
    elapsed: Duration,
}

impl<'a> Divisors<'a> {
    fn new(rows: &'a [CountRow], elapsed: Duration) -> Self {
        let (mut by_place, mut all_cpus) = (HashMap::<_, Vec<&CountRow>>::new(), CpuSet::default());
        for row in
            rows.iter().filter(|row| row.counted.generic.is_some() || row.counted.class == Class::Slots)
        {
            by_place.entry((row.place, row.key.cgroup.as_deref())).or_default().push(row);
            all_cpus = all_cpus.union(&row.counted.cpus);
        }
        // The widest row is tried first, so that a total is used in preference to its parts.
        for rows in by_place.values_mut() {
            sorting::sort_by_key(rows, |row| std::cmp::Reverse(row.counted.cpus.len()));
        }
        Divisors { by_place, all_cpus, elapsed }
    }

    fn evaluate(&self, formula: &'static RateFormula, row: &CountRow) -> Option<Rate> {
        Amount::of(row)?;
        let (dividend, divisor) = (self.amount(formula.dividend, row)?, self.amount(formula.divisor, row)?);
        if divisor.value <= 0.0 {
            return None;
        }
        let value = formula.factor * dividend.value / divisor.value;
        Some(Rate {
            formula,
            values: vec![value],
            is_estimated: dividend.is_estimated || divisor.is_estimated,
        })
    }

    fn amount(&self, operand: Operand, row: &CountRow) -> Option<Amount> {
        let own = &row.counted;
        // A clock runs at every privilege level, whatever its `exclude_` bits say.
        let seconds_on = |cpus: &CpuSet| {
            let milliseconds = self.sum_covering(row, cpus, |other| other.counted.class == Class::Clock)?;
            Some(Amount { value: milliseconds.value / 1e3, ..milliseconds })
        };
        let has_same_levels = |other: &CountRow| other.counted.excludes == own.excludes;
        match operand {
            Operand::Own => Amount::of(row),
            Operand::Event(event) => self.sum_covering(row, &own.cpus, |other| {
                other.counted.generic == Some(event) && has_same_levels(other)
            }),
            Operand::Slots => self.sum_covering(row, &own.cpus, |other| {
                other.counted.class == Class::Slots && has_same_levels(other)
            }),
            Operand::OwnSeconds => seconds_on(&own.cpus),
            Operand::AllSeconds => seconds_on(&self.all_cpus.union(&own.cpus)),
            Operand::Elapsed => Some(Amount { value: self.elapsed.as_secs_f64(), is_estimated: false }),
        }
    }

    /// The sum of rows that `is_wanted`, that count the same tasks in the same place as `row`, and that together cover
    /// each of `cpus` exactly once.
    fn sum_covering(
        &self,
        row: &CountRow,
        cpus: &CpuSet,
        is_wanted: impl Fn(&CountRow) -> bool,
    ) -> Option<Amount> {
        let tasks = |row: &CountRow| (row.counted.has_children, row.counted.is_system_wide);
        let (mut sum, mut uncovered) = (Amount::default(), cpus.clone());
        for other in self.by_place.get(&(row.place, row.key.cgroup.as_deref()))? {
            if is_wanted(other)
                && tasks(other) == tasks(row)
                && other.counted.cpus.without(&uncovered).is_empty()
                && let Some(amount) = Amount::of(other)
            {
                sum = Amount {
                    value: sum.value + amount.value,
                    is_estimated: sum.is_estimated || amount.is_estimated,
                };
                uncovered = uncovered.without(&other.counted.cpus);
                if uncovered.is_empty() {
                    return Some(sum);
                }
            }
        }
        None
    }
}
