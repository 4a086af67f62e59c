//! Translates libpfm4's names of events and unit masks to the kernel's or the vendor's. All names are in lower case.

use super::prefix::{is_intel, model_of};
use crate::base::attr::abi::kind;
use crate::base::diagnostic::Result;
use crate::base::generic::Generic;
use crate::machine::Machine;
use crate::machine::named::Named;
use crate::machine::pmu::{Pmu, Role};

/// The names that follow no rule. `pmu-events/README.md` has the format.
const PAIRS: &str = include_str!("../../../../pmu-events/libpfm.txt");

/// Intel's architectural events, and what its driver or its tables call them.
const ARCHITECTURAL: [(&str, &str); 10] = [
    ("unhalted_core_cycles", "cpu-cycles"),
    ("unhalted_reference_cycles", "cpu_clk_unhalted.ref_tsc"),
    ("instruction_retired", "instructions"),
    ("instructions_retired", "instructions"),
    ("llc_references", "cache-references"),
    ("last_level_cache_references", "cache-references"),
    ("llc_misses", "cache-misses"),
    ("last_level_cache_misses", "cache-misses"),
    ("branch_instructions_retired", "branch-instructions"),
    ("mispredicted_branch_retired", "branch-misses"),
];

/// The suffixes of `PERF_COUNT_HW_CACHE_*`, in the kernel's order.
const CACHES: [&str; 7] = ["l1d", "l1i", "ll", "dtlb", "itlb", "bpu", "node"];

/// The generic event that has this name in perf, or in the kernel's header.
pub(super) fn generic(event: &str, masks: &[String]) -> Option<Generic> {
    let cache = event
        .strip_prefix("perf_count_hw_cache_")
        .and_then(|end| CACHES.iter().position(|&cache| cache == end));
    if let Some(cache) = cache {
        return cache_event(cache as u64, masks);
    }
    if !masks.is_empty() {
        return None;
    }
    let constant = event.strip_prefix("perf_count_hw_").or(event.strip_prefix("perf_count_sw_"));
    let name = match constant {
        Some("ref_cpu_cycles") => "ref-cycles".into(),
        Some("page_faults_min") => "minor-faults".into(),
        Some("page_faults_maj") => "major-faults".into(),
        Some(constant) => constant.replace('_', "-"),
        None => event.to_owned(),
    };
    // Only a cache event's full name counts, because in libpfm4 `L1D` and `ITLB` alone are Intel's events.
    let is_spelt_out =
        |generic: &Generic| generic.kind != kind::CACHE || generic.name().eq_ignore_ascii_case(&name);
    Generic::software(&name).or_else(|| Generic::on_core(&name).filter(is_spelt_out))
}

/// Without masks, libpfm4 counts the reads that miss.
fn cache_event(cache: u64, masks: &[String]) -> Option<Generic> {
    let (mut operation, mut result) = (None, None);
    for mask in masks {
        let earlier = match mask.as_str() {
            "read" => operation.replace(0),
            "write" => operation.replace(1),
            "prefetch" => operation.replace(2),
            "access" => result.replace(0),
            "miss" => result.replace(1),
            _ => return None,
        };
        if earlier.is_some() {
            return None;
        }
    }
    Generic::from_encoding(kind::CACHE, cache | operation.unwrap_or(0) << 8 | result.unwrap_or(1) << 16)
}

/// What the `power` PMU calls one of `RAPL_ENERGY_*`.
pub(super) fn energy(event: &str) -> Option<String> {
    let domain = event.strip_prefix("rapl_energy_")?;
    Some(format!("energy-{}", if domain == "dram" { "ram" } else { domain }))
}

pub(super) fn joined(event: &str, mask: &str) -> String {
    if mask.is_empty() { event.to_owned() } else { format!("{event}.{mask}") }
}

/// Whether this is libpfm4's one load-latency mask. The vendor's table has a name for each latency threshold instead.
pub(super) fn is_load_latency(event: &str, mask: &str) -> bool {
    event == "mem_trans_retired" && ["load_latency", "latency_above_threshold"].contains(&mask)
}

/// One entry of `libpfm.txt`: libpfm4's event and unit mask, and the vendor's full name for them.
struct Renaming {
    event: &'static str,
    mask: &'static str,
    vendor_name: String,
}

fn renamings(pmu: &Pmu) -> Vec<Renaming> {
    let mut found = Vec::new();
    for (models, lines) in PAIRS.split("\n[").skip(1).filter_map(|section| section.split_once("]\n")) {
        if pmu.role != Role::Core || !models.split(' ').any(|model| model == model_of(pmu)) {
            continue;
        }
        for mut words in lines.lines().map(|line| line.split(' ')) {
            let (event, vendors_event) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            for word in words {
                let (mask, vendors_mask) = word.split_once('=').unwrap_or((word, word));
                found.push(Renaming { event, mask, vendor_name: joined(vendors_event, vendors_mask) });
            }
        }
    }
    found
}

/// The event of `pmu` that libpfm4 calls `event:mask`. `mask` may be empty, or several with dots between them.
pub(super) fn find<'a>(
    machine: &Machine,
    pmu: &'a Pmu,
    event: &str,
    mask: &str,
) -> Result<Option<Named<'a>>> {
    if let Some(named) = pmu.event(&joined(event, mask))? {
        return Ok(Some(named));
    }
    if pmu.role != Role::Core {
        return match energy(event) {
            Some(name) if mask.is_empty() => pmu.event(&name),
            _ => Ok(None),
        };
    }
    if let Some((_, name)) = ARCHITECTURAL.iter().find(|(name, _)| *name == event) {
        return if mask.is_empty() && is_intel(machine) { pmu.event(name) } else { Ok(None) };
    }
    if is_load_latency(event, mask) {
        return pmu.event("mem_trans_retired.load_latency_gt_4");
    }
    if let Some(listed) = renamings(pmu).iter().find(|listed| listed.event == event && listed.mask == mask) {
        return pmu.event(&listed.vendor_name);
    }
    // libpfm4 has `_` where the vendor has a second dot, and an event for each of two offcore registers.
    let is_offcore = ["offcore_response_0", "offcore_response_1"].contains(&event);
    let events = if is_offcore { vec!["ocr", "offcore_response"] } else { vec![event] };
    let is_it = |name: &&str| {
        name.split_once('.').is_some_and(|(own_event, own_mask)| {
            events.contains(&own_event) && own_mask.replace('.', "_") == mask.replace('.', "_")
        })
    };
    pmu.event_names().into_iter().find(is_it).map_or(Ok(None), |name| pmu.event(name))
}

/// The names that `pmu` has for `event` with any mask, as libpfm4 and as the vendor write them.
pub(super) fn relatives(pmu: &Pmu, event: &str) -> Vec<(String, String)> {
    let listed = renamings(pmu).into_iter().filter(|listed| listed.event == event);
    let listed = listed.map(|listed| (joined(event, listed.mask), listed.vendor_name));
    let alike = pmu.event_names().into_iter().filter(|name| name.split('.').next() == Some(event));
    alike.map(|name| (name.to_owned(), name.to_owned())).chain(listed).collect()
}

/// The events that libpfm4 has for `pmu` under names that are not the vendor's.
pub(super) fn renamed_events(machine: &Machine, pmu: &Pmu) -> Vec<&'static str> {
    let architectural = ARCHITECTURAL.iter().map(|(name, _)| *name).filter(|_| is_intel(machine));
    renamings(pmu).into_iter().map(|listed| listed.event).chain(architectural).collect()
}
