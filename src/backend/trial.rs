//! Trial opens: opens each group briefly, to see whether the running kernel schedules it.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::count::counters::Counters;
use super::count::reading::Reading;
use super::plan::Plan;
use super::plan::target::Target;
use crate::base::attr::Field;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;
use crate::query::fit::answer::{Fit, GroupFit, Verdict};
use crate::query::fit::judge::Judge;
use crate::query::fit::split::Division;
use crate::sys;

/// Long enough for one of many multiplexed groups to be scheduled, at the slowest rotation rate of any kernel.
const SCHEDULING_TIMEOUT: Duration = Duration::from_millis(200);
/// The iterations of the loop that tests whether a PMU counts at all.
const ITERATIONS: u64 = 100_000;

impl EventList {
    /// Does a trial open of each group, beside the pinned groups, and sees whether it runs. This finds what no table
    /// knows: a hypervisor that hides counters or offers dead ones, or another user who holds them. The notes say where
    /// the result disagrees with [`check`](Self::check).
    ///
    /// # Errors
    /// If the events were not compiled for the live machine.
    pub fn probe(&self) -> Result<Fit> {
        let groups =
            Trial::with(self, |trial| self.group_members().map(|group| trial.answer(&group)).collect())?;
        Ok(self.with_disagreements(&self.check(), groups))
    }

    /// As [`split`](Self::split), into groups that also pass a trial open.
    pub(crate) fn split_by_trial(&self) -> Result<String> {
        let judge = Judge::new(self);
        let division = Trial::with(self, |trial| {
            Division::new(&judge, |members| match judge.verdict(members) {
                Verdict::DoesNotFit => false,
                by_model => match trial.answer(members).verdict {
                    Verdict::Unknown => by_model == Verdict::Fits,
                    by_trial => by_trial == Verdict::Fits,
                },
            })
        })?;
        let divided = division.to_list()?;
        division.to_expression(&divided.check().overruled_by(&divided.probe()?))
    }

    fn with_disagreements(&self, model: &Fit, trials: Vec<GroupFit>) -> Fit {
        let mut notes = Notes::default();
        for (model, trial) in model.groups.iter().zip(&trials) {
            let (outcome, help) = match (model.verdict, trial.verdict) {
                (Verdict::Fits, Verdict::DoesNotFit) => (
                    "should fit, and did not run",
                    "a hypervisor may hide counters, or another user may hold them",
                ),
                (Verdict::DoesNotFit, Verdict::Fits) => (
                    "should not fit, and ran",
                    "a trial open does not test precision, or this machine has counters that the model does not know",
                ),
                _ => continue,
            };
            let name = quote(&self.view(trial.leader()).name());
            let message = format!("the trial open and the model disagree: the group of {name} {outcome}");
            notes.add(|| {
                self.point(Diagnostic::warning(Kind::Counters, message).with_help(help), trial.leader())
            });
        }
        Fit { groups: trials, notes: notes.0 }
    }
}

struct Trial<'a> {
    written: &'a EventList,
    /// The events without `:W`, `:b`, `:R` and precision, so that each group opens whole or not at all.
    rigid: EventList,
    pinned: Vec<Vec<EventId>>,
    /// For each core PMU that has been tested: why its counters are dead, if they are.
    faults: HashMap<&'a str, Option<Error>>,
}

impl<'a> Trial<'a> {
    /// Runs `work` on a new thread, because trial opens change their thread's affinity.
    fn with<T: Send>(list: &'a EventList, work: impl FnOnce(&mut Trial<'a>) -> T + Send) -> Result<T> {
        if !list.machine.is_live() {
            return Err(Error::error(Kind::Target, "trial opens need the live machine"));
        }
        let mut rigid = list.clone();
        for event in &mut Arc::make_mut(&mut rigid.ir).events {
            for modifier in [Modifier::Weak, Modifier::Bpf, Modifier::RetireLatency] {
                event.modifiers.set(modifier, false);
            }
            event.attr.set(Field::PRECISE_IP, 0u8);
        }
        let pinned = list.group_members().filter(|group| list[group[0]].has(Modifier::Pinned)).collect();
        let mut trial = Trial { written: list, rigid, pinned, faults: HashMap::new() };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, move || work(&mut trial));
            let thread = thread.map_err(|error| Error::system("start a thread", &error))?;
            Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn answer(&mut self, members: &[EventId]) -> GroupFit {
        let (leader, outcome) = (members[0], self.trial(members));
        let is_final = |error: &Error| {
            matches!(error.kind(), Kind::Counters | Kind::Unsupported)
                || error.raw_os_error() == Some(libc::ENOSPC)
        };
        let (verdict, reason) = match &outcome {
            Ok(Some(_)) => (Verdict::Fits, Diagnostic::note(Kind::Counters, "it ran")),
            Ok(None) => {
                (Verdict::DoesNotFit, Diagnostic::error(Kind::Counters, "it opened, and was never scheduled"))
            }
            Err(error) if is_final(error) => {
                (Verdict::DoesNotFit, error.clone().with_severity(Severity::Error))
            }
            Err(error) => (Verdict::Unknown, error.clone().with_severity(Severity::Warning)),
        };
        let is_refused_as_group = outcome.as_ref().is_err_and(|error| error.kind() == Kind::Counters);
        GroupFit {
            events: leader.index()..leader.index() + members.len(),
            verdict,
            reason: if reason.span().is_some() { reason } else { self.written.point(reason, leader) },
            share: outcome.ok().flatten(),
            breaks_up: is_refused_as_group && self.written[leader].has(Modifier::Weak),
        }
    }

    /// Opens `members` as a group, and returns the share of time that it ran, or `None` if it never did.
    fn trial(&mut self, members: &[EventId]) -> Result<Option<f64>> {
        let (list, leader) = (self.written, &self.written[members[0]]);
        if !leader.class.is_opened() {
            return Ok(Some(1.0));
        }
        let needs_cpu = members.iter().any(|&member| list[member].pmu.role == Role::Uncore);
        // Counting this thread needs no privilege, but the thread must run on a CPU that the events cover.
        let Some(cpu) = leader.cpus().iter().find(|&cpu| needs_cpu || sys::affinity::pin_thread(cpu).is_ok())
        else {
            let message = format!("this process may not run on CPUs {}", leader.cpus());
            return Err(Error::error(Kind::Target, message));
        };
        let target = if needs_cpu { Target::system() } else { Target::this_thread() };
        let target = target.on_cpus([cpu].into_iter().collect());
        if let Some(core) = members.iter().map(|&member| &list[member].pmu).find(|pmu| pmu.role == Role::Core)
        {
            let fault =
                self.faults.entry(&core.name).or_insert_with(|| dead_counters(list, &core.name, &target));
            if let Some(fault) = fault {
                return Err(fault.clone());
            }
        }

        let mut groups = self.pinned_rivals(members[0], cpu);
        groups.push(members.to_vec());
        let tried = self.rigid.regrouped(&groups)?;
        let mut counters = Plan::counting(&tried, &target)?.open()?;
        if let Some(missing) = counters.notes().iter().find(|note| note.kind() == Kind::Unsupported) {
            return Err(missing.clone());
        }
        wait_until_scheduled(&mut counters)
    }

    /// The pinned groups that get their counters before the group of `leader`.
    fn pinned_rivals(&self, leader: EventId, cpu: u32) -> Vec<Vec<EventId>> {
        let own = &self.written[leader];
        let is_rival = |group: &&Vec<EventId>| {
            let other = &self.written[group[0]];
            let comes_first = !own.has(Modifier::Pinned) || group[0] < own.leader;
            other.pmu.name == own.pmu.name && other.cpus().contains(cpu) && comes_first
        };
        self.pinned.iter().filter(is_rival).cloned().collect()
    }
}

/// The reading of the last total that has a counter.
fn last_reading(counters: &mut Counters) -> Result<Option<Reading>> {
    let counts = counters.read()?;
    Ok(counts.totals().filter(|total| total.event().attr().is_some()).last().map(|total| total.reading()))
}

/// The share of the time for which the last group of `counters` runs, once it does.
fn wait_until_scheduled(counters: &mut Counters) -> Result<Option<f64>> {
    counters.enable()?;
    let start = Instant::now();
    loop {
        match last_reading(counters)? {
            Some(reading) if reading.time_running() > 0 => return Ok(Some(reading.coverage())),
            _ if start.elapsed() > SCHEDULING_TIMEOUT => return Ok(None),
            _ => {}
        }
    }
}

/// An error if a core PMU counts fewer instructions than a loop has iterations. `None` also if the test fails to run.
fn dead_counters(list: &EventList, pmu: &str, target: &Target) -> Option<Error> {
    let instructions = list.machine.compile(&format!("{pmu}/instructions/u")).ok()?;
    let mut counters = Plan::counting(&instructions, target).ok()?.open().ok()?;
    counters.enable().ok()?;
    for iteration in 0..ITERATIONS {
        black_box(iteration);
    }
    let reading = last_reading(&mut counters).ok()??;
    let has_seen_all = reading.time_running() > 0 && reading.time_running() >= reading.time_enabled();
    let counted = reading.raw();
    if !has_seen_all || counted >= ITERATIONS {
        return None;
    }
    let message = format!(
        "the counters of `{pmu}` are dead: they saw {counted} instructions in a loop of {ITERATIONS} iterations"
    );
    let help = "a hypervisor may offer counters that are not connected";
    Some(Error::error(Kind::Unsupported, message).with_help(help))
}
