//! Derives one event list from another, by changing its privilege levels or by repeating it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::events::EventList;
use super::id::{EventId, MentionId};
use super::ir::{Ir, Resolved};
use super::syntax::modifiers::Modifier;
use crate::base::attr::Field;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result};
use crate::base::limits;
use crate::machine::Machine;

impl EventList {
    /// A list without events, for a run that is only to be timed.
    #[doc(hidden)]
    pub fn empty(machine: &Machine) -> EventList {
        EventList::new(machine.clone(), "".into(), Ir::default(), Notes::default())
    }

    /// The same events under the same names, counting user space and not the kernel whatever their modifiers say.
    #[must_use]
    pub fn in_user_space(self) -> EventList {
        self.at_level(false)
    }

    /// The same events under the same names, counting the kernel and not user space whatever their modifiers say.
    #[must_use]
    pub fn in_kernel(self) -> EventList {
        self.at_level(true)
    }

    fn at_level(mut self, is_kernel: bool) -> EventList {
        let excluded = if is_kernel { Field::EXCLUDE_KERNEL } else { Field::EXCLUDE_USER };
        if let Some(other) = self.ir.events.iter().position(|event| event.attr.has(excluded)) {
            let level = if is_kernel { "the kernel" } else { "user space" };
            let message = format!("this event's modifiers are overridden: all events count in {level}");
            let warning = self.point(Diagnostic::warning(Kind::Modifier, message), EventId::at(other));
            self.notes.push(warning);
        }
        for event in &mut Arc::make_mut(&mut self.ir).events {
            event.attr.set(Field::EXCLUDE_USER, is_kernel);
            event.attr.set(Field::EXCLUDE_KERNEL, !is_kernel);
            event.modifiers.set(Modifier::Kernel, is_kernel);
            event.modifiers.set(Modifier::User, !is_kernel);
        }
        self
    }

    /// Repeats the list `times` times. If it has `n` mentions, mention `m` of the result copies mention `m % n`.
    pub(crate) fn repeated(&self, times: usize) -> Result<EventList> {
        let Ir { events, mentions, .. } = &*self.ir;
        if events.len().saturating_mul(times) > limits::EVENTS {
            return Err(limits::too_many_events());
        }
        let mut list = self.clone();
        let ir = Arc::make_mut(&mut list.ir);
        for copy in 1..times {
            let moved = |id: EventId| EventId::at(id.index() + copy * events.len());
            ir.events.extend(events.iter().map(|event| Resolved {
                mention: MentionId::at(event.mention.index() + copy * mentions.len()),
                leader: moved(event.leader),
                whole_group_leader: moved(event.whole_group_leader),
                ..event.clone()
            }));
            ir.mentions.extend(mentions.iter().cloned());
        }
        Ok(list)
    }

    /// This list without the events in `removed`. Each of `moved` takes the place of a removed event in that event's group,
    /// and must have been in no group. Mentions keep their numbers, so some may be left without events.
    pub(crate) fn rearranged(
        &self,
        removed: &HashSet<EventId>,
        moved: &HashMap<EventId, EventId>,
    ) -> EventList {
        let successors: HashMap<EventId, EventId> =
            moved.iter().map(|(&event, &place)| (place, event)).collect();
        let places = (0..self.ir.events.len()).map(EventId::at);
        let is_kept =
            |id: &EventId| successors.contains_key(id) || !removed.contains(id) && !moved.contains_key(id);
        let kept: Vec<EventId> = places.filter(is_kept).collect();
        let renumbered = |old: EventId| EventId::at(kept.partition_point(|&place| place < old));
        let mut list = self.clone();
        let event_at = |&place: &EventId| {
            let old = &self[place];
            let mut event = self[*successors.get(&place).unwrap_or(&place)].clone();
            event.modifiers.set(Modifier::Weak, old.has(Modifier::Weak));
            let (leader, whole_group_leader) = (renumbered(old.leader), renumbered(old.whole_group_leader));
            Resolved { leader, whole_group_leader, rank: old.rank, ..event }
        };
        Arc::make_mut(&mut list.ir).events = kept.iter().map(event_at).collect();
        list
    }
}
