//! What is counted when no event is named.

use super::persona::Persona;
use crate::compile::input::Input;
use crate::machine::Machine;

/// What each `-d` adds. Here and below, each pair is a group, so that its ratio holds under multiplexing.
const DETAILS: [&str; 3] = [
    "{L1-dcache-loads,L1-dcache-load-misses}:W,{LLC-loads,LLC-load-misses}:W",
    "{L1-icache-loads,L1-icache-load-misses}:W,{dTLB-loads,dTLB-load-misses}:W,{iTLB-loads,iTLB-load-misses}:W",
    "{L1-dcache-prefetches,L1-dcache-prefetch-misses}:W",
];

/// The cache events of `level` times `-d`. Without a core PMU the first stands for all, so that one warning or error says
/// why there are none.
pub(crate) fn details(machine: &Machine, level: u8) -> Vec<Input> {
    if level > 0 && machine.core_pmus().next().is_none() {
        return vec![Input::untyped("L1-dcache-loads")];
    }
    DETAILS.iter().take(level.into()).map(|events| Input::untyped(events)).collect()
}

pub(crate) fn events(machine: &Machine, is_system: bool, persona: &Persona) -> Vec<Input> {
    let clock = if is_system { "cpu-clock" } else { "task-clock" };
    let hardware = match (persona.has_perf_defaults, machine.core_pmus().next().is_some()) {
        (false, true) => Some("{cycles,instructions}:W,{branches,branch-misses}:W"),
        (false, false) => None,
        (true, true) => Some(
            "{cpu-cycles,instructions,stalled-cycles-frontend,stalled-cycles-backend}:W,{branches,branch-misses}:W",
        ),
        (true, false) => Some("cpu-cycles"),
    };
    [clock, "context-switches,cpu-migrations,page-faults"]
        .into_iter()
        .chain(hardware)
        .map(Input::untyped)
        .collect()
}
