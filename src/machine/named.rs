//! A PMU's named event: its terms, sampling period, scale and unit.

use std::sync::Arc;

use crate::base::cpus::CpuSet;
use crate::machine::tables::wording::Wording;

/// How a count is reported: the `.scale`, `.unit`, `.per-pkg` and `.snapshot` of sysfs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Measure {
    pub scale: f64,
    pub unit: String,
    pub per_package: bool,
    /// The value is a level, not a running total.
    pub snapshot: bool,
}

/// An event from a PMU's `events/` or from the vendor's table.
pub(crate) struct Named<'a> {
    pub wording: Wording<'a>,
    /// The vendor's sampling period, or 0.
    pub period: u32,
    pub measure: Option<Arc<Measure>>,
    pub counters: ListedCounters,
}

impl<'a> Named<'a> {
    /// An event that has only a name and terms.
    pub(crate) fn plain(wording: Wording<'a>) -> Self {
        Named { wording, period: 0, measure: None, counters: ListedCounters::default() }
    }
}

/// The general counters that a user's events directory allows an event. The lists in the embedded tables are not used,
/// because evc knows the drivers' own rules for those CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ListedCounters(u32);

impl ListedCounters {
    /// Parses a list such as `0,1,2,3`. A list that names a fixed counter does not restrict the general ones.
    pub(super) fn parse(list: &str) -> Self {
        let numbers = list.parse::<CpuSet>().unwrap_or_default();
        let bits = numbers.iter().try_fold(0, |bits, counter| Some(bits | 1u32.checked_shl(counter)?));
        ListedCounters(bits.unwrap_or(0))
    }

    /// A bit for each counter, if there is a list.
    pub(crate) fn bits(self) -> Option<u64> {
        (self.0 != 0).then_some(self.0.into())
    }
}

impl Measure {
    pub(super) const PLAIN: Measure =
        Measure { scale: 1.0, unit: String::new(), per_package: false, snapshot: false };

    /// Returns `None` for a plain count, which saves most events an allocation.
    pub(super) fn shared(self) -> Option<Arc<Measure>> {
        (self != Measure::PLAIN).then(|| Arc::new(self))
    }
}
