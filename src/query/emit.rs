//! Prints resolved events in perf's syntax, with no name that needs a vendor's table.

use crate::base::attr::Field;
use crate::base::attr::abi::{self, kind};
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::compile::ir::Form;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;
use crate::query::decode::{FieldValues, is_word};

impl EventList {
    /// The list in plain `pmu/term=value,name='...'/` form, regrouped, for a perf that is too old to know the CPU.
    ///
    /// The result compiles back to the same attrs and groups. Scales, units and vendors' default periods have no term,
    /// and are lost.
    pub fn to_perf(&self) -> String {
        let groups: Vec<Vec<EventId>> =
            self.whole_groups().flat_map(|whole_group| self.groups_to_write(whole_group)).collect();
        self.write_groups(&groups, |event| self.plain(event))
    }

    /// The groups to write for `whole_group`: one for each CPU set, unless they would not compile back separately.
    fn groups_to_write(&self, mut whole_group: Vec<EventId>) -> Vec<Vec<EventId>> {
        // When sampling, a tracer's group keeps its members even if their CPUs differ from the leader's. The tracer is
        // written first, even if `slots` then becomes the leader.
        let leader = &self[whole_group[0]];
        let is_led_by_slots = leader.class.is_topdown() && !leader.has(Modifier::NoRegroup);
        let tracer = whole_group.iter().position(|&member| self[member].class == Class::Tracer);
        if let Some(tracer) = tracer.filter(|&tracer| tracer == 0 || is_led_by_slots) {
            whole_group[..=tracer].rotate_right(1);
            return vec![whole_group];
        }
        let mut by_position = whole_group.clone();
        sorting::sort(&mut by_position);
        let parts: Vec<Vec<EventId>> =
            by_position.chunk_by(|&a, &b| self[a].leader == self[b].leader).map(Vec::from).collect();
        if parts.iter().any(|part| self.needs_group_pmu(part)) { vec![whole_group] } else { parts }
    }

    /// Whether `part` has only software events, of several PMUs. They stay in one group only if a hardware event gives
    /// them a group PMU.
    fn needs_group_pmu(&self, part: &[EventId]) -> bool {
        let members = || part.iter().map(|&member| &self[member]);
        members().all(|event| event.pmu.role == Role::Software)
            && members().any(|event| event.class.is_opened() && event.pmu.kind != self[part[0]].pmu.kind)
    }

    /// Writes `groups` as an expression. `write` formats one event without its modifiers.
    pub(crate) fn write_groups(
        &self,
        groups: &[Vec<EventId>],
        write: impl Fn(Event<'_>) -> String,
    ) -> String {
        let write_group = |group: &Vec<EventId>| {
            let member = |&index: &EventId| {
                let mut modifiers = self[index].modifiers;
                modifiers.set(Modifier::Weak, false);
                if index != group[0] {
                    modifiers.set(Modifier::Pinned, false);
                    modifiers.set(Modifier::Exclusive, false);
                }
                let body = write(self.view(index));
                let colon = if modifiers.is_empty() || body.ends_with('/') { "" } else { ":" };
                format!("{body}{colon}{modifiers}")
            };
            let members = group.iter().map(member).collect::<Vec<_>>().join(",");
            match group[..] {
                [_] => members,
                _ if self[group[0]].has(Modifier::Weak) => format!("{{{members}}}:W"),
                _ => format!("{{{members}}}"),
            }
        };
        groups.iter().map(write_group).collect::<Vec<_>>().join(",")
    }

    /// Writes one event for its one PMU, in plain terms and without modifiers.
    pub(crate) fn plain(&self, event: Event<'_>) -> String {
        let (head, mut terms) = self.encoding(event);
        let own_cpus = event.resolved().own_cpus.as_ref().map(ToString::to_string).unwrap_or_default();
        terms.extend(own_cpus.split_terminator(',').map(|range| format!("cpu={range}")));
        terms.extend(event.terms().map(|(name, value)| match value {
            None => name.to_owned(),
            Some(value) if !needs_quotes(name, value) => format!("{name}={value}"),
            Some(value) => format!("{name}='{value}'"),
        }));
        let name = event.name();
        // perf takes no `name` for a tracepoint.
        let names_itself = terms.is_empty() || matches!(event.mention().form, Form::Tracepoint(_));
        if !names_itself
            || !name.strip_prefix(&head).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        {
            terms.push(format!("name='{}'", fit_for_perf(&name)));
        }
        if terms.is_empty() { head } else { format!("{head}/{}/", terms.join(",")) }
    }

    /// What goes before the term list, and the terms that give the type and the config words.
    fn encoding(&self, event: Event<'_>) -> (String, Vec<String>) {
        let (resolved, pmu) = (event.resolved(), &event.resolved().pmu);
        if let Some(tool) = resolved.class.tool() {
            return (tool.name().into(), Vec::new());
        }
        let (kind, mut words) = (resolved.attr.type_(), resolved.attr.config_words());
        if resolved.site().is_some() {
            // The kprobe's or uprobe's own terms give the offset.
            words[2] = 0;
        }
        let [config, config1, config2, config3, config4] = words;
        let mut extra = FieldValues::words_only([0, config1, config2, config3, config4]).terms();
        let generic = Generic::from_encoding(kind, config);
        // A PMU's own event overrides the generic one, so only a spelling that the PMU lacks gives the generic
        // encoding.
        let spelling = generic.and_then(|generic| {
            let spellings = generic.spellings().iter().map(|&name| name.to_owned()).chain([generic.name()]);
            spellings.into_iter().find(|name| matches!(pmu.event(&name.to_ascii_lowercase()), Ok(None)))
        });
        let is_hybrid = || pmu.role == Role::Core && self.machine.is_hybrid();
        match (&event.mention().form, spelling) {
            (Form::Tracepoint(name), _) => (name.to_string(), extra),
            _ if resolved.attr.has(Field::BP_TYPE) => {
                let access: String =
                    abi::bit_names(abi::access::NAMES, resolved.attr.value(Field::BP_TYPE)).collect();
                let mut extra = FieldValues::words_only([config, 0, 0, config3, config4]).terms();
                if config2 == 0 {
                    extra.push("config2=0".into());
                }
                (format!("mem:{config1:#x}/{config2}:{}", access.to_ascii_lowercase()), extra)
            }
            // perf would open a bare `cycles` on every PMU that has an event of that name.
            (_, Some(name))
                if !is_hybrid() && config >> 32 == 0 && self.machine.alias_owners(&name).next().is_none() =>
            {
                (name, extra)
            }
            (_, Some(name)) if config >> 32 == if is_hybrid() { u64::from(pmu.kind) } else { 0 } => {
                extra.insert(0, name);
                (pmu.name.clone(), extra)
            }
            _ if kind == pmu.kind && is_word(&pmu.name) => {
                let written = match event.mention().form {
                    Form::Event(name) => pmu
                        .event(&name.of(&self.text).to_ascii_lowercase())
                        .ok()
                        .flatten()
                        .map(|named| named.wording.terms()),
                    _ => event.mention().slashes.map(|span| span.of(&self.text).trim_matches('/').to_owned()),
                };
                (
                    pmu.name.clone(),
                    FieldValues::new(pmu, words, &written.unwrap_or_default()).complete_terms(pmu),
                )
            }
            _ if kind == kind::RAW => (format!("r{config:x}"), extra),
            _ => (format!("{kind}:{config:#x}"), extra),
        }
    }
}

fn needs_quotes(term: &str, value: &str) -> bool {
    !is_word(value) && (["metric-id", "path", "symbol"].contains(&term) || value.contains([',', ' ']))
}

/// Reduces `name` to the characters that every perf accepts between quotes.
fn fit_for_perf(name: &str) -> String {
    let keep = |c: char| match c {
        '/' => '.',
        _ if c.is_ascii_alphanumeric() || "_-.,:=".contains(c) => c,
        _ => '_',
    };
    let name: String = name.trim_end_matches('/').chars().take(200).map(keep).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { name } else { format!("_{name}") }
}
