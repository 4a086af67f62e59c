//! A compiled expression, as users of the library see it.

use std::fmt;
use std::ops::{Index, Range};
use std::sync::Arc;

use super::class::Class;
use super::id::EventId;
use super::ir::{Added, Form, Ir, Mention, Resolved};
use super::lower::names::{define, own_spelling};
use crate::base::attr::Attr;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::written::{Span, Written};
use crate::base::diagnostic::{Diagnostic, Notes, Result};
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::machine::Machine;
use crate::machine::pmu::Role;

/// A compiled expression: resolved events in the order in which they open, each after its leader.
///
/// Parsing a string compiles it for [`Machine::live`], so that a list can be a command-line argument.
#[derive(Clone)]
pub struct EventList {
    pub(crate) machine: Machine,
    pub(crate) text: Written,
    /// Shared with clones and plans.
    pub(crate) ir: Arc<Ir>,
    pub(super) notes: Vec<Diagnostic>,
}

impl Index<EventId> for EventList {
    type Output = Resolved;

    fn index(&self, id: EventId) -> &Resolved {
        &self.ir[id]
    }
}

impl EventList {
    pub(super) fn new(machine: Machine, text: Written, ir: Ir, notes: Notes) -> Self {
        EventList { machine, notes: notes.in_expression(&text), text, ir: Arc::new(ir) }
    }

    /// The text that spans point into.
    pub fn expression(&self) -> &str {
        &self.text
    }

    /// The machine that the list was compiled for.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The events. An expression has at least one.
    pub fn events(&self) -> impl ExactSizeIterator<Item = Event<'_>> + Clone {
        (0..self.ir.events.len()).map(|index| self.view(EventId::at(index)))
    }

    /// The event at position `index`. The rest of the API refers to events by this position.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn event(&self, index: usize) -> Event<'_> {
        assert!(index < self.ir.events.len(), "no event {index} in a list of {}", self.ir.events.len());
        self.view(EventId::at(index))
    }

    pub(crate) fn view(&self, id: EventId) -> Event<'_> {
        Event { list: self, id }
    }

    /// The positions of the events of each group, when counting on CPUs. The first event is the leader. An
    /// ungrouped event is a group of one.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let groups = self.ir.events.chunk_by(|a, b| a.leader == b.leader);
        groups.map(|members| members[0].leader.index()..members[0].leader.index() + members.len())
    }

    /// Whether there are events to open, and none of them can follow a task.
    #[doc(hidden)]
    pub fn needs_whole_system(&self) -> bool {
        let mut opened = self.events().filter(|event| event.class().is_opened()).peekable();
        opened.peek().is_some() && opened.all(Event::is_uncore)
    }

    /// Warnings, and a note for everything that was moved, added or split.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// The members of each of [`groups`](Self::groups).
    pub(crate) fn group_members(&self) -> impl Iterator<Item = Vec<EventId>> {
        self.groups().map(|group| group.map(EventId::at).collect())
    }

    /// The members of each whole group: a group before it is split by CPU sets.
    pub(crate) fn whole_groups(&self) -> impl Iterator<Item = Vec<EventId>> {
        self.ir.events.chunk_by(|a, b| a.whole_group_leader == b.whole_group_leader).map(|members| {
            let positions = (members[0].whole_group_leader.index()..).take(members.len());
            let mut group: Vec<EventId> = positions.map(EventId::at).collect();
            sorting::sort_by_key(&mut group, |&member| self[member].rank);
            group
        })
    }

    /// Points `diagnostic` at the text of event `id`.
    pub(crate) fn point(&self, diagnostic: Diagnostic, id: EventId) -> Diagnostic {
        diagnostic.at(self.ir.span_of(id)).in_expression(&self.text)
    }
}

impl fmt::Debug for EventList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.events()).finish()
    }
}

/// One event on one PMU, in an [`EventList`].
#[derive(Clone, Copy)]
pub struct Event<'a> {
    list: &'a EventList,
    id: EventId,
}

impl<'a> Event<'a> {
    pub(crate) fn resolved(self) -> &'a Resolved {
        &self.list[self.id]
    }

    pub(crate) fn id(self) -> EventId {
        self.id
    }

    pub(crate) fn list(self) -> &'a EventList {
        self.list
    }

    pub(crate) fn class(self) -> Class {
        self.resolved().class
    }

    pub(crate) fn mention(self) -> &'a Mention {
        self.list.ir.mention_of(self.resolved())
    }

    /// The event's position in its list.
    pub fn index(self) -> usize {
        self.id.index()
    }

    /// The name that perf would print: the `name` term, or else the text as written. The name includes the PMU if the
    /// text could mean several PMUs, as in `cpu_core/cycles/`.
    pub fn name(self) -> String {
        self.list.ir.name(self.resolved(), &self.list.text, || self.list.machine.is_hybrid())
    }

    pub(crate) fn name_on(self, pmu: &str) -> String {
        self.list.ir.name_on(pmu, self.resolved(), &self.list.text)
    }

    /// The generic event that this event is equivalent to, judged by its encoding and not by its name.
    pub(crate) fn generic(self) -> Option<Generic> {
        let Resolved { attr, pmu, class, .. } = self.resolved();
        if *class != Class::Hardware {
            return Generic::from_encoding(self.attr()?.type_(), attr.config());
        }
        let has_same_bits = |&generic: &Generic| {
            let own = own_spelling(pmu, generic).and_then(|named| Ok(define(pmu, &named)?.bits.values));
            own.is_ok_and(|words| words == attr.config_words())
        };
        Generic::all()
            .filter(|generic| pmu.role == Role::Core && generic.kind == kind::HARDWARE)
            .find(has_same_bits)
    }

    /// The attr as the expression specifies it. A [`Plan`](crate::Plan) adds what counting or sampling needs.
    /// `None` for a tool event such as `duration_time`, for which nothing is opened.
    pub fn attr(self) -> Option<&'a Attr> {
        self.class().is_opened().then_some(&self.resolved().attr)
    }

    /// The name of the event's PMU. Unlike the PMU's type number, the name survives a reboot.
    pub fn pmu(self) -> &'a str {
        &self.resolved().pmu.name
    }

    /// Whether the event counts for a package or a device, and so cannot follow a task.
    pub fn is_uncore(self) -> bool {
        self.resolved().pmu.role == Role::Uncore
    }

    /// Whether the event writes a hardware trace, as `intel_pt` and `arm_spe` do.
    pub fn is_trace(self) -> bool {
        self.class() == Class::Tracer
    }

    /// The tracepoint's system and name, or `None` if the event is not a tracepoint.
    ///
    /// # Errors
    /// If the tracepoint was given by its id, and tracefs cannot be searched.
    pub fn tracepoint(self) -> Result<Option<(String, String)>> {
        match (&self.mention().form, self.attr()) {
            (Form::Tracepoint(name), _) => {
                Ok(name.split_once(':').map(|(system, name)| (system.into(), name.into())))
            }
            (_, Some(attr)) if self.class() == Class::Tracepoint => {
                self.list.machine.tracepoint_with_id(attr.config())
            }
            _ => Ok(None),
        }
    }

    /// The CPUs on which the event opens when counting system-wide.
    pub fn cpus(self) -> &'a CpuSet {
        self.resolved().cpus()
    }

    /// The position of the event's leader when counting on CPUs. A leader or an ungrouped event is its own leader.
    pub fn leader(self) -> usize {
        self.resolved().leader.index()
    }

    /// The name of the event's group: `main` in `main{cycles,instructions}`.
    pub fn group_name(self) -> Option<&'a str> {
        Some(self.list.ir.groups[self.mention().group?.index()].name?.of(&self.list.text))
    }

    /// The index of the written event that this event came from. The expansions of one name to several PMUs share an
    /// index. Each match of a tracepoint glob has its own index, and so has an added `slots`.
    pub fn written_index(self) -> usize {
        self.resolved().mention.index()
    }

    /// The index of the input (a string or a file) that the event came from, when several were compiled together.
    pub fn input(self) -> usize {
        self.list.text.piece_at(self.mention().span)
    }

    /// The name of the written event that this event came from: its `name` term, or its text.
    pub fn written_name(self) -> String {
        self.list.ir.written_name(self.resolved(), &self.list.text)
    }

    /// The event's byte range in the expression. An added `slots` has the range of the metric that needed it.
    pub fn span(self) -> Range<usize> {
        Span::range(self.mention().span)
    }

    /// Whether evc added the event: a `slots` for topdown metrics, or a sampling plan's `mem-loads-aux` or side-band
    /// event.
    pub fn is_added(self) -> bool {
        matches!(self.mention().form, Form::Added(_))
    }

    pub(crate) fn is_side_band(self) -> bool {
        matches!(self.mention().form, Form::Added(Added::SideBand))
    }

    /// The [filter](crate::Input::filtered) to set on the event once it is open.
    pub fn filter(self) -> Option<&'a str> {
        self.resolved().settings.as_ref()?.filter.as_deref()
    }

    /// The event's modifiers combined with its group's, such as `uW`.
    pub fn modifiers(self) -> String {
        self.resolved().modifiers.to_string()
    }

    /// The event's built-in terms as written, except `name`, `cpu` and the config words. A driver term such as
    /// `@sink=x` comes whole as a name, with no value.
    pub fn terms(self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let kept = self.resolved().settings.iter().flat_map(|settings| &settings.kept);
        kept.map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    /// The factor that converts the event's raw count to its [`unit`](Self::unit).
    pub fn scale(self) -> f64 {
        let plain = if self.class() == Class::Clock { 1e-6 } else { 1.0 };
        self.resolved().measure.as_ref().map_or(plain, |measure| measure.scale)
    }

    /// The unit of the scaled count, such as `MiB`. Empty for a plain number.
    pub fn unit(self) -> &'a str {
        match &self.resolved().measure {
            Some(measure) => &measure.unit,
            None if self.class() == Class::Clock => "msec",
            None if self.class().tool().is_some_and(|tool| tool.is_time()) => "ns",
            None => "",
        }
    }

    /// Whether all CPUs of a package report the same count, so that a total must include only one of them.
    pub fn is_per_package(self) -> bool {
        self.resolved().measure.as_ref().is_some_and(|measure| measure.per_package)
    }

    /// Whether the event reads a level, such as a temperature, and not a running total.
    pub fn is_snapshot(self) -> bool {
        self.resolved().measure.as_ref().is_some_and(|measure| measure.snapshot)
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("name", &self.name())
            .field("pmu", &self.pmu())
            .field("cpus", self.cpus())
            .field("leader", &self.leader())
            .field("attr", &self.attr())
            .finish()
    }
}
