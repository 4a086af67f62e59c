//! How groups that each fit get on together: pinned ones first, and the rest in turns.

use std::collections::HashMap;

use super::{Checker, GroupFit, Load, Verdict};
use crate::base::diagnostic::{Diagnostic, Kind, Notes};
use crate::compile::syntax::modifiers::Modifier;

/// No PMU runs more groups at once, unless they need no counter.
const MOST_AT_ONCE: usize = 64;

impl Checker<'_> {
    fn leader_has(&self, group: &GroupFit, modifier: Modifier) -> bool {
        self.list.ir.events[group.events.start].has(modifier)
    }

    /// `loads` has one entry for each of `groups`: what it asks for, if it fits alone.
    pub(super) fn share(&self, groups: &mut [GroupFit], loads: &[Option<Load<'_>>], notes: &mut Notes) {
        let mut rivals: Vec<Vec<(usize, &Load<'_>)>> = Vec::new();
        let mut places = HashMap::new();
        for (number, load) in
            loads.iter().enumerate().filter_map(|(number, load)| Some((number, load.as_ref()?)))
        {
            if load.demands.iter().any(|demand| demand.needs_counter()) {
                let place = *places
                    .entry((&load.pmu.name, self.list.event(groups[number].events.start).cpus()))
                    .or_insert(rivals.len());
                rivals.resize_with(rivals.len().max(place + 1), Vec::new);
                rivals[place].push((number, load));
            }
        }
        for rivals in rivals {
            self.share_one_pmu(groups, rivals, notes);
        }
    }

    fn share_one_pmu(&self, groups: &mut [GroupFit], mut rivals: Vec<(usize, &Load<'_>)>, notes: &mut Notes) {
        let pmu = rivals[0].1.pmu;
        let has_watchdog = self.model(pmu).is_some_and(|model| model.watchdog.is_some());
        rivals.sort_unstable_by_key(|&(number, _)| {
            (!self.leader_has(&groups[number], Modifier::Pinned), number)
        });
        let (mut pinned, mut flexible): (Vec<&Load<'_>>, Vec<(usize, &Load<'_>)>) = (Vec::new(), Vec::new());
        let mut is_taken = false;
        for (number, load) in rivals {
            let group = &mut groups[number];
            let (is_pinned, is_exclusive) =
                (self.leader_has(group, Modifier::Pinned), self.leader_has(group, Modifier::Exclusive));
            if is_exclusive && has_watchdog {
                let note = Diagnostic::warning(
                    Kind::Counters,
                    "`:e` asks for the PMU alone, and the NMI watchdog is on it: the group may never run",
                );
                notes.merge(self.list.point(
                    note.with_help("`sudo sysctl kernel.nmi_watchdog=0` stops the watchdog"),
                    group.events.start,
                ));
            }
            let answer = match self.obstacle(&[&pinned[..], &[load]].concat(), true) {
                _ if is_taken || is_pinned && is_exclusive && !pinned.is_empty() => {
                    let message = "this cannot share the PMU with the pinned events, because one of the groups is exclusive";
                    Some(self.answer(Verdict::DoesNotFit, message.into(), &[group.events.start]))
                }
                Some(obstacle) => {
                    let (verdict, reason) = self.explain(&obstacle, pmu);
                    Some((
                        verdict,
                        reason.with_help(
                            "the pinned events (`:D`) keep their counters, and leave this group no room",
                        ),
                    ))
                }
                None => None,
            };
            match answer {
                Some((verdict, reason)) => {
                    (group.verdict, group.reason, group.share) = (verdict, reason, None)
                }
                None if is_pinned => {
                    pinned.push(load);
                    is_taken = is_exclusive;
                }
                None => flexible.push((number, load)),
            }
        }

        // At each tick the kernel starts one group further on, and adds groups until one finds no room.
        let mut turns = vec![0; flexible.len()];
        for start in 0..flexible.len() {
            let mut running = pinned.clone();
            for at in (start..flexible.len()).chain(0..start).take(MOST_AT_ONCE) {
                let (number, load) = flexible[at];
                let is_exclusive = self.leader_has(&groups[number], Modifier::Exclusive);
                running.push(load);
                if at != start && (is_exclusive || self.obstacle(&running, true).is_some()) {
                    break;
                }
                turns[at] += 1;
                if is_exclusive {
                    break;
                }
            }
        }
        for (&(number, _), &turns) in flexible.iter().zip(&turns) {
            groups[number].share = Some(turns as f64 / flexible.len() as f64);
        }
        if let (Some(&least), Some(&most)) = (turns.iter().min(), turns.iter().max())
            && least < flexible.len()
        {
            let percent = |turns: usize| format!("{:.0}%", 100.0 * turns as f64 / flexible.len() as f64);
            let share = if least == most {
                percent(least)
            } else {
                format!("{} to {}", percent(least), percent(most))
            };
            let message = format!(
                "the groups on `{}` do not all fit at once, and will be multiplexed: each runs about {share} of the time",
                pmu.family()
            );
            notes.merge(
                Diagnostic::warning(Kind::Counters, message).with_help("their counts will be estimates"),
            );
        }
    }
}
