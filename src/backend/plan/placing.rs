//! Decides on which CPUs, and in which cgroup, each event opens for a target.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::batch::{Batch, Member};
use super::target::Scope;
use super::target::Target;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::regroup;
use crate::machine::pmu::Role;

pub(super) struct Placing<'a> {
    events: &'a EventList,
    target: &'a Target,
    /// For each event, its CPUs within the target's.
    cpus: Vec<CpuSet>,
    /// For each mention.
    cgroups: Vec<Option<Arc<Path>>>,
}

impl<'a> Placing<'a> {
    pub(super) fn new(events: &'a EventList, target: &'a Target, notes: &mut Notes) -> Result<Self> {
        let online = events.machine.online_cpus()?;
        if !target.is_system() && target.tasks().is_empty() {
            return Err(Error::error(Kind::Target, "the target has no thread"));
        }
        let wanted = target.cpus.as_ref().unwrap_or(online);
        let absent = wanted.without(online);
        if absent == *wanted {
            let message = format!(
                "none of the CPUs {} is online: this machine has {online}",
                quote(&wanted.to_string())
            );
            return Err(Error::error(Kind::Target, message));
        } else if !absent.is_empty() {
            notes.add(|| {
                Diagnostic::warning(Kind::Partial, format!("CPUs {absent} are not online, and are left out"))
            });
        }

        let cpus: Vec<CpuSet> = events.events().map(|event| event.cpus().intersection(wanted)).collect();
        for event in events.events().filter(|event| event.is_uncore() && !target.is_system()) {
            let note = Diagnostic::warning(
                Kind::Target,
                "uncore events count for a whole package, and the kernel will not open them for a task",
            );
            notes.merge(events.point(note.with_help("count the whole system (`-a`)"), event.id()));
        }
        let placing = Placing { events, target, cpus, cgroups: cgroups(events, target)? };
        placing.report_unplaced(notes)?;
        Ok(placing)
    }

    /// A written event with no CPU in the target is an error. It is only a warning in a list that is spelled out for
    /// each core type, if the target covers another of those.
    fn report_unplaced(&self, notes: &mut Notes) -> Result<()> {
        let list = self.events;
        // For each mention, the CPUs of all its expansions. `None` once one of them is in the target.
        let mut elsewhere = vec![Some(CpuSet::default()); list.ir.mentions.len()];
        let mut covered_cores = Vec::new();
        for (event, cpus) in list.events().zip(&self.cpus) {
            let own = &mut elsewhere[event.written_index()];
            let is_unplaced = cpus.is_empty() && event.attr().is_some() && !event.is_added();
            *own = own.take().filter(|_| is_unplaced).map(|own| own.union(event.cpus()));
            if !cpus.is_empty()
                && event.resolved().pmu.role == Role::Core
                && !covered_cores.contains(&event.pmu())
            {
                covered_cores.push(event.pmu());
            }
        }
        for event in list.events() {
            let Some(own) = elsewhere[event.written_index()].take() else { continue };
            let problem = || {
                let (name, pmu) = (quote(&event.written_name()), event.pmu());
                format!("{name} has no CPU in the target: its PMU `{pmu}` counts it on CPUs {own}")
            };
            if event.resolved().pmu.role != Role::Core
                || covered_cores.iter().all(|&core| core == event.pmu())
            {
                let error = Error::error(Kind::Target, problem()).with_help("add one of those CPUs");
                return Err(list.point(error, event.id()));
            }
            let warning = || Diagnostic::warning(Kind::Partial, problem()).with_help("it is left out");
            notes.add(|| list.point(warning(), event.id()));
        }
        Ok(())
    }

    /// The members of `family` that are opened somewhere.
    pub(super) fn present(&self, family: Vec<EventId>) -> Vec<EventId> {
        let is_present =
            |&index: &EventId| self.events[index].class.is_opened() && !self.cpus[index.index()].is_empty();
        family.into_iter().filter(is_present).collect()
    }

    /// `group` for these members. Unless `on_cpus`, they follow a task to any CPU.
    pub(super) fn batch(&self, group: &[EventId], on_cpus: bool) -> Result<Batch> {
        let cgroup_of = |index: EventId| &self.cgroups[self.events.view(index).written_index()];
        if let Some(&other) = group.iter().find(|&&index| cgroup_of(index) != cgroup_of(group[0])) {
            let error =
                Error::error(Kind::Target, "the members of a group cannot count for different cgroups");
            return Err(self.events.point(error.with_help("name the same cgroup for each of them"), other));
        }
        // The kernel passes a group on to children as its leader says.
        let inherit =
            self.events[group[0]].setting(|settings| settings.inherit).unwrap_or(self.target.inherit);
        let member = |&index: &EventId| {
            let event = &self.events[index];
            let mut attr = event.attr.clone();
            event.set_leading(&mut attr, false);
            attr.set(Field::INHERIT, inherit && !self.target.is_system());
            Member {
                event: index,
                attr,
                rate_alone: None,
                cpus: on_cpus.then(|| self.cpus[index.index()].clone()),
            }
        };
        Ok(Batch { members: group.iter().map(member).collect(), cgroup: cgroup_of(group[0]).clone() })
    }

    /// The groups that `family` is counted in.
    pub(super) fn for_counting(&self, family: &[EventId], notes: &mut Notes) -> Result<Vec<Batch>> {
        let (list, all) = (self.events, &*self.events.ir);
        // Under a tracer there may be events of both core types, which one descriptor's group cannot hold.
        let is_mixed = |index: EventId| {
            all[family[0]].class == Class::Tracer && self.cpus[index.index()] != self.cpus[family[0].index()]
        };
        let needs_cpu = |&index: &EventId| {
            all[index].pmu.role == Role::Uncore || all[index].own_cpus.is_some() || is_mixed(index)
        };
        if !self.target.is_system() && self.target.cpus.is_none() && !family.iter().any(needs_cpu) {
            if let Some(&narrow) =
                family.iter().find(|&&index| all[index].pmu.role == Role::Core && list.machine.is_hybrid())
            {
                for &guest in family.iter().filter(|&&index| all[index].pmu.role == Role::Software) {
                    let message = format!(
                        "in this group, this counts only while the task is on `{}`",
                        all[narrow].pmu.name
                    );
                    notes.merge(list.point(
                        Diagnostic::warning(Kind::Partial, message).with_help("take it out of the group"),
                        guest,
                    ));
                }
            }
            return Ok(vec![self.batch(family, false)?]);
        }
        let parts = regroup::split_by_cpus(all, family, |index| &self.cpus[index.index()]);
        // Compiling has reported those that leave whatever the target.
        for &index in
            parts.iter().skip(1).flatten().filter(|&&index| all[index].leader == all[family[0]].leader)
        {
            let note = regroup::left_for_its_cpus(
                &list.ir,
                &list.text,
                &all[index],
                &self.cpus[index.index()],
                &self.cpus[family[0].index()],
            );
            notes.add(|| note);
        }
        parts.iter().map(|part| self.batch(part, true)).collect()
    }
}

/// `events`, over again for each cgroup if the target says so.
pub(super) fn events_for<'a>(events: &'a EventList, target: &Target) -> Result<Cow<'a, EventList>> {
    match &target.scope {
        Scope::System(cgroups) if target.repeats_events && cgroups.is_empty() => {
            Err(Error::error(Kind::Target, "the target has no cgroup"))
        }
        Scope::System(cgroups) if target.repeats_events => events.repeated(cgroups.len()).map(Cow::Owned),
        _ => Ok(Cow::Borrowed(events)),
    }
}

/// The cgroup of each mention. An added `slots` has that of its metric, which is the next.
fn cgroups(events: &EventList, target: &Target) -> Result<Vec<Option<Arc<Path>>>> {
    let given = match &target.scope {
        Scope::System(given) => &given[..],
        _ => &[],
    };
    if target.repeats_events {
        let mentions_of_each = events.ir.mentions.len() / given.len();
        return Ok(given
            .iter()
            .flat_map(|cgroup| std::iter::repeat_n(cgroup.clone(), mentions_of_each))
            .collect());
    }
    let (mut cgroups, mut turn) = (Vec::new(), 0);
    for mentions in events.ir.mentions.chunk_by(|a, b| a.span == b.span) {
        let cgroup = given.get(if given.len() == 1 { 0 } else { turn }).cloned().flatten();
        cgroups.extend(std::iter::repeat_n(cgroup, mentions.len()));
        turn += 1;
    }
    if given.len() > turn {
        return Err(Error::error(
            Kind::Target,
            format!("there are {} cgroups for {}", given.len(), counted(turn, "event")),
        )
        .with_help(
            "give one cgroup for all events, or one for each; write an event again to count it in another",
        ));
    }
    Ok(cgroups)
}
