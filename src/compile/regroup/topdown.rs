//! Intel's topdown metrics count only in a group that `slots` leads, and each only once there.

use std::collections::HashMap;

use super::{Family, name_of};
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result, Span};
use crate::base::limits;
use crate::compile::class::Class;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::{Added, Form, Ir, Mention, Resolved, Settings};
use crate::compile::syntax::modifiers::Modifier;

/// What a metric must share with a `slots` that it moves to: the PMU's type, the privilege levels and the CPUs.
type Key = (u32, [bool; 6], CpuSet);

fn key(event: &Resolved) -> Key {
    (event.pmu.kind, Field::EXCLUDES.map(|field| event.attr.has(field)), event.cpus().clone())
}

fn part(event: &Resolved) -> Option<Class> {
    Some(event.class).filter(|class| class.is_topdown() && !event.has(Modifier::NoRegroup))
}

/// A family that `slots` leads.
#[derive(Default)]
struct Home {
    /// A bit for each metric that it has.
    metrics: u8,
    /// How many metrics have moved in, to just behind `slots`.
    newcomers: usize,
}

/// The homes with one key, in the order written.
#[derive(Default)]
struct Street {
    families: Vec<usize>,
    /// For each metric, how many of them are known to have it. This keeps the search linear.
    passed: [usize; 8],
}

struct Arranging<'a> {
    ir: &'a mut Ir,
    families: &'a mut Vec<Family>,
    text: &'a str,
    notes: &'a mut Notes,
    homes: HashMap<usize, Home>,
    streets: HashMap<Key, Street>,
    served_metrics: Vec<MentionId>,
}

/// Gives the metric that each added `slots` was added for.
pub(super) fn arrange(
    ir: &mut Ir,
    families: &mut Vec<Family>,
    text: &str,
    notes: &mut Notes,
) -> Result<Vec<MentionId>> {
    let mut state = Arranging {
        ir,
        families,
        text,
        notes,
        homes: HashMap::new(),
        streets: HashMap::new(),
        served_metrics: Vec::new(),
    };
    let mut homeless = Vec::new();
    for family in 0..state.families.len() {
        if state.families[family].iter().any(|&member| part(&state.ir[member]).is_some()) {
            state.settle(family, &mut homeless);
        }
    }

    // Who stays is decided for all before any family is rewritten, so that each is walked only once.
    let mut has_moved = vec![false; state.ir.events.len()];
    let mut arrivals: Vec<(usize, EventId)> = Vec::new();
    for (family, member, metric) in homeless {
        let home = state.home_for(family, member, metric)?;
        if home != family {
            has_moved[member.index()] = true;
            arrivals.push((home, member));
        }
    }
    for family in state.families.iter_mut() {
        family.retain(|&member| !has_moved.get(member.index()).is_some_and(|&moved| moved));
    }
    for (family, member) in arrivals {
        let home = state.homes.entry(family).or_default();
        home.newcomers += 1;
        state.families[family].insert(home.newcomers, member);
    }
    Ok(state.served_metrics)
}

impl Arranging<'_> {
    fn note(&mut self, member: EventId, change: &str) {
        let (ir, event) = (&*self.ir, &self.ir[member]);
        let message = || format!("{} {change}", name_of(ir, self.text, event));
        self.notes.add(|| Diagnostic::note(Kind::Regrouped, message()).at(ir.mention_of(event).span));
    }

    fn open_home(&mut self, family: usize) {
        self.homes.insert(family, Home::default());
        self.streets.entry(key(&self.ir[self.families[family][0]])).or_default().families.push(family);
    }

    fn new_family(&mut self, leader: EventId) -> usize {
        self.families.push(vec![leader]);
        self.open_home(self.families.len() - 1);
        self.families.len() - 1
    }

    /// Makes the family's first `slots` its leader, and lists the metrics that cannot stay under it.
    fn settle(&mut self, family: usize, homeless: &mut Vec<(usize, EventId, u8)>) {
        let slots =
            self.families[family].iter().position(|&member| part(&self.ir[member]) == Some(Class::Slots));
        if let Some(position) = slots {
            self.families[family][..=position].rotate_right(1);
            self.open_home(family);
            if position > 0 {
                self.note(self.families[family][0], "moves to the front of its group, which it must lead");
            }
        }
        let members = std::mem::take(&mut self.families[family]);
        let leader = members[0];
        for member in members {
            match part(&self.ir[member]) {
                Some(Class::Slots) if member != leader => {
                    self.note(member, "starts a group of its own, because a group holds `slots` only once");
                    self.new_family(member);
                    continue;
                }
                Some(Class::TopdownMetric(metric)) => {
                    let is_with_leader = self.ir[member].cpus() == self.ir[leader].cpus();
                    match self.homes.get_mut(&family) {
                        Some(home) if home.metrics >> metric & 1 == 0 && is_with_leader => {
                            home.metrics |= 1 << metric
                        }
                        _ => homeless.push((family, member, metric)),
                    }
                }
                _ => {}
            }
            self.families[family].push(member);
        }
    }

    /// The family that `member` of `family` is to be in.
    fn home_for(&mut self, family: usize, member: EventId, metric: u8) -> Result<usize> {
        let street = self.streets.entry(key(&self.ir[member])).or_default();
        let passed = &mut street.passed[usize::from(metric)];
        while street.families.get(*passed).is_some_and(|home| self.homes[home].metrics >> metric & 1 == 1) {
            *passed += 1;
        }
        let home = match street.families.get(*passed).copied() {
            Some(home) => {
                if home != family {
                    self.note(
                        member,
                        "moves into the group of `slots`, because a topdown metric counts only there",
                    );
                }
                home
            }
            None => self.add_slots(family, member)?,
        };
        self.homes.entry(home).or_default().metrics |= 1 << metric;
        Ok(home)
    }

    /// Adds a `slots` like `member`, to lead its family, or a new one if that has a `slots` already.
    fn add_slots(&mut self, family: usize, member: EventId) -> Result<usize> {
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
        if self.homes.contains_key(&family) {
            return Ok(self.new_family(slots));
        }
        self.families[family].insert(0, slots);
        self.open_home(family);
        Ok(family)
    }
}
