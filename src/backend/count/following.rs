//! Books what events have missed when a CPU or a cgroup went away, and opens them again when it is back.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::counters::Counters;
use super::hotplug::Change;
use super::layout::Layout;
use super::moment::{CallState, KernelCount};
use crate::backend::open;
use crate::base::cpus::CpuSet;
use crate::machine::pmu::Role;

impl Counters {
    /// How often [`follow`](Self::follow) is worth calling between reads, if it is.
    pub fn follow_period(&self) -> Option<Duration> {
        (self.can_reopen && self.hotplug.is_watching()).then_some(Duration::from_millis(200))
    }

    /// Polls for CPUs that have come online and cgroups that have been made again, and counts there from now on. Each
    /// read does that too, so call it only to lose less between reads that are far apart.
    pub fn follow(&mut self) {
        let changes = self.note_changes();
        self.resume(changes);
    }

    /// The first half of [`follow`](Self::follow), for a sampler, which must empty its rings before the second.
    pub(crate) fn returned_places(&mut self) -> Vec<Change> {
        let is_system = self.plan().target.is_system();
        self.note_changes().into_iter().filter(|change| is_system && change.is_back()).collect()
    }

    pub(crate) fn open_again(&mut self, returned: Vec<Change>) {
        let could_reopen = std::mem::replace(&mut self.can_reopen, true);
        self.resume(returned);
        self.can_reopen = could_reopen;
    }

    /// The CPUs that have gone offline or come online while the events were enabled.
    pub(crate) fn interrupted_cpus(&self) -> CpuSet {
        let calls = self.plan().calls.iter().zip(&self.latest.calls);
        let watched = calls.filter(|(_, raw)| raw.cpu_gaps > 0).filter_map(|(call, _)| call.cpu);
        watched.chain(self.latest.unwatched_cpus.iter().copied()).collect()
    }

    /// The cgroup of each call whose cgroup was removed while it was enabled.
    pub(crate) fn interrupted_cgroups(&self) -> impl Iterator<Item = &Path> {
        let calls = self.plan().calls.iter().zip(&self.latest.calls);
        calls.filter(|(_, raw)| raw.cgroup_gaps > 0).filter_map(|(call, _)| call.cgroup())
    }

    pub(super) fn note_changes(&mut self) -> Vec<Change> {
        let (changes, is_enabled) = (self.hotplug.changes(), self.is_enabled());
        if !is_enabled {
            return changes;
        }
        for change in &changes {
            let (plan, mut is_watched) = (&self.layout.plan, false);
            for (call, raw) in
                plan.calls.iter().zip(&mut self.latest.calls).filter(|(call, _)| change.affects(call))
            {
                is_watched = true;
                match change {
                    Change::Cgroup { .. } => raw.cgroup_gaps += 1,
                    Change::Cpu { .. } if plan.events[call.event].pmu.role == Role::Uncore => {
                        raw.was_moved = true
                    }
                    Change::Cpu { .. } => raw.cpu_gaps += 1,
                }
            }
            if let &Change::Cpu { cpu, is_online } = change
                && !is_watched
                && !(is_online && self.can_reopen)
            {
                self.latest.unwatched_cpus.push(cpu);
            }
        }
        changes
    }

    pub(super) fn resume(&mut self, changes: Vec<Change>) {
        for change in changes {
            if !self.can_reopen || !change.is_back() {
                continue;
            }
            let is_new = !self.plan().calls.iter().any(|call| change.affects(call));
            if self.resume_at(&change, is_new).is_err() {
                self.hotplug.give_up(&change);
                if let (Change::Cpu { cpu, .. }, true) = (change, is_new && self.is_enabled()) {
                    self.latest.unwatched_cpus.push(cpu);
                }
            }
        }
    }

    fn resume_at(&mut self, change: &Change, is_new: bool) -> io::Result<()> {
        self.hotplug.resume(change)?;
        let &Change::Cpu { cpu, .. } = change else { return self.reopen(change) };
        self.cgroup_clocks.start_on(cpu, &mut |request| request.open())?;
        if is_new { self.open_on_new_cpu(cpu) } else { self.reopen(change) }
    }

    fn reopen(&mut self, change: &Change) -> io::Result<()> {
        let layout = Arc::clone(&self.layout);
        let plan = &layout.plan;
        for (leader, call) in plan.calls.iter().enumerate() {
            let was_moved =
                matches!(change, Change::Cpu { .. }) && plan.events[call.event].pmu.role == Role::Uncore;
            if call.leader.is_some() || !change.affects(call) || was_moved {
                continue;
            }
            let group = plan.group_at(leader);
            let files = match open::again(plan, &plan.calls[group.clone()], self.is_enabled()) {
                // Its CPU is offline, or its cgroup is gone. It is reopened when that comes back.
                Err(error)
                    if error.raw_os_error() == Some(libc::ENODEV)
                        || error.kind() == io::ErrorKind::NotFound =>
                {
                    continue;
                }
                files => files?,
            };
            self.read_calls(group.clone())?;
            for (index, file) in group.zip(files) {
                let CallState { value, enabled, running, .. } = self.latest.calls[index];
                let count = if plan.events.view(plan.calls[index].event).is_snapshot() { 0 } else { value };
                self.carried.insert(index, KernelCount { count, enabled, running, lost_samples: 0 });
                self.files[index] = file;
            }
        }
        Ok(())
    }

    fn open_on_new_cpu(&mut self, cpu: u32) -> io::Result<()> {
        let plan = self.plan().with_cpu(cpu).ok_or(io::ErrorKind::Unsupported)?;
        let mut files = Vec::new();
        while let Some(leader) = Some(self.files.len() + files.len()).filter(|&next| next < plan.calls.len())
        {
            files.extend(open::again(&plan, &plan.calls[plan.group_at(leader)], self.is_enabled())?);
        }
        self.layout = Arc::new(Layout::new(plan, self.layout.unsupported.clone())?);
        self.files.extend(files);
        let late = CallState { cpu_gaps: self.is_enabled().into(), ..CallState::default() };
        self.latest.calls.resize(self.files.len(), late);
        Ok(())
    }
}
