//! Finds what to open in place of a group that the kernel refuses.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::fallback::{self, Candidate, Fallback};
use super::{Opening, explain};
use crate::backend::plan::batch::{Batch, Call, Member};
use crate::base::arch::Arch;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Result, Severity};
use crate::compile::id::EventId;

/// A call that the kernel has refused.
struct RefusedCall<'a> {
    batch: &'a Batch,
    /// The index of the call's event among the batch's members.
    position: usize,
    call: &'a Call,
    leader: Option<&'a File>,
    error: &'a io::Error,
}

impl RefusedCall<'_> {
    fn member(&self) -> &Member {
        &self.batch.members[self.position]
    }

    fn errno(&self) -> i32 {
        self.error.raw_os_error().unwrap_or(0)
    }
}

impl Opening<'_, '_> {
    /// Arm's driver ignores a disabled leader when it validates a group, so a group that is too large can open and
    /// never run. It does count a leader with `enable_on_exec`, so a weak group gets a trial open with that set.
    pub(super) fn break_if_too_large(
        &mut self,
        batch: &Batch,
        planned: &[Call],
    ) -> Result<Option<Vec<Batch>>> {
        if self.plan.events.machine.architecture() != Arch::Arm64 || self.plan.target.starts_at_exec() {
            return Ok(None);
        }
        let mut files: Vec<File> = Vec::new();
        let is_at_first_place = |call: &&Call| (call.thread, call.cpu) == (planned[0].thread, planned[0].cpu);
        for call in planned.iter().take_while(is_at_first_place) {
            // Exclude the kernel, or an unprivileged user is denied before the driver counts the members.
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

    /// Breaks a weak group into single events. Topdown metrics stay under `slots`.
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
        let warning = Diagnostic::warning(Kind::Fallback, message)
            .sharing("a weak group breaks up, because the kernel has no room in it");
        self.fall_back(warning.with_help("its members may now be multiplexed"), refused)?;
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
        let position = batch.members.iter().position(|member| member.event == call.event).unwrap_or(0);
        let refused = RefusedCall { batch, position, call, leader, error };
        if !fallback::is_denial(refused.errno()) && !explain::is_unsupported(refused.errno()) {
            return Err(explain::refusal(self.plan, call, error));
        }
        if self.is_cgroup_at_fault(&refused) {
            return Err(explain::refusal(self.plan, call, &io::Error::from_raw_os_error(libc::EBADF)));
        }
        if leader.is_some() && self.open_alone(&refused, &refused.member().attr).is_ok() {
            return self.rescue_group(&refused, is_weak);
        }
        self.rescue_event(&refused)
    }

    fn open_alone(&mut self, refused: &RefusedCall<'_>, attr: &Attr) -> io::Result<File> {
        let attr = refused.member().at_front(attr, false, &self.plan.events, &self.plan.target);
        self.call(&attr, refused.call, None)
    }

    /// A cgroup without the `perf_event` controller gives ENOENT, as an unknown event does. So retry without it.
    fn is_cgroup_at_fault(&mut self, refused: &RefusedCall<'_>) -> bool {
        if refused.errno() != libc::ENOENT {
            return false;
        }
        let Some(cgroup) = self.cgroup.take() else { return false };
        let opens_without = self.open_alone(refused, &refused.member().attr).is_ok();
        self.cgroup = Some(cgroup);
        opens_without
    }

    /// Handles an event that opens alone but not in its group. Only its precision may be lowered.
    fn rescue_group(&mut self, refused: &RefusedCall<'_>, is_weak: bool) -> Result<Vec<Batch>> {
        if let Some(batch) = self.with_less_precision(refused)? {
            return Ok(vec![batch]);
        }
        let parts = if is_weak { self.break_up(refused.batch, refused.call.event)? } else { None };
        parts.ok_or_else(|| explain::group_refusal(self.plan, refused.call, refused.error))
    }

    /// Only one counter may offer the highest precision, as on Alder Lake. So each level is tried first for the refused
    /// member, and then also for the members before it.
    fn with_less_precision(&mut self, refused: &RefusedCall<'_>) -> Result<Option<Batch>> {
        for level in (0..3).rev() {
            for first in [refused.position, 0] {
                let (mut batch, mut lowered) = (refused.batch.clone(), Vec::new());
                for member in &mut batch.members[first..=refused.position] {
                    let levels = fallback::lower_precisions(self.plan, member);
                    if let Some(&own) = levels.iter().rfind(|&&own| own >= level) {
                        member.attr.set(Field::PRECISE_IP, own);
                        lowered.push((member.event, Fallback::Precision(own)));
                    }
                }
                if !lowered.is_empty() && self.opens_up_to(&batch, refused.call) {
                    for (event, step) in lowered {
                        self.fall_back(step.report(self.plan, &self.plan.events[event]), event)?;
                    }
                    return Ok(Some(batch));
                }
            }
        }
        Ok(None)
    }

    /// Whether `batch` opens on the thread and CPU of `last`, as far as that call's event.
    fn opens_up_to(&mut self, batch: &Batch, last: &Call) -> bool {
        let calls = batch.calls(&self.plan.events, &self.plan.target, 0);
        let mut files: Vec<File> = Vec::new();
        for call in calls.iter().filter(|call| (call.thread, call.cpu) == (last.thread, last.cpu)) {
            match self.call(&call.attr, call, call.leader.and(files.first())) {
                Ok(_) if call.event == last.event => return true,
                Ok(file) => files.push(file),
                Err(_) => break,
            }
        }
        false
    }

    /// Handles an event that does not open even alone, by trying each fallback.
    fn rescue_event(&mut self, refused: &RefusedCall<'_>) -> Result<Vec<Batch>> {
        let (plan, mut call) = (self.plan, refused.call.clone());
        let mut errno = refused.errno();
        for candidate in fallback::candidates(plan, refused.member(), refused.errno()) {
            let in_group = refused.member().behind_leader(&candidate.attr);
            let outcome = match refused.leader.map(|leader| self.call(&in_group, &call, Some(leader))) {
                Some(Ok(file)) => Ok(file),
                _ => self.open_alone(refused, &candidate.attr),
            };
            match outcome {
                Ok(_) => return self.accept(refused, candidate),
                // A denial, or a precision that is too high, may have hidden that the event does not exist.
                Err(next) if explain::is_lacking(plan, &call, &next) => {
                    let precision = candidate.attr.value(Field::PRECISE_IP);
                    let is_less_precise = precision < call.attr.value(Field::PRECISE_IP);
                    if fallback::is_denial(errno) || is_less_precise {
                        errno = next.raw_os_error().unwrap_or(errno);
                    }
                    if is_less_precise {
                        Arc::make_mut(&mut call.attr).set(Field::PRECISE_IP, precision);
                    }
                }
                Err(_) => {}
            }
        }
        if let Some(step) = fallback::clock(plan, &call.attr, errno) {
            let mut attr = refused.member().attr.clone();
            step.apply(&mut attr, &plan.events[call.event]);
            return self.accept(refused, Candidate { steps: vec![step], attr });
        }
        self.leave_out(refused, explain::refusal(plan, &call, &io::Error::from_raw_os_error(errno)))
    }

    fn accept(&mut self, refused: &RefusedCall<'_>, candidate: Candidate) -> Result<Vec<Batch>> {
        let (mut batch, event) = (refused.batch.clone(), refused.call.event);
        // The kernel wants a whole group to be inherited, or none of it.
        for member in &mut batch.members {
            member.attr.set(Field::INHERIT, candidate.attr.has(Field::INHERIT));
        }
        batch.members[refused.position].attr = candidate.attr;
        for step in candidate.steps {
            self.fall_back(step.report(self.plan, &self.plan.events[event]), event)?;
        }
        Ok(vec![batch])
    }

    /// Drops an unsupported event with a warning. In a strict or sampling plan, it is an error.
    fn leave_out(&mut self, refused: &RefusedCall<'_>, refusal: Diagnostic) -> Result<Vec<Batch>> {
        if refusal.kind() != Kind::Unsupported || self.plan.is_strict || self.plan.is_sampling {
            return Err(refusal);
        }
        self.notes.add(|| refusal.with_severity(Severity::Warning));
        self.unsupported.push(refused.call.event);
        let mut rest = refused.batch.clone();
        rest.members.remove(refused.position);
        Ok(if rest.members.is_empty() { Vec::new() } else { vec![rest] })
    }
}
