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

/// Events that open as one group unless their CPUs differ. The first leads.
type Family = Vec<EventId>;

/// If mentions were added, gives the new id of each of the old ones.
pub(crate) fn regroup(ir: &mut Ir, text: &str, notes: &mut Notes) -> Result<Vec<MentionId>> {
    if ir.groups.is_empty() && !ir.events.iter().any(|event| event.class.is_topdown()) {
        return Ok(Vec::new());
    }
    let mut families = split_by_host(ir, notes);
    let served_metrics = topdown::arrange(ir, &mut families, text, notes)?;
    let families: Vec<Family> =
        families.into_iter().flat_map(|family| without_host(ir, family, notes)).collect();

    let mut order = Vec::with_capacity(ir.events.len());
    for mut family in families {
        put_in_order(ir, &mut family, text, notes);
        share_modifiers(ir, &family);
        assign_leaders(ir, &family, &mut order, text, notes);
    }
    sorting::permute(&mut ir.events, order.into_iter().map(EventId::index).collect());
    Ok(if served_metrics.is_empty() { Vec::new() } else { sort_mentions(ir, &served_metrics) })
}

/// Appends `family` to `order`, one set of CPUs after another, and gives each member the ids that its leaders will
/// have in that order.
fn assign_leaders(ir: &mut Ir, family: &Family, order: &mut Vec<EventId>, text: &str, notes: &mut Notes) {
    for (rank, &member) in (0..).zip(family) {
        (ir[member].whole_group_leader, ir[member].rank) = (EventId::at(order.len()), rank);
    }
    let parts = split_by_cpus(ir, family, |member| ir[member].cpus());
    for &member in parts.iter().skip(1).flatten() {
        notes.add(|| left_for_its_cpus(ir, text, &ir[member], ir[member].cpus(), ir[family[0]].cpus()));
    }
    for part in parts {
        for &member in &part {
            ir[member].set_own_leading(member == part[0]);
            ir[member].leader = EventId::at(order.len());
        }
        order.extend(part);
    }
}

/// One family for each host PMU of each written group, and one for each event outside a group.
fn split_by_host(ir: &Ir, notes: &mut Notes) -> Vec<Family> {
    let group_of = |event: &Resolved| ir.mention_of(event).group;
    let mut families: Vec<Family> = Vec::new();
    let mut start = 0;
    for members in ir.events.chunk_by(|a, b| group_of(a).is_some() && group_of(a) == group_of(b)) {
        let first_hardware = members.iter().find(|event| event.pmu.role != Role::Software);
        let mut hosts: Vec<&str> = Vec::new();
        let first_family = families.len();
        for (position, event) in (start..).zip(members) {
            let host = match event.pmu.role {
                _ if event.has(Modifier::NoRegroup) || members[0].class == Class::Tracer => {
                    first_hardware.unwrap_or(&members[0])
                }
                Role::Software => first_hardware.unwrap_or(event),
                _ => event,
            };
            let host = &host.pmu.name;
            let index = hosts.iter().position(|known| known == host).unwrap_or_else(|| {
                hosts.push(host);
                families.push(Family::new());
                hosts.len() - 1
            });
            families[first_family + index].push(EventId::at(position));
        }
        if let Some(group) = group_of(&members[0]).filter(|_| hosts.len() > 1) {
            let parts = &families[first_family..];
            notes.add(|| split_note(ir, parts, &hosts).at(ir.groups[group.index()].span));
        }
        start += members.len();
    }
    families
}

/// `family`, or one for each PMU if it is software events whose only host was a topdown metric that has moved.
fn without_host(ir: &Ir, mut family: Family, notes: &mut Notes) -> Vec<Family> {
    let pmu = |member: &EventId| &ir[*member].pmu;
    let is_guest =
        |member: &EventId| pmu(member).role == Role::Software && !ir[*member].has(Modifier::NoRegroup);
    if family.iter().all(is_guest) && family.iter().any(|member| pmu(member).name != pmu(&family[0]).name) {
        let note = Diagnostic::note(
            Kind::Regrouped,
            "the software events that stay behind in this group are split by PMU",
        );
        notes.add(|| note.at(ir.span_of(family[0])));
        sorting::sort_by_key(&mut family, |member| (pmu(member).kind, *member));
        return family.chunk_by(|a, b| pmu(a).kind == pmu(b).kind).map(Family::from).collect();
    }
    if family.is_empty() { Vec::new() } else { vec![family] }
}

fn split_note(ir: &Ir, parts: &[Family], hosts: &[&str]) -> Diagnostic {
    let mentions = |part: &Family| part.iter().map(|&member| ir[member].mention).collect::<Vec<_>>();
    let hosts = all(hosts.iter().map(|host| quote(host)));
    if parts.iter().flatten().all(|&member| ir[member].pmu.role == Role::Software) {
        return Diagnostic::note(
            Kind::Regrouped,
            format!("this group is split between {hosts}, whose events always run"),
        );
    }
    let all_mentions = sorting::distinct(parts.iter().flat_map(mentions));
    // One PMU has every member, and the others have those that exist there.
    if parts.iter().any(|part| part.len() == all_mentions.len()) {
        return Diagnostic::note(Kind::Regrouped, format!("this group becomes one group on each of {hosts}"));
    }
    Diagnostic::warning(
        Kind::Regrouped,
        format!("this group is split between {hosts}, because a group cannot span PMUs"),
    )
    .with_help("its parts are scheduled apart, so a ratio between them may cover different times")
}

/// Puts `:R` events last, and sees that an event which is opened leads.
fn put_in_order(ir: &Ir, family: &mut Family, text: &str, notes: &mut Notes) {
    let is_late =
        |&member: &EventId| ir[member].has(Modifier::RetireLatency) && !ir[member].has(Modifier::NoRegroup);
    let fixed = usize::from(ir[family[0]].class.is_topdown());
    if !family[fixed..].is_sorted_by_key(is_late) {
        for &member in family.iter().filter(|member| is_late(member)) {
            let (name, span) = (name_of(ir, text, &ir[member]), ir.span_of(member));
            notes.add(|| {
                Diagnostic::note(
                    Kind::Regrouped,
                    format!("{name} goes to the end of its group, as `:R` events do"),
                )
                .at(span)
            });
        }
        let (late, early): (Family, Family) = family.drain(fixed..).partition(is_late);
        family.extend(early.into_iter().chain(late));
    }
    if let Some(opened @ 1..) = family.iter().position(|&member| ir[member].class.is_opened()) {
        let event = &ir[family[opened]];
        let message = format!(
            "{} leads its group, because nothing is opened for the events before it",
            name_of(ir, text, event)
        );
        notes.add(|| Diagnostic::note(Kind::Regrouped, message).at(ir.mention_of(event).span));
        family[..=opened].rotate_right(1);
    }
}

/// A family is pinned, exclusive or weak as a whole.
fn share_modifiers(ir: &mut Ir, family: &Family) {
    for modifier in [Modifier::Pinned, Modifier::Exclusive, Modifier::Weak] {
        let is_set = family.iter().any(|&member| ir[member].has(modifier));
        family.iter().for_each(|&member| ir[member].modifiers.set(modifier, is_set));
    }
}

/// One part of `family` for each set of CPUs, the leader's first. A figure such as `duration_time` stays with the
/// leader. Hardware events of several PMUs, which only a tracer held together, do not stay together without it.
pub(crate) fn split_by_cpus<'a>(
    ir: &'a Ir,
    family: &[EventId],
    cpus_of: impl Fn(EventId) -> &'a CpuSet,
) -> Vec<Vec<EventId>> {
    let mut parts = vec![Vec::with_capacity(family.len())];
    let mut others: HashMap<&CpuSet, Vec<(Option<u32>, usize)>> = HashMap::new();
    for &member in family {
        let event = &ir[member];
        if !event.class.is_opened() || cpus_of(member) == cpus_of(family[0]) {
            parts[0].push(member);
            continue;
        }
        let host =
            (event.pmu.role != Role::Software && !event.has(Modifier::NoRegroup)).then_some(event.pmu.kind);
        let alike = others.entry(cpus_of(member)).or_default();
        match alike.iter_mut().find(|(known, _)| known.zip(host).is_none_or(|(known, host)| known == host)) {
            Some((known, part)) => {
                *known = known.or(host);
                parts[*part].push(member);
            }
            None => {
                alike.push((host, parts.len()));
                parts.push(vec![member]);
            }
        }
    }
    parts
}

fn name_of(ir: &Ir, text: &str, event: &Resolved) -> String {
    quote(&ir.name(event, text, || false))
}

pub(crate) fn left_for_its_cpus(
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

/// The last mentions are added `slots`, one for each of `served_metrics`. Puts each before its metric, and gives the
/// new id of every mention.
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
