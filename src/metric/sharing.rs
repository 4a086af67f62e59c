//! Opens an event once if the user named it and a formula reads it too.
//!
//! A metric's group must stay whole, since a ratio is right only from events that count at the same time. So the group
//! gives way to one of the user's that has all its events, as in `-e {cycles,instructions} -M insn_per_cycle`. Otherwise
//! an event that the user wrote alone moves into the group, as in `-e cycles -M insn_per_cycle`.

use std::collections::{HashMap, HashSet};

use super::passes::by_mention;
use super::room::{self, Room};
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::compile::identity::EventIdentity;
use crate::machine::pmu::Role;

/// The user's event that a metric reads in place of its own.
#[derive(Clone)]
pub(super) struct Substitute {
    pub mention: usize,
    /// The type number of the one core PMU to read, if the user's event is on several.
    pub core: Option<u32>,
    /// The user's event for each of the metric's.
    events: Vec<EventId>,
}

/// A list in which the shared events are opened once.
pub(super) struct SharedList {
    pub events: EventList,
    /// By the mention that a metric's event had.
    pub substitutes: HashMap<usize, Substitute>,
}

struct Sharing<'a> {
    list: &'a EventList,
    mentions: Vec<Vec<Event<'a>>>,
    /// The user's events, by what they count.
    users: HashMap<EventIdentity, Vec<Event<'a>>>,
    /// The members of each whole group, by its leader.
    groups: HashMap<EventId, Vec<EventId>>,
    room: Room<'a>,
}

/// Shares the events of `list`, whose first `user_mentions` mentions are the user's own.
pub(super) fn share(list: &EventList, user_mentions: usize, largest_group: usize) -> SharedList {
    let mut users: HashMap<EventIdentity, Vec<Event<'_>>> = HashMap::new();
    for event in list.events().filter(|event| event.written_index() < user_mentions) {
        users.entry(event.identity()).or_default().push(event);
    }
    let groups = list.whole_groups().map(|group| (list[group[0]].whole_group_leader, group)).collect();
    let sharing =
        Sharing { list, mentions: by_mention(list), users, groups, room: Room::new(list, largest_group) };

    let (mut substitutes, mut removed, mut moved) = (HashMap::new(), HashSet::new(), HashMap::new());
    let written_group = |&mention: &usize| list.ir.mentions[mention].group;
    let metrics_mentions = Vec::from_iter(user_mentions..sharing.mentions.len());
    for group in
        metrics_mentions.chunk_by(|a, b| written_group(a).is_some() && written_group(a) == written_group(b))
    {
        let own_events = |mention: usize| sharing.mentions[mention].iter().map(|event| event.id());
        if let Some(found) = sharing.in_one_group_of_the_user(group) {
            removed.extend(group.iter().flat_map(|&mention| own_events(mention)));
            substitutes.extend(group.iter().copied().zip(found));
            continue;
        }
        for &mention in group {
            let can_move = |id: &EventId| sharing.group_of(*id).len() == 1 && !moved.contains_key(id);
            let found =
                sharing.substitutes(mention).into_iter().find(|found| found.events.iter().all(can_move));
            if let Some(found) = found {
                moved.extend(found.events.iter().copied().zip(own_events(mention)));
                substitutes.insert(mention, found);
            }
        }
    }
    SharedList { events: list.rearranged(&removed, &moved), substitutes }
}

impl Sharing<'_> {
    fn group_of(&self, event: EventId) -> &[EventId] {
        &self.groups[&self.list[event].whole_group_leader]
    }

    /// The user's events that count what the metric's `mention` does.
    fn substitutes(&self, mention: usize) -> Vec<Substitute> {
        let own = &self.mentions[mention];
        let equals = own.first().and_then(|first| self.users.get(&first.identity()));
        let substitute = |equal: &Event<'_>| {
            let (mention, theirs) = (equal.written_index(), &self.mentions[equal.written_index()]);
            if theirs.iter().map(|event| event.identity()).eq(own.iter().map(|event| event.identity())) {
                let is_core = own.len() == 1 && equal.resolved().pmu.role == Role::Core;
                let core = is_core.then_some(equal.resolved().pmu.kind);
                // The user's count of a software event on some CPUs is partial where the metric's is not.
                let is_confined = !is_core && equal.resolved().own_cpus.is_some();
                return (!is_confined).then(|| Substitute {
                    mention,
                    core,
                    events: theirs.iter().map(|event| event.id()).collect(),
                });
            }
            let is_on_each_core_type =
                own.len() == 1 && theirs.iter().all(|event| event.resolved().pmu.role == Role::Core);
            is_on_each_core_type.then(|| Substitute {
                mention,
                core: Some(equal.resolved().pmu.kind),
                events: vec![equal.id()],
            })
        };
        equals.into_iter().flatten().filter_map(substitute).collect()
    }

    /// A substitute for each of a metric's `mentions`, if one group of the user's has them all and can be scheduled.
    fn in_one_group_of_the_user(&self, mentions: &[usize]) -> Option<Vec<Substitute>> {
        self.substitutes(mentions[0]).into_iter().find_map(|first| {
            let group = self.group_of(first.events[0]);
            // An event that needs no counter would be multiplexed with the user's group.
            let is_suitable = match room::always_runs(&self.list[first.events[0]].pmu) {
                true => group.len() == 1,
                false => self.room.holds(group.to_vec()),
            };
            let in_group = |&mention: &usize| {
                self.substitutes(mention)
                    .into_iter()
                    .find(|found| is_suitable && group.contains(&found.events[0]))
            };
            mentions.iter().map(in_group).collect()
        })
    }
}
