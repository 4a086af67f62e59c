//! One group of the calling thread, read through its events' pages.

use std::ops::Range;

use crate::backend::count::counters::Counters;
use crate::backend::count::moment::Raw;
use crate::backend::plan::batch::Call;
use crate::base::diagnostic::Result;
use crate::machine::pmu::Role;
use crate::sys::user_page::UserPage;

pub(super) struct Group {
    pub calls: Range<usize>,
    /// The type number of its core PMU, if it has one.
    pub core_type: Option<u32>,
    /// One for each call; or none, if only the kernel can read the group.
    pages: Vec<UserPage>,
    /// What [`version`](Self::version) was at the last [`note_version`](Self::note_version).
    noted_version: Option<u32>,
}

/// A moment in one of a group's turns on the counters.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// It is the same throughout a turn.
    pub version: u32,
    pub enabled: u64,
}

impl Group {
    pub(super) fn all_of(counters: &Counters) -> Vec<Group> {
        let plan = counters.plan();
        let leaders = (0..plan.calls.len()).filter(|&call| plan.calls[call].leader.is_none());
        leaders.map(|leader| Group::new(counters, plan.group_at(leader))).collect()
    }

    fn new(counters: &Counters, calls: Range<usize>) -> Group {
        let plan = counters.plan();
        let members = &plan.calls[calls.clone()];
        // The register of topdown metrics holds shares, and the kernel clears it and `slots` at each of its reads.
        let is_plain_counter = |call: &Call| {
            let event = &plan.events[call.event];
            event.pmu.role == Role::Core && !event.class.is_topdown()
        };
        let map = |call| UserPage::new(counters.descriptor(call), plan.events.machine.is_hybrid()).ok();
        // A page counts as locked memory, of which this user may have no more.
        let pages = members.iter().all(is_plain_counter).then(|| calls.clone().map(map).collect());
        let mut pmus = members.iter().map(|call| &plan.events[call.event].pmu);
        Group {
            core_type: pmus.find(|pmu| pmu.role == Role::Core).map(|pmu| pmu.kind),
            pages: pages.flatten().unwrap_or_default(),
            calls,
            noted_version: None,
        }
    }

    /// It changes whenever the group goes onto or off its counters.
    fn version(&self) -> Option<u32> {
        self.pages.first().map(UserPage::version)
    }

    pub(super) fn note_version(&mut self) {
        self.noted_version = self.version();
    }

    pub(super) fn has_changed(&self) -> bool {
        self.version() != self.noted_version
    }

    /// Whether it is known to be off its counters.
    pub(super) fn is_idle(&self) -> bool {
        self.pages.first().is_some_and(UserPage::is_idle)
    }

    /// Fills in its own among `raws`, if all members can be read within one turn on the counters. If the kernel has
    /// come between, it is not tried again: that has cost more than a system call already.
    #[inline]
    pub(super) fn read(&self, raws: &mut [Raw]) -> Option<Turn> {
        let leader = self.pages.first()?;
        let raws = raws.get_mut(self.calls.start..)?.get_mut(..self.pages.len())?;
        let version = leader.version();
        let [enabled, running] = leader.times()?;
        for (page, raw) in self.pages.iter().zip(raws) {
            (raw.value, raw.enabled, raw.running) = (page.count()?, enabled, running);
        }
        (leader.version() == version).then_some(Turn { version, enabled })
    }

    pub(super) fn read_from_kernel(&self, counters: &mut Counters, raws: &mut [Raw]) -> Result<()> {
        counters.read_calls(self.calls.clone())?;
        raws[self.calls.clone()].copy_from_slice(&counters.latest.raws[self.calls.clone()]);
        Ok(())
    }
}
