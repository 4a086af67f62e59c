//! Raises the process's limit on descriptors while a plan needs that.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::backend::plan::Plan;
use crate::sys;

/// Room for threads, CPUs and cgroups that are yet to come.
const SPARE: u64 = 16_384;

/// A limit that may have been raised. Dropping it restores the old one, which later commands then inherit,
/// unless the process has come to need more.
#[derive(Debug)]
pub struct DescriptorLimit {
    old: Rlimit,
    raised: Rlimit,
}

impl DescriptorLimit {
    /// Raises the limit if `plan` could come near it, or if its target can grow. If the limit cannot be raised and that
    /// matters, the open says so.
    pub fn raise_for(plan: &Plan) -> Self {
        // Besides the plan's own, opening takes a few descriptors for each CPU and thread.
        let needed = 4 * plan.calls().len() as u64 + plan.target.tasks().len() as u64;
        let can_grow = !plan.target.includes_caller() && !plan.target.starts_at_exec();
        // A program that measures itself has descriptors of its own, and perhaps other counters.
        let in_use = if plan.target.includes_caller() { descriptors_in_use() } else { 0 };
        let has_room = getrlimit(Resource::Nofile).current.is_none_or(|soft| in_use + 8 * needed < soft);
        Self::raise_to(if can_grow || !has_room { in_use + needed + SPARE } else { 0 })
    }

    /// Raises the limit for a target that can grow without bound, up to the kernel's usual ceiling.
    pub(super) fn raise_fully() -> Self {
        Self::raise_to(1 << 20)
    }

    /// Grows the descriptor table. Call this before any thread is spawned: growing a shared table waits for an RCU grace
    /// period.
    pub fn make_room() {
        let limit = Self::raise_to(SPARE);
        sys::make_room_for_descriptors(limit.raised.current.unwrap_or(SPARE).clamp(1, SPARE) as usize - 1);
    }

    fn raise_to(wanted: u64) -> Self {
        let old = getrlimit(Resource::Nofile);
        if old.current.is_none_or(|soft| soft >= wanted) {
            return DescriptorLimit { old, raised: old };
        }
        // Only root may raise the hard limit.
        let as_wanted = Rlimit { current: Some(wanted), maximum: old.maximum.map(|hard| hard.max(wanted)) };
        let as_allowed = Rlimit { current: old.maximum, ..old };
        let raised =
            [as_wanted, as_allowed].into_iter().find(|&limit| setrlimit(Resource::Nofile, limit).is_ok());
        DescriptorLimit { old, raised: raised.unwrap_or(old) }
    }
}

/// How many descriptors the process has open. Without `/proc` it is taken to have none.
fn descriptors_in_use() -> u64 {
    std::fs::read_dir("/proc/self/fd").map_or(0, |entries| entries.count() as u64)
}

impl Drop for DescriptorLimit {
    fn drop(&mut self) {
        // A limit that someone else has set since then stays.
        let is_ours = self.raised != self.old && getrlimit(Resource::Nofile) == self.raised;
        // Counters that were opened meanwhile may depend on it. Under the old limit, the program could then open nothing.
        if is_ours && self.old.current.is_none_or(|soft| descriptors_in_use() <= soft / 2) {
            let _ = setrlimit(Resource::Nofile, self.old);
        }
    }
}
