//! Classifies an event by its encoding, whatever name was written. Later stages test the class, never a config.

use crate::base::attr::abi::{self, kind};
use crate::base::generic::{Generic, Tool};
use crate::machine::pmu::{Pmu, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A tool event, such as `duration_time`. evc supplies its value, and opens nothing for it.
    Tool(Tool),
    /// `task-clock` or `cpu-clock`, which count nanoseconds.
    Clock,
    /// A software event that happens only in the kernel's scheduler, and so never in user space.
    Scheduling,
    Tracepoint,
    Breakpoint,
    /// A `uprobe` or a `kprobe`.
    Probe,

    /// Any other event that needs no hardware counter.
    Software,
    /// An event that writes a hardware trace, such as `intel_pt//`.
    Tracer,
    /// A hardware or cache event in the kernel's encoding, which the driver translates.
    Generic,
    /// Intel's count of issue slots, which leads the topdown metrics.
    Slots,
    /// One of Intel's eight topdown metric events, each of which counts a share of `slots`.
    TopdownMetric(u8),
    /// The event that must lead load-latency sampling on some Intel cores, and takes no samples itself.
    LoadLatencyHelper,
    /// Any other event of a hardware PMU, in that PMU's encoding.
    Hardware,
}

impl Class {
    pub(crate) const SLOTS_CONFIG: u64 = 0x400;

    pub(crate) fn of(pmu: &Pmu, kind: u32, words: &[u64; 5]) -> Class {
        match (kind, pmu.role) {
            (kind::HARDWARE | kind::CACHE, _) => Class::Generic,
            (kind::SOFTWARE, _) => Class::of_software(words[0]),
            (kind::TRACEPOINT, _) => Class::Tracepoint,
            (kind::BREAKPOINT, _) => Class::Breakpoint,
            (_, Role::Core) => Class::of_core(pmu, words),
            (_, Role::Trace) => Class::Tracer,
            (_, Role::Software) if pmu.probes().is_some() => Class::Probe,
            (_, Role::Software) => Class::Software,
            (_, Role::Uncore | Role::Other) => Class::Hardware,
        }
    }

    fn of_software(config: u64) -> Class {
        match Generic::from_encoding(kind::SOFTWARE, config) {
            Some(generic) if generic.is_clock() => Class::Clock,
            _ if abi::SCHEDULER_EVENTS.contains(&config) => Class::Scheduling,
            _ => Class::Software,
        }
    }

    /// Intel's driver recognises its special events by event code and umask, provided that no filter bit is set.
    fn of_core(pmu: &Pmu, words: &[u64; 5]) -> Class {
        /// `edge`, `pc`, `any`, `inv`, `cmask`, `in_tx` and `in_tx_cp`.
        const FILTERS: u64 = 0x3_ffac_0000;
        let [config, config1, ..] = *words;
        let (class, required_alias) = match config & (FILTERS | 0xffff) {
            Class::SLOTS_CONFIG => (Class::Slots, "slots"),
            code if code & !0x700 == 0x8000 && config1 == 0 => {
                (Class::TopdownMetric((code >> 8 & 7) as u8), "slots")
            }
            0x8203 => (Class::LoadLatencyHelper, "mem-loads-aux"),
            _ => return Class::Hardware,
        };
        if pmu.has_alias(required_alias) { class } else { Class::Hardware }
    }

    /// For a topdown metric, the only `config` that the kernel reads correctly. With any other bit set, even a
    /// meaningless one, the driver returns the count of `slots` instead.
    pub(crate) fn exact_config(self) -> Option<u64> {
        match self {
            Class::TopdownMetric(metric) => Some(0x8000 | u64::from(metric) << 8),
            _ => None,
        }
    }

    pub(crate) fn takes_filter(self) -> bool {
        matches!(self, Class::Tracepoint | Class::Probe | Class::Tracer)
    }

    pub(crate) fn is_topdown(self) -> bool {
        matches!(self, Class::Slots | Class::TopdownMetric(_))
    }

    pub(crate) fn is_topdown_metric(self) -> bool {
        matches!(self, Class::TopdownMetric(_))
    }

    pub(crate) fn tool(self) -> Option<Tool> {
        match self {
            Class::Tool(tool) => Some(tool),
            _ => None,
        }
    }

    pub(crate) fn is_opened(self) -> bool {
        self.tool().is_none()
    }
}
