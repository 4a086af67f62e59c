//! Takes the measures of a comparison from one run.

use std::time::Duration;

use super::samples::{Observation, Samples};
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind};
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
    // A peak near the process's before its exec may be that one, and so is only an upper bound. After that peak was read,
    // the process still faulted in the code that leads to the exec.
    let margin = MEMORY_STEP + cost.memory_before_exec / 3;
    let is_own_peak = cost.peak_memory > cost.memory_before_exec.saturating_add(margin);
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

/// The rows of the events that were named. The events that only metrics need are no measures.
fn named_rows(run: &Run) -> impl Iterator<Item = &CountRow> {
    let is_named = |row: &&CountRow| run.rows.metrics.as_ref().is_none_or(|list| list.is_users(row.mention));
    run.rows.counts.iter().filter(is_named)
}

/// Warnings of what [`of_rows`] cannot show: why a metric has no value or cannot be true, and events that it leaves out.
pub(super) fn warnings(run: &Run) -> Vec<Diagnostic> {
    let mut messages = Vec::new();
    for row in run.rows.values.iter().filter(|row| row.metric().problem().is_none()) {
        let name = quote(&row.name_with_core_type());
        messages.extend(row.cause().map(|cause| format!("no value for {name}: {cause}")));
        messages.extend(row.implausibility().map(|_| format!("{name} is implausible")));
    }
    for (position, row) in named_rows(run).enumerate() {
        let is_namesake =
            |earlier: &CountRow| earlier.name == row.name && !earlier.key.is_same_event(&row.key);
        if named_rows(run).take(position).any(is_namesake) {
            messages.push(format!(
                "different events are called {}, and only the first is shown",
                quote(&row.name)
            ));
        }
    }
    messages.into_iter().map(|message| Diagnostic::warning(Kind::Partial, message)).collect()
}

/// The events that were named, and the metrics.
pub(super) fn of_rows(run: &Run) -> Vec<Samples> {
    let (rows, mut measures) = (&run.rows, Vec::<Samples>::new());
    for row in named_rows(run) {
        // The tool events of these names hold the time before the exec too.
        if CPU_TIMES.contains(&written_name(row)) {
            let is_new = |own: &Samples| measures.iter().all(|known| known.name != own.name);
            let own = of_process(run).into_iter().find(|own| own.name == written_name(row)).filter(is_new);
            measures.extend(own);
            continue;
        }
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
