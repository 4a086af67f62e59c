//! Writes samples to a `perf.data`, for `perf report` and other readers.

mod build_id;
mod bytes;
mod cache;
#[cfg(feature = "compression")]
mod compression;
mod destination;
mod events;
mod existing;
mod features;
mod file;
mod hidden;
mod intel_pt;
pub(crate) mod options;
mod output;
mod pipe;
pub(crate) mod recorder;
mod round;
pub(crate) mod summary;
mod topology;
mod traces;
mod tracing;

/// The types of record: the kernel's, and from 64 on those that only files have.
mod kind {
    pub(super) use crate::backend::sample::record::kind::{LOST, LOST_SAMPLES, SAMPLE};

    pub(super) const COMM: u32 = 3;
    pub(super) const EXIT: u32 = 4;
    pub(super) const FORK: u32 = 7;
    pub(super) const MMAP2: u32 = 10;
    pub(super) const HEADER_ATTR: u32 = 64;
    pub(super) const HEADER_TRACING_DATA: u32 = 66;
    pub(super) const FINISHED_ROUND: u32 = 68;
    pub(super) const ID_INDEX: u32 = 69;
    pub(super) const AUXTRACE_INFO: u32 = 70;
    pub(super) const AUXTRACE: u32 = 71;
    pub(super) const EVENT_UPDATE: u32 = 78;
    pub(super) const TIME_CONV: u32 = 79;
    pub(super) const HEADER_FEATURE: u32 = 80;
    #[cfg(feature = "compression")]
    pub(super) const COMPRESSED: u32 = 81;
}

/// Bits of the `misc` field in a record's header.
mod misc {
    pub(super) const IN_KERNEL: u16 = 1;
    pub(super) const IN_USER: u16 = 2;
    /// In a `COMM` record.
    pub(super) const IS_EXEC: u16 = 1 << 13;
    /// This bit and the next are in an `MMAP2` record.
    pub(super) const IS_DATA: u16 = 1 << 13;
    pub(super) const HAS_BUILD_ID: u16 = 1 << 14;
}
