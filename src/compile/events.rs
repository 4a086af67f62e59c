//! A compiled expression, as users of the library see it.

use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use crate::base::attr::Attr;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Span};
use crate::base::generic::{Generic, Tool};
use crate::base::{limits, text};
use crate::compile::ir::{Form, Ir, Mention, Resolved};
use crate::compile::syntax::ast::{Ast, Group};
use crate::compile::{lower, regroup, syntax};
use crate::machine::Machine;
use crate::machine::pmu::Role;

/// A compiled expression: resolved events in the order in which they open, each behind its leader.
///
/// Parsing a string compiles it for [`Machine::live`], so that a list can be a command-line argument.
#[derive(Clone)]
pub struct EventList {
    pub(crate) machine: Machine,
    pub(crate) text: Arc<str>,
    /// Shared with clones and plans.
    pub(crate) ir: Arc<Ir>,
    pub(crate) written_groups: Vec<Group>,
    notes: Vec<Diagnostic>,
}

impl Machine {
    /// Compiles an expression such as `{cycles,instructions}:u,faults`.
    ///
    /// # Errors
    /// At the first thing that is wrong, or that this machine lacks.
    pub fn compile(&self, expression: &str) -> Result<EventList> {
        self.compile_with(expression, |ast| syntax::parse(expression, 0..expression.len(), ast))
    }

    /// Compiles several expressions into one list, as for a repeated `-e`. Spans count from the start of the
    /// first, with a comma between each and the next.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile).
    pub fn compile_all(&self, expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<EventList> {
        let (mut text, mut ranges) = (String::new(), Vec::new());
        for expression in expressions {
            text.push_str(if ranges.is_empty() { "" } else { "," });
            ranges.push(text.len()..text.len() + expression.as_ref().len());
            text.push_str(expression.as_ref());
        }
        if ranges.is_empty() {
            return self.compile("");
        }
        self.compile_with(&text, |ast| {
            ranges.into_iter().try_for_each(|range| syntax::parse(&text, range, ast))
        })
    }

    /// Compiles an event file: one or more items a line, and `#` before a comment.
    ///
    /// # Errors
    /// If it cannot be read, and as for [`compile`](Self::compile).
    pub fn compile_file(&self, file: impl Read) -> Result<EventList> {
        let text = text::decode(file).map_err(|error| {
            Error::error(Kind::File, format!("cannot read the event file: {error}")).caused_by(&error)
        })?;
        self.compile_with(&text, |ast| syntax::parse_lines(&text, ast))
    }

    #[inline]
    fn compile_with(&self, text: &str, parse: impl FnOnce(&mut Ast) -> Result<()>) -> Result<EventList> {
        if text.len() > limits::EXPRESSION_BYTES {
            let message =
                format!("the expression is longer than the limit of {} MiB", limits::EXPRESSION_BYTES >> 20);
            return Err(Error::error(Kind::Limit, message));
        }
        let (mut ast, mut ir, mut notes) = (Ast::default(), Ir::default(), Notes::default());
        let outcome = parse(&mut ast)
            .and_then(|()| lower::lower(self, text, &ast, &mut ir, &mut notes))
            .and_then(|()| regroup::regroup(&mut ir, &ast.groups, text, &mut notes));
        let text: Arc<str> = text.into();
        outcome.map_err(|error| error.in_expression(&text))?;
        let notes = notes.in_expression(&text);
        Ok(EventList { machine: self.clone(), text, ir: Arc::new(ir), written_groups: ast.groups, notes })
    }
}

impl FromStr for EventList {
    type Err = Error;

    fn from_str(expression: &str) -> Result<Self> {
        Machine::live()?.compile(expression)
    }
}

impl EventList {
    /// The text that spans point into.
    pub fn expression(&self) -> &str {
        &self.text
    }

    /// The machine that it was compiled for.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The events. There is at least one.
    pub fn events(&self) -> impl ExactSizeIterator<Item = Event<'_>> + Clone {
        (0..self.ir.events.len()).map(|index| Event { list: self, index })
    }

    /// The event at `index`, as other parts of the crate's API give it.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn event(&self, index: usize) -> Event<'_> {
        assert!(index < self.ir.events.len(), "no event {index} in a list of {}", self.ir.events.len());
        Event { list: self, index }
    }

    /// The positions of the events of each group, when counting on CPUs. The first leads. An event that stands
    /// alone is a group of one.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let groups = self.ir.events.chunk_by(|a, b| a.leader == b.leader);
        groups.map(|members| members[0].leader as usize..members[0].leader as usize + members.len())
    }

    /// Warnings, and a note for everything that was moved, added or split.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// The positions of the events of each family, which is a group before it is split by CPU sets.
    pub(crate) fn families(&self) -> impl Iterator<Item = Vec<usize>> {
        self.ir.events.chunk_by(|a, b| a.family == b.family).map(|members| {
            let mut family: Vec<usize> = (members[0].family as usize..).take(members.len()).collect();
            family.sort_unstable_by_key(|&member| self.ir.events[member].rank);
            family
        })
    }

    /// `diagnostic`, pointing at where the event at `index` was written.
    pub(crate) fn point(&self, diagnostic: Diagnostic, index: usize) -> Diagnostic {
        diagnostic.at(self.event(index).mention().span).in_expression(&self.text)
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
    index: usize,
}

impl<'a> Event<'a> {
    #[inline]
    pub(crate) fn resolved(self) -> &'a Resolved {
        &self.list.ir.events[self.index]
    }

    pub(crate) fn mention(self) -> &'a Mention {
        self.list.ir.mention_of(self.resolved())
    }

    /// Its position in the list.
    pub fn index(self) -> usize {
        self.index
    }

    /// The name that perf reports it by: its `name` term, or what was written. That is put inside its PMU's name
    /// where it could be one of several: `cpu_core/cycles/`.
    pub fn name(self) -> String {
        self.list.ir.name(self.resolved(), &self.list.text, || self.list.machine.is_hybrid())
    }

    /// What the expression says of it. A [`Plan`](crate::Plan) adds what counting or sampling needs besides.
    /// `None` for a figure such as `duration_time`, for which nothing is opened.
    #[inline]
    pub fn attr(self) -> Option<&'a Attr> {
        self.resolved().tool.is_none().then_some(&self.resolved().attr)
    }

    /// Its PMU's name. Unlike the type number, that is the same after a reboot.
    pub fn pmu(self) -> &'a str {
        &self.resolved().pmu.name
    }

    /// Whether it counts for a package or a device, and so cannot follow a task.
    pub fn is_uncore(self) -> bool {
        self.resolved().pmu.role == Role::Uncore
    }

    /// Whether it writes a hardware trace, as `intel_pt` and `arm_spe` do.
    pub fn is_trace(self) -> bool {
        self.resolved().pmu.role == Role::Trace
    }

    /// Its system and name, if it is a tracepoint.
    ///
    /// # Errors
    /// If it was given by its id, and tracefs cannot be searched.
    pub fn tracepoint(self) -> Result<Option<(String, String)>> {
        match (&self.mention().form, self.attr()) {
            (Form::Tracepoint(name), _) => {
                Ok(name.split_once(':').map(|(system, name)| (system.into(), name.into())))
            }
            (_, Some(attr)) if attr.type_() == kind::TRACEPOINT => {
                self.list.machine.tracepoint_with_id(attr.config())
            }
            _ => Ok(None),
        }
    }

    /// Where it opens when the whole system is counted.
    pub fn cpus(self) -> &'a CpuSet {
        self.resolved().cpus()
    }

    /// The position of its leader when counting on CPUs: its own if it leads or stands alone.
    pub fn leader(self) -> usize {
        self.resolved().leader as usize
    }

    /// The name written before its group's brace.
    pub fn group_name(self) -> Option<&'a str> {
        Some(self.list.written_groups[self.mention().group? as usize].name?.of(&self.list.text))
    }

    /// Which written event it came from, counting from 0 in the order written. The expansions of one name share
    /// this. Each match of a tracepoint glob has its own, and so has an added `slots`.
    pub fn written_index(self) -> usize {
        self.resolved().mention as usize
    }

    /// The name of that written event: its `name` term, or its text.
    pub fn written_name(self) -> String {
        self.list.ir.written_name(self.resolved(), &self.list.text)
    }

    /// Where that is in the expression. For an added `slots`, where the metric is that needed it.
    pub fn span(self) -> Range<usize> {
        Span::range(self.mention().span)
    }

    /// Whether evc added it: a `slots` for topdown metrics, or a sampling plan's side-band event.
    pub fn is_added(self) -> bool {
        matches!(self.mention().form, Form::Added(_))
    }

    /// Its modifiers with its group's, such as `uW`.
    pub fn modifiers(self) -> String {
        self.resolved().modifiers.to_string()
    }

    /// Its built-in terms as written, but for `name`, `cpu` and the config words. A driver's term is all name,
    /// from its `@`.
    pub fn terms(self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let kept = self.resolved().settings.iter().flat_map(|settings| &settings.kept);
        kept.map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    fn is_clock(self) -> bool {
        self.attr()
            .and_then(|attr| Generic::from_encoding(attr.type_(), attr.config()))
            .is_some_and(Generic::is_clock)
    }

    /// What to multiply its count by to get [`unit`](Self::unit)s.
    pub fn scale(self) -> f64 {
        let plain = if self.is_clock() { 1e-6 } else { 1.0 };
        self.resolved().measure.as_ref().map_or(plain, |measure| measure.scale)
    }

    /// The unit of its scaled count, such as `MiB`. Empty for a plain number.
    pub fn unit(self) -> &'a str {
        match &self.resolved().measure {
            Some(measure) => &measure.unit,
            None if self.is_clock() => "msec",
            None if self.resolved().tool.is_some_and(Tool::is_time) => "ns",
            None => "",
        }
    }

    /// Whether all CPUs of a package give the same count, which is then to be taken once.
    pub fn is_per_package(self) -> bool {
        self.resolved().measure.as_ref().is_some_and(|measure| measure.per_package)
    }

    /// Whether it reads a level, such as a temperature, and not a running total.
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
