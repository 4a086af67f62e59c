//! The feature sections that say where each CPU is: its socket, core, memory node and core type.

use super::bytes::Bytes;
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::machine::Machine;
use crate::machine::platform::Location;

const CPUS: &str = "sys/devices/system/cpu";
const NODES: &str = "sys/devices/system/node";

/// One more than the highest CPU that is present, since any may come online.
pub(super) fn cpu_limit(machine: &Machine, online: &CpuSet) -> u32 {
    let present = machine.platform().present_cpus().unwrap_or_default();
    present.union(online).iter().last().map_or(0, |last| last + 1)
}

/// The CPUs of each socket, core and die, and each CPU's numbers there. A CPU that is offline has -1.
pub(super) fn cpus(machine: &Machine, online: &CpuSet) -> Bytes {
    let locate = |cpu| if online.contains(cpu) { machine.location(cpu).ok() } else { None };
    let locations: Vec<Option<Location>> = (0..cpu_limit(machine, online)).map(locate).collect();
    let sharing = |key: fn(Location) -> (u32, u32)| -> Vec<String> {
        let located = (0..).zip(&locations).filter_map(|(cpu, location)| Some((key((*location)?), cpu)));
        let sorted = sorting::distinct(located);
        let sets = sorted.chunk_by(|a, b| a.0 == b.0);
        sets.map(|set| set.iter().map(|&(_, cpu)| cpu).collect::<CpuSet>().to_string()).collect()
    };
    // A core's number need not be unique in its die, so its threads come from the kernel's own list.
    let siblings = |cpu| {
        let list =
            machine.platform().source.text(&format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"))?;
        list.parse::<CpuSet>().ok().filter(|threads| threads.first() == Some(cpu)).map(|_| list)
    };
    let cores: Vec<String> = online.iter().filter_map(siblings).collect();

    let mut section = Bytes::new();
    section.strings(&sharing(|at| (at.socket, 0))).strings(&cores);
    for location in &locations {
        section.u32(location.map_or(u32::MAX, |at| at.core)).u32(location.map_or(u32::MAX, |at| at.socket));
    }
    section.strings(&sharing(|at| (at.socket, at.die)));
    for location in &locations {
        section.u32(location.map_or(u32::MAX, |at| at.die));
    }
    section
}

/// The kibibytes that a `meminfo` file gives for `key`.
fn memory(meminfo: &str, key: &str) -> u64 {
    let value = meminfo.split_once(key).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    value.unwrap_or(0)
}

pub(super) fn total_memory(machine: &Machine) -> Option<Bytes> {
    Some(Bytes::new().u64(memory(&machine.platform().source.text("proc/meminfo")?, "MemTotal:")).done())
}

/// The memory and the CPUs of each NUMA node. A kernel without NUMA gets one node, since `perf c2c` needs one.
pub(super) fn nodes(machine: &Machine, online: &CpuSet) -> Bytes {
    let text = |path: &str| machine.platform().source.text(path).unwrap_or_default();
    let describe = |node| {
        (node, text(&format!("{NODES}/node{node}/meminfo")), text(&format!("{NODES}/node{node}/cpulist")))
    };
    let nodes: Vec<(u32, String, String)> = match text(&format!("{NODES}/online")).parse::<CpuSet>() {
        Ok(nodes) if !nodes.is_empty() => nodes.iter().map(describe).collect(),
        _ => vec![(0, text("proc/meminfo"), online.to_string())],
    };
    let mut section = Bytes::new();
    section.count(nodes.len());
    for (node, meminfo, cpus) in &nodes {
        section.u32(*node).u64(memory(meminfo, "MemTotal:")).u64(memory(meminfo, "MemFree:")).string(cpus);
    }
    section
}

/// The blocks of physical memory in each node, by which `perf c2c` finds an address's node. A server has thousands.
pub(super) fn memory_blocks(machine: &Machine) -> Option<Bytes> {
    const VERSION: u64 = 1;
    let source = &machine.platform().source;
    let block_size =
        u64::from_str_radix(&source.text("sys/devices/system/memory/block_size_bytes")?, 16).ok()?;
    let nodes: CpuSet = source.text(&format!("{NODES}/online"))?.parse().ok()?;
    let mut section = Bytes::new();
    section.u64(VERSION).u64(block_size).u64(nodes.len() as u64);
    for node in nodes.iter() {
        let names = source.list(&format!("{NODES}/node{node}")).ok()?;
        let mut bitmap = vec![0u64];
        for block in names.iter().filter_map(|name| name.strip_prefix("memory")?.parse::<u32>().ok()) {
            let word = block as usize / 64;
            bitmap.resize(bitmap.len().max(word + 1), 0);
            bitmap[word] |= 1 << (block % 64);
        }
        let bits = 64 * bitmap.len() as u64;
        section.u64(node.into()).u64(bits).u64(bits);
        bitmap.iter().for_each(|&word| _ = section.u64(word));
    }
    Some(section)
}

/// The CPUs of each core type, if there are several.
pub(super) fn core_types(machine: &Machine) -> Option<Bytes> {
    let pmus: Vec<_> = machine.cores().filter_map(|core| machine.load(core).ok()).collect();
    let mut section = Bytes::new();
    section.count(pmus.len());
    for pmu in &pmus {
        section.string(&pmu.name).string(&pmu.cpus.to_string());
    }
    (pmus.len() > 1).then_some(section)
}
