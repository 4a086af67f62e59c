//! The runs of `evc stat`, from the first open to the summary.

use std::process::Command;
use std::time::Duration;

use evc::for_command::{LocalReader, Persona};
use evc::{
    Aggregation, Counters, Counts, Diagnostic, EventList, Kind, MetricList, Plan, Severity, StatReport,
    State, Target,
};

use super::Stat;
use super::sink::Sink;
use crate::output::{self, Failure, Outcome};
use crate::run::{DescriptorLimit, Run};
use crate::signals::Signals;
use crate::switch::Switch;

pub struct Session<'a> {
    pub stat: &'a Stat,
    pub persona: &'a Persona,
    pub list: EventList,
    /// With `list` among their events.
    pub metrics: Option<MetricList>,
    /// If not, and no task is named, the command is what is counted, and not only what is waited for.
    pub is_system: bool,
    pub has_default_events: bool,
    pub signals: &'a Signals,
    pub switch: Switch,
    pub report: StatReport,
    pub sink: Sink,
    /// The warnings so far. Later runs and intervals do not repeat them.
    pub said: Vec<String>,
}

/// What one run of the command gave.
struct Pass {
    counts: Counts,
    elapsed: Duration,
    /// The user and system time of a command that was the target.
    cpu_times: Option<[Duration; 2]>,
    status: u8,
}

impl Session<'_> {
    /// Gives the exit status.
    pub fn run(mut self) -> Outcome<u8> {
        let stat = self.stat;
        self.warn(self.metrics.as_ref().map_or(self.list.notes(), MetricList::notes).to_vec());
        let (mut runs, mut status, mut notes) = (0, 0, Vec::new());
        while (runs < stat.repeat || stat.repeat == 0)
            && self.signals.stop().is_none()
            && !self.sink.has_failed()
        {
            let own_status = self.run_passes(runs == 0 || stat.repeat == 0, &mut notes)?;
            runs += 1;
            status = if own_status == 0 && self.persona.remembers_failed_runs { status } else { own_status };
            if stat.repeat == 0 {
                self.summarise(&mut notes);
            }
        }
        if stat.repeat != 0 && runs > 0 {
            self.summarise(&mut notes);
        }
        self.sink.finish().map(|()| status)
    }

    fn summarise(&mut self, notes: &mut Vec<Diagnostic>) {
        let stat = self.stat;
        if stat.output.interval_print == 0 || stat.output.summary {
            let text =
                self.report.summary(&stat.target.describe(&stat.command, self.is_system, self.persona));
            self.sink.write(&text, self.signals);
        }
        notes.extend(self.report.take_notes());
        self.warn(std::mem::take(notes));
    }

    /// Reports each of `notes` that matters, once. perf says nothing of default events that the machine lacks.
    fn warn(&mut self, notes: Vec<Diagnostic>) {
        let matters = |note: &Diagnostic| match note.kind() {
            _ if self.stat.output.verbose > 0 => true,
            Kind::Unsupported | Kind::Regrouped
                if self.persona.has_perf_defaults && self.has_default_events =>
            {
                false
            }
            kind => note.severity() > Severity::Note || kind == Kind::Fallback,
        };
        let is_new = |note: &Diagnostic| !self.said.iter().any(|said| said == note.message());
        let fresh: Vec<Diagnostic> = notes.into_iter().filter(|note| matters(note) && is_new(note)).collect();
        output::report(&fresh);
        self.said.extend(fresh.iter().map(|note| note.message().to_owned()));
    }

    fn target(&self, command: Option<u32>) -> Outcome<Target> {
        let stat = self.stat;
        if let Some(cpus) = stat.target.cpus().filter(|_| self.persona.needs_an_open_event && self.is_system)
        {
            let online = self.list.machine().online_cpus()?;
            if !cpus.iter().any(|cpu| online.contains(cpu)) {
                output::remark(format!(
                    "warning: none of the CPUs {cpus} is online: this machine has {online}"
                ));
                return Err(Failure::NothingToCount);
            }
        }
        let target = match &stat.for_each_cgroup {
            Some(names) => stat.target.narrowed(Target::each_cgroup_in(names)?, self.persona),
            None if self.is_system && stat.output.aggregation(true) == Aggregation::Thread => {
                Target::all_threads()
            }
            None => stat
                .target
                .with_events(&stat.events, &self.list)
                .target(command.filter(|_| !self.is_system), self.persona)?,
        };
        Ok(self.switch.target(target))
    }

    /// One whole run, which under `--no-multiplex` takes several passes. Gives the exit status. A run that a signal cuts
    /// short would spoil a mean, so it counts only if it `stands_alone`.
    fn run_passes(&mut self, stands_alone: bool, notes: &mut Vec<Diagnostic>) -> Outcome<u8> {
        let stat = self.stat;
        let lists = self
            .metrics
            .as_ref()
            .map_or(vec![self.list.clone()], |metrics| metrics.passes().cloned().collect());
        let mut passes: Vec<Pass> = Vec::new();
        for list in &lists {
            if lists.len() > 1 {
                output::remark(format!("run {} of {}", passes.len() + 1, lists.len()));
            }
            hook("--pre", stat.pre.as_deref())?;
            if stat.sync {
                rustix::fs::sync();
            }
            passes.push(self.run_once(list)?);
            if passes.last().is_some_and(|pass| pass.status == 0) {
                hook("--post", stat.post.as_deref())?;
            }
            if self.signals.stop().is_some() {
                break;
            }
        }
        let status = passes.iter().map(|pass| pass.status).rfind(|&status| status != 0).unwrap_or(0);
        if passes.len() < lists.len() {
            output::remark(
                "warning: the runs were stopped before all events were counted, so they are left out",
            );
        } else if stands_alone || self.signals.stop().is_none() {
            let (elapsed, cpu_times) = (passes[0].elapsed, passes[0].cpu_times);
            let counts: Vec<Counts> = passes.into_iter().map(|pass| pass.counts).collect();
            self.report.add_passes(&counts, elapsed, cpu_times);
            notes.extend(counts.iter().flat_map(Counts::notes));
        }
        Ok(status)
    }

    fn run_once(&mut self, list: &EventList) -> Outcome<Pass> {
        let stat = self.stat;
        if self.is_system || stat.target.is_attached() {
            DescriptorLimit::make_room();
        }
        let mut run = Run::prepare(
            self.signals,
            &stat.command,
            stat.target.ids(),
            stat.timeout.map(Duration::from_millis),
        )?;
        let plan = Plan::counting(list, &self.target(run.command_id())?)?;
        let plan = if stat.strict { plan.strict() } else { plan };
        let _limit = DescriptorLimit::raise_for(&plan);
        let mut counters = plan.open()?;
        self.warn(counters.notes().to_vec());
        if self.persona.needs_an_open_event && counters.plan().calls().is_empty() && !plan.calls().is_empty()
        {
            return Err(Failure::NothingToCount);
        }
        self.switch.start(&mut run, || counters.enable())?;
        self.report.begin(counters.plan())?;

        let counts = self.watch(&run, &mut counters);
        let elapsed = counts.as_ref().map_or(Duration::ZERO, |counts| self.switch.elapsed(&run, counts));
        run.let_command_finish();
        let cpu_times = run.cpu_times().filter(|_| !self.is_system && !stat.target.is_attached());
        let status = run.finish(self.persona)?;
        let counts = counts?;
        if stat.output.verbose > 0 {
            counts.totals().for_each(say_raw_count);
        }
        Ok(Pass { counts, elapsed, cpu_times, status })
    }

    /// Waits for the end of `run`, or of its intervals, which it prints on the way.
    fn watch(&mut self, run: &Run<'_>, counters: &mut Counters) -> Outcome<Counts> {
        let output = &self.stat.output;
        let period =
            Some(Duration::from_millis(output.interval_print.into())).filter(|period| !period.is_zero());
        let (mut due, mut printed, mut earlier) = (period.unwrap_or(Duration::MAX), 0, None::<Counts>);
        let mut reader = period.map(|_| LocalReader::new(counters.plan()));
        loop {
            self.switch.serve(|on| if on { counters.enable() } else { counters.disable() })?;
            let is_over = run.is_over();
            if !is_over && run.elapsed() < due {
                let left = due.saturating_sub(run.elapsed());
                let longest = counters.follow_period().filter(|&longest| longest < left);
                run.wait(self.switch.descriptor().into_iter(), longest.unwrap_or(left));
                if longest.is_some() {
                    counters.follow();
                }
                continue;
            }
            if is_over {
                counters.disable()?;
            }
            let Some((period, reader)) = period.zip(reader.as_mut()) else { return Ok(counters.read()?) };
            let counts = reader.read(counters)?;
            let time = self.switch.elapsed(run, &counts);
            match &earlier {
                Some(earlier) => self.print_interval(&counts.since(earlier), time),
                None => self.print_interval(&counts, time),
            }
            printed += 1;
            if is_over || printed == output.interval_count || self.sink.has_failed() {
                return Ok(counts);
            }
            earlier = Some(counts);
            while due <= run.elapsed() {
                due += period;
            }
        }
    }

    fn print_interval(&mut self, counts: &Counts, time: Duration) {
        const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J\n";
        let rows = self.report.interval(counts, time);
        let clear = if self.stat.output.interval_clear { CLEAR_SCREEN } else { "" };
        self.sink.write(&[clear, &rows].concat(), self.signals);
        let doubts = self.report.take_notes();
        self.warn(doubts);
        // An interval may be too short for an event's turn, which the end of the run explains if it matters.
        if counts.totals().any(|total| total.reading().state() == State::Partial) {
            self.warn(counts.notes().into_iter().filter(|note| note.kind() == Kind::Partial).collect());
        }
    }
}

fn say_raw_count(total: evc::Total<'_>) {
    let reading = total.reading();
    output::remark(format!(
        "{}: {} {} {}",
        total.name(),
        reading.raw(),
        reading.time_enabled(),
        reading.time_running()
    ));
}

/// Runs the shell command of `option`, if there is one. What was prepared badly is not measured.
fn hook(option: &str, command: Option<&str>) -> Outcome<()> {
    let Some(command) = command else { return Ok(()) };
    let failure = |error| Failure::Io(format!("run the command of {option}"), error);
    match Command::new("/bin/sh").args(["-c", command]).status().map_err(failure)? {
        status if status.success() => Ok(()),
        status if option == "--post" => {
            output::remark(format!("warning: the command of --post failed ({status})"));
            Ok(())
        }
        status => Err(failure(std::io::Error::other(status.to_string()))),
    }
}
