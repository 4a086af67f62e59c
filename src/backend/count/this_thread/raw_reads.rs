//! Reads each total's unscaled count into the caller's array, by the cheapest way that the events and the target allow.

use std::sync::Arc;

use super::pages::Pages;
use super::shortcut::{LoneCall, PlainTotal};
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::count::reading::{Reading, State};
use crate::base::diagnostic::Result;

/// The fields of a [`Reading`] that need no scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawReading {
    /// As [`Reading::raw`].
    pub raw: u64,
    /// As [`Reading::time_enabled`].
    pub time_enabled: u64,
    /// As [`Reading::time_running`].
    pub time_running: u64,
    /// As [`Reading::state`].
    pub state: State,
}

impl From<Reading> for RawReading {
    fn from(reading: Reading) -> Self {
        RawReading {
            raw: reading.raw(),
            time_enabled: reading.time_enabled(),
            time_running: reading.time_running(),
            state: reading.state(),
        }
    }
}

/// What reads of one set of [`Counters`] keep between them, so that they allocate nothing.
pub(crate) struct RawReader {
    pages: Option<Pages>,
    /// One for each total.
    plain_totals: Vec<Option<PlainTotal>>,
    lone_calls: Option<Vec<LoneCall>>,
    counts: Counts,
    /// Whether the counters were enabled, disabled or reset after `counts` last had all their evidence.
    is_stale: bool,
}

impl RawReader {
    /// A reader that makes syscalls. Call this on the thread that opened `counters`.
    pub(crate) fn new(counters: &Counters) -> RawReader {
        let (layout, end) = (Arc::clone(&counters.layout), counters.latest.clone());
        let plain_totals = Vec::from_iter(layout.sums.iter().map(|sum| PlainTotal::of(&layout.plan, sum)));
        let lone_calls = LoneCall::all_of(&layout, &plain_totals);
        let counts = Counts { layout, start: None, end };
        RawReader { pages: None, plain_totals, lone_calls, counts, is_stale: true }
    }

    /// A reader that uses the pages of `counters`, which came from [`pages::open`](super::pages::open) and have not yet
    /// been enabled. A tool event has no page, and an event on a CPU needs that CPU to be watched.
    pub(crate) fn with_pages(counters: &Counters) -> RawReader {
        let plan = counters.plan();
        let pages_suffice = plan.events.events().all(|event| event.class().is_opened())
            && plan.calls.iter().all(|call| call.cpu.is_none());
        RawReader { pages: pages_suffice.then(|| Pages::map(counters)), ..RawReader::new(counters) }
    }

    /// How many totals there are.
    #[inline]
    pub(crate) fn totals(&self) -> usize {
        self.counts.layout.sums.len()
    }

    pub(crate) fn was_fast(&self) -> bool {
        self.pages.as_ref().is_some_and(|pages| pages.was_fast)
    }

    /// Call this when the counters are enabled or disabled.
    pub(crate) fn note_switch(&mut self) {
        self.is_stale = true;
    }

    /// Call this right after `counters` have been reset.
    pub(crate) fn note_reset(&mut self, counters: &Counters) {
        let calls = self.lone_calls.iter_mut().flatten();
        calls.zip(&counters.latest.calls).for_each(|(call, state)| call.start_from(state));
        self.is_stale = true;
    }

    /// Goes straight from the pages to `places`, and cannot panic. `None` if a page cannot be read, or a count needs
    /// judging; then call [`read`](Self::read).
    #[inline]
    pub(crate) fn read_plain_pages<T>(
        &mut self,
        places: &mut [T],
        convert: impl Fn(RawReading) -> T,
    ) -> Option<()> {
        let (pages, calls) = (self.pages.as_mut()?, self.lone_calls.as_ref()?);
        let places = places.get_mut(..calls.len())?;
        for group in &pages.groups {
            let first = group.calls.start;
            let leader = *calls.get(first)?;
            let members = calls.get(first..)?.iter().zip(places.get_mut(first..)?);
            group.read_each(members, |(call, place), now| {
                *place = convert(call.exact(leader, now)?);
                Some(())
            })?;
        }
        pages.was_fast = true;
        Some(())
    }

    /// Fills `places`, which has room for all totals.
    pub(crate) fn read<T>(
        &mut self,
        counters: &mut Counters,
        places: &mut [T],
        convert: impl Fn(RawReading) -> T,
    ) -> Result<()> {
        match &mut self.pages {
            Some(pages) if self.is_stale => pages.read_from_kernel(counters, &mut self.counts)?,
            Some(pages) => drop(pages.read(counters, &mut self.counts)?),
            None if self.lone_calls.is_some() && !self.is_stale => {
                counters.read_calls(0..counters.latest.calls.len())?;
                self.counts.end.calls.copy_from_slice(&counters.latest.calls);
            }
            None => counters.read_into(&mut self.counts)?,
        }
        self.is_stale = false;
        self.fill(places, convert)
    }

    /// As [`read`](Self::read), but touches no page.
    pub(crate) fn read_without_pages<T>(
        &mut self,
        counters: &mut Counters,
        places: &mut [T],
        convert: impl Fn(RawReading) -> T,
    ) -> Result<()> {
        let Some(pages) = &mut self.pages else { return self.read(counters, places, convert) };
        pages.was_fast = false;
        counters.read_into(&mut self.counts)?;
        self.fill(places, convert)
    }

    fn fill<T>(&self, places: &mut [T], convert: impl Fn(RawReading) -> T) -> Result<()> {
        let mut are_exact = true;
        // A CPU that has come online may have brought a new total, and so have moved the others.
        let plain_totals =
            if self.plain_totals.len() == self.totals() { &self.plain_totals[..] } else { &[] };
        for (position, (total, place)) in self.counts.totals().zip(places).enumerate() {
            let shortcut = plain_totals.get(position).and_then(|plain| plain.as_ref()?.exact(&self.counts));
            let reading = shortcut.unwrap_or_else(|| total.reading().into());
            debug_assert_eq!(reading, total.reading().into(), "the shortcut disagrees with `trust`");
            are_exact &= reading.state == State::Exact;
            *place = convert(reading);
        }
        if !are_exact && self.counts.plan().is_strict {
            return self.counts.strict_refusal().map_or(Ok(()), Err);
        }
        Ok(())
    }
}
