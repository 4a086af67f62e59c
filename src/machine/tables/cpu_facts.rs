//! The facts of `pmu-events/cpu-facts.txt`, which the imported tables lack.

use super::cpuid::{self, MIDR_VERSION};

const FACTS: &str = include_str!("../../../pmu-events/cpu-facts.txt");

/// The values of the first fact of `kind` whose CPU is accepted by `is_about`.
fn find(kind: &str, is_about: impl Fn(&str) -> bool) -> Option<&'static str> {
    let mut facts = FACTS.lines().filter_map(|line| line.strip_prefix(kind)?.trim_start().split_once('\t'));
    facts.find(|(cpu, _)| is_about(cpu)).map(|(_, values)| values)
}

/// The id by which perf's tables know the core `cpuid`, if that is another.
pub(crate) fn same_as(cpuid: &str) -> Option<String> {
    let own = cpuid::midr(cpuid)?;
    let other = cpuid::midr(find("same-as", |pattern| cpuid::matches(pattern, cpuid))?)?;
    Some(format!("{:#018x}", other | own & MIDR_VERSION))
}

/// The documented number of slots in a cycle.
pub(super) fn slots(cpuid: &str) -> Option<u64> {
    find("slots", |pattern| cpuid::matches(pattern, cpuid))?.parse().ok()
}

/// Another table whose top-down metrics hold once `old` is replaced with `new` in their formulas.
pub(crate) struct Predecessor {
    pub table: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

pub(crate) fn topdown_predecessor(table: &str) -> Option<Predecessor> {
    let mut values = find("topdown-of", |name| name == table)?.split('\t');
    Some(Predecessor { table: values.next()?, old: values.next()?, new: values.next()? })
}
