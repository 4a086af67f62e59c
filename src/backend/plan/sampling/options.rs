//! The options that hold for all events of a sampling plan.

use std::str::FromStr;

use crate::base::attr::abi::branch;
use crate::base::diagnostic::words::{either, nearest, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::ir::{CallGraph, Rate};

/// How to sample. An event's own terms override these options, which override the vendor's default period.
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    pub(super) rate: Option<Rate>,
    pub(super) call_graph: Option<CallGraph>,
    pub(super) stack_size: Option<u32>,
    pub(super) max_stack: Option<u16>,
    pub(super) aux_sample_size: Option<u32>,
    pub(super) fields: u64,
    pub(super) data_addresses: bool,
    pub(super) weights: bool,
    pub(super) branches: Option<BranchFilter>,
    pub(super) clock: Option<i32>,
    pub(super) side_band: bool,
    pub(super) build_ids: bool,
    pub(in crate::backend::plan) per_thread: bool,
    pub(super) trace_area: Option<usize>,
    pub(super) trace_snapshots: bool,
    #[doc(hidden)]
    pub extras: SamplingExtras,
}

/// The options of `evc record` that the library does not promise.
#[derive(Clone, Debug, Default)]
pub struct SamplingExtras {
    /// Whether samples hold their period even if it is fixed.
    pub periods: bool,
    /// Whether the side-band event reports context switches.
    pub switch_events: bool,
    /// Whether the side-band event reports mappings of data.
    pub data_mappings: bool,
    /// The names of the user's registers to record, with commas between them. An empty list stands for all.
    pub user_registers: Option<String>,
    /// Likewise, the registers at the moment of the interrupt.
    pub interrupt_registers: Option<String>,
    /// The most bytes of each AUX area that a snapshot takes.
    pub snapshot_size: Option<usize>,
}

impl Sampling {
    /// Each event's default period, or else 4,000 samples a second; no call graphs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes about this many samples a second.
    #[must_use]
    pub fn frequency(self, hertz: u64) -> Self {
        Sampling { rate: Some(Rate::Frequency(hertz)), ..self }
    }

    /// Takes a sample each time that an event has happened this often.
    #[must_use]
    pub fn period(self, events: u64) -> Self {
        Sampling { rate: Some(Rate::Period(events)), ..self }
    }

    /// Records call graphs.
    #[must_use]
    pub fn call_graph(self, method: CallGraph) -> Self {
        Sampling { call_graph: Some(method), ..self }
    }

    /// How much user stack [`CallGraph::Dwarf`] copies: 8,192 bytes unless set.
    #[must_use]
    pub fn stack_size(self, bytes: u32) -> Self {
        Sampling { stack_size: Some(bytes), ..self }
    }

    /// The most frames that the kernel records of one call graph.
    #[must_use]
    pub fn max_stack(self, frames: u16) -> Self {
        Sampling { max_stack: Some(frames), ..self }
    }

    /// Puts this much of the leader's hardware trace into each sample of a member of its group.
    #[must_use]
    pub fn aux_sample_size(self, bytes: u32) -> Self {
        Sampling { aux_sample_size: Some(bytes), ..self }
    }

    /// The size of each hardware tracer's AUX area, which is rounded up to a power of two. Intel PT's is otherwise
    /// 4 MiB, or 128 KiB for a user who may lock little memory.
    #[must_use]
    pub fn trace_area(self, bytes: usize) -> Self {
        Sampling { trace_area: Some(bytes), ..self }
    }

    /// Lets Intel PT overwrite its AUX area, so that only what [`Recorder::snapshot`](crate::Recorder::snapshot) finds
    /// there is kept: perf's `-S`.
    #[must_use]
    pub fn trace_snapshots(self, wanted: bool) -> Self {
        Sampling { trace_snapshots: wanted, ..self }
    }

    /// Gives each thread one ring buffer and one trace, which follow it to any CPU: perf's `--per-thread`. The kernel
    /// then leaves out the threads and processes that the target starts.
    #[must_use]
    pub fn per_thread(self, wanted: bool) -> Self {
        Sampling { per_thread: wanted, ..self }
    }

    /// Adds these `PERF_SAMPLE_*` bits to every event's `sample_type`, such as `ADDR`, `WEIGHT` and `DATA_SRC`.
    /// Every sample has its id, instruction pointer, task, time and CPU anyway.
    #[must_use]
    pub fn extra_fields(self, sample_type: u64) -> Self {
        Sampling { fields: sample_type, ..self }
    }

    /// Adds a `dummy` event that reports forks, exits, names and executable mappings, which symbols need.
    #[must_use]
    pub fn side_band(self, wanted: bool) -> Self {
        Sampling { side_band: wanted, ..self }
    }

    /// Makes the side-band event report a mapped file's build id in place of its inode, where the kernel can.
    #[must_use]
    pub fn build_ids(self, wanted: bool) -> Self {
        Sampling { build_ids: wanted, ..self }
    }

    /// Records the address and the source of the data that a sample touched, and the mappings of data: perf's `-d`.
    #[must_use]
    pub fn data_addresses(self, wanted: bool) -> Self {
        Sampling { data_addresses: wanted, ..self }
    }

    /// Records each sample's cost, such as a load's latency, for events that have one: perf's `-W`.
    #[must_use]
    pub fn weights(self, wanted: bool) -> Self {
        Sampling { weights: wanted, ..self }
    }

    /// Records the last branches before each sample: perf's `-b` and `-j`.
    #[must_use]
    pub fn branches(self, filter: BranchFilter) -> Self {
        Sampling { branches: Some(filter), ..self }
    }

    /// Takes times from this clock of `clock_gettime`, such as `CLOCK_MONOTONIC`, in place of the scheduler's.
    #[must_use]
    pub fn clock(self, clock_id: i32) -> Self {
        Sampling { clock: Some(clock_id), ..self }
    }
}

/// Which branches to record. It is parsed from the words of the `branch_type` term, such as `any_call,u`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchFilter(pub(super) u64);

impl BranchFilter {
    /// All taken branches.
    pub const ANY: BranchFilter = BranchFilter(branch::ANY);
}

impl FromStr for BranchFilter {
    type Err = Error;

    fn from_str(words: &str) -> Result<Self> {
        let names = || branch::NAMES.split(' ');
        let mut bits = 0;
        for word in words.split(',').map(str::trim) {
            let Some(bit) = names().position(|name| name.eq_ignore_ascii_case(word)) else {
                return Err(Error::error(Kind::Term, format!("{} is not a branch type", quote(word)))
                    .suggesting(nearest(word, names()))
                    .with_help(format!("write {}", either(names()))));
            };
            bits |= 1 << bit;
        }
        Ok(BranchFilter(branch::with_default_kind(bits)))
    }
}
