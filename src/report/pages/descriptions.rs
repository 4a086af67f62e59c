//! Where `explain` and `list -v` find the vendors' text: in an events directory, or else in an installed perf.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::machine::Machine;
use crate::machine::perf_texts::PerfTexts;
use crate::machine::tables::meanings::Meaning;
use crate::metric::resolved::Metric;
use crate::query::list::listing::{Listed, Source};

/// The vendors' descriptions for one machine. perf is run once at most, and only when a text is missing.
pub struct Descriptions {
    perf: Option<PathBuf>,
    perfs: OnceLock<Option<PerfTexts>>,
}

#[derive(Clone, Copy)]
pub(super) struct Description<'a> {
    pub text: &'a str,
    /// `events-directory`, `perf`, or `evc` for one of its own metrics.
    pub source: &'static str,
}

impl<'a> Description<'a> {
    pub(super) fn of_directory(text: &'a str) -> Option<Self> {
        (!text.is_empty()).then_some(Description { text, source: "events-directory" })
    }

    fn of_perf(text: &'a str) -> Self {
        Description { text, source: "perf" }
    }
}

/// evc's own meaning of `event`. A core PMU lists some generic events in sysfs, but an uncore PMU's `cycles` is its own.
pub(super) fn meaning_of(machine: &Machine, event: &Listed<'_>) -> Option<Meaning> {
    let is_generic = match event.source() {
        Source::Sysfs | Source::Vendor => machine.core_pmus().any(|core| core == event.pmu()),
        source => source != Source::Tracepoint,
    };
    if is_generic { Meaning::of_event(event.name()) } else { None }
}

impl Descriptions {
    /// `perf` is the path of a perf that is not evc, if there is one.
    pub fn new(perf: Option<PathBuf>) -> Self {
        Descriptions { perf, perfs: OnceLock::new() }
    }

    pub(super) fn perfs(&self, machine: &Machine) -> Option<&PerfTexts> {
        self.perfs.get_or_init(|| PerfTexts::ask(self.perf.as_deref()?, machine)).as_ref()
    }

    /// perf is not asked about an event for which evc has a meaning.
    pub(super) fn of_event<'a>(
        &'a self,
        machine: &Machine,
        event: &'a Listed<'_>,
    ) -> Option<Description<'a>> {
        let own = Description::of_directory(event.description());
        if own.is_some() || event.source() == Source::Tracepoint || meaning_of(machine, event).is_some() {
            return own;
        }
        self.perfs(machine)?.of_event(event.name(), event.pmu()).map(Description::of_perf)
    }

    pub(super) fn of_metric<'a>(&'a self, machine: &Machine, metric: &'a Metric) -> Option<Description<'a>> {
        let own = Description::of_directory(metric.description());
        if own.is_some() || metric.meaning().is_some() {
            return own
                .map(|own| if metric.is_evcs_own() { Description { source: "evc", ..own } } else { own });
        }
        let core_type = metric.core_type().unwrap_or_default();
        self.perfs(machine)?.of_metric(metric.name(), core_type).map(Description::of_perf)
    }
}
