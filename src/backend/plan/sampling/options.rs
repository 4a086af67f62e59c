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
