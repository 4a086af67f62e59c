//! Divides groups that do not fit into few that do.

use super::{Checker, Verdict};
use crate::base::diagnostic::{Result, Severity, Span};
use crate::compile::events::{Event, EventList};
use crate::compile::ir::{Form, compact};
use crate::machine::pmu::Role;

impl Checker<'_> {
    fn is_sure_to_fit(&self, members: &[usize]) -> bool {
        match self.load(members) {
            Ok(load) => load.is_none_or(|load| self.obstacle(&[&load], true).is_none()),
            Err((verdict, _)) => verdict == Verdict::Fits,
        }
    }

    fn divide(&self, members: Vec<usize>) -> Vec<Vec<usize>> {
        /// Groups that are tried for each event. Earlier ones are nearly always full.
        const OPEN_GROUPS: usize = 32;
        let events = &self.list.ir.events;
        let is_led_by_slots = events[members[0]].topdown().is_some();
        let stays = |&index: &usize| {
            index == members[0]
                || events[index].pmu.role == Role::Software
                || is_led_by_slots && events[index].topdown().is_some()
        };
        let (first, mut rest): (Vec<usize>, Vec<usize>) = members.iter().copied().partition(stays);
        if self.is_sure_to_fit(&members) || !rest.iter().all(|&index| self.is_sure_to_fit(&[index])) {
            return vec![members];
        }
        // Those with the fewest choices go first, and the others fill the gaps.
        rest.sort_by_cached_key(|&index| {
            let demand =
                self.model(&events[index].pmu).and_then(|model| model.demand(&events[index], index).ok());
            demand.map_or(0, |demand| demand.choices())
        });
        let mut groups = vec![first];
        for index in rest {
            let earliest = groups.len().saturating_sub(OPEN_GROUPS);
            match groups[earliest..]
                .iter_mut()
                .find(|group| self.is_sure_to_fit(&[&group[..], &[index]].concat()))
            {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups
    }
}

impl EventList {
    /// An expression for the same events, in which each group that is not sure to fit is divided into few that
    /// are. Topdown metrics stay under their `slots`. A group on a PMU that evc has no facts about stays whole.
    ///
    /// # Errors
    /// Why no division helps, as when one event has no counter at all, or pinned events leave no room.
    pub fn split(&self) -> Result<String> {
        let checker = Checker::new(self);
        let groups: Vec<Vec<usize>> =
            self.groups().flat_map(|members| checker.divide(members.collect())).collect();
        let expression = self.write_groups(&groups, |event| self.as_written(event));
        match self
            .machine
            .compile(&expression)?
            .check()
            .groups
            .into_iter()
            .find(|group| group.verdict == Verdict::DoesNotFit)
        {
            Some(group) => Err(group
                .reason
                .with_severity(Severity::Error)
                .with_help("no division into groups mends this")),
            None => Ok(expression),
        }
    }

    /// One event in the user's own words, for its one PMU and without modifiers.
    fn as_written(&self, event: Event<'_>) -> String {
        let mention = event.mention();
        let with_pmu = || self.ir.with_pmu(event.resolved(), &self.text);
        match mention.form {
            Form::Tracepoint(_) => self.plain(event),
            Form::Added(_) if event.resolved().settings.is_some() => self.plain(event),
            Form::Added(_) => with_pmu().unwrap_or_default(),
            _ => with_pmu().filter(|_| mention.parts > 1).unwrap_or_else(|| {
                let end = mention.slashes.map_or(mention.modifiers.start, |slashes| slashes.end);
                compact(Span { end, ..mention.span }.of(&self.text)).trim_end_matches(':').to_owned()
            }),
        }
    }
}
