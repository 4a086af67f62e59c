//! Predicts how groups share a PMU: pinned groups get their counters first, and the rest are multiplexed.

use std::collections::HashMap;

use super::answer::{GroupFit, Verdict};
use super::finding::{Cause, Finding};
use super::judge::{GroupDemand, Judge};
use super::model::Demand;
use crate::base::diagnostic::{Diagnostic, Kind, Notes};
use crate::base::sorting;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Pmu;

/// No PMU runs more groups at once, unless they need no counter.
const MOST_AT_ONCE: usize = 64;

/// A group that fits alone, and needs counters.
struct Rival<'a> {
    /// The group's position in the list.
    number: usize,
    load: &'a GroupDemand<'a>,
    is_pinned: bool,
    is_exclusive: bool,
}

/// Sets each group's share of the time. `loads` has an entry for each of `groups`, which is `None` unless the group
/// fits alone.
pub(super) fn share(
    judge: &Judge<'_>,
    groups: &mut [GroupFit],
    loads: &[Option<GroupDemand<'_>>],
    notes: &mut Notes,
) {
    for mut rivals in rivals_by_pmu(judge, groups, loads) {
        let pmu = rivals[0].load.pmu;
        sorting::sort_by_key(&mut rivals, |rival| !rival.is_pinned);
        if judge.model(pmu).is_some_and(|model| model.watchdog.is_some()) {
            for rival in rivals.iter().filter(|rival| rival.is_exclusive) {
                notes.merge(judge.list.point(exclusive_beside_watchdog(), groups[rival.number].leader()));
            }
        }
        let (pinned, flexible) = admit(judge, groups, rivals);
        let shares = multiplexed_shares(judge, &pinned, &flexible);
        for (rival, &share) in flexible.iter().zip(&shares) {
            groups[rival.number].share = Some(share);
        }
        if let Some(note) = multiplexing(pmu, &shares) {
            notes.merge(note);
        }
    }
}

/// Collects the groups that compete for the same PMU on the same CPUs.
fn rivals_by_pmu<'a>(
    judge: &Judge<'_>,
    groups: &[GroupFit],
    loads: &'a [Option<GroupDemand<'_>>],
) -> Vec<Vec<Rival<'a>>> {
    let mut all: Vec<Vec<Rival<'_>>> = Vec::new();
    let mut positions = HashMap::new();
    for (number, load) in loads.iter().enumerate() {
        let Some(load) = load.as_ref().filter(|load| load.demands.iter().any(Demand::needs_counter)) else {
            continue;
        };
        let leader = &judge.list[groups[number].leader()];
        let position = *positions.entry((&load.pmu.name, leader.cpus())).or_insert(all.len());
        if position == all.len() {
            all.push(Vec::new());
        }
        let (is_pinned, is_exclusive) = (leader.has(Modifier::Pinned), leader.has(Modifier::Exclusive));
        all[position].push(Rival { number, load, is_pinned, is_exclusive });
    }
    all
}

/// Gives the pinned groups their counters in order, and rules out any group that then has no room. Returns the pinned
/// groups that run, and the unpinned groups that can.
fn admit<'a>(
    judge: &Judge<'_>,
    groups: &mut [GroupFit],
    rivals: Vec<Rival<'a>>,
) -> (Vec<&'a GroupDemand<'a>>, Vec<Rival<'a>>) {
    let (mut pinned, mut flexible) = (Vec::new(), Vec::new());
    let mut is_taken = false;
    for rival in rivals {
        let group = &mut groups[rival.number];
        if is_taken || rival.is_pinned && rival.is_exclusive && !pinned.is_empty() {
            Finding::new(Verdict::DoesNotFit, Cause::PmuIsTaken, &[group.leader()])
                .overrule(group, judge.list);
        } else if let Some(finding) = judge.obstacle(&[&pinned[..], &[rival.load]].concat(), true) {
            finding.overrule(group, judge.list);
            let help = "the pinned events (`:D`) keep their counters, and leave this group no room";
            group.reason = group.reason.clone().with_help(help);
        } else if rival.is_pinned {
            pinned.push(rival.load);
            is_taken = rival.is_exclusive;
        } else {
            flexible.push(rival);
        }
    }
    (pinned, flexible)
}

/// The share of the time that each of `flexible` runs. At each tick the kernel rotates the list by one group, and
/// schedules groups until one finds no room.
fn multiplexed_shares(judge: &Judge<'_>, pinned: &[&GroupDemand<'_>], flexible: &[Rival<'_>]) -> Vec<f64> {
    let mut ticks = vec![0u32; flexible.len()];
    for start in 0..flexible.len() {
        let mut running = pinned.to_vec();
        for at in (start..flexible.len()).chain(0..start).take(MOST_AT_ONCE) {
            let rival = &flexible[at];
            running.push(rival.load);
            if at != start && (rival.is_exclusive || judge.obstacle(&running, true).is_some()) {
                break;
            }
            ticks[at] += 1;
            if rival.is_exclusive {
                break;
            }
        }
    }
    ticks.into_iter().map(|ticks| f64::from(ticks) / flexible.len() as f64).collect()
}

fn exclusive_beside_watchdog() -> Diagnostic {
    let message = "`:e` asks for the PMU alone, and the NMI watchdog is on it: the group may never run";
    Diagnostic::warning(Kind::Counters, message)
        .with_help("`sudo sysctl kernel.nmi_watchdog=0` stops the watchdog")
}

fn multiplexing(pmu: &Pmu, shares: &[f64]) -> Option<Diagnostic> {
    let least = shares.iter().copied().reduce(f64::min).filter(|&least| least < 1.0)?;
    let most = shares.iter().copied().reduce(f64::max)?;
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let share =
        if least == most { percent(least) } else { format!("{} to {}", percent(least), percent(most)) };
    let message = format!(
        "the groups on `{}` do not all fit at once, and will be multiplexed: each runs about {share} of the time",
        pmu.family()
    );
    Some(Diagnostic::warning(Kind::Counters, message).with_help("their counts will be estimates"))
}
