//! Checks a compiled list with trial opens, and compiles it again if the kernel refuses part of it.

use std::collections::{BTreeMap, BTreeSet};

use super::list::MetricList;
use super::request::MetricRequest;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::words::counted;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::id::EventId;
use crate::machine::pmu::Role;
use crate::query::fit::answer::Verdict;

/// Compiles `request` until the kernel accepts the result. `compile` takes a request and notes to pass on.
pub(super) fn settle(
    request: &MetricRequest,
    target: &Target,
    compile: impl Fn(&MetricRequest, Vec<Diagnostic>) -> Result<MetricList>,
) -> Result<MetricList> {
    let mut request = request.clone();
    let mut first = compile(&request, Vec::new())?;
    if !target.is_system() {
        request.denied = denied_inputs(&first);
    }
    if !request.denied.is_empty() {
        first = compile(&request, Vec::new())?;
    }

    let mut list = first.clone();
    while let Some(size) = failing_size(&list) {
        if size <= 1 {
            // Smaller groups do not help, and the counts will say what is wrong.
            return Ok(first);
        }
        request.largest_group = size - 1;
        let message = format!(
            "the kernel does not run groups that should fit, so they have at most {}",
            counted(size - 1, "counter")
        );
        let note = Diagnostic::warning(Kind::Fallback, message)
            .with_help("a hypervisor may hide counters, or another user may hold them");
        list = compile(&request, vec![note])?;
    }
    Ok(list)
}

/// The events that this user may not count, though they may count others: kernel-only events, uncore events, and those
/// of `msr`, which cannot exclude the kernel.
fn denied_inputs(list: &MetricList) -> Vec<(String, Error)> {
    let names: BTreeSet<&String> =
        list.metrics().iter().take(1).flat_map(|metric| &metric.0.formulas.input_names).collect();
    let denial = |name: &String| {
        let events = list.events().machine().compile_untyped(name).ok()?;
        let event = events.event(0);
        let needs_kernel = event.attr()?.exclude_user() || event.pmu() == "msr" || event.is_uncore();
        if !needs_kernel {
            return None;
        }
        let trial = events.probe().ok()?;
        let mut reasons = trial.groups().iter().map(|group| group.reason());
        let reason = reasons.find(|reason| reason.kind() == Kind::Permission)?;
        Some((name.clone(), reason.clone()))
    };
    names.into_iter().filter_map(denial).collect()
}

/// Tries the largest metric group of each core PMU, and gives the size of the smallest that does not fit.
fn failing_size(list: &MetricList) -> Option<usize> {
    let events = list.events();
    let size = |group: &[EventId]| group.iter().filter(|&&member| !events[member].class.is_topdown()).count();
    let mut largest: BTreeMap<&str, Vec<EventId>> = BTreeMap::new();
    for group in events.group_members() {
        let leader = &events[group[0]];
        if leader.pmu.role == Role::Core
            && group.iter().any(|&member| !list.is_users(events[member].mention.index()))
        {
            let known = largest.entry(&leader.pmu.name).or_default();
            if size(&group) > size(known) || known.is_empty() {
                *known = group;
            }
        }
    }
    let fails = |group: &Vec<EventId>| {
        let trial = events.regrouped(std::slice::from_ref(group)).and_then(|alone| alone.probe());
        trial.is_ok_and(|trial| {
            trial
                .groups()
                .iter()
                .any(|own| own.verdict() == Verdict::DoesNotFit && own.reason().kind() == Kind::Counters)
        })
    };
    largest.values().filter(|group| fails(group)).map(|group| size(group)).min()
}
