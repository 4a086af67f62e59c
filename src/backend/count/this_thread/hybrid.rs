//! Fast reads on a machine with several core types, where some group is always off its counters.
//!
//! The page of such a group has stale times, and no page tells waiting for a counter from being on another core type.
//! But as long as no page changes, the thread has stayed on its CPU with the same groups counting. So all follows from
//! the kernel's last answer, and the time that a counting group has run since.

use super::group::Group;
use crate::backend::count::counters::Counters;
use crate::backend::count::moment::Raw;

/// Where the groups' values came from.
pub(super) enum Source {
    Pages,
    /// Those of groups without pages came from the kernel.
    Mixed,
}

/// Brings `raws` from the kernel's last whole answer up to now. `None` if it takes a new one.
pub(super) fn advance(
    groups: &[Group],
    answer: &[Raw],
    counters: &mut Counters,
    raws: &mut [Raw],
) -> Option<Source> {
    raws.copy_from_slice(answer);
    let witness = groups.iter().find(|group| group.read(raws).is_some())?;
    let first = witness.calls.start;
    let passed = raws[first].enabled.saturating_sub(answer[first].enabled);

    let mut source = Source::Pages;
    for group in groups.iter().filter(|group| group.calls != witness.calls) {
        let calls = group.calls.clone();
        if group.is_idle() {
            // The time of a pinned group that the kernel has given up on stands still.
            for raw in raws[calls.clone()].iter_mut().filter(|raw| !raw.is_evicted) {
                raw.enabled += passed;
            }
        } else if group.read(raws).is_none() {
            group.read_from_kernel(counters, raws).ok()?;
            source = Source::Mixed;
        }
        if group.core_type == witness.core_type {
            calls.for_each(|call| book_waiting(&mut raws[call], &answer[call]));
        }
    }
    (!groups.iter().any(Group::has_changed)).then_some(source)
}

/// For a call of the core type that the thread has been on all the while.
fn book_waiting(now: &mut Raw, then: &Raw) {
    let time_off = |raw: &Raw| raw.enabled.saturating_sub(raw.running);
    let waited = time_off(now).saturating_sub(time_off(then));
    now.waiting_on_own_cpus = then.waiting_on_own_cpus.map(|before| before + waited);
}
