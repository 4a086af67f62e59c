//! The arguments that say what to measure, which `plan`, `stat` and `record` share.

use std::path::PathBuf;

use clap::Args;
use evc::{CpuSet, Target};

use crate::output::Outcome;

#[derive(Args, Clone)]
#[command(next_help_heading = "Target")]
pub struct TargetChoice {
    /// Everything that runs, on all CPUs
    #[arg(short, long, conflicts_with_all = ["pid", "tid"])]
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
    #[arg(short = 'i', long)]
    no_inherit: bool,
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

    pub fn has_cgroups(&self) -> bool {
        !self.cgroup.is_empty()
    }

    /// Makes a lone cgroup hold for only the first `events`.
    pub fn limit_cgroup(&mut self, events: usize) {
        if let [only] = &self.cgroup[..] {
            self.cgroup = std::iter::repeat_n(only.clone(), events).chain([String::new()]).collect();
        }
    }

    /// The processes or threads that were named.
    pub fn ids(&self) -> &[u32] {
        if self.pid.is_empty() { &self.tid } else { &self.pid }
    }

    /// What the options name; else the command with this process id; else the system.
    pub fn target(&self, command: Option<u32>) -> Outcome<Target> {
        let cgroup = |name: &String| (!name.is_empty()).then(|| PathBuf::from(name));
        let target = match command {
            _ if !self.pid.is_empty() => Target::processes(self.pid.iter().copied())?,
            _ if !self.tid.is_empty() => Target::threads(self.tid.iter().copied()),
            Some(id) if !self.is_system() => Target::command(id),
            _ => Target::cgroups(self.cgroup.iter().map(cgroup)),
        };
        let target = target.with_children(!self.no_inherit);
        Ok(match &self.cpu {
            Some(cpus) => target.on_cpus(cpus.clone()),
            None => target,
        })
    }

    /// The target in words, unless it is the command.
    pub fn describe(&self) -> Option<String> {
        let ids = self.ids().iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match &self.cpu {
            _ if self.is_attached() => {
                Some(format!("{} {ids}", if self.pid.is_empty() { "thread" } else { "process" }))
            }
            Some(cpus) => Some(format!("CPUs {cpus}")),
            None => self.is_system().then(|| "the whole system".into()),
        }
    }
}
