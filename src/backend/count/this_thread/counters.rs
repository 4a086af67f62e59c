//! Opens events on the calling thread, and chooses for each read between the mmap pages and `read(2)`.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::group::PagedGroup;
use super::hybrid::{self, ReadPath};
use super::stopwatch::Stopwatch;
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::count::moment::CallState;
use crate::backend::count::tool_events::CpuTimes;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::arch::Arch;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::events::{Event, EventList};
use crate::machine::pmu::Role;

/// Events that count the calling thread from when they are opened. The thread reads them without a syscall where the
/// kernel allows that, and otherwise gets the same counts from `read(2)`.
///
/// ```
/// # fn main() -> Result<(), evc::Error> {
/// # let Ok(_) = evc::ThreadCounters::open(&"faults:u".parse()?) else { return Ok(()) };
/// let mut counters = evc::ThreadCounters::open(&"faults:u".parse()?)?;
/// let (sum, counts) = counters.measure(|| (0..1000u64).sum::<u64>())?;
/// print!("{counts}");
/// # Ok(()) }
/// ```
///
/// A counter can be read only on its own CPU, so this type is neither `Send` nor `Sync`:
///
/// ```compile_fail,E0277
/// fn hand_over(counters: evc::ThreadCounters) {
///     std::thread::spawn(move || drop(counters));
/// }
/// ```
/// ```compile_fail,E0277
/// fn lend(counters: &'static evc::ThreadCounters) {
///     std::thread::spawn(move || counters.was_fast());
/// }
/// ```
///
/// The child of a `fork` must neither use nor drop it: the kernel does not copy the pages.
pub struct ThreadCounters {
    groups: Vec<PagedGroup>,
    counters: Counters,
    method: ReadMethod,
    stopwatch: Stopwatch,
    was_fast: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

enum ReadMethod {
    /// Each group is read from its pages, or else by a syscall.
    ByGroup,
    /// Holds the last read of all groups by syscalls. Fast reads build on it until a page changes.
    Hybrid(Vec<CallState>),
    /// `user_time` and `system_time` are counted, which no page has.
    Kernel,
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

impl ThreadCounters {
    /// Opens `events` on the calling thread, and starts them.
    ///
    /// # Errors
    /// As for [`Plan::counting`] and [`Plan::open`].
    pub fn open(events: &EventList) -> Result<ThreadCounters> {
        let plan = Plan::counting(events, &Target::this_thread())?.adjust_attrs(ask_for_user_access)?;
        refuse_inheritance(&plan)?;
        let mut counters = plan.open()?;
        let groups = PagedGroup::all_of(&counters);
        let method = match CpuTimes::for_plan(&plan) {
            Some(_) => ReadMethod::Kernel,
            None if events.machine.is_hybrid() => ReadMethod::Hybrid(Vec::new()),
            None => ReadMethod::ByGroup,
        };
        let stopwatch = Stopwatch::start();
        counters.enable()?;
        Ok(ThreadCounters {
            groups,
            counters,
            method,
            stopwatch,
            was_fast: false,
            _stays_on_its_thread: PhantomData,
        })
    }

    /// As [`Counters::notes`].
    pub fn notes(&self) -> &[Diagnostic] {
        self.counters.notes()
    }

    /// The counts since opening, in newly allocated memory. [`Counts::since`] gives those between two reads.
    ///
    /// # Errors
    /// If a descriptor cannot be read.
    pub fn read(&mut self) -> Result<Counts> {
        let (layout, end) = (Arc::clone(&self.counters.layout), self.counters.latest.clone());
        let mut counts = Counts { layout, start: None, end };
        self.read_into(&mut counts).map(|()| counts)
    }

    /// As [`read`](Self::read), into counts that came from it. This is the fast way.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    #[inline]
    pub fn read_into(&mut self, counts: &mut Counts) -> Result<()> {
        if !Arc::ptr_eq(&counts.layout, &self.counters.layout) || counts.start.is_some() {
            return self.read_from_kernel(counts);
        }
        let ReadMethod::ByGroup = self.method else { return self.read_all_groups_together(counts) };
        let mut last_time = None;
        self.was_fast = true;
        for group in &self.groups {
            last_time = group.read(&mut counts.end.calls);
            if last_time.is_none() {
                self.was_fast = false;
                group.read_from_kernel(&mut self.counters, &mut counts.end.calls)?;
            }
        }
        counts.end.times.elapsed = match last_time {
            Some(time) => self.stopwatch.elapsed_at(time),
            None => self.stopwatch.elapsed(),
        };
        Ok(())
    }

    fn read_all_groups_together(&mut self, counts: &mut Counts) -> Result<()> {
        let path = match &self.method {
            ReadMethod::Hybrid(baseline) if !baseline.is_empty() => {
                hybrid::advance(&self.groups, baseline, &mut self.counters, &mut counts.end.calls)
            }
            _ => None,
        };
        let Some(path) = path else { return self.read_from_kernel(counts) };
        self.was_fast = matches!(path, ReadPath::Pages);
        counts.end.times.elapsed = self.stopwatch.elapsed();
        Ok(())
    }

    /// As [`read_into`](Self::read_into), but always by syscalls. Use it to compare the two ways.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn read_from_kernel(&mut self, counts: &mut Counts) -> Result<()> {
        self.was_fast = false;
        if let ReadMethod::Hybrid(baseline) = &mut self.method {
            baseline.clear();
            self.groups.iter_mut().for_each(PagedGroup::note_version);
        }
        self.counters.read_into(counts)?;
        if let ReadMethod::Hybrid(baseline) = &mut self.method {
            baseline.clone_from(&counts.end.calls);
        }
        counts.end.times.elapsed = self.stopwatch.elapsed();
        Ok(())
    }

    /// Whether the last read needed no system call.
    pub fn was_fast(&self) -> bool {
        self.was_fast
    }
}

impl fmt::Debug for ThreadCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadCounters").field("plan", self.counters.plan()).finish_non_exhaustive()
    }
}
