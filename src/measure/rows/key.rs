//! What identifies a row: what was measured, and where.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::place::Place;
use crate::compile::events::{Event, EventList};
use crate::compile::identity::EventIdentity;

/// What a [`Row`](crate::Row) measured, and where. Rows of different runs are the same row if their keys are equal.
///
/// A key holds all that makes two events differ, such as a probe's symbol, a filter or a fallback to user space. It holds
/// no position and no display name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) what: What,
    /// The thread of a measured command is [`Place::Everywhere`] here, since each run has another.
    pub(crate) place: Place,
    pub(crate) cgroup: Option<Arc<Path>>,
}

impl Key {
    /// Whether both are of one event, which may have been written twice.
    pub(crate) fn is_same_event(&self, other: &Key) -> bool {
        match (&self.what, &other.what) {
            (What::Event { written: one, .. }, What::Event { written: other, .. }) => {
                one.expansions == other.expansions
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum What {
    Event {
        written: Arc<WrittenEvent>,
        pmus: Pmus,
        /// The `exclude_` bits that it was opened with.
        excludes: [bool; 6],
    },
    Metric {
        name: String,
        core_type: Option<String>,
        /// How many metrics before it have that name and core type.
        occurrence: usize,
    },
}

/// Which of a written event's PMUs a row sums, by their type numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pmus {
    Only(u32),
    /// This PMU and all of its kind: the other core types, or the other units.
    AllLike(u32),
    /// The same event as metrics count it on each core type.
    EachCoreType,
}

/// One event as it was written, whatever it is called.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WrittenEvent {
    expansions: Vec<EventIdentity>,
    /// How many equal events were written before it. `-e x,x` has two rows.
    occurrence: usize,
}

/// What the rows of one written event share.
pub(super) struct Label {
    pub written: Arc<WrittenEvent>,
    /// Whether a different event has the same name, as in `{cycles}:u,{cycles}:k`.
    pub has_namesake: bool,
}

/// A label for each of the first `mentions` written events of `list`.
pub(super) fn labels(list: &EventList, mentions: usize) -> Vec<Label> {
    let mut by_mention: Vec<Vec<Event<'_>>> = vec![Vec::new(); mentions];
    for event in list.events().filter(|event| event.written_index() < mentions) {
        by_mention[event.written_index()].push(event);
    }
    let mut modifiers_by_name: HashMap<String, Vec<String>> = HashMap::new();
    for event in by_mention.iter().filter_map(|events| events.first()) {
        let known = modifiers_by_name.entry(event.written_name()).or_default();
        if !known.contains(&event.group_filters()) {
            known.push(event.group_filters());
        }
    }
    let mut occurrences: HashMap<Vec<EventIdentity>, usize> = HashMap::new();
    let label = |events: &Vec<Event<'_>>| {
        let expansions: Vec<EventIdentity> = events.iter().map(|event| event.identity()).collect();
        let occurrence = *occurrences.entry(expansions.clone()).and_modify(|count| *count += 1).or_default();
        let has_namesake =
            events.first().is_some_and(|event| modifiers_by_name[&event.written_name()].len() > 1);
        Label { written: Arc::new(WrittenEvent { expansions, occurrence }), has_namesake }
    };
    by_mention.iter().map(label).collect()
}
