//! What is counted when no event is named, and which rows and rates perf makes of that.

use std::time::Duration;

use super::rates::{Neighbours, divide, usable_value};
use super::row::{Rate, Row};
use crate::backend::count::reading::State;
use crate::base::generic::Generic;
use crate::machine::Machine;

/// What each `-d` adds. Here and below each pair is a group, so that its ratio is of the same moments.
const DETAILS: [&str; 3] = [
    "{L1-dcache-loads,L1-dcache-load-misses}:W,{LLC-loads,LLC-load-misses}:W",
    "{L1-icache-loads,L1-icache-load-misses}:W,{dTLB-loads,dTLB-load-misses}:W,{iTLB-loads,iTLB-load-misses}:W",
    "{L1-dcache-prefetches,L1-dcache-prefetch-misses}:W",
];

pub(super) fn details(machine: &Machine, level: u8) -> &'static [&'static str] {
    let is_wanted = level > 0 && machine.core_pmus().next().is_some();
    if is_wanted { &DETAILS[..DETAILS.len().min(level.into())] } else { &[] }
}

pub(super) fn events(machine: &Machine, is_system: bool, imitates_perf: bool) -> Vec<&'static str> {
    let clock = if is_system { "cpu-clock" } else { "task-clock" };
    let hardware = match (imitates_perf, machine.core_pmus().next().is_some()) {
        (false, true) => Some("{cycles,instructions}:W,{branches,branch-misses}:W"),
        (false, false) => None,
        (true, true) => Some(
            "{cpu-cycles,instructions,stalled-cycles-frontend,stalled-cycles-backend}:W,{branches,branch-misses}:W",
        ),
        (true, false) => Some("cpu-cycles"),
    };
    [clock, "context-switches,cpu-migrations,page-faults"].into_iter().chain(hardware).collect()
}

/// One of perf's default rows.
struct Line {
    event: Generic,
    formula: Formula,
    label: &'static str,
    decimals: usize,
    /// The values that perf calls good.
    good: Option<std::ops::RangeInclusive<f64>>,
}

enum Formula {
    /// The count, over this many, in each second on a CPU.
    PerSecond(f64),
    CpusUtilized,
    Ratio(Generic, Generic),
    /// The misses of these accesses, as a percentage.
    MissRate(Generic, Generic),
}

const fn line(event: Generic, formula: Formula, label: &'static str) -> Line {
    Line { event, formula, label, decimals: 1, good: None }
}

const fn miss_rate(shown: Generic, accesses: Generic, label: &'static str) -> Line {
    Line { good: Some(0.0..=5.0), ..line(shown, Formula::MissRate(accesses.misses(), accesses), label) }
}

const fn idle_share(stalls: Generic, label: &'static str, most: f64) -> Line {
    Line {
        decimals: 2,
        good: Some(0.0..=most),
        ..line(stalls, Formula::Ratio(stalls, Generic::CYCLES), label)
    }
}

/// In perf's order.
const LINES: [Line; 17] = [
    line(Generic::CONTEXT_SWITCHES, Formula::PerSecond(1.0), "cs/sec  cs_per_second"),
    line(Generic::CPU_CLOCK, Formula::CpusUtilized, "CPUs  CPUs_utilized"),
    line(Generic::MIGRATIONS, Formula::PerSecond(1.0), "migrations/sec  migrations_per_second"),
    line(Generic::PAGE_FAULTS, Formula::PerSecond(1.0), "faults/sec  page_faults_per_second"),
    line(Generic::TASK_CLOCK, Formula::CpusUtilized, "CPUs  CPUs_utilized"),
    miss_rate(Generic::L1D_LOADS.misses(), Generic::L1D_LOADS, "%  l1d_miss_rate"),
    miss_rate(Generic::L1D_PREFETCHES, Generic::L1D_PREFETCHES, "%  l1_prefetch_miss_rate"),
    miss_rate(Generic::L1I_LOADS.misses(), Generic::L1I_LOADS, "%  l1i_miss_rate"),
    miss_rate(Generic::LLC_LOADS, Generic::LLC_LOADS, "%  llc_miss_rate"),
    Line {
        good: Some(0.0..=5.0),
        ..line(
            Generic::BRANCH_MISSES,
            Formula::MissRate(Generic::BRANCH_MISSES, Generic::BRANCHES),
            "%  branch_miss_rate",
        )
    },
    line(Generic::BRANCHES, Formula::PerSecond(1e6), "M/sec  branch_frequency"),
    line(Generic::CYCLES, Formula::PerSecond(1e9), "GHz  cycles_frequency"),
    Line {
        good: Some(1.0..=f64::MAX),
        ..line(
            Generic::INSTRUCTIONS,
            Formula::Ratio(Generic::INSTRUCTIONS, Generic::CYCLES),
            "instructions  insn_per_cycle",
        )
    },
    idle_share(Generic::FRONTEND_STALLS, "frontend_cycles_idle", 0.1),
    idle_share(Generic::BACKEND_STALLS, "backend_cycles_idle", 0.2),
    miss_rate(Generic::DTLB_LOADS, Generic::DTLB_LOADS, "%  dtlb_miss_rate"),
    miss_rate(Generic::ITLB_LOADS, Generic::ITLB_LOADS, "%  itlb_miss_rate"),
];

impl Line {
    fn rate(&self, row: &Row, neighbours: &Neighbours<'_>, elapsed: Duration) -> Rate {
        let ratio = |top, bottom| divide(neighbours.generic(row, top)?, neighbours.generic(row, bottom)?);
        let value = usable_value(row).and_then(|own| match self.formula {
            Formula::PerSecond(unit) => divide(own / unit, neighbours.seconds(row)?),
            Formula::CpusUtilized => divide(own / 1e3, elapsed.as_secs_f64()),
            Formula::Ratio(top, bottom) => ratio(top, bottom),
            Formula::MissRate(misses, accesses) => Some(100.0 * ratio(misses, accesses)?),
        });
        let is_bad = value.zip(self.good.as_ref()).map(|(value, good)| !good.contains(&value));
        Rate { value, decimals: self.decimals, label: self.label, is_bad }
    }
}

/// The rows that perf shows for its default events: in its order, with its rates, and without those that only serve
/// a rate or that the machine lacks.
pub(super) fn as_perf_shows(rows: &[Row], elapsed: Duration) -> Vec<Row> {
    let (neighbours, mut shown) = (Neighbours::new(rows), Vec::new());
    for line in &LINES {
        let is_shown = |row: &&Row| {
            row.identity.generic == Some(line.event)
                && (row.state() != State::Unsupported || line.event == Generic::CYCLES)
        };
        let with_rate = |row: &Row| Row { rate: Some(line.rate(row, &neighbours, elapsed)), ..row.clone() };
        shown.extend(rows.iter().filter(is_shown).map(with_rate));
    }
    let cgroup_position = |row: &Row| rows.iter().position(|first| first.cgroup == row.cgroup);
    shown.sort_by_cached_key(|row| (cgroup_position(row), row.identity.core_type));
    shown
}
