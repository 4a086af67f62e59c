//! Maps the pages of the calling thread's events, and chooses for each read between those and `read(2)`.

use super::group::{GroupTime, PagedGroup};
use super::hybrid::{self, ReadPath};
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::count::moment::CallState;
use crate::backend::count::tool_events::CpuTimes;
use crate::backend::plan::Plan;
use crate::base::arch::Arch;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::machine::pmu::Role;

/// The pages of one set of [`Counters`]. Like each page, this stays on its thread.
pub(super) struct Pages {
    pub groups: Vec<PagedGroup>,
    method: ReadMethod,
    /// Whether the last read needed no syscall.
    pub was_fast: bool,
    /// The process that mapped the pages.
    owner: u32,
}

enum ReadMethod {
    /// Each group is read from its pages, or else by a syscall.
    ByGroup,
    /// Holds the last read of all groups by syscalls. Fast reads build on it until a page changes.
    Hybrid(Vec<CallState>),
    /// `user_time`, `system_time` or a probe is counted, for which a read gathers more than the events' numbers.
    Kernel,
}

/// Opens `plan`, which is for the calling thread, so that the thread may read its counters.
pub(crate) fn open(plan: &Plan) -> Result<Counters> {
    refuse_inheritance(plan)?;
    plan.clone().adjust_attrs(ask_for_user_access)?.open()
}

/// Sets the `rdpmc` term, without which Arm's driver allows no user-space read. A `long` event is left alone, because
/// the driver refuses the term if it has to chain two counters.
fn ask_for_user_access(event: Event<'_>, attr: &mut Attr) -> Result<()> {
    const LONG: u64 = 1 << 0;
    const RDPMC: u64 = 1 << 1;
    let (machine, pmu) = (event.list().machine(), &event.resolved().pmu);
    let can_ask = machine.architecture() == Arch::Arm64
        && !machine.is_hybrid()
        && pmu.role == Role::Core
        && pmu.fields().iter().any(|(name, _)| *name == "rdpmc");
    if can_ask && attr.value(Field::CONFIG1) & LONG == 0 {
        attr.add_bits(Field::CONFIG1, RDPMC);
    }
    Ok(())
}

fn refuse_inheritance(plan: &Plan) -> Result<()> {
    let Some(call) = plan.calls.iter().find(|call| call.attr.has(Field::INHERIT)) else { return Ok(()) };
    let error =
        Error::error(Kind::Target, "these counters are for the calling thread, and cannot be inherited");
    Err(plan.events.point(error.with_help("drop the `inherit` term"), call.event))
}

impl Pages {
    /// Call this before `counters` are enabled.
    pub(super) fn map(counters: &Counters) -> Pages {
        let plan = counters.plan();
        let has_probe = plan.events.events().any(|event| event.class() == Class::Probe);
        let method = if has_probe || CpuTimes::for_plan(plan).is_some() {
            ReadMethod::Kernel
        } else if plan.events.machine.is_hybrid() {
            ReadMethod::Hybrid(Vec::new())
        } else {
            ReadMethod::ByGroup
        };
        Pages { groups: PagedGroup::all_of(counters), method, was_fast: false, owner: std::process::id() }
    }

    /// Brings the events' numbers in `counts`, which came from `counters`, up to date. Returns the last group's time if
    /// that came from its page.
    #[inline]
    pub(super) fn read(&mut self, counters: &mut Counters, counts: &mut Counts) -> Result<Option<GroupTime>> {
        let ReadMethod::ByGroup = self.method else {
            return self.read_all_groups_together(counters, counts).map(|()| None);
        };
        let mut last_time = None;
        self.was_fast = true;
        for group in &self.groups {
            last_time = group.read(&mut counts.end.calls);
            if last_time.is_none() {
                self.was_fast = false;
                group.read_from_kernel(counters, &mut counts.end.calls)?;
            }
        }
        Ok(last_time)
    }

    fn read_all_groups_together(&mut self, counters: &mut Counters, counts: &mut Counts) -> Result<()> {
        let path = match &self.method {
            ReadMethod::Hybrid(baseline) if !baseline.is_empty() => {
                hybrid::advance(&self.groups, baseline, counters, &mut counts.end.calls)
            }
            _ => None,
        };
        let Some(path) = path else { return self.read_from_kernel(counters, counts) };
        self.was_fast = matches!(path, ReadPath::Pages);
        Ok(())
    }

    /// As [`Counters::read_into`]. On a hybrid machine, later reads build on this one.
    pub(super) fn read_from_kernel(&mut self, counters: &mut Counters, counts: &mut Counts) -> Result<()> {
        self.was_fast = false;
        if let ReadMethod::Hybrid(baseline) = &mut self.method {
            baseline.clear();
            self.groups.iter_mut().for_each(PagedGroup::note_version);
        }
        counters.read_into(counts)?;
        if let ReadMethod::Hybrid(baseline) = &mut self.method {
            baseline.clone_from(&counts.end.calls);
        }
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // A forked child has none of the pages, and may have mapped something else at their addresses.
        if self.owner != std::process::id() {
            self.groups.iter_mut().for_each(PagedGroup::forget_pages);
        }
    }
}
