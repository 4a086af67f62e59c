//! Which descriptors add up to which total, worked out when a plan has been opened.

use std::collections::{HashMap, HashSet};

use super::tool_events;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::{Call, Member};
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Result;
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::Form;
use crate::machine::names;
use crate::machine::pmu::Role;

/// Descriptors whose times running add up to one time enabled: one on a CPU, or all that follow one thread for one
/// written event, each on its own core type or CPU.
pub(super) struct Timeline {
    pub calls: Vec<usize>,
    /// Whether they cover all CPUs that the thread can run on, so that time left over is multiplexing.
    pub is_whole: bool,
    pub zero: Zero,
}

/// What a count of 0 means, from an event that did run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zero {
    /// The event did not happen.
    Possible,
    /// The counter is dead: no CPU runs without cycles and instructions.
    Impossible,
    /// The 0 says nothing: the event happens in the kernel, and only user space is counted.
    Forced,
    /// The 0 says nothing: the core does not claim to have the event.
    Unclaimed,
}

/// The descriptors of one total: a written event on all PMUs of one kind.
pub(super) struct Sum {
    /// The first of its events.
    pub event: EventId,
    /// Whether the written event has another total, on other PMUs.
    pub is_one_of_several: bool,
    pub timelines: Vec<Timeline>,
    /// Its events that the kernel does not have.
    pub unsupported: Vec<EventId>,
    /// For a tool event such as `num_cpus`.
    pub constant: Option<u64>,
}

pub(super) struct Layout {
    pub plan: Plan,
    /// In the order written.
    pub sums: Vec<Sum>,
    pub unsupported: Vec<EventId>,
}

/// What may be added up: a written event's counts on all core types, or on all units of one kind of PMU.
type SumKey = (MentionId, Option<String>);

fn sum_key(event: Event<'_>) -> SumKey {
    let resolved = event.resolved();
    let is_apart = event.mention().parts > 1 && resolved.pmu.role != Role::Core;
    (resolved.mention, is_apart.then(|| names::without_numbers(&resolved.pmu.name)))
}

impl Layout {
    pub(super) fn new(plan: Plan, unsupported: Vec<EventId>) -> Result<Self> {
        let (mut sums, sum_of_event) = empty_sums(&plan);
        for &event in &unsupported {
            sums[sum_of_event[event.index()]].unsupported.push(event);
        }
        for timeline in timelines(&plan)? {
            sums[sum_of_event[plan.calls[timeline.calls[0]].event.index()]].timelines.push(timeline);
        }
        // What the target had no CPU for is left out, as the plan's notes say.
        let has_parts = |sum: &Sum| {
            !sum.timelines.is_empty()
                || !sum.unsupported.is_empty()
                || !plan.events[sum.event].class.is_opened()
        };
        sums.retain(has_parts);
        Ok(Layout { plan, sums, unsupported })
    }
}

/// The sums with no descriptors yet, and for each event the position of its sum.
fn empty_sums(plan: &Plan) -> (Vec<Sum>, Vec<usize>) {
    let mut events: Vec<(SumKey, Event<'_>)> =
        plan.events.events().map(|event| (sum_key(event), event)).collect();
    sorting::sort_by(&mut events, |(a, _), (b, _)| a.cmp(b));
    let (mut sums, mut sum_of_event) = (Vec::new(), vec![0; events.len()]);
    for of_mention in events.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
        for alike in of_mention.chunk_by(|(a, _), (b, _)| a == b) {
            alike.iter().for_each(|(_, event)| sum_of_event[event.index()] = sums.len());
            let (_, first) = alike[0];
            let constant = |tool| tool_events::constant(&plan.events.machine, &plan.target, tool);
            sums.push(Sum {
                event: first.id(),
                is_one_of_several: alike.len() < of_mention.len(),
                timelines: Vec::new(),
                unsupported: Vec::new(),
                constant: first.class().tool().and_then(constant),
            });
        }
    }
    (sums, sum_of_event)
}

fn timelines(plan: &Plan) -> Result<Vec<Timeline>> {
    let mut timelines: Vec<Timeline> = Vec::new();
    let (mut packages, mut of_threads) = (HashSet::new(), HashMap::new());
    let mut zeros = vec![None; plan.events.events().len()];
    for (index, call) in plan.calls.iter().enumerate() {
        let event = plan.events.view(call.event);
        if let Some(cpu) = call.cpu.filter(|_| event.is_per_package()) {
            let place = plan.events.machine.location(cpu)?;
            if !packages.insert((call.event, call.thread, place.socket, place.die)) {
                continue;
            }
        }
        // A thread is on one core type at a time, but on all other PMUs at once.
        let own_event = (event.resolved().pmu.role != Role::Core).then_some(call.event);
        let position = match call.thread {
            Some(thread) => {
                *of_threads.entry((event.resolved().mention, thread, own_event)).or_insert(timelines.len())
            }
            None => timelines.len(),
        };
        if position == timelines.len() {
            let zero = *zeros[call.event.index()].get_or_insert_with(|| meaning_of_zero(event, call));
            timelines.push(Timeline { calls: Vec::new(), is_whole: true, zero });
        }
        timelines[position].calls.push(index);
    }
    if !plan.target.is_system() {
        let online = plan.events.machine.online_cpus()?;
        let reach = reach(plan, online);
        for timeline in &mut timelines {
            let mut events: Vec<EventId> =
                timeline.calls.iter().map(|&call| plan.calls[call].event).collect();
            events.dedup();
            let covered =
                events.iter().fold(CpuSet::default(), |cpus, event| cpus.union(&reach[event.index()]));
            timeline.is_whole = covered == *online;
        }
    }
    Ok(timelines)
}

/// The CPUs on which each event counts. A group that follows a task runs only where all its members can.
fn reach(plan: &Plan, online: &CpuSet) -> Vec<CpuSet> {
    let own =
        |member: &Member| member.cpus.clone().unwrap_or_else(|| plan.events[member.event].cpus().clone());
    let mut reach = vec![CpuSet::default(); plan.events.events().len()];
    for batch in &plan.batches {
        let shared =
            batch.members.iter().fold(online.clone(), |cpus, member| cpus.intersection(&own(member)));
        for member in &batch.members {
            reach[member.event.index()] = member.cpus.clone().unwrap_or_else(|| shared.clone());
        }
    }
    reach
}

fn meaning_of_zero(event: Event<'_>, call: &Call) -> Zero {
    let resolved = event.resolved();
    let fell_back = call.attr.has(Field::EXCLUDE_KERNEL) && !resolved.attr.has(Field::EXCLUDE_KERNEL);
    // The kernel books these tracepoints to the user code that made the system call.
    let is_system_call =
        matches!(&event.mention().form, Form::Tracepoint(name) if name.starts_with("syscalls:"));
    let filters = [Field::EXCLUDE_USER, Field::EXCLUDE_KERNEL, Field::EXCLUDE_IDLE, Field::EXCLUDE_HOST];
    let is_filtered = filters.into_iter().any(|filter| call.attr.has(filter));
    match resolved.class {
        Class::Scheduling | Class::Tracepoint if fell_back && !is_system_call => Zero::Forced,
        Class::Hardware if resolved.pmu.lacks_common_event(call.attr.config()) => Zero::Unclaimed,
        Class::Generic | Class::Hardware
            if !is_filtered && event.generic().is_some_and(Generic::always_advances) =>
        {
            Zero::Impossible
        }
        _ => Zero::Possible,
    }
}
