//! What must hold of a measurement's rows for any mixture of events, metrics, targets and aggregations.

use std::collections::HashMap;

use evc::{Aggregation, Key, Machine, Measurement, MetricRequest, PmuRows, Row, Run, State, Summary, Target};
use fastrand::Rng;

use crate::common::model;
use crate::steady::{Kernel, measure};

const EVENTS: [&str; 12] = [
    "cycles",
    "instructions",
    "cycles:u",
    "{cycles,instructions}",
    "{cycles}:k",
    "{branches,branch-misses}:u",
    "branches",
    "task-clock",
    "faults",
    "faults/no-inherit/",
    "cs",
    "cycles/name=faults/",
];
const FORMULAS: [&str; 6] = [
    "a=instructions / cycles",
    "b=cycles",
    "c=faults + 2 * faults@no\\-inherit@",
    "d=cycles:u / cycles",
    "e=cycles / task\\-clock",
    "f=branch\\-misses:u / branches:u + cs",
];
const AGGREGATIONS: [Aggregation; 7] = [
    Aggregation::Cpu,
    Aggregation::Core,
    Aggregation::Cache(None),
    Aggregation::Cluster,
    Aggregation::Die,
    Aggregation::Socket,
    Aggregation::Node,
];

#[derive(Clone, Debug)]
struct Mixture {
    machine: Machine,
    target: Target,
    events: Vec<&'static str>,
    formulas: Vec<&'static str>,
    aggregation: Aggregation,
    pmu_rows: PmuRows,
}

fn mixtures() -> impl Iterator<Item = (Mixture, Rng)> {
    let machines = [(model("alderlake"), "14-17"), (model("amdzen4"), "0-2,9")];
    (0..120).map(move |seed| {
        let mut dice = Rng::with_seed(seed);
        let (machine, cpus) = dice.choice(&machines).unwrap().clone();
        let (target, places) = match dice.bool() {
            true => (Target::system().on_cpus(cpus.parse().unwrap()), *dice.choice(&AGGREGATIONS).unwrap()),
            false => (Target::threads([7, 8]), Aggregation::Thread),
        };
        let (events, formulas) = (dice.usize(1..5), dice.usize(..3));
        let mixture = Mixture {
            machine,
            target,
            events: Vec::from_iter((0..events).map(|_| *dice.choice(&EVENTS).unwrap())),
            formulas: dice.choose_multiple(FORMULAS, formulas),
            aggregation: if dice.bool() { places } else { Aggregation::Whole },
            pmu_rows: *dice.choice(&[PmuRows::Merged, PmuRows::CoreTypes, PmuRows::All]).unwrap(),
        };
        (mixture, dice)
    })
}

impl Mixture {
    fn measurement(&self) -> Measurement {
        let events = self.machine.compile(&self.events.join(",")).unwrap();
        let measurement = Measurement::new(&self.machine)
            .events(&events)
            .aggregation(self.aggregation)
            .pmu_rows(self.pmu_rows);
        match self.formulas.is_empty() {
            true => measurement,
            false => measurement.metrics(
                self.formulas.iter().fold(MetricRequest::new(), |request, text| request.define(text)),
            ),
        }
    }

    fn run(&self) -> Run {
        measure(&self.machine, &self.measurement(), &self.target)
    }
}

/// Each row's value by its key. No two rows may have one key, and under this kernel all are exact.
fn values<'a>(rows: impl Iterator<Item = Row<'a>>) -> HashMap<Key, f64> {
    let mut values = HashMap::new();
    for row in rows {
        assert_eq!(row.state(), State::Exact, "{row:?}");
        assert_eq!(
            values.insert(row.key().clone(), row.value().unwrap()),
            None,
            "{row:?} has the key of another row"
        );
    }
    values
}

fn is_event(row: &Row<'_>) -> bool {
    !row.readings().is_empty()
}

fn assert_close(one: f64, other: f64, context: &impl std::fmt::Debug) {
    assert!((one - other).abs() <= 1e-9 * one.abs(), "{one} is not {other}: {context:#?}");
}

#[test]
fn adding_an_event_or_a_metric_changes_no_other_row() {
    for (mixture, mut dice) in mixtures() {
        let (mut more_events, mut more_metrics) = (mixture.clone(), mixture.clone());
        more_events.events.insert(dice.usize(..=mixture.events.len()), *dice.choice(&EVENTS).unwrap());
        more_metrics
            .formulas
            .extend(FORMULAS.iter().filter(|text| !mixture.formulas.contains(text)).nth(dice.usize(..4)));
        let (own, run) = (Mixture { formulas: Vec::new(), ..mixture.clone() }.run(), mixture.run());
        for larger in [more_events, more_metrics] {
            // A metric's events may move into a row of the user's, so only the user's events and the metrics must stay.
            let after = values(larger.run().rows());
            for (key, value) in values(own.rows().chain(run.rows().filter(|row| !is_event(row)))) {
                assert_close(value, after.get(&key).copied().unwrap_or(f64::NAN), &(&key, &larger));
            }
        }
    }
}

#[test]
fn the_rows_of_any_aggregation_add_up_to_the_total() {
    for (mixture, _) in mixtures() {
        let whole = Mixture { aggregation: Aggregation::Whole, pmu_rows: PmuRows::Merged, ..mixture.clone() };
        let sum = |run: Run, unit: &str| {
            run.rows().filter(|row| is_event(row) && row.unit() == unit).filter_map(Row::value).sum()
        };
        for unit in ["", "msec"] {
            assert_close(sum(whole.run(), unit), sum(mixture.run(), unit), &mixture);
        }
    }
}

#[test]
fn intervals_add_up_to_the_summary() {
    for (mixture, _) in mixtures() {
        let (machine, measurement) = (&mixture.machine, mixture.measurement());
        let mut meter = Kernel::default().open(machine, &measurement, &mixture.target, &[1, 1, 3, 3, 7, 7]);
        let mut sums: HashMap<Key, f64> = HashMap::new();
        for _ in 0..3 {
            for (key, value) in values(meter.read().unwrap().rows().filter(is_event)) {
                *sums.entry(key).or_default() += value;
            }
            meter.reset().unwrap();
        }
        let whole = Kernel::default().open(machine, &measurement, &mixture.target, &[7]).read().unwrap();
        let whole = values(whole.rows().filter(is_event));
        assert_eq!(whole.len(), sums.len());
        whole.iter().for_each(|(key, &value)| assert_close(value, sums[key], &mixture));
    }
}

#[test]
fn runs_are_joined_by_key_whatever_the_order_of_their_events() {
    for (mixture, mut dice) in mixtures() {
        let mixture = Mixture { formulas: Vec::new(), ..mixture };
        let mut shuffled = mixture.clone();
        dice.shuffle(&mut shuffled.events);
        let longer = Kernel::default()
            .open(&mixture.machine, &shuffled.measurement(), &mixture.target, &[3])
            .read()
            .unwrap();
        let (first, means) = (mixture.run(), values(Summary::of([&mixture.run(), &longer]).rows()));
        assert_eq!(means.len(), first.rows().count());
        values(first.rows()).iter().for_each(|(key, value)| assert_close(2.0 * value, means[key], &mixture));
    }
}
