//! Intel's topdown metrics count only in a group that `slots` leads, and each only once there.

use std::collections::HashMap;

use super::{WholeGroup, name_of};
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result, Span};
use crate::base::limits;
use crate::compile::class::Class;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::{Added, Form, Ir, Mention, Resolved, Settings};
use crate::compile::syntax::modifiers::Modifier;

/// What a metric must share with a `slots` in order to join its group.
#[derive(PartialEq, Eq, Hash)]
struct SlotsKey {
    pmu_type: u32,
    excludes: [bool; 6],
    cpus: CpuSet,
}

fn key(event: &Resolved) -> SlotsKey {
    let excludes = Field::EXCLUDES.map(|field| event.attr.has(field));
    SlotsKey { pmu_type: event.pmu.kind, excludes, cpus: event.cpus().clone() }
}

/// The event's class if it is `slots` or a topdown metric, unless `:X` forbids moving it.
fn topdown_class(event: &Resolved) -> Option<Class> {
    if event.class.is_topdown() && !event.has(Modifier::NoRegroup) { Some(event.class) } else { None }
}

/// The state of a group that `slots` leads.
#[derive(Default)]
struct SlotsGroup {
    /// A bitmask of the metrics in the group.
    metrics: u8,
    /// How many metrics have moved in, to just after `slots`.
    moved_in: usize,
}

/// The `slots` groups that share one [`SlotsKey`], in the order written.
#[derive(Default)]
struct MatchingGroups {
    groups: Vec<usize>,
    /// For each metric, how many of the groups are known to hold it already. This keeps the search linear.
    passed: [usize; 8],
}

/// A metric that cannot stay under its present leader.
struct StrayMetric {
    group: usize,
    member: EventId,
    metric: u8,
}

struct Arranging<'a> {
    ir: &'a mut Ir,
    groups: &'a mut Vec<WholeGroup>,
    text: &'a str,
    notes: &'a mut Notes,
    slots_groups: HashMap<usize, SlotsGroup>,
    by_key: HashMap<SlotsKey, MatchingGroups>,
    served_metrics: Vec<MentionId>,
}

/// Moves each topdown metric under a `slots`. Returns, for each `slots` that it adds, the metric that needed it.
pub(super) fn arrange(
    ir: &mut Ir,
    groups: &mut Vec<WholeGroup>,
    text: &str,
    notes: &mut Notes,
) -> Result<Vec<MentionId>> {
    let mut state = Arranging {
        ir,
        groups,
        text,
        notes,
        slots_groups: HashMap::new(),
        by_key: HashMap::new(),
        served_metrics: Vec::new(),
    };
    let mut strays = Vec::new();
    for group in 0..state.groups.len() {
        if state.groups[group].iter().any(|&member| topdown_class(&state.ir[member]).is_some()) {
            state.settle(group, &mut strays);
        }
    }

    // Decide every move before editing any group, so that each group is walked only once.
    let mut has_moved = vec![false; state.ir.events.len()];
    let mut arrivals: Vec<(usize, EventId)> = Vec::new();
    for StrayMetric { group, member, metric } in strays {
        let destination = state.destination_for(group, member, metric)?;
        if destination != group {
            has_moved[member.index()] = true;
            arrivals.push((destination, member));
        }
    }
    for group in state.groups.iter_mut() {
        group.retain(|&member| !has_moved.get(member.index()).is_some_and(|&moved| moved));
    }
    for (group, member) in arrivals {
        let destination = state.slots_groups.entry(group).or_default();
        destination.moved_in += 1;
        state.groups[group].insert(destination.moved_in, member);
    }
    Ok(state.served_metrics)
}

impl Arranging<'_> {
    fn note(&mut self, member: EventId, change: &str) {
        let (ir, event) = (&*self.ir, &self.ir[member]);
        let message = || format!("{} {change}", name_of(ir, self.text, event));
        self.notes.add(|| Diagnostic::note(Kind::Regrouped, message()).at(ir.mention_of(event).span));
    }

    fn register_slots_group(&mut self, group: usize) {
        self.slots_groups.insert(group, SlotsGroup::default());
        self.by_key.entry(key(&self.ir[self.groups[group][0]])).or_default().groups.push(group);
    }

    fn new_group(&mut self, leader: EventId) -> usize {
        self.groups.push(vec![leader]);
        self.register_slots_group(self.groups.len() - 1);
        self.groups.len() - 1
    }

    /// Makes the group's first `slots` its leader, and lists the metrics that cannot stay under it.
    fn settle(&mut self, group: usize, strays: &mut Vec<StrayMetric>) {
        let slots = self.groups[group]
            .iter()
            .position(|&member| topdown_class(&self.ir[member]) == Some(Class::Slots));
        if let Some(position) = slots {
            self.groups[group][..=position].rotate_right(1);
            self.register_slots_group(group);
            if position > 0 {
                self.note(self.groups[group][0], "moves to the front of its group, which it must lead");
            }
        }
        let members = std::mem::take(&mut self.groups[group]);
        let leader = members[0];
        for member in members {
            match topdown_class(&self.ir[member]) {
                Some(Class::Slots) if member != leader => {
                    self.note(member, "starts a group of its own, because a group holds `slots` only once");
                    self.new_group(member);
                    continue;
                }
                Some(Class::TopdownMetric(metric)) => {
                    let is_with_leader = self.ir[member].cpus() == self.ir[leader].cpus();
                    match self.slots_groups.get_mut(&group) {
                        Some(destination) if destination.metrics >> metric & 1 == 0 && is_with_leader => {
                            destination.metrics |= 1 << metric
                        }
                        _ => strays.push(StrayMetric { group, member, metric }),
                    }
                }
                _ => {}
            }
            self.groups[group].push(member);
        }
    }

    /// Finds or creates the `slots` group for `member`, which is now in `group`, and returns its index.
    fn destination_for(&mut self, group: usize, member: EventId, metric: u8) -> Result<usize> {
        let matching = self.by_key.entry(key(&self.ir[member])).or_default();
        let passed = &mut matching.passed[usize::from(metric)];
        while matching
            .groups
            .get(*passed)
            .is_some_and(|destination| self.slots_groups[destination].metrics >> metric & 1 == 1)
        {
            *passed += 1;
        }
        let destination = match matching.groups.get(*passed).copied() {
            Some(destination) => {
                if destination != group {
                    self.note(
                        member,
                        "moves into the group of `slots`, because a topdown metric counts only there",
                    );
                }
                destination
            }
            None => self.add_slots(group, member)?,
        };
        self.slots_groups.entry(destination).or_default().metrics |= 1 << metric;
        Ok(destination)
    }

    /// Adds a `slots` with the settings of `member`. It leads `group`, or a new group if `group` has a `slots`.
    fn add_slots(&mut self, group: usize, member: EventId) -> Result<usize> {
        let metric = &self.ir[member];
        let mention = self.ir.mention_of(metric);
        if self.ir.events.len() >= limits::EVENTS {
            return Err(limits::too_many_events().at(mention.span));
        }
        self.served_metrics.push(metric.mention);
        let own_mention = MentionId::at(self.ir.mentions.len());
        let mut slots =
            Resolved { class: Class::Slots, measure: None, mention: own_mention, ..metric.clone() };
        slots.attr.set(Field::CONFIG, Class::SLOTS_CONFIG);
        slots.settings = slots.settings.map(|settings| Settings { name: None, ..(*settings).clone() }.into());
        let mention = Mention {
            form: Form::Added(Added::Slots),
            slashes: None,
            modifiers: Span::default(),
            parts: 1,
            ..mention.clone()
        };
        self.ir.mentions.push(mention);
        self.ir.events.push(slots);
        self.note(member, "gets a `slots` to lead it, because a topdown metric counts only under one");

        let slots = EventId::at(self.ir.events.len() - 1);
        if self.slots_groups.contains_key(&group) {
            return Ok(self.new_group(slots));
        }
        self.groups[group].insert(0, slots);
        self.register_slots_group(group);
        Ok(group)
    }
}
