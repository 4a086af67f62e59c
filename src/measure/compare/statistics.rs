//! The confidence interval of a relative change.
//!
//! It is Fieller's interval for a ratio of means. That interval holds "no change" exactly when Student's t-test of the
//! differences finds none, and it also allows for the noise of the divisor. Rounds pair the runs, which takes out drift;
//! their random order makes the differences of a command with itself symmetric, however skewed its times are.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance of any false alarm that the intervals of one comparison share. The promise is 5%; the rest is a margin for
/// noise that is not normal.
const FALSE_ALARMS: f64 = 0.04;

/// With fewer runs, a measure that moves in steps may well show no variance by chance.
const RUNS_TO_SHOW_STEPS: usize = 4;

/// With fewer rounds, all of them may well have the same order by chance, and drift would then look like a steady change.
/// So it is counted as noise.
const ROUNDS_TO_CANCEL_DRIFT: usize = 8;

/// Values are taken from the first, so that equal values have exactly that mean.
pub(super) fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

pub(super) fn covariance(one: &[f64], other: &[f64]) -> f64 {
    let (mean_of_one, mean_of_other) = (mean(one), mean(other));
    let products = one.iter().zip(other).map(|(one, other)| (one - mean_of_one) * (other - mean_of_other));
    products.sum::<f64>() / (one.len() - 1) as f64
}

/// The values of one measure, for the command to compare with and for the one that is compared. Neither is empty.
pub(super) struct TwoSamples<'a> {
    pub old: &'a [f64],
    pub new: &'a [f64],
    /// Whether the values at one position are from one round.
    pub are_paired: bool,
    /// The step between the values that the measure can take.
    pub resolution: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Estimate {
    /// As a fraction of the old mean. `None` if that is 0 and the new one is not.
    pub change: Option<f64>,
    /// `None` also with fewer than two runs.
    pub interval: Option<[f64; 2]>,
    /// The sign of the change, if the runs show that there is one.
    pub sign: Option<f64>,
}

/// The variances of the two means, and their covariance.
struct Noise {
    old: f64,
    new: f64,
    shared: f64,
}

impl Noise {
    /// The variance of `new - ratio * old`.
    fn of_difference(&self, ratio: f64) -> f64 {
        (self.new - 2.0 * ratio * self.shared + ratio * ratio * self.old).max(0.0)
    }
}

impl TwoSamples<'_> {
    fn runs(&self) -> usize {
        self.old.len().min(self.new.len())
    }

    fn noise(&self) -> Noise {
        let of_means = |one: &[f64], other: &[f64]| covariance(one, other) / one.len() as f64;
        let mut noise =
            Noise { old: of_means(self.old, self.old), new: of_means(self.new, self.new), shared: 0.0 };
        if self.are_paired {
            let shared = of_means(self.old, self.new);
            noise.shared = if self.runs() < ROUNDS_TO_CANCEL_DRIFT { shared.min(0.0) } else { shared };
        }
        let is_deterministic = noise.old + noise.new == 0.0 && self.runs() >= RUNS_TO_SHOW_STEPS;
        if !is_deterministic {
            // Rounding two values to a step adds twice the variance of a uniform distribution.
            noise.new += self.resolution.powi(2) / 6.0 / self.runs() as f64;
        }
        noise
    }

    /// The change and its interval, which is widened for the `changes` that one comparison looks at.
    pub(super) fn estimate(&self, changes: usize) -> Estimate {
        let (old, difference) = (mean(self.old), mean(self.new) - mean(self.old));
        let change = match (difference == 0.0, old == 0.0) {
            (true, _) => Some(0.0),
            (false, true) => None,
            (false, false) => Some(difference / old.abs()),
        };
        let Ok(distribution) = StudentsT::new(0.0, 1.0, self.runs() as f64 - 1.0) else {
            return Estimate { change, ..Estimate::default() };
        };
        // Bonferroni's correction holds however the measures depend on each other.
        let (t, noise) = (distribution.inverse_cdf(1.0 - FALSE_ALARMS / 2.0 / changes as f64), self.noise());
        let margin = t * noise.of_difference(1.0).sqrt();
        let interval = match change {
            Some(change) if old != 0.0 => Some(fieller(old, change, t, &noise)),
            Some(_) if self.new.iter().chain(self.old).all(|&value| value == 0.0) => Some([0.0; 2]),
            _ => None,
        };
        // What is never negative cannot fall by more than all of it.
        let can_be_negative = self.old.iter().chain(self.new).any(|&value| value < 0.0);
        let interval = interval.map(|[low, high]| [if can_be_negative { low } else { low.max(-1.0) }, high]);
        let is_significant =
            interval.map_or(difference.abs() > margin, |[low, high]| low > 0.0 || high < 0.0);
        Estimate { change, interval, sign: is_significant.then(|| difference.signum()) }
    }
}

/// The changes from the mean `old` that a t-test does not reject.
fn fieller(old: f64, change: f64, t: f64, noise: &Noise) -> [f64; 2] {
    let ratio = 1.0 + change * old.signum();
    // The bounds are `change + x` for the roots of `a x² + 2 b x - c`.
    let a = old * old - t * t * noise.old;
    let b = t * t * (noise.shared - ratio * noise.old);
    let c = t * t * noise.of_difference(ratio);
    if old > 0.0 && a > 0.0 {
        let root = (b * b + a * c).sqrt();
        return [change + (-b - root) / a, change + (-b + root) / a];
    }
    // The old mean cannot be told from 0, so the exact interval is unbounded. This one is finite, and finds a change no
    // more often.
    let margin = t * noise.of_difference(1.0).max(noise.of_difference(ratio)).sqrt() / old.abs();
    [change - margin, change + margin]
}
