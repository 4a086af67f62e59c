//! evc's own lines on what events and metrics mean, from `pmu-events/words/`. A language model wrote them.

use crate::base::generic::{Generic, Tool};

const EVENTS: &str = include_str!("../../../pmu-events/words/events.txt");
const METRICS: &str = include_str!("../../../pmu-events/words/metrics.txt");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Meaning {
    /// What a count or a value measures.
    pub text: &'static str,
    /// What usually helps.
    pub advice: &'static str,
}

/// Each line's glob of names, and its meaning.
fn lines(file: &'static str) -> impl Iterator<Item = (&'static str, Meaning)> {
    file.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut cells = line.split('\t');
        Some((cells.next()?, Meaning { text: cells.next()?, advice: cells.next()? }))
    })
}

fn find(file: &'static str, name: &str) -> Option<Meaning> {
    lines(file).find(|(names, _)| fast_glob::glob_match(names, name)).map(|(_, meaning)| meaning)
}

impl Meaning {
    pub(crate) fn of_metric(name: &str) -> Option<Meaning> {
        find(METRICS, name)
    }

    /// The meaning of a generic or tool event, in any of its spellings.
    pub(crate) fn of_event(name: &str) -> Option<Meaning> {
        match Generic::named(name) {
            Some(generic) => find(EVENTS, &generic.name()),
            None => find(EVENTS, Tool::named(name)?.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::arch::Arch;
    use crate::machine::tables::packed_metrics;

    #[test]
    fn every_generic_event_has_a_meaning() {
        for name in Generic::all().map(Generic::name) {
            assert!(Meaning::of_event(&name).is_some(), "{name}");
        }
    }

    /// `metric::catalog` tests the converse, since the levels of some metrics come from its corrections.
    #[test]
    fn every_line_is_whole_and_is_the_first_for_some_name() {
        let tools = Tool::all(Arch::Arm64).map(|tool| tool.name().to_owned());
        let events = Vec::from_iter(Generic::all().map(Generic::name).chain(tools));
        let rows = packed_metrics::tables().flat_map(|(name, _)| packed_metrics::table(name));
        let metrics = crate::base::sorting::distinct(rows.map(|row| row.name));
        for (file, names) in [(EVENTS, events), (METRICS, metrics)] {
            assert!(file.starts_with("# Written by a language model"));
            let written = file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            assert_eq!(written.count(), lines(file).count());
            let first_glob =
                |name| lines(file).map(|(glob, _)| glob).find(|glob| fast_glob::glob_match(glob, name));
            let used = Vec::from_iter(names.iter().filter_map(first_glob));
            for (glob, meaning) in lines(file) {
                assert!(used.contains(&glob), "{glob}");
                assert!(meaning.text.ends_with('.') && meaning.advice.ends_with('.'), "{glob}");
            }
        }
    }
}
