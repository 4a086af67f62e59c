//! What all of a machine's PMUs share: its files, its CPUs, and which kind of CPU each is.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::source::{CPUS, FileSource, NODES};
use crate::base::arch::Arch;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::machine::processor;
use crate::machine::tables::{Table, overlay};
use crate::machine::uncore_cpus::SubNuma;

pub(super) const BOOT_LINE: &str = "proc/cmdline";

pub(crate) struct Platform {
    pub source: Arc<FileSource>,
    /// The architecture and the CPU id are detected on demand, unless a snapshot or the environment gave them.
    arch: OnceLock<String>,
    cpuid: OnceLock<Option<String>>,
    /// Whether one id was given for all CPUs.
    is_cpuid_given: bool,
    online: OnceLock<Result<CpuSet>>,
    table: OnceLock<Table>,
    pub(super) sub_numa: OnceLock<Option<SubNuma>>,
    /// The user's events, for each CPU id of the machine.
    overlays: Vec<(Option<String>, Arc<overlay::Overlay>)>,
}

/// A CPU's place in the topology. Dies are numbered within their socket, and cores within their die. Some Arm
/// boards number cores within their cluster, so that two cores can have the same location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The socket, or package.
    pub socket: u32,
    /// The die, or 0 if the kernel reports none.
    pub die: u32,
    /// The core, which several CPUs share under SMT.
    pub core: u32,
}

/// Tells one core from all others, which a [`Location`] does not where each cluster numbers its cores from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CoreId {
    pub socket: u32,
    pub die: u32,
    pub cluster: u32,
    pub core: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub level: u8,
    /// The lowest of the CPUs that share the cache.
    pub first_cpu: u32,
}

impl Platform {
    pub(super) fn new(source: FileSource, arch: Option<String>, cpuid: Option<String>) -> Self {
        Platform {
            source: Arc::new(source),
            arch: arch.map_or_else(OnceLock::new, OnceLock::from),
            is_cpuid_given: cpuid.is_some(),
            cpuid: cpuid.map_or_else(OnceLock::new, |cpuid| Some(cpuid).into()),
            online: OnceLock::new(),
            table: OnceLock::new(),
            sub_numa: OnceLock::new(),
            overlays: Vec::new(),
        }
    }

    pub(super) fn with_events_dirs(&self, folders: &[&Path]) -> Result<Platform> {
        let mut overlays = Vec::new();
        for cpuid in self.online()?.iter().map(|cpu| self.cpuid_of(Some(cpu))) {
            if overlays.iter().all(|(known, _)| *known != cpuid) {
                let rows = overlay::load(folders, self.arch(), cpuid.as_deref())?;
                overlays.push((cpuid, rows.into()));
            }
        }
        Ok(Platform {
            source: Arc::clone(&self.source),
            arch: self.arch.clone(),
            cpuid: self.cpuid.clone(),
            online: self.online.clone(),
            table: OnceLock::new(),
            sub_numa: OnceLock::new(),
            overlays,
            ..*self
        })
    }

    /// A warning's text, if an events directory was given and has nothing for one of this machine's CPU ids.
    pub(crate) fn unserved_cpu(&self) -> Option<String> {
        let unserved = self.overlays.iter().filter(|(_, overlay)| !overlay.has_rows_for_cpu());
        let cpuid = unserved.map(|(cpuid, _)| cpuid.as_deref().unwrap_or("unknown")).min()?;
        Some(format!("the events directory has no events for this CPU's id ({cpuid})"))
    }

    pub(crate) fn online(&self) -> Result<&CpuSet> {
        let parse = |text: &str| text.parse::<CpuSet>().ok().filter(|cpus| !cpus.is_empty());
        let load = || self.source.require(&format!("{CPUS}/online"), "a list of CPUs", parse);
        self.online.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Reads the online CPUs afresh. [`online`](Self::online) keeps its first answer.
    pub(crate) fn online_now(&self) -> Option<CpuSet> {
        self.source.text(&format!("{CPUS}/online"))?.parse().ok()
    }

    /// The CPUs that the machine has, online or not.
    pub(crate) fn present_cpus(&self) -> Option<CpuSet> {
        self.source.text(&format!("{CPUS}/present"))?.parse().ok()
    }

    fn midr(&self, cpu: Option<u32>) -> Option<String> {
        let cpu = cpu.or_else(|| self.online().ok()?.first())?;
        self.source.text(&format!("{CPUS}/cpu{cpu}/regs/identification/midr_el1"))
    }

    pub(crate) fn arch(&self) -> &str {
        self.arch.get_or_init(|| match &*self.source {
            FileSource::Live(mounts) if !mounts.is_redirected() => std::env::consts::ARCH.into(),
            _ if self.midr(None).is_some() => "aarch64".into(),
            _ if self.is_cpuid_given && self.cpuid().is_some_and(|id| id.starts_with(['A', 'G', 'H'])) => {
                "x86_64".into()
            }
            _ => std::env::consts::ARCH.into(),
        })
    }

    pub(crate) fn architecture(&self) -> Arch {
        Arch::named(self.arch())
    }

    /// The id of the first CPU, as perf makes it.
    pub(crate) fn cpuid(&self) -> Option<&str> {
        let identify = || match (self.architecture(), &*self.source) {
            (Arch::Arm64, _) => self.midr(None),
            (_, FileSource::Stored(_)) => None,
            (Arch::RiscV, _) => super::identity::riscv(&self.source.text("proc/cpuinfo")?),
            (Arch::S390, _) => super::identity::s390(
                &self.source.text("proc/sysinfo")?,
                &self.source.text("proc/service_levels")?,
            ),
            (Arch::PowerPc, _) => super::identity::powerpc(&self.source.text("proc/cpuinfo")?),
            _ => processor::x86_cpuid(),
        };
        self.cpuid.get_or_init(identify).as_deref()
    }

    /// The CPU id to store in a snapshot. On arm64 there is none, because each CPU's `midr_el1` file is stored.
    pub(super) fn stored_cpuid(&self) -> Option<&str> {
        if self.varies_by_cpu() { None } else { self.cpuid() }
    }

    fn varies_by_cpu(&self) -> bool {
        !self.is_cpuid_given && self.architecture() == Arch::Arm64
    }

    fn cpuid_of(&self, cpu: Option<u32>) -> Option<String> {
        if self.varies_by_cpu() { self.midr(cpu) } else { self.cpuid().map(str::to_owned) }
    }

    fn load_table(&self, cpu: Option<u32>) -> Table {
        let cpuid = self.cpuid_of(cpu);
        let overlay =
            self.overlays.iter().find(|(known, _)| *known == cpuid).map(|(_, rows)| Arc::clone(rows));
        Table::new(self.arch(), cpuid.as_deref(), overlay)
    }

    /// The vendor table of the first CPU.
    pub(crate) fn table(&self) -> &Table {
        self.table.get_or_init(|| self.load_table(None))
    }

    pub(super) fn table_of(&self, cpu: Option<u32>) -> Table {
        if self.varies_by_cpu() { self.load_table(cpu) } else { self.table().clone() }
    }

    pub(crate) fn location(&self, cpu: u32) -> Result<Location> {
        let path = |file| format!("{CPUS}/cpu{cpu}/topology/{file}");
        // The kernel writes -1 for a level that the machine lacks.
        let id = |text: &str| if text == "-1" { Some(0) } else { text.parse().ok() };
        Ok(Location {
            socket: self.source.require(&path("physical_package_id"), "a number", id)?,
            die: self.source.parse(&path("die_id"), "a number", id)?.unwrap_or(0),
            core: self.source.require(&path("core_id"), "a number", id)?,
        })
    }

    pub(crate) fn core_of(&self, cpu: u32) -> Result<CoreId> {
        let Location { socket, die, core } = self.location(cpu)?;
        let text = |file| self.source.text(&format!("{CPUS}/cpu{cpu}/topology/{file}"));
        let cluster = match &*self.source {
            // x86 numbers cores across clusters, and a hypervisor may put one core's threads in two.
            _ if self.architecture().is_x86() => 0,
            // Older snapshots have no clusters. A core's first thread tells it from the others just as well.
            FileSource::Stored(_) if text("cluster_id").is_none() => text("thread_siblings_list")
                .and_then(|list| list.parse::<CpuSet>().ok()?.first())
                .unwrap_or(0),
            _ => self.cluster_of(cpu),
        };
        Ok(CoreId { socket, die, cluster, core })
    }

    /// The cluster of `cpu`, or 0 if the kernel reports none.
    pub(crate) fn cluster_of(&self, cpu: u32) -> u32 {
        self.source
            .text(&format!("{CPUS}/cpu{cpu}/topology/cluster_id"))
            .and_then(|id| id.parse().ok())
            .unwrap_or(0)
    }

    pub(crate) fn node_of(&self, cpu: u32) -> Option<u32> {
        let names = self.source.list(&format!("{CPUS}/cpu{cpu}")).ok()?;
        let linked = names.iter().find_map(|name| name.strip_prefix("node")?.parse().ok());
        // A snapshot has the nodes' lists of CPUs, and not the CPUs' links to their nodes.
        linked.or_else(|| self.nodes().into_iter().find(|(_, cpus)| cpus.contains(cpu)).map(|(node, _)| node))
    }

    /// The number and the CPUs of each NUMA node, in order.
    pub(super) fn nodes(&self) -> Vec<(u32, CpuSet)> {
        let names = self.source.list(NODES).unwrap_or_default();
        let numbers =
            sorting::distinct(names.iter().filter_map(|name| name.strip_prefix("node")?.parse().ok()));
        let with_cpus =
            |node: u32| Some((node, self.source.text(&format!("{NODES}/node{node}/cpulist"))?.parse().ok()?));
        numbers.into_iter().filter_map(with_cpus).collect()
    }

    /// The cache of `cpu` at `level`, or its last-level cache if no level is given.
    pub(crate) fn cache_of(&self, cpu: u32, level: Option<u8>) -> Option<Cache> {
        let folder = format!("{CPUS}/cpu{cpu}/cache");
        let read = |index: &String| {
            let text = |file| self.source.text(&format!("{folder}/{index}/{file}"));
            let first_cpu = text("shared_cpu_list")?.parse::<CpuSet>().ok()?.first()?;
            Some(Cache { level: text("level")?.parse().ok()?, first_cpu })
        };
        let indexes = self.source.list(&folder).ok()?;
        let caches =
            indexes.iter().filter_map(read).filter(|cache| level.is_none_or(|level| level == cache.level));
        caches.max_by_key(|cache| cache.level)
    }

    /// A number in `/proc/sys/kernel`.
    pub(crate) fn setting(&self, name: &str) -> Option<i64> {
        self.source.text(&format!("proc/sys/kernel/{name}"))?.parse().ok()
    }

    /// Whether the NMI watchdog holds a counter. On arm64 that takes pseudo-NMIs, which a boot parameter turns on.
    /// Without them, `nmi_watchdog` controls a detector that uses no counter.
    pub(crate) fn has_watchdog(&self) -> bool {
        self.setting("nmi_watchdog") == Some(1)
            && self.nmi_parameter().is_none_or(|parameter| !parameter.is_empty())
    }

    /// The boot parameter that turns pseudo-NMIs on, or an empty string if they are off. Returns `None` on other
    /// architectures than arm64, and if the kernel's command line cannot be read.
    pub(super) fn nmi_parameter(&self) -> Option<String> {
        if self.architecture() != Arch::Arm64 {
            return None;
        }
        let line = self.source.text(BOOT_LINE)?;
        let value = line
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("irqchip.gicv3_pseudo_nmi="))
            .next_back();
        let is_on = value.is_some_and(|value| value.starts_with(['1', 'y', 'Y', 't', 'T']) || value == "on");
        Some(if is_on { "irqchip.gicv3_pseudo_nmi=1" } else { "" }.into())
    }

    /// Whether cores run more than one thread.
    pub(crate) fn is_smt_on(&self) -> Option<bool> {
        self.source.text(&format!("{CPUS}/smt/active")).map(|active| active != "0")
    }
}
