//! Fast reads on a machine with several core types, where some group is always off its counters.
//!
//! The page of such a group has stale times, and no page says whether a group is multiplexed out or the thread is on
//! another core type. But while no page changes, the thread has stayed on its CPU with the same groups counting. So all
//! times follow from the last read by syscalls (the baseline) and the time that a counting group has run since.

use super::group::PagedGroup;
use crate::backend::count::counters::Counters;
use crate::backend::count::moment::CallState;

/// Where the groups' values came from.
pub(super) enum ReadPath {
    Pages,
    /// Groups without pages were read by syscalls.
    Mixed,
}

/// Advances `baseline` to now, into `raws`. `None` if a new baseline is needed.
pub(super) fn advance(
    groups: &[PagedGroup],
    baseline: &[CallState],
    counters: &mut Counters,
    raws: &mut [CallState],
) -> Option<ReadPath> {
    raws.copy_from_slice(baseline);
    let running = groups.iter().find(|group| group.read(raws).is_some())?;
    let first = running.calls.start;
    let passed = raws[first].enabled.saturating_sub(baseline[first].enabled);

    let mut path = ReadPath::Pages;
    for group in groups.iter().filter(|group| group.calls != running.calls) {
        let calls = group.calls.clone();
        if group.is_idle() {
            // The enabled time of a pinned group stops once the kernel has put it into the error state.
            for raw in raws[calls.clone()].iter_mut().filter(|raw| !raw.is_evicted) {
                raw.enabled += passed;
            }
        } else if group.read(raws).is_none() {
            group.read_from_kernel(counters, raws).ok()?;
            path = ReadPath::Mixed;
        }
        if group.core_type == running.core_type {
            calls.for_each(|call| add_waiting_time(&mut raws[call], &baseline[call]));
        }
    }
    if groups.iter().any(PagedGroup::has_changed) { None } else { Some(path) }
}

/// Adds the time that a call was multiplexed out. The thread has been on the call's core type throughout.
fn add_waiting_time(now: &mut CallState, then: &CallState) {
    let time_off = |raw: &CallState| raw.enabled.saturating_sub(raw.running);
    let waited = time_off(now).saturating_sub(time_off(then));
    now.waiting_on_own_cpus = then.waiting_on_own_cpus.map(|before| before + waited);
}
