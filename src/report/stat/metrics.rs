//! Metrics' values for a report: one for each metric, place and cgroup, over one or more runs.

use std::collections::HashMap;

use super::place::{Place, Places};
use super::row::{Mean, Row};
use super::rows;
use crate::backend::count::counts::Counts;
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Kind, Result};
use crate::base::sorting;
use crate::metric::input_counts::{weaker, weakness};
use crate::metric::list::MetricList;
use crate::metric::resolved::Metric;
use crate::metric::value::MetricValue;

#[derive(Clone)]
pub(super) struct Measured {
    pub place: Place,
    pub cgroup: Option<String>,
    /// Its metric's position in the list.
    pub index: usize,
    /// The mentions of the rows that it was computed from.
    sources: Vec<usize>,
    /// The nanoseconds on its core type, in all runs.
    pub time: u64,
    /// One for each run.
    values: Vec<MetricValue>,
}

/// The values of one run, or one interval.
pub(super) fn of_counts(list: &MetricList, passes: &[Counts], places: &Places) -> Result<Vec<Measured>> {
    let mut measured = Vec::new();
    for copy in 0..list.copies_in(passes) {
        let offset = copy * list.events().ir.mentions.len();
        let cgroup = list.cgroup_of(passes, copy).map(|path| path.to_string_lossy().into_owned());
        for (place, cells) in
            list.evaluate_rows(passes, copy, Place::Everywhere, |cpu, thread| places.of(cpu, thread))?
        {
            measured.extend(cells.into_iter().map(|cell| Measured {
                place,
                cgroup: cgroup.clone(),
                index: cell.index,
                sources: list.mentions_of(cell.index).map(|mention| mention + offset).collect(),
                time: cell.time,
                values: vec![cell.value],
            }));
        }
    }
    Ok(measured)
}

/// The rows of each pass as those of the whole list. What is in several passes is shown for the first.
pub(super) fn rows_of_passes(list: &MetricList, passes: Vec<Vec<Row>>) -> Vec<Row> {
    let mut all = Vec::new();
    for (pass, (rows, events)) in passes.into_iter().zip(list.passes()).enumerate() {
        let (firsts, length) = (list.firsts_of(pass), events.ir.mentions.len());
        for row in rows {
            let offset = row.mention / length * list.events().ir.mentions.len();
            all.extend(
                firsts.get(&(row.mention % length)).map(|whole| Row { mention: whole + offset, ..row }),
            );
        }
    }
    sorting::sort_by_key(&mut all, |row| row.mention);
    all
}

/// Adds the values of a later run to `measured`.
pub(super) fn join(measured: &mut Vec<Measured>, later: Vec<Measured>) {
    rows::join_by(
        measured,
        later,
        |own| (own.index, own.place),
        |own, later| {
            own.time += later.time;
            own.values.extend(later.values);
        },
    );
}

impl Measured {
    pub(super) fn metric(&self) -> &Metric {
        self.values[0].metric()
    }

    fn known(&self) -> impl Iterator<Item = &MetricValue> + Clone {
        self.values.iter().filter(|value| value.value().is_some())
    }

    /// Runs without a value are no part of it.
    pub(super) fn mean(&self) -> Option<Mean> {
        Mean::of(self.values.iter().filter_map(MetricValue::value))
    }

    pub(super) fn value(&self) -> Option<f64> {
        self.mean().map(|mean| mean.value)
    }

    pub(super) fn state(&self) -> State {
        let is_of_every_run = self.known().count() == self.values.len();
        let best = if is_of_every_run { State::Exact } else { State::Estimated };
        self.known()
            .map(MetricValue::state)
            .reduce(weaker)
            .map_or(self.values[0].state(), |state| weaker(state, best))
    }

    pub(super) fn cause(&self) -> Option<&str> {
        self.values[0].cause().filter(|_| self.mean().is_none())
    }

    pub(super) fn implausibility(&self) -> Option<&str> {
        self.values.iter().find_map(MetricValue::implausibility)
    }

    /// What most runs say.
    pub(super) fn exceeds_threshold(&self) -> Option<bool> {
        let verdicts: Vec<bool> = self.values.iter().filter_map(MetricValue::exceeds_threshold).collect();
        (!verdicts.is_empty())
            .then(|| 2 * verdicts.iter().filter(|&&exceeds| exceeds).count() >= verdicts.len())
    }

    /// The unit and the name, as perf joins them.
    pub(super) fn label(&self) -> String {
        label(self.metric(), self.metric().name())
    }

    /// The value with perf's decimals; or with at least `least`, and enough for three digits.
    pub(super) fn number(&self, least: usize, imitates_perf: bool) -> Option<String> {
        let value = self.value()?;
        // The fewest decimals that show three digits. `log10` would make every run load the maths library.
        let mut shifted = std::iter::successors(Some(value.abs()), |size| Some(size * 10.0)).take(12);
        let enough = if value == 0.0 { 2 } else { shifted.position(|size| size >= 100.0).unwrap_or(12) };
        let decimals = match imitates_perf {
            true if self.metric().unit().is_empty() => 2,
            true => 1,
            false => enough.max(least),
        };
        Some(format!("{value:.decimals$}"))
    }

    /// Whether it is 0 or lacks a value in this row only, as for a thread that slept.
    pub(super) fn is_idle(&self) -> bool {
        self.value().is_none_or(|value| value == 0.0) && self.metric().problem().is_none()
    }
}

pub(super) fn label(metric: &Metric, name: &str) -> String {
    if metric.unit().is_empty() { name.to_owned() } else { format!("{}  {name}", metric.unit()) }
}

/// One line of perf's layouts. A metric is beside one of its events, or below it on a line of its own.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub place: Place,
    pub counters: usize,
    pub cgroup: Option<&'a str>,
    pub row: Option<&'a Row>,
    pub metric: Option<&'a Measured>,
}

/// Each metric goes with its least trustworthy event, so that a script which reads that row's share of the time
/// reads the metric's.
pub(super) fn entries<'a>(rows: &'a [Row], metrics: &'a [Measured]) -> Vec<Entry<'a>> {
    let mut positions: HashMap<(usize, Place), usize> = HashMap::new();
    for (position, row) in rows.iter().enumerate().filter(|_| !metrics.is_empty()) {
        positions.entry((row.mention, row.place)).or_insert(position);
    }
    let (mut beside, mut loose) = (vec![Vec::new(); rows.len()], Vec::new());
    for metric in metrics {
        let own =
            metric.sources.iter().filter_map(|&mention| positions.get(&(mention, metric.place)).copied());
        let rank = |&position: &usize| {
            let row = &rows[position];
            (
                std::cmp::Reverse(weakness(row.state())),
                !row.identity.class.is_opened(),
                beside[position].len(),
            )
        };
        match own.min_by_key(rank) {
            Some(position) => beside[position].push(metric),
            None => loose.push(metric),
        }
    }
    let alone = |metric: &'a Measured, counters| Entry {
        place: metric.place,
        counters,
        cgroup: metric.cgroup.as_deref(),
        row: None,
        metric: Some(metric),
    };
    let mut entries = Vec::with_capacity(rows.len());
    for (row, metrics) in rows.iter().zip(beside) {
        let (place, counters, cgroup) = (row.place, row.counters(), row.cgroup.as_deref());
        entries.push(Entry { place, counters, cgroup, row: Some(row), metric: metrics.first().copied() });
        entries.extend(metrics.into_iter().skip(1).map(|metric| alone(metric, counters)));
    }
    sorting::sort_by_key(&mut loose, |metric| (metric.place, &metric.cgroup, metric.metric().core_type()));
    entries.extend(loose.into_iter().map(|metric| alone(metric, 0)));
    entries
}

/// What layouts without room for it cannot say of `metrics`.
pub(super) fn doubts(metrics: &[Measured], shows_states: bool) -> Vec<Diagnostic> {
    let names = |is_meant: &dyn Fn(&Measured) -> bool| {
        let mut names: Vec<String> =
            metrics.iter().filter(|own| is_meant(own)).map(|own| quote(&own.metric().label())).collect();
        sorting::sort(&mut names);
        names.dedup();
        (!names.is_empty()).then(|| all(names))
    };
    // A metric with a problem was reported before the run.
    let mut causes: Vec<&str> =
        metrics.iter().filter(|own| own.metric().problem().is_none()).filter_map(Measured::cause).collect();
    sorting::sort(&mut causes);
    causes.dedup();
    let lacking =
        |cause: &str| Some(format!("no value for {}: {cause}", names(&|own| own.cause() == Some(cause))?));
    let mut messages: Vec<String> = causes.into_iter().filter_map(lacking).collect();

    let implausible = names(&|own| own.implausibility().is_some());
    messages.extend(implausible.map(|names| {
        format!("implausible, as a share outside 0 to 100% or of shares that do not add up: {names}")
    }));
    for (state, words) in [(State::Estimated, "estimated"), (State::Partial, "from incomplete counts")] {
        let inexact = names(&|own| !shows_states && own.value().is_some() && own.state() == state);
        messages.extend(inexact.map(|names| format!("{words}: {names}")));
    }
    messages.into_iter().map(|message| Diagnostic::warning(Kind::Partial, message)).collect()
}
