//! Which events share a table, and which groups of metrics each table has.

use super::description::{Description, RecordedEvent};
use crate::metric::portable::PortableMetric;

/// Events whose samples add up: those of one name on all core types, or all samplers of metrics.
pub(super) struct EventFamily {
    /// The name without a core PMU, as in `cycles:P`.
    pub common_name: String,
    /// The different names of its events in the file.
    pub names: Vec<String>,
}

impl EventFamily {
    pub(super) fn name(&self) -> &str {
        if let [only] = &self.names[..] { only } else { &self.common_name }
    }
}

/// The rows of a family, or of one core type of it if it has metrics, which differ between core types.
pub(super) struct TablePlan {
    pub family: usize,
    pub core_type: Option<String>,
    /// The metrics of each group.
    pub groups: Vec<Vec<PortableMetric>>,
}

/// Where the samples of an event go.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub table: usize,
    /// The position among the table's groups, if the event samples metrics.
    pub group: Option<usize>,
}

#[derive(Default)]
pub(super) struct Tables {
    pub families: Vec<EventFamily>,
    pub plans: Vec<TablePlan>,
    /// For each event. `None` if another event was asked for.
    seats: Vec<Option<Seat>>,
}

impl Tables {
    /// A pipe can bring new events at any time, so this first seats any that are new.
    pub(super) fn seat(
        &mut self,
        event: usize,
        description: &Description,
        wanted: Option<&str>,
    ) -> Option<Seat> {
        while self.seats.len() < description.events.len() {
            let next = &description.events[self.seats.len()];
            let seat = wanted.is_none_or(|wanted| is_called(&next.name, wanted)).then(|| self.add(next));
            self.seats.push(seat);
        }
        self.seats[event]
    }

    fn add(&mut self, event: &RecordedEvent) -> Seat {
        let common_name = without_core_pmu(&event.name);
        let family = find_or_add(
            &mut self.families,
            |family| family.common_name == common_name,
            || EventFamily { common_name: common_name.clone(), names: Vec::new() },
        );
        find_or_add(&mut self.families[family].names, |name| *name == event.name, || event.name.clone());
        let core_type = event.metrics.first().and_then(|metric| metric.core_type.clone());
        let table = find_or_add(
            &mut self.plans,
            |plan| plan.family == family && plan.core_type == core_type,
            || TablePlan { family, core_type: core_type.clone(), groups: Vec::new() },
        );
        let groups = &mut self.plans[table].groups;
        let group = (!event.metrics.is_empty())
            .then(|| find_or_add(groups, |group| *group == event.metrics, || event.metrics.clone()));
        Seat { table, group }
    }
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl FnMut(&T) -> bool, make: impl FnOnce() -> T) -> usize {
    items.iter().position(is_it).unwrap_or_else(|| {
        items.push(make());
        items.len() - 1
    })
}

/// Whether the event `name` is `wanted`, which may leave out its core PMU and its modifiers.
pub(super) fn is_called(name: &str, wanted: &str) -> bool {
    let common_name = without_core_pmu(name);
    let has_only_modifiers = |rest: &str| {
        let letters = rest.strip_prefix(':').or(Some(rest).filter(|_| wanted.ends_with('/')));
        rest.is_empty()
            || letters.is_some_and(|letters| letters.chars().all(|letter| "ukhpPGHSDIWe".contains(letter)))
    };
    [name, &common_name].iter().any(|name| name.strip_prefix(wanted).is_some_and(has_only_modifiers))
}

/// `cpu_atom/cycles/P` and `cpu_atom/cycles:P/` become `cycles:P`. A code means another event on each core type, and
/// keeps its PMU.
fn without_core_pmu(name: &str) -> String {
    let [pmu, terms, modifiers] = name.split('/').collect::<Vec<_>>()[..] else { return name.to_owned() };
    let first = terms.split([',', ':']).next().unwrap_or_default();
    let is_raw = first
        .strip_prefix('r')
        .is_some_and(|code| code.chars().all(|digit| digit.is_ascii_hexdigit() || digit == 'x'));
    let is_core = ["cpu_", "armv", "apple_"].iter().any(|start| pmu.starts_with(start));
    match (terms.split_once(','), modifiers) {
        _ if !is_core || is_raw || first.contains('=') => name.to_owned(),
        (Some((event, terms)), _) => format!("{event}/{terms}/{modifiers}"),
        (None, "") => terms.to_owned(),
        (None, _) => format!("{terms}:{modifiers}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_types_share_a_name_but_not_a_code() {
        for (name, common) in [
            ("cpu_atom/cycles/P", "cycles:P"),
            ("cpu_core/cycles:P/", "cycles:P"),
            ("armv8_cortex_a55/cycles,period=9/u", "cycles/period=9/u"),
            ("cpu_core/event=0x12/", "cpu_core/event=0x12/"),
            ("cpu_core/r12/", "cpu_core/r12/"),
            ("msr/tsc/", "msr/tsc/"),
        ] {
            assert_eq!(without_core_pmu(name), common);
        }
        assert!(
            is_called("cpu_atom/cycles/P", "cycles") && is_called("cpu_atom/cycles/P", "cpu_atom/cycles/")
        );
        assert!(!is_called("sched:sched_switch", "sched") && !is_called("cycles-t", "cycles"));
    }
}
