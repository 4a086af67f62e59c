//! Divides one event's total into rows, by place and by PMU.

use std::path::Path;
use std::sync::Arc;

use super::count_row::{CountRow, Counted};
use super::key::{Key, Label, Pmus, What};
use super::options::{Aggregation, PmuRows, RowOptions};
use super::place::{Place, Places};
use crate::backend::count::counts::{Part, Total};
use crate::backend::count::reading::Reading;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::compile::events::Event;
use crate::machine::pmu::Role;

/// Makes the rows of one pass.
pub(super) struct Splitter<'a> {
    pub options: &'a RowOptions,
    pub places: &'a Places,
    pub plan: &'a Plan,
    pub was_asked_for_tasks: bool,
}

/// A total, with what its rows share.
pub(super) struct LabelledTotal<'a> {
    pub total: Total<'a>,
    pub label: &'a Label,
    /// The position of its written event in the list of all events.
    pub mention: usize,
    pub cgroup: Option<Arc<Path>>,
}

/// Sorts the PMUs of one event as people count: `uncore_cha_2` before `uncore_cha_10`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PmuOrder<'a> {
    length: usize,
    name: &'a str,
}

/// The sum of the parts that have one key, with the first of them to describe all.
struct Bundle<'a, K> {
    key: K,
    first: Part<'a>,
    reading: Reading,
}

/// `place` as a key has it.
pub(super) fn place_in_key(place: Place, plan: &Plan) -> Place {
    match (place, &plan.target.scope) {
        (Place::Thread(_), Scope::Command(_)) => Place::Everywhere,
        _ => place,
    }
}

impl Splitter<'_> {
    fn place(&self, part: &Part<'_>) -> Place {
        let event = part.event();
        let mut cpu = part.cpu();
        if cpu.is_none() && !event.class().is_opened() {
            // As in perf, a tool event such as `duration_time` is shown with the first CPU.
            let online = self.plan.events.machine.online_cpus().ok();
            cpu = self.plan.target.cpus.as_ref().or(online).and_then(CpuSet::first);
        }
        let is_per_core = self.options.aggregation == Aggregation::Cpu
            && event.resolved().settings.as_ref().is_some_and(|settings| settings.per_core);
        let whole_core = if is_per_core { cpu.and_then(|cpu| self.places.whole_core_of(cpu)) } else { None };
        whole_core.unwrap_or_else(|| self.places.of(cpu, part.thread()))
    }

    /// The PMU of `event`, if that gets a row of its own.
    fn own_pmu<'a>(&self, event: Event<'a>) -> Option<PmuOrder<'a>> {
        let has_own_row = match self.options.pmu_rows {
            PmuRows::Merged => false,
            PmuRows::All => true,
            PmuRows::CoreTypes => is_on_one_core_type(event),
        };
        has_own_row.then(|| PmuOrder { length: event.pmu().len(), name: event.pmu() })
    }

    pub(super) fn add_rows(&self, labelled: &LabelledTotal<'_>, rows: &mut Vec<CountRow>) {
        let (total, options) = (labelled.total, self.options);
        let mut by_pmu = bundles(total, |part| (self.place(part), self.own_pmu(part.event())));
        if options.aggregation == Aggregation::Cpu {
            // perf gives all CPUs of one PMU, and then those of the next.
            sorting::sort_by_key(&mut by_pmu, |bundle| (bundle.key.1, bundle.key.0));
        }
        let has_totals = options.totals_core_types
            && options.pmu_rows == PmuRows::CoreTypes
            && options.aggregation != Aggregation::Cpu
            && is_on_one_core_type(total.event())
            && total.events().nth(1).is_some();
        let totals = if has_totals { bundles(total, |part| self.place(part)) } else { Vec::new() };
        let mut totals = totals.into_iter().peekable();

        for bundle in by_pmu {
            let (place, pmu) = bundle.key;
            if let Some(sum) = totals.next_if(|sum| sum.key == place) {
                rows.push(self.sum_row(labelled, place, &sum));
            }
            let row = match pmu {
                Some(_) => CountRow { is_detail: has_totals, ..self.pmu_row(labelled, place, &bundle) },
                None => self.sum_row(labelled, place, &bundle),
            };
            match place {
                Place::WholeCore(core) if options.repeats_core_sums => {
                    for place in self.places.cpus_at(core).into_iter().map(Place::Cpu) {
                        rows.push(CountRow { place, key: Key { place, ..row.key.clone() }, ..row.clone() });
                    }
                }
                _ => rows.push(row),
            }
        }
    }

    /// The rows of an event that metrics count on each core type, summed over the types.
    pub(super) fn add_core_type_sums(&self, labelled: &LabelledTotal<'_>, rows: &mut Vec<CountRow>) {
        for bundle in bundles(labelled.total, |part| self.place(part)) {
            let mut row = self.sum_row(labelled, bundle.key, &bundle);
            if let What::Event { pmus, .. } = &mut row.key.what {
                *pmus = Pmus::EachCoreType;
            }
            rows.push(row);
        }
    }

    /// A row for all PMUs of a total.
    fn sum_row<K>(&self, labelled: &LabelledTotal<'_>, place: Place, bundle: &Bundle<'_, K>) -> CountRow {
        let (total, event) = (labelled.total, labelled.total.event());
        let cpus = total.events().fold(CpuSet::default(), |cpus, event| cpus.union(event.cpus()));
        let mut row = self.row(labelled, place, bundle, Pmus::AllLike(event.resolved().pmu.kind), &cpus);
        row.name = total.name();
        row.aliases = total.written_names();
        if total.events().nth(1).is_some() {
            row.core_type = None;
        }
        self.tell_from_namesakes(labelled, row)
    }

    /// A row for one PMU of a total.
    fn pmu_row<K>(&self, labelled: &LabelledTotal<'_>, place: Place, bundle: &Bundle<'_, K>) -> CountRow {
        let event = bundle.first.event();
        let mut row = self.row(labelled, place, bundle, Pmus::Only(event.resolved().pmu.kind), event.cpus());
        row.name = bundle.first.name();
        if labelled.total.events().nth(1).is_none() {
            row.aliases = labelled.total.written_names();
        }
        self.tell_from_namesakes(labelled, row)
    }

    /// Adds its group's modifiers to the name of a row that would otherwise be named as a different event is.
    fn tell_from_namesakes(&self, labelled: &LabelledTotal<'_>, mut row: CountRow) -> CountRow {
        if labelled.label.has_namesake && !self.options.persona.has_perf_layout {
            row.name = labelled.total.event().with_group_filters(row.name);
            row.aliases.insert(0, row.name.clone());
        }
        row
    }

    fn row<K>(
        &self,
        labelled: &LabelledTotal<'_>,
        place: Place,
        bundle: &Bundle<'_, K>,
        pmus: Pmus,
        cpus: &CpuSet,
    ) -> CountRow {
        let (part, event) = (bundle.first, bundle.first.event());
        let excludes = Field::EXCLUDES.map(|field| part.attr().has(field));
        let what = What::Event { written: Arc::clone(&labelled.label.written), pmus, excludes };
        let is_tool_event = !event.class().is_opened();
        let has_no_unit = is_tool_event && self.options.persona.has_perf_layout;
        let reading =
            if self.options.unscaled { bundle.reading.unscaled(event.scale()) } else { bundle.reading };
        CountRow {
            key: Key { what, place: place_in_key(place, self.plan), cgroup: labelled.cgroup.clone() },
            place,
            name: String::new(),
            aliases: Vec::new(),
            unit: if has_no_unit { "" } else { event.unit() }.to_owned(),
            mention: labelled.mention,
            event: event.index(),
            counted: Counted {
                class: event.class(),
                generic: event.generic(),
                cpus: self
                    .plan
                    .target
                    .cpus
                    .as_ref()
                    .map_or_else(|| cpus.clone(), |wanted| cpus.intersection(wanted)),
                excludes,
                is_level: event.is_snapshot(),
                has_children: part.attr().has(Field::INHERIT),
                is_system_wide: self.was_asked_for_tasks
                    && !is_tool_event
                    && part.cpu().is_some()
                    && part.thread().is_none(),
            },
            core_type: is_on_one_core_type(event).then(|| event.pmu().to_owned()),
            is_detail: false,
            has_decimals: event.scale().fract() != 0.0,
            readings: vec![reading],
            runs: 1,
            rate: None,
        }
    }
}

fn is_on_one_core_type(event: Event<'_>) -> bool {
    event.resolved().pmu.role == Role::Core && event.list().machine.is_hybrid()
}

/// The sums of the parts that have the same `key`, in the order of the keys.
fn bundles<'a, K: Ord + Copy>(total: Total<'a>, key: impl Fn(&Part<'a>) -> K) -> Vec<Bundle<'a, K>> {
    let alone = |part| Bundle { key: key(&part), first: part, reading: part.reading() };
    let mut bundles = Vec::from_iter(total.parts().map(alone));
    sorting::sort_by_key(&mut bundles, |bundle| bundle.key);
    bundles.dedup_by(|later, earlier| {
        if later.key == earlier.key {
            earlier.reading = earlier.reading.plus(later.reading);
        }
        later.key == earlier.key
    });
    bundles
}
