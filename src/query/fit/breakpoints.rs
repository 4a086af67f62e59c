//! What the debug registers can watch, and how many of them there are.

use super::answer::{GroupFit, Verdict};
use super::finding::{Cause, Finding};
use super::model::{CounterModel, Demand};
use crate::base::arch::Arch;
use crate::base::attr::Field;
use crate::base::attr::abi::access;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;

/// Why the breakpoint `event` cannot be set, or can be set only on some CPUs. Returns `None` for any other event.
pub(super) fn fault(list: &EventList, event: EventId) -> Option<Finding> {
    if list[event].class != Class::Breakpoint {
        return None;
    }
    let (attr, arch) = (&list[event].attr, list.machine.architecture());
    let [_, address, length, ..] = attr.config_words();
    let code_length = if arch == Arch::X86_64 { 8 } else { 4 };
    let (verdict, words) = match attr.value(Field::BP_TYPE) {
        0 | 5.. => (Verdict::DoesNotFit, "must watch either data or an instruction"),
        access::READ if arch.is_x86() => {
            (Verdict::DoesNotFit, "watches only reads, which x86 does not support")
        }
        access::EXECUTE if length == code_length => return None,
        wanted if wanted == access::EXECUTE || ![1, 2, 4, 8].contains(&length) => {
            (Verdict::Unknown, "has a length that few CPUs support")
        }
        _ if address % length == 0 => return None,
        _ => {
            let verdict = if arch.is_x86() { Verdict::DoesNotFit } else { Verdict::Unknown };
            (verdict, "has an address that is not a multiple of its length")
        }
    };
    Some(Finding::new(verdict, Cause::Breakpoint(words), &[event]))
}

/// Breakpoints take their slots when they are opened, whatever their groups, and are never multiplexed.
pub(super) fn share_slots(list: &EventList, groups: &mut [GroupFit]) {
    // arm64 has one set of slots for code, and another for data.
    let is_in_second_set = |&event: &EventId| {
        list.machine.architecture() == Arch::Arm64
            && list[event].attr.value(Field::BP_TYPE) == access::EXECUTE
    };
    let breakpoints = list.events().filter(|event| event.class() == Class::Breakpoint).map(Event::id);
    let (second, first): (Vec<EventId>, Vec<EventId>) = breakpoints.partition(is_in_second_set);
    for users in [first, second] {
        let Some(finding) = shortage(list, &users) else { continue };
        for group in groups.iter_mut().filter(|group| group.verdict < finding.verdict) {
            if group.events().any(|index| users.binary_search(&EventId::at(index)).is_ok()) {
                finding.overrule(group, list);
            }
        }
    }
}

fn shortage(list: &EventList, users: &[EventId]) -> Option<Finding> {
    let Some(model) = CounterModel::new(&list.machine, &list[*users.first()?].pmu) else {
        return Some(Finding::new(Verdict::Unknown, Cause::NoBreakpointFacts, users));
    };
    let demands: Vec<Demand> =
        users.iter().filter_map(|&user| model.demand(&list[user], user).ok()).collect();
    model.obstacle(&demands.iter().collect::<Vec<_>>())
}
