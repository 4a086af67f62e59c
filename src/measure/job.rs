//! Runs a measurement on a subject: its repeats, and the passes of each run with their hooks.

use super::compile::CompiledMeasurement;
use super::descriptor_limit::DescriptorLimit;
use super::hook::Hook;
use super::life::{Ending, Life, RunFailure, code_of_signal};
use super::measurement::Measurement;
use super::observer::Observer;
use super::pass::{OpenPass, PassCounts};
use super::rows::Rows;
use super::rows::tabulator::Tabulator;
use super::run::{CommandCost, Run, RunTimes, Summary};
use super::subject::Subject;
use super::switch::Switch;
use crate::backend::plan::target::Scope;
use crate::base::diagnostic::{Error, Kind, Result};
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
    counts: PassCounts,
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

    fn require_exact(&self, rows: &Rows) -> Result<()> {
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

        let (CountedPass { times, cost, .. }, is_by_cgroup) = (&passes[0], passes[0].counts.is_by_cgroup);
        let (times, cost, mut notes, mut counts) =
            (*times, *cost, self.compiled.notes().to_vec(), Vec::new());
        for pass in passes {
            notes.extend(pass.counts.notes);
            counts.extend(pass.counts.counts);
        }
        let tabulate = if is_by_cgroup { Run::of_cgroups } else { Run::new };
        let run = Run {
            times,
            status: ending.status,
            cost,
            was_stopped,
            ..tabulate(&mut self.tabulator, counts, notes)?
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
        let mut pass = OpenPass::open(
            self.measurement,
            events,
            self.compiled.metrics.as_ref(),
            &self.compiled.target,
            &mut life,
        )?;
        if has_command && life.observer.stop_request().is_some() {
            return Ok(None);
        }

        let counts = match pass.start(&mut life) {
            Err(failure @ RunFailure::Exec(_)) => return Err(failure),
            Err(RunFailure::Other(error)) => Err(error),
            Ok(()) => pass.watch(&mut life, &mut self.tabulator),
        };
        life.let_command_finish();
        let (cpu, cost) = (if is_command_counted { life.cpu_times() } else { None }, life.cost());
        let ending = life.finish(&options.rows.persona)?;
        let counts = counts?;
        Ok(Some(CountedPass { times: RunTimes { elapsed: counts.elapsed, cpu }, counts, cost, ending }))
    }
}

/// Runs `--post`, to its end even after a signal. Its failure does not make the run's counts wrong.
fn clean_up(post: &Hook, observer: &mut dyn Observer) {
    match post.command().status() {
        Ok(status) if status.success() => {}
        Ok(status) => observer.remark(&format!("warning: the command of --post failed ({status})")),
        Err(error) => observer.remark(&format!("warning: cannot run the command of --post: {error}")),
    }
}
