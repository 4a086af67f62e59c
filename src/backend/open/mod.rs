//! Makes a plan's calls, and steps to a weaker plan where the kernel refuses one.

mod cgroup;
mod explain;
mod fallback;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use crate::backend::plan::batch::Batch;
use crate::backend::plan::target::Scope;
use crate::backend::plan::{Call, Plan};
use crate::backend::sys;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::compile::ir::Topdown;
use crate::compile::syntax::modifiers::Modifier;

/// The arguments of one call of `perf_event_open`, for [`Plan::open_with`].
#[derive(Clone, Copy, Debug)]
pub struct OpenRequest<'a> {
    attr: &'a Attr,
    thread: Option<u32>,
    cpu: Option<u32>,
    cgroup: Option<BorrowedFd<'a>>,
    leader: Option<BorrowedFd<'a>>,
}

impl<'a> OpenRequest<'a> {
    /// The attr.
    pub fn attr(&self) -> &'a Attr {
        self.attr
    }

    /// The thread to follow, or `None` for all on the CPU.
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }

    /// The CPU, or `None` for any.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The cgroup's folder, which goes in place of the `pid` argument.
    pub fn cgroup(&self) -> Option<BorrowedFd<'a>> {
        self.cgroup
    }

    /// The `group_fd` argument.
    pub fn leader(&self) -> Option<BorrowedFd<'a>> {
        self.leader
    }

    /// The `flags` argument: close on exec, and whether `pid` is a cgroup.
    pub fn flags(&self) -> u64 {
        const PID_CGROUP: u64 = 1 << 2;
        const FD_CLOEXEC: u64 = 1 << 3;
        FD_CLOEXEC | if self.cgroup.is_some() { PID_CGROUP } else { 0 }
    }

    /// Makes the call, as [`Plan::open`] does.
    ///
    /// # Errors
    /// The kernel's.
    pub fn open(&self) -> io::Result<OwnedFd> {
        // No number may wrap round to 0 or -1, which mean "this thread" and "any".
        let number = |value: Option<u32>| value.map_or(-1, |value| value.try_into().unwrap_or(i32::MAX));
        let pid = self.cgroup.map_or(number(self.thread), |folder| folder.as_raw_fd());
        sys::open(
            self.attr,
            pid,
            number(self.cpu),
            self.leader.map_or(-1, |leader| leader.as_raw_fd()),
            self.flags(),
        )
    }
}

pub(crate) type OpenFunction<'a> = dyn FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd> + 'a;

/// What came of opening a plan.
pub(crate) struct Opened {
    /// As it was opened.
    pub plan: Plan,
    /// One for each of its calls.
    pub files: Vec<File>,
    /// The events that the kernel does not have.
    pub unsupported: Vec<usize>,
}

struct Opening<'a, 'f> {
    plan: &'a Plan,
    function: &'a mut OpenFunction<'f>,
    notes: Notes,
    unsupported: Vec<usize>,
    /// The folder of the batch that is being opened.
    cgroup: Option<File>,
}

/// What became of one try at a batch.
enum Progress {
    Done(Vec<Call>, Vec<File>),
    /// These are to be opened in its place.
    Replaced(Vec<Batch>),
}

pub(crate) fn open(plan: &Plan, function: &mut OpenFunction<'_>) -> Result<Opened> {
    refuse_missing_machinery(plan)?;
    let mut opening =
        Opening { plan, function, notes: Notes(plan.notes.clone()), unsupported: Vec::new(), cgroup: None };
    if let Some(note) = plan.notes.iter().find(|note| plan.is_strict && note.kind() == Kind::Fallback) {
        return Err(strict_refusal(note.clone()));
    }
    let (mut batches, mut calls, mut files) = (Vec::new(), Vec::new(), Vec::new());
    let mut queue: VecDeque<Batch> = plan.batches.iter().cloned().collect();
    while let Some(mut batch) = queue.pop_front() {
        opening.cgroup = batch.cgroup.as_deref().map(cgroup::open).transpose()?;
        match opening.batch(&mut batch)? {
            Progress::Done(made, opened) => {
                let first = calls.len();
                calls.extend(
                    made.into_iter()
                        .map(|call| Call { leader: call.leader.map(|leader| first + leader), ..call }),
                );
                files.extend(opened);
                batches.push(batch);
            }
            Progress::Replaced(parts) => parts.into_iter().rev().for_each(|part| queue.push_front(part)),
        }
    }
    let notes = opening.notes.in_expression(&plan.events.text);
    let plan =
        Plan { events: plan.events.clone(), target: plan.target.clone(), batches, calls, notes, ..*plan };
    Ok(Opened { plan, files, unsupported: opening.unsupported })
}

fn refuse_missing_machinery(plan: &Plan) -> Result<()> {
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
        return Err(plan
            .events
            .point(Error::error(Kind::Unsupported, message).with_help("drop the modifier"), event.index()));
    }
    Ok(())
}

fn strict_refusal(fallback: Diagnostic) -> Error {
    fallback.with_severity(Severity::Error).with_help("this is what would happen; strict mode refuses it")
}

impl Opening<'_, '_> {
    fn call(&mut self, attr: &Attr, call: &Call, leader: Option<&File>) -> io::Result<File> {
        let (cgroup, leader) = (self.cgroup.as_ref().map(File::as_fd), leader.map(File::as_fd));
        (self.function)(&OpenRequest { attr, thread: call.thread, cpu: call.cpu, cgroup, leader })
            .map(File::from)
    }

    fn fall_back(&mut self, note: Diagnostic, event: usize) -> Result<()> {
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
        let is_weak =
            batch.members.len() > 1 && plan.events.ir.events[batch.members[0].event].has(Modifier::Weak);
        if is_weak && let Some(parts) = self.break_if_too_large(batch, &planned)? {
            return Ok(Progress::Replaced(parts));
        }

        let (mut calls, mut files): (Vec<Call>, Vec<File>) = (Vec::new(), Vec::new());
        let mut last_vanished = None;
        for place in planned.chunk_by(|a, b| (a.thread, a.cpu) == (b.thread, b.cpu)) {
            match self.place(place) {
                (opened, None) => {
                    let first = calls.len();
                    calls.extend(
                        place.iter().map(|call| Call { leader: call.leader.map(|_| first), ..call.clone() }),
                    );
                    files.extend(opened);
                }
                (opened, Some(error)) => {
                    let call = &place[opened.len()];
                    if !self.has_vanished(call, &error) {
                        return self
                            .rescue(batch, call, call.leader.and(opened.first()), &error, is_weak)
                            .map(Progress::Replaced);
                    }
                    last_vanished = Some(explain::refusal(plan, call, &error));
                }
            }
        }
        match last_vanished {
            Some(error) if calls.is_empty() => Err(error),
            _ => Ok(Progress::Done(calls, files)),
        }
    }

    /// Makes the calls for one thread and CPU, up to the first that fails.
    ///
    /// A running thread can start another between the leader's open and a member's. The member is then refused, or
    /// the new thread keeps a smaller group, which makes the whole unreadable. It can also end there. So the group is
    /// opened again until one open has gone through undisturbed.
    fn place(&mut self, calls: &[Call]) -> (Vec<File>, Option<io::Error>) {
        const TRIES: usize = 64;
        let is_running =
            matches!(self.plan.target.scope, Scope::Threads { .. }) && self.plan.events.machine.is_live();
        let can_race = is_running && calls.iter().any(|call| call.leader.is_some());
        for tries_left in (0..TRIES).rev() {
            let (mut files, mut failure): (Vec<File>, _) = (Vec::new(), None);
            for call in calls {
                match self.call(&call.attr, call, call.leader.and(files.first())) {
                    Ok(file) => files.push(file),
                    Err(error) => {
                        failure = Some(error);
                        break;
                    }
                }
            }
            let is_inherited = calls[0].attr.has(Field::INHERIT);
            let is_disturbed = || match failure.as_ref().map(io::Error::raw_os_error) {
                Some(errno) => {
                    !files.is_empty()
                        && (errno == Some(libc::ENODEV) || errno == Some(libc::EINVAL) && is_inherited)
                }
                None => {
                    is_inherited
                        && (&files[0])
                            .read(&mut vec![0; 24 * (calls.len() + 1)])
                            .is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
                }
            };
            if !can_race || tries_left == 0 || !is_disturbed() {
                return (files, failure);
            }
        }
        unreachable!("the last try returns")
    }

    /// Whether the thread has ended, or the CPU has gone offline, since the plan was made.
    fn has_vanished(&mut self, call: &Call, error: &io::Error) -> bool {
        let note = match (error.raw_os_error(), call.thread, call.cpu) {
            (Some(libc::ESRCH), Some(thread), _) => format!("thread {thread} has ended, and is left out"),
            (Some(libc::ENODEV), _, Some(cpu)) => {
                let online = self.plan.events.machine.host().online_now();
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

    /// Arm's driver leaves a disabled leader out when it checks a group, which can then open and never run. It does
    /// count one that an exec enables, so a weak group is tried in that form first.
    fn break_if_too_large(&mut self, batch: &Batch, planned: &[Call]) -> Result<Option<Vec<Batch>>> {
        if self.plan.events.machine.arch() != "aarch64" || self.plan.target.is_command() {
            return Ok(None);
        }
        let mut files: Vec<File> = Vec::new();
        for call in
            planned.iter().take_while(|call| (call.thread, call.cpu) == (planned[0].thread, planned[0].cpu))
        {
            // Without privilege the kernel would refuse it before it got to count the members.
            let mut attr = (*call.attr).clone();
            attr.set(Field::ENABLE_ON_EXEC, call.leader.is_none());
            attr.set(Field::EXCLUDE_KERNEL, true);
            match self.call(&attr, call, call.leader.and(files.first())) {
                Ok(file) => files.push(file),
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) && call.leader.is_some() => {
                    return self.break_up(batch, call.event);
                }
                Err(_) => break,
            }
        }
        Ok(None)
    }

    /// The parts of a weak group: each member alone, but for topdown metrics, which stay under `slots`.
    fn break_up(&mut self, batch: &Batch, refused: usize) -> Result<Option<Vec<Batch>>> {
        let is_metric =
            |event: usize| matches!(self.plan.events.ir.events[event].topdown(), Some(Topdown::Metric(_)));
        let mut parts = vec![Batch { members: vec![batch.members[0].clone()], cgroup: batch.cgroup.clone() }];
        for member in batch.members[1..].iter().cloned() {
            match is_metric(member.event) {
                true => parts[0].members.push(member),
                false => parts.push(Batch { members: vec![member], cgroup: batch.cgroup.clone() }),
            }
        }
        if parts.len() == 1 {
            return Ok(None);
        }
        let name = quote(&self.plan.events.event(refused).name());
        let message = format!("this weak group breaks up, because the kernel has no room in it for {name}");
        self.fall_back(
            Diagnostic::warning(Kind::Fallback, message).with_help("its members may now be multiplexed"),
            refused,
        )?;
        Ok(Some(parts))
    }

    /// What to open in place of `batch`, whose `call` failed with `error`.
    fn rescue(
        &mut self,
        batch: &Batch,
        call: &Call,
        leader: Option<&File>,
        error: &io::Error,
        is_weak: bool,
    ) -> Result<Vec<Batch>> {
        let plan = self.plan;
        let errno = error.raw_os_error().unwrap_or(0);
        let is_denied = [libc::EACCES, libc::EPERM].contains(&errno);
        if !is_denied && !explain::is_unsupported(errno) {
            return Err(explain::refusal(plan, call, error));
        }
        let position = batch.members.iter().position(|member| member.event == call.event).unwrap_or(0);
        let member = &batch.members[position];
        let alone = |attr: &Attr| member.at_front(attr, false, &plan.events, &plan.target);

        if errno == libc::ENOENT
            && let Some(cgroup) = self.cgroup.take()
        {
            let opens_without = self.call(&alone(&member.attr), call, None).is_ok();
            self.cgroup = Some(cgroup);
            if opens_without {
                return Err(explain::refusal(plan, call, &io::Error::from_raw_os_error(libc::EBADF)));
            }
        }
        // If it opens alone as it is, the group is at fault, and no weaker attr would be honest.
        if leader.is_some() && self.call(&alone(&member.attr), call, None).is_ok() {
            let parts = if is_weak { self.break_up(batch, call.event)? } else { None };
            return parts.ok_or_else(|| explain::group_refusal(plan, call, error));
        }
        let mut cause = None;
        for (steps, attr) in fallback::candidates(plan, member, errno) {
            let outcome = match leader {
                Some(_) => self.call(&attr, call, leader).or_else(|_| self.call(&alone(&attr), call, None)),
                None => self.call(&alone(&attr), call, None),
            };
            match outcome {
                Ok(_) => {
                    let mut batch = batch.clone();
                    // The kernel wants a whole group to be inherited, or none of it.
                    batch
                        .members
                        .iter_mut()
                        .for_each(|member| member.attr.set(Field::INHERIT, attr.has(Field::INHERIT)));
                    batch.members[position].attr = attr;
                    for step in steps {
                        self.fall_back(step.report(plan, &plan.events.ir.events[call.event]), call.event)?;
                    }
                    return Ok(vec![batch]);
                }
                // Behind the denial there may be an event that does not exist.
                Err(next) if is_denied && explain::is_lacking(plan, call, &next) => cause = Some(next),
                Err(_) => {}
            }
        }

        let refusal = explain::refusal(plan, call, cause.as_ref().unwrap_or(error));
        if refusal.kind() != Kind::Unsupported || plan.is_strict || plan.is_sampling {
            return Err(refusal);
        }
        self.notes.add(|| refusal.with_severity(Severity::Warning));
        self.unsupported.push(call.event);
        let mut rest = batch.clone();
        rest.members.remove(position);
        Ok(if rest.members.is_empty() { Vec::new() } else { vec![rest] })
    }
}
