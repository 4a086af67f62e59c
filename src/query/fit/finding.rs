//! Why events fit or do not, and the messages that say so. The other files of `fit` return causes, not text.

use super::answer::{GroupFit, Verdict};
use super::rules::{CountRange, CounterSet, FIXED, GENERAL};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{all, counted, quote};
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::compile::events::EventList;
use crate::compile::id::EventId;

pub(super) struct Finding {
    pub verdict: Verdict,
    pub cause: Cause,
    /// The events concerned. The message names the PMU of the first.
    pub events: Vec<EventId>,
}

pub(super) enum Cause {
    NeedsNoCounter,
    HasBreakpointSlots,
    /// The group fits, and takes this many of the PMU's counters.
    Uses {
        taken: usize,
        general: CountRange,
        fixed: Option<u32>,
    },
    SampledByIbs,
    NeedsIbsAlone(EventId),
    SpansPmus,
    MetricWithoutSlots,
    GenericIsMissing,
    NoCounter {
        for_precision: bool,
    },
    NoFacts,
    NoBreakpointFacts,
    /// What is wrong with a breakpoint, as a phrase that follows its name.
    Breakpoint(&'static str),
    PmuIsTaken,
    /// The events compete, perhaps with the NMI watchdog.
    Rivalry {
        over: Scarcity,
        with_watchdog: bool,
    },
}

/// What events compete for.
pub(super) enum Scarcity {
    Counters {
        set: CounterSet,
        has_pairs: bool,
    },
    BreakpointSlots(CounterSet),
    TopdownMetric,
    Registers {
        kind: &'static str,
        count: u32,
    },
    /// The number of counters is known only to lie in this range.
    UnknownCounters(CountRange),
    UnknownBreakpointSlots(CountRange),
    Filters,
    /// An assignment exists, but the driver's greedy search may miss it.
    Search,
}

impl Finding {
    pub(super) fn new(verdict: Verdict, cause: Cause, events: &[EventId]) -> Self {
        Finding { verdict, cause, events: events.to_vec() }
    }

    pub(super) fn diagnostic(&self, list: &EventList) -> Diagnostic {
        const MOST_SPANS: usize = 64;
        let message = self.message(list);
        let mut diagnostic = match self.verdict {
            Verdict::Fits => Diagnostic::note(Kind::Counters, message),
            Verdict::Unknown => Diagnostic::warning(Kind::Counters, message),
            Verdict::DoesNotFit => Diagnostic::error(Kind::Counters, message),
        };
        for &event in self.events.iter().take(MOST_SPANS) {
            diagnostic = list.point(diagnostic, event);
        }
        if self.blames_watchdog() {
            diagnostic = diagnostic.with_help("`sudo sysctl kernel.nmi_watchdog=0` frees that counter");
        }
        diagnostic
    }

    /// Replaces the verdict of a `group` that would fit by itself with this finding.
    pub(super) fn overrule(&self, group: &mut GroupFit, list: &EventList) {
        (group.verdict, group.reason, group.share) = (self.verdict, self.diagnostic(list), None);
    }

    fn blames_watchdog(&self) -> bool {
        self.verdict == Verdict::DoesNotFit
            && matches!(self.cause, Cause::Rivalry { with_watchdog: true, .. })
    }

    fn message(&self, list: &EventList) -> String {
        let name_of = |event: EventId| quote(&list.view(event).name());
        let (name, pmu) = (|| name_of(self.events[0]), &list[self.events[0]].pmu);
        match self.cause {
            Cause::NeedsNoCounter => "needs no counter".into(),
            Cause::HasBreakpointSlots => "needs no counter, and has the breakpoint slots".into(),
            Cause::Uses { taken, general: CountRange { least, most }, fixed } => {
                let at_least = if least < most { "at least " } else { "" };
                let fixed = fixed.map(|fixed| format!(" and {fixed} fixed")).unwrap_or_default();
                format!("needs {} of {at_least}{least} general{fixed}", counted(taken, "counter"))
            }
            Cause::SampledByIbs => "is sampled by `ibs_op`, and needs no core counter".into(),
            Cause::NeedsIbsAlone(precise) => {
                format!(
                    "{} is precise, which on AMD needs `ibs_op` and a group without core events",
                    name_of(precise)
                )
            }
            Cause::SpansPmus => {
                let pmus = self.events.iter().map(|&event| quote(&list[event].pmu.name));
                format!("a group cannot span PMUs, and this one has {}", all(pmus))
            }
            Cause::MetricWithoutSlots => {
                format!("{} is a topdown metric, and `slots` does not lead its group", name())
            }
            Cause::GenericIsMissing => {
                format!("{} is a generic event that the driver of `{}` does not have", name(), pmu.name)
            }
            Cause::NoCounter { for_precision } => {
                let how = if for_precision { " at this precision" } else { "" };
                format!("{} has no counter of `{}` that can count it{how}", name(), pmu.name)
            }
            Cause::NoFacts => {
                format!("evc does not know the counters of `{}` on this CPU", pmu.family())
            }
            Cause::NoBreakpointFacts => "evc does not know this CPU's breakpoint slots".into(),
            Cause::Breakpoint(fault) => format!("{} {fault}", name()),
            Cause::PmuIsTaken => {
                "this group cannot share the PMU with the pinned events, because one of the groups is exclusive"
                    .into()
            }
            Cause::Rivalry { ref over, .. } => {
                let subject = if self.events.len() == 1 { name() } else { these(self.events.len()) };
                let watchdog =
                    if self.blames_watchdog() { ", and the NMI watchdog holds one of those" } else { "" };
                format!("on `{}`, {subject} {}{watchdog}", pmu.name, over.predicate())
            }
        }
    }
}

impl Scarcity {
    /// The rest of a sentence whose subject is the events, such as "these five".
    fn predicate(&self) -> String {
        let may_lack = |CountRange { least, most }, noun| {
            format!("may not fit: such a PMU has from {least} to {most} {noun}s, and no table says how many")
        };
        match *self {
            Scarcity::Counters { set, has_pairs } => {
                let pairs = if has_pairs { ", where some take two each" } else { "" };
                format!("can only use {}{pairs}", describe(set, "counter"))
            }
            Scarcity::BreakpointSlots(set) => format!("can only use {}", describe(set, "breakpoint slot")),
            Scarcity::TopdownMetric => "are the same topdown metric".into(),
            Scarcity::Registers { kind, count } => {
                format!(
                    "need different values, and share {}",
                    counted(count as usize, &format!("{kind} register"))
                )
            }
            Scarcity::UnknownCounters(range) => may_lack(range, "counter"),
            Scarcity::UnknownBreakpointSlots(range) => may_lack(range, "breakpoint slot"),
            Scarcity::Filters => "set the unit's shared filters differently, and may conflict".into(),
            Scarcity::Search => {
                "have enough counters, but the kernel assigns them greedily and may fail".into()
            }
        }
    }
}

/// A sentence's subject, such as "these five".
fn these(count: usize) -> String {
    const NUMBERS: &str = "no one two three four five six seven eight nine ten eleven twelve";
    NUMBERS.split(' ').nth(count).map_or_else(|| format!("these {count}"), |word| format!("these {word}"))
}

/// A set in words, such as "counters 0-3 and fixed counter 1".
fn describe(counters: CounterSet, noun: &str) -> String {
    let part = |set: CounterSet, adjective: &str| {
        let numbers: CpuSet = (0..FIXED).filter(|bit| set >> bit & 1 == 1).collect();
        let plural = if numbers.len() == 1 { "" } else { "s" };
        (set != 0).then(|| format!("{adjective}{noun}{plural} {numbers}"))
    };
    all(part(counters & GENERAL, "").into_iter().chain(part(counters >> FIXED, "fixed ")))
}
