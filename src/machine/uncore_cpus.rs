//! Corrects the `cpumask` of an uncore PMU, where the kernel's would give a wrong sum or a wrong row.

use super::names::family;
use super::platform::Platform;
use super::source::DEVICES;
use crate::base::cpus::CpuSet;
use crate::base::sorting;

/// The CPUs to read the PMU `name` on, given those in its `cpumask`.
pub(super) fn corrected(platform: &Platform, name: &str, cpumask: CpuSet) -> CpuSet {
    match family(name) {
        "power" if cpumask.len() > 1 => one_for_each_energy_counter(platform, &cpumask),
        "uncore_cha" | "uncore_imc" => {
            let sub_numa = platform.sub_numa.get_or_init(|| SubNuma::detect(platform));
            sub_numa
                .as_ref()
                .and_then(|nodes| nodes.cpus_of_unit(platform, name, &cpumask))
                .unwrap_or(cpumask)
        }
        _ => cpumask,
    }
}

/// Some kernels list every CPU, or each of AMD's dies, and all those of a package read the same counter. Intel has a
/// counter for each die.
fn one_for_each_energy_counter(platform: &Platform, cpumask: &CpuSet) -> CpuSet {
    let counts_by_die = platform.cpuid().is_some_and(|id| id.starts_with("GenuineIntel"));
    let mut counters = Vec::new();
    let is_first = |&cpu: &u32| {
        let Ok(at) = platform.location(cpu) else { return true };
        let counter = (at.socket, if counts_by_die { at.die } else { 0 });
        let is_new = !counters.contains(&counter);
        if is_new {
            counters.push(counter);
        }
        is_new
    };
    cpumask.iter().filter(is_first).collect()
}

/// Granite Rapids with its sockets divided into NUMA nodes. Each cache unit and memory controller serves one node, yet
/// the kernel lists only the socket's first CPU for all. It accepts any CPU of the socket.
pub(super) struct SubNuma {
    /// Each socket, with its nodes in order.
    sockets: Vec<(u32, Vec<u32>)>,
    cache_units: usize,
    memory_controllers: usize,
}

impl SubNuma {
    fn detect(platform: &Platform) -> Option<SubNuma> {
        if platform.table().model.name != "x86/graniterapids" {
            return None;
        }
        let with_socket =
            |(node, cpus): (u32, CpuSet)| Some((platform.location(cpus.first()?).ok()?.socket, node));
        let nodes = sorting::distinct(platform.nodes().into_iter().filter_map(with_socket));
        let by_socket = nodes.chunk_by(|a, b| a.0 == b.0);
        let sockets = by_socket.map(|own| (own[0].0, own.iter().map(|&(_, node)| node).collect())).collect();
        let devices = platform.source.list(DEVICES).ok()?;
        let units = |wanted| devices.iter().filter(|name| family(name) == wanted).count();
        let found =
            SubNuma { sockets, cache_units: units("uncore_cha"), memory_controllers: units("uncore_imc") };
        found.sockets.iter().any(|(_, nodes)| nodes.len() > 1).then_some(found)
    }

    /// The position among a socket's `nodes` of the one that the unit `name` serves, if the layout is a known one.
    fn position(&self, name: &str, nodes: usize) -> Option<usize> {
        let (family, number) = name.rsplit_once('_')?;
        let number: usize = number.parse().ok()?;
        match (family, nodes) {
            ("uncore_cha", 2 | 3) if number < self.cache_units => Some(number * nodes / self.cache_units),
            // The controllers are numbered in pairs, which go round the nodes and start with the second.
            ("uncore_imc", 2 | 3) if self.memory_controllers >= 2 * nodes => {
                Some([1, 0, 2][number / 2 % nodes])
            }
            _ => None,
        }
    }

    /// In each socket of `cpumask`, the first CPU of the node that the unit `name` serves.
    fn cpus_of_unit(&self, platform: &Platform, name: &str, cpumask: &CpuSet) -> Option<CpuSet> {
        let cpus_by_node = platform.nodes();
        let moved = |cpu: u32| {
            let socket = platform.location(cpu).ok()?.socket;
            let (_, nodes) = self.sockets.iter().find(|(known, _)| *known == socket)?;
            let node = nodes.get(self.position(name, nodes.len())?)?;
            cpus_by_node.iter().find(|(known, _)| known == node)?.1.first()
        };
        cpumask.iter().map(moved).collect()
    }
}
