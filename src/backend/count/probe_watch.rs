//! Gathers the evidence on probes: changes to their files, the kernel's count of misses, and calls that never returned.
//!
//! The kernel drops a return when more than 64 are pending on one thread, and does not count those. So a return probe
//! gets a second probe on the function's entry, and the two counts are compared.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;

use super::moment::{Moment, ProbeState};
use crate::backend::open::probes::{Probe, trials};
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::backend::{cgroup, open, tasks};
use crate::base::attr::Field;
use crate::sys;

/// How many returns can be pending on one thread, for all uprobes together.
const ROOM_IN_PROGRAM: u64 = 64;
/// The fewest returns that can be pending for a kprobe that is opened through its PMU.
const ROOM_IN_KERNEL: u64 = 10;

struct Watched {
    /// For a return probe, the events that count entries. They come first, so that they close before `probe` is removed.
    entry_files: Vec<File>,
    entries: u64,
    probe: Probe,
}

pub(super) struct ProbeWatch(Vec<Watched>);

impl ProbeWatch {
    pub(super) fn new(probes: Vec<Probe>) -> ProbeWatch {
        ProbeWatch(
            probes.into_iter().map(|probe| Watched { entry_files: Vec::new(), entries: 0, probe }).collect(),
        )
    }

    pub(super) fn first_states(&self) -> Vec<ProbeState> {
        self.0
            .iter()
            .map(|watched| ProbeState::new(watched.probe.event, Arc::clone(watched.probe.findings())))
            .collect()
    }

    /// Opens an event that counts entries beside each call of a return probe.
    pub(super) fn open_entries(&mut self, plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<()> {
        let mut cgroups = cgroup::Finder::default();
        for Watched { entry_files, probe, .. } in self.0.iter_mut().filter(|_| !plan.is_sampling) {
            for call in plan.calls.iter().filter(|call| call.event == probe.event) {
                let Some(mut attr) = probe.entry_attr(&call.attr) else { break };
                attr.set(Field::DISABLED, true);
                attr.set(Field::ENABLE_ON_EXEC, plan.target.starts_at_exec());
                attr.set(Field::READ_FORMAT, 0u64);
                plan.events[call.event].set_leading(&mut attr, false);
                let cgroup = call.cgroup().map(|name| cgroups.open(name)).transpose()?;
                let file = match function(&OpenRequest::new(&attr, call, cgroup.as_ref(), None)) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    file => File::from(file?),
                };
                open::apply_filter(plan, call, &file)?;
                entry_files.push(file);
            }
        }
        Ok(())
    }

    /// Enable after the return probes and disable before them, so that an entry at the edge lacks no return.
    pub(super) fn switch_entries(&self, on: bool) -> io::Result<()> {
        self.0
            .iter()
            .flat_map(|watched| &watched.entry_files)
            .try_for_each(|file| sys::set_enabled(file.as_fd(), on))
    }

    /// Call this before the return probes are read, for the same reason.
    pub(super) fn read_entries(&mut self) -> io::Result<()> {
        for watched in &mut self.0 {
            watched.entries = 0;
            for mut file in &watched.entry_files {
                let mut count = [0; 8];
                file.read_exact(&mut count)?;
                watched.entries += u64::from_ne_bytes(count);
            }
        }
        Ok(())
    }

    /// Brings the probes' states up to date in `moment`, whose calls have just been read.
    pub(super) fn observe(&self, plan: &Plan, moment: &mut Moment, is_enabled: bool) {
        let machine = &plan.events.machine;
        let all_entries: u64 = self.0.iter().map(|watched| watched.entries).sum();
        for (Watched { probe, entries, .. }, state) in self.0.iter().zip(&mut moment.probes) {
            let room = match probe.file() {
                Some(file) => {
                    state.is_replaced |= file.is_replaced();
                    state.is_rewritten |= file.is_rewritten();
                    ROOM_IN_PROGRAM
                }
                None => {
                    state.was_disarmed |= machine.is_live() && trials::debugfs_says_disarmed() == Some(true);
                    state.misses = probe.misses(machine).unwrap_or(state.misses);
                    ROOM_IN_KERNEL
                }
            };
            if all_entries > room {
                let own_calls =
                    plan.calls.iter().zip(&moment.calls).filter(|(call, _)| call.event == probe.event);
                let pending = entries.saturating_sub(own_calls.map(|(_, raw)| raw.value).sum());
                state.unreturned =
                    if pending > 0 && pending > calls_in_progress(plan, is_enabled) { pending } else { 0 };
            }
        }
    }
}

/// How many calls may simply not have returned yet: one for each thread that is still there, or for each CPU.
fn calls_in_progress(plan: &Plan, is_enabled: bool) -> u64 {
    let threads_of =
        |processes: &[u32]| processes.iter().flat_map(|&id| tasks::threads_of(id)).flatten().collect();
    let threads: Vec<u32> = match &plan.target.scope {
        Scope::Command(id) => threads_of(&[*id]),
        Scope::Threads { processes, .. } if !processes.is_empty() => threads_of(processes),
        Scope::System(_) if is_enabled => {
            return plan.events.machine.online_cpus().map_or(0, |cpus| cpus.len() as u64);
        }
        _ => plan.target.tasks().to_vec(),
    };
    threads.into_iter().filter(|&thread| tasks::is_running(thread)).count() as u64
}
