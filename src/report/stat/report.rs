//! The text of `evc stat`, for callers that open and read their own counters.

use std::time::Duration;

use super::options::StatOptions;
use super::printer::StatPrinter;
use crate::backend::count::counts::Counts;
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::input::Input;
use crate::machine::Machine;
use crate::measure::defaults;
use crate::measure::persona::Persona;
use crate::measure::rows::tabulator::Tabulator;
use crate::measure::run::{Run, RunTimes, Summary};
use crate::metric::list::MetricList;

/// Turns counts into the text of `evc stat`: rows by place and PMU, rates, and means over runs. For those rows as data,
/// use a [`Measurement`](crate::Measurement).
///
/// ```no_run
/// use evc::{Machine, Measurement, Plan, StatOptions, StatReport, Target};
///
/// let mut report = StatReport::new(StatOptions::default());
/// let target = Target::this_thread();
/// let events = Measurement::default_events(&Machine::live()?, &target)?;
/// let mut counters = Plan::counting(&events, &target)?.open()?;
/// report.begin(counters.plan())?;
/// counters.enable()?;
/// let counts = counters.read()?;
/// report.add_run(&counts, counts.elapsed(), None);
/// print!("{}", report.summary("this thread"));
/// # Ok::<(), evc::Error>(())
/// ```
pub struct StatReport {
    tabulator: Tabulator,
    printer: StatPrinter,
    summary: Summary,
    notes: Vec<Diagnostic>,
}

impl StatReport {
    /// A report of nothing yet.
    pub fn new(options: StatOptions) -> Self {
        StatReport {
            tabulator: Tabulator::new(options.row_options()),
            printer: StatPrinter::new(options),
            summary: Summary::default(),
            notes: Vec::new(),
        }
    }

    /// The events to count if the user names none, for the system or for tasks: evc's, or perf's.
    #[deprecated(note = "use `Measurement::default_events`")]
    pub fn default_events(machine: &Machine, is_system: bool, imitates_perf: bool) -> Vec<Input> {
        defaults::events(machine, is_system, if imitates_perf { &Persona::PERF } else { &Persona::EVC })
    }

    /// Says that the counts will be of the events of `list`, whose metrics are to be shown.
    #[must_use]
    pub fn with_metrics(mut self, list: &MetricList) -> Self {
        self.tabulator.metrics = Some(list.clone());
        self
    }

    /// Warnings about the metrics that were shown since the last call, if the layout has no room for them.
    pub fn take_notes(&mut self) -> Vec<Diagnostic> {
        self.notes.extend(self.printer.take_notes());
        std::mem::take(&mut self.notes)
    }

    /// Call this at the start of each run, with the plan as it was opened. It notes where the CPUs are and what the
    /// threads are called, while they exist.
    ///
    /// # Errors
    /// If sysfs does not say where a CPU is, and the aggregation needs that.
    pub fn begin(&mut self, plan: &Plan) -> Result<()> {
        self.tabulator.begin(plan)
    }

    /// Counts that are not those of the metrics are shown without metrics, and with a note.
    fn run_of(&mut self, passes: &[Counts]) -> Option<Run> {
        let error = match Run::new(&mut self.tabulator, passes.to_vec(), Vec::new()) {
            Ok(run) => return Some(run),
            Err(error) => error,
        };
        self.notes.push(error);
        let metrics = self.tabulator.metrics.take();
        let run = Run::new(&mut self.tabulator, passes.to_vec(), Vec::new());
        self.tabulator.metrics = metrics;
        run.ok()
    }

    /// The rows for `counts`, which are of one interval that ended at `time`.
    pub fn interval(&mut self, counts: &Counts, time: Duration) -> String {
        let run = self.run_of(std::slice::from_ref(counts));
        run.map(|run| self.printer.interval(&Run { end: time, ..run })).unwrap_or_default()
    }

    /// Adds a whole run to the summary. `cpu_times` are the user and system time of a command that was the target.
    pub fn add_run(&mut self, counts: &Counts, elapsed: Duration, cpu_times: Option<[Duration; 2]>) {
        self.add_passes(std::slice::from_ref(counts), elapsed, cpu_times);
    }

    /// Adds the counts of each of [`MetricList::passes`], which together are one run. The times are those of one pass.
    pub fn add_passes(&mut self, passes: &[Counts], elapsed: Duration, cpu_times: Option<[Duration; 2]>) {
        if let Some(run) = self.run_of(passes) {
            self.summary.add(&Run { times: RunTimes { elapsed, cpu: cpu_times }, ..run });
        }
    }

    /// The totals of the runs that were added since the last summary, as means if there are several. A table's heading
    /// says that they are for `subject`.
    pub fn summary(&mut self, subject: &str) -> String {
        self.printer.summary(&std::mem::take(&mut self.summary), subject)
    }
}

impl std::fmt::Debug for StatReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StatReport").field("printer", &self.printer).finish_non_exhaustive()
    }
}
