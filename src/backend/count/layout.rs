//! Which descriptors add up to which total, worked out once when a plan has been opened.

use std::collections::{HashMap, HashSet};

use super::figures;
use crate::backend::plan::Plan;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Result;
use crate::compile::id::{EventId, MentionId};
use crate::machine::pmu::Role;

/// Descriptors whose times running add up to one time enabled: one on a CPU, or all that follow one thread for one
/// written event, each on its own core type or CPU.
pub(super) struct Cell {
    pub calls: Vec<usize>,
    /// Whether they cover all CPUs that the thread can run on, so that time left over is multiplexing.
    pub is_whole: bool,
}

/// The makings of one written event's total.
pub(super) struct Sum {
    /// The first of its events.
    pub event: EventId,
    pub cells: Vec<Cell>,
    /// Its events that the kernel does not have.
    pub unsupported: Vec<EventId>,
    /// For a figure such as `num_cpus`.
    pub constant: Option<u64>,
}

pub(super) struct Layout {
    pub plan: Plan,
    /// In the order written.
    pub sums: Vec<Sum>,
}

impl Layout {
    pub(super) fn new(plan: Plan, unsupported: &[EventId]) -> Result<Self> {
        let (events, machine) = (&*plan.events.ir, &plan.events.machine);
        let mut sums: Vec<Sum> = Vec::new();
        sums.resize_with(plan.events.ir.mentions.len(), || Sum {
            event: EventId::at(0),
            cells: Vec::new(),
            unsupported: Vec::new(),
            constant: None,
        });
        for (index, event) in events.events.iter().enumerate().rev() {
            let sum = &mut sums[event.mention.index()];
            (sum.event, sum.constant) =
                (EventId::at(index), event.class.figure().and_then(|tool| figures::constant(&plan, tool)));
        }
        for &index in unsupported {
            sums[events[index].mention.index()].unsupported.push(index);
        }

        // A group that follows a task runs only where all its members can.
        let online = machine.online_cpus()?;
        let mut reach: HashMap<EventId, CpuSet> = HashMap::new();
        for batch in &plan.batches {
            let own = |member: &crate::backend::plan::batch::Member| {
                member.cpus.clone().unwrap_or_else(|| events[member.event].cpus().clone())
            };
            let shared =
                batch.members.iter().fold(online.clone(), |cpus, member| cpus.intersection(&own(member)));
            reach.extend(
                batch
                    .members
                    .iter()
                    .map(|member| (member.event, member.cpus.clone().unwrap_or_else(|| shared.clone()))),
            );
        }

        let mut packages = HashSet::new();
        let mut cells: HashMap<(MentionId, u32, Option<EventId>), usize> = HashMap::new();
        for (index, call) in plan.calls.iter().enumerate() {
            let event = &events[call.event];
            if let Some(cpu) = call.cpu.filter(|_| plan.events.view(call.event).is_per_package()) {
                let place = machine.location(cpu)?;
                if !packages.insert((call.event, call.thread, place.socket, place.die)) {
                    continue;
                }
            }
            let sum = &mut sums[event.mention.index()];
            let key = call
                .thread
                .map(|thread| (event.mention, thread, (event.pmu.role != Role::Core).then_some(call.event)));
            let cell = key.map_or(sum.cells.len(), |key| *cells.entry(key).or_insert(sum.cells.len()));
            if cell == sum.cells.len() {
                sum.cells.push(Cell { calls: Vec::new(), is_whole: true });
            }
            sum.cells[cell].calls.push(index);
        }
        for cell in sums
            .iter_mut()
            .flat_map(|sum| &mut sum.cells)
            .filter(|cell| plan.calls[cell.calls[0]].thread.is_some())
        {
            let mut owners: Vec<EventId> = cell.calls.iter().map(|&call| plan.calls[call].event).collect();
            owners.dedup();
            cell.is_whole =
                owners.iter().fold(CpuSet::default(), |cpus, event| cpus.union(&reach[event])) == *online;
        }
        // What the target had no CPU for is left out, as the plan's notes say.
        sums.retain(|sum| {
            !sum.cells.is_empty() || !sum.unsupported.is_empty() || events[sum.event].class.figure().is_some()
        });
        Ok(Layout { plan, sums })
    }
}
