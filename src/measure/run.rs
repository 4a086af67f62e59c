//! The result of one run, and of several.

use std::fmt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use super::rows::Rows;
use super::rows::mean::Mean;
use super::rows::row::Row;
use super::rows::tabulator::Tabulator;
use crate::backend::count::counts::Counts;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};

/// How long one run took.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RunTimes {
    pub elapsed: Duration,
    /// The user and system time of a command that was the target.
    pub cpu: Option<[Duration; 2]>,
}

/// What a command cost from its exec to its end, with the children that it waited for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CommandCost {
    pub wall_time: Duration,
    /// The user and the system time.
    pub cpu_times: [Duration; 2],
    /// In bytes. The kernel gives the larger of the command's peak and its process's before the exec.
    pub peak_memory: u64,
    pub memory_before_exec: u64,
}

/// The rows of one run or one interval, or of one read of a [`Meter`](crate::Meter).
#[derive(Clone)]
pub struct Run {
    pub(crate) rows: Rows,
    pub(crate) tabulator: Tabulator,
    /// The counts of each pass, or of each cgroup that was followed.
    pub(crate) counts: Vec<Counts>,
    pub(crate) notes: Vec<Diagnostic>,
    pub(crate) times: RunTimes,
    /// For an interval, the time from the start of its run to its end.
    pub(crate) end: Duration,
    /// When its counts were read.
    pub(crate) timestamp: SystemTime,
    pub(crate) status: Option<ExitStatus>,
    pub(crate) cost: Option<CommandCost>,
    /// Whether a request to stop came while it was counted.
    pub(crate) was_stopped: bool,
}

impl Run {
    pub(crate) fn new(tabulator: &mut Tabulator, counts: Vec<Counts>, notes: Vec<Diagnostic>) -> Result<Run> {
        let rows = tabulator.rows(&counts)?;
        Ok(Run::of_rows(rows, tabulator, counts, notes))
    }

    /// The run of counts that are each of one cgroup, and not of one pass.
    pub(super) fn of_cgroups(
        tabulator: &mut Tabulator,
        counts: Vec<Counts>,
        notes: Vec<Diagnostic>,
    ) -> Result<Run> {
        let rows = tabulator.rows_of_cgroups(&counts)?;
        Ok(Run::of_rows(rows, tabulator, counts, notes))
    }

    fn of_rows(rows: Rows, tabulator: &Tabulator, counts: Vec<Counts>, notes: Vec<Diagnostic>) -> Run {
        let elapsed = counts.first().map(Counts::elapsed).unwrap_or_default();
        Run {
            rows,
            tabulator: tabulator.clone(),
            counts,
            notes,
            times: RunTimes { elapsed, cpu: None },
            end: elapsed,
            timestamp: SystemTime::now(),
            status: None,
            cost: None,
            was_stopped: false,
        }
    }

    /// The rows of what was counted after `earlier` was read. Multiplexed counts are scaled, and metrics evaluated, for
    /// that stretch alone; the difference of two scaled counts would be wrong.
    ///
    /// # Errors
    /// Unless both are reads of one [`Meter`](crate::Meter), and `earlier` is not the later one.
    pub fn since(&self, earlier: &Run) -> Result<Run> {
        let counts = match (&self.counts[..], &earlier.counts[..]) {
            ([later], [earlier]) if later.follows(earlier) => later.since(earlier),
            _ => {
                return Err(Error::error(
                    Kind::Target,
                    "these are not an earlier and a later read of the same counters",
                ));
            }
        };
        Run::of_meter(&mut self.tabulator.clone(), counts)
    }

    /// The run of one read, with all notes. Under a strict plan, its rows must be exact.
    pub(super) fn of_meter(tabulator: &mut Tabulator, counts: Counts) -> Result<Run> {
        let (notes, is_strict) =
            ([tabulator.notes_of_opening(counts.plan()), counts.notes()].concat(), counts.plan().is_strict);
        let run = Run::new(tabulator, vec![counts], notes)?;
        if is_strict {
            run.rows.require_exact()?;
        }
        Ok(run)
    }

    /// The events' rows in the order written, and then the metrics'.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.all()
    }

    /// The row of an event or metric, by the name that was written or by [`Row::name`]. The plain name of an event that
    /// metrics count on each core type gives the sum over the types. With rows for several places, it gives the first.
    pub fn get(&self, name: &str) -> Option<Row<'_>> {
        self.rows.get(name)
    }

    /// Every name that [`get`](Self::get) takes, with its row. A row's best name comes before its others.
    #[doc(hidden)]
    pub fn names(&self) -> Vec<(String, Row<'_>)> {
        self.rows.names()
    }

    /// The counts of each pass.
    #[doc(hidden)]
    pub fn counts(&self) -> &[Counts] {
        &self.counts
    }

    /// What evc changed or fell back to, and why rows are missing or not exact.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// How long it lasted, by the clock. With several passes, how long the first did.
    pub fn elapsed(&self) -> Duration {
        self.times.elapsed
    }

    /// The user time of a command that was measured, and of the children that it waited for.
    pub fn user_time(&self) -> Option<Duration> {
        self.times.cpu.map(|[user, _]| user)
    }

    /// The system time of a command that was measured, and of the children that it waited for.
    pub fn system_time(&self) -> Option<Duration> {
        self.times.cpu.map(|[_, system]| system)
    }

    /// The exit status of the run's command, if it had one and that has ended. With several passes, the last failure.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows()).finish()
    }
}

/// The means of several runs. Their rows are joined by [`Key`](crate::Key).
#[derive(Clone, Default)]
pub struct Summary {
    pub(crate) rows: Rows,
    pub(crate) times: Vec<RunTimes>,
    /// When the counts of the last run were read.
    pub(crate) timestamp: Option<SystemTime>,
    notes: Vec<Diagnostic>,
    failure: Option<Error>,
}

impl Summary {
    /// The summary of `runs`. A row that some runs lack has the mean of the others, as an estimate.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Summary {
        let mut summary = Summary::default();
        runs.into_iter().for_each(|run| summary.add(run));
        summary
    }

    pub(crate) fn add(&mut self, run: &Run) {
        self.rows.join(&run.rows);
        self.times.push(run.times);
        self.timestamp = Some(run.timestamp);
        let is_new = |note: &&Diagnostic| !self.notes.iter().any(|known| known.message() == note.message());
        let new_notes: Vec<Diagnostic> = run.notes.iter().filter(is_new).cloned().collect();
        self.notes.extend(new_notes);
    }

    /// Records what ended the runs. A strict summary gives up rows that are not exact.
    pub(super) fn fail(&mut self, error: Error, is_strict: bool) {
        if is_strict && self.rows.require_exact().is_err() {
            *self = Summary::default();
        }
        self.failure = Some(error);
    }

    /// How many runs it has.
    pub fn runs(&self) -> usize {
        self.times.len()
    }

    /// As [`Run::rows`].
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.all()
    }

    /// As [`Run::get`].
    pub fn get(&self, name: &str) -> Option<Row<'_>> {
        self.rows.get(name)
    }

    /// The notes of all runs, each once.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// The mean length of a run.
    pub fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.mean_seconds().value)
    }

    pub(crate) fn mean_seconds(&self) -> Mean {
        Mean::of(self.times.iter().map(|times| times.elapsed.as_secs_f64())).unwrap_or_default()
    }

    /// The error that ended the runs early, if one did.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows()).finish()
    }
}
