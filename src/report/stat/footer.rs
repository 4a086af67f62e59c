//! The times that end a table, in perf's wording, which scripts search for.

use super::options::StatOptions;
use crate::measure::run::Summary;

pub(super) fn footer(summary: &Summary, options: &StatOptions) -> String {
    let (runs, mean) = (&summary.times, summary.mean_seconds());
    let seconds = runs.iter().map(|run| run.elapsed.as_secs_f64());
    if !options.shows_spread {
        let cpu = runs.first().and_then(|run| run.cpu).map(|times| times.map(|time| time.as_secs_f64()));
        let cpu =
            cpu.map(|[user, system]| format!(" {user:17.9} seconds user\n {system:17.9} seconds sys\n\n\n"));
        return format!(" {:17.9} seconds time elapsed\n\n{}", mean.value, cpu.unwrap_or_default());
    }
    let list = if options.lists_runs { each_run(seconds, mean.value) } else { String::new() };
    format!(
        "{list} {:17.9} +- {:.9} seconds time elapsed  ( +-{:>6.2}% )\n\n",
        mean.value,
        mean.standard_error,
        mean.spread()
    )
}

/// Each run's time, with a bar for its distance from the mean.
fn each_run(seconds: impl Iterator<Item = f64>, mean: f64) -> String {
    let indent = " ".repeat(18usize.saturating_sub(format!("{mean:.9}").len()));
    let mut out = format!("{indent}# Table of individual measurements:\n");
    for time in seconds {
        let percent = (100.0 * (time - mean) / time).abs().min(1000.0) as usize;
        out += &format!(" {time:17.9} ({:+.9}) {}\n", time - mean, "#".repeat(1 + percent / 5));
    }
    out + "\n" + &indent + "# Final result:\n"
}
