//! Metrics as evc's table for people: a line for each, after the top-down tree if there is one.

use super::numbers::SYSTEM_WIDE;
use super::page::{RowPage, cgroup_text};
use super::tree;
use crate::backend::count::reading::State;
use crate::base::sorting;
use crate::base::text::printable;
use crate::measure::rows::place::Place;
use crate::measure::rows::tree::{Tree, by_place};
use crate::measure::rows::value_row::ValueRow;
use crate::metric::list::Topdown;

pub(super) fn lines(page: &RowPage<'_>, topdown: Option<&Topdown>) -> String {
    let place_width = page.metrics.iter().map(|own| place(page, own).chars().count()).max().unwrap_or(0);
    let stamp = page.stamp.map(|stamp| format!("{stamp:>16} ")).unwrap_or_default();
    let mut out = String::new();
    for metrics in by_place(&page.metrics) {
        let (mut lines, mut others) = (Vec::new(), metrics.to_vec());
        if let Some(topdown) = topdown {
            let trees = Tree::for_each_core_type(topdown, metrics);
            lines.extend(trees.iter().flat_map(|own| tree::lines(page, own)));
            others = trees.into_iter().flat_map(|own| own.others).collect();
            sorting::sort_by_key(&mut others, |own| own.index);
        }
        lines.extend(others.iter().map(|own| plain(page, own, &others)));
        let prefix = format!("{stamp}{:place_width$}", place(page, metrics[0]));
        for line in lines {
            out += printable(&format!("{prefix}{line}")).trim_end();
            out.push('\n');
        }
    }
    out
}

/// A share with its `%`, or any other value without its unit.
pub(super) fn short_number(own: &ValueRow) -> Option<String> {
    if own.metric().is_share() {
        own.value().map(|share| format!("{share:.1}%"))
    } else {
        own.number(2, false)
    }
}

pub(super) fn place(page: &RowPage<'_>, own: &ValueRow) -> String {
    let place = Some(own.place)
        .filter(|&place| place != Place::Everywhere)
        .map(|place| page.all.distinct_label(place));
    let cgroup = own.key.cgroup.as_ref().map(|cgroup| cgroup_text(Some(cgroup)).into_owned());
    place.iter().chain(&cgroup).map(|word| format!("{word} ")).collect()
}

/// The value, behind a mark if it is not exact.
pub(super) fn marked(own: &ValueRow, number: Option<String>) -> String {
    match (number, own.state()) {
        (None, _) => "<no value>".into(),
        (Some(number), State::Exact) => number,
        (Some(number), State::Estimated) => format!("~{number}"),
        (Some(number), _) => format!("?{number}"),
    }
}

pub(super) fn remarks(page: &RowPage<'_>, own: &ValueRow) -> String {
    let mut remarks: Vec<String> = own.cause().map(str::to_owned).into_iter().collect();
    if let (true, Some(mean)) = (page.options.shows_spread, own.mean()) {
        remarks.push(format!("+- {:.2}%", mean.spread()));
    }
    if own.value().is_some() && own.state() == State::Partial {
        remarks.push("from incomplete counts".into());
    }
    remarks.extend(own.implausibility().map(|reason| format!("implausible: {reason}")));
    let scope = if own.is_system_wide { SYSTEM_WIDE } else { "" };
    remarks.iter().map(|remark| format!("  ({remark})")).collect::<String>() + scope
}

pub(super) fn flag(own: &ValueRow) -> &'static str {
    if own.exceeds_threshold() == Some(true) { " !" } else { "" }
}

fn plain(page: &RowPage<'_>, own: &ValueRow, all: &[&ValueRow]) -> String {
    let unit_width = all.iter().map(|other| other.metric().unit().chars().count()).max().unwrap_or(0);
    let number = if own.metric().is_share() {
        own.value().map(|share| format!("{share:.1}"))
    } else {
        own.number(2, false)
    };
    let (value, metric) = (marked(own, number), own.metric());
    format!(
        "{value:>18} {:unit_width$} {}{}{}",
        metric.unit(),
        own.name_with_core_type(),
        flag(own),
        remarks(page, own)
    )
}
