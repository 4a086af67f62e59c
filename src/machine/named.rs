//! What a PMU says of one of its named events.

use std::sync::Arc;

use crate::base::cpus::CpuSet;
use crate::machine::tables::wording::Wording;

/// How a count is to be reported.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Measure {
    pub scale: f64,
    pub unit: String,
    pub per_package: bool,
    /// The value is a level, not a running total.
    pub snapshot: bool,
}

/// An event that a PMU has by name.
pub(crate) struct Named<'a> {
    pub wording: Wording<'a>,
    /// The vendor's sampling period, or 0.
    pub period: u32,
    pub measure: Option<Arc<Measure>>,
    pub counters: ListedCounters,
}

impl<'a> Named<'a> {
    /// One that has only a name and terms.
    pub(crate) fn plain(wording: Wording<'a>) -> Self {
        Named { wording, period: 0, measure: None, counters: ListedCounters::default() }
    }
}

/// The general counters that a user's events directory allows an event. The embedded tables are not asked, since
/// the drivers' own rules are known for their CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ListedCounters(u32);

impl ListedCounters {
    /// `list` is such as `0,1,2,3`. One that names a fixed counter says nothing of the general ones.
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

    pub(super) fn shared(self) -> Option<Arc<Measure>> {
        (self != Measure::PLAIN).then(|| Arc::new(self))
    }
}
