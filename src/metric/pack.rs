//! Puts the events of many metrics into few groups.
//!
//! A ratio is right under multiplexing only if its events count at the same moments. So the unit is a metric's set of
//! events on one PMU: the largest set goes first, into the group that shares most with it and has room. A set that is
//! too large for any group is placed event by event, after the others, where most of it is found already.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::formula::InputId;
use super::inputs::Input;
use super::resolved::Metric;
use super::room::{self, Room};
use crate::base::sorting;
use crate::compile::id::EventId;

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    /// Whether a metric's events are to be in one group.
    pub groups: bool,
    /// Whether metrics may share events.
    pub merges: bool,
    /// Whether events are added for thresholds.
    pub thresholds: bool,
}

pub(super) struct Group {
    /// Only inputs of one domain can be together: they have the same PMUs and CPUs. `None` for one that always runs.
    domain: Option<usize>,
    /// The one metric that may use it.
    owner: Option<usize>,
    pub members: Vec<InputId>,
    /// How often it had no room for even a small set.
    refusals: usize,
}

/// A group that has refused this many small sets is nearly always full. It is then asked only about a set that
/// lacks one event, which keeps the time linear when there are hundreds of metrics.
const PATIENCE: usize = 8;

/// For each input of a metric and of its threshold, the group to read it from.
pub(super) type Binding = HashMap<InputId, usize>;

pub(super) struct Packing {
    pub groups: Vec<Group>,
    pub bindings: Vec<Binding>,
}

/// Inputs of one domain that should count together.
struct Set {
    metric: usize,
    domain: Option<usize>,
    members: Vec<InputId>,
}

struct Packer<'a> {
    inputs: &'a [Input],
    /// For each input, the event that stands for it before the judge.
    events: &'a [EventId],
    room: &'a Room<'a>,
    options: Options,
    domains: Vec<Option<usize>>,
    groups: Vec<Group>,
}

pub(super) fn pack(
    metrics: &[Metric],
    inputs: &[Input],
    events: &[EventId],
    room: &Room<'_>,
    options: Options,
) -> Packing {
    let mut packer = Packer { inputs, events, room, options, domains: domains(inputs), groups: Vec::new() };
    let mut bindings = vec![Binding::new(); metrics.len()];

    let mut sets: Vec<Set> = Vec::new();
    for (index, metric) in metrics.iter().enumerate() {
        sets.extend(packer.sets(index, metric.inputs()));
    }
    sorting::sort_by_key(&mut sets, |set| Reverse(set.members.len()));
    let (whole, divided): (Vec<Set>, Vec<Set>) =
        sets.into_iter().partition(|set| packer.stays_whole(set, &metrics[set.metric]));
    for set in &whole {
        let group = packer.place(set, &set.members);
        bindings[set.metric].extend(set.members.iter().map(|&input| (input, group)));
    }
    for set in &divided {
        for piece in packer.pieces(set) {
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

fn domains(inputs: &[Input]) -> Vec<Option<usize>> {
    let mut known = HashMap::new();
    let domain = |input| {
        let input: &Input = input;
        let key: Vec<_> = input.events().map(|event| (event.pmu(), event.cpus())).collect();
        let next = known.len();
        (!room::always_runs(&input.first().resolved().pmu)).then(|| *known.entry(key).or_insert(next))
    };
    inputs.iter().map(domain).collect()
}

impl Packer<'_> {
    /// `inputs` and their leaders, by domain. Each one that always runs is a set of its own.
    fn sets(&self, metric: usize, inputs: &[InputId]) -> Vec<Set> {
        let mut sets: Vec<Set> = Vec::new();
        let with_leader = |&input: &InputId| [self.inputs[input.0].leader, Some(input)];
        for input in inputs.iter().flat_map(with_leader).flatten() {
            let domain = self.domains[input.0];
            match sets
                .iter_mut()
                .find(|set| set.domain == domain && (domain.is_some() || set.members == [input]))
            {
                Some(set) if set.members.contains(&input) => {}
                Some(set) => set.members.push(input),
                None => sets.push(Set { metric, domain, members: vec![input] }),
            }
        }
        sets
    }

    fn holds<'i>(&self, inputs: impl Iterator<Item = &'i InputId>) -> bool {
        self.room.holds(inputs.map(|input| self.events[input.0]).collect())
    }

    /// The vendor's word that the events do not fit counts only where the model has none.
    fn may_group(&self, set: &Set, metric: &Metric) -> bool {
        let is_known = || set.members.iter().all(|input| self.room.is_known(self.events[input.0]));
        self.options.groups && (!metric.0.row.constraint.starts_with("NO_GROUP_EVENTS") || is_known())
    }

    fn stays_whole(&self, set: &Set, metric: &Metric) -> bool {
        set.domain.is_none() || self.may_group(set, metric) && self.holds(set.members.iter())
    }

    /// The least parts of `set`, those first that are hardest to place. Topdown metrics stay with their `slots`.
    fn pieces(&self, set: &Set) -> Vec<Vec<InputId>> {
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

    fn is_open_to(&self, group: &Group, set: &Set) -> bool {
        group.domain == set.domain && group.owner.is_none_or(|owner| owner == set.metric)
    }

    /// The group that has `piece` of `set` already, or else the best that has room for it.
    fn find_home(&mut self, set: &Set, piece: &[InputId]) -> Option<usize> {
        let shared = |group: &Group, inputs: &[InputId]| {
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
            let is_worth_asking = group.refusals < PATIENCE || own > 0 && own + 1 == piece.len();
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

    fn place(&mut self, set: &Set, piece: &[InputId]) -> usize {
        let group = self.find_home(set, piece).unwrap_or_else(|| {
            let is_private = !self.options.merges && set.domain.is_some();
            self.groups.push(Group {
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

    /// A threshold's events fill spare counters. They start no group that would take time from a metric's.
    fn add_for_threshold(&mut self, set: &Set) {
        if set.domain.is_none() {
            self.place(set, &set.members);
            return;
        }
        let sizes: Vec<usize> = self.groups.iter().map(|group| group.members.len()).collect();
        for piece in self.pieces(set) {
            let Some(group) = self.find_home(set, &piece) else {
                // Part of them would be of no use.
                self.groups.iter_mut().zip(sizes).for_each(|(group, size)| group.members.truncate(size));
                return;
            };
            self.join(group, &piece);
        }
    }

    /// Reads as much of `set` as is anywhere, from as few groups as it can.
    fn bind(&self, set: &Set, binding: &mut Binding) {
        let mut left: Vec<InputId> =
            set.members.iter().copied().filter(|input| !binding.contains_key(input)).collect();
        while !left.is_empty() {
            let open = self.groups.iter().enumerate().filter(|(_, group)| self.is_open_to(group, set));
            let share = |group: &Group| left.iter().filter(|input| group.members.contains(input)).count();
            let best = open.map(|(index, group)| (share(group), Reverse(index))).max();
            let Some((1.., Reverse(group))) = best else { return };
            let found = left.extract_if(.., |input| self.groups[group].members.contains(input));
            binding.extend(found.map(|input| (input, group)));
        }
    }
}
