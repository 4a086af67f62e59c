//! The events that formulas read: compiled, narrowed to one core type, and kept once each however they were spelled.

use std::collections::HashMap;

use super::formula::InputId;
use super::scope::Scope;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Generic;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::machine::pmu::Role;
use crate::query::fit;

pub(super) struct Input {
    /// As it was written.
    pub text: String,
    list: EventList,
    /// The positions in `list` of its events: one, or one for each unit of an uncore PMU.
    expansions: Vec<usize>,
    /// For a topdown metric, the `slots` that must lead it.
    pub leader: Option<InputId>,
}

impl Input {
    pub(super) fn events(&self) -> impl Iterator<Item = Event<'_>> + Clone {
        self.expansions.iter().map(|&index| self.list.event(index))
    }

    pub(super) fn first(&self) -> Event<'_> {
        self.list.event(self.expansions[0])
    }

    fn loses_its_level_to(&self, level: fn(EventList) -> EventList) -> bool {
        let moved = level(self.list.clone());
        let (written, opened) = (self.first().resolved(), moved.event(self.expansions[0]).resolved());
        let levels = [Field::EXCLUDE_USER, Field::EXCLUDE_KERNEL];
        levels.into_iter().any(|field| written.attr.has(field) && !opened.attr.has(field))
    }

    pub(super) fn class(&self) -> Class {
        self.first().resolved().class
    }
}

/// What a name stands for.
#[derive(Clone)]
pub(super) struct Found {
    /// They are added up. There is one for each core type where no type was asked for.
    pub inputs: Vec<InputId>,
    /// Whether it would be something else for another core type.
    pub depends_on_core: bool,
}

/// For each expansion its PMU, attr and CPUs; and for a figure, which has no attr, its name.
type Identity = Vec<(String, Vec<u8>, CpuSet)>;

pub(super) struct Inputs<'a> {
    scope: &'a Scope,
    pub all: Vec<Input>,
    by_text: HashMap<(String, Option<usize>), Result<Found>>,
    by_identity: HashMap<Identity, InputId>,
    /// By core PMU, the generic events that its driver lacks.
    lacking: HashMap<String, Vec<Generic>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(scope: &'a Scope) -> Self {
        let (by_text, by_identity, lacking) = Default::default();
        Inputs { scope, all: Vec::new(), by_text, by_identity, lacking }
    }

    /// The event `text`, for a formula of the core type `core`. An error's span is in `text`.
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
        let list = self.scope.machine.compile(text)?;
        let own: Vec<Event<'_>> = list.events().filter(|event| !event.is_added()).collect();
        if own.iter().any(|event| event.written_index() != own[0].written_index()) {
            return Err(Error::error(Kind::Syntax, format!("{} is more than one event", quote(text))));
        }
        let on_cores: Vec<Event<'_>> =
            own.iter().copied().filter(|event| role(*event) == Role::Core).collect();
        if !on_cores.is_empty() {
            // On Arm the name may also be one of the DSU's, which a core's formula does not mean.
            return self.on_cores(text, &list, &on_cores, core);
        }
        let is_on_each_cpu = role(own[0]) == Role::Software && own[0].attr().is_some();
        if let Some(core) = core.filter(|_| is_on_each_cpu && own[0].resolved().own_cpus.is_none()) {
            let narrowed = with_term(text, &format!("cpu={}", self.scope.cores[core].name));
            return self.look_up(&narrowed, None);
        }
        let input = self.keep(text, &list, own.iter().map(|event| event.index()).collect())?;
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
        let wanted = core.filter(|_| depends_on_core).map(|core| self.scope.cores[core].name.as_str());
        let mut chosen: Vec<Event<'_>> = events.to_vec();
        chosen.retain(|event| wanted.is_none_or(|pmu| event.pmu() == pmu));
        if chosen.is_empty() {
            let message = format!("`{}` has no event {}", wanted.unwrap_or_default(), quote(text));
            return Err(Error::error(Kind::UnknownEvent, message));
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
            inputs.push(self.keep(&name, list, vec![event.index()])?);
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

    fn keep(&mut self, text: &str, list: &EventList, expansions: Vec<usize>) -> Result<InputId> {
        let describe = |&index: &usize| {
            let event = list.event(index);
            let name = || event.written_name().to_ascii_lowercase().into_bytes();
            let attr = event.attr().map_or_else(name, |attr| attr.as_bytes().to_vec());
            (event.pmu().to_owned(), attr, event.cpus().clone())
        };
        let identity: Identity = expansions.iter().map(describe).collect();
        if let Some(&known) = self.by_identity.get(&identity) {
            return Ok(known);
        }
        let first = list.event(expansions[0]);
        let leader = match first.resolved().class.is_topdown_metric() && first.leader() != first.index() {
            true => Some(self.keep(&list.event(first.leader()).name(), list, vec![first.leader()])?),
            false => None,
        };
        self.all.push(Input { text: text.to_owned(), list: list.clone(), expansions, leader });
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
        if scope.level.is_some_and(|level| input.loses_its_level_to(level)) {
            let message =
                format!("{} is for another privilege level than the one that was asked for", name());
            return Some(Error::error(Kind::Modifier, message).with_help("count at both levels"));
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
