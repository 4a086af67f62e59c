//! What is to be measured.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::cgroup::patterns;
use crate::backend::tasks;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;
use crate::compile::ir::Resolved;
use crate::machine::pmu::Role;
use crate::sys;

/// What events are opened for: tasks, CPUs, or the tasks of a cgroup.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) scope: Scope,
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) inherit: bool,
    /// Whether the events wait for an explicit enable, and not for the command's exec.
    pub(crate) is_delayed: bool,
    /// Whether all events are repeated for each cgroup, as under `--for-each-cgroup`.
    pub(crate) repeats_events: bool,
    /// The argument of `--for-each-cgroup`, which [`refreshed`](Self::refreshed) matches against the cgroups that exist.
    pub(crate) cgroup_patterns: Option<Arc<OsStr>>,
    /// If this is one of many cgroups whose counters share one watch on CPUs, and are expected to come and go: the mount
    /// point that they are below.
    pub(crate) fleet_mount: Option<Arc<Path>>,
    /// Whether [`refreshed`](Self::refreshed) lists every thread of the system.
    is_every_thread: bool,
    /// Whether uncore events are counted for the whole system if the target is tasks.
    pub(crate) counts_uncore_for_system: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Scope {
    /// Running threads. If the user named processes, `processes` lists them.
    Threads { ids: Vec<u32>, processes: Vec<u32> },
    /// A process, from its next exec.
    Command(u32),
    /// System-wide, with an optional cgroup for each written event. A single cgroup applies to all events.
    System(Vec<Option<Arc<Path>>>),
}

/// The kind of the error for a task that is not there.
pub(crate) fn kind_of_absence(id: u32) -> Kind {
    if tasks::is_possible_id(id) { Kind::Ended } else { Kind::Target }
}

impl Target {
    /// In place of the id of a command that has yet to be started.
    #[doc(hidden)]
    pub const UNSTARTED: u32 = 0;

    fn new(scope: Scope, inherit: bool) -> Self {
        Target {
            scope,
            cpus: None,
            inherit,
            is_delayed: false,
            repeats_events: false,
            cgroup_patterns: None,
            fleet_mount: None,
            is_every_thread: false,
            counts_uncore_for_system: false,
        }
    }

    /// The thread that calls this, without its children.
    pub fn this_thread() -> Self {
        Self::threads([sys::thread_id()]).with_children(false)
    }

    /// The process `id` and its children, from its next exec, which enables the events. See
    /// [`Workload`](crate::Workload).
    pub fn command(id: u32) -> Self {
        Self::new(Scope::Command(id), true)
    }

    /// These threads, and the children that they make from now on.
    pub fn threads(ids: impl IntoIterator<Item = u32>) -> Self {
        Self::new(Scope::Threads { ids: sorting::distinct(ids), processes: Vec::new() }, true)
    }

    /// All threads that these processes have when the events are opened, and the children that they make from then on.
    ///
    /// # Errors
    /// If one of them does not exist: [`Kind::Ended`], unless no process can have had that id.
    pub fn processes(ids: impl IntoIterator<Item = u32>) -> Result<Self> {
        let (processes, mut threads) = (sorting::distinct(ids), Vec::new());
        for id in &processes {
            threads.extend(tasks::threads_of(*id).map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => {
                    Error::error(kind_of_absence(*id), format!("there is no process {id}"))
                }
                _ => Error::system(format_args!("list the threads of process {id}"), &error),
            })?);
        }
        Ok(Self::new(Scope::Threads { ids: sorting::distinct(threads), processes }, true))
    }

    /// Everything that runs, on all CPUs.
    pub fn system() -> Self {
        Self::new(Scope::System(Vec::new()), false)
    }

    /// The tasks of a cgroup: its folder, or its path below the cgroup file system.
    pub fn cgroup(path: impl Into<PathBuf>) -> Self {
        Self::cgroups([Some(path.into())])
    }

    /// A cgroup for each written event in turn, as perf's `-G` gives them. An event with `None`, or past the end of
    /// the list, counts everything. A list of one is for all events.
    pub fn cgroups(paths: impl IntoIterator<Item = Option<PathBuf>>) -> Self {
        Self::new(Scope::System(paths.into_iter().map(|path| path.map(Arc::from)).collect()), false)
    }

    /// Counts all events in each of these cgroups. The plan repeats the given events for each cgroup.
    pub fn each_cgroup(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Target { repeats_events: true, ..Self::cgroups(paths.into_iter().map(|path| Some(path.into()))) }
    }

    /// [`each_cgroup`](Self::each_cgroup) for the argument of perf's `--for-each-cgroup`. A
    /// [`Measurement`](crate::Measurement) matches that at the start of each run, and with intervals all the time.
    #[doc(hidden)]
    pub fn each_cgroup_in(list: &OsStr) -> Target {
        Target { cgroup_patterns: Some(list.into()), ..Self::each_cgroup(Vec::<PathBuf>::new()) }
    }

    /// The cgroup `name` alone, on this target's CPUs.
    pub(crate) fn one_cgroup(&self, name: &Path) -> Target {
        Target { cpus: self.cpus.clone(), ..Self::cgroup(name) }
    }

    /// Every thread that there is now, each on its own and without its children.
    fn all_threads() -> Self {
        let threads =
            tasks::all_processes().into_iter().flat_map(|id| tasks::threads_of(id).unwrap_or_default());
        Self::threads(threads).with_children(false)
    }

    /// Stops a command's exec from enabling the events. They wait to be enabled, as for any other target.
    #[must_use]
    pub fn delayed(self) -> Self {
        Target { is_delayed: true, ..self }
    }

    /// Restricts the target to these CPUs.
    #[must_use]
    pub fn on_cpus(self, cpus: CpuSet) -> Self {
        Target { cpus: Some(cpus), ..self }
    }

    /// Whether the threads and processes that a task makes are measured too.
    #[must_use]
    pub fn with_children(self, inherit: bool) -> Self {
        Target { inherit, ..self }
    }

    /// The ids of the target's tasks. Empty for the system or a cgroup.
    pub fn tasks(&self) -> &[u32] {
        match &self.scope {
            Scope::Threads { ids, .. } => ids,
            Scope::Command(id) => std::slice::from_ref(id),
            Scope::System(_) => &[],
        }
    }

    /// The processes that were named, or else the threads.
    pub(crate) fn named_tasks(&self) -> &[u32] {
        match &self.scope {
            Scope::Threads { processes, .. } if !processes.is_empty() => processes,
            Scope::Threads { ids, .. } if !self.is_every_thread => ids,
            _ => &[],
        }
    }

    /// This target with the threads and cgroups that exist now.
    pub(crate) fn refreshed(&self) -> Result<Target> {
        let scope = match (&self.scope, &self.cgroup_patterns) {
            (_, Some(list)) => Self::each_cgroup(patterns::expand(list)?.names).scope,
            _ if self.is_every_thread => Self::all_threads().scope,
            (Scope::Threads { processes, .. }, _) if !processes.is_empty() => {
                Self::processes(processes.clone())?.scope
            }
            (scope, _) => scope.clone(),
        };
        Ok(self.with_scope(scope))
    }

    pub(crate) fn with_scope(&self, scope: Scope) -> Target {
        Target { scope, ..self.clone() }
    }

    /// This target with the command `id`, if it is for one that had yet to be started.
    pub(crate) fn with_started_command(self, id: u32) -> Target {
        match self.scope {
            Scope::Command(Self::UNSTARTED) => Target { scope: Scope::Command(id), ..self },
            _ => self,
        }
    }

    /// Everything that runs on this target's CPUs.
    pub(crate) fn widened_to_system(&self) -> Target {
        self.with_scope(Scope::System(Vec::new()))
    }

    /// Every thread of the system on its own, as [`refreshed`](Self::refreshed) will list them.
    pub(crate) fn thread_by_thread(self) -> Target {
        Target { is_every_thread: true, cpus: self.cpus, ..Self::threads([]).with_children(false) }
    }

    pub(crate) fn has_cgroups(&self) -> bool {
        self.cgroup_patterns.is_some() || matches!(&self.scope, Scope::System(cgroups) if !cgroups.is_empty())
    }

    pub(crate) fn has_cgroup_for_each_event(&self) -> bool {
        !self.repeats_events && matches!(&self.scope, Scope::System(cgroups) if cgroups.len() > 1)
    }

    /// The cgroups that all events are repeated for.
    pub(crate) fn repeated_cgroups(&self) -> &[Option<Arc<Path>>] {
        match &self.scope {
            Scope::System(cgroups) if !self.has_cgroup_for_each_event() => cgroups,
            _ => &[],
        }
    }

    /// The cgroup of the repetition `copy` of the events, if all of them have the same.
    pub(crate) fn cgroup_of_copy(&self, copy: usize) -> Option<Arc<Path>> {
        self.repeated_cgroups().get(copy)?.clone()
    }

    /// Whether `event` is counted for the whole system, although the target is tasks.
    pub(crate) fn leaves_to_system(&self, event: &Resolved) -> bool {
        self.counts_uncore_for_system && !self.is_system() && event.pmu.role == Role::Uncore
    }

    pub(crate) fn is_system(&self) -> bool {
        matches!(self.scope, Scope::System(_))
    }

    /// Whether a new task may be inheriting the events at the moment when they are enabled or disabled.
    pub(crate) fn can_start_tasks_at_any_time(&self) -> bool {
        self.inherit && !self.is_system()
    }

    /// Whether the calling thread is among its tasks.
    pub(crate) fn includes_caller(&self) -> bool {
        self.tasks().contains(&sys::thread_id())
    }

    pub(crate) fn starts_at_exec(&self) -> bool {
        matches!(self.scope, Scope::Command(_)) && !self.is_delayed
    }
}
