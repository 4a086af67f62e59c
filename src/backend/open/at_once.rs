//! Opens a large plan for whole CPUs in several threads, in the usual case that the kernel refuses none of it.

use std::fs::File;

use super::again;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::arch::Arch;
use crate::base::sorting;
use crate::compile::syntax::modifiers::Modifier;
use crate::sys::parallel;

/// So many are worth the start of another thread.
const MANY_CALLS: usize = 512;

/// A descriptor for each call. `None` if the plan is to be opened step by step, and nothing is open then.
pub(super) fn open(plan: &Plan) -> Option<Vec<File>> {
    // On Arm a weak group needs a trial first. The kernel opens cgroups' events one at a time.
    let is_arm = plan.events.machine.architecture() == Arch::Arm64;
    let is_plain = |call: &Call| {
        call.cpu.is_some()
            && call.cgroup.is_none()
            && !(is_arm && plan.events[call.event].has(Modifier::Weak))
    };
    if plan.calls.len() < MANY_CALLS || !plan.target.is_system() || !plan.calls.iter().all(is_plain) {
        return None;
    }
    // Groups take turns on a CPU in the order in which they were opened, so each CPU is one job.
    let mut leaders = Vec::from_iter((0..plan.calls.len()).filter(|&call| plan.calls[call].leader.is_none()));
    sorting::sort_by_key(&mut leaders, |&call| plan.calls[call].cpu);
    let jobs = Vec::from_iter(leaders.chunk_by(|&a, &b| plan.calls[a].cpu == plan.calls[b].cpu));
    let open_groups = |leaders: &&[usize]| {
        let mut opened = Vec::new();
        for group in leaders.iter().map(|&leader| plan.group_at(leader)) {
            opened.extend(group.clone().zip(again(plan, &plan.calls[group], false).ok()?));
        }
        Some(opened)
    };
    let mut files: Vec<Option<File>> = plan.calls.iter().map(|_| None).collect();
    for opened in parallel::map(&jobs, plan.calls.len() / MANY_CALLS, open_groups) {
        opened?.into_iter().for_each(|(position, file)| files[position] = Some(file));
    }
    files.into_iter().collect()
}
