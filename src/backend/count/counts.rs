//! The counts of one stretch of time, as totals and their parts.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::layout::{Layout, Sum, Timeline};
use super::moment::{Moment, Stage};
use super::reading::{Reading, State};
use super::trust::Evidence;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::generic::Tool;
use crate::base::text::printable;
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::machine::names;

/// What [`Counters`](crate::Counters) read at one moment.
#[derive(Clone)]
pub struct Counts {
    pub(super) layout: Arc<Layout>,
    /// The moment that the counts start from. `None` is when the events were opened.
    pub(super) start: Option<Arc<Moment>>,
    pub(super) end: Moment,
}

impl Counts {
    pub(super) fn evidence(&self) -> Evidence<'_> {
        Evidence { layout: &self.layout, start: self.start.as_deref(), end: &self.end }
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.layout.plan
    }

    /// One total for each event as written, in the order written. Separate mentions are never summed, and nor are
    /// unlike PMUs: a name that both the cores and an uncore PMU have gives a total for each.
    pub fn totals(&self) -> impl ExactSizeIterator<Item = Total<'_>> + Clone {
        self.layout.sums.iter().map(|sum| Total { counts: self, sum })
    }

    /// For each event that metrics count on every core type apart, its total over the types.
    pub(crate) fn core_type_sums(&self) -> impl Iterator<Item = Total<'_>> + Clone {
        self.layout.core_type_sums.iter().map(|sum| Total { counts: self, sum })
    }

    /// The first total of the event that was written as `name`, whatever a fallback has made of it; or else the first
    /// of that [`Total::name`].
    ///
    /// A group's modifiers may be added to the name, as in `cycles:k` for `{cycles}:k`. The plain name of an event that
    /// metrics count on each core type gives the sum over the types.
    pub fn get(&self, name: &str) -> Option<Total<'_>> {
        let mut all = self.totals().chain(self.core_type_sums());
        let is_written_so = |total: &Total<'_>| total.written_names().iter().any(|own| own == name.trim());
        all.clone().find(is_written_so).or_else(|| all.find(|total| total.name() == name))
    }

    /// The CPUs that were online at the end, if a metric or a tool event depends on them.
    pub(crate) fn online_cpus(&self) -> Option<&CpuSet> {
        self.end.online_cpus.as_deref()
    }

    /// Whether [`online_cpus`](Self::online_cpus) changed during this stretch.
    pub(crate) fn has_hotplug(&self) -> bool {
        self.end.hotplugs > self.start.as_ref().map_or(0, |start| start.hotplugs)
    }

    /// For how long the counters were enabled, by the clock.
    pub fn elapsed(&self) -> Duration {
        self.evidence().times().elapsed
    }

    /// Whether `earlier` was read from the same counters, and no later.
    pub(crate) fn follows(&self, earlier: &Counts) -> bool {
        Arc::ptr_eq(&self.plan().events, &earlier.plan().events)
            && earlier.end.times.elapsed <= self.end.times.elapsed
    }

    /// What was counted after `earlier` was read, even if the counters were reset in between. A snapshot event keeps
    /// its level.
    ///
    /// # Panics
    /// If `earlier` was read from other counters.
    #[must_use]
    pub fn since(&self, earlier: &Counts) -> Counts {
        assert!(
            Arc::ptr_eq(&self.plan().events, &earlier.plan().events),
            "the counts are of different counters"
        );
        let mut end = self.end.clone();
        if earlier.end.times.elapsed > end.times.elapsed {
            // `earlier` is the later one, so there is no such stretch of time.
            end.stage = Stage::NeverEnabled;
        }
        Counts { layout: Arc::clone(&self.layout), start: Some(Arc::new(earlier.end.clone())), end }
    }

    /// Records that the target was alive when this stretch began. If its times then stood still, it was idle or already
    /// exiting, and its count is a true 0.
    pub(crate) fn vouch_for_living_target(&mut self) {
        if self.end.stage == Stage::TasksEnded {
            self.end.stage = Stage::Started;
        }
    }
}

/// A line for each total.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for total in self.totals() {
            writeln!(
                f,
                "{:>20} {:<6} {}",
                total.reading(),
                printable(total.event().unit()),
                printable(&total.name())
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.totals().map(|total| (total.name(), total.reading()))).finish()
    }
}

/// What one descriptor counted; or what has none: an unsupported event, a tool event, or a CPU that was missed.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    event: Event<'a>,
    call: Option<&'a Call>,
    cpu: Option<u32>,
    reading: Reading,
}

impl<'a> Part<'a> {
    fn without_call(event: Event<'a>, reading: Reading) -> Self {
        Part { event, call: None, cpu: None, reading }
    }

    /// Its event, which says its PMU.
    pub fn event(&self) -> Event<'a> {
        self.event
    }

    /// Its event's name, with the modifier `u` if it fell back to user space.
    pub fn name(&self) -> String {
        match self.call {
            Some(call) => name_as_opened(self.event.name(), self.event, &call.attr),
            None => self.event.name(),
        }
    }

    /// The attr that it was opened with, or else the one that was written.
    pub(crate) fn attr(&self) -> &'a Attr {
        self.call.map_or(&self.event.resolved().attr, |call| &call.attr)
    }

    /// Its CPU, or `None` if it followed a thread to any.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// Its thread, or `None` if it counted all.
    pub fn thread(&self) -> Option<u32> {
        self.call?.thread
    }

    /// Its cgroup, as the target named it.
    pub fn cgroup(&self) -> Option<&'a Path> {
        self.call?.cgroup()
    }

    /// The descriptor's count.
    pub fn reading(&self) -> Reading {
        self.reading
    }
}

/// `name`, with the filters that `event` was `opened` with in place of those that were written.
pub(crate) fn name_as_opened(mut name: String, event: Event<'_>, opened: &Attr) -> String {
    let written = event.resolved();
    let has_lost =
        |fields: &[Field]| fields.iter().any(|&field| written.attr.has(field) && !opened.has(field));
    let is_lost = |letter| match letter {
        'u' | 'k' | 'h' => has_lost(&[Field::EXCLUDE_USER, Field::EXCLUDE_KERNEL, Field::EXCLUDE_HV]),
        'G' | 'H' => has_lost(&[Field::EXCLUDE_HOST, Field::EXCLUDE_GUEST]),
        'I' => has_lost(&[Field::EXCLUDE_IDLE]),
        _ => false,
    };
    let ends_in_letters = !event.mention().modifiers.range().is_empty()
        && written.class != Class::Tracepoint
        && written.setting(|settings| settings.name.as_ref().map(drop)).is_none();
    if let Some(mark) = name.rfind([':', '/']).filter(|_| ends_in_letters) {
        let kept = name.split_off(mark + 1).replace(is_lost, "");
        name = (name + &kept).trim_end_matches(':').to_owned();
    }
    match opened.has(Field::EXCLUDE_KERNEL) && !written.attr.has(Field::EXCLUDE_KERNEL) {
        true if name.ends_with('/') => name + "u",
        true => name + ":u",
        false => name,
    }
}

/// All that one written event counted: on all its CPUs and threads, and all its PMUs that are alike.
#[derive(Clone, Copy)]
pub struct Total<'a> {
    counts: &'a Counts,
    sum: &'a Sum,
}

impl<'a> Total<'a> {
    /// The first of its events, which has its unit and its place in the expression.
    pub fn event(self) -> Event<'a> {
        self.counts.plan().events.view(self.sum.event)
    }

    /// Its name as written, with the modifier `u` if it fell back to user space. The PMU is part of the name if
    /// unlike PMUs have the event, or if it is a metric's count on one core type.
    pub fn name(self) -> String {
        let event = self.event();
        let name = match self.sum.is_one_of_several {
            true if self.parts().all(|part| part.event.pmu() == event.pmu()) => event.name_on(event.pmu()),
            true => event.name_on(names::family(event.pmu())),
            false if self.sum.is_for_one_core_type(self.counts.plan()) => event.name(),
            false => event.written_name(),
        };
        match self.first_call() {
            Some(call) => name_as_opened(name, self.counts.plan().events.view(call.event), &call.attr),
            None => name,
        }
    }

    /// The ways in which the user may name it. A metric's count on one core type has none, since it is only a part.
    pub(crate) fn written_names(self) -> Vec<String> {
        let event = self.event();
        if self.sum.is_for_one_core_type(self.counts.plan()) {
            return Vec::new();
        }
        let mut names = vec![event.written_name()];
        if !event.is_added() {
            names.push(self.counts.plan().events.text[event.span()].to_owned());
        }
        names.push(event.with_group_filters(names[0].clone()));
        names.dedup();
        names
    }

    /// Its events on each PMU.
    pub(crate) fn events(self) -> impl Iterator<Item = Event<'a>> {
        self.sum.events.iter().map(move |&event| self.counts.plan().events.view(event))
    }

    /// Its cgroup, which an event without a descriptor has too.
    pub(crate) fn cgroup(self) -> Option<Arc<Path>> {
        let plan = self.counts.plan();
        match self.first_call() {
            Some(call) => call.cgroup.clone(),
            None => plan.target.cgroup_of_copy(self.event().written_index() / plan.mentions_in_each_cgroup()),
        }
    }

    fn first_call(self) -> Option<&'a Call> {
        self.sum.timelines.first().map(|timeline| &self.counts.plan().calls[timeline.calls[0]])
    }

    /// The event's total over all CPUs and threads.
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
        let events = &self.counts.plan().events;
        let counted = self.sum.timelines.iter().flat_map(move |timeline| self.parts_of(timeline));
        let unsupported = self
            .sum
            .unsupported
            .iter()
            .map(|&event| Part::without_call(events.view(event), Reading::UNSUPPORTED));
        let tool_parts = self.event().class().tool().into_iter().flat_map(move |tool| self.tool_parts(tool));
        counted.chain(self.missed_cpus()).chain(unsupported).chain(tool_parts)
    }

    /// Its parts on the core PMU of type `kind`, as a metric of that core type needs them: a task's time on other types is
    /// no gap, and is not scaled for.
    pub(crate) fn parts_on_core_type(self, kind: u32) -> Vec<Part<'a>> {
        let plan = self.counts.plan();
        let is_on_type = |event| plan.events[event].pmu.kind == kind;
        let mut parts = Vec::new();
        for timeline in &self.sum.timelines {
            let mut own = timeline.clone();
            own.calls.retain(|&call| is_on_type(plan.calls[call].event));
            own.is_whole &= own.calls.len() == timeline.calls.len();
            own.is_for_own_cpus = !plan.target.is_system();
            if !own.calls.is_empty() {
                parts.extend(self.parts_of(&own));
            }
        }
        let unsupported = self.sum.unsupported.iter().filter(|&&event| is_on_type(event));
        parts.extend(
            unsupported.map(|&event| Part::without_call(plan.events.view(event), Reading::UNSUPPORTED)),
        );
        parts.extend(self.missed_cpus());
        parts
    }

    fn parts_of<'t>(self, timeline: &'t Timeline) -> impl Iterator<Item = Part<'a>> + use<'a, 't> {
        let (plan, evidence) = (self.counts.plan(), self.counts.evidence());
        let assessment = evidence.assess(timeline);
        timeline.calls.iter().map(move |&index| {
            let (call, raw) = (&plan.calls[index], evidence.call_state(index));
            let event = plan.events.view(call.event);
            Part { event, call: Some(call), cpu: call.cpu, reading: assessment.reading(&raw, event) }
        })
    }

    /// A part of "at least 0" for each CPU that came online, and on which no event could be opened.
    fn missed_cpus(self) -> impl Iterator<Item = Part<'a>> {
        let (event, first_call) = (self.event(), self.first_call());
        let is_on_each_cpu =
            first_call.is_some_and(|call| call.cpu.is_some()) && event.resolved().own_cpus.is_none();
        let cpus =
            if is_on_each_cpu && !event.is_uncore() { self.counts.evidence().unwatched_cpus() } else { &[] };
        let firsts = cpus.iter().enumerate().filter(move |&(at, cpu)| !cpus[..at].contains(cpu));
        firsts.map(move |(_, &cpu)| Part {
            event,
            call: first_call,
            cpu: Some(cpu),
            reading: Reading::MISSED,
        })
    }

    /// One part, or for the system's user or system time one for each CPU.
    fn tool_parts(self, tool: Tool) -> Vec<Part<'a>> {
        let (evidence, end) = (self.counts.evidence(), &self.counts.end);
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        let part =
            |cpu, count| Part { cpu, ..Part::without_call(self.event(), self.tool_reading(tool, count)) };
        let kind = usize::from(tool == Tool::SystemTime);
        let count = match tool {
            Tool::UserTime | Tool::SystemTime if !end.times_by_cpu.is_empty() => {
                let of_cpu =
                    |(cpu, times): (u32, [Duration; 2])| part(Some(cpu), Some(nanoseconds(times[kind])));
                return evidence.times_by_cpu().map(of_cpu).collect();
            }
            Tool::UserTime | Tool::SystemTime => evidence.times().cpu.map(|times| nanoseconds(times[kind])),
            Tool::Duration => Some(nanoseconds(evidence.times().elapsed)),
            Tool::CpusOnline => self.counts.online_cpus().map(|cpus| cpus.len() as u64).or(self.sum.constant),
            _ => self.sum.constant,
        };
        vec![part(None, count)]
    }

    fn tool_reading(self, tool: Tool, count: Option<u64>) -> Reading {
        let (times, stage) = (self.counts.evidence().times(), self.counts.end.stage);
        let state = match tool {
            _ if tool.is_time() && stage == Stage::NeverEnabled => State::NeverScheduled,
            Tool::UserTime | Tool::SystemTime if times.lacks_cpu => State::Partial,
            Tool::UserTime | Tool::SystemTime if times.has_children || times.starts_with_children > 0 => {
                State::Estimated
            }
            Tool::CpusOnline if self.counts.has_hotplug() => State::Estimated,
            _ => State::Exact,
        };
        let time = times.elapsed.as_nanos() as u64;
        count.map_or(Reading::UNSUPPORTED, |count| Reading::new(state, count, [time, time], 1.0))
    }
}

impl fmt::Debug for Total<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Total").field("name", &self.name()).field("reading", &self.reading()).finish()
    }
}
