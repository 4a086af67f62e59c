//! Finds what to open in place of a group that the kernel refuses.

use std::fs::File;
use std::io;

use super::{Opening, explain, fallback};
use crate::backend::plan::batch::{Batch, Call};
use crate::base::arch::Arch;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Result, Severity};
use crate::compile::id::EventId;

impl Opening<'_, '_> {
    /// Arm's driver leaves a disabled leader out when it checks a group, which can then open and never run. It does
    /// count one that an exec enables, so a weak group is tried in that form first.
    pub(super) fn break_if_too_large(
        &mut self,
        batch: &Batch,
        planned: &[Call],
    ) -> Result<Option<Vec<Batch>>> {
        if self.plan.events.machine.architecture() != Arch::Arm64 || self.plan.target.is_command() {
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
    fn break_up(&mut self, batch: &Batch, refused: EventId) -> Result<Option<Vec<Batch>>> {
        let is_metric = |event: EventId| self.plan.events[event].class.is_topdown_metric();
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
        let name = quote(&self.plan.events.view(refused).name());
        let message = format!("this weak group breaks up, because the kernel has no room in it for {name}");
        self.fall_back(
            Diagnostic::warning(Kind::Fallback, message).with_help("its members may now be multiplexed"),
            refused,
        )?;
        Ok(Some(parts))
    }

    /// What to open in place of `batch`, whose `call` failed with `error`.
    pub(super) fn rescue(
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
                        self.fall_back(step.report(plan, &plan.events[call.event]), call.event)?;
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
