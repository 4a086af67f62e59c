//! Says why a count is missing or not exact.

use super::layout::Cell;
use super::{Counts, Part, State, Total};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Severity};
use crate::query::fit::answer::Fit;

impl Counts {
    /// Why counts are missing or too low: groups that never got counters, and events that stopped early.
    pub fn notes(&self) -> Vec<Diagnostic> {
        let (plan, mut notes) = (&self.layout.plan, Notes::default());
        let online = plan.events.machine.host().online_now();
        let (mut fit, mut stopped) = (None, Vec::new());
        for (total, cell) in self.cells().filter(|_| self.was_enabled) {
            for part in total.parts_of(cell) {
                let is_offline =
                    part.cpu().zip(online.as_ref()).is_some_and(|(cpu, online)| !online.contains(cpu));
                let note = match part.reading().state() {
                    State::NeverScheduled => never_scheduled(fit.get_or_insert_with(|| plan.events.check()), &part, cell),
                    _ if part.thread().is_none() && (is_offline || total.has_stopped(cell)) => {
                        stopped.extend(part.cpu());
                        continue;
                    }
                    _ if total.has_stopped(cell) => Diagnostic::warning(Kind::Partial, "this counted for only part of the command's CPU time")
                        .with_help("the kernel takes events off a task that runs a set-user-id or unreadable program, and gives up on a pinned group that finds no room"),
                    _ => continue,
                };
                notes.merge(plan.events.point(note, part.event().id()));
            }
        }
        if !stopped.is_empty() {
            let message = format!(
                "CPUs {} counted for only part of the time; did they go offline?",
                CpuSet::from_iter(stopped)
            );
            notes.add(|| Diagnostic::warning(Kind::Partial, message));
        }
        notes.0
    }

    fn cells(&self) -> impl Iterator<Item = (Total<'_>, &Cell)> {
        self.totals().flat_map(|total| total.sum.cells.iter().map(move |cell| (total, cell)))
    }

    /// The error of a strict plan, if some count is not exact.
    pub(super) fn first_inexact(&self) -> Option<Diagnostic> {
        let mut parts = self.cells().flat_map(|(total, cell)| total.parts_of(cell));
        let part = parts.find(|part| part.reading().state() != State::Exact).filter(|_| self.was_enabled)?;
        let time = match 100.0 * part.reading().coverage() {
            100.0.. => "part".into(),
            share => format!("{share:.1}%"),
        };
        let message = format!(
            "{} counted for only {time} of the time, which strict mode refuses",
            quote(&part.event().name())
        );
        let error = Diagnostic::error(Kind::Counters, message)
            .with_help("without it, evc says why; `evc check` shows what fits at once");
        Some(self.layout.plan.events.point(error, part.event().id()))
    }
}

fn never_scheduled(fit: &Fit, part: &Part<'_>, cell: &Cell) -> Diagnostic {
    match fit.reason_against(part.event().id()) {
        Some(reason) => reason.clone().with_severity(Severity::Warning),
        None if !cell.is_whole => {
            Diagnostic::warning(Kind::Counters, "this was never scheduled: the task did not run on its CPUs, or it got no counter there")
        }
        None => Diagnostic::warning(Kind::Counters, "this was never scheduled").with_help(
            "the run may have ended before its turn came; or a hypervisor or another user holds counters, which `evc check --probe` shows",
        ),
    }
}
