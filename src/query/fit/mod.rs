//! Predicts whether each group can count, from the rules by which the kernel's drivers assign counters.
//!
//! | File | Its question |
//! |---|---|
//! | `rules` | What do the files in `pmu-events/counters/` say of this PMU? |
//! | `model` | Which counters may an event use, and can these events count at once? |
//! | `judge` | Does this group fit, with its PMU to itself? |
//! | `sharing`, `breakpoints` | How are the groups multiplexed, and do the breakpoints have slots? |
//! | `finding` | Which message explains the verdict? |
//! | `split` | Into which groups that fit can a group be divided? |

pub(crate) mod answer;
mod breakpoints;
mod finding;
pub(crate) mod judge;
mod matching;
mod model;
mod rules;
mod sharing;
pub(crate) mod split;

use answer::{Fit, GroupFit, Verdict};
use judge::Judge;
use model::CounterModel;

use crate::base::diagnostic::{Diagnostic, Kind, Notes, Severity};
use crate::base::generic::Generic;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::{Pmu, Role};

/// The generic events that `pmu`'s driver is known not to have.
pub(crate) fn lacking(machine: &Machine, pmu: &Pmu) -> Vec<Generic> {
    if pmu.role == Role::Core
        && let Some(model) = CounterModel::new(machine, pmu)
    {
        return Generic::all().filter(|&generic| model.encoding(pmu, generic).is_none()).collect();
    }
    Vec::new()
}

/// How many counters a PMU has. On some Arm cores, the chip's maker chooses the number of general ones.
#[derive(Clone, Copy)]
pub(crate) struct CounterNumbers {
    pub least_general: u32,
    pub most_general: u32,
    pub fixed: u32,
}

/// The counters of `pmu`, if evc has its driver's rules.
pub(crate) fn counter_numbers(machine: &Machine, pmu: &Pmu) -> Option<CounterNumbers> {
    /// Intel's fourth fixed counter is the one for slots.
    const FIXED_BEFORE_SLOTS: u32 = 3;
    let numbers = CounterModel::new(machine, pmu)?.numbers();
    let fixed = if pmu.has_hidden_slots() { numbers.fixed.min(FIXED_BEFORE_SLOTS) } else { numbers.fixed };
    Some(CounterNumbers { fixed, ..numbers })
}

impl EventList {
    /// Whether each group can count, by the rules of the kernel's drivers. This opens nothing, works for any
    /// [`Machine`], and never guesses that a group fits. Precise events are judged as if they were sampled.
    pub fn check(&self) -> Fit {
        let judge = Judge::new(self);
        let (mut groups, mut loads) = (Vec::new(), Vec::new());
        for events in self.groups() {
            let members: Vec<EventId> = events.clone().map(EventId::at).collect();
            let judgement = judge.alone(&members);
            let verdict = judgement.finding.verdict;
            let breaks_up = judgement.is_refused_for_size && self[members[0]].has(Modifier::Weak);
            let mut reason = judgement.finding.diagnostic(self);
            if breaks_up {
                reason = reason
                    .with_severity(Severity::Warning)
                    .with_help("the group is weak, so it will break up");
            }
            let share = if verdict == Verdict::Fits { Some(1.0) } else { None };
            groups.push(GroupFit { events, verdict, reason, share, breaks_up });
            loads.push(judgement.load);
        }
        let mut notes = self.notes_on_what_needs_perf();
        sharing::share(&judge, &mut groups, &loads, &mut notes);
        breakpoints::share_slots(self, &mut groups);
        Fit { groups, notes: notes.0 }
    }

    fn notes_on_what_needs_perf(&self) -> Notes {
        const MESSAGE: &str =
            "`:b` and `:R` need perf: evc refuses to open them, and judges them as plain events";
        let mut notes = Notes::default();
        for event in self.events() {
            if event.resolved().has(Modifier::Bpf) || event.resolved().has(Modifier::RetireLatency) {
                notes.merge(self.point(Diagnostic::warning(Kind::Unsupported, MESSAGE), event.id()));
            }
        }
        notes
    }
}
