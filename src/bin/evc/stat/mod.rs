//! `evc stat`: its arguments.

mod console;
mod invocation;
mod metrics;
mod options;
mod sink;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueHint};
use console::Console;
use evc::for_command::{Hook, Job, Level, Persona, SmiFreeze, StatPrinter};
use evc::{Aggregation, Machine, Measurement, Observer, StatOptions, Subject, Target};
use metrics::StatMetrics;
use options::{OutputChoice, RefusedOptions};
use sink::Sink;

use crate::events::EventChoice;
use crate::input::Tables;
use crate::output::{self, Failure, Outcome, Voice};
use crate::signals::Signals;
use crate::switch::SwitchChoice;
use crate::target::{TargetChoice, command_of};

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
    /// Count all events for each of these cgroups: names, or basic regular expressions; under -I, as they come and go
    #[arg(long, value_name = "NAMES", help_heading = "Target", conflicts_with_all = ["cgroup", "pid", "tid"])]
    for_each_cgroup: Option<OsString>,
    /// Refuse to fall back, and to report a row that is not exact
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
    /// Never migrate evc to the CPUs whose counters it reads
    #[arg(long, overrides_with = "affinity")]
    no_affinity: bool,
    #[arg(long, hide = true)]
    affinity: bool,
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
    refused: RefusedOptions,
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
        let is_system = self.target.is_system()
            || self.for_each_cgroup.is_some()
            || self.command.is_empty() && !self.target.is_attached();
        let layout = self.layout(is_system, persona)?;
        let measurement = self.measurement(&machine, &layout, persona)?;
        let mut job = Job::new(&measurement, self.subject(&machine, persona)?)?;
        let compiled = job.compiled();
        self.check_aggregation(compiled.is_system)?;
        if persona.adds_warnings {
            self.idle_options(persona).for_each(|idle| output::remark(format!("warning: {idle}")));
        }

        let subject = self.target.describe(&self.command, compiled.is_system, persona);
        let mut switch = self.switch.open(&compiled.events)?;
        let concludes =
            self.metrics.is_topdown(persona) && !self.output.is_for_scripts() && !persona.has_perf_layout;
        let mut console = Console {
            invocation: concludes.then(|| self.invocation(compiled.is_system)),
            choice: &self.output,
            printer: StatPrinter::new(layout),
            sink: Sink::open(&self.output, persona)?,
            signals: Signals::catch()?,
            hides_missing_events: persona.has_perf_defaults && compiled.has_default_events,
            told: Default::default(),
        };
        let mut _freeze = None;
        if self.metrics.smi_cost {
            console.signals.catch_all_fatal()?;
            _freeze = Some(SmiFreeze::new(&machine)?);
        }
        let mut status = 0;
        loop {
            // `-r 0` reports each run by itself, for ever.
            let series = job.repeat(self.repeat.max(1) as u64, &mut switch, &mut console);
            console.summarise(&series, &subject);
            if series.code != 0 || !persona.remembers_failed_runs {
                status = series.code;
            }
            let is_last = self.repeat > 0 || series.summary.failure().is_some() || console.sink.has_failed();
            if is_last || console.stop_request().is_some() && (status != 0 || series.summary.runs() == 0) {
                return console.sink.finish().map(|()| ExitCode::from(status));
            }
        }
    }

    fn layout(&self, is_system: bool, persona: &Persona) -> Outcome<StatOptions> {
        let mut layout = self.output.options(is_system, self.repeat > 1, persona)?;
        layout.metrics_only = self.metrics.hides_counts(!self.events.is_empty(), persona);
        Ok(layout)
    }

    fn measurement(
        &self,
        machine: &Machine,
        layout: &StatOptions,
        persona: &Persona,
    ) -> Outcome<Measurement> {
        let mut measurement = Measurement::new(machine).inputs(self.events.read()?);
        if let Some(request) = self.metric_request(persona)? {
            measurement = measurement.metrics(request);
        }
        measurement = measurement.interval(Duration::from_millis(self.output.interval_print.into()));
        let options = &mut measurement.options;
        options.rows = layout.row_options();
        options.detail = if self.null && self.events.is_empty() { 0 } else { self.detailed };
        options.has_no_defaults = self.null;
        options.level = match (self.all_user, self.all_kernel) {
            (true, _) => Some(Level::User),
            (_, true) => Some(Level::Kernel),
            _ => None,
        };
        options.is_strict = self.strict;
        options.interval_count = Some(self.output.interval_count).filter(|&count| count > 0);
        options.wants_only_intervals = !self.output.summary;
        options.keeps_affinity = self.no_affinity;
        options.timeout = self.timeout.map(Duration::from_millis);
        options.pre = self.pre.as_ref().map(|line| Hook::new("--pre", line));
        options.post = self.post.as_ref().map(|line| Hook::new("--post", line));
        options.syncs = self.sync;
        Ok(measurement)
    }

    fn subject(&self, machine: &Machine, persona: &Persona) -> Outcome<Subject<'_>> {
        let has_command = !self.command.is_empty();
        let target = match (&self.for_each_cgroup, self.events.inputs_before_lone_cgroup()) {
            (Some(names), _) => self.target.narrowed(Target::each_cgroup_in(names), persona),
            (None, Some(_)) => {
                let events = machine.compile_inputs(self.events.read()?)?;
                self.target.with_events(&self.events, &events).target(has_command, persona)?
            }
            (None, None) => self.target.target(has_command, persona)?,
        };
        Ok(match self.command.split_first() {
            Some((program, arguments)) => {
                Subject::target(target).while_running(|| command_of(program, arguments))
            }
            None => Subject::target(target),
        })
    }

    /// What to say of options that were given and that do nothing beside the others.
    fn idle_options(&self, persona: &Persona) -> impl Iterator<Item = &'static str> {
        let is_system = self.target.is_system() || self.for_each_cgroup.is_some();
        let names_something = !self.events.is_empty() || !self.metrics.is_empty(persona);
        let own = [
            (self.null && names_something, "--null does nothing beside events or metrics"),
            (self.null && !names_something && self.detailed > 0, "-d does nothing beside --null"),
            (self.target.excludes_children() && is_system, "--no-inherit does nothing for CPUs or cgroups"),
        ];
        let all = own
            .into_iter()
            .chain(self.output.idle_options())
            .chain(self.metrics.idle_options(!self.events.is_empty(), persona));
        all.filter(|&(is_idle, _)| is_idle).map(|(_, words)| words)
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
}
