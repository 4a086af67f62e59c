//! The intermediate representation: what lowering makes, regrouping orders, and every later stage reads.

use std::ffi::CString;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::class::Class;
use super::id::{EventId, GroupId, MentionId};
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Span;
use crate::compile::syntax::lexer::is_blank;
use crate::compile::syntax::modifiers::{Modifier, Modifiers};
use crate::machine::named::{ListedCounters, Measure};
use crate::machine::pmu::{Pmu, Role};
use crate::machine::symbols::probe_point::NamedPoint;
use crate::machine::symbols::program::ProgramName;

/// The lists hold one element inline, so that compiling a single event allocates only the `Ir` itself.
#[derive(Clone, Default)]
pub(crate) struct Ir {
    pub events: SmallVec<[Resolved; 1]>,
    pub mentions: SmallVec<[Mention; 1]>,
    pub groups: Vec<WrittenGroup>,
    /// Whether a metric depends on which CPUs are online, so that each read must check that.
    pub needs_online_cpus: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct WrittenGroup {
    pub span: Span,
    pub name: Option<Span>,
}

/// One event as the user wrote it, which gets one total. Each match of a tracepoint glob is a mention of its own.
#[derive(Clone, Debug)]
pub(crate) struct Mention {
    pub span: Span,
    pub form: Form,
    /// The term list with its slashes.
    pub slashes: Option<Span>,
    /// The modifiers written on the event itself, without its group's.
    pub modifiers: Span,
    pub group: Option<GroupId>,
    /// How many events the mention expanded to, one for each PMU.
    pub parts: u32,
}

/// How a mention names its event.
#[derive(Clone, Debug)]
pub(crate) enum Form {
    /// An event's name with no PMU, such as `cycles`.
    Event(Span),
    /// A PMU's name or glob with a term list: the span is `cpu` in `cpu/event=0x3c/`.
    Pmu(Span),
    /// A raw code, `type:config` or a breakpoint.
    Code,
    Tracepoint(Box<str>),
    /// A name in libpfm4's spelling, which `-e` does not take.
    Pfm {
        names_pmu: bool,
    },
    /// An event that evc added, and the user did not write.
    Added(Added),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Added {
    /// A `slots` event, to lead the topdown metric at the mention's span.
    Slots,
    /// A `mem-loads-aux` event, which a sampling plan puts before the load-latency event at the mention's span.
    LoadLatencyHelper,
    /// A dummy event, to report forks, command names and mappings while sampling.
    SideBand,
}

impl Added {
    fn name(self) -> &'static str {
        match self {
            Added::Slots => "slots",
            Added::LoadLatencyHelper => "mem-loads-aux",
            Added::SideBand => "dummy:u",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    Period(u64),
    Frequency(u64),
}

/// How a sample's call graph is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallGraph {
    /// The kernel follows frame pointers.
    FramePointer,
    /// The kernel copies the user's registers and stack, for a reader to unwind with DWARF.
    Dwarf,
    /// The CPU's last branch records hold the calls.
    Lbr,
}

/// A kprobe or a uprobe.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub location: Location,
    pub is_return: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    /// A uprobe's place as it was written. Opening looks it up again, and ignores the offset in the attr's `config2`.
    Program { name: ProgramName, point: NamedPoint },
    /// A function of the kernel, with the offset in `config2`. The name is empty if that offset is an address.
    Kernel(CString),
}

/// The values of an event's built-in terms, except the config words. A mention's expansions share one `Settings`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub name: Option<String>,
    pub cpus: Option<CpuSet>,
    pub rate: Option<Rate>,
    /// `Some(0)` turns branch sampling off.
    pub branches: Option<u64>,
    pub time: Option<bool>,
    /// `Some(None)` turns call graphs off.
    pub call_graph: Option<Option<CallGraph>>,
    pub stack_size: Option<u32>,
    pub max_stack: Option<u16>,
    pub max_samples: Option<u64>,
    pub inherit: Option<bool>,
    pub overwrite: Option<bool>,
    pub per_core: bool,
    pub aux_output: bool,
    pub aux_action: u32,
    pub aux_sample_size: Option<u32>,
    pub ratio_to_previous: Option<f64>,
    pub site: Option<Site>,
    /// The kernel filter from `--filter` or `Input::filtered`.
    pub filter: Option<String>,
    /// The built-in terms as written, except `name` and `cpu`. A driver term is kept whole as a name.
    pub kept: Vec<(String, Option<String>)>,
}

/// One event on one PMU.
#[derive(Clone)]
pub(crate) struct Resolved {
    pub attr: Attr,
    pub pmu: Arc<Pmu>,
    /// The CPUs that a `cpu` term selects. They replace the PMU's CPUs.
    pub own_cpus: Option<CpuSet>,
    pub settings: Option<Arc<Settings>>,
    pub measure: Option<Arc<Measure>>,
    pub class: Class,
    /// The event's modifiers combined with its group's. After regrouping, a whole group agrees on `D`, `e` and `W`.
    pub modifiers: Modifiers,
    /// The vendor's sampling period, or 0.
    pub default_period: u32,
    pub counters: ListedCounters,
    /// Whether the count should cover only the time that a task spends on this event's CPUs, as for one core type's
    /// metric. Time on other CPUs then does not make the count inexact.
    pub is_for_own_cpus: bool,
    pub mention: MentionId,
    /// The leader when counting on CPUs, where members with other CPU sets leave the group.
    pub leader: EventId,
    /// The leader of the whole group: the group before it is split by CPU sets.
    pub whole_group_leader: EventId,
    /// The event's position in its whole group.
    pub rank: u32,
}

impl Resolved {
    pub(crate) fn cpus(&self) -> &CpuSet {
        self.own_cpus.as_ref().unwrap_or(&self.pmu.cpus)
    }

    pub(crate) fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.has(modifier)
    }

    pub(crate) fn setting<T>(&self, get: impl FnOnce(&Settings) -> Option<T>) -> Option<T> {
        self.settings.as_deref().and_then(get)
    }

    pub(crate) fn site(&self) -> Option<&Site> {
        self.settings.as_deref()?.site.as_ref()
    }

    /// Makes this an ungrouped event at position `id` of a list.
    pub(crate) fn stand_alone(&mut self, id: EventId, mention: MentionId) {
        (self.mention, self.leader, self.whole_group_leader, self.rank) = (mention, id, id, 0);
        self.set_own_leading(true);
    }

    pub(crate) fn set_own_leading(&mut self, leads: bool) {
        let mut attr = self.attr.clone();
        self.set_leading(&mut attr, leads);
        self.attr = attr;
    }

    /// Only a leader may be pinned or exclusive, and the kernel applies those bits to all its members.
    pub(crate) fn set_leading(&self, attr: &mut Attr, leads: bool) {
        attr.set(Field::PINNED, leads && self.has(Modifier::Pinned));
        attr.set(Field::EXCLUSIVE, leads && self.has(Modifier::Exclusive));
    }
}

/// `text` without the blanks that the lexer skipped.
pub(crate) fn compact(text: &str) -> String {
    let mut is_quoted = false;
    let mut kept = text.to_owned();
    kept.retain(|c| {
        is_quoted ^= c == '\'' || c == '"';
        is_quoted || !is_blank(c)
    });
    kept
}

impl Index<EventId> for Ir {
    type Output = Resolved;

    fn index(&self, id: EventId) -> &Resolved {
        &self.events[id.index()]
    }
}

impl IndexMut<EventId> for Ir {
    fn index_mut(&mut self, id: EventId) -> &mut Resolved {
        &mut self.events[id.index()]
    }
}

impl Ir {
    pub(crate) fn mention_of(&self, event: &Resolved) -> &Mention {
        &self.mentions[event.mention.index()]
    }

    /// The span at which event `id` was written.
    pub(crate) fn span_of(&self, id: EventId) -> Span {
        self.mention_of(&self[id]).span
    }

    /// The name that `event` shares with the other expansions of its mention.
    pub(crate) fn written_name(&self, event: &Resolved, text: &str) -> String {
        let mention = self.mention_of(event);
        event.setting(|settings| settings.name.clone()).unwrap_or_else(|| match &mention.form {
            Form::Tracepoint(name) => name.to_string(),
            Form::Added(added) => added.name().into(),
            _ => {
                let mut name = compact(mention.span.of(text));
                if name.starts_with(['\'', '"']) {
                    name = name.replacen(['\'', '"'], "", 2);
                }
                name.truncate(name.trim_end_matches(':').len());
                name
            }
        })
    }

    /// The name of this one expansion. It includes the PMU if the written name could mean several PMUs.
    pub(crate) fn name(&self, event: &Resolved, text: &str, is_hybrid: impl FnOnce() -> bool) -> String {
        let mention = self.mention_of(event);
        let is_one_of_many = mention.parts > 1 || event.pmu.role == Role::Core && is_hybrid();
        if is_one_of_many {
            self.name_on(&event.pmu.name, event, text)
        } else {
            self.written_name(event, text)
        }
    }

    /// The name of `event` in the form `pmu/event/`, unless a `name` term overrides it.
    pub(crate) fn name_on(&self, pmu: &str, event: &Resolved, text: &str) -> String {
        let mention = self.mention_of(event);
        let is_named = event.settings.as_ref().is_some_and(|settings| settings.name.is_some());
        match self.with_pmu(pmu, event, text) {
            Some(body) if !is_named => body + &compact(mention.modifiers.of(text)).replace(':', ""),
            _ => self.written_name(event, text),
        }
    }

    /// Rewrites `event` to name `pmu`, without modifiers. Returns `None` if the written text already fixes the PMU.
    pub(crate) fn with_pmu(&self, pmu: &str, event: &Resolved, text: &str) -> Option<String> {
        let mention = self.mention_of(event);
        let terms = mention.slashes.map_or("", |span| span.of(text).trim_matches('/').trim());
        let inside = match &mention.form {
            Form::Event(name) if terms.is_empty() => name.of(text).to_owned(),
            Form::Event(name) => format!("{},{terms}", name.of(text)),
            Form::Pmu(name) if name.of(text) != pmu => terms.to_owned(),
            Form::Added(added) => added.name().into(),
            Form::Pfm { names_pmu: false } => {
                return Some(format!("{pmu}::{}", compact(mention.span.of(text))));
            }
            _ => return None,
        };
        Some(compact(&format!("{pmu}/{inside}/")))
    }
}
