//! Whether events of one PMU can count at once: the fit model's answer, or a cautious guess where it has none.

use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::{Pmu, Role};
use crate::query::fit::answer::Verdict;
use crate::query::fit::judge::Judge;

/// How many counters evc assumes when the fit model does not know a core PMU, or an uncore PMU.
const CORE_GUESS: usize = 4;
const UNCORE_GUESS: usize = 2;

/// Whether the events of `pmu` each have a counter of their own, or need none, and so always run.
pub(super) fn always_runs(pmu: &Pmu) -> bool {
    pmu.role == Role::Software
        || ["cstate_", "power", "_free_running"].iter().any(|word| pmu.name.contains(word))
}

pub(super) struct Room<'a> {
    list: &'a EventList,
    judge: Judge<'a>,
    /// For each event, whether the model knows that it fits on its own.
    is_known: Vec<bool>,
    /// Pinned events, which hold their counters all the time.
    pinned: Vec<EventId>,
    /// The most counters that a group may take, whatever the model says.
    most: usize,
}

impl<'a> Room<'a> {
    pub(super) fn new(list: &'a EventList, most: usize) -> Self {
        let judge = Judge::new(list);
        let is_known = list.events().map(|event| {
            event.resolved().class.is_topdown() || judge.verdict(&[event.id()]) == Verdict::Fits
        });
        let is_known = is_known.collect();
        let pinned =
            list.events().filter(|event| event.resolved().has(Modifier::Pinned)).map(|event| event.id());
        Room { list, judge, is_known, pinned: pinned.collect(), most }
    }

    pub(super) fn is_known(&self, event: EventId) -> bool {
        self.is_known[event.index()]
    }

    pub(super) fn freedom(&self, event: EventId) -> u32 {
        self.judge.freedom(event)
    }

    /// Whether `events` can count at once. They are of one PMU, in any order.
    pub(super) fn holds(&self, mut events: Vec<EventId>) -> bool {
        let Some(pmu) = events.first().map(|&first| &self.list[first].pmu) else { return true };
        let class = |event: EventId| self.list[event].class;
        let counted = events.iter().filter(|&&event| !class(event).is_topdown()).count();
        if counted > self.most || events.iter().filter(|&&event| class(event) == Class::Slots).count() > 1 {
            return false;
        }
        // Topdown metrics take no counter, so they fit together on a core that the model does not know, too.
        if counted == 0 || !events.iter().all(|&event| self.is_known(event)) {
            let guess = if pmu.role == Role::Core { CORE_GUESS } else { UNCORE_GUESS };
            return counted <= guess && self.verdict(events) != Verdict::DoesNotFit;
        }
        for &pinned in &self.pinned {
            if self.list[pinned].pmu.name == pmu.name && !events.contains(&pinned) {
                events.push(pinned);
            }
        }
        self.verdict(events) == Verdict::Fits
    }

    fn verdict(&self, mut events: Vec<EventId>) -> Verdict {
        if let Some(slots) = events.iter().position(|&event| self.list[event].class == Class::Slots) {
            events.swap(0, slots);
        }
        self.judge.verdict(&events)
    }
}
