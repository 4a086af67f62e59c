//! The events that formulas read. Each is compiled, narrowed to one core type, and stored once however it is spelled.

use std::collections::HashMap;

use super::formula::InputId;
use super::scope::MetricScope;
use crate::base::attr::Field;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Generic;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::identity::EventIdentity;
use crate::machine::pmu::Role;
use crate::query::fit;

pub(super) struct InputEvent {
    /// The event as the formula names it.
    pub text: String,
    list: EventList,
    /// The positions in `list` of its events: one, or one for each unit of an uncore PMU.
    expansions: Vec<usize>,
    /// For a topdown metric, the `slots` that must lead it.
    pub leader: Option<InputId>,
}

impl InputEvent {
    pub(super) fn events(&self) -> impl Iterator<Item = Event<'_>> + Clone {
        self.expansions.iter().map(|&index| self.list.event(index))
    }

    pub(super) fn first(&self) -> Event<'_> {
        self.list.event(self.expansions[0])
    }

    fn conflicts_with_level(&self, level: fn(EventList) -> EventList) -> bool {
        let moved = level(self.list.clone());
        let (written, opened) = (self.first().resolved(), moved.event(self.expansions[0]).resolved());
        let levels = [Field::EXCLUDE_USER, Field::EXCLUDE_KERNEL];
        levels.into_iter().any(|field| written.attr.has(field) && !opened.attr.has(field))
    }

    pub(super) fn class(&self) -> Class {
        self.first().resolved().class
    }
}

/// The inputs that an event's name resolves to.
#[derive(Clone)]
pub(super) struct Found {
    /// The inputs to sum: one for each core type, unless a core type was asked for.
    pub inputs: Vec<InputId>,
    /// Whether the name resolves differently for another core type.
    pub depends_on_core: bool,
}

pub(super) struct Inputs<'a> {
    scope: &'a MetricScope,
    pub all: Vec<InputEvent>,
    by_text: HashMap<(String, Option<usize>), Result<Found>>,
    by_identity: HashMap<Vec<EventIdentity>, InputId>,
    /// By core PMU, the generic events that its driver lacks.
    lacking: HashMap<String, Vec<Generic>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(scope: &'a MetricScope) -> Self {
        let (by_text, by_identity, lacking) = Default::default();
        Inputs { scope, all: Vec::new(), by_text, by_identity, lacking }
    }

    /// Resolves the event `text` for a formula of the core type `core`. An error's span is within `text`.
    pub(super) fn find(&mut self, text: &str, core: Option<usize>) -> Result<Found> {
        let key = (text.to_owned(), core);
        if let Some(found) = self.by_text.get(&key) {
            return found.clone();
        }
        let found = self.look_up(text, core);
        self.by_text.insert(key, found.clone());
        found
    }

    fn look_up(&mut self, text: &str, core: Option<usize>) -> Result<Found> {
        let list = self.scope.machine.compile_untyped(text)?;
        let own: Vec<Event<'_>> = list.events().filter(|event| !event.is_added()).collect();
        if own.iter().any(|event| event.written_index() != own[0].written_index()) {
            return Err(Error::error(Kind::Syntax, format!("{} is more than one event", quote(text))));
        }
        let on_cores: Vec<Event<'_>> =
            own.iter().copied().filter(|event| role(*event) == Role::Core).collect();
        if !on_cores.is_empty() {
            // On Arm the DSU's PMU may have an event of the same name, but the formula means the core's.
            return self.on_cores(text, &list, &on_cores, core);
        }
        let is_on_each_cpu = role(own[0]) == Role::Software && own[0].attr().is_some();
        if let Some(core) = core
            && is_on_each_cpu
            && own[0].resolved().own_cpus.is_none()
        {
            let narrowed = with_term(text, &format!("cpu={}", self.scope.cores[core].name));
            return self.look_up(&narrowed, None);
        }
        let input = self.intern(text, &list, own.iter().map(|event| event.index()).collect())?;
        Ok(Found { inputs: vec![input], depends_on_core: false })
    }

    fn on_cores(
        &mut self,
        text: &str,
        list: &EventList,
        events: &[Event<'_>],
        core: Option<usize>,
    ) -> Result<Found> {
        let names_its_pmu =
            events.len() == 1 && text.strip_prefix(events[0].pmu()).is_some_and(|rest| rest.starts_with('/'));
        let depends_on_core = self.scope.machine.is_hybrid() && !names_its_pmu;
        let mut chosen: Vec<Event<'_>> = events.to_vec();
        if depends_on_core && let Some(core) = core {
            let pmu = self.scope.cores[core].name.as_str();
            chosen.retain(|event| event.pmu() == pmu);
            if chosen.is_empty() {
                let message = format!("`{pmu}` has no event {}", quote(text));
                return Err(Error::error(Kind::UnknownEvent, message));
            }
        }
        if chosen.iter().any(|event| self.scope.covers(event.cpus())) {
            chosen.retain(|event| self.scope.covers(event.cpus()));
        }
        let mut inputs = Vec::new();
        for event in chosen {
            if self.is_lacking(event) {
                let message = format!("the driver of `{}` does not have {}", event.pmu(), quote(text));
                return Err(Error::error(Kind::Unsupported, message));
            }
            let name = if depends_on_core { event.name() } else { text.to_owned() };
            inputs.push(self.intern(&name, list, vec![event.index()])?);
        }
        Ok(Found { inputs, depends_on_core })
    }

    fn is_lacking(&mut self, event: Event<'_>) -> bool {
        let resolved = event.resolved();
        let generic = Generic::from_encoding(resolved.attr.type_(), resolved.attr.config());
        generic.is_some_and(|generic| {
            let lacking = self.lacking.entry(event.pmu().to_owned());
            lacking.or_insert_with(|| fit::lacking(&self.scope.machine, &resolved.pmu)).contains(&generic)
        })
    }

    fn intern(&mut self, text: &str, list: &EventList, expansions: Vec<usize>) -> Result<InputId> {
        let identity: Vec<EventIdentity> =
            expansions.iter().map(|&index| list.event(index).identity()).collect();
        if let Some(&known) = self.by_identity.get(&identity) {
            return Ok(known);
        }
        let first = list.event(expansions[0]);
        let leader = match first.resolved().class.is_topdown_metric() && first.leader() != first.index() {
            true => Some(self.intern(&list.event(first.leader()).name(), list, vec![first.leader()])?),
            false => None,
        };
        self.all.push(InputEvent { text: text.to_owned(), list: list.clone(), expansions, leader });
        self.by_identity.insert(identity, InputId(self.all.len() - 1));
        Ok(InputId(self.all.len() - 1))
    }

    /// Why the target cannot count `input`, if it cannot.
    pub(super) fn obstacle(&self, input: InputId) -> Option<Error> {
        let (input, scope) = (&self.all[input.0], self.scope);
        let (first, name) = (input.first(), || quote(&input.text));
        if let Some((_, denial)) = scope.denied.iter().find(|(text, _)| *text == input.text) {
            return Some(denial.clone());
        }
        if scope.level.is_some_and(|level| input.conflicts_with_level(level)) {
            let message =
                format!("{} is for another privilege level than the one that was asked for", name());
            return Some(Error::error(Kind::Modifier, message).with_help("count at both levels"));
        }
        if first.is_uncore() && scope.counts_uncore_beside_tasks {
            return None;
        }
        if first.is_uncore() && (scope.follows_tasks || scope.has_cgroup) {
            let message = format!("{} counts for a whole package, and not for a task or a cgroup", name());
            return Some(Error::error(Kind::Target, message).with_help("count the whole system (`-a`)"));
        }
        if first.attr().is_some() && !input.events().any(|event| scope.covers(event.cpus())) {
            let message = format!("{} has no CPU in the target: it counts on CPUs {}", name(), first.cpus());
            return Some(Error::error(Kind::Target, message).with_help("add one of those CPUs"));
        }
        None
    }
}

fn role(event: Event<'_>) -> Role {
    event.resolved().pmu.role
}

/// The event `text` with one more term.
fn with_term(text: &str, term: &str) -> String {
    match (text.rsplit_once('/'), text.rsplit_once(':')) {
        (Some((start, modifiers)), _) if start.ends_with('/') => format!("{start}{term}/{modifiers}"),
        (Some((start, modifiers)), _) => format!("{start},{term}/{modifiers}"),
        (None, Some((name, modifiers))) if modifiers.bytes().all(|letter| b"ukhIGH".contains(&letter)) => {
            format!("{name}/{term}/{modifiers}")
        }
        _ => format!("{text}/{term}/"),
    }
}
