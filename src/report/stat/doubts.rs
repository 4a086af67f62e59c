//! Warnings about metrics, for layouts that have no room for them beside the value.

use super::page::RowPage;
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::{self, quote};
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::base::sorting;
use crate::measure::rows::value_row::ValueRow;

/// The quoted names of the `metrics` that `is_meant`, if there are any.
fn names(metrics: &[&ValueRow], is_meant: impl Fn(&ValueRow) -> bool) -> Option<String> {
    let meant = metrics.iter().filter(|metric| is_meant(metric));
    let names = sorting::distinct(meant.map(|metric| quote(&metric.name_with_core_type())));
    if names.is_empty() { None } else { Some(words::all(names)) }
}

fn warning(message: String) -> Diagnostic {
    Diagnostic::warning(Kind::Partial, message)
}

pub(super) fn implausible(metrics: &[&ValueRow]) -> Option<Diagnostic> {
    let names = names(metrics, |metric| metric.implausibility().is_some())?;
    Some(warning(format!(
        "implausible, as a share outside 0 to 100% or of shares that do not add up: {names}"
    )))
}

/// Why metrics have no value or cannot be true. Unless the layout `shows_states`, also which are not exact.
pub(super) fn all(page: &RowPage<'_>, shows_states: bool) -> Vec<Diagnostic> {
    let (metrics, mut doubts) = (&page.metrics[..], Vec::new());
    let has_any_value = metrics.iter().any(|metric| metric.value().is_some());
    let is_named =
        |metric: &ValueRow| page.all.metrics.as_ref().is_some_and(|list| list.is_named(metric.index));
    let is_expected =
        |metric: &ValueRow| metric.values[0].lacks_an_event && has_any_value && !is_named(metric);
    // A metric with a problem was reported before the run.
    let measurable = Vec::from_iter(
        metrics.iter().copied().filter(|metric| metric.metric().problem().is_none() && !is_expected(metric)),
    );
    for cause in sorting::distinct(measurable.iter().filter_map(|metric| metric.cause())) {
        let lacking = names(&measurable, |metric| metric.cause() == Some(cause));
        doubts.extend(lacking.map(|names| warning(format!("no value for {names}: {cause}"))));
    }
    doubts.extend(implausible(metrics));
    if !shows_states {
        for (state, words) in [(State::Estimated, "estimated"), (State::Partial, "from incomplete counts")] {
            let inexact = names(metrics, |metric| metric.value().is_some() && metric.state() == state);
            doubts.extend(inexact.map(|names| warning(format!("{words}: {names}"))));
        }
    }
    doubts
}
