//! The targets that a run is judged against. `docs/speed.md` lists them beside the measured figures.

// The least speed-up, which is the peer's time divided by evc's. The peer is perf unless it is named.
pub const OVER_LIBPFM4: f64 = 5.0;
pub const STAT: f64 = 5.0;
pub const LIST: f64 = 8.0;
pub const TOPDOWN: f64 = 3.0;
pub const RECORD: f64 = 1.0;
pub const REPORT: f64 = 2.0;
pub const CGROUPS: f64 = 1.0;

/// The most time that `evc parse` may take, as a multiple of the time of `/bin/true`.
pub const PARSE_OVER_TRUE: f64 = 2.5;
/// The most memory that `evc report` may take for ten times the samples, as a multiple.
pub const REPORT_MEMORY_GROWTH: f64 = 1.5;
/// The most megabytes that evc may add to a program that only counts.
pub const ADDED_MB: f64 = 3.0;
/// The most of 200 comparisons of a command with itself that may raise an alarm.
pub const FALSE_ALARMS: f64 = 16.0;
/// How far the time that `evc compare` reports may be from hyperfine's, in percent.
pub const PERCENT_FROM_HYPERFINE: f64 = 15.0;

pub fn at_least(value: f64, floor: f64) -> String {
    format!(" [at least {floor}: {}]", verdict(value >= floor))
}

pub fn at_most(value: f64, limit: f64) -> String {
    format!(" [at most {limit}: {}]", verdict(value <= limit))
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISS" }
}
