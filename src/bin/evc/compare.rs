//! `evc compare`

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueHint};
use evc::for_command::{Persona, check_replaceable};
use evc::{
    Benchmark, Candidate, CommandOutput, Comparison, Gate, GateOutcome, Kind, Measurement, Observer,
    Severity, Stop,
};
use indicatif::{ProgressBar, ProgressStyle};

use crate::events::EventChoice;
use crate::input::{self, Tables};
use crate::metrics::MetricChoice;
use crate::output::{self, Failure, Outcome, file_failure};
use crate::signals::Signals;

/// The exit status when a gate fails.
const GATE_FAILED: u8 = 3;

#[derive(Args)]
pub struct Compare {
    /// The commands, each in quotes. The others are compared with the first
    #[arg(value_name = "COMMAND", required = true, value_hint = ValueHint::CommandString)]
    commands: Vec<String>,
    #[command(flatten)]
    events: EventChoice,
    #[command(flatten)]
    tables: Tables,
    /// Measure wall_time, user_time, system_time and peak_memory beside the events and metrics that are named
    #[arg(long)]
    times: bool,
    /// Run each command this many times [default: for about three seconds, and at least 5]
    #[arg(short, long, alias = "repeat", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Run each command this many times first, unmeasured
    #[arg(short, long, value_name = "N", default_value = "0", hide_default_value = true)]
    warmup: usize,
    /// Run this shell command before each run; give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    prepare: Vec<String>,
    /// Give each run this file as its standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    input: Option<PathBuf>,
    /// Run the commands in a shell [default: sh]
    #[arg(long, value_name = "SHELL", num_args = 0..=1, require_equals = true)]
    shell: Option<Option<String>>,
    /// Let the commands' output through
    #[arg(long)]
    show_output: bool,
    /// Measure a command even if it fails
    #[arg(short, long)]
    ignore_failure: bool,
    /// Name the commands, in their order; may be repeated
    #[arg(short = 'n', long, value_name = "NAME", allow_hyphen_values = true)]
    command_name: Vec<String>,
    /// Print JSON, with every run's values
    #[arg(long, help_heading = "Results")]
    pub json: bool,
    /// Print a Markdown table
    #[arg(long, help_heading = "Results", conflicts_with = "json")]
    markdown: bool,
    /// Save the runs, for a later --baseline
    #[arg(long, help_heading = "Results", value_name = "FILE", value_hint = ValueHint::FilePath)]
    save: Option<PathBuf>,
    /// Compare with saved runs, in place of the first command
    #[arg(long, help_heading = "Results", value_name = "FILE", value_hint = ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// Exit with 3 if the whole interval of a change is past a limit, such as 'instructions:u > +1%'; may be repeated
    #[arg(long, help_heading = "Results", value_name = "GATE", value_parser = gate)]
    fail_if: Vec<Gate>,
    #[command(flatten)]
    metrics: MetricChoice,
}

fn gate(text: &str) -> Result<Gate, String> {
    text.parse().map_err(|error: evc::Error| {
        [error.message()].into_iter().chain(error.help()).collect::<Vec<_>>().join("; ")
    })
}

/// Shows the rounds on a terminal, and passes signals on.
struct Progress {
    bar: ProgressBar,
    signals: Signals,
}

impl Observer for Progress {
    fn round(&mut self, done: usize, expected: usize) {
        self.bar.update(|state| {
            state.set_len(expected as u64);
            state.set_pos(done as u64);
        });
    }

    fn stop_request(&mut self) -> Option<Stop> {
        self.signals.stop_request()
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        self.signals.wakeup()
    }

    fn command_lingers(&mut self, process: u32) {
        self.signals.command_lingers(process);
    }
}

impl Compare {
    pub fn run(&self, persona: &Persona) -> Outcome {
        let benchmark = self.benchmark(persona)?;
        let baseline = match &self.baseline {
            Some(path) => Some(Comparison::load(input::open(path)?)?),
            None => None,
        };
        if let Some(path) = &self.save {
            check_replaceable(path).map_err(file_failure("save to", path))?;
        }

        let mut progress = Progress { bar: self.progress_bar(), signals: Signals::catch()? };
        let outcome = benchmark.try_run(&mut progress);
        progress.bar.finish_and_clear();
        let interruption = progress.stop_request().map(|stop| ExitCode::from(128 + stop.signal() as u8));
        let mut comparison = match (outcome, interruption) {
            (Err(_), Some(status)) if !self.json => {
                output::say("the comparison was stopped before its first round was whole");
                return Ok(status);
            }
            (outcome, _) => outcome?,
        };
        let saved = self.save.as_ref().map_or(Ok(()), |path| comparison.save(path));
        if let Some(baseline) = &baseline {
            comparison = comparison.against(baseline);
        }
        let printed = self.print(&comparison);
        output::report(saved.as_ref().err());
        // The status is the answer, whether or not the results were read.
        match (self.judge(&comparison), interruption, printed) {
            (_, Some(status), _) => Ok(status),
            (0, None, _) if saved.is_err() => Ok(ExitCode::FAILURE),
            (0, None, printed) => Ok(printed.map(|()| ExitCode::SUCCESS)?),
            (status, None, _) => Ok(status.into()),
        }
    }

    /// The shell, and the commands. `--shell` may stand alone, so in `--shell bash` the shell is at first taken for a command.
    fn shell_and_commands(&self) -> (Option<&str>, &[String]) {
        const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "default", "none"];
        let is_shell = |word: &str| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
        let (shell, commands) = match (&self.shell, &self.commands[..]) {
            (None, commands) => ("none", commands),
            (Some(Some(shell)), commands) => (shell.as_str(), commands),
            (Some(None), [first, rest @ ..]) if is_shell(first) && !rest.is_empty() => (first.as_str(), rest),
            (Some(None), commands) => ("default", commands),
        };
        match shell {
            "none" => (None, commands),
            "default" => (Some("/bin/sh"), commands),
            shell => (Some(shell), commands),
        }
    }

    fn candidates(&self) -> Outcome<Vec<Candidate>> {
        let (shell, commands) = self.shell_and_commands();
        let conflicts = [
            (self.command_name.len() > commands.len(), "there are more names than commands"),
            (
                self.prepare.len() > 1 && self.prepare.len() != commands.len(),
                "give --prepare once, or once for each command",
            ),
            (
                !self.fail_if.is_empty() && commands.len() < 2 && self.baseline.is_none(),
                "--fail-if needs two commands, or --baseline",
            ),
        ];
        if let Some((_, problem)) = conflicts.into_iter().find(|(is_so, _)| *is_so) {
            return Err(Failure::Usage(problem.into()));
        }
        let mut candidates = Vec::new();
        for (position, line) in commands.iter().enumerate() {
            let mut candidate =
                shell.map_or_else(|| Candidate::parse(line), |shell| Candidate::in_shell(shell, line))?;
            if let Some(name) = self.command_name.get(position) {
                candidate = candidate.named(name);
            }
            if let Some(preparation) = self.prepare.get(position).or(self.prepare.first()) {
                candidate = candidate.prepared_by(preparation);
            }
            candidates.push(candidate);
        }
        Ok(candidates)
    }

    fn benchmark(&self, persona: &Persona) -> Outcome<Benchmark> {
        let candidates = self.candidates()?;
        let mut machine = self.tables.machine(None)?;
        // Without a PMU, an event that was named reads as not supported.
        if !self.events.is_empty() {
            machine = machine.assuming_core_pmu();
        }
        let mut measurement = Measurement::new(&machine).inputs(self.events.read()?);
        if !self.metrics.is_empty(persona) {
            measurement = measurement.metrics(self.metrics.request(persona));
        }
        let mut benchmark =
            candidates.into_iter().fold(Benchmark::new(&measurement), Benchmark::command).warmup(self.warmup);
        if self.times {
            benchmark = benchmark.with_times();
        }
        if let Some(runs) = self.runs {
            benchmark = benchmark.rounds(runs as usize);
        }
        if let Some(path) = &self.input {
            benchmark = benchmark.input(path);
        }
        if self.ignore_failure {
            benchmark = benchmark.ignoring_failure();
        }
        let output = match (self.show_output, self.json || self.markdown) {
            (false, _) => CommandOutput::Discarded,
            (true, false) => CommandOutput::Inherited,
            (true, true) => CommandOutput::ToStderr,
        };
        Ok(benchmark.output(output).for_gates(&self.fail_if)?)
    }

    /// The bar draws itself only on a terminal, and only between runs.
    fn progress_bar(&self) -> ProgressBar {
        if self.show_output {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("round {pos} of {len} {wide_bar} {eta} left");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_length(self.runs.unwrap_or(1).into());
        bar
    }

    fn print(&self, comparison: &Comparison) -> std::io::Result<()> {
        let text = match (self.json, self.markdown) {
            (true, _) => comparison.to_json(&self.fail_if),
            (_, true) => comparison.to_markdown(),
            _ => comparison.to_string(),
        };
        let written = std::io::stdout().write_all(text.as_bytes());
        let matters =
            |note: &&evc::Diagnostic| note.severity() > Severity::Note || note.kind() == Kind::Fallback;
        output::report(comparison.notes().iter().filter(matters));
        written
    }

    /// Says how each gate went, and gives the exit status. A gate that cannot be judged outweighs one that fails.
    fn judge(&self, comparison: &Comparison) -> u8 {
        let (mut has_failed, mut has_error) = (false, false);
        for gate in &self.fail_if {
            let judged = gate.judge(comparison).inspect_err(|error| output::report([error]));
            has_error |= judged.is_err();
            for (change, outcome) in judged.into_iter().flatten() {
                let (lead, verb) = match outcome {
                    GateOutcome::Passed => ("", "passes"),
                    GateOutcome::Failed => ("error: ", "fails"),
                    _ => ("warning: too few runs to tell whether ", "passes"),
                };
                output::say(format!("{lead}`{}` {verb} the gate `{gate}`: {change}", change.command()));
                has_failed |= outcome == GateOutcome::Failed;
            }
        }
        match (has_error, has_failed) {
            (true, _) => 1,
            (false, true) => GATE_FAILED,
            (false, false) => 0,
        }
    }
}
