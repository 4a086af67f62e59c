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
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::compile::regroup;
use crate::machine::pmu::Role;

pub(super) struct Placing<'a> {
    events: &'a EventList,
    target: &'a Target,
    /// For each event, its CPUs within the target's.
    cpus: Vec<CpuSet>,
    /// The cgroup of each mention.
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

        let cpus_of = |event: Event<'_>| {
            event.cpus().intersection(if target.leaves_to_system(event.resolved()) { online } else { wanted })
        };
        let cpus: Vec<CpuSet> = events.events().map(cpus_of).collect();
        for event in events.events().filter(|event| event.is_uncore() && !target.is_system()) {
            if target.counts_uncore_for_system {
                let message = "this counts for a package or a device, so it is counted for the whole system";
                notes.merge(events.point(Diagnostic::note(Kind::Target, message), event.id()));
                continue;
            }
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

    /// Fails for a written event that has no CPU in the target. For a core event that is only a warning if the list
    /// also has events of another core type that the target covers.
    fn report_unplaced(&self, notes: &mut Notes) -> Result<()> {
        let list = self.events;
        // For each mention, the CPUs of all its expansions. `None` once one of them is in the target.
        let mut elsewhere = vec![Some(CpuSet::default()); list.ir.mentions.len()];
        let mut covered_cores = Vec::new();
        for (event, cpus) in list.events().zip(&self.cpus) {
            let own = &mut elsewhere[event.written_index()];
            let is_unplaced = cpus.is_empty() && event.attr().is_some() && !event.is_added();
            *own = if is_unplaced { own.take().map(|own| own.union(event.cpus())) } else { None };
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

    /// `whole_groups` without the events that open nowhere, and without the groups that are then empty.
    pub(super) fn present(&self, whole_groups: impl IntoIterator<Item = Vec<EventId>>) -> Vec<Vec<EventId>> {
        let is_present =
            |&id: &EventId| self.events[id].class.is_opened() && !self.cpus[id.index()].is_empty();
        let mut groups = Vec::from_iter(whole_groups);
        groups.iter_mut().for_each(|group| group.retain(is_present));
        groups.retain(|group| !group.is_empty());
        groups
    }

    /// The batch for `group`. Unless `on_cpus`, its members follow a task to any CPU.
    pub(super) fn batch(&self, group: &[EventId], on_cpus: bool) -> Result<Batch> {
        let cgroup_of = |index: EventId| &self.cgroups[self.events.view(index).written_index()];
        if let Some(&other) = group.iter().find(|&&index| cgroup_of(index) != cgroup_of(group[0])) {
            let error =
                Error::error(Kind::Target, "the members of a group cannot count for different cgroups");
            return Err(self.events.point(error.with_help("name the same cgroup for each of them"), other));
        }
        // The leader's `inherit` decides for the whole group.
        let inherit =
            self.events[group[0]].setting(|settings| settings.inherit).unwrap_or(self.target.inherit);
        let member = |&index: &EventId| {
            let event = &self.events[index];
            let mut attr = event.attr.clone();
            event.set_leading(&mut attr, false);
            attr.set(
                Field::INHERIT,
                inherit && !self.target.is_system() && !self.target.leaves_to_system(event),
            );
            let cpus = if on_cpus { Some(self.cpus[index.index()].clone()) } else { None };
            Member { event: index, attr, rate_alone: None, cpus }
        };
        Ok(Batch { members: group.iter().map(member).collect(), cgroup: cgroup_of(group[0]).clone() })
    }

    /// The batch that samples `group` with a ring buffer for each thread. The kernel maps no such event that is inherited.
    pub(super) fn for_each_thread(&self, group: &[EventId]) -> Result<Batch> {
        let names_cpus =
            self.target.cpus.is_some() || group.iter().any(|&id| self.events[id].own_cpus.is_some());
        if self.target.is_system() || names_cpus {
            let message =
                "a buffer for each thread follows that thread, so it cannot be for CPUs or a cgroup";
            return Err(Error::error(Kind::Target, message)
                .with_help("drop `--per-thread`, or name only a command, `-p` or `-t`"));
        }
        let mut batch = self.batch(group, false)?;
        batch.members.iter_mut().for_each(|member| member.attr.set(Field::INHERIT, false));
        Ok(batch)
    }

    /// The batches that count `whole_group`. On CPUs, it is split by its members' CPU sets.
    pub(super) fn for_counting(&self, whole_group: &[EventId], notes: &mut Notes) -> Result<Vec<Batch>> {
        let (list, all) = (self.events, &*self.events.ir);
        // In `{power/energy-pkg/,faults}` for a task, the faults are still the task's.
        let (for_system, for_tasks): (Vec<EventId>, Vec<EventId>) =
            whole_group.iter().partition(|&&id| self.target.leaves_to_system(&all[id]));
        if !for_system.is_empty() && !for_tasks.is_empty() {
            return Ok(
                [self.for_counting(&for_system, notes)?, self.for_counting(&for_tasks, notes)?].concat()
            );
        }
        // A tracer may lead events of both core types, and such a group must be opened per CPU.
        let is_mixed = |index: EventId| {
            all[whole_group[0]].class == Class::Tracer
                && self.cpus[index.index()] != self.cpus[whole_group[0].index()]
        };
        let needs_cpu = |&index: &EventId| {
            all[index].pmu.role == Role::Uncore || all[index].own_cpus.is_some() || is_mixed(index)
        };
        if !self.target.is_system() && self.target.cpus.is_none() && !whole_group.iter().any(needs_cpu) {
            self.warn_of_confined_software_events(whole_group, notes);
            return Ok(vec![self.batch(whole_group, false)?]);
        }
        let cpus_of = |id: EventId| &self.cpus[id.index()];
        let (leader, parts) = (whole_group[0], regroup::split_by_cpus(all, whole_group, cpus_of));
        for &id in parts.iter().skip(1).flatten() {
            // A member that leaves its group for every target was reported when the list was compiled.
            if all[id].leader == all[leader].leader {
                notes.add(|| {
                    regroup::other_cpus_warning(all, &list.text, &all[id], cpus_of(id), cpus_of(leader))
                });
            }
        }
        parts.iter().map(|part| self.batch(part, true)).collect()
    }

    /// On a hybrid machine, a group with a core event runs only on that core type, and so do its software events.
    fn warn_of_confined_software_events(&self, group: &[EventId], notes: &mut Notes) {
        let list = self.events;
        let with_role = |role| group.iter().copied().filter(move |&id| list[id].pmu.role == role);
        if let Some(core) = with_role(Role::Core).next()
            && list.machine.is_hybrid()
        {
            let pmu = &list[core].pmu.name;
            for id in with_role(Role::Software) {
                let message = format!("in this group, this counts only while the task is on `{pmu}`");
                let warning = Diagnostic::warning(Kind::Partial, message);
                notes.merge(list.point(warning.with_help("take it out of the group"), id));
            }
        }
    }
}

/// `events`, repeated for each cgroup under `--for-each-cgroup`.
pub(super) fn events_for<'a>(events: &'a EventList, target: &Target) -> Result<Cow<'a, EventList>> {
    match &target.scope {
        Scope::System(cgroups) if target.repeats_events && cgroups.is_empty() => {
            Err(Error::error(Kind::Target, "the target has no cgroup"))
        }
        Scope::System(cgroups) if target.repeats_events => events.repeated(cgroups.len()).map(Cow::Owned),
        _ => Ok(Cow::Borrowed(events)),
    }
}

/// The cgroup of each mention. An added `slots` shares the span, and so the cgroup, of the metric after it.
fn cgroups(events: &EventList, target: &Target) -> Result<Vec<Option<Arc<Path>>>> {
    let given = match &target.scope {
        Scope::System(given) => &given[..],
        _ => &[],
    };
    if target.repeats_events {
        let mentions_of_each = events.ir.mentions.len() / given.len();
        let repeated = given.iter().flat_map(|cgroup| std::iter::repeat_n(cgroup.clone(), mentions_of_each));
        return Ok(repeated.collect());
    }
    let (mut cgroups, mut written) = (Vec::new(), 0);
    for mentions in events.ir.mentions.chunk_by(|a, b| a.span == b.span) {
        let cgroup = given.get(if given.len() == 1 { 0 } else { written }).cloned().flatten();
        cgroups.extend(std::iter::repeat_n(cgroup, mentions.len()));
        written += 1;
    }
    if given.len() > written {
        let message = format!("there are {} cgroups for {}", given.len(), counted(written, "event"));
        return Err(Error::error(Kind::Target, message).with_help(
            "give one cgroup for all events, or one for each; write an event again to count it in another",
        ));
    }
    Ok(cgroups)
}
