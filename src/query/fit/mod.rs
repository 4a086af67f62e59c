//! Says before a run whether each group can count, from what the kernel's drivers do with counters.

mod matching;
mod model;
mod rules;
mod sharing;
mod split;

use std::collections::HashMap;
use std::ops::Range;

use model::{Demand, Model, Obstacle};

use crate::base::attr::Field;
use crate::base::attr::abi::{access, kind};
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Kind, Notes};
use crate::base::generic::Generic;
use crate::compile::events::EventList;
use crate::compile::ir::Topdown;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::{Pmu, Role};

/// Whether a group can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// All its members can have counters at once.
    Fits,
    /// evc cannot tell.
    Unknown,
    /// The kernel will refuse it, or open it and never run it.
    DoesNotFit,
}

impl Verdict {
    /// The name in JSON output: `fits`, `unknown` or `does-not-fit`.
    pub fn as_str(self) -> &'static str {
        ["fits", "unknown", "does-not-fit"][self as usize]
    }
}

/// The answer for one of [`EventList::groups`].
#[derive(Clone, Debug)]
pub struct GroupFit {
    pub(crate) events: Range<usize>,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Diagnostic,
    pub(crate) share: Option<f64>,
    pub(crate) breaks_up: bool,
}

impl GroupFit {
    /// The positions of its events.
    pub fn events(&self) -> Range<usize> {
        self.events.clone()
    }

    /// Whether it can count as a group.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Why. Its spans are those of the members that compete.
    pub fn reason(&self) -> &Diagnostic {
        &self.reason
    }

    /// If it fits: roughly what share of the time it will run beside the other groups, from 0 to 1.
    pub fn share(&self) -> Option<f64> {
        self.share
    }

    /// Whether its events may get counts: it is not known not to fit, or it is weak and will break up.
    pub fn can_run(&self) -> bool {
        self.verdict != Verdict::DoesNotFit || self.breaks_up
    }
}

/// The answer of [`EventList::check`] or [`EventList::probe`].
#[derive(Clone, Debug)]
pub struct Fit {
    pub(crate) groups: Vec<GroupFit>,
    pub(crate) notes: Vec<Diagnostic>,
}

impl Fit {
    /// One answer for each of [`EventList::groups`].
    pub fn groups(&self) -> &[GroupFit] {
        &self.groups
    }

    /// The worst of their verdicts.
    pub fn verdict(&self) -> Verdict {
        self.groups.iter().map(GroupFit::verdict).max().unwrap_or(Verdict::Fits)
    }

    /// What concerns several groups, such as multiplexing.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// Why the group of the event at `index` cannot count, if that is known.
    pub(crate) fn reason_against(&self, index: usize) -> Option<&Diagnostic> {
        let group = self.groups.get(self.groups.partition_point(|group| group.events.end <= index))?;
        (group.verdict == Verdict::DoesNotFit).then_some(&group.reason)
    }
}

pub(crate) fn why_not(events: &EventList, index: usize) -> Option<Diagnostic> {
    events.check().reason_against(index).cloned()
}

/// The generic events that `pmu`'s driver is known not to have.
pub(crate) fn lacking(machine: &Machine, pmu: &Pmu) -> Vec<Generic> {
    let model = (pmu.role == Role::Core).then(|| Model::new(machine, pmu)).flatten();
    Generic::all()
        .filter(|&generic| model.as_ref().is_some_and(|model| model.encoding(pmu, generic).is_none()))
        .collect()
}

/// What a group asks of one PMU.
struct Load<'a> {
    pmu: &'a Pmu,
    demands: Vec<Demand>,
}

/// A verdict that needs no look at other groups, and its reason.
type Answer = (Verdict, Diagnostic);

struct Checker<'a> {
    list: &'a EventList,
    models: HashMap<&'a str, Option<Model>>,
}

impl<'a> Checker<'a> {
    fn new(list: &'a EventList) -> Self {
        let mut models = HashMap::new();
        for pmu in list
            .ir
            .events
            .iter()
            .map(|event| &event.pmu)
            .filter(|pmu| pmu.role != Role::Software || pmu.kind == kind::BREAKPOINT)
        {
            models.entry(pmu.name.as_str()).or_insert_with(|| Model::new(&list.machine, pmu));
        }
        Checker { list, models }
    }

    fn model(&self, pmu: &Pmu) -> Option<&Model> {
        self.models.get(pmu.name.as_str())?.as_ref()
    }

    fn answer(&self, verdict: Verdict, message: String, events: &[usize]) -> Answer {
        let reason = match verdict {
            Verdict::Fits => Diagnostic::note(Kind::Counters, message),
            Verdict::Unknown => Diagnostic::warning(Kind::Counters, message),
            Verdict::DoesNotFit => Diagnostic::error(Kind::Counters, message),
        };
        (verdict, events.iter().take(64).fold(reason, |reason, &index| self.list.point(reason, index)))
    }

    fn name(&self, index: usize) -> String {
        quote(&self.list.event(index).name())
    }

    fn explain(&self, obstacle: &Obstacle, pmu: &Pmu) -> Answer {
        const NUMBERS: [&str; 13] = [
            "no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
            "twelve",
        ];
        let subject = match obstacle.events[..] {
            [only] => self.name(only),
            ref all => format!(
                "these {}",
                NUMBERS.get(all.len()).map_or_else(|| all.len().to_string(), |&word| word.to_owned())
            ),
        };
        let watchdog =
            if obstacle.involves_watchdog { ", and the NMI watchdog holds one of those" } else { "" };
        let message = format!(
            "on `{}`, {subject} {}{}",
            pmu.name,
            obstacle.cause,
            if obstacle.is_certain { watchdog } else { "" }
        );
        let (verdict, reason) = self.answer(
            if obstacle.is_certain { Verdict::DoesNotFit } else { Verdict::Unknown },
            message,
            &obstacle.events,
        );
        match obstacle.involves_watchdog && obstacle.is_certain {
            true => (verdict, reason.with_help("`sudo sysctl kernel.nmi_watchdog=0` frees that counter")),
            false => (verdict, reason),
        }
    }

    /// What `members` ask of their PMU; `None` if nothing. The error is an answer that no other group can change.
    fn load(&self, members: &[usize]) -> Result<Option<Load<'a>>, Answer> {
        let events = &self.list.ir.events;
        if let Some(answer) = members.iter().find_map(|&index| self.bad_breakpoint(index)) {
            return Err(answer);
        }
        let mut hardware: Vec<usize> =
            members.iter().copied().filter(|&index| events[index].pmu.role != Role::Software).collect();
        // A tracer leads events of another PMU.
        if hardware.iter().any(|&index| events[index].pmu.role != Role::Trace)
            && events[members[0]].pmu.role == Role::Trace
        {
            hardware.remove(0);
        }
        let Some(&first) = hardware.first() else { return Ok(None) };
        let pmu = &*events[first].pmu;
        let refuse =
            |message: String, culprits: &[usize]| Err(self.answer(Verdict::DoesNotFit, message, culprits));
        if let Some(&other) = hardware.iter().find(|&&index| events[index].pmu.name != pmu.name) {
            return refuse(
                format!(
                    "a group cannot span PMUs, and this has {}",
                    all([pmu, &events[other].pmu].map(|pmu| quote(&pmu.name)))
                ),
                &[first, other],
            );
        }
        let is_metric = |&&index: &&usize| matches!(events[index].topdown(), Some(Topdown::Metric(_)));
        if let Some(&metric) =
            hardware.iter().find(is_metric).filter(|_| events[members[0]].topdown() != Some(Topdown::Slots))
        {
            return refuse(
                format!("{} is a topdown metric, and `slots` does not lead its group", self.name(metric)),
                &[metric],
            );
        }
        let Some(model) = self.model(pmu) else {
            return Err(self.answer(
                Verdict::Unknown,
                format!("evc has no facts about the counters of `{}` on this CPU", pmu.family()),
                &hardware,
            ));
        };
        let mut demands = Vec::new();
        for &index in &hardware {
            match model.demand(&events[index], index) {
                Ok(demand) => demands.push(demand),
                Err(cause) => return refuse(format!("{} {cause}", self.name(index)), &[index]),
            }
        }
        match hardware.iter().find(|&&index| model::is_sampled_by_ibs(&events[index])) {
            None => Ok(Some(Load { pmu, demands })),
            Some(&precise)
                if hardware.len() > 1 || !self.list.machine.pmus().any(|pmu| pmu.name == "ibs_op") =>
            {
                refuse(
                    format!(
                        "{} is precise, which on AMD takes `ibs_op` and a group without core events",
                        self.name(precise)
                    ),
                    &hardware,
                )
            }
            Some(&precise) => Err(self.answer(
                Verdict::Fits,
                "is sampled by `ibs_op`, and needs no core counter".into(),
                &[precise],
            )),
        }
    }

    /// What stands in the way of `loads` together, beside the watchdog if `with_watchdog`. They are of one PMU.
    fn obstacle(&self, loads: &[&Load<'_>], with_watchdog: bool) -> Option<Obstacle> {
        let model = self.model(loads.first()?.pmu)?;
        let watchdog = model.watchdog.iter().filter(|_| with_watchdog);
        model.obstacle(&watchdog.chain(loads.iter().flat_map(|load| &load.demands)).collect::<Vec<_>>())
    }

    /// The answer for a group with the PMU to itself, and whether it is weak and will break up.
    fn alone(&self, members: &[usize], load: &Load<'_>) -> (Answer, bool) {
        if let Some(obstacle) = self.obstacle(&[load], false).filter(|obstacle| obstacle.is_certain) {
            let (verdict, reason) = self.explain(&obstacle, load.pmu);
            return match self.list.ir.events[members[0]].has(Modifier::Weak) {
                true => (
                    (
                        verdict,
                        reason
                            .with_severity(crate::base::diagnostic::Severity::Warning)
                            .with_help("the group is weak, so it will break up"),
                    ),
                    true,
                ),
                false => ((verdict, reason), false),
            };
        }
        let answer = match self.obstacle(&[load], true) {
            Some(obstacle) => self.explain(&obstacle, load.pmu),
            None => {
                let usage =
                    self.model(load.pmu).map(|model| model.usage(&load.demands.iter().collect::<Vec<_>>()));
                self.answer(Verdict::Fits, usage.unwrap_or_default(), &members[..1])
            }
        };
        (answer, false)
    }

    /// What the debug registers cannot watch, or can only on some CPUs.
    fn bad_breakpoint(&self, index: usize) -> Option<Answer> {
        let attr = Some(&self.list.ir.events[index].attr).filter(|attr| attr.type_() == kind::BREAKPOINT)?;
        let ([_, address, length, ..], wanted) = (attr.config_words(), attr.value(Field::BP_TYPE));
        let is_x86 = crate::machine::tables::table_arch(self.list.machine.arch()) == "x86";
        let (verdict, cause) = match wanted {
            0 | 5.. => (Verdict::DoesNotFit, "must watch either data or an instruction"),
            access::READ if is_x86 => (Verdict::DoesNotFit, "watches reads alone, which x86 cannot"),
            access::EXECUTE if length == 4 << u8::from(self.list.machine.arch() == "x86_64") => return None,
            _ if wanted == access::EXECUTE || ![1, 2, 4, 8].contains(&length) => {
                (Verdict::Unknown, "has a length that few CPUs take")
            }
            _ if address % length == 0 => return None,
            _ => (
                if is_x86 { Verdict::DoesNotFit } else { Verdict::Unknown },
                "has an address that is no multiple of its length",
            ),
        };
        Some(self.answer(verdict, format!("{} {cause}", self.name(index)), &[index]))
    }

    /// Breakpoints take their slots when they are opened, whatever their groups, and are never multiplexed.
    fn breakpoints(&self, groups: &mut [GroupFit]) {
        let events = &self.list.ir.events;
        let pool = |index: usize| {
            self.list.machine.arch() == "aarch64"
                && events[index].attr.value(Field::BP_TYPE) == access::EXECUTE
        };
        for wanted in [false, true] {
            let users: Vec<usize> = (0..events.len())
                .filter(|&index| events[index].pmu.kind == kind::BREAKPOINT && pool(index) == wanted)
                .collect();
            let Some(pmu) = users.first().map(|&index| &*events[index].pmu) else { continue };
            let answer = match self.model(pmu) {
                None => self.answer(
                    Verdict::Unknown,
                    "evc has no facts about this CPU's breakpoints".into(),
                    &users,
                ),
                Some(model) => {
                    let demands =
                        users.iter().filter_map(|&index| model.demand(&events[index], index).ok()).collect();
                    let Some(obstacle) = self.obstacle(&[&Load { pmu, demands }], false) else { continue };
                    self.explain(&obstacle, pmu)
                }
            };
            for group in groups.iter_mut().filter(|group| group.verdict < answer.0) {
                if group.events().any(|index| users.binary_search(&index).is_ok()) {
                    (group.verdict, group.reason, group.share) = (answer.0, answer.1.clone(), None);
                }
            }
        }
    }
}

impl EventList {
    /// Whether each group can count, by the rules of the kernel's drivers. It opens nothing, works for any
    /// [`Machine`], and never guesses that a group fits. Precise events are judged as if sampled.
    pub fn check(&self) -> Fit {
        let checker = Checker::new(self);
        let (mut groups, mut loads) = (Vec::new(), Vec::new());
        for events in self.groups() {
            let members: Vec<usize> = events.clone().collect();
            let (load, ((verdict, reason), breaks_up)) = match checker.load(&members) {
                Ok(Some(load)) => {
                    let answer = checker.alone(&members, &load);
                    (Some(load), answer)
                }
                Ok(None) => {
                    let watches =
                        members.iter().any(|&index| self.ir.events[index].pmu.kind == kind::BREAKPOINT);
                    let usage = if watches {
                        "needs no counter, and has the breakpoint slots"
                    } else {
                        "needs no counter"
                    };
                    (None, (checker.answer(Verdict::Fits, usage.into(), &members[..1]), false))
                }
                Err(answer) => (None, (answer, false)),
            };
            loads.push(load.filter(|_| verdict == Verdict::Fits));
            groups.push(GroupFit {
                events,
                verdict,
                reason,
                share: (verdict == Verdict::Fits).then_some(1.0),
                breaks_up,
            });
        }
        let mut notes = Notes::default();
        for event in self.events().filter(|event| {
            event.resolved().has(Modifier::Bpf) || event.resolved().has(Modifier::RetireLatency)
        }) {
            let note = Diagnostic::warning(
                Kind::Unsupported,
                "`:b` and `:R` need perf: evc refuses to open them, and judges them as plain events",
            );
            notes.merge(self.point(note, event.index()));
        }
        checker.share(&mut groups, &loads, &mut notes);
        checker.breakpoints(&mut groups);
        Fit { groups, notes: notes.0 }
    }
}
