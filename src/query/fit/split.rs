//! Splits each group that does not fit into as few groups that fit as it can find.

use super::answer::{Fit, Verdict};
use super::judge::Judge;
use crate::base::diagnostic::{Result, Severity, Span};
use crate::base::sorting;
use crate::compile::builder::Builder;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::compile::ir::{Form, compact};
use crate::machine::pmu::Role;

/// How many of the newest groups are tried for each event. Older ones are nearly always full.
const OPEN_GROUPS: usize = 32;

/// A list's events in new groups.
pub(crate) struct Division<'a> {
    list: &'a EventList,
    groups: Vec<Vec<EventId>>,
}

impl<'a> Division<'a> {
    /// Divides each group that `fits` rejects. A group stays whole if `fits` also rejects one of its members alone.
    pub(crate) fn new(judge: &Judge<'a>, mut fits: impl FnMut(&[EventId]) -> bool) -> Self {
        let groups = judge.list.group_members().flat_map(|members| divide(judge, members, &mut fits));
        Division { list: judge.list, groups: groups.collect() }
    }

    /// The new groups as a list, whose diagnostics point into the old one's text.
    pub(crate) fn to_list(&self) -> Result<EventList> {
        self.list.regrouped(&self.groups)
    }

    /// The new groups as an expression. Fails if `fit`, the check of the new groups, shows that one cannot count.
    pub(crate) fn to_expression(&self, fit: &Fit) -> Result<String> {
        match fit.groups.iter().find(|group| group.verdict == Verdict::DoesNotFit) {
            Some(group) => {
                let reason = group.reason.clone().with_severity(Severity::Error);
                Err(reason.with_help("splitting the group does not help"))
            }
            None => Ok(self.list.write_groups(&self.groups, |event| self.list.as_written(event))),
        }
    }
}

fn divide(
    judge: &Judge<'_>,
    members: Vec<EventId>,
    fits: &mut impl FnMut(&[EventId]) -> bool,
) -> Vec<Vec<EventId>> {
    let (list, leader) = (judge.list, members[0]);
    let stays_with_leader = |&member: &EventId| {
        member == leader
            || list[member].pmu.role == Role::Software
            || list[leader].class.is_topdown() && list[member].class.is_topdown()
    };
    let (first, mut rest): (Vec<EventId>, Vec<EventId>) =
        members.iter().copied().partition(stays_with_leader);
    if rest.is_empty() || fits(&members) || !rest.iter().all(|&member| fits(&[member])) {
        return vec![members];
    }
    // The events with the fewest choices go first, and the others fill the gaps.
    rest.sort_by_cached_key(|&member| judge.freedom(member));
    let mut groups = vec![first];
    for member in rest {
        let earliest = groups.len().saturating_sub(OPEN_GROUPS);
        match groups[earliest..].iter_mut().find(|group| fits(&[&group[..], &[member]].concat())) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups.iter_mut().for_each(|group| sorting::sort(group));
    groups
}

impl EventList {
    /// An expression for the same events, in which each group that may not fit is divided into a few that do. Topdown
    /// metrics stay under their `slots`. A group stays whole if evc has no rules for its PMU.
    ///
    /// # Errors
    /// If no division helps, as when one event has no counter at all, or pinned events leave no room.
    pub fn split(&self) -> Result<String> {
        let judge = Judge::new(self);
        let division = Division::new(&judge, |members| judge.verdict(members) == Verdict::Fits);
        division.to_expression(&division.to_list()?.check())
    }

    /// A new list that has only the events of `groups`, grouped that way.
    pub(crate) fn regrouped(&self, groups: &[Vec<EventId>]) -> Result<EventList> {
        let mut builder = Builder::new(&self.machine);
        for members in groups {
            let group = builder.start_group();
            for &member in members {
                builder.add([self.view(member)], Some(group));
            }
        }
        Ok(builder.finish()?.0)
    }

    /// One event in the user's own words, for its one PMU and without modifiers.
    fn as_written(&self, event: Event<'_>) -> String {
        let mention = event.mention();
        let with_pmu = || self.ir.with_pmu(event.pmu(), event.resolved(), &self.text);
        let verbatim = || {
            let end = mention.slashes.map_or(mention.modifiers.start, |slashes| slashes.end);
            compact(Span { end, ..mention.span }.of(&self.text)).trim_end_matches(':').to_owned()
        };
        match mention.form {
            Form::Tracepoint(_) | Form::Pfm { .. } => self.plain(event),
            Form::Added(_) if event.resolved().settings.is_some() => self.plain(event),
            Form::Added(_) => with_pmu().unwrap_or_default(),
            _ if mention.parts > 1 => with_pmu().unwrap_or_else(verbatim),
            _ => verbatim(),
        }
    }
}
