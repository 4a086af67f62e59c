//! What may have disturbed a comparison.

use statrs::statistics::{Data, Median};

use super::change::Pair;
use super::measures::{CPU_TIMES, PEAK_MEMORY};
use super::samples::{CommandSamples, Samples};
use super::saved::Origin;
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::{all, counted, quote};
use crate::base::diagnostic::{Diagnostic, Kind};

/// A value is an outlier if it is this many median absolute deviations from the median, which for normal noise is ten
/// standard deviations. It must also differ by `LEAST_OUTLIER` of the median, so that nearly constant counts have none.
const OUTLIER_DEVIATIONS: f64 = 14.826;
const LEAST_OUTLIER: f64 = 0.1;
const RUNS_TO_SHOW_OUTLIERS: usize = 5;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    Data::new(Vec::from_iter(values)).median()
}

/// The runs whose values are outliers, each with its distance from the median.
fn outliers(samples: &Samples) -> Vec<(usize, f64)> {
    if samples.known().count() < RUNS_TO_SHOW_OUTLIERS {
        return Vec::new();
    }
    let centre = median(samples.known());
    let deviation = median(samples.known().map(|value| (value - centre).abs()));
    let limit = (OUTLIER_DEVIATIONS * deviation).max(LEAST_OUTLIER * centre.abs());
    let distances = samples.values().enumerate().filter_map(|(run, value)| Some((run, value? - centre)));
    distances.filter(|(_, distance)| distance.abs() > limit).collect()
}

pub(super) fn of_command(command: &CommandSamples, was_warmed_up: bool) -> Vec<Diagnostic> {
    let (name, mut notes) = (quote(&command.name), Vec::new());
    let mut warn =
        |message: String, help: &str| notes.push(Diagnostic::warning(Kind::Partial, message).with_help(help));
    let (mut cold, mut disturbed, mut disturbed_runs) = (Vec::new(), Vec::new(), Vec::new());
    // The kernel divides a short run's time between user and system by chance.
    for samples in command.measures.iter().filter(|samples| !CPU_TIMES.contains(&samples.name())) {
        let mut outliers = outliers(samples);
        if !was_warmed_up && outliers.first().is_some_and(|&(run, distance)| run == 0 && distance > 0.0) {
            cold.push(quote(samples.name()));
            outliers.remove(0);
        }
        if !outliers.is_empty() {
            disturbed.push(quote(samples.name()));
            disturbed_runs.extend(outliers.iter().map(|&(run, _)| run));
        }
    }
    if !cold.is_empty() {
        let message =
            format!("the first run of {name} was cold: it is far higher than the others in {}", all(cold));
        warn(message, "`--warmup 1` leaves it out; `--prepare` can empty the caches before every run");
    }
    if !disturbed.is_empty() {
        let outliers = counted(crate::base::sorting::distinct(disturbed_runs).len(), "outlier");
        let message =
            format!("{name} has {outliers} among {} runs, in {}", command.statuses.len(), all(disturbed));
        warn(message, "other work may have disturbed them; they are kept, and widen the intervals");
    }
    let failures = command.statuses.iter().filter(|&&status| status != 0).count();
    if failures > 0 {
        warn(
            format!("{name} failed in {failures} of {} runs", command.statuses.len()),
            "those runs are measured too",
        );
    }
    if command.get(PEAK_MEMORY).is_some_and(|samples| samples.state() == State::Estimated) {
        let message = format!("the peak memory of {name} is only an upper bound");
        warn(
            message,
            "it is hardly larger than its process was before the exec, and the kernel keeps the larger of the two",
        );
    }
    notes
}

pub(super) fn of_baseline(here: &Origin, there: &Origin, pairs: &[Pair<'_>]) -> Vec<Diagnostic> {
    let message = "the baseline was measured at another time and took no turns with these runs, so drift of the machine shows as change";
    let mut notes = vec![
        Diagnostic::note(Kind::Partial, message).with_help("counts such as `instructions:u` drift least"),
    ];
    if !here.has_same_cpu(there) {
        let message = format!(
            "the baseline is from another CPU: {}, and not {}",
            there.describe_cpu(),
            here.describe_cpu()
        );
        notes.push(Diagnostic::warning(Kind::Target, message).with_help("save a baseline on this machine"));
    }
    for pair in pairs {
        let name = quote(pair.new.name());
        let message = match pair.old {
            None => format!("the baseline has no measure {name}"),
            Some(old) if old.measured_as != pair.new.measured_as => {
                format!(
                    "the baseline measured {name} as {}, and these runs as {}",
                    quote(&old.measured_as),
                    quote(&pair.new.measured_as)
                )
            }
            Some(old) if old.unit != pair.new.unit => format!("the baseline has {name} in another unit"),
            Some(_) => continue,
        };
        if notes.iter().all(|note| note.message() != message) {
            notes.push(
                Diagnostic::warning(Kind::Partial, message)
                    .with_help("save the baseline with the same options and privileges"),
            );
        }
    }
    notes
}
