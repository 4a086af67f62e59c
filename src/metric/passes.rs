//! Divides a list into passes whose groups all fit at once, so that nothing is multiplexed.

use std::collections::{BTreeMap, HashMap};

use super::room::{self, Room};
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::compile::builder::Builder;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;

/// One run's events.
#[derive(Clone)]
pub(super) struct MetricPass {
    pub events: EventList,
    /// Maps mentions of the list of all events to mentions of this pass.
    pub mentions: HashMap<usize, usize>,
}

impl MetricPass {
    pub(super) fn whole(list: &EventList) -> MetricPass {
        MetricPass {
            events: list.clone(),
            mentions: (0..list.ir.mentions.len()).map(|index| (index, index)).collect(),
        }
    }
}

/// The events of each mention of `list`.
pub(super) fn by_mention(list: &EventList) -> Vec<Vec<Event<'_>>> {
    let mut mentions = vec![Vec::new(); list.ir.mentions.len()];
    list.events().for_each(|event| mentions[event.written_index()].push(event));
    mentions
}

/// Adds these mentions, each given as its events, in the groups that they were written in.
pub(super) fn copy<'a>(builder: &mut Builder, mentions: impl IntoIterator<Item = &'a Vec<Event<'a>>>) {
    let mut current = None;
    for events in mentions {
        let written = events.first().and_then(|event| event.mention().group);
        if written != current.map(|(written, _)| written) {
            current = written.map(|written| (written, builder.start_group()));
        }
        builder.add(events.iter().copied(), current.map(|(_, own)| own));
    }
}

/// Sets of mentions that must share a pass, because they were written in one group or regrouped into one.
fn inseparable_mentions(list: &EventList) -> Vec<Vec<usize>> {
    let mut labels: Vec<usize> = (0..list.ir.mentions.len()).collect();
    let root = |labels: &[usize], mut mention: usize| {
        while labels[mention] != mention {
            mention = labels[mention];
        }
        mention
    };
    let mut firsts = HashMap::new();
    for event in list.events() {
        let own = event.written_index();
        let first = event.mention().group.map(|group| *firsts.entry(group).or_insert(own));
        for other in first.into_iter().chain([list.event(event.leader()).written_index()]) {
            let (own, other) = (root(&labels, own), root(&labels, other));
            labels[own.max(other)] = own.min(other);
        }
    }
    let mut sets: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    (0..labels.len()).for_each(|mention| sets.entry(root(&labels, mention)).or_default().push(mention));
    sets.into_values().collect()
}

/// By PMU, the events that compete for its counters.
type PmuLoad<'a> = HashMap<&'a str, Vec<EventId>>;

/// A pass that is being filled.
#[derive(Default)]
struct PendingPass<'a> {
    mentions: Vec<usize>,
    load: PmuLoad<'a>,
}

/// Divides `list` into passes of at most `most` counters for each PMU. Mentions from `shared_from` on that need no
/// counter go into every pass, because a rate needs the time of its own run.
pub(super) fn divide(list: &EventList, most: usize, shared_from: usize) -> Result<Vec<MetricPass>> {
    let (room, mentions) = (Room::new(list, most), by_mention(list));
    let (mut passes, mut everywhere) = (vec![PendingPass::default()], Vec::new());
    for set in inseparable_mentions(list) {
        let mut load = PmuLoad::new();
        for event in set.iter().flat_map(|&mention| &mentions[mention]) {
            if !room::always_runs(&event.resolved().pmu) {
                load.entry(event.pmu()).or_default().push(event.id());
            }
        }
        if load.is_empty() && set[0] >= shared_from {
            everywhere.extend(set);
            continue;
        }
        let has_room = |pass: &PendingPass<'_>| {
            load.iter().all(|(pmu, events)| {
                pass.load.get(pmu).is_none_or(|taken| room.holds([&taken[..], events].concat()))
            })
        };
        let pass = passes.iter().position(has_room).unwrap_or(passes.len());
        if pass == passes.len() {
            passes.push(Default::default());
        }
        passes[pass].mentions.extend(set);
        load.into_iter().for_each(|(pmu, events)| passes[pass].load.entry(pmu).or_default().extend(events));
    }
    if passes.len() == 1 {
        return Ok(vec![MetricPass::whole(list)]);
    }
    let build = |PendingPass { mentions: mut own, .. }| {
        own.extend(&everywhere);
        sorting::sort(&mut own);
        let mut builder = Builder::new(list.machine());
        copy(&mut builder, own.iter().map(|&mention| &mentions[mention]));
        let (events, numbers) = builder.finish()?;
        Ok(MetricPass {
            events,
            mentions: own.into_iter().zip(numbers.into_iter().map(|number| number.index())).collect(),
        })
    };
    passes.into_iter().map(build).collect()
}
