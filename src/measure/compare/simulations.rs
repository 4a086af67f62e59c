//! Seeded simulations that hold the verdicts to their promise.

use fastrand::Rng;

use super::change::Direction;
use super::comparison::Comparison;
use super::samples::{CommandSamples, Observation, Samples};
use super::saved::Origin;
use super::statistics::TwoSamples;
use crate::backend::count::reading::State;
use crate::machine::Machine;

const COMPARISONS: usize = 1500;

/// Gives the value of a run, from the number of runs before it.
type Noise = fn(&mut Rng, usize) -> f64;

fn normal(dice: &mut Rng) -> f64 {
    (-2.0 * (1.0 - dice.f64()).ln()).sqrt() * (std::f64::consts::TAU * dice.f64()).cos()
}

const NOISES: [(&str, Noise); 6] = [
    ("normal", |dice, _| 1000.0 + 30.0 * normal(dice)),
    ("skewed", |dice, _| 1000.0 + 100.0 * normal(dice).exp()),
    ("outliers", |dice, _| (1000.0 + 10.0 * normal(dice)) * if dice.f64() < 0.05 { 8.0 } else { 1.0 }),
    ("drift", |dice, run| 1000.0 + 15.0 * run as f64 + 5.0 * normal(dice)),
    ("two values", |dice, _| 1000.0 + f64::from(dice.u8(..2))),
    ("no variance", |_, _| 1000.0),
];

/// Commands that take turns, each with its factor on `noise`, in `measures` independent measures.
fn simulate(
    dice: &mut Rng,
    origin: &Origin,
    noise: Noise,
    factors: &[f64],
    measures: usize,
    rounds: usize,
) -> Comparison {
    let no_samples = CommandSamples { name: String::new(), measures: Vec::new(), statuses: Vec::new() };
    let (mut commands, mut order) = (vec![no_samples; factors.len()], Vec::from_iter(0..factors.len()));
    for round in 0..rounds {
        dice.shuffle(&mut order);
        for (turn, &command) in order.iter().enumerate() {
            let observe = |measure: usize| {
                let value = Some(factors[command] * noise(dice, round * factors.len() + turn));
                let (name, observations) =
                    (measure.to_string(), vec![Observation { value, state: State::Exact }]);
                Samples {
                    measured_as: name.clone(),
                    name,
                    unit: String::new(),
                    resolution: 1.0,
                    observations,
                }
            };
            commands[command].add((0..measures).map(observe).collect(), 0);
        }
    }
    Comparison::new(origin.clone(), commands, Vec::new())
}

fn origin() -> Origin {
    Origin::of(&Machine::model("amdzen4").unwrap()).unwrap()
}

#[test]
fn a_command_against_itself_raises_an_alarm_in_at_most_one_comparison_of_twenty() {
    let (mut dice, origin) = (Rng::with_seed(1), origin());
    for (name, noise) in NOISES {
        for (commands, measures, rounds) in [(2, 1, 2), (2, 4, 3), (2, 1, 5), (2, 1, 8), (3, 4, 10)] {
            let has_alarm = |_: &usize| {
                let comparison = simulate(&mut dice, &origin, noise, &vec![1.0; commands], measures, rounds);
                comparison.changes().iter().any(|change| change.direction() != Direction::Unclear)
            };
            let alarms = (0..COMPARISONS).filter(has_alarm).count();
            assert!(
                alarms * 20 <= COMPARISONS,
                "{name}, {commands} commands, {measures} measures, {rounds} rounds: {alarms}"
            );
        }
    }
}

#[test]
fn an_interval_holds_the_true_change_and_a_clear_change_is_found() {
    let (mut dice, origin) = (Rng::with_seed(2), origin());
    for (name, noise) in [NOISES[0], NOISES[3], NOISES[5]] {
        for factor in [0.5, 1.25, 4.0] {
            let mut misses = 0;
            for _ in 0..COMPARISONS {
                let change = simulate(&mut dice, &origin, noise, &[1.0, factor], 1, 10).changes()[0].clone();
                let (low, high) = change.interval().unwrap();
                misses += usize::from(!(low..=high).contains(&(factor - 1.0)));
                assert_eq!(
                    change.direction(),
                    if factor < 1.0 { Direction::Lower } else { Direction::Higher },
                    "{name}"
                );
            }
            assert!(misses * 20 <= COMPARISONS, "{name}, a factor of {factor}: {misses}");
        }
    }
}

/// With a constant old value, the interval is Student's. A table gives 2.999 for the 98th percentile at 4 degrees of
/// freedom, and the new values have a standard error of the root of 2.5 / 5.
#[test]
fn the_interval_is_that_of_a_table() {
    let samples = TwoSamples {
        old: &[100.0; 5],
        new: &[108.0, 109.0, 110.0, 111.0, 112.0],
        are_paired: true,
        resolution: 0.0,
    };
    let [low, high] = samples.estimate(1).interval.unwrap();
    let margin = 2.999 * 0.5f64.sqrt() / 100.0;
    assert!((low - (0.1 - margin)).abs() < 1e-5 && (high - (0.1 + margin)).abs() < 1e-5, "{low} to {high}");
}

#[test]
fn a_change_from_zero_has_a_direction_and_no_fraction() {
    let estimate = |old, new| TwoSamples { old, new, are_paired: true, resolution: 1.0 }.estimate(1);
    let (from_zero, still_zero) = (estimate(&[0.0; 5], &[9.0; 5]), estimate(&[0.0; 5], &[0.0; 5]));
    assert_eq!((from_zero.change, from_zero.interval, from_zero.sign), (None, None, Some(1.0)));
    assert_eq!((still_zero.change, still_zero.interval, still_zero.sign), (Some(0.0), Some([0.0; 2]), None));
    assert_eq!(estimate(&[5.0], &[9.0]).sign, None);
}

#[test]
fn a_time_cannot_fall_by_more_than_all_of_it() {
    let samples =
        TwoSamples { old: &[0.0, 4.0, 0.0], new: &[0.0, 0.0, 1.0], are_paired: true, resolution: 0.0 };
    assert_eq!(samples.estimate(1).interval.unwrap()[0], -1.0);
}
