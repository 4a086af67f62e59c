//! Asks the running kernel whether each group counts, with a short trial.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backend::count::State;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Batch;
use crate::backend::plan::target::Target;
use crate::backend::sys;
use crate::base::attr::Field;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;
use crate::query::fit::answer::{Fit, GroupFit, Verdict};

/// Long enough for a group to get its turn among many, at the slowest rate at which a kernel rotates them.
const PATIENCE: Duration = Duration::from_millis(200);

impl EventList {
    /// Opens each group for a moment, beside the pinned ones, and sees whether it runs. That finds what no table
    /// knows: a hypervisor that hides counters, or another user who holds them. The notes say where the trial
    /// disagrees with [`check`](Self::check).
    ///
    /// # Errors
    /// If the events were not compiled for the live machine.
    pub fn probe(&self) -> Result<Fit> {
        if !self.machine.is_live() {
            return Err(Error::error(Kind::Target, "only the live machine can be probed"));
        }
        // A trial is of the group as it is written.
        let mut rigid = self.clone();
        for event in &mut Arc::make_mut(&mut rigid.ir).events {
            [Modifier::Weak, Modifier::Bpf, Modifier::RetireLatency]
                .into_iter()
                .for_each(|modifier| event.modifiers.set(modifier, false));
        }
        // On a thread of its own, since it is moved from CPU to CPU.
        let groups: Vec<GroupFit> = std::thread::scope(|scope| {
            let trials = std::thread::Builder::new().spawn_scoped(scope, || rigid.trials(self));
            let trials = trials.map_err(|error| Error::system("start a thread", &error))?;
            trials.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;

        let mut notes = Notes::default();
        for (model, trial) in self.check().groups.iter().zip(&groups) {
            let name = quote(&self.view(trial.leader()).name());
            let (message, help) = match (model.verdict, trial.verdict) {
                (Verdict::Fits, Verdict::DoesNotFit) => (
                    format!(
                        "the trial and the model disagree: the group of {name} should fit, and did not run"
                    ),
                    "a hypervisor may hide counters, or another user may hold them",
                ),
                (Verdict::DoesNotFit, Verdict::Fits) => (
                    format!("the trial and the model disagree: the group of {name} should not fit, and ran"),
                    "the trial counts, so it does not test precision; otherwise this machine has counters that the model does not know",
                ),
                _ => continue,
            };
            notes.add(|| {
                self.point(Diagnostic::warning(Kind::Counters, message).with_help(help), trial.leader())
            });
        }
        Ok(Fit { groups, notes: notes.0 })
    }

    fn trials(&self, written: &EventList) -> Result<Vec<GroupFit>> {
        let whole = Plan::counting(self, &Target::system())?;
        let is_pinned = |batch: &&Batch| self[batch.members[0].event].has(Modifier::Pinned);
        let pinned: Vec<&Batch> = whole.batches.iter().filter(is_pinned).collect();
        let mut batches = whole.batches.iter().peekable();
        let trial = |events: Range<usize>| {
            let batch = batches.next_if(|batch| events.contains(&batch.members[0].event.index()));
            let outcome = batch.map_or(Ok(Some(1.0)), |batch| self.trial(&whole, batch, &pinned));
            let (verdict, reason) = match &outcome {
                Ok(Some(_)) => (Verdict::Fits, Diagnostic::note(Kind::Counters, "it ran")),
                Ok(None) => (
                    Verdict::DoesNotFit,
                    Diagnostic::error(Kind::Counters, "it opened, and was never scheduled"),
                ),
                Err(error)
                    if [Kind::Counters, Kind::Unsupported].contains(&error.kind())
                        || error.raw_os_error() == Some(libc::ENOSPC) =>
                {
                    (Verdict::DoesNotFit, error.clone().with_severity(Severity::Error))
                }
                Err(error) => (Verdict::Unknown, error.clone().with_severity(Severity::Warning)),
            };
            let breaks_up = written.ir.events[events.start].has(Modifier::Weak)
                && outcome.as_ref().is_err_and(|error| error.kind() == Kind::Counters);
            let reason =
                if reason.span().is_some() { reason } else { self.point(reason, EventId::at(events.start)) };
            GroupFit { events, verdict, reason, share: outcome.ok().flatten(), breaks_up }
        };
        Ok(self.groups().map(trial).collect())
    }

    /// For what share of the trial `batch` ran, if it did.
    fn trial(&self, whole: &Plan, batch: &Batch, pinned: &[&Batch]) -> Result<Option<f64>> {
        let leader = &self[batch.members[0].event];
        let needs_cpu = batch.members.iter().any(|member| self[member.event].pmu.role == Role::Uncore);
        // A task's own events need no privilege. It has only to be on a CPU that they cover.
        let cpu = leader.cpus().iter().find(|&cpu| needs_cpu || sys::pin_thread(cpu).is_ok());
        let cpu = cpu.ok_or_else(|| {
            Error::error(Kind::Target, format!("this process may not run on CPUs {}", leader.cpus()))
        })?;
        let is_rival = |other: &&&Batch| {
            let own = &self[other.members[0].event];
            own.pmu.name == leader.pmu.name
                && own.cpus().contains(cpu)
                && other.members[0].event != batch.members[0].event
                && (!leader.has(Modifier::Pinned) || other.members[0].event < batch.members[0].event)
        };
        let mut batches: Vec<Batch> =
            pinned.iter().filter(is_rival).map(|&other| other.clone()).chain([batch.clone()]).collect();
        for member in batches.iter_mut().flat_map(|batch| &mut batch.members) {
            member.cpus = Some([cpu].into_iter().collect());
            member.attr.set(Field::PRECISE_IP, 0u8);
        }
        let target = if needs_cpu { Target::system() } else { Target::this_thread() };
        let plan = Plan {
            events: whole.events.clone(),
            target,
            batches,
            calls: Vec::new(),
            notes: Vec::new(),
            ..*whole
        };
        let mut counters = plan.open()?;
        if let Some(missing) = counters.notes().iter().find(|note| note.kind() == Kind::Unsupported) {
            return Err(missing.clone());
        }
        counters.enable()?;
        let start = Instant::now();
        loop {
            let counts = counters.read()?;
            let own = counts
                .totals()
                .flat_map(|total| total.parts())
                .find(|part| part.event().id() == batch.members[0].event);
            match own.map(|part| part.reading()) {
                Some(reading) if reading.state() != State::NeverScheduled && reading.time_running() > 0 => {
                    return Ok(Some(reading.coverage()));
                }
                _ if start.elapsed() > PATIENCE => return Ok(None),
                _ => {}
            }
        }
    }
}
