//! Opens a large plan for whole CPUs in several threads, in the usual case that the kernel refuses none of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use super::again;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::arch::Arch;
use crate::base::parallel;
use crate::compile::syntax::modifiers::Modifier;

const MANY_CALLS: usize = 512;
const MOST_HELPERS: usize = 3;

/// A descriptor for each call. `None` if the plan is to be opened step by step, and nothing is open then.
pub(super) fn open(plan: &Plan) -> Option<Vec<File>> {
    // On Arm a weak group needs a trial first. The kernel opens cgroups' events one at a time.
    let is_arm = plan.events.machine.architecture() == Arch::Arm64;
    let is_plain =
        |call: &Call| call.cgroup.is_none() && !(is_arm && plan.events[call.event].has(Modifier::Weak));
    if plan.calls.len() < MANY_CALLS || !plan.target.is_system() || !plan.calls.iter().all(is_plain) {
        return None;
    }
    // Groups take turns on a CPU in the order in which they were opened, so each CPU is one job.
    let mut groups_by_cpu: BTreeMap<u32, Vec<Range<usize>>> = BTreeMap::new();
    for (position, call) in plan.calls.iter().enumerate().filter(|(_, call)| call.leader.is_none()) {
        groups_by_cpu.entry(call.cpu?).or_default().push(plan.group_at(position));
    }
    let open_groups = |groups: &Vec<Range<usize>>| {
        let mut opened = Vec::new();
        for group in groups {
            opened.extend(group.clone().zip(again(plan, &plan.calls[group.clone()], false).ok()?));
        }
        Some(opened)
    };
    let helpers = (std::thread::available_parallelism().ok()?.get() - 1).min(MOST_HELPERS);
    let jobs = Vec::from_iter(groups_by_cpu.into_values());
    let mut files: Vec<Option<File>> = plan.calls.iter().map(|_| None).collect();
    for opened in parallel::map(&jobs, helpers, open_groups) {
        opened?.into_iter().for_each(|(position, file)| files[position] = Some(file));
    }
    files.into_iter().collect()
}
