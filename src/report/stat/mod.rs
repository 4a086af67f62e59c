//! Counts as `evc stat` prints them.
//!
//! `rows` makes a `row` for each event and `place`, `rates` or `defaults` puts a rate beside it, and `table`,
//! `perf_table` or `script` lays out the `page`.

mod defaults;
mod footer;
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
use options::{Aggregation, StatFormat, StatOptions};
use page::{Page, Stamp};
use place::Places;
use row::Row;

use crate::backend::count::counts::Counts;
use crate::backend::count::reading::State;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::base::diagnostic::Result;
use crate::base::text::printable;

use crate::compile::input::Input;
use crate::machine::Machine;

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
    rows: Vec<Row>,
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
            rows: Vec::new(),
            runs: Vec::new(),
            enabled: Duration::ZERO,
        }
    }

    /// The events to count if the user names none, for the system or for tasks: evc's, or perf's.
    pub fn default_events(machine: &Machine, is_system: bool, imitates_perf: bool) -> Vec<Input> {
        defaults::events(machine, is_system, imitates_perf).into_iter().map(Input::from).collect()
    }

    /// The cache events that each `level` of detail adds, up to 3.
    pub fn detailed_events(machine: &Machine, level: u8) -> Vec<Input> {
        defaults::details(machine, level).iter().map(Input::from).collect()
    }

    /// Says that the counts will be of [`default_events`](Self::default_events), for which perf has rows of its own.
    #[must_use]
    pub fn of_default_events(self) -> Self {
        StatReport { has_default_events: true, ..self }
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

    /// The rows for `counts`, which are of one interval that ended at `time`.
    pub fn interval(&mut self, counts: &Counts, time: Duration) -> String {
        let rows = self.rows_of(counts);
        let rows = self.finished(rows, counts.elapsed());
        let page = self.page(&rows, Some(Stamp(time)));
        let has_titles = self.options.imitates_perf
            && self.options.format == StatFormat::Table
            && self.intervals.is_multiple_of(INTERVALS_PER_PAGE);
        let text = if has_titles { perf_table::titles(&page) + &lay_out(&page) } else { lay_out(&page) };
        self.intervals += 1;
        text
    }

    /// Adds a whole run to the summary. `cpu_times` are the user and system time of a command that was the target.
    pub fn add_run(&mut self, counts: &Counts, elapsed: Duration, cpu_times: Option<[Duration; 2]>) {
        let rows = self.rows_of(counts);
        rows::join(&mut self.rows, rows);
        self.runs.push(RunTimes { elapsed, cpu: cpu_times });
        self.enabled += counts.elapsed();
    }

    /// The totals of the runs that were added since the last summary, as means if there are several. A table's heading
    /// says that they are for `subject`.
    pub fn summary(&mut self, subject: &str) -> String {
        let (rows, runs) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.runs));
        let enabled = std::mem::take(&mut self.enabled) / runs.len().max(1) as u32;
        let rows = self.finished(rows, enabled);
        let body = lay_out(&self.page(&rows, None));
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
        match (self.options.imitates_perf, self.options.shows_spread) {
            (true, _) if self.intervals > 0 => String::new(),
            (true, true) => format!("\n Performance counter stats for {subject} ({runs} runs):\n\n"),
            (true, false) => format!("\n Performance counter stats for {subject}:\n\n"),
            (false, true) => format!("\n Counts for {subject} (mean of {runs} runs):\n\n"),
            (false, false) => format!("\n Counts for {subject}:\n\n"),
        }
    }

    /// `rows` with their rates, in their order, and without those that are hidden.
    fn finished(&self, mut rows: Vec<Row>, elapsed: Duration) -> Vec<Row> {
        match (self.options.imitates_perf, self.has_default_events) {
            (false, _) => rates::add(&mut rows, elapsed),
            (true, true) => rows = defaults::as_perf_shows(&rows, elapsed),
            (true, false) => {}
        }
        if self.options.hides_zeros {
            rows.retain(|row| {
                row.state() == State::Unsupported || row.mean().is_some_and(|mean| mean.value != 0.0)
            });
        }
        if rows.iter().any(|row| row.place.shows_counters()) {
            rows.sort_by_key(|row| row.place);
        }
        rows
    }

    fn page<'a>(&'a self, rows: &'a [Row], stamp: Option<Stamp>) -> Page<'a> {
        Page { rows, stamp, options: &self.options, places: &self.places, has_cgroups: self.has_cgroups }
    }
}

fn lay_out(page: &Page<'_>) -> String {
    match &page.options.format {
        StatFormat::Csv(separator) => script::csv(page, separator),
        StatFormat::Json => script::json(page),
        StatFormat::Table if page.options.imitates_perf => perf_table::rows(page),
        StatFormat::Table => table::rows(page),
    }
}

impl std::fmt::Debug for StatReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StatReport").field("options", &self.options).finish_non_exhaustive()
    }
}
