//! Puts the events of many metrics into few groups.
//!
//! Under multiplexing, a ratio is right only if its events count at the same time. So the packer places sets: the
//! events of one metric on one PMU. The largest set goes first, into the group that has room and shares most with it. A
//! set too large for any group is placed last, event by event, in the groups that already have most of it.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::formula::InputId;
use super::inputs::InputEvent;
use super::resolved::Metric;
use super::room::{self, Room};
use crate::base::sorting;
use crate::compile::id::EventId;

#[derive(Clone, Copy, Debug)]
pub(super) struct PackOptions {
    /// Whether a metric's events are to be in one group.
    pub groups: bool,
    /// Whether metrics may share events.
    pub merges: bool,
    /// Whether events are added for thresholds.
    pub thresholds: bool,
}

pub(super) struct PackedGroup {
    /// Identifies the PMUs and CPUs that all members share. `None` for an event that is never multiplexed.
    domain: Option<usize>,
    /// The only metric that may use the group, if metrics do not share events.
    owner: Option<usize>,
    pub members: Vec<InputId>,
    /// How often the group had no room for a set of one or two events.
    refusals: usize,
}

/// A group that has refused this many small sets is almost always full. From then on it is tried only for a set that it
/// has all but one event of, which keeps packing linear for hundreds of metrics.
const MAX_REFUSALS: usize = 8;

/// For each input of a metric and of its threshold, the group to read it from.
pub(super) type Binding = HashMap<InputId, usize>;

pub(super) struct Packing {
    pub groups: Vec<PackedGroup>,
    pub bindings: Vec<Binding>,
}

/// Inputs of one domain that should count together.
struct InputSet {
    metric: usize,
    domain: Option<usize>,
    members: Vec<InputId>,
}

struct Packer<'a> {
    inputs: &'a [InputEvent],
    /// For each input, the event that represents it in the fit model.
    events: &'a [EventId],
    room: &'a Room<'a>,
    options: PackOptions,
    domains: Vec<Option<usize>>,
    groups: Vec<PackedGroup>,
}

pub(super) fn pack(
    metrics: &[Metric],
    inputs: &[InputEvent],
    events: &[EventId],
    room: &Room<'_>,
    options: PackOptions,
) -> Packing {
    let mut packer = Packer { inputs, events, room, options, domains: domains(inputs), groups: Vec::new() };
    let mut bindings = vec![Binding::new(); metrics.len()];

    let mut sets: Vec<InputSet> = Vec::new();
    for (index, metric) in metrics.iter().enumerate() {
        sets.extend(packer.sets(index, metric.inputs()));
    }
    sorting::sort_by_key(&mut sets, |set| Reverse(set.members.len()));
    let (whole, divided): (Vec<InputSet>, Vec<InputSet>) =
        sets.into_iter().partition(|set| packer.stays_whole(set, &metrics[set.metric]));
    for set in &whole {
        let group = packer.place(set, &set.members);
        bindings[set.metric].extend(set.members.iter().map(|&input| (input, group)));
    }
    for set in &divided {
        for piece in packer.split_into_pieces(set) {
            packer.place(set, &piece);
        }
    }
    for set in &divided {
        packer.bind(set, &mut bindings[set.metric]);
    }

    for (index, metric) in metrics.iter().enumerate() {
        let needed = metric.0.threshold.iter().flat_map(|threshold| &threshold.inputs);
        let further: Vec<InputId> =
            needed.copied().filter(|input| !bindings[index].contains_key(input)).collect();
        for set in packer.sets(index, &further) {
            if options.thresholds {
                packer.add_for_threshold(&set);
            }
            packer.bind(&set, &mut bindings[index]);
        }
    }
    Packing { groups: packer.groups, bindings }
}

fn domains(inputs: &[InputEvent]) -> Vec<Option<usize>> {
    let mut known = HashMap::new();
    let domain = |input| {
        let input: &InputEvent = input;
        let key: Vec<_> = input.events().map(|event| (event.pmu(), event.cpus())).collect();
        let next = known.len();
        (!room::always_runs(&input.first().resolved().pmu)).then(|| *known.entry(key).or_insert(next))
    };
    inputs.iter().map(domain).collect()
}

impl Packer<'_> {
    /// Divides `inputs` and their leaders into sets by domain. An input that is never multiplexed gets its own set.
    fn sets(&self, metric: usize, inputs: &[InputId]) -> Vec<InputSet> {
        let mut sets: Vec<InputSet> = Vec::new();
        let with_leader = |&input: &InputId| [self.inputs[input.0].leader, Some(input)];
        for input in inputs.iter().flat_map(with_leader).flatten() {
            let domain = self.domains[input.0];
            match sets
                .iter_mut()
                .find(|set| set.domain == domain && (domain.is_some() || set.members == [input]))
            {
                Some(set) if set.members.contains(&input) => {}
                Some(set) => set.members.push(input),
                None => sets.push(InputSet { metric, domain, members: vec![input] }),
            }
        }
        sets
    }

    fn holds<'i>(&self, inputs: impl Iterator<Item = &'i InputId>) -> bool {
        self.room.holds(inputs.map(|input| self.events[input.0]).collect())
    }

    /// The vendor's `NO_GROUP_EVENTS` constraint applies only where the fit model does not know the events.
    fn may_group(&self, set: &InputSet, metric: &Metric) -> bool {
        let is_known = || set.members.iter().all(|input| self.room.is_known(self.events[input.0]));
        self.options.groups && (!metric.0.row.constraint.starts_with("NO_GROUP_EVENTS") || is_known())
    }

    fn stays_whole(&self, set: &InputSet, metric: &Metric) -> bool {
        set.domain.is_none() || self.may_group(set, metric) && self.holds(set.members.iter())
    }

    /// Splits `set` into single events, the hardest to place first. Topdown metrics stay with their `slots`.
    fn split_into_pieces(&self, set: &InputSet) -> Vec<Vec<InputId>> {
        let mut pieces: Vec<Vec<InputId>> = Vec::new();
        for &input in &set.members {
            let leader = self.inputs[input.0].leader;
            match pieces.iter_mut().find(|piece| Some(piece[0]) == leader) {
                Some(piece) => piece.push(input),
                None => pieces.push(vec![input]),
            }
        }
        pieces.sort_by_cached_key(|piece| (Reverse(piece.len()), self.room.freedom(self.events[piece[0].0])));
        pieces
    }

    fn is_open_to(&self, group: &PackedGroup, set: &InputSet) -> bool {
        group.domain == set.domain && group.owner.is_none_or(|owner| owner == set.metric)
    }

    /// The group that has `piece` of `set` already, or else the best that has room for it.
    fn find_group(&mut self, set: &InputSet, piece: &[InputId]) -> Option<usize> {
        let shared = |group: &PackedGroup, inputs: &[InputId]| {
            inputs.iter().filter(|input| group.members.contains(input)).count()
        };
        let mut candidates = Vec::new();
        for (index, group) in self.groups.iter().enumerate().filter(|(_, group)| self.is_open_to(group, set))
        {
            let own = shared(group, piece);
            if own == piece.len() {
                return Some(index);
            }
            // Without grouping, only topdown metrics come together, under the `slots` that they share.
            let is_worth_asking = group.refusals < MAX_REFUSALS || own > 0 && own + 1 == piece.len();
            if set.domain.is_some() && is_worth_asking && (self.options.groups || own > 0) {
                candidates.push((Reverse(own), Reverse(shared(group, &set.members)), index));
            }
        }
        sorting::sort(&mut candidates);
        candidates.into_iter().map(|(.., index)| index).find(|&index| {
            let members = &self.groups[index].members;
            let has_room =
                self.holds(members.iter().chain(piece.iter().filter(|input| !members.contains(input))));
            self.groups[index].refusals += usize::from(!has_room && piece.len() <= 2);
            has_room
        })
    }

    fn join(&mut self, group: usize, piece: &[InputId]) {
        let members = &mut self.groups[group].members;
        for &input in piece {
            if !members.contains(&input) {
                members.push(input);
            }
        }
    }

    fn place(&mut self, set: &InputSet, piece: &[InputId]) -> usize {
        let group = self.find_group(set, piece).unwrap_or_else(|| {
            let is_private = !self.options.merges && set.domain.is_some();
            self.groups.push(PackedGroup {
                domain: set.domain,
                owner: is_private.then_some(set.metric),
                members: Vec::new(),
                refusals: 0,
            });
            self.groups.len() - 1
        });
        self.join(group, piece);
        group
    }

    /// Adds a threshold's events where counters are spare. A new group would take counter time from the metrics.
    fn add_for_threshold(&mut self, set: &InputSet) {
        if set.domain.is_none() {
            self.place(set, &set.members);
            return;
        }
        let sizes: Vec<usize> = self.groups.iter().map(|group| group.members.len()).collect();
        for piece in self.split_into_pieces(set) {
            let Some(group) = self.find_group(set, &piece) else {
                // A threshold needs all its events, so take back those that were added.
                self.groups.iter_mut().zip(sizes).for_each(|(group, size)| group.members.truncate(size));
                return;
            };
            self.join(group, &piece);
        }
    }

    /// Chooses the group to read each placed input of `set` from, using as few groups as it can.
    fn bind(&self, set: &InputSet, binding: &mut Binding) {
        let mut left: Vec<InputId> =
            set.members.iter().copied().filter(|input| !binding.contains_key(input)).collect();
        while !left.is_empty() {
            let open = self.groups.iter().enumerate().filter(|(_, group)| self.is_open_to(group, set));
            let share =
                |group: &PackedGroup| left.iter().filter(|input| group.members.contains(input)).count();
            let best = open.map(|(index, group)| (share(group), Reverse(index))).max();
            let Some((1.., Reverse(group))) = best else { return };
            let found = left.extract_if(.., |input| self.groups[group].members.contains(input));
            binding.extend(found.map(|input| (input, group)));
        }
    }
}
