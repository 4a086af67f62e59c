//! Which descriptors add up to which total, worked out when a plan has been opened.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::tool_events;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::{Call, Member};
use crate::base::arch::Arch;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Result;
use crate::base::generic::{Generic, Tool};
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::Form;
use crate::machine::names;
use crate::machine::pmu::Role;

/// Descriptors whose times running add up to one time enabled: one on a CPU, or all that follow one thread for one
/// written event, each on its own core type or CPU.
#[derive(Clone)]
pub(super) struct Timeline {
    pub calls: Vec<usize>,
    /// Whether they cover all CPUs that the thread can run on, so that time left over is multiplexing.
    pub is_whole: bool,
    /// Whether only the thread's time on their CPUs is asked about, as by one core type's metric.
    pub is_for_own_cpus: bool,
    pub zero: Zero,
    /// If they count instructions: the calls that count the cycles of the same tasks and privilege levels.
    pub cycles: Vec<usize>,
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
    /// Its events that were opened or refused, or else its tool event.
    pub events: Vec<EventId>,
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
    /// For each event that metrics count on every core type apart, the sum over the types.
    pub core_type_sums: Vec<Sum>,
    pub unsupported: Vec<EventId>,
    /// Whether each read must check which CPUs are online.
    pub needs_online_cpus: bool,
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
        for sum in &mut sums {
            let opened =
                sum.timelines.iter().flat_map(|timeline| &timeline.calls).map(|&call| plan.calls[call].event);
            sum.events = sorting::distinct(opened.chain(sum.unsupported.iter().copied()));
            if sum.events.is_empty() {
                sum.events.push(sum.event);
            }
        }
        let counts_online_cpus = |event: Event<'_>| event.class().tool() == Some(Tool::CpusOnline);
        let needs_online_cpus =
            plan.events.ir.needs_online_cpus || plan.events.events().any(counts_online_cpus);
        let core_type_sums = core_type_sums(&plan, &sums)?;
        Ok(Layout { plan, sums, core_type_sums, unsupported, needs_online_cpus })
    }
}

impl Sum {
    /// Whether it is a metric's count of an event on only one of several core types.
    pub(super) fn is_for_one_core_type(&self, plan: &Plan) -> bool {
        let event = plan.events.view(self.event);
        let is_core_event = event.resolved().pmu.role == Role::Core;
        self.events.len() == 1
            && is_core_event
            && event.resolved().is_for_own_cpus
            && event.mention().parts > 1
    }
}

/// Joins the sums for single core types that have the same written name, where together they cover the target.
fn core_type_sums(plan: &Plan, sums: &[Sum]) -> Result<Vec<Sum>> {
    let mut by_name: BTreeMap<(usize, String), Vec<&Sum>> = BTreeMap::new();
    for sum in sums.iter().filter(|sum| sum.is_for_one_core_type(plan)) {
        let event = plan.events.view(sum.event);
        let copy = event.written_index() / plan.mentions_in_each_cgroup();
        let parts = by_name.entry((copy, event.written_name())).or_default();
        if parts.iter().all(|part| plan.events[part.event].pmu.name != event.pmu()) {
            parts.push(sum);
        }
    }
    let mut joined = Vec::new();
    for parts in by_name.into_values().filter(|parts| parts.len() > 1) {
        let online = plan.events.machine.online_cpus()?;
        let wanted = plan.target.cpus.as_ref().unwrap_or(online).intersection(online);
        let uncovered = parts.iter().fold(wanted, |cpus, part| cpus.without(plan.events[part.event].cpus()));
        if uncovered.is_empty() || parts.len() == plan.events.view(parts[0].event).mention().parts as usize {
            joined.push(Sum {
                event: parts[0].event,
                events: parts.iter().map(|part| part.event).collect(),
                is_one_of_several: false,
                timelines: parts.iter().flat_map(|part| part.timelines.clone()).collect(),
                unsupported: parts.iter().flat_map(|part| part.unsupported.clone()).collect(),
                constant: None,
            });
        }
    }
    Ok(joined)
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
                events: Vec::new(),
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
    let mut generics = vec![None; plan.events.events().len()];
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
            let generic = *generics[call.event.index()].get_or_insert_with(|| event.generic());
            timelines.push(Timeline {
                calls: Vec::new(),
                is_whole: true,
                is_for_own_cpus: event.resolved().is_for_own_cpus && call.thread.is_some(),
                zero: meaning_of_zero(event, generic, call),
                cycles: Vec::new(),
            });
        }
        timelines[position].calls.push(index);
    }
    if !plan.target.is_system() {
        let online = plan.events.machine.online_cpus()?;
        let reach = reach(plan, online);
        for timeline in timelines.iter_mut().filter(|timeline| plan.calls[timeline.calls[0]].thread.is_some())
        {
            let mut events: Vec<EventId> =
                timeline.calls.iter().map(|&call| plan.calls[call].event).collect();
            events.dedup();
            let covered =
                events.iter().fold(CpuSet::default(), |cpus, event| cpus.union(&reach[event.index()]));
            timeline.is_whole = covered == *online;
        }
    }
    pair_with_cycles(plan, &mut timelines, |event| generics[event.index()].flatten());
    Ok(timelines)
}

/// Gives each timeline of instructions the cycles that it can be held against.
fn pair_with_cycles(plan: &Plan, timelines: &mut [Timeline], generic: impl Fn(EventId) -> Option<Generic>) {
    let first_call = |timeline: &Timeline| &plan.calls[timeline.calls[0]];
    let scope = |call: &Call| {
        let filters = (Field::EXCLUDES.map(|field| call.attr.has(field)), call.attr.has(Field::INHERIT));
        (call.thread, call.cpu, call.cgroup.clone(), filters)
    };
    let mut cycles = HashMap::new();
    for timeline in
        timelines.iter().filter(|timeline| generic(first_call(timeline).event) == Some(Generic::CYCLES))
    {
        cycles.entry(scope(first_call(timeline))).or_insert_with(|| timeline.calls.clone());
    }
    // An idle Arm core may go on counting cycles, and executes nothing.
    let can_idle = plan.target.is_system() && plan.events.machine.architecture() == Arch::Arm64;
    for timeline in timelines {
        if !can_idle && generic(first_call(timeline).event) == Some(Generic::INSTRUCTIONS) {
            timeline.cycles = cycles.get(&scope(first_call(timeline))).cloned().unwrap_or_default();
        }
    }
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

/// Whether `event` happens only in the kernel, and `call` excludes the kernel.
pub(crate) fn cannot_fire(event: Event<'_>, call: &Call) -> bool {
    // The kernel books these tracepoints to the user code that made the system call.
    let is_system_call =
        matches!(&event.mention().form, Form::Tracepoint(name) if name.starts_with("syscalls:"));
    matches!(event.class(), Class::Scheduling | Class::Tracepoint)
        && call.attr.has(Field::EXCLUDE_KERNEL)
        && !is_system_call
}

fn meaning_of_zero(event: Event<'_>, generic: Option<Generic>, call: &Call) -> Zero {
    let resolved = event.resolved();
    let filters = [Field::EXCLUDE_USER, Field::EXCLUDE_KERNEL, Field::EXCLUDE_IDLE, Field::EXCLUDE_HOST];
    let is_filtered = filters.into_iter().any(|filter| call.attr.has(filter));
    match resolved.class {
        _ if cannot_fire(event, call) => Zero::Forced,
        Class::Hardware if resolved.pmu.lacks_common_event(call.attr.config()) => Zero::Unclaimed,
        Class::Generic | Class::Hardware if !is_filtered && generic.is_some_and(Generic::always_advances) => {
            Zero::Impossible
        }
        _ => Zero::Possible,
    }
}
