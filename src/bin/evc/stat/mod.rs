//! `evc stat`: its arguments.

mod metrics;
mod options;
mod session;
mod sink;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, ValueHint};
use evc::for_command::Persona;
use evc::{Aggregation, EventList, Machine, MetricList, StatReport};
use metrics::StatMetrics;
use options::{OutputChoice, Refused};
use session::Session;
use sink::Sink;

use crate::events::EventChoice;
use crate::input::Tables;
use crate::output::{self, Failure, Outcome, Voice};
use crate::signals::Signals;
use crate::switch::SwitchChoice;
use crate::target::TargetChoice;

#[derive(Args)]
#[command(infer_long_args = true)]
pub struct Stat {
    #[command(flatten)]
    events: EventChoice,
    #[command(flatten)]
    tables: Tables,
    /// Add cache events; up to three times
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Count no default events, and only take the time
    #[arg(short, long)]
    null: bool,
    /// On a hybrid machine, count names without a PMU on this core type only, such as core or atom
    #[arg(long, value_name = "TYPE")]
    cputype: Option<String>,
    /// Count names without a PMU, and wildcards, only on the PMUs of this name
    #[arg(long, value_name = "PMU", overrides_with = "cputype")]
    pmu_filter: Option<String>,
    /// Count only user space, whatever the events say
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count only the kernel, whatever the events say
    #[arg(long)]
    all_kernel: bool,
    /// Count all events for each of these cgroups: names, or basic regular expressions
    #[arg(long, value_name = "NAMES", help_heading = "Target", conflicts_with_all = ["cgroup", "pid", "tid"])]
    for_each_cgroup: Option<String>,
    /// Refuse to fall back, and to report a count that is not exact
    #[arg(long)]
    strict: bool,
    /// Run the command this many times, and report means; with 0, report each run for ever
    #[arg(
        short,
        long,
        value_name = "RUNS",
        default_value = "1",
        hide_default_value = true,
        allow_negative_numbers = true
    )]
    repeat: i64,
    /// Stop after this time
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Run this shell command before each run
    #[arg(long, value_name = "COMMAND")]
    pre: Option<String>,
    /// Run this shell command after each run that succeeds
    #[arg(long, value_name = "COMMAND")]
    post: Option<String>,
    /// Write the file systems' caches out before each run
    #[arg(short = 'S', long)]
    sync: bool,
    /// The command to count, or to count for as long as it runs
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    target: TargetChoice,
    #[command(flatten)]
    metrics: StatMetrics,
    #[command(flatten)]
    switch: SwitchChoice,
    #[command(flatten)]
    output: OutputChoice,
    #[command(flatten)]
    refused: Refused,
}

impl Stat {
    pub fn run(&self, persona: &Persona) -> Outcome {
        output::set_voice(match (self.output.quiet, self.output.is_for_scripts()) {
            (true, _) => Voice::Quiet,
            (false, true) => Voice::Comments,
            (false, false) => Voice::Plain,
        });
        self.check_usage(persona)?;
        let machine = self.machine()?;
        let mut is_system = self.target.is_system()
            || self.for_each_cgroup.is_some()
            || self.command.is_empty() && !self.target.is_attached();
        let (list, has_default_events) = self.compile(&machine, is_system, persona)?;
        let metrics = self.compile_metrics(&list, is_system, persona)?;
        is_system |= !self.target.is_attached()
            && metrics.as_ref().map_or_else(|| list.needs_whole_system(), MetricList::is_uncore);
        self.check_aggregation(is_system)?;

        let mut options = self.output.options(is_system, self.repeat > 1, persona)?;
        options.metrics_only = self.metrics.hides_counts(!self.events.is_empty(), persona);
        let mut report = StatReport::new(options);
        if let Some(metrics) = &metrics {
            report = report.with_metrics(metrics);
        }
        if has_default_events {
            report = report.of_default_events();
        }
        let (switch, sink) = (self.switch.open()?.for_events(&list), Sink::open(&self.output, persona)?);
        let signals = Signals::catch()?;
        let _freeze = self.metrics.freeze_on_smi(&machine)?;
        let session = Session {
            stat: self,
            persona,
            list,
            metrics,
            is_system,
            has_default_events,
            signals: &signals,
            switch,
            report,
            sink,
            said: Vec::new(),
        };
        session.run().map(ExitCode::from)
    }

    fn check_usage(&self, persona: &Persona) -> Outcome<()> {
        self.refused.check()?;
        let is_subcommand = |word: &OsString| word == "record" || word == "report";
        let problem = match self.repeat {
            ..0 => "-r takes a number of runs, or 0 for no end",
            0 | 2.. if self.command.is_empty() && self.timeout.is_none() => "-r needs a command",
            _ if persona.knows_perf_commands && self.command.first().is_some_and(is_subcommand) => {
                "evc has no `stat record` and `stat report`, which keep counts in a perf.data; use `-j -o FILE`"
            }
            _ => return Ok(()),
        };
        Err(Failure::Usage(problem.into()))
    }

    fn check_aggregation(&self, is_system: bool) -> Outcome<()> {
        let is_narrowed =
            self.target.has_cgroups() || self.for_each_cgroup.is_some() || self.target.cpus().is_some();
        let problem = match self.output.aggregation(is_system) {
            Aggregation::Thread if is_system && is_narrowed => "--per-thread needs -a, -p, -t or a command",
            Aggregation::Whole | Aggregation::Thread => return Ok(()),
            _ if is_system => return Ok(()),
            _ => "-A, and --per-core and its kin, need -a or -C",
        };
        Err(Failure::Usage(problem.into()))
    }

    fn machine(&self) -> Outcome<Machine> {
        let machine = self.tables.machine(None)?;
        let machine = if self.strict { machine } else { machine.assuming_core_pmu() };
        Ok(match (&self.cputype, &self.pmu_filter) {
            (Some(core_type), _) => machine.with_core_type(core_type)?,
            (None, Some(name)) => machine.with_pmu_filter(name),
            (None, None) => machine,
        })
    }

    /// The events, and whether they are the default ones.
    fn compile(&self, machine: &Machine, is_system: bool, persona: &Persona) -> Outcome<(EventList, bool)> {
        let mut inputs = self.events.read()?;
        let is_default = inputs.is_empty() && self.metrics.is_empty(persona);
        if is_default && self.null {
            return Ok((EventList::empty(machine), false));
        } else if is_default {
            inputs = StatReport::default_events(machine, is_system, persona.has_perf_defaults);
        }
        if is_default || persona.details_any_events {
            inputs.extend(StatReport::detailed_events(machine, self.detailed));
        }
        let list =
            if inputs.is_empty() { EventList::empty(machine) } else { machine.compile_inputs(inputs)? };
        Ok(match (self.all_user, self.all_kernel) {
            (true, _) => (list.in_user_space(), is_default),
            (_, true) => (list.in_kernel(), is_default),
            _ => (list, is_default),
        })
    }
}
