//! What to measure and how, as plain data.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use super::defaults;
use super::hook::Hook;
use super::job::Job;
use super::meter::Meter;
use super::observer::Observer;
use super::persona::Persona;
use super::rows::options::{Aggregation, PmuRows, RowOptions};
use super::run::{Run, Summary};
use super::subject::Subject;
use super::switch::Switch;
use crate::backend::open::request::OpenRequest;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Result;
use crate::compile::events::EventList;
use crate::compile::input::Input;
use crate::machine::Machine;
use crate::metric::list::MetricList;
use crate::metric::request::MetricRequest;

/// Events and metrics to measure, and how. It is what `evc stat`, C and Python run on.
///
/// ```no_run
/// use std::process::Command;
///
/// use evc::{Machine, Measurement, MetricRequest, Subject};
///
/// let machine = Machine::live()?;
/// let measurement = Measurement::new(&machine)
///     .events(&machine.compile("task-clock,faults")?)
///     .metrics(MetricRequest::new().define("ipc=instructions / cycles"));
/// let summary = measurement.repeat(Subject::command(|| Command::new("ls")), 5, &mut ())?;
/// for row in summary.rows() {
///     println!("{}: {:?} {} ({})", row.name(), row.value(), row.unit(), row.state());
/// }
/// # Ok::<(), evc::Error>(())
/// ```
///
/// If the target is tasks, events that count for a package or a device are counted for the whole system beside them,
/// and their rows [say so](crate::Row::is_system_wide).
#[derive(Clone, Debug)]
#[must_use]
pub struct Measurement {
    pub(super) machine: Machine,
    pub(super) events: Option<EventList>,
    /// Events that are yet to be compiled, with those that `detail` adds.
    pub(super) inputs: Vec<Input>,
    pub(super) metrics: Option<Metrics>,
    #[doc(hidden)]
    pub options: MeasureOptions,
}

#[derive(Clone, Debug)]
pub(super) enum Metrics {
    Requested(MetricRequest),
    Compiled(MetricList),
}

/// The choices of a [`Measurement`] beyond its events and metrics, some of which only the command makes.
#[derive(Clone, Debug, Default)]
pub struct MeasureOptions {
    /// How counts are divided into rows, and whose conventions are followed.
    pub rows: RowOptions,
    /// How many levels of cache events to add.
    pub detail: u8,
    /// Whether the default events are left out, so that a run without events is only timed.
    pub has_no_defaults: bool,
    /// The one privilege level to count at, whatever the events say.
    pub level: Option<Level>,
    /// Whether a fallback, or a row that is not exact, is an error.
    pub is_strict: bool,
    /// Whether metrics are compiled without trial opens, so that compiling opens nothing.
    pub skips_trial_opens: bool,
    /// The length of an interval.
    pub interval: Option<Duration>,
    /// After how many intervals counting ends.
    pub interval_count: Option<u64>,
    /// Whether only the intervals will be looked at, so that a cgroup that has gone can be forgotten.
    pub wants_only_intervals: bool,
    /// Whether the reading thread never migrates to the CPU that it reads.
    pub keeps_affinity: bool,
    /// After how long a run ends.
    pub timeout: Option<Duration>,
    /// A shell command to run before each pass.
    pub pre: Option<Hook>,
    /// A shell command to run after each pass that succeeds.
    pub post: Option<Hook>,
    /// Whether the file systems' caches are written out before each pass.
    pub syncs: bool,
}

/// A privilege level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// User space.
    User,
    /// The kernel.
    Kernel,
}

impl Measurement {
    /// A measurement of the [default events](Self::default_events), with one row for each event.
    pub fn new(machine: &Machine) -> Self {
        let rows = RowOptions { pmu_rows: PmuRows::Merged, ..RowOptions::default() };
        let options = MeasureOptions { rows, ..MeasureOptions::default() };
        Measurement { machine: machine.clone(), events: None, inputs: Vec::new(), metrics: None, options }
    }

    /// What is counted for `target` when neither events nor metrics are named: the clock, context switches, migrations
    /// and faults, and with a core PMU also cycles, instructions, branches and branch misses.
    ///
    /// # Errors
    /// If the machine's sysfs cannot be read.
    pub fn default_events(machine: &Machine, target: &Target) -> Result<EventList> {
        machine.compile_inputs(defaults::events(machine, target.is_system(), &Persona::EVC))
    }

    /// Counts these events.
    pub fn events(self, events: &EventList) -> Self {
        Measurement { events: Some(events.clone()), ..self }
    }

    /// Counts the events of these inputs.
    #[doc(hidden)]
    pub fn inputs(self, inputs: Vec<Input>) -> Self {
        Measurement { inputs, ..self }
    }

    /// Counts nothing unasked, so that a run without events or metrics is only timed.
    pub fn without_default_events(mut self) -> Self {
        self.options.has_no_defaults = true;
        self
    }

    /// Measures these metrics. If the request forbids multiplexing, a command is run once for each pass.
    pub fn metrics(self, request: MetricRequest) -> Self {
        Measurement { metrics: Some(Metrics::Requested(request)), ..self }
    }

    /// Measures metrics that are compiled already, with their events and no others.
    #[doc(hidden)]
    pub fn compiled_metrics(self, list: &MetricList) -> Self {
        Measurement { metrics: Some(Metrics::Compiled(list.clone())), ..self }
    }

    /// Gives each CPU, core, thread and so on its own rows.
    pub fn aggregation(mut self, aggregation: Aggregation) -> Self {
        self.options.rows.aggregation = aggregation;
        self
    }

    /// Gives core types, or all PMUs, their own rows.
    pub fn pmu_rows(mut self, pmu_rows: PmuRows) -> Self {
        self.options.rows.pmu_rows = pmu_rows;
        self
    }

    /// Makes it an error to fall back, and to return a row that is not exact or is implausible.
    pub fn strict(mut self) -> Self {
        self.options.is_strict = true;
        self
    }

    /// Hands the rows of each `period` to [`Observer::interval`]. A period of zero means no intervals.
    pub fn interval(mut self, period: Duration) -> Self {
        self.options.interval = if period.is_zero() { None } else { Some(period) };
        self
    }

    /// Ends each run after `limit`. A command that is still running then gets SIGTERM.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.timeout = Some(limit);
        self
    }

    /// Opens the events on `target`, for the caller to enable, disable and read.
    ///
    /// # Errors
    /// If the events cannot be compiled or opened, or the metrics need several passes.
    pub fn open(&self, target: &Target) -> Result<Meter> {
        Meter::open(self, target, Plan::open)
    }

    /// As [`open`](Self::open), with `function` in place of the system call; see [`Plan::open_with`].
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn open_with(
        &self,
        target: &Target,
        function: impl FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd>,
    ) -> Result<Meter> {
        Meter::open(self, target, |plan| plan.open_with(function))
    }

    /// Measures `subject` once, until its command or its tasks end, the time is up, or `observer` asks to stop. Pass
    /// `&mut ()` to observe nothing.
    ///
    /// # Errors
    /// If the events cannot be compiled or opened, the command cannot be run, or the run was stopped before all
    /// events were counted. A command that fails is no error: see [`Run::status`].
    pub fn run(&self, subject: Subject<'_>, observer: &mut dyn Observer) -> Result<Run> {
        Job::new(self, subject)?.run(&mut Switch::default(), observer)
    }

    /// Measures `subject` `runs` times.
    ///
    /// # Errors
    /// As for [`run`](Self::run), if the first run fails. If a later one does, the summary has the runs before it, and
    /// the [`failure`](Summary::failure).
    pub fn repeat(&self, subject: Subject<'_>, runs: u64, observer: &mut dyn Observer) -> Result<Summary> {
        let summary = Job::new(self, subject)?.repeat(runs, &mut Switch::default(), observer).summary;
        match summary.failure() {
            Some(error) if summary.runs() == 0 => Err(error.clone()),
            _ => Ok(summary),
        }
    }
}
