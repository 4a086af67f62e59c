//! One PMU's counters, what each event asks of them, and whether a set of events can count at once.

use super::answer::Verdict;
use super::finding::{Cause, Finding, Scarcity};
use super::rules::{self, CountRange, CounterSet, DriverRules, GENERAL, first};
use super::{CounterNumbers, matching};
use crate::base::attr::Field;
use crate::base::attr::abi::kind;
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::class::Class;
use crate::compile::id::EventId;
use crate::compile::ir::Resolved;
use crate::machine::Machine;
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::table_arch;

/// Pseudo-counters for the topdown metrics. A metric is read from `slots`, but is scheduled as if it had its own
/// counter.
const METRICS: CounterSet = 0xff << FIRST_METRIC;
const FIRST_METRIC: u8 = 56;

/// The counters and shared registers that one event needs.
#[derive(Clone, Default)]
pub(super) struct Demand {
    /// `None` for the NMI watchdog.
    event: Option<EventId>,
    /// The counters that the event can use, or `None` if it needs none.
    counters: Option<CounterSet>,
    /// The event takes two adjacent general counters.
    is_pair: bool,
    extra: Option<ExtraRegister>,
    filter: u64,
}

/// A value that must go into a register which all counters share.
#[derive(Clone, Copy)]
struct ExtraRegister {
    /// The names of the registers that can hold the value, separated by commas.
    choices: &'static str,
    value: u64,
}

/// One counter that a demand needs.
struct Want<'a> {
    demand: &'a Demand,
    choices: CounterSet,
}

impl Demand {
    pub(super) fn needs_counter(&self) -> bool {
        self.counters.is_some()
    }

    /// A rank that is lower for events that are harder to place.
    pub(super) fn freedom(&self) -> u32 {
        if self.is_pair || self.extra.is_some() { 0 } else { self.counters.map_or(u32::MAX, u64::count_ones) }
    }
}

pub(super) struct CounterModel {
    rules: DriverRules,
    /// The number of general counters, given the machine's SMT setting.
    general: CountRange,
    is_x86: bool,
    is_for_breakpoints: bool,
    pub watchdog: Option<Demand>,
}

impl CounterModel {
    pub(super) fn new(machine: &Machine, pmu: &Pmu) -> Option<CounterModel> {
        let rules = rules::for_pmu(pmu, table_arch(machine.arch()))?;
        let mut general = rules.general?;
        if let Some(without_smt) = rules.general_without_smt {
            match machine.platform().is_smt_on() {
                Some(true) => {}
                Some(false) => general = CountRange { least: without_smt, most: without_smt },
                None => general.most = without_smt,
            }
        }
        let has_watchdog = pmu.role == Role::Core && machine.platform().has_watchdog();
        let for_cycles = rules.cycles().map(|config| first(&rules.count, config).copied().unwrap_or(GENERAL));
        Some(CounterModel {
            rules,
            general,
            is_x86: machine.architecture().is_x86(),
            is_for_breakpoints: pmu.kind == kind::BREAKPOINT,
            watchdog: has_watchdog.then(|| Demand { counters: for_cycles, ..Demand::default() }),
        })
    }

    pub(super) fn numbers(&self) -> CounterNumbers {
        let fixed = self.rules.fixed.map_or(0, u64::count_ones);
        CounterNumbers { least_general: self.general.least, most_general: self.general.most, fixed }
    }

    /// The driver's own `config` and `config1` for a generic event, if it has the event.
    pub(super) fn encoding(&self, pmu: &Pmu, generic: Generic) -> Option<[u64; 2]> {
        let encoding = self.rules.encoding(generic)?;
        (!pmu.lacks_common_event(encoding[0])).then_some(encoding)
    }

    /// `config` and `config1` of `event` as the hardware gets them.
    fn hardware_encoding(&self, event: &Resolved) -> Result<[u64; 2], Cause> {
        let [config, config1, ..] = event.attr.config_words();
        if event.class != Class::Generic {
            return Ok([config, config1]);
        }
        let generic = Generic::from_encoding(event.attr.type_(), config);
        let [own, own1] =
            generic.and_then(|generic| self.encoding(&event.pmu, generic)).ok_or(Cause::GenericIsMissing)?;
        Ok([own, if own1 == 0 { config1 } else { own1 }])
    }

    /// What `event` needs, or why the kernel refuses it in any group.
    pub(super) fn demand(&self, event: &Resolved, id: EventId) -> Result<Demand, Cause> {
        let rules = &self.rules;
        let [config, config1] = self.hardware_encoding(event)?;
        if first(&rules.free, config).is_some() {
            let counters = match event.class {
                Class::TopdownMetric(metric) => Some(1 << (FIRST_METRIC + metric)),
                _ => None,
            };
            return Ok(Demand { event: Some(id), counters, ..Demand::default() });
        }
        Ok(Demand {
            event: Some(id),
            counters: Some(self.counters_for(event, config)?),
            is_pair: first(&rules.pair, config).is_some() || rules.chains_long_events && is_long(event),
            extra: first(&rules.extra, config).map(|&choices| ExtraRegister { choices, value: config1 }),
            filter: if rules.is_filtered { config1 } else { 0 },
        })
    }

    fn counters_for(&self, event: &Resolved, config: u64) -> Result<CounterSet, Cause> {
        let (rules, precision) = (&self.rules, event.attr.value(Field::PRECISE_IP));
        let counting = first(&rules.count, config).copied().unwrap_or(GENERAL);
        let precise = || first(&rules.precise, config).copied().or(rules.precise_otherwise.flatten());
        let by_driver = match precision {
            0 => counting,
            3 => first(&rules.most_precise, config).copied().or_else(precise).unwrap_or(counting),
            _ => precise().unwrap_or(counting),
        };
        let allowed = by_driver & self.listed_counters(event);
        let is_too_precise = precision > 0
            && self.is_x86
            && !is_sampled_by_ibs(event)
            && event.pmu.capability("max_precise").is_some_and(|most| precision > most);
        if allowed & self.available(self.general.most) == 0 || is_too_precise {
            return Err(Cause::NoCounter { for_precision: precision > 0 && counting != 0 });
        }
        Ok(allowed)
    }

    /// The counters that an events directory allows `event`. Vendors list only the counters that a core has with SMT
    /// on, so a list of all of those allows any counter.
    fn listed_counters(&self, event: &Resolved) -> CounterSet {
        let with_smt = self.rules.general.map_or(GENERAL, |general| (1 << general.most) - 1);
        match event.counters.bits() {
            Some(listed) if listed & with_smt != with_smt => listed | !GENERAL,
            _ => CounterSet::MAX,
        }
    }

    fn available(&self, general: u32) -> CounterSet {
        ((1 << general) - 1) | self.rules.fixed.unwrap_or(0) | METRICS
    }

    /// The counters that each demand can use on a PMU with `general` general counters. A pair appears twice: drivers
    /// place pairs before single events, so any two counters for each pair are enough.
    fn wants<'d>(&self, demands: &[&'d Demand], general: u32) -> Vec<Want<'d>> {
        let (mut wants, mut fixed_taken) = (Vec::with_capacity(demands.len()), 0);
        for &demand in demands {
            let Some(counters) = demand.counters else { continue };
            let choices = counters & self.available(general);
            let own_fixed = choices & !GENERAL & !fixed_taken;
            fixed_taken |= own_fixed;
            if !demand.is_pair {
                wants.push(Want { demand, choices });
            } else if own_fixed != 0 {
                wants.push(Want { demand, choices: own_fixed });
            } else {
                let in_whole_pairs = (1 << (general & !1)) - 1;
                wants.extend([(); 2].map(|()| Want { demand, choices: in_whole_pairs }));
            }
        }
        wants
    }

    /// Why the events cannot, or may not, count at once. Returns `None` if they certainly can.
    pub(super) fn obstacle(&self, demands: &[&Demand]) -> Option<Finding> {
        self.counter_shortage(demands)
            .or_else(|| register_shortage(demands))
            .or_else(|| self.possible_shortage(demands))
            .or_else(|| filter_conflict(demands))
            .or_else(|| self.failing_search(demands))
    }

    fn counter_shortage(&self, demands: &[&Demand]) -> Option<Finding> {
        let (set, rivals) = shortage(&self.wants(demands, self.general.most))?;
        let scarcity = match set & METRICS {
            0 if self.is_for_breakpoints => Scarcity::BreakpointSlots(set),
            0 => Scarcity::Counters { set, has_pairs: rivals.iter().any(|demand| demand.is_pair) },
            _ => Scarcity::TopdownMetric,
        };
        Some(rivalry(Verdict::DoesNotFit, scarcity, &rivals))
    }

    /// A shortage that occurs only if the PMU has the fewest counters that its kind can have.
    fn possible_shortage(&self, demands: &[&Demand]) -> Option<Finding> {
        if self.general.least >= self.general.most {
            return None;
        }
        let (_, rivals) = shortage(&self.wants(demands, self.general.least))?;
        let scarcity = if self.is_for_breakpoints {
            Scarcity::UnknownBreakpointSlots(self.general)
        } else {
            Scarcity::UnknownCounters(self.general)
        };
        Some(rivalry(Verdict::Unknown, scarcity, &rivals))
    }

    fn failing_search(&self, demands: &[&Demand]) -> Option<Finding> {
        let fails =
            self.is_x86 && !matching::first_fit_succeeds(&choices(&self.wants(demands, self.general.least)));
        fails.then(|| rivalry(Verdict::Unknown, Scarcity::Search, demands))
    }

    /// How many counters `demands` take.
    pub(super) fn usage(&self, demands: &[&Demand]) -> Cause {
        let wants = self.wants(demands, self.general.most);
        match wants.iter().filter(|want| want.choices & METRICS == 0).count() {
            0 => Cause::NeedsNoCounter,
            taken => {
                Cause::Uses { taken, general: self.general, fixed: self.rules.fixed.map(u64::count_ones) }
            }
        }
    }
}

fn is_long(event: &Resolved) -> bool {
    matches!(event.pmu.field("long"), Ok(Some(bits)) if bits.extract(&event.attr.config_words()) != 0)
}

fn choices(wants: &[Want<'_>]) -> Vec<CounterSet> {
    wants.iter().map(|want| want.choices).collect()
}

/// Finds a set of counters that is too small for the demands confined to it, and returns both.
fn shortage<'d>(wants: &[Want<'d>]) -> Option<(CounterSet, Vec<&'d Demand>)> {
    let scarce = matching::assign(&choices(wants)).err()?;
    Some((scarce, confined(wants, scarce)))
}

fn confined<'d>(wants: &[Want<'d>], set: CounterSet) -> Vec<&'d Demand> {
    wants.iter().filter(|want| want.choices & !set == 0).map(|want| want.demand).collect()
}

/// On a PMU that evc has no rules for, the counter lists of an events directory can still show that a group cannot fit.
pub(super) fn listed_shortage<'a>(events: impl Iterator<Item = (EventId, &'a Resolved)>) -> Option<Finding> {
    let demands: Vec<Demand> = events
        .map(|(id, event)| Demand { event: Some(id), counters: event.counters.bits(), ..Demand::default() })
        .collect();
    let wants: Vec<Want<'_>> =
        demands.iter().filter_map(|demand| Some(Want { demand, choices: demand.counters? })).collect();
    let (set, rivals) = shortage(&wants)?;
    Some(rivalry(Verdict::DoesNotFit, Scarcity::Counters { set, has_pairs: false }, &rivals))
}

fn register_shortage(demands: &[&Demand]) -> Option<Finding> {
    // Each register's bit is its position in `names`.
    let mut names: Vec<&'static str> = Vec::new();
    let (mut wants, mut distinct) = (Vec::new(), Vec::new());
    for &demand in demands {
        let Some(extra) = demand.extra else { continue };
        let mut choices = 0;
        for name in extra.choices.split(',') {
            if !names.contains(&name) {
                names.push(name);
            }
            choices |= 1 << names.iter().position(|&known| known == name)?;
        }
        wants.push(Want { demand, choices });
        distinct.push((choices, extra.value));
    }
    // Events that want the same value share a register.
    let distinct = sorting::distinct(distinct);
    let scarce = matching::assign(&distinct.iter().map(|&(choices, _)| choices).collect::<Vec<_>>()).err()?;
    let kind = names[scarce.trailing_zeros() as usize].trim_end_matches(|c: char| c.is_ascii_digit());
    let scarcity = Scarcity::Registers { kind, count: scarce.count_ones() };
    Some(rivalry(Verdict::DoesNotFit, scarcity, &confined(&wants, scarce)))
}

fn filter_conflict(demands: &[&Demand]) -> Option<Finding> {
    let filtered: Vec<&Demand> = demands.iter().copied().filter(|demand| demand.filter != 0).collect();
    let differ = filtered.iter().any(|demand| demand.filter != filtered[0].filter);
    differ.then(|| rivalry(Verdict::Unknown, Scarcity::Filters, &filtered))
}

fn rivalry(verdict: Verdict, over: Scarcity, rivals: &[&Demand]) -> Finding {
    let mut events: Vec<EventId> = rivals.iter().filter_map(|demand| demand.event).collect();
    events.dedup();
    let with_watchdog = rivals.iter().any(|demand| demand.event.is_none());
    Finding { verdict, cause: Cause::Rivalry { over, with_watchdog }, events }
}

/// AMD's core PMU has no precise mode: the kernel passes such an event to `ibs_op`.
pub(super) fn is_sampled_by_ibs(event: &Resolved) -> bool {
    event.pmu.role == Role::Core
        && event.attr.has(Field::PRECISE_IP)
        && event.pmu.table().model.name.starts_with("x86/amd")
}
