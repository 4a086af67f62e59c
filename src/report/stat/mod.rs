//! Counts as `evc stat` prints them.
//!
//! `rows` makes a `row` for each event and `place`, `rates` or `defaults` puts a rate beside it, and `table`,
//! `perf_table` or `script` lays out the `page`. `metrics` has the values of metrics, which `metric_table` and
//! `metric_only` lay out where they are not beside rows.

mod defaults;
mod footer;
mod metric_only;
mod metric_table;
mod metrics;
pub(crate) mod options;
mod page;
mod perf_table;
mod place;
mod rates;
mod row;
mod rows;
mod script;
mod table;

use std::time::Duration;

use footer::RunTimes;
use metrics::Measured;
use options::{Aggregation, StatFormat, StatOptions};
use page::{Page, Stamp};
use place::Places;
use row::Row;

use crate::backend::count::counts::Counts;
use crate::backend::count::reading::State;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::sorting;
use crate::base::text::printable;
use crate::compile::input::Input;
use crate::machine::Machine;
use crate::metric::list::MetricList;

/// perf repeats the titles of its table after this many intervals.
const INTERVALS_PER_PAGE: u64 = 26;

/// Turns counts into the text of `evc stat`: rows by place and PMU, rates, and means over runs.
///
/// ```no_run
/// use evc::{Machine, Plan, StatOptions, StatReport, Target};
///
/// let mut report = StatReport::new(StatOptions::default());
/// let machine = Machine::live()?;
/// let events = machine.compile_inputs(StatReport::default_events(&machine, false, false))?;
/// let mut counters = Plan::counting(&events, &Target::this_thread())?.open()?;
/// report.begin(counters.plan())?;
/// counters.enable()?;
/// let counts = counters.read()?;
/// report.add_run(&counts, counts.elapsed(), None);
/// print!("{}", report.summary("this thread"));
/// # Ok::<(), evc::Error>(())
/// ```
pub struct StatReport {
    options: StatOptions,
    places: Places,
    has_default_events: bool,
    has_cgroups: bool,
    intervals: u64,
    list: Option<MetricList>,
    rows: Vec<Row>,
    metrics: Vec<Measured>,
    notes: Vec<Diagnostic>,
    runs: Vec<RunTimes>,
    /// For how long the events were enabled, in all runs together.
    enabled: Duration,
}

impl StatReport {
    /// A report of nothing yet.
    pub fn new(options: StatOptions) -> Self {
        StatReport {
            places: Places::new(options.aggregation),
            options,
            has_default_events: false,
            has_cgroups: false,

            intervals: 0,
            list: None,
            rows: Vec::new(),
            metrics: Vec::new(),
            notes: Vec::new(),
            runs: Vec::new(),
            enabled: Duration::ZERO,
        }
    }

    /// The events to count if the user names none, for the system or for tasks: evc's, or perf's.
    pub fn default_events(machine: &Machine, is_system: bool, imitates_perf: bool) -> Vec<Input> {
        defaults::events(machine, is_system, imitates_perf).into_iter().map(Input::from).collect()
    }

    /// The cache events that each `level` of detail adds, up to 3.
    #[doc(hidden)]
    pub fn detailed_events(machine: &Machine, level: u8) -> Vec<Input> {
        defaults::details(machine, level).iter().map(Input::from).collect()
    }

    /// Says that the counts will be of [`default_events`](Self::default_events), for which perf has rows of its own.
    #[must_use]
    #[doc(hidden)]
    pub fn of_default_events(self) -> Self {
        StatReport { has_default_events: true, ..self }
    }

    /// Says that the counts will be of the events of `list`, whose metrics are to be shown.
    #[must_use]
    pub fn with_metrics(self, list: &MetricList) -> Self {
        StatReport { list: Some(list.clone()), ..self }
    }

    /// Warnings about the metrics that were shown since the last call, if the layout has no room for them.
    pub fn take_notes(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.notes)
    }

    /// Call this at the start of each run, with the plan as it was opened. It notes where the CPUs are and what the
    /// threads are called, while they exist.
    ///
    /// # Errors
    /// If sysfs does not say where a CPU is, and the aggregation needs that.
    pub fn begin(&mut self, plan: &Plan) -> Result<()> {
        self.has_cgroups = matches!(&plan.target.scope, Scope::System(cgroups) if !cgroups.is_empty());
        self.places.learn_threads(plan.target.tasks());
        let machine = &plan.events.machine;
        machine.online_cpus()?.iter().try_for_each(|cpu| self.places.learn_cpu(machine, cpu))
    }

    fn rows_of(&mut self, counts: &Counts) -> Vec<Row> {
        let plan = counts.plan();
        if self.options.aggregation != Aggregation::Whole {
            // A CPU that came and has gone again has no place.
            for cpu in plan.calls.iter().filter_map(|call| call.cpu) {
                let _ = self.places.learn_cpu(&plan.events.machine, cpu);
            }
        }
        rows::of_counts(counts, &self.options, &self.places)
    }

    /// The rows and the metrics of one run or interval, which has counts for each pass.
    fn results_of(&mut self, passes: &[Counts]) -> (Vec<Row>, Vec<Measured>) {
        let mut rows: Vec<Vec<Row>> = passes.iter().map(|counts| self.rows_of(counts)).collect();
        let Some(list) = &self.list else { return (rows.into_iter().flatten().collect(), Vec::new()) };
        match metrics::of_counts(list, passes, &self.places) {
            Ok(metrics) if rows.len() > 1 => (metrics::rows_of_passes(list, rows), metrics),
            Ok(metrics) => (rows.pop().unwrap_or_default(), metrics),
            Err(error) => {
                self.notes.push(error);
                (rows.into_iter().flatten().collect(), Vec::new())
            }
        }
    }

    /// The rows for `counts`, which are of one interval that ended at `time`.
    pub fn interval(&mut self, counts: &Counts, time: Duration) -> String {
        let (rows, metrics) = self.results_of(std::slice::from_ref(counts));
        let rows = self.finished(rows, counts.elapsed());
        let text = self.lay_out(&rows, metrics, Some(Stamp(time)));
        self.intervals += 1;
        text
    }

    /// Adds a whole run to the summary. `cpu_times` are the user and system time of a command that was the target.
    pub fn add_run(&mut self, counts: &Counts, elapsed: Duration, cpu_times: Option<[Duration; 2]>) {
        self.add_passes(std::slice::from_ref(counts), elapsed, cpu_times);
    }

    /// The same for the counts of each of [`MetricList::passes`], which together are one run. The times are a pass's.
    pub fn add_passes(&mut self, passes: &[Counts], elapsed: Duration, cpu_times: Option<[Duration; 2]>) {
        let (rows, metrics) = self.results_of(passes);
        rows::join(&mut self.rows, rows);
        metrics::join(&mut self.metrics, metrics);
        self.runs.push(RunTimes { elapsed, cpu: cpu_times });
        self.enabled += passes.first().map(Counts::elapsed).unwrap_or_default();
    }

    /// The totals of the runs that were added since the last summary, as means if there are several. A table's heading
    /// says that they are for `subject`.
    pub fn summary(&mut self, subject: &str) -> String {
        let (rows, runs) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.runs));
        let enabled = std::mem::take(&mut self.enabled) / runs.len().max(1) as u32;
        let rows = self.finished(rows, enabled);
        let metrics = std::mem::take(&mut self.metrics);
        let body = self.lay_out(&rows, metrics, None);
        if self.options.format != StatFormat::Table {
            return body;
        }
        let gap = if body.is_empty() { "" } else { "\n" };
        format!(
            "{}{body}{gap}{}",
            self.heading(&printable(subject), runs.len()),
            footer::footer(&runs, &self.options)
        )
    }

    fn heading(&self, subject: &str, runs: usize) -> String {
        match (self.options.persona.has_perf_layout, self.options.shows_spread) {
            (true, _) if self.intervals > 0 => String::new(),
            (true, true) => format!("\n Performance counter stats for {subject} ({runs} runs):\n\n"),
            (true, false) => format!("\n Performance counter stats for {subject}:\n\n"),
            (false, true) => format!("\n Counts for {subject} (mean of {runs} runs):\n\n"),
            (false, false) => format!("\n Counts for {subject}:\n\n"),
        }
    }

    /// `rows` with their rates, in their order, and without those that are hidden.
    fn finished(&self, mut rows: Vec<Row>, elapsed: Duration) -> Vec<Row> {
        match (self.options.persona.has_perf_defaults, self.has_default_events) {
            (false, _) => rates::add(&mut rows, elapsed),
            (true, true) => {
                rows.retain(|row| self.list.as_ref().is_none_or(|list| list.is_users(row.mention)));
                rows = defaults::as_perf_shows(&rows, elapsed);
            }
            (true, false) => {}
        }
        if let Some(list) = &self.list {
            // The place beside a metric's event is for the metric.
            rows.iter_mut().filter(|row| !list.is_users(row.mention)).for_each(|row| row.rate = None);
        }
        if self.options.hides_zeros {
            rows.retain(|row| {
                row.state() == State::Unsupported || row.mean().is_some_and(|mean| mean.value != 0.0)
            });
        }
        if rows.iter().any(|row| row.place.shows_counters()) {
            sorting::sort_by_key(&mut rows, |row| row.place);
        }
        rows
    }

    fn lay_out(&mut self, rows: &[Row], mut metrics: Vec<Measured>, stamp: Option<Stamp>) -> String {
        let options = &self.options;
        metrics.retain(|metric| !options.hides_zeros || !metric.is_idle());
        let page = Page {
            rows,
            metrics: &metrics,
            stamp,
            options,
            places: &self.places,
            has_cgroups: self.has_cgroups,
        };
        let starts_page = stamp.is_some() && self.intervals.is_multiple_of(INTERVALS_PER_PAGE);
        let only = self.list.as_ref().filter(|list| options.metrics_only && !list.metrics().is_empty());
        let tells_all = options.has_own_table() || options.format == StatFormat::Json && only.is_none();
        if !tells_all && (only.is_some() || !self.has_default_events) {
            self.notes.extend(metrics::doubts(&metrics, only.is_none()));
        }
        match (&options.format, only) {
            _ if options.has_own_table() => {
                let counts = if only.is_some() { String::new() } else { table::rows(&page) };
                let values =
                    metric_table::lines(&page, self.list.as_ref().is_some_and(MetricList::is_topdown));
                let is_apart = stamp.is_none() && !counts.is_empty() && !values.is_empty();
                [counts, values].join(if is_apart { "\n" } else { "" })
            }
            (format, Some(list)) => {
                let has_titles = self.intervals == 0 || starts_page && *format == StatFormat::Table;
                metric_only::lines(&page, list.metrics(), has_titles)
            }
            (StatFormat::Csv(separator), _) => script::csv(&page, separator),
            (StatFormat::Json, _) => script::json(&page),
            (StatFormat::Table, _) if starts_page => perf_table::titles(&page) + &perf_table::rows(&page),
            (StatFormat::Table, _) => perf_table::rows(&page),
        }
    }
}

impl std::fmt::Debug for StatReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StatReport").field("options", &self.options).finish_non_exhaustive()
    }
}
