//! One PMU's counters, what each event asks of them, and whether a set of events can count at once.

use super::matching;
use super::rules::{self, Counters, FIXED, GENERAL, Section, first};
use crate::base::attr::Field;
use crate::base::attr::abi::kind;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{all, counted};
use crate::base::generic::Generic;
use crate::compile::ir::{Resolved, Topdown};
use crate::compile::lower::encode::define;
use crate::machine::Machine;
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::table_arch;

/// What one event asks for.
#[derive(Clone, Default)]
pub(super) struct Demand {
    /// Its position in the list. `None` for the NMI watchdog.
    pub event: Option<usize>,
    /// `None` if it needs no counter.
    counters: Option<Counters>,
    /// On general counters it takes two, side by side.
    is_pair: bool,
    /// The shared registers that it needs one of, and the value for it.
    extra: Option<(&'static str, u64)>,
    filter: u64,
}

impl Demand {
    pub(super) fn needs_counter(&self) -> bool {
        self.counters.is_some()
    }

    /// A rank that is lower for events that are harder to place.
    pub(super) fn choices(&self) -> u32 {
        if self.is_pair || self.extra.is_some() { 0 } else { self.counters.map_or(u32::MAX, u64::count_ones) }
    }
}

/// Why a set of events does not, or may not, count at once.
pub(super) struct Obstacle {
    pub is_certain: bool,
    /// The events that compete.
    pub events: Vec<usize>,
    pub involves_watchdog: bool,
    /// What follows "these five".
    pub cause: String,
}

pub(super) struct Model {
    section: Section,
    /// The fewest and the most general counters that it may have.
    general: (u32, u32),
    is_x86: bool,
    /// What its general counters are called.
    noun: &'static str,
    pub watchdog: Option<Demand>,
}

fn describe(counters: Counters, noun: &str) -> String {
    let part = |set: Counters, adjective: &str| {
        let numbers: CpuSet = (0..FIXED).filter(|bit| set >> bit & 1 == 1).collect();
        (set != 0)
            .then(|| format!("{adjective}{noun}{} {numbers}", if numbers.len() == 1 { "" } else { "s" }))
    };
    all(part(counters & GENERAL, "").into_iter().chain(part(counters >> FIXED, "fixed ")))
}

impl Model {
    pub(super) fn new(machine: &Machine, pmu: &Pmu) -> Option<Model> {
        let arch = table_arch(machine.arch());
        let section = rules::section_for(pmu, arch)?;
        let (least, most) = section.general?;
        let general = match (section.general_without_smt, machine.host().is_smt_on()) {
            (Some(more), Some(false)) => (more, more),
            (Some(more), None) => (least, more),
            _ => (least, most),
        };
        let noun = if pmu.kind == kind::BREAKPOINT { "breakpoint slot" } else { "counter" };
        let has_watchdog = pmu.role == Role::Core && machine.host().has_watchdog();
        let counters =
            section.cycles().map(|config| first(&section.count, config).copied().unwrap_or(GENERAL));
        let watchdog = has_watchdog.then(|| Demand { counters, ..Demand::default() });
        Some(Model { section, general, is_x86: arch == "x86", noun, watchdog })
    }

    /// The driver's own encoding of a generic event, if it has the event.
    pub(super) fn encoding(&self, pmu: &Pmu, generic: Generic) -> Option<[u64; 2]> {
        // Arm's driver takes a common event only if the core says that it has it, and then lists it in sysfs.
        let is_listed = |config: u64| {
            let is_it = |name| {
                pmu.alias(name)
                    .ok()
                    .flatten()
                    .and_then(|named| define(pmu, &named).ok())
                    .is_some_and(|own| own.bits.values[0] == config)
            };
            pmu.alias_names().any(is_it)
        };
        self.section
            .encoding(generic)
            .filter(|&[config, _]| self.is_x86 || config >= 0x40 || is_listed(config))
    }

    /// What the event at `index` asks for, or why the kernel refuses it whatever its company.
    pub(super) fn demand(&self, event: &Resolved, index: usize) -> Result<Demand, String> {
        let (section, pmu) = (&self.section, &event.pmu);
        let [mut config, mut config1, ..] = event.attr.config_words();
        if [kind::HARDWARE, kind::CACHE].contains(&event.attr.type_()) {
            let encoding = Generic::from_encoding(event.attr.type_(), config)
                .and_then(|generic| self.encoding(pmu, generic));
            let [own, own1] = encoding
                .ok_or(format!("is a generic event that the driver of `{}` does not have", pmu.name))?;
            (config, config1) = (own, if own1 == 0 { config1 } else { own1 });
        }
        let mut demand = Demand { event: Some(index), ..Demand::default() };
        if first(&section.free, config).is_some() {
            // A topdown metric is read from `slots`, but is scheduled as if it had a counter of its own.
            demand.counters = match event.topdown() {
                Some(Topdown::Metric(metric)) => Some(1 << (56 + metric)),
                _ => None,
            };
            return Ok(demand);
        }

        let precision = event.attr.value(Field::PRECISE_IP);
        let counting = || first(&section.count, config).copied().unwrap_or(GENERAL);
        let precise = || {
            first(&section.precise, config)
                .copied()
                .or(section.precise_otherwise.flatten())
                .unwrap_or_else(counting)
        };
        let allowed = match precision {
            0 => counting(),
            3 => first(&section.most_precise, config).copied().unwrap_or_else(precise),
            _ => precise(),
        };
        let is_too_precise = self.is_x86
            && !is_sampled_by_ibs(event)
            && pmu.capability("max_precise").is_some_and(|most| precision > most);
        if allowed & self.available(self.general.1) == 0 || precision > 0 && is_too_precise {
            let how = if precision > 0 && counting() != 0 { " at this precision" } else { "" };
            return Err(format!("has no counter of `{}` that can count it{how}", pmu.name));
        }
        let is_long = pmu
            .field("long")
            .ok()
            .flatten()
            .is_some_and(|bits| bits.extract(&event.attr.config_words()) != 0);
        demand.counters = Some(allowed);
        demand.is_pair = first(&section.pair, config).is_some() || is_long && section.chains_long_events;
        demand.extra = first(&section.extra, config).map(|&registers| (registers, config1));
        demand.filter = if section.is_filtered { config1 } else { 0 };
        Ok(demand)
    }

    fn available(&self, general: u32) -> Counters {
        const METRICS: Counters = 0xff << 56;
        ((1 << general) - 1) | self.section.fixed.unwrap_or(0) | METRICS
    }

    /// What each demand may use if there are `general` counters. A pair appears twice: as pairs are placed before
    /// single events, it is enough that there are two counters for each.
    fn wants<'d>(&self, demands: &[&'d Demand], general: u32) -> Vec<(&'d Demand, Counters)> {
        let (mut wants, mut fixed_taken) = (Vec::new(), 0);
        for &demand in demands {
            let Some(counters) = demand.counters.map(|counters| counters & self.available(general)) else {
                continue;
            };
            let own_fixed = counters & !GENERAL & !fixed_taken;
            match demand.is_pair {
                false => wants.push((demand, counters)),
                true if own_fixed != 0 => wants.push((demand, own_fixed)),
                true => wants.extend([(demand, (1 << (general & !1)) - 1); 2]),
            }
            fixed_taken |= own_fixed;
        }
        wants
    }

    fn shortage(&self, demands: &[&Demand], general: u32) -> Option<Obstacle> {
        let wants = self.wants(demands, general);
        let scarce =
            matching::assign(&wants.iter().map(|&(_, counters)| counters).collect::<Vec<_>>()).err()?;
        let rivals: Vec<&Demand> =
            wants.iter().filter(|(_, counters)| counters & !scarce == 0).map(|&(demand, _)| demand).collect();
        let pairs =
            if rivals.iter().any(|demand| demand.is_pair) { ", where some take two each" } else { "" };
        let cause = match scarce >> 56 {
            0 => format!("can only use {}{pairs}", describe(scarce, self.noun)),
            _ => "are the same topdown metric".into(),
        };
        Some(Obstacle::among(&rivals, true, cause))
    }

    fn register_shortage(demands: &[&Demand]) -> Option<Obstacle> {
        let mut names: Vec<&str> = Vec::new();
        let mut bit_of = |name| {
            names.extend((!names.contains(&name)).then_some(name));
            1 << names.iter().position(|&known| known == name).unwrap_or(0)
        };
        let users: Vec<(&Demand, Counters, u64)> = demands
            .iter()
            .filter_map(|&demand| {
                demand
                    .extra
                    .map(|(registers, value)| (demand, registers.split(',').map(&mut bit_of).sum(), value))
            })
            .collect();
        // Events that want the same value share a register.
        let mut distinct: Vec<(Counters, u64)> =
            users.iter().map(|&(_, registers, value)| (registers, value)).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let scarce =
            matching::assign(&distinct.iter().map(|&(registers, _)| registers).collect::<Vec<_>>()).err()?;
        let rivals: Vec<&Demand> = users
            .iter()
            .filter(|(_, registers, _)| registers & !scarce == 0)
            .map(|&(demand, ..)| demand)
            .collect();
        let kind = names[scarce.trailing_zeros() as usize].trim_end_matches(|c: char| c.is_ascii_digit());
        let registers = counted(scarce.count_ones() as usize, &format!("{kind} register"));
        Some(Obstacle::among(&rivals, true, format!("need different values, and share {registers}")))
    }

    /// `None` if the events are sure to count at once.
    pub(super) fn obstacle(&self, demands: &[&Demand]) -> Option<Obstacle> {
        let (least, most) = self.general;
        if let Some(certain) = self.shortage(demands, most).or_else(|| Self::register_shortage(demands)) {
            return Some(certain);
        }
        if let Some(possible) = self.shortage(demands, least).filter(|_| least < most) {
            let cause = format!(
                "may lack room: such a PMU has from {least} to {most} {}s, and no table says how many",
                self.noun
            );
            return Some(Obstacle { is_certain: false, cause, ..possible });
        }
        let filtered: Vec<&Demand> = demands.iter().copied().filter(|demand| demand.filter != 0).collect();
        if filtered.iter().any(|demand| demand.filter != filtered[0].filter) {
            return Some(Obstacle::among(
                &filtered,
                false,
                "set the unit's shared filters differently, and may conflict".into(),
            ));
        }
        let wants: Vec<Counters> =
            self.wants(demands, least).into_iter().map(|(_, counters)| counters).collect();
        let cause = "have counters enough, but the kernel places events one by one and may not find them";
        (self.is_x86 && !matching::first_fit_succeeds(&wants))
            .then(|| Obstacle::among(demands, false, cause.into()))
    }

    /// What `demands` take, in words.
    pub(super) fn usage(&self, demands: &[&Demand]) -> String {
        let wants = self.wants(demands, self.general.1);
        let taken = wants.iter().filter(|(_, counters)| counters >> 56 == 0).count();
        if taken == 0 {
            return "needs no counter".into();
        }
        let at_least = if self.general.0 < self.general.1 { "at least " } else { "" };
        let fixed =
            self.section.fixed.map_or(String::new(), |fixed| format!(" and {} fixed", fixed.count_ones()));
        let general = if self.noun == "counter" { " general" } else { "" };
        format!("needs {} of {at_least}{}{general}{fixed}", counted(taken, self.noun), self.general.0)
    }
}

impl Obstacle {
    fn among(rivals: &[&Demand], is_certain: bool, cause: String) -> Self {
        let mut events: Vec<usize> = rivals.iter().filter_map(|demand| demand.event).collect();
        events.dedup();
        Obstacle {
            is_certain,
            events,
            involves_watchdog: rivals.iter().any(|demand| demand.event.is_none()),
            cause,
        }
    }
}

/// AMD's core PMU has no precise mode: the kernel passes such an event to `ibs_op`.
pub(super) fn is_sampled_by_ibs(event: &Resolved) -> bool {
    event.pmu.role == Role::Core
        && event.attr.has(Field::PRECISE_IP)
        && event.pmu.table().model.name.starts_with("x86/amd")
}
