//! A generic event in its PMU's own encoding, for kernels that cannot name a PMU in a generic event.

use crate::base::arch::Arch;
use crate::base::generic::Generic;
use crate::compile::lower::names::{define, own_spelling};
use crate::machine::pmu::Pmu;

/// The sysfs events that Arm's driver uses for each generic event, in order of preference. L1 data cache and data TLB
/// events are left out, since they differ from core to core.
const ON_ARM: &[(&str, &[&str])] = &[
    ("cycles", &["cpu_cycles"]),
    ("instructions", &["inst_retired"]),
    ("cache-references", &["l1d_cache"]),
    ("cache-misses", &["l1d_cache_refill"]),
    ("branches", &["br_retired", "pc_write_retired"]),
    ("branch-misses", &["br_mis_pred"]),
    ("bus-cycles", &["bus_cycles"]),
    ("stalled-cycles-frontend", &["stall_frontend"]),
    ("stalled-cycles-backend", &["stall_backend"]),
    ("l1-icache-loads", &["l1i_cache"]),
    ("l1-icache-load-misses", &["l1i_cache_refill"]),
    ("llc-loads", &["ll_cache_rd"]),
    ("llc-load-misses", &["ll_cache_miss_rd"]),
    ("itlb-loads", &["l1i_tlb"]),
    ("itlb-load-misses", &["l1i_tlb_refill"]),
    ("branch-loads", &["br_pred"]),
    ("branch-load-misses", &["br_mis_pred"]),
];

pub(crate) fn config(pmu: &Pmu, generic: Generic) -> Option<u64> {
    let mut named = own_spelling(pmu, generic).ok();
    if named.is_none() && pmu.architecture() == Arch::Arm64 {
        let (_, names) = ON_ARM.iter().find(|(name, _)| Generic::on_core(name) == Some(generic))?;
        named = names.iter().find_map(|name| pmu.alias(name).ok()?);
    }
    Some(define(pmu, &named?).ok()?.bits.values[0])
}
