//! One group of the calling thread, read through its events' `perf_event_mmap_page`s.

use std::ops::Range;

use crate::backend::count::counters::Counters;
use crate::backend::count::moment::{CallState, KernelCount};
use crate::backend::plan::batch::Call;
use crate::base::diagnostic::Result;
use crate::machine::pmu::Role;
use crate::sys::user_page::UserPage;

pub(super) struct PagedGroup {
    pub calls: Range<usize>,
    /// The type number of its core PMU, if it has one.
    pub core_type: Option<u32>,
    /// One for each call; or none, if only the kernel can read the group.
    pages: Vec<UserPage>,
    /// What [`version`](Self::version) was at the last [`note_version`](Self::note_version).
    noted_version: Option<u32>,
}

/// A group's enabled time at a moment when the group was on its counters.
#[derive(Clone, Copy)]
pub(super) struct GroupTime {
    /// The page's sequence number, which stays the same until the group is scheduled out.
    pub version: u32,
    pub enabled: u64,
}

impl PagedGroup {
    pub(super) fn all_of(counters: &Counters) -> Vec<PagedGroup> {
        let plan = counters.plan();
        let leaders = (0..plan.calls.len()).filter(|&call| plan.calls[call].leader.is_none());
        leaders.map(|leader| PagedGroup::new(counters, plan.group_at(leader))).collect()
    }

    fn new(counters: &Counters, calls: Range<usize>) -> PagedGroup {
        let plan = counters.plan();
        let members = &plan.calls[calls.clone()];
        // The topdown metrics register holds fractions, and the kernel clears it and `slots` whenever it reads them.
        let is_plain_counter = |call: &Call| {
            let event = &plan.events[call.event];
            event.pmu.role == Role::Core && !event.class.is_topdown()
        };
        let map = |call| UserPage::new(counters.descriptor(call), plan.events.machine.is_hybrid()).ok();
        // Mapping fails if this user can lock no more memory. The group is then read by syscalls.
        let pages =
            if members.iter().all(is_plain_counter) { calls.clone().map(map).collect() } else { None };
        let mut pmus = members.iter().map(|call| &plan.events[call.event].pmu);
        PagedGroup {
            core_type: pmus.find(|pmu| pmu.role == Role::Core).map(|pmu| pmu.kind),
            pages: pages.unwrap_or_default(),
            calls,
            noted_version: None,
        }
    }

    /// Gives the pages up without unmapping them.
    pub(super) fn forget_pages(&mut self) {
        self.pages.drain(..).for_each(std::mem::forget);
    }

    /// The leader's sequence number, which changes whenever the group is scheduled in or out.
    fn version(&self) -> Option<u32> {
        self.pages.first().map(UserPage::version)
    }

    pub(super) fn note_version(&mut self) {
        self.noted_version = self.version();
    }

    pub(super) fn has_changed(&self) -> bool {
        self.version() != self.noted_version
    }

    /// Whether the group is known to be scheduled out.
    pub(super) fn is_idle(&self) -> bool {
        self.pages.first().is_some_and(UserPage::is_idle)
    }

    /// Reads the group into its entries of `raws`; see [`read_each`](Self::read_each).
    #[inline]
    pub(super) fn read(&self, raws: &mut [CallState]) -> Option<GroupTime> {
        self.read_each(raws.get_mut(self.calls.start..)?, |raw, now| {
            (raw.value, raw.enabled, raw.running) = (now.count, now.enabled, now.running);
            Some(())
        })
    }

    /// Calls `store` with each member's place and numbers. `None` if `store` refuses them, or the kernel reschedules the
    /// group meanwhile. There is no retry, since the interruption has already cost more than a syscall.
    #[inline]
    pub(super) fn read_each<P>(
        &self,
        places: impl IntoIterator<Item = P>,
        mut store: impl FnMut(P, KernelCount) -> Option<()>,
    ) -> Option<GroupTime> {
        let leader = self.pages.first()?;
        let version = leader.version();
        let [enabled, running] = leader.times()?;
        for (page, place) in self.pages.iter().zip(places) {
            store(place, KernelCount { count: page.count()?, enabled, running, lost_samples: 0 })?;
        }
        (leader.version() == version).then_some(GroupTime { version, enabled })
    }

    pub(super) fn read_from_kernel(&self, counters: &mut Counters, raws: &mut [CallState]) -> Result<()> {
        counters.read_calls(self.calls.clone())?;
        raws[self.calls.clone()].copy_from_slice(&counters.latest.calls[self.calls.clone()]);
        Ok(())
    }
}
