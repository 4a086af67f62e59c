//! The counts of one moment, as totals and their parts.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::layout::{Cell, Layout, Sum};
use super::reading::{Reading, State};
use crate::base::attr::Field;
use crate::base::generic::Tool;
use crate::compile::events::Event;
use crate::compile::syntax::modifiers::Modifier;

/// What one descriptor reads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Raw {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
    pub lost: u64,
    /// The kernel gave up on a pinned group that found no room.
    pub is_evicted: bool,
}

/// What [`Counters`](crate::Counters) read at one moment.
#[derive(Clone)]
pub struct Counts {
    pub(super) layout: Arc<Layout>,
    /// One for each call.
    pub(super) raws: Vec<Raw>,
    pub(super) elapsed: Duration,
    /// User and system time.
    pub(super) cpu_times: Option<[Duration; 2]>,
    /// Whether the times of some task could not be read.
    pub(super) lacks_cpu_times: bool,
    pub(super) was_enabled: bool,
    /// By how much an event's time may fall short of `elapsed`, since events are enabled one after another.
    pub(super) slack: Duration,
    /// The CPU time of a command and its children, if it was counted from its exec to its end.
    pub(super) command_time: Option<Duration>,
}

impl Counts {
    /// One total for each event as written, in the order written. Separate mentions are never summed.
    pub fn totals(&self) -> impl ExactSizeIterator<Item = Total<'_>> + Clone {
        self.layout.sums.iter().map(|sum| Total { counts: self, sum })
    }

    /// The first total of this [`name`](Event::written_name).
    pub fn get(&self, name: &str) -> Option<Total<'_>> {
        self.totals().find(|total| total.event().written_name() == name)
    }

    /// For how long the counters were enabled, by the clock.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What was counted after `earlier`. A snapshot event keeps its level.
    ///
    /// # Panics
    /// If `earlier` was read from other counters.
    #[must_use]
    pub fn since(&self, earlier: &Counts) -> Counts {
        let mut later = self.clone();
        later.subtract(earlier);
        later
    }

    pub(super) fn subtract(&mut self, earlier: &Counts) {
        assert!(Arc::ptr_eq(&self.layout, &earlier.layout), "the counts are of different counters");
        let plan = &self.layout.plan;
        for ((raw, before), call) in self.raws.iter_mut().zip(&earlier.raws).zip(&plan.calls) {
            if !plan.events.view(call.event).is_snapshot() {
                raw.value = raw.value.saturating_sub(before.value);
            }
            raw.enabled = raw.enabled.saturating_sub(before.enabled);
            raw.running = raw.running.saturating_sub(before.running);
        }
        self.command_time = None;
        self.elapsed = self.elapsed.saturating_sub(earlier.elapsed);
        if let (Some(now), Some(before)) = (&mut self.cpu_times, earlier.cpu_times) {
            *now = [now[0].saturating_sub(before[0]), now[1].saturating_sub(before[1])];
        }
    }
}

/// A line for each total.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.totals().try_for_each(|total| {
            writeln!(
                f,
                "{:>20} {:<6} {}",
                total.reading(),
                crate::base::text::printable(total.event().unit()),
                crate::base::text::printable(&total.name())
            )
        })
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.totals().map(|total| (total.name(), total.reading()))).finish()
    }
}

/// All that one written event counted: on all its PMUs, CPUs and threads.
#[derive(Clone, Copy)]
pub struct Total<'a> {
    counts: &'a Counts,
    pub(super) sum: &'a Sum,
}

/// What one descriptor counted; or one event that has none, because it is unsupported or evc's own figure.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    event: Event<'a>,
    call: Option<&'a crate::backend::plan::batch::Call>,
    reading: Reading,
}

impl<'a> Part<'a> {
    /// Its event, which says its PMU.
    pub fn event(&self) -> Event<'a> {
        self.event
    }

    /// Its event's name, with the modifier `u` if it fell back to user space.
    pub fn name(&self) -> String {
        self.marked(self.event.name())
    }

    /// `name`, with the privilege levels that were opened in place of those that were written.
    fn marked(&self, mut name: String) -> String {
        let Some(opened) = self.call.map(|call| &call.attr) else { return name };
        let written = self.event.resolved();
        let has_lost = |field| written.attr.has(field) && !opened.has(field);
        let is_own_name = written.settings.as_ref().is_some_and(|settings| settings.name.is_some());
        let letters = self.event.mention().modifiers;
        if let Some(start) = name
            .rfind([':', '/'])
            .filter(|_| letters.start < letters.end && !is_own_name && self.event.attr().is_some())
        {
            let is_lost = |letter| match letter {
                'u' | 'k' | 'h' => Field::EXCLUDES[..3].iter().any(|&field| has_lost(field)),
                'G' | 'H' => has_lost(Field::EXCLUDE_HOST) || has_lost(Field::EXCLUDE_GUEST),
                _ => letter == 'I' && has_lost(Field::EXCLUDE_IDLE),
            };
            if opened.type_() != crate::base::attr::abi::kind::TRACEPOINT {
                let kept = name.split_off(start + 1).replace(is_lost, "");
                name = (name + &kept).trim_end_matches(':').to_owned();
            }
        }
        match opened.has(Field::EXCLUDE_KERNEL) && !written.attr.has(Field::EXCLUDE_KERNEL) {
            true if name.ends_with('/') => name + "u",
            true => name + ":u",
            false => name,
        }
    }

    /// Its CPU, or `None` if it followed a thread to any.
    pub fn cpu(&self) -> Option<u32> {
        self.call?.cpu
    }

    /// Its thread, or `None` if it counted all.
    pub fn thread(&self) -> Option<u32> {
        self.call?.thread
    }

    /// Its cgroup, as the target named it.
    pub fn cgroup(&self) -> Option<&'a Path> {
        self.call?.cgroup()
    }

    /// Its count.
    pub fn reading(&self) -> Reading {
        self.reading
    }
}

impl<'a> Total<'a> {
    /// The first of its events, which has its unit and its place in the expression.
    pub fn event(self) -> Event<'a> {
        self.counts.layout.plan.events.view(self.sum.event)
    }

    /// Its name as written, with the modifier `u` if it fell back to user space.
    pub fn name(self) -> String {
        let name = self.event().written_name();
        match self.parts().next() {
            Some(part) => part.marked(name),
            None => name,
        }
    }

    /// The sum of its parts.
    pub fn reading(self) -> Reading {
        self.parts().map(|part| part.reading).reduce(Reading::plus).unwrap_or(Reading::UNSUPPORTED)
    }

    /// The sums of the parts that have the same `key`, such as their CPU or their PMU.
    pub fn by<K: Ord>(self, mut key: impl FnMut(&Part<'a>) -> K) -> BTreeMap<K, Reading> {
        let mut sums: BTreeMap<K, Reading> = BTreeMap::new();
        for part in self.parts() {
            sums.entry(key(&part)).and_modify(|sum| *sum = sum.plus(part.reading)).or_insert(part.reading);
        }
        sums
    }

    /// Its parts. Of a per-package event, only one CPU of each package is among them.
    pub fn parts(self) -> impl Iterator<Item = Part<'a>> {
        let events = &self.counts.layout.plan.events;
        let missing = self.sum.unsupported.iter().map(|&index| Part {
            event: events.view(index),
            call: None,
            reading: Reading::UNSUPPORTED,
        });
        let figure = self.event().class().figure().map(|tool| Part {
            event: self.event(),
            call: None,
            reading: self.figure(tool),
        });
        self.sum.cells.iter().flat_map(move |cell| self.parts_of(cell)).chain(missing).chain(figure)
    }

    fn figure(self, tool: Tool) -> Reading {
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        let count = match tool {
            Tool::Duration => Some(nanoseconds(self.counts.elapsed)),
            Tool::UserTime => self.counts.cpu_times.map(|times| nanoseconds(times[0])),
            Tool::SystemTime => self.counts.cpu_times.map(|times| nanoseconds(times[1])),
            _ => self.sum.constant,
        };
        let time = nanoseconds(self.counts.elapsed);
        let state = match tool {
            _ if tool.is_time() && !self.counts.was_enabled => State::NeverScheduled,
            Tool::UserTime | Tool::SystemTime if self.counts.lacks_cpu_times => State::Partial,
            _ => State::Exact,
        };
        count.map_or(Reading::UNSUPPORTED, |count| Reading {
            state,
            raw: count,
            count,
            value: count as f64,
            enabled: time,
            running: time,
            parts: 1,
        })
    }

    pub(super) fn parts_of(self, cell: &'a Cell) -> impl Iterator<Item = Part<'a>> {
        let (plan, counts) = (&self.counts.layout.plan, self.counts);
        let raws = || cell.calls.iter().map(|&call| counts.raws[call]);
        // They were enabled one after another. For the shortest of their times, all of them were.
        let enabled = raws().map(|raw| raw.enabled).min().unwrap_or(0);
        let running = raws().fold(0u64, |sum, raw| sum.saturating_add(raw.running));
        // Once its task has ended, an evicted event reads like one whose task never ran.
        let is_unsure = enabled == 0
            && plan.calls[cell.calls[0]].thread.is_some()
            && self.event().resolved().has(Modifier::Pinned);
        let is_evicted = raws().any(|raw| raw.is_evicted) || is_unsure;
        let has_stopped = self.has_stopped(cell);
        let state = match running {
            _ if !counts.was_enabled => State::NeverScheduled,
            0 if enabled > 0 || is_evicted => State::NeverScheduled,
            _ if is_evicted => State::Partial,
            _ if running >= enabled => State::Exact,
            _ if cell.is_whole => State::Estimated,
            _ => State::Partial,
        };
        let stretch = move |amount: u64| {
            (u128::from(amount) * u128::from(enabled) / u128::from(running.max(1)))
                .try_into()
                .unwrap_or(u64::MAX)
        };
        cell.calls.iter().map(move |&index| {
            let (call, raw) = (&plan.calls[index], counts.raws[index]);
            let event = plan.events.view(call.event);
            let count = if state == State::Estimated && !event.is_snapshot() {
                stretch(raw.value)
            } else {
                raw.value
            };
            let enabled = match state {
                State::Exact => raw.running,
                State::NeverScheduled => enabled / cell.calls.len() as u64,
                _ => stretch(raw.running).max(raw.running),
            };
            let state = if has_stopped && state != State::NeverScheduled { State::Partial } else { state };
            let reading = Reading {
                state,
                raw: raw.value,
                count,
                value: count as f64 * event.scale(),
                enabled,
                running: raw.running,
                parts: 1,
            };
            Part { event, call: Some(call), reading }
        })
    }

    /// Whether `cell`'s own time stood still for much of the run, which its count does not show.
    pub(super) fn has_stopped(self, cell: &Cell) -> bool {
        let (call, counts) = (&self.counts.layout.plan.calls[cell.calls[0]], self.counts);
        let enabled = Duration::from_nanos(counts.raws[cell.calls[0]].enabled);
        match (call.thread, counts.command_time) {
            (None, _) => {
                call.cgroup.is_none() && enabled + counts.slack + counts.elapsed / 50 < counts.elapsed
            }
            // A command's time also has its start and its exit in it, which can be long if it had much memory.
            (Some(_), Some(time)) if call.attr.has(Field::INHERIT) => {
                let share = if self.event().resolved().has(Modifier::Pinned) { 0.9 } else { 0.5 };
                enabled + counts.slack / 2 < time.mul_f64(share)
            }
            _ => false,
        }
    }
}

impl fmt::Debug for Total<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Total").field("name", &self.name()).field("reading", &self.reading()).finish()
    }
}
