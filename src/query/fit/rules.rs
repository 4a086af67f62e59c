//! Reads the rules in `pmu-events/counters/`, by which each driver assigns counters. `pmu-events/README.md` describes
//! the files.

use std::ops::RangeInclusive;

use crate::base::attr::abi::kind;
use crate::base::generic::Generic;
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::row::{ANY_CORE, number};

const FILES: [&str; 5] = [
    include_str!("../../../pmu-events/counters/intel-core.txt"),
    include_str!("../../../pmu-events/counters/intel-uncore.txt"),
    include_str!("../../../pmu-events/counters/amd.txt"),
    include_str!("../../../pmu-events/counters/arm.txt"),
    include_str!("../../../pmu-events/counters/other.txt"),
];

/// A set of counters: general counter `n` is bit `n`, and fixed counter `n` is bit `FIXED + n`.
pub(super) type CounterSet = u64;
pub(super) const FIXED: u32 = 32;
pub(super) const GENERAL: CounterSet = (1 << FIXED) - 1;

/// The fewest and the most counters that a kind of PMU can have. They differ where the chip maker may choose.
#[derive(Clone, Copy)]
pub(super) struct CountRange {
    pub least: u32,
    pub most: u32,
}

/// The configs whose bits under `mask` are in `values`.
#[derive(Clone)]
pub(super) struct Selector {
    mask: u64,
    values: RangeInclusive<u64>,
}

/// A list of rules. The first one that selects a config applies.
pub(super) type Rules<T> = Vec<(Selector, T)>;

pub(super) fn first<T>(rules: &Rules<T>, config: u64) -> Option<&T> {
    rules
        .iter()
        .find(|(selector, _)| selector.values.contains(&(config & selector.mask)))
        .map(|(_, outcome)| outcome)
}

/// One `[section]` of a file.
#[derive(Clone, Default)]
pub(super) struct DriverRules {
    /// The number of general counters.
    pub general: Option<CountRange>,
    pub general_without_smt: Option<u32>,
    pub fixed: Option<CounterSet>,
    /// `config` and `config1`, or `None` for an event that the driver lacks.
    pub generic: Vec<(Generic, Option<[u64; 2]>)>,
    pub count: Rules<CounterSet>,
    pub precise: Rules<CounterSet>,
    /// `Some(None)` leaves other precise events to `count`.
    pub precise_otherwise: Option<Option<CounterSet>>,
    pub most_precise: Rules<CounterSet>,
    pub free: Rules<()>,
    /// The names of the shared registers that an event can use, separated by commas.
    pub extra: Rules<&'static str>,
    pub pair: Rules<()>,
    pub is_filtered: bool,
    /// The counters are 32 bits wide, so an event with the `long` field takes two.
    pub chains_long_events: bool,
}

fn selector(mask: &str, values: &str) -> Option<Selector> {
    let (first, last) = values.split_once('-').unwrap_or((values, values));
    Some(Selector { mask: number(mask)?, values: number(first)?..=number(last)? })
}

fn counters(list: &str) -> Option<CounterSet> {
    let bit = |text: &str| text.parse::<u32>().ok().filter(|&bit| bit < FIXED);
    list.split(',').try_fold(0, |set, item| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let members = match (item, item.strip_prefix('f')) {
            ("any", _) => GENERAL,
            ("none", _) => 0,
            (_, Some(fixed)) => 1 << (FIXED + bit(fixed)?),
            _ => (bit(first)?..=bit(last)?).fold(0, |set, bit| set | 1 << bit),
        };
        Some(set | members)
    })
}

impl DriverRules {
    fn read(&mut self, words: &[&'static str]) -> Option<()> {
        match *words {
            ["general", range] => {
                let (least, most) = range.split_once("..").unwrap_or((range, range));
                let most = most.parse().ok().filter(|&most| most <= FIXED)?;
                self.general = Some(CountRange { least: least.parse().ok()?, most });
            }
            ["general-without-smt", count] => self.general_without_smt = Some(count.parse().ok()?),
            ["fixed", list] => self.fixed = Some(counters(list)? << FIXED),
            ["generic", name, ref encoding @ ..] => {
                let encoding = match *encoding {
                    ["none"] => None,
                    [config] => Some([number(config)?, 0]),
                    [config, config1] => Some([number(config)?, number(config1)?]),
                    _ => return None,
                };
                self.generic.push((Generic::on_core(&name.to_ascii_lowercase())?, encoding));
            }
            ["count", mask, values, list] => self.count.push((selector(mask, values)?, counters(list)?)),
            ["precise", mask, values, list] => self.precise.push((selector(mask, values)?, counters(list)?)),
            ["most-precise", mask, values, list] => {
                self.most_precise.push((selector(mask, values)?, counters(list)?))
            }
            ["precise-otherwise", "count"] => self.precise_otherwise = Some(None),
            ["precise-otherwise", list] => self.precise_otherwise = Some(Some(counters(list)?)),
            ["free", mask, values] => self.free.push((selector(mask, values)?, ())),
            ["extra", mask, values, registers] => self.extra.push((selector(mask, values)?, registers)),
            ["pair", mask, values] => self.pair.push((selector(mask, values)?, ())),
            ["chains-long-events"] => self.chains_long_events = true,
            ["filtered"] => self.is_filtered = true,
            _ => return None,
        }
        Some(())
    }

    /// Fills in from `parent` what this section leaves out, and appends the parent's rules to this section's.
    fn inherit(&mut self, parent: DriverRules) {
        self.general = self.general.or(parent.general);
        self.general_without_smt = self.general_without_smt.or(parent.general_without_smt);
        self.fixed = self.fixed.or(parent.fixed);
        self.precise_otherwise = self.precise_otherwise.or(parent.precise_otherwise);
        self.is_filtered |= parent.is_filtered;
        self.chains_long_events |= parent.chains_long_events;
        self.generic.extend(parent.generic);
        self.count.extend(parent.count);
        self.precise.extend(parent.precise);
        self.most_precise.extend(parent.most_precise);
        self.free.extend(parent.free);
        self.extra.extend(parent.extra);
        self.pair.extend(parent.pair);
    }

    /// The driver's encoding of a generic event.
    pub(super) fn encoding(&self, generic: Generic) -> Option<[u64; 2]> {
        self.generic.iter().find(|(known, _)| *known == generic)?.1
    }

    pub(super) fn cycles(&self) -> Option<u64> {
        self.encoding(Generic { kind: kind::HARDWARE, config: 0 }).map(|[config, _]| config)
    }
}

/// The words of each line of a section. The first line is the section's name.
fn lines(section: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    let words = |line: &'static str| {
        line.split('#').next().unwrap_or("").split_ascii_whitespace().collect::<Vec<_>>()
    };
    section.lines().map(words).filter(|words| !words.is_empty())
}

/// The text of each section of `file`, after its opening bracket. A test checks that no comment has a bracket.
fn sections(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.split('[').skip(1)
}

/// Parses one section of `file`, with all that it inherits. A test checks that every section parses.
fn parse(file: &'static str, text: &'static str) -> Option<DriverRules> {
    let (mut section, mut parent) = (DriverRules::default(), DriverRules::default());
    for words in lines(text).skip(1) {
        match words[..] {
            ["like", name] => {
                let heading = format!("{name}]");
                parent = parse(file, sections(file).find(|other| other.starts_with(&heading))?)?
            }
            ["use", _, _] => {}
            _ => section.read(&words)?,
        }
    }
    section.inherit(parent);
    Some(section)
}

/// The rules of `pmu`'s driver, if evc has them. `arch` is a folder of `pmu-events/`.
pub(super) fn for_pmu(pmu: &Pmu, arch: &str) -> Option<DriverRules> {
    let any_table = format!("{arch}/*");
    let names = [Some(pmu.family()), Some(&pmu.name), (pmu.role == Role::Core).then_some(ANY_CORE)];
    let mut uses = [pmu.table().model.name, &any_table]
        .into_iter()
        .flat_map(|table| names.iter().flatten().map(move |name| format!("\nuse {table} {name}\n")));
    uses.find_map(|line| {
        let file = FILES.into_iter().find(|file| file.contains(&line))?;
        parse(file, sections(file).find(|section| section.contains(&line))?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tables::packed::Packed;

    #[test]
    fn only_the_heading_of_a_section_has_a_bracket() {
        for line in FILES.into_iter().flat_map(str::lines) {
            assert!(matches!(line.rfind('['), None | Some(0)), "{line:?} would cut its section short");
        }
    }

    #[test]
    fn every_file_is_read_and_names_tables_that_exist() {
        for (file, text) in FILES.into_iter().flat_map(|file| sections(file).map(move |text| (file, text))) {
            let section = parse(file, text).unwrap_or_else(|| panic!("cannot read [{text}"));
            for words in lines(text).filter(|words| words[0] == "use") {
                assert!(
                    words[1].ends_with("/*") || Packed::named(words[1]).is_some(),
                    "no table {}",
                    words[1]
                );
                assert!(
                    text.contains(&format!("\n{}\n", words.join(" "))),
                    "{words:?} is not alone on its line"
                );
                assert!(section.general.is_some(), "no `general` in [{text}");
            }
        }
    }
}
