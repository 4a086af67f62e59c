//! Runs a measurement on a subject: its repeats, the passes of each run, and the intervals of each pass.

use std::time::Duration;

use super::compile::CompiledMeasurement;
use super::descriptor_limit::DescriptorLimit;
use super::hook::Hook;
use super::life::{Ending, Life, RunFailure, code_of_signal};
use super::measurement::Measurement;
use super::observer::Observer;
use super::rows::tabulator::Tabulator;
use super::run::{CommandCost, Run, RunTimes, Summary};
use super::subject::Subject;
use super::switch::Switch;
use crate::backend::control::ControlRequest;
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::count::local_reads::LocalReader;
use crate::backend::count::reading::State;
use crate::backend::plan::target::{Scope, Target};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::events::EventList;

type RunResult<T> = std::result::Result<T, RunFailure>;

/// A measurement that is compiled for its subject, and can be run any number of times.
pub struct Job<'a> {
    measurement: &'a Measurement,
    subject: Subject<'a>,
    compiled: CompiledMeasurement,
    tabulator: Tabulator,
}

/// What repeated runs gave.
#[derive(Debug)]
pub struct Series {
    /// The runs that are whole, and the failure that ended the series if one did.
    pub summary: Summary,
    /// The status for evc to exit with.
    pub code: u8,
}

/// A run, unless it was stopped before all its passes were counted, and the status for evc to exit with.
pub(super) struct Attempt {
    pub run: Option<Run>,
    pub code: u8,
}

/// One execution of the command, with the events of one pass.
struct CountedPass {
    counts: Counts,
    /// The notes of opening.
    notes: Vec<Diagnostic>,
    times: RunTimes,
    cost: Option<CommandCost>,
    ending: Ending,
}

impl<'a> Job<'a> {
    /// Compiles `measurement` for `subject`.
    ///
    /// # Errors
    /// If its events or metrics cannot be compiled.
    pub fn new(measurement: &'a Measurement, subject: Subject<'a>) -> Result<Self> {
        let compiled = measurement.compile(&subject.target)?;
        let tabulator = measurement.tabulator(&compiled, &subject.target);
        Ok(Job { measurement, subject, compiled, tabulator })
    }

    /// What is counted.
    pub fn compiled(&self) -> &CompiledMeasurement {
        &self.compiled
    }

    pub(super) fn run(&mut self, switch: &mut Switch, observer: &mut dyn Observer) -> Result<Run> {
        let attempt = self.attempt(switch, observer).map_err(RunFailure::into_error)?;
        attempt
            .run
            .ok_or_else(|| Error::error(Kind::Ended, "the run was stopped before all events were counted"))
    }

    /// Makes up to `runs` runs. Whatever ends the series, the runs before that are kept.
    pub fn repeat(&mut self, runs: u64, switch: &mut Switch, observer: &mut dyn Observer) -> Series {
        let (persona, mut series) =
            (self.measurement.options.rows.persona, Series { summary: Summary::default(), code: 0 });
        let outcome = self.fill(&mut series, runs, switch, observer);
        let outcome = outcome.and_then(|()| Ok(self.require_exact(&series.summary.rows)?));
        if let Err(failure) = outcome {
            series.code = failure.code(&persona);
            series.summary.fail(failure.into_error(), self.measurement.options.is_strict);
        } else if let Some(stop) = observer.stop_request()
            && (series.summary.runs() as u64) < runs
            && self.subject.make_command.is_some()
            && series.code == 0
        {
            series.code = code_of_signal(stop.signal());
        }
        series
    }

    fn fill(
        &mut self,
        series: &mut Series,
        runs: u64,
        switch: &mut Switch,
        observer: &mut dyn Observer,
    ) -> RunResult<()> {
        for number in 0..runs {
            if observer.stop_request().is_some() {
                break;
            }
            let attempt = self.attempt(switch, observer)?;
            if attempt.code != 0 || !self.measurement.options.rows.persona.remembers_failed_runs {
                series.code = attempt.code;
            }
            let Some(run) = attempt.run else { break };
            // A run that a signal has cut short would spoil the mean of the others.
            if number > 0 && run.was_stopped {
                break;
            }
            series.summary.add(&run);
            if observer.run(&run).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn require_exact(&self, rows: &super::rows::Rows) -> Result<()> {
        if self.measurement.options.is_strict { rows.require_exact() } else { Ok(()) }
    }

    /// One whole run, which without multiplexing may take several passes.
    pub(super) fn attempt(&mut self, switch: &mut Switch, observer: &mut dyn Observer) -> RunResult<Attempt> {
        let (options, lists) = (&self.measurement.options, self.compiled.passes());
        observer.notes(self.compiled.notes());
        let (mut passes, mut was_stopped) = (Vec::<CountedPass>::new(), false);
        for list in &lists {
            if lists.len() > 1 {
                observer.remark(&format!("run {} of {}", passes.len() + 1, lists.len()));
            }
            self.prepare_pass(observer)?;
            let Some(pass) = self.count_pass(list, switch, observer)? else { break };
            was_stopped = observer.stop_request().is_some();
            if let (0, Some(post)) = (pass.ending.code, &options.post) {
                clean_up(post, observer);
            }
            passes.push(pass);
            if observer.stop_request().is_some() {
                break;
            }
        }
        let endings = || passes.iter().map(|pass| pass.ending);
        let ending = endings().rfind(|ending| ending.code != 0).or(endings().next_back()).unwrap_or_default();
        if passes.len() < lists.len() {
            if !passes.is_empty() {
                observer.remark(
                    "warning: the runs were stopped before all events were counted, so they are left out",
                );
            }
            return Ok(Attempt { run: None, code: ending.code });
        }

        let CountedPass { times, cost, .. } = passes[0];
        let (mut notes, mut counts) = (self.compiled.notes().to_vec(), Vec::new());
        for pass in passes {
            notes.extend(pass.notes.into_iter().chain(pass.counts.notes()));
            counts.push(pass.counts);
        }
        let run = Run {
            times,
            status: ending.status,
            cost,
            was_stopped,
            ..Run::new(&mut self.tabulator, counts, notes)?
        };
        self.require_exact(&run.rows)?;
        Ok(Attempt { run: Some(run), code: ending.code })
    }

    /// Runs `--pre` and `--sync`. What was prepared badly is not measured.
    fn prepare_pass(&self, observer: &mut dyn Observer) -> RunResult<()> {
        let options = &self.measurement.options;
        if let Some(pre) = &options.pre {
            let mut no_switch = Switch::default();
            let mut life = Life::prepare(Some(pre.command()), None, &mut no_switch, observer)?;
            life.start(&mut |_| Ok(true))?;
            life.let_command_finish();
            let status = life.finish(&options.rows.persona)?.status;
            if let Some(status) = status
                && !status.success()
                && observer.stop_request().is_none()
            {
                return Err(Error::error(
                    Kind::System,
                    format!("the command of {} failed ({status})", pre.option),
                )
                .into());
            }
        }
        if options.syncs {
            rustix::fs::sync();
        }
        Ok(())
    }

    /// `None` if a request to stop came before the command was started.
    fn count_pass(
        &mut self,
        events: &EventList,
        switch: &mut Switch,
        observer: &mut dyn Observer,
    ) -> RunResult<Option<CountedPass>> {
        let options = &self.measurement.options;
        let is_command_counted = matches!(self.compiled.target.scope, Scope::Command(_));
        if !is_command_counted {
            DescriptorLimit::make_room();
        }
        let command = self.subject.make_command.as_mut().map(|make| make()).transpose()?;
        let has_command = command.is_some();
        let mut life = Life::prepare_with(command, self.subject.fork, options.timeout, switch, observer)?;
        let target = life.target(&self.compiled.target)?;
        self.require_online_cpu(&target, life.observer)?;
        let plan = self.measurement.plan(events, &target)?;
        let _limit = DescriptorLimit::raise_for(&plan);
        let mut counters = life.observer.open(&plan)?;
        life.observer.notes(counters.notes());
        if options.rows.persona.needs_an_open_event
            && counters.plan().calls().is_empty()
            && !plan.calls().is_empty()
        {
            return Err(nothing_to_count().into());
        }
        if has_command && life.observer.stop_request().is_some() {
            return Ok(None);
        }

        let counts = match life.start(&mut |request| obey(&mut counters, request)) {
            Err(failure @ RunFailure::Exec(_)) => return Err(failure),
            Err(RunFailure::Other(error)) => Err(error),
            Ok(()) => self.watch(&mut life, &mut counters),
        };
        let elapsed = counts.as_ref().map_or(Duration::ZERO, |counts| time_into_run(&life, counts));
        life.let_command_finish();
        let cpu = if is_command_counted { life.cpu_times() } else { None };
        let cost = life.cost();
        let ending = life.finish(&options.rows.persona)?;
        let notes = counters.notes().to_vec();
        Ok(Some(CountedPass { counts: counts?, notes, times: RunTimes { elapsed, cpu }, cost, ending }))
    }

    fn require_online_cpu(&self, target: &Target, observer: &mut dyn Observer) -> Result<()> {
        let (Some(cpus), true) = (&target.cpus, self.measurement.options.rows.persona.needs_an_open_event)
        else {
            return Ok(());
        };
        let online = self.measurement.machine.online_cpus()?;
        if !cpus.intersection(online).is_empty() {
            return Ok(());
        }
        observer.remark(&format!("warning: none of the CPUs {cpus} is online: this machine has {online}"));
        Err(nothing_to_count())
    }

    /// Counts until the run or its intervals are over, and returns the counts of all that time.
    fn watch(&mut self, life: &mut Life<'_>, counters: &mut Counters) -> Result<Counts> {
        self.tabulator.begin(counters.plan())?;
        let options = &self.measurement.options;
        let Some(period) = options.interval else {
            count_until(Duration::MAX, life, counters)?;
            return counters.read();
        };
        let mut reader = if options.keeps_affinity { None } else { Some(LocalReader::new(counters.plan())) };
        let (mut due, mut intervals, mut earlier) = (period, 0, None::<Counts>);
        loop {
            let is_over = count_until(due, life, counters)?;
            let counts = match &mut reader {
                Some(reader) => reader.read(counters)?,
                None => counters.read()?,
            };
            let own = earlier.map_or_else(|| counts.clone(), |earlier| counts.since(&earlier));
            let interval = self.interval(own, time_into_run(life, &counts))?;
            intervals += 1;
            if life.observer.interval(&interval).is_break()
                || is_over
                || Some(intervals) == options.interval_count
            {
                return Ok(counts);
            }
            earlier = Some(counts);
            while due <= life.elapsed() {
                due += period;
            }
        }
    }

    fn interval(&mut self, counts: Counts, end: Duration) -> Result<Run> {
        // An interval may be too short for multiplexing to reach an event. The end of the run explains that if it matters.
        let mut notes = Vec::new();
        if counts.totals().any(|total| total.reading().state() == State::Partial) {
            notes.extend(counts.notes().into_iter().filter(|note| note.kind() == Kind::Partial));
        }
        let was_enabled = !counts.elapsed().is_zero();
        let interval = Run { end, ..Run::new(&mut self.tabulator, vec![counts], notes)? };
        if was_enabled {
            self.require_exact(&interval.rows)?;
        }
        Ok(interval)
    }
}

/// Counts until `due` or the end of the run, and returns whether that has ended. The events are then disabled.
fn count_until(due: Duration, life: &mut Life<'_>, counters: &mut Counters) -> Result<bool> {
    loop {
        life.serve(&mut |request| obey(counters, request))?;
        if life.is_over() {
            counters.disable()?;
            return Ok(true);
        }
        let left = due.saturating_sub(life.elapsed());
        match counters.follow_period() {
            _ if left.is_zero() => return Ok(false),
            Some(period) if period < left => {
                life.wait([], period);
                counters.follow();
            }
            _ => life.wait([], left),
        }
    }
}

fn obey(counters: &mut Counters, request: &ControlRequest) -> Result<bool> {
    match request {
        ControlRequest::Enable => counters.enable()?,
        ControlRequest::Disable => counters.disable()?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// The time since the start of the run. The counts have it more exactly, unless the events can be paused.
fn time_into_run(life: &Life<'_>, counts: &Counts) -> Duration {
    if life.can_pause() { life.elapsed() } else { counts.elapsed() }
}

/// Runs `--post`, to its end even after a signal. Its failure does not make the run's counts wrong.
fn clean_up(post: &Hook, observer: &mut dyn Observer) {
    match post.command().status() {
        Ok(status) if status.success() => {}
        Ok(status) => observer.remark(&format!("warning: the command of --post failed ({status})")),
        Err(error) => observer.remark(&format!("warning: cannot run the command of --post: {error}")),
    }
}

/// In perf's words, which scripts search for.
fn nothing_to_count() -> Error {
    Error::error(Kind::Unsupported, "No supported events found.")
}
