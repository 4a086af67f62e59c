//! Sorts and regroups resolved events, so that a kernel accepts every group. `docs/architecture.md` has the rules.

mod topdown;

use std::collections::HashMap;

use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result};
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::{Ir, Resolved};
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

/// A group before it is split by CPU sets. The first member is the leader.
type WholeGroup = Vec<EventId>;

/// Returns the new id of each mention if a `slots` was added, and an empty list if the ids are unchanged.
pub(crate) fn regroup(ir: &mut Ir, text: &str, notes: &mut Notes) -> Result<Vec<MentionId>> {
    // Ungrouped events lead themselves already, unless they are topdown events. `docs/speed.md` says what this saves.
    if ir.groups.is_empty() && !ir.events.iter().any(|event| event.class.is_topdown()) {
        return Ok(Vec::new());
    }
    let mut groups = split_by_group_pmu(ir, notes);
    let served_metrics = topdown::arrange(ir, &mut groups, text, notes)?;
    let groups: Vec<WholeGroup> =
        groups.into_iter().flat_map(|group| split_software_leftovers(ir, group, notes)).collect();

    let mut order = Vec::with_capacity(ir.events.len());
    for mut group in groups {
        put_in_order(ir, &mut group, text, notes);
        share_modifiers(ir, &group);
        assign_leaders(ir, &group, &mut order, text, notes);
    }
    sorting::permute(&mut ir.events, order.into_iter().map(EventId::index).collect());
    Ok(if served_metrics.is_empty() { Vec::new() } else { sort_mentions(ir, &served_metrics) })
}

/// Appends `group` to `order`, one CPU set after another. Points each member at the positions that its
/// leader and its whole group's leader have in `order`.
fn assign_leaders(ir: &mut Ir, group: &WholeGroup, order: &mut Vec<EventId>, text: &str, notes: &mut Notes) {
    for (rank, &member) in (0..).zip(group) {
        (ir[member].whole_group_leader, ir[member].rank) = (EventId::at(order.len()), rank);
    }
    let parts = split_by_cpus(ir, group, |member| ir[member].cpus());
    for &member in parts.iter().skip(1).flatten() {
        notes.add(|| other_cpus_warning(ir, text, &ir[member], ir[member].cpus(), ir[group[0]].cpus()));
    }
    for part in parts {
        for &member in &part {
            ir[member].set_own_leading(member == part[0]);
            ir[member].leader = EventId::at(order.len());
        }
        order.extend(part);
    }
}

/// Splits each written group by group PMU. Each ungrouped event becomes a group of one.
fn split_by_group_pmu(ir: &Ir, notes: &mut Notes) -> Vec<WholeGroup> {
    let group_of = |event: &Resolved| ir.mention_of(event).group;
    let mut groups: Vec<WholeGroup> = Vec::new();
    let mut start = 0;
    for members in ir.events.chunk_by(|a, b| group_of(a).is_some() && group_of(a) == group_of(b)) {
        let first_hardware = members.iter().find(|event| event.pmu.role != Role::Software);
        let mut group_pmus: Vec<&str> = Vec::new();
        let first_part = groups.len();
        for (position, event) in (start..).zip(members) {
            let group_pmu = match event.pmu.role {
                _ if event.has(Modifier::NoRegroup) || members[0].class == Class::Tracer => {
                    first_hardware.unwrap_or(&members[0])
                }
                Role::Software => first_hardware.unwrap_or(event),
                _ => event,
            };
            let group_pmu = &group_pmu.pmu.name;
            let index = group_pmus.iter().position(|known| known == group_pmu).unwrap_or_else(|| {
                group_pmus.push(group_pmu);
                groups.push(WholeGroup::new());
                group_pmus.len() - 1
            });
            groups[first_part + index].push(EventId::at(position));
        }
        if group_pmus.len() > 1
            && let Some(written) = group_of(&members[0])
        {
            let parts = &groups[first_part..];
            notes.add(|| split_note(ir, parts, &group_pmus).at(ir.groups[written.index()].span));
        }
        start += members.len();
    }
    groups
}

/// Splits `group` by PMU if only software events are left in it, because its topdown metrics have moved away.
fn split_software_leftovers(ir: &Ir, mut group: WholeGroup, notes: &mut Notes) -> Vec<WholeGroup> {
    let pmu = |member: &EventId| &ir[*member].pmu;
    let is_software =
        |member: &EventId| pmu(member).role == Role::Software && !ir[*member].has(Modifier::NoRegroup);
    if group.iter().all(is_software) && group.iter().any(|member| pmu(member).name != pmu(&group[0]).name) {
        let note = Diagnostic::note(
            Kind::Regrouped,
            "the software events that stay behind in this group are split by PMU",
        );
        notes.add(|| note.at(ir.span_of(group[0])));
        sorting::sort_by_key(&mut group, |member| (pmu(member).kind, *member));
        return group.chunk_by(|a, b| pmu(a).kind == pmu(b).kind).map(WholeGroup::from).collect();
    }
    if group.is_empty() { Vec::new() } else { vec![group] }
}

fn split_note(ir: &Ir, parts: &[WholeGroup], group_pmus: &[&str]) -> Diagnostic {
    let mentions = |part: &WholeGroup| part.iter().map(|&member| ir[member].mention).collect::<Vec<_>>();
    let group_pmus = all(group_pmus.iter().map(|group_pmu| quote(group_pmu)));
    if parts.iter().flatten().all(|&member| ir[member].pmu.role == Role::Software) {
        return Diagnostic::note(
            Kind::Regrouped,
            format!("this group is split between {group_pmus}, whose events always run"),
        );
    }
    let all_mentions = sorting::distinct(parts.iter().flat_map(mentions));
    // One PMU has every member, and the others have those that exist there.
    if parts.iter().any(|part| part.len() == all_mentions.len()) {
        return Diagnostic::note(
            Kind::Regrouped,
            format!("this group becomes one group on each of {group_pmus}"),
        );
    }
    Diagnostic::warning(
        Kind::Regrouped,
        format!("this group is split between {group_pmus}, because a group cannot span PMUs"),
    )
    .with_help("its parts are scheduled apart, so a ratio between them may cover different times")
}

/// Puts `:R` events last, and makes sure that the leader is not a tool event.
fn put_in_order(ir: &Ir, group: &mut WholeGroup, text: &str, notes: &mut Notes) {
    let is_late =
        |&member: &EventId| ir[member].has(Modifier::RetireLatency) && !ir[member].has(Modifier::NoRegroup);
    let fixed = usize::from(ir[group[0]].class.is_topdown());
    if !group[fixed..].is_sorted_by_key(is_late) {
        for &member in group.iter().filter(|member| is_late(member)) {
            let (name, span) = (name_of(ir, text, &ir[member]), ir.span_of(member));
            notes.add(|| {
                Diagnostic::note(
                    Kind::Regrouped,
                    format!("{name} goes to the end of its group, as `:R` events do"),
                )
                .at(span)
            });
        }
        let (late, early): (WholeGroup, WholeGroup) = group.drain(fixed..).partition(is_late);
        group.extend(early.into_iter().chain(late));
    }
    if let Some(opened @ 1..) = group.iter().position(|&member| ir[member].class.is_opened()) {
        let event = &ir[group[opened]];
        let message = format!(
            "{} leads its group, because nothing is opened for the events before it",
            name_of(ir, text, event)
        );
        notes.add(|| Diagnostic::note(Kind::Regrouped, message).at(ir.mention_of(event).span));
        group[..=opened].rotate_right(1);
    }
}

/// If any member is pinned, exclusive or weak, all members become so.
fn share_modifiers(ir: &mut Ir, group: &WholeGroup) {
    for modifier in [Modifier::Pinned, Modifier::Exclusive, Modifier::Weak] {
        let is_set = group.iter().any(|&member| ir[member].has(modifier));
        group.iter().for_each(|&member| ir[member].modifiers.set(modifier, is_set));
    }
}

/// Splits `group` by CPU set. The leader's part comes first, and keeps the tool events. The other parts are also
/// split by hardware PMU, because only a tracer as leader lets several PMUs share a group.
pub(crate) fn split_by_cpus<'a>(
    ir: &'a Ir,
    group: &[EventId],
    cpus_of: impl Fn(EventId) -> &'a CpuSet,
) -> Vec<Vec<EventId>> {
    let mut parts = vec![Vec::with_capacity(group.len())];
    let mut others: HashMap<&CpuSet, Vec<(Option<u32>, usize)>> = HashMap::new();
    for &member in group {
        let event = &ir[member];
        if !event.class.is_opened() || cpus_of(member) == cpus_of(group[0]) {
            parts[0].push(member);
            continue;
        }
        let joins_any_pmu = event.pmu.role == Role::Software || event.has(Modifier::NoRegroup);
        let group_pmu = if joins_any_pmu { None } else { Some(event.pmu.kind) };
        let alike = others.entry(cpus_of(member)).or_default();
        match alike
            .iter_mut()
            .find(|(known, _)| known.zip(group_pmu).is_none_or(|(known, group_pmu)| known == group_pmu))
        {
            Some((known, part)) => {
                *known = known.or(group_pmu);
                parts[*part].push(member);
            }
            None => {
                alike.push((group_pmu, parts.len()));
                parts.push(vec![member]);
            }
        }
    }
    parts
}

fn name_of(ir: &Ir, text: &str, event: &Resolved) -> String {
    quote(&ir.name(event, text, || false))
}

pub(crate) fn other_cpus_warning(
    ir: &Ir,
    text: &str,
    event: &Resolved,
    own: &CpuSet,
    leaders: &CpuSet,
) -> Diagnostic {
    let name = name_of(ir, text, event);
    let message = format!(
        "{name} leaves its group when counting on CPUs: it is on CPUs {own}, and its leader on {leaders}"
    );
    Diagnostic::warning(Kind::OtherCpus, message).at(ir.mention_of(event).span)
}

/// Moves the mention of each added `slots` from the end of the list to just before its metric in `served_metrics`.
/// Returns the new id of every mention.
fn sort_mentions(ir: &mut Ir, served_metrics: &[MentionId]) -> Vec<MentionId> {
    let written = ir.mentions.len() - served_metrics.len();
    let mut numbered: Vec<_> = std::mem::take(&mut ir.mentions).into_iter().enumerate().collect();
    sorting::sort_by_key(&mut numbered, |&(old, _)| match old.checked_sub(written) {
        Some(added) => (served_metrics[added].index(), 0),
        None => (old, 1),
    });
    let mut new_ids = vec![MentionId::at(0); numbered.len()];
    for (old, mention) in numbered {
        new_ids[old] = MentionId::at(ir.mentions.len());
        ir.mentions.push(mention);
    }
    ir.events.iter_mut().for_each(|event| event.mention = new_ids[event.mention.index()]);
    new_ids
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::events::EventList;
    use crate::machine::Machine;

    #[test]
    fn ungrouped_events_are_the_same_whether_or_not_regrouping_runs() {
        let machine = Machine::model("alderlake").unwrap();
        let events =
            "cycles:D,instructions:e,branches:R,cs,duration_time,cpu_atom/event=0xc0,cpu=16/,msr/tsc/";
        let skipped = machine.compile(events).unwrap();
        // A group at the end makes the whole list go through regrouping.
        let regrouped = machine.compile(&format!("{events},{{faults}}")).unwrap();
        let facts = |list: &EventList, index: usize| {
            let Resolved { attr, modifiers, mention, leader, whole_group_leader, rank, .. } =
                &list.ir.events[index];
            (attr.clone(), *modifiers, *mention, *leader, *whole_group_leader, *rank)
        };
        for index in 0..skipped.events().len() {
            assert_eq!(facts(&skipped, index), facts(&regrouped, index));
        }
        assert_eq!(skipped.notes().len(), regrouped.notes().len());
    }
}
