//! Runs commands in turns.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::candidate::Candidate;
use super::comparison::Comparison;
use super::gate::Gate;
use super::samples::{CommandSamples, Samples};
use super::saved::Origin;
use super::{measures, warnings};
use crate::backend::count::counters::Counters;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::backend::workload::Workload;
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::input::Input;
use crate::measure::hook::{CommandOutput, Hook};
use crate::measure::job::Job;
use crate::measure::life::RunFailure;
use crate::measure::measurement::{Measurement, Metrics};
use crate::measure::observer::{Observer, Stop};
use crate::measure::rows::options::{Aggregation, PmuRows};
use crate::measure::run::Run;
use crate::measure::subject::Subject;
use crate::measure::switch::Switch;
use crate::metric::request::MetricRequest;

/// Unless their number is given, there are as many rounds as fit into this time, within the two limits.
const USUAL_LENGTH: Duration = Duration::from_secs(3);
const FEWEST_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 5000;

/// Commands to compare, and how to run them.
///
/// ```no_run
/// use evc::{Benchmark, Candidate, Machine, Measurement};
///
/// let comparison = Benchmark::new(&Measurement::new(&Machine::live()?))
///     .command(Candidate::parse("./old input")?)
///     .command(Candidate::parse("./new input")?)
///     .run(&mut ())?;
/// for change in comparison.changes() {
///     println!("{}: {:?}, {:?}", change.measure(), change.fraction(), change.direction());
/// }
/// # Ok::<(), evc::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Benchmark {
    measurement: Measurement,
    measures_process: bool,
    candidates: Vec<Candidate>,
    rounds: Option<usize>,
    warmup: usize,
    input: Option<PathBuf>,
    output: CommandOutput,
    ignores_failure: bool,
}

impl Benchmark {
    /// A benchmark of the events and metrics of `measurement`, summed over core types and never multiplexed. If that names
    /// none, it measures the [times and peak memory](Self::with_times), and where there is a core PMU also cycles,
    /// instructions, branch misses and cache misses.
    pub fn new(measurement: &Measurement) -> Benchmark {
        let measures_process = !measurement.names_events() && !measurement.names_metrics();
        let mut measurement = measurement.clone().aggregation(Aggregation::Whole).pmu_rows(PmuRows::Merged);
        if measures_process
            && !measurement.options.has_no_defaults
            && measurement.machine.core_pmus().next().is_some()
        {
            measurement = measurement.inputs(vec![Input::untyped(measures::DEFAULT_EVENTS)]);
        }
        let request = match &measurement.metrics {
            Some(Metrics::Requested(request)) => Some(request.clone()),
            None if measurement.names_events() => Some(MetricRequest::new()),
            _ => None,
        };
        if let Some(request) = request {
            measurement = measurement.metrics(request.multiplexed(false).core_types_merged(true));
        }
        Benchmark {
            measurement: measurement.without_default_events(),
            measures_process,
            candidates: Vec::new(),
            rounds: None,
            warmup: 0,
            input: None,
            output: CommandOutput::Discarded,
            ignores_failure: false,
        }
    }

    /// Adds a command. The others are compared with the first.
    pub fn command(mut self, candidate: Candidate) -> Self {
        self.candidates.push(candidate);
        self
    }

    /// Also measures `wall_time`, `user_time`, `system_time` and `peak_memory`, beside events or metrics that are named.
    pub fn with_times(self) -> Self {
        Benchmark { measures_process: true, ..self }
    }

    /// Runs each command this many times, and at least once. By default the rounds take about three seconds, and there are
    /// at least five.
    pub fn rounds(self, rounds: usize) -> Self {
        Benchmark { rounds: Some(rounds.max(1)), ..self }
    }

    /// Runs this many unmeasured rounds first.
    pub fn warmup(self, rounds: usize) -> Self {
        Benchmark { warmup: rounds, ..self }
    }

    /// Gives each run this file as its standard input, which is otherwise empty.
    pub fn input(self, path: impl Into<PathBuf>) -> Self {
        Benchmark { input: Some(path.into()), ..self }
    }

    /// Says where the commands' output goes. By default it is discarded.
    pub fn output(self, output: CommandOutput) -> Self {
        Benchmark { output, ..self }
    }

    /// Measures a command that fails, which is otherwise an error.
    pub fn ignoring_failure(self) -> Self {
        Benchmark { ignores_failure: true, ..self }
    }

    /// Makes sure that the measure of each gate is measured, before anything runs.
    ///
    /// # Errors
    /// If a gate names no event or metric of this benchmark, no time and not `peak_memory`.
    pub fn for_gates(mut self, gates: &[Gate]) -> Result<Self> {
        if gates.is_empty() {
            return Ok(self);
        }
        let mut names =
            measures::possible_names(&self.measurement.compile(&Target::command(Target::UNSTARTED))?);
        self.measures_process |= gates.iter().any(|gate| !names.iter().any(|name| name == gate.measure()));
        names.extend(measures::OF_THE_PROCESS.map(str::to_owned));
        gates.iter().try_for_each(|gate| gate.require_measure(&names)).map(|()| self)
    }

    /// Runs the rounds. If `observer` asks to stop, the comparison has the whole rounds so far.
    ///
    /// # Errors
    /// If the events cannot be compiled or opened, a command cannot be run or fails, or no round was completed.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<Comparison> {
        self.try_run(observer).map_err(RunFailure::into_error)
    }

    /// As [`run`](Self::run), with a failed exec told apart.
    #[doc(hidden)]
    pub fn try_run(&self, observer: &mut dyn Observer) -> std::result::Result<Comparison, RunFailure> {
        if self.candidates.is_empty() {
            return Err(Error::error(Kind::Target, "there is no command to measure").into());
        }
        let measurements =
            Vec::from_iter(self.candidates.iter().map(|candidate| self.measurement_of(candidate)));
        let jobs = measurements
            .iter()
            .zip(&self.candidates)
            .map(|(measurement, candidate)| Job::new(measurement, self.subject_of(candidate)));
        let mut rounds =
            Rounds { benchmark: self, jobs: jobs.collect::<Result<_>>()?, notes: Vec::new(), observer };
        let samples = rounds.run_all()?;

        let (mut notes, was_stopped) = (rounds.notes, rounds.observer.stop_request().is_some());
        let done = samples[0].statuses.len();
        if done == 0 {
            return Err(Error::error(
                Kind::Ended,
                "the comparison was stopped before its first round was whole",
            )
            .into());
        } else if was_stopped {
            notes.push(Diagnostic::warning(
                Kind::Partial,
                format!("the comparison was stopped after {}", counted(done, "round")),
            ));
        }
        notes.extend(samples.iter().flat_map(|command| warnings::of_command(command, self.warmup > 0)));
        Ok(Comparison::new(Origin::of(&self.measurement.machine)?, samples, notes))
    }

    fn measurement_of(&self, candidate: &Candidate) -> Measurement {
        let mut measurement = self.measurement.clone();
        if let Some(line) = &candidate.preparation {
            let mut hook = Hook::new("--prepare", line);
            hook.output = self.output;
            measurement.options.pre = Some(hook);
        }
        measurement
    }

    fn subject_of<'a>(&'a self, candidate: &'a Candidate) -> Subject<'a> {
        let make_command = || -> Result<Command> {
            let mut command = candidate.command();
            self.output.apply(command.stdin(self.open_input()?));
            Ok(command)
        };
        let target = Target::command(Target::UNSTARTED);
        Subject { target, make_command: Some(Box::new(make_command)), fork: Workload::lean }
    }

    fn open_input(&self) -> Result<Stdio> {
        use std::os::unix::fs::FileTypeExt;
        let Some(path) = &self.input else { return Ok(Stdio::null()) };
        let open = || match path.metadata()?.file_type() {
            kind if kind.is_file() || kind.is_char_device() => File::open(path),
            _ => Err(std::io::Error::other("it is no file that every run can read from its start")),
        };
        let failure = |error| {
            Error::error(Kind::File, format!("cannot use {} as input: {error}", path.display()))
                .caused_by(&error)
        };
        open().map(Stdio::from).map_err(failure)
    }
}

/// A benchmark while it runs.
struct Rounds<'a> {
    benchmark: &'a Benchmark,
    /// One for each command.
    jobs: Vec<Job<'a>>,
    notes: Vec<Diagnostic>,
    observer: &'a mut dyn Observer,
}

impl Rounds<'_> {
    fn run_all(&mut self) -> std::result::Result<Vec<CommandSamples>, RunFailure> {
        let benchmark = self.benchmark;
        let no_samples = |candidate: &Candidate| CommandSamples {
            name: candidate.name.clone(),
            measures: Vec::new(),
            statuses: Vec::new(),
        };
        let mut samples = Vec::from_iter(benchmark.candidates.iter().map(no_samples));
        for _ in 0..benchmark.warmup {
            if self.round()?.is_none() {
                return Ok(samples);
            }
        }
        self.notes.clear();
        let (started, mut done) = (Instant::now(), 0);
        while let Some(runs) = self.round()? {
            samples.iter_mut().zip(runs).for_each(|(command, run)| command.add(run.measures, run.status));
            done += 1;
            // This depends only on the time so far. To stop when a result looks clear would raise false alarms.
            let fitting = || (done as f64 * USUAL_LENGTH.div_duration_f64(started.elapsed())).ceil() as usize;
            let expected =
                benchmark.rounds.unwrap_or_else(|| fitting().clamp(FEWEST_ROUNDS, MOST_ROUNDS)).max(done);
            self.observer.round(done, expected);
            if done == expected {
                break;
            }
        }
        Ok(samples)
    }

    /// Runs each command once, in a fresh random order. `None` if a request to stop came.
    fn round(&mut self) -> std::result::Result<Option<Vec<MeasuredRun>>, RunFailure> {
        let mut order = Vec::from_iter(0..self.jobs.len());
        fastrand::shuffle(&mut order);
        let mut runs = vec![MeasuredRun::default(); order.len()];
        for position in order {
            let attempt = self.jobs[position].attempt(&mut Switch::default(), &mut Quiet(self.observer))?;
            let (Some(run), None) = (attempt.run, self.observer.stop_request()) else { return Ok(None) };
            self.require_success(position, &run)?;
            runs[position] = MeasuredRun { measures: self.measures(&run), status: attempt.code };
            for note in run.notes().iter().cloned().chain(measures::warnings(&run)) {
                if self.notes.iter().all(|known| known.message() != note.message()) {
                    self.notes.push(note);
                }
            }
        }
        Ok(Some(runs))
    }

    fn require_success(&self, position: usize, run: &Run) -> Result<()> {
        match run.status() {
            Some(status) if !status.success() && !self.benchmark.ignores_failure => {
                let message =
                    format!("{} failed ({status})", quote(&self.benchmark.candidates[position].name));
                let help =
                    "`--show-output` shows what it says, and `--ignore-failure` measures it all the same";
                Err(Error::error(Kind::System, message).with_help(help))
            }
            _ => Ok(()),
        }
    }

    fn measures(&self, run: &Run) -> Vec<Samples> {
        let (mut measures, of_rows) = (Vec::new(), measures::of_rows(run));
        if self.benchmark.measures_process {
            measures = measures::of_process(run);
            // `user_time` may have been named as an event too.
            measures.retain(|own| of_rows.iter().all(|named| named.name != own.name));
        }
        measures.extend(of_rows);
        measures
    }
}

#[derive(Clone, Default)]
struct MeasuredRun {
    measures: Vec<Samples>,
    status: u8,
}

/// Passes on to an observer only what concerns the whole comparison, and not the remarks of each run.
struct Quiet<'a>(&'a mut dyn Observer);

impl Observer for Quiet<'_> {
    fn stop_request(&mut self) -> Option<Stop> {
        self.0.stop_request()
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        self.0.wakeup()
    }

    fn open(&mut self, plan: &Plan) -> Result<Counters> {
        self.0.open(plan)
    }

    fn command_lingers(&mut self, process: u32) {
        self.0.command_lingers(process);
    }
}
