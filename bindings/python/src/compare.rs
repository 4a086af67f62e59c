//! Comparisons of commands.

use std::ffi::OsString;
use std::path::PathBuf;

use evc::{Benchmark, Candidate, CommandOutput, Gate};
use pyo3::prelude::*;

use crate::counting::Measurement;
use crate::error::{Failure, Result, rendered};
use crate::watchdog::Watchdog;

#[derive(FromPyObject)]
enum Words {
    Line(String),
    /// The program, and its arguments.
    Split(OsString, Vec<OsString>),
}

/// The arguments of `perf_evc.compare`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    /// Each command with its name, if it was given one.
    commands: Vec<(Option<String>, Words)>,
    times: bool,
    runs: Option<usize>,
    warmup: usize,
    prepare: Option<String>,
    input: Option<PathBuf>,
    shell: bool,
    show_output: bool,
    ignore_failure: bool,
}

impl Choices {
    fn candidate(&self, name: Option<&str>, words: &Words) -> Result<Candidate> {
        let mut candidate = match words {
            Words::Line(line) if self.shell => Candidate::in_shell("/bin/sh", line)?,
            Words::Line(line) => Candidate::parse(line)?,
            Words::Split(program, arguments) => Candidate::new(program, arguments),
        };
        if let Some(name) = name {
            candidate = candidate.named(name);
        }
        if let Some(line) = &self.prepare {
            candidate = candidate.prepared_by(line);
        }
        Ok(candidate)
    }

    fn benchmark(&self, measurement: &evc::Measurement) -> Result<Benchmark> {
        let output = if self.show_output { CommandOutput::Inherited } else { CommandOutput::Discarded };
        let mut benchmark = Benchmark::new(measurement).warmup(self.warmup).output(output);
        for (name, words) in &self.commands {
            benchmark = benchmark.command(self.candidate(name.as_deref(), words)?);
        }
        if self.times {
            benchmark = benchmark.with_times();
        }
        if let Some(runs) = self.runs {
            benchmark = benchmark.rounds(runs);
        }
        if let Some(path) = &self.input {
            benchmark = benchmark.input(path);
        }
        Ok(if self.ignore_failure { benchmark.ignoring_failure() } else { benchmark })
    }
}

#[pyclass(frozen, module = "perf_evc._native")]
pub(crate) struct Comparison(evc::Comparison);

#[pymethods]
impl Comparison {
    /// The whole rounds, if there were any, and the exception that cut them short, if one did.
    #[staticmethod]
    fn run(
        py: Python<'_>,
        measurement: &Measurement,
        choices: Choices,
    ) -> Result<(Option<Self>, Option<PyErr>)> {
        let (benchmark, mut watchdog) = (choices.benchmark(&measurement.choices)?, Watchdog::default());
        match (py.detach(|| benchmark.run(&mut watchdog)), watchdog.raised) {
            (Err(error), None) => Err(Failure::from(error)),
            (outcome, raised) => Ok((outcome.ok().map(Comparison), raised)),
        }
    }

    #[staticmethod]
    fn load(content: &[u8]) -> Result<Self> {
        Ok(Comparison(evc::Comparison::load(content)?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    fn against(&self, baseline: &Comparison) -> Self {
        Comparison(self.0.clone().against(&baseline.0))
    }

    /// The outcome for each command that the gate applies to.
    fn judge(&self, gate: &str) -> Result<Vec<&'static str>> {
        Ok(gate.parse::<Gate>()?.judge(&self.0)?.into_iter().map(|(_, outcome)| outcome.as_str()).collect())
    }

    fn notes(&self) -> Vec<String> {
        rendered(self.0.notes())
    }

    fn json(&self) -> String {
        self.0.to_json(&[])
    }

    fn markdown(&self) -> String {
        self.0.to_markdown()
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn cells(&self) -> Vec<[String; 6]> {
        let lines = self.0.lines().into_iter().flatten().map(|line| {
            let command = line.command + if line.is_baseline { " (baseline)" } else { "" };
            [line.measure, command, line.mean, line.range, line.histogram, line.change]
        });
        lines.collect()
    }

    fn caption(&self) -> String {
        self.0.caption()
    }
}
