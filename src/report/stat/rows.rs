//! Counts to rows: kept apart by place and by PMU, and joined over runs.

use std::collections::HashMap;

use super::options::{Aggregation, PmuRows, StatOptions};
use super::place::{Place, Places};
use super::row::{Identity, Row};
use crate::backend::count::counts::{Counts, Part, Total};
use crate::backend::count::reading::Reading;
use crate::base::attr::Field;
use crate::base::sorting;
use crate::compile::events::Event;
use crate::machine::pmu::Role;

/// The rows of one run, or one interval.
pub(super) fn of_counts(counts: &Counts, options: &StatOptions, places: &Places) -> Vec<Row> {
    let plan = counts.plan();
    let online = plan.events.machine.online_cpus().ok();
    let first_cpu = plan.target.cpus.as_ref().or(online).and_then(|cpus| cpus.first());
    let splitter = Splitter { options, places, first_cpu };
    let mut rows = Vec::with_capacity(counts.totals().len());
    for total in counts.totals() {
        splitter.add_rows(total, &mut rows);
    }
    if options.persona.has_perf_layout && plan.events.machine.is_hybrid() {
        // perf gives all of a group on one core type, and then on the next. Scripts find rows by their position.
        sorting::sort_by_key(&mut rows, |row| row.event);
    }
    rows
}

/// Adds the readings of a later run to `rows`.
pub(super) fn join(rows: &mut Vec<Row>, later: Vec<Row>) {
    join_by(rows, later, |row| (row.mention, row.place), |row, later| row.readings.extend(later.readings));
}

/// Lines of different runs are the same line if they have the same subject and place, and as many such lines before.
pub(super) fn join_by<T>(
    lines: &mut Vec<T>,
    later: Vec<T>,
    identify: fn(&T) -> (usize, Place),
    merge: fn(&mut T, T),
) {
    let keys = |lines: &[T]| {
        let mut seen: HashMap<(usize, Place), usize> = HashMap::new();
        let key = |(subject, place)| {
            // Each run of a command has another thread.
            let place = if matches!(place, Place::Thread(_)) { Place::Everywhere } else { place };
            (subject, place, *seen.entry((subject, place)).and_modify(|count| *count += 1).or_default())
        };
        lines.iter().map(identify).map(key).collect::<Vec<_>>()
    };
    let positions: HashMap<_, usize> = keys(lines).into_iter().zip(0..).collect();
    for (key, line) in keys(&later).into_iter().zip(later) {
        match positions.get(&key) {
            Some(&position) => merge(&mut lines[position], line),
            None => lines.push(line),
        }
    }
}

struct Splitter<'a> {
    options: &'a StatOptions,
    places: &'a Places,
    first_cpu: Option<u32>,
}

/// Sorts the PMUs of one event as people count: `uncore_cha_2` before `uncore_cha_10`.
type PmuKey<'a> = (usize, &'a str);

/// The sum of some parts, and one of them to speak for all.
struct Bundle<'a> {
    first: Part<'a>,
    reading: Reading,
}

impl Splitter<'_> {
    fn place(&self, part: &Part<'_>) -> Place {
        let event = part.event();
        // As in perf, a figure such as `duration_time` is shown with the first CPU.
        let cpu = part.cpu().or(self.first_cpu.filter(|_| !event.class().is_opened()));
        let is_per_core = self.options.aggregation == Aggregation::Cpu
            && event.resolved().settings.as_ref().is_some_and(|settings| settings.per_core);
        let whole_core = cpu.filter(|_| is_per_core).and_then(|cpu| self.places.whole_core_of(cpu));
        whole_core.unwrap_or_else(|| self.places.of(cpu, part.thread()))
    }

    fn own_pmu<'a>(&self, event: Event<'a>) -> Option<PmuKey<'a>> {
        let has_own_row = match self.options.pmu_rows {
            PmuRows::Merged => false,
            PmuRows::All => true,
            PmuRows::CoreTypes => is_on_one_core_type(event),
        };
        has_own_row.then(|| (event.pmu().len(), event.pmu()))
    }

    fn add_rows(&self, total: Total<'_>, rows: &mut Vec<Row>) {
        let mut by_pmu = bundles(total, |part| (self.place(part), self.own_pmu(part.event())));
        let has_several_pmus = || total.parts().any(|part| part.event().id() != total.event().id());
        let shows_totals = self.options.has_own_table()
            && self.options.pmu_rows == PmuRows::CoreTypes
            && self.options.aggregation != Aggregation::Cpu
            && is_on_one_core_type(total.event())
            && has_several_pmus();
        let totals = if shows_totals { bundles(total, |part| self.place(part)) } else { Vec::new() };
        let mut totals = totals.into_iter().peekable();

        if self.options.aggregation == Aggregation::Cpu {
            // perf gives all CPUs of one PMU, and then those of the next.
            sorting::sort_by_key(&mut by_pmu, |&((place, pmu), _)| (pmu, place));
        }
        let whole_name = total.name();
        for ((place, pmu), bundle) in by_pmu {
            if let Some((_, sum)) = totals.next_if(|&(own_place, _)| own_place == place) {
                rows.push(self.row(place, whole_name.clone(), &sum, false));
            }
            // A metric has an event for each core type even where rows are merged.
            let is_one_types = total.event().resolved().is_for_own_cpus && is_on_one_core_type(total.event());
            let name = if pmu.is_some() || is_one_types { bundle.first.name() } else { whole_name.clone() };
            let is_core_type = is_on_one_core_type(total.event()) && (pmu.is_some() || !has_several_pmus());
            let row = Row { is_detail: shows_totals, ..self.row(place, name, &bundle, is_core_type) };
            match place {
                Place::WholeCore(at) if self.options.repeats_core_sums => {
                    rows.extend(
                        self.places
                            .cpus_at(at)
                            .into_iter()
                            .map(|cpu| Row { place: Place::Cpu(cpu), ..row.clone() }),
                    );
                }
                _ => rows.push(row),
            }
        }
    }

    fn row(&self, place: Place, name: String, bundle: &Bundle<'_>, is_core_type: bool) -> Row {
        let event = bundle.first.event();
        let is_perfs_time = self.options.persona.has_perf_layout && !event.class().is_opened();
        Row {
            place,
            name,
            unit: if is_perfs_time { "" } else { event.unit() }.to_owned(),
            cgroup: bundle.first.cgroup().map(|path| path.to_string_lossy().into_owned()),
            mention: event.written_index(),
            event: event.index(),
            identity: Identity {
                class: event.class(),
                generic: event.generic(),
                core_type: event.cpus().first().filter(|_| is_core_type),
                filters: Field::EXCLUDES.map(|field| event.resolved().attr.has(field)),
            },
            is_detail: false,
            has_decimals: event.scale().fract() != 0.0,
            readings: vec![if self.options.unscaled {
                bundle.reading.unscaled(event.scale())
            } else {
                bundle.reading
            }],
            rate: None,
        }
    }
}

fn is_on_one_core_type(event: Event<'_>) -> bool {
    event.resolved().pmu.role == Role::Core && event.list().machine.is_hybrid()
}

/// The sums of the parts that have the same `key`, in the order of the keys.
fn bundles<'a, K: Ord + Copy>(total: Total<'a>, key: impl Fn(&Part<'a>) -> K) -> Vec<(K, Bundle<'a>)> {
    let alone = |part| (key(&part), Bundle { first: part, reading: part.reading() });
    let mut bundles = Vec::from_iter(total.parts().map(alone));
    if !bundles.is_sorted_by_key(|&(key, _)| key) {
        sorting::sort_by_key(&mut bundles, |&(key, _)| key);
    }
    bundles.dedup_by(|(key, later), (earlier_key, earlier)| {
        if key == earlier_key {
            earlier.reading = earlier.reading.plus(later.reading);
        }
        key == earlier_key
    });
    bundles
}
