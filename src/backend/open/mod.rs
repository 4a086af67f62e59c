//! Makes a plan's `perf_event_open` calls, and falls back to a weaker plan where the kernel refuses one.

mod attach;
mod explain;
mod fallback;
mod filter;
pub(crate) mod own_encoding;
pub(crate) mod permission;
pub(crate) mod probes;
pub(crate) mod request;
mod rescue;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;

use probes::{Prepared, Probe, SweepGuard};
use request::{OpenFunction, OpenRequest};

use crate::backend::cgroup;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::{Batch, Call};
use crate::backend::plan::target::Scope;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::sys;

/// The size of a new process's descriptor table.
const FEW_DESCRIPTORS: usize = 64;

/// The result of opening a plan.
pub(crate) struct Opened {
    /// The plan with its fallbacks applied.
    pub plan: Plan,
    /// The descriptor of each call of `plan`.
    pub files: Vec<File>,
    /// The events that the kernel does not have.
    pub unsupported: Vec<EventId>,
    /// The probes, which must be dropped after `files`.
    pub probes: Vec<Probe>,
    pub guard: SweepGuard,
}

struct Opening<'a, 'f> {
    plan: &'a Plan,
    function: &'a mut OpenFunction<'f>,
    notes: Notes,
    unsupported: Vec<EventId>,
    /// The cgroup directory of the batch that is being opened.
    cgroup: Option<File>,
}

/// The result of one attempt to open a batch.
enum Progress {
    Done(Vec<Call>, Vec<File>),
    /// The kernel refused the batch. These batches replace it.
    Replaced(Vec<Batch>),
}

/// The result of opening a group on one thread and CPU.
struct GroupAttempt {
    /// The descriptors of the calls before the first that failed.
    files: Vec<File>,
    error: Option<io::Error>,
}

impl GroupAttempt {
    /// Whether the thread seems to have cloned or exited while `calls` were made.
    fn has_raced(&self, calls: &[Call]) -> bool {
        let Some(mut leader) = self.files.first() else { return false };
        let is_inherited = calls[0].attr.has(Field::INHERIT);
        if let Some(error) = &self.error {
            let errno = error.raw_os_error();
            return errno == Some(libc::ENODEV) || errno == Some(libc::EINVAL) && is_inherited;
        }
        // Reading a group fails with ECHILD if a child has inherited only part of it.
        let is_echild = |error: io::Error| error.raw_os_error() == Some(libc::ECHILD);
        is_inherited && leader.read(&mut vec![0; 24 * (calls.len() + 1)]).is_err_and(is_echild)
    }
}

/// Opens every call of `plan` through `function`, falling back where the kernel refuses.
pub(crate) fn open(plan: &Plan, function: &mut OpenFunction<'_>) -> Result<Opened> {
    refuse_unsupported_modifiers(plan)?;
    let Prepared { plan, probes, unsupported, guard } = probes::prepare(plan, function)?;
    let plan = &*plan;

    let mut opening = Opening { plan, function, notes: Notes(plan.notes.clone()), unsupported, cgroup: None };
    if let Some(note) = plan.notes.iter().find(|note| plan.is_strict && note.kind() == Kind::Fallback) {
        return Err(strict_refusal(note.clone()));
    }
    if plan.calls.len() > FEW_DESCRIPTORS {
        sys::make_room_for_descriptors(plan.calls.len() + FEW_DESCRIPTORS);
    }
    let (mut batches, mut calls, mut files) = (Vec::new(), Vec::new(), Vec::new());
    let mut cgroups = cgroup::Finder::below(plan.target.fleet_mount.as_deref());
    let mut queue: VecDeque<Batch> = plan.batches.iter().cloned().collect();
    let mut open_cgroup = None;
    while let Some(mut batch) = queue.pop_front() {
        if batch.cgroup != open_cgroup {
            opening.cgroup = batch.cgroup.as_deref().map(|name| cgroups.open(name)).transpose()?;
            open_cgroup.clone_from(&batch.cgroup);
        }
        match opening.batch(&mut batch)? {
            Progress::Done(made, opened) => {
                let first = calls.len();
                let shifted = |call: Call| Call { leader: call.leader.map(|leader| first + leader), ..call };
                calls.extend(made.into_iter().map(shifted));
                files.extend(opened);
                batches.push(batch);
            }
            Progress::Replaced(parts) => parts.into_iter().rev().for_each(|part| queue.push_front(part)),
        }
    }
    let notes = opening.notes.in_expression(&plan.events.text);
    let plan = Plan {
        events: plan.events.clone(),
        target: plan.target.clone(),
        batches,
        calls: Arc::new(calls),
        notes,
        uninherited: plan.uninherited.clone(),
        ..*plan
    };
    let mut opened = Opened { plan, files, unsupported: opening.unsupported, probes, guard };
    attach::catch_new_threads(&mut opened, function)?;
    filter::apply(&opened.plan.events, &opened.plan.calls, &opened.files)?;
    Ok(opened)
}

/// Reopens one group with the attrs that the kernel accepted before.
pub(crate) fn again(plan: &Plan, group: &[Call], is_enabled: bool) -> io::Result<Vec<File>> {
    let cgroup = group[0].cgroup.as_deref().map(|name| cgroup::Finder::default().open(name)).transpose()?;
    let mut files: Vec<File> = Vec::new();
    for call in group {
        files.push(OpenRequest::new(&call.attr, call, cgroup.as_ref(), files.first()).open()?.into());
    }
    filter::apply(&plan.events, group, &files)?;
    if is_enabled {
        sys::set_enabled(files[0].as_fd(), true)?;
    }
    Ok(files)
}

/// Sets the filter of `call`'s event, if it has one, on another descriptor.
pub(crate) fn apply_filter(plan: &Plan, call: &Call, file: &File) -> Result<()> {
    filter::apply(&plan.events, std::slice::from_ref(call), std::slice::from_ref(file))
}

fn refuse_unsupported_modifiers(plan: &Plan) -> Result<()> {
    for event in plan.events.events() {
        let message = match event.resolved() {
            event if event.has(Modifier::Bpf) => {
                "evc cannot open `:b` events, which perf counts with a BPF program"
            }
            event if event.has(Modifier::RetireLatency) => {
                "evc cannot open `:R` events, whose latency perf gets from a second, sampling run"
            }
            _ => continue,
        };
        let error = Error::error(Kind::Unsupported, message).with_help("drop the modifier");
        return Err(plan.events.point(error, event.id()));
    }
    Ok(())
}

pub(crate) fn strict_refusal(fallback: Diagnostic) -> Error {
    fallback.with_severity(Severity::Error).with_help("strict mode refuses this fallback")
}

impl Opening<'_, '_> {
    fn call(&mut self, attr: &Attr, call: &Call, leader: Option<&File>) -> io::Result<File> {
        (self.function)(&OpenRequest::new(attr, call, self.cgroup.as_ref(), leader)).map(File::from)
    }

    fn fall_back(&mut self, note: Diagnostic, event: EventId) -> Result<()> {
        let note = self.plan.events.point(note, event);
        if self.plan.is_strict {
            return Err(strict_refusal(note));
        }
        self.notes.merge(note);
        Ok(())
    }

    fn batch(&mut self, batch: &mut Batch) -> Result<Progress> {
        let plan = self.plan;
        let planned = batch.calls(&plan.events, &plan.target, 0);
        let is_weak = batch.members.len() > 1 && plan.events[batch.members[0].event].has(Modifier::Weak);
        if is_weak && let Some(parts) = self.break_if_too_large(batch, &planned)? {
            return Ok(Progress::Replaced(parts));
        }

        let (mut calls, mut files): (Vec<Call>, Vec<File>) = (Vec::new(), Vec::new());
        let mut last_vanished = None;
        for place in planned.chunk_by(|a, b| (a.thread, a.cpu) == (b.thread, b.cpu)) {
            let GroupAttempt { files: opened, error } = self.place(place);
            let Some(error) = error else {
                let first = calls.len();
                calls.extend(
                    place.iter().map(|call| Call { leader: call.leader.and(Some(first)), ..call.clone() }),
                );
                files.extend(opened);
                continue;
            };
            let refused = &place[opened.len()];
            if !self.has_vanished(refused, &error) {
                let leader = refused.leader.and(opened.first());
                return self.rescue(batch, refused, leader, &error, is_weak).map(Progress::Replaced);
            }
            last_vanished = Some(explain::refusal(plan, refused, &error));
        }
        match last_vanished {
            Some(error) if calls.is_empty() => Err(error),
            _ => Ok(Progress::Done(calls, files)),
        }
    }

    /// Opens a group on one thread and CPU, and retries if it raced with the thread.
    ///
    /// A running thread can clone or exit between the leader's open and a member's. The kernel then refuses the
    /// member, or the child inherits a smaller group, which makes the whole group unreadable.
    fn place(&mut self, calls: &[Call]) -> GroupAttempt {
        const RETRIES: usize = 63;
        let is_running =
            matches!(self.plan.target.scope, Scope::Threads { .. }) && self.plan.events.machine.is_live();
        let can_race = is_running && calls.iter().any(|call| call.leader.is_some());
        for _ in 0..RETRIES {
            let attempt = self.open_group(calls);
            if !can_race || !attempt.has_raced(calls) {
                return attempt;
            }
        }
        self.open_group(calls)
    }

    /// Makes `calls`, which are for one thread and CPU, up to the first that fails.
    fn open_group(&mut self, calls: &[Call]) -> GroupAttempt {
        let mut files: Vec<File> = Vec::new();
        for call in calls {
            match self.call(&call.attr, call, call.leader.and(files.first())) {
                Ok(file) => files.push(file),
                Err(error) => return GroupAttempt { files, error: Some(error) },
            }
        }
        GroupAttempt { files, error: None }
    }

    /// Whether the thread has ended, or the CPU has gone offline, since the plan was made.
    fn has_vanished(&mut self, call: &Call, error: &io::Error) -> bool {
        let is_only_a_member = |thread| match &self.plan.target.scope {
            Scope::Threads { processes, .. } => !processes.is_empty() && !processes.contains(&thread),
            _ => false,
        };
        let note = match (error.raw_os_error(), call.thread, call.cpu) {
            // A process loses no count by a thread that ended first. One that was just joined is often still listed.
            (Some(libc::ESRCH), Some(thread), _) if is_only_a_member(thread) => return true,
            (Some(libc::ESRCH), Some(thread), _) => format!("thread {thread} has ended, and is left out"),
            (Some(libc::ENODEV), _, Some(cpu)) => {
                let online = self.plan.events.machine.platform().online_now();
                if online.is_none_or(|online: CpuSet| online.contains(cpu)) {
                    return false;
                }
                format!("CPU {cpu} has gone offline, and is left out")
            }
            _ => return false,
        };
        self.notes.merge(Diagnostic::warning(Kind::Partial, note));
        true
    }
}
