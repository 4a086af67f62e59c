//! The event names that are built in, and not listed by a PMU: hardware, cache, software and tool events.

use crate::base::arch::Arch;
use crate::base::attr::abi::kind;

/// Spellings by config number. The first is the one that evc prints.
const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

const SOFTWARE: &[&[&str]] = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

const CACHES: &[&[&str]] = &[
    &["L1-dcache", "l1-d", "l1d", "l1-data"],
    &["L1-icache", "l1-i", "l1i", "l1-instruction"],
    &["LLC", "l2"],
    &["dTLB", "d-tlb", "data-tlb"],
    &["iTLB", "i-tlb", "instruction-tlb"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];

const OPERATIONS: &[&[&str]] = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

const RESULTS: &[&[&str]] = &[&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// For each cache, a bitmask of the operations that it supports.
const CACHE_OPERATIONS: [u8; 7] = [0b111, 0b101, 0b111, 0b111, 0b001, 0b001, 0b111];

/// An event that the kernel encodes the same way on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generic {
    pub kind: u32,
    pub config: u64,
}

fn position(table: &[&[&str]], name: &str) -> Option<u64> {
    table.iter().position(|spellings| spellings.contains(&name)).map(|index| index as u64)
}

/// Finds each word of `table` that `text` starts with. Yields the word's row, and the text after the next hyphen.
fn prefixes<'a>(table: &'static [&[&str]], text: &'a str) -> impl Iterator<Item = (u64, Option<&'a str>)> {
    (0..).zip(table).flat_map(move |(number, spellings)| {
        spellings.iter().filter_map(move |word| {
            let (head, rest) = text.split_at_checked(word.len())?;
            let rest = if rest.is_empty() { None } else { Some(rest.strip_prefix('-')?) };
            head.eq_ignore_ascii_case(word).then_some((number, rest))
        })
    })
}

impl Generic {
    pub(crate) const CYCLES: Generic = Generic { kind: kind::HARDWARE, config: 0 };
    pub(crate) const INSTRUCTIONS: Generic = Generic { kind: kind::HARDWARE, config: 1 };
    pub(crate) const CACHE_REFERENCES: Generic = Generic { kind: kind::HARDWARE, config: 2 };
    pub(crate) const CACHE_MISSES: Generic = Generic { kind: kind::HARDWARE, config: 3 };
    pub(crate) const BRANCHES: Generic = Generic { kind: kind::HARDWARE, config: 4 };
    pub(crate) const BRANCH_MISSES: Generic = Generic { kind: kind::HARDWARE, config: 5 };
    pub(crate) const FRONTEND_STALLS: Generic = Generic { kind: kind::HARDWARE, config: 7 };
    pub(crate) const BACKEND_STALLS: Generic = Generic { kind: kind::HARDWARE, config: 8 };
    pub(crate) const CPU_CLOCK: Generic = Generic { kind: kind::SOFTWARE, config: 0 };
    pub(crate) const TASK_CLOCK: Generic = Generic { kind: kind::SOFTWARE, config: 1 };
    pub(crate) const PAGE_FAULTS: Generic = Generic { kind: kind::SOFTWARE, config: 2 };
    pub(crate) const CONTEXT_SWITCHES: Generic = Generic { kind: kind::SOFTWARE, config: 3 };
    pub(crate) const MIGRATIONS: Generic = Generic { kind: kind::SOFTWARE, config: 4 };
    pub(crate) const L1D_LOADS: Generic = Generic { kind: kind::CACHE, config: 0 };
    pub(crate) const L1D_PREFETCHES: Generic = Generic { kind: kind::CACHE, config: 0x200 };
    pub(crate) const L1I_LOADS: Generic = Generic { kind: kind::CACHE, config: 1 };
    pub(crate) const LLC_LOADS: Generic = Generic { kind: kind::CACHE, config: 2 };
    pub(crate) const DTLB_LOADS: Generic = Generic { kind: kind::CACHE, config: 3 };
    pub(crate) const ITLB_LOADS: Generic = Generic { kind: kind::CACHE, config: 4 };

    /// The misses of this cache event.
    pub(crate) const fn misses(self) -> Generic {
        Generic { config: self.config | 1 << 16, ..self }
    }

    /// The software event called `name`, which must be in lower case.
    pub(crate) fn software(name: &str) -> Option<Self> {
        position(SOFTWARE, name).map(|config| Generic { kind: kind::SOFTWARE, config })
    }

    /// The hardware or cache event called `name`, which must be in lower case.
    pub(crate) fn on_core(name: &str) -> Option<Self> {
        position(HARDWARE, name)
            .map(|config| Generic { kind: kind::HARDWARE, config })
            .or_else(|| Self::cache(name))
    }

    /// The event called `name`, in any letter case.
    #[cfg(feature = "cli")]
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Self::software(&name).or_else(|| Self::on_core(&name))
    }

    /// Parses `cache[-operation][-result]`.
    fn cache(name: &str) -> Option<Self> {
        let result = |rest: Option<&str>| rest.map_or(Some(0), |word| position(RESULTS, word));
        prefixes(CACHES, name).find_map(|(cache, rest)| {
            let with_operation =
                || prefixes(OPERATIONS, rest?).find_map(|(operation, rest)| Some((operation, result(rest)?)));
            let (operation, result) = result(rest).map(|result| (0, result)).or_else(with_operation)?;
            Self::from_encoding(kind::CACHE, cache | operation << 8 | result << 16)
        })
    }

    /// The event with this encoding. A PMU type in the top half of a hardware or cache config is ignored.
    pub(crate) fn from_encoding(kind: u32, config: u64) -> Option<Self> {
        let config = if kind == kind::SOFTWARE { config } else { config & 0xffff_ffff };
        let exists = match (kind, config.to_le_bytes()) {
            (kind::HARDWARE, _) => config < HARDWARE.len() as u64,
            (kind::SOFTWARE, _) => config < SOFTWARE.len() as u64,
            (kind::CACHE, [cache @ 0..7, operation @ 0..3, 0..2, 0, ..]) => {
                CACHE_OPERATIONS[usize::from(cache)] >> operation & 1 == 1
            }
            _ => false,
        };
        exists.then_some(Generic { kind, config })
    }

    /// Every software event, then every hardware and cache event.
    pub(crate) fn all() -> impl Iterator<Item = Generic> {
        let caches = (0..7 * 3 * 2).map(|n| (kind::CACHE, (n / 6) | (n / 2 % 3) << 8 | (n % 2) << 16));
        let plain =
            [kind::SOFTWARE, kind::HARDWARE].into_iter().flat_map(|kind| (0..16).map(move |n| (kind, n)));
        plain.chain(caches).filter_map(|(kind, config)| Self::from_encoding(kind, config))
    }

    /// Every spelling of a hardware or software event, and none of a cache event, which has hundreds.
    pub(crate) fn spellings(self) -> &'static [&'static str] {
        match self.kind {
            kind::HARDWARE => HARDWARE[self.config as usize],
            kind::SOFTWARE => SOFTWARE[self.config as usize],
            _ => &[],
        }
    }

    pub(crate) fn name(self) -> String {
        if let Some(name) = self.spellings().first() {
            return (*name).to_owned();
        }
        let [cache, operation, result, ..] = self.config.to_le_bytes().map(usize::from);
        match result {
            0 => format!("{}-{}", CACHES[cache][0], OPERATIONS[operation][1]),
            _ => format!("{}-{}-misses", CACHES[cache][0], OPERATIONS[operation][0]),
        }
    }

    /// Whether it is `cycles` or `instructions`, which rise whenever a CPU runs.
    pub(crate) fn always_advances(self) -> bool {
        self == Generic::CYCLES || self == Generic::INSTRUCTIONS
    }

    /// Whether it counts nanoseconds, which are reported as milliseconds.
    pub(crate) fn is_clock(self) -> bool {
        self.kind == kind::SOFTWARE && self.config < 2
    }
}

/// A tool event, such as `duration_time`. evc supplies its value, and opens nothing for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Duration,
    UserTime,
    SystemTime,
    HasPmem,
    Cores,
    Cpus,
    CpusOnline,
    Dies,
    Packages,
    SmtOn,
    TscFrequency,
    CoreWide,
    TargetCpu,
    /// The width of an Arm core. On x86 `slots` is an event.
    Slots,
}

impl Tool {
    const ALL: [(&str, Tool); 14] = [
        ("duration_time", Tool::Duration),
        ("user_time", Tool::UserTime),
        ("system_time", Tool::SystemTime),
        ("has_pmem", Tool::HasPmem),
        ("num_cores", Tool::Cores),
        ("num_cpus", Tool::Cpus),
        ("num_cpus_online", Tool::CpusOnline),
        ("num_dies", Tool::Dies),
        ("num_packages", Tool::Packages),
        ("smt_on", Tool::SmtOn),
        ("system_tsc_freq", Tool::TscFrequency),
        ("core_wide", Tool::CoreWide),
        ("target_cpu", Tool::TargetCpu),
        ("slots", Tool::Slots),
    ];

    pub(crate) fn all(arch: Arch) -> impl Iterator<Item = Tool> {
        Self::ALL.into_iter().map(|(_, tool)| tool).filter(move |tool| tool.exists_on(|| arch))
    }

    pub(crate) fn named(name: &str) -> Option<Tool> {
        Self::ALL.iter().find(|(known, _)| *known == name).map(|&(_, tool)| tool)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    /// Whether this tool event exists on an architecture. `arch` is called only if the answer depends on it.
    pub(crate) fn exists_on(self, arch: impl FnOnce() -> Arch) -> bool {
        self != Tool::Slots || arch() == Arch::Arm64
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Tool::Duration | Tool::UserTime | Tool::SystemTime)
    }
}
