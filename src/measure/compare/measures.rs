//! Takes the measures of a comparison from one run.

use std::time::Duration;

use super::samples::{Observation, Samples};
use crate::backend::count::reading::State;
use crate::measure::compile::CompiledMeasurement;
use crate::measure::rows::count_row::CountRow;
use crate::measure::run::Run;
use crate::metric::input_counts::weaker;
use crate::metric::list::MetricList;
use crate::metric::resolved::Metric;

pub(super) const WALL_TIME: &str = "wall_time";
pub(super) const CPU_TIMES: [&str; 2] = ["user_time", "system_time"];
pub(super) const PEAK_MEMORY: &str = "peak_memory";
pub(super) const OF_THE_PROCESS: [&str; 4] = [WALL_TIME, CPU_TIMES[0], CPU_TIMES[1], PEAK_MEMORY];

/// What is counted beside those if nothing is named, and the machine has a core PMU.
pub(super) const DEFAULT_EVENTS: &str = "cycles,instructions,branch-misses,cache-misses";

/// The kernel updates a process's resident size in batches of this many bytes.
const MEMORY_STEP: u64 = 128 << 10;

fn one(name: &str, unit: &str, resolution: f64, value: Option<f64>, state: State) -> Samples {
    let (name, observations) = (name.to_owned(), vec![Observation { value, state }]);
    Samples { measured_as: name.clone(), name, unit: unit.to_owned(), resolution, observations }
}

/// The command's times and peak memory.
pub(super) fn of_process(run: &Run) -> Vec<Samples> {
    let Some(cost) = run.cost else { return Vec::new() };
    let seconds = |name, time: Duration| one(name, "s", 1e-6, Some(time.as_secs_f64()), State::Exact);
    // A peak no larger than the process's before its exec may be that one, and so is only an upper bound.
    let is_own_peak = cost.peak_memory > cost.memory_before_exec.saturating_add(MEMORY_STEP);
    let state = if is_own_peak { State::Exact } else { State::Estimated };
    vec![
        seconds(WALL_TIME, cost.wall_time),
        seconds(CPU_TIMES[0], cost.cpu_times[0]),
        seconds(CPU_TIMES[1], cost.cpu_times[1]),
        one(PEAK_MEMORY, "B", MEMORY_STEP as f64, Some(cost.peak_memory as f64), state),
    ]
}

fn written_name(row: &CountRow) -> &str {
    row.aliases.first().unwrap_or(&row.name)
}

/// A metric that several core types have is named with each.
fn metric_name(metric: &Metric, list: &MetricList) -> String {
    let has_namesake = list.metrics().iter().filter(|other| other.name() == metric.name()).count() > 1;
    match metric.core_type() {
        Some(core) if has_namesake => format!("{core}/{}/", metric.name()),
        _ => metric.name().to_owned(),
    }
}

/// The events that were named, and the metrics. The events that only metrics need are no measures.
pub(super) fn of_rows(run: &Run) -> Vec<Samples> {
    let (rows, mut measures) = (&run.rows, Vec::<Samples>::new());
    for row in
        rows.counts.iter().filter(|row| rows.metrics.as_ref().is_none_or(|list| list.is_users(row.mention)))
    {
        let (value, resolution) =
            (row.mean().map(|mean| mean.value), if row.unit.is_empty() { 1.0 } else { 0.0 });
        // A name that unlike PMUs have is a measure for each. An event that was written twice is one measure.
        let is_taken = |name: &str| measures.iter().any(|known| known.name == name);
        let name = if is_taken(written_name(row)) { &row.name } else { written_name(row) };
        if !is_taken(name) && measures.iter().all(|known| known.measured_as != row.name) {
            measures.push(Samples {
                measured_as: row.name.clone(),
                ..one(name, &row.unit, resolution, value, row.state())
            });
        }
    }
    for (row, list) in rows.values.iter().zip(rows.metrics.iter().cycle()) {
        let (metric, name) = (row.metric(), metric_name(row.metric(), list));
        // An implausible value is not to pass a gate, or to give a verdict.
        let state =
            if row.implausibility().is_some() { weaker(row.state(), State::Partial) } else { row.state() };
        let measured_as = [&name, &row.name[metric.name().len()..]].concat();
        // A metric may be called as an event is, as in `cycles=cycles / 2`.
        measures.retain(|known| known.name != name);
        measures.push(Samples { measured_as, ..one(&name, metric.unit(), 0.0, row.value(), state) });
    }
    measures
}

/// Every name that [`of_rows`] can give.
pub(super) fn possible_names(compiled: &CompiledMeasurement) -> Vec<String> {
    let is_named = |event: &crate::compile::events::Event<'_>| {
        compiled.metrics.as_ref().is_none_or(|list| list.is_users(event.written_index()))
    };
    let mut names = Vec::new();
    for event in compiled.events.events().filter(is_named) {
        names.extend([event.written_name(), event.with_group_filters(event.written_name()), event.name()]);
    }
    if let Some(list) = &compiled.metrics {
        names.extend(list.metrics().iter().map(|metric| metric_name(metric, list)));
    }
    names
}
