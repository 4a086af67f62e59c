//! The arguments that say what to measure, which `plan`, `stat` and `record` share.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use evc::for_command::Persona;
use evc::{CpuSet, Event, EventList, Target};

use crate::events::EventChoice;
use crate::output::Outcome;

#[derive(Args, Clone)]
#[command(next_help_heading = "Target")]
pub struct TargetChoice {
    /// Everything that runs, on all CPUs
    #[arg(short, long)]
    all_cpus: bool,
    /// Only on these CPUs, such as 0-3,8; without -p or -t, everything that runs there
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpus)]
    cpu: Option<CpuSet>,
    /// Running processes, with all their threads
    #[arg(short, long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    pid: Vec<u32>,
    /// Running threads
    #[arg(short, long, value_delimiter = ',', conflicts_with = "pid", value_parser = clap::value_parser!(u32).range(1..))]
    tid: Vec<u32>,
    /// The tasks of a cgroup: one name for all events, or one for each
    #[arg(short = 'G', long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["pid", "tid"])]
    cgroup: Vec<String>,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long, overrides_with = "inherit")]
    no_inherit: bool,
    #[arg(long, hide = true)]
    inherit: bool,
}

fn cpus(text: &str) -> Result<CpuSet, String> {
    text.parse().map_err(|error: evc::Error| error.message().to_owned())
}

impl TargetChoice {
    /// Whether running tasks are named.
    pub fn is_attached(&self) -> bool {
        !self.pid.is_empty() || !self.tid.is_empty()
    }

    pub fn is_system(&self) -> bool {
        !self.is_attached() && (self.all_cpus || self.cpu.is_some() || !self.cgroup.is_empty())
    }

    pub fn cpus(&self) -> Option<&CpuSet> {
        self.cpu.as_ref()
    }

    pub fn excludes_children(&self) -> bool {
        self.no_inherit
    }

    pub fn has_cgroups(&self) -> bool {
        !self.cgroup.is_empty()
    }

    pub fn has_cgroup_for_each_event(&self) -> bool {
        self.cgroup.len() > 1
    }

    /// As in perf, a first `-G` with one name is for all events before it. Later names go to later events.
    pub fn with_events(&self, choice: &EventChoice, list: &EventList) -> TargetChoice {
        let Some(inputs) = choice.inputs_before_lone_cgroup() else { return self.clone() };
        let written: HashSet<_> =
            list.events().filter(|event| event.input() < inputs).map(Event::span).collect();
        let mut cgroup = vec![self.cgroup[0].clone(); written.len()];
        cgroup.extend_from_slice(&self.cgroup[1..]);
        // One name alone would be for all events.
        cgroup.resize(cgroup.len().max(2), String::new());
        TargetChoice { cgroup, ..self.clone() }
    }

    /// The processes or threads that were named.
    fn ids(&self) -> &[u32] {
        if self.pid.is_empty() { &self.tid } else { &self.pid }
    }

    /// What the options name; else a command that is yet to be started, if there is one; else the system.
    pub fn target(&self, has_command: bool, persona: &Persona) -> Outcome<Target> {
        let cgroup = |name: &String| (!name.is_empty()).then(|| PathBuf::from(name));
        let target = if !self.pid.is_empty() {
            Target::processes(self.pid.iter().copied())?
        } else if !self.tid.is_empty() {
            Target::threads(self.tid.iter().copied())
        } else if has_command && !self.is_system() {
            Target::command(Target::UNSTARTED)
        } else {
            Target::cgroups(self.cgroup.iter().map(cgroup))
        };
        Ok(self.narrowed(target, persona))
    }

    pub fn narrowed(&self, target: Target, persona: &Persona) -> Target {
        let target = target.with_children(!self.no_inherit);
        match &self.cpu {
            Some(cpus) if persona.cpus_narrow_tasks || !self.is_attached() => target.on_cpus(cpus.clone()),
            _ => target,
        }
    }

    /// The options that name this target again. `is_system` says that all CPUs were counted, even without `-a`.
    pub fn words(&self, is_system: bool) -> Vec<OsString> {
        let ids = self.ids().iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let cpus = self.cpu.as_ref().map(CpuSet::to_string).unwrap_or_default();
        let tasks = if self.pid.is_empty() { "-t" } else { "-p" };
        let mut words: Vec<OsString> = Vec::new();
        if is_system && self.cpu.is_none() {
            words.push("-a".into());
        }
        for (option, value) in [(tasks, ids), ("-C", cpus), ("-G", self.cgroup.join(","))] {
            if !value.is_empty() {
                words.extend([option.into(), value.into()]);
            }
        }
        if self.no_inherit {
            words.push("--no-inherit".into());
        }
        words
    }

    /// The target in the words of a heading.
    pub fn describe(&self, command: &[OsString], is_system: bool, persona: &Persona) -> String {
        let ids = self.ids().iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let tasks = if self.pid.is_empty() { "thread" } else { "process" };
        match (&self.cpu, persona.has_perf_layout) {
            (_, true) if self.is_attached() => format!("{tasks} id '{ids}'"),
            (_, false) if self.is_attached() => format!("{tasks} {ids}"),
            (Some(cpus), true) if !self.all_cpus => format!("'CPU(s) {cpus}'"),
            (Some(cpus), false) => format!("CPUs {cpus}"),
            (_, true) if is_system => "'system wide'".into(),
            (_, false) if is_system => "the whole system".into(),
            _ => format!("'{}'", command.join(" ".as_ref()).to_string_lossy()),
        }
    }
}

pub fn command_of(program: &OsString, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}
