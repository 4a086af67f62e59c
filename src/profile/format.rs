//! The numbers of the `perf.data` format that both its writer and its reader need.

/// The first word of a file, in the byte order of the machine that wrote it.
pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(super) const FILE_HEADER_BYTES: u64 = 104;
pub(super) const PIPE_HEADER_BYTES: u64 = 16;

/// The types of record: the kernel's, and from 64 on those that only files have.
pub(super) mod kind {
    pub(crate) use crate::backend::sample::record::kind::{LOST, LOST_SAMPLES, SAMPLE};

    pub(crate) const MMAP: u32 = 1;
    pub(crate) const COMM: u32 = 3;
    pub(crate) const EXIT: u32 = 4;
    pub(crate) const UNTHROTTLE: u32 = 6;
    pub(crate) const FORK: u32 = 7;
    pub(crate) const MMAP2: u32 = 10;
    pub(crate) const HEADER_ATTR: u32 = 64;
    pub(crate) const HEADER_TRACING_DATA: u32 = 66;
    pub(crate) const HEADER_BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const ID_INDEX: u32 = 69;
    pub(crate) const AUXTRACE_INFO: u32 = 70;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const EVENT_UPDATE: u32 = 78;
    pub(crate) const TIME_CONV: u32 = 79;
    pub(crate) const HEADER_FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    /// As `COMPRESSED`, with the length of the data first and padding behind it.
    pub(crate) const COMPRESSED2: u32 = 83;
}

/// Bits of the `misc` field in a record's header.
pub(super) mod misc {
    pub(crate) const IN_KERNEL: u16 = 1;
    pub(crate) const IN_USER: u16 = 2;
    /// In a `COMM` record. In a `FORK`, it marks a process that was running before the recording.
    pub(crate) const IS_EXEC: u16 = 1 << 13;
    /// This bit and the next are in an `MMAP2` record.
    pub(crate) const IS_DATA: u16 = 1 << 13;
    pub(crate) const HAS_BUILD_ID: u16 = 1 << 14;
    /// In a `HEADER_BUILD_ID` record.
    pub(crate) const HAS_ID_LENGTH: u16 = 1 << 15;
}

/// The numbers of the feature sections that are read.
pub(super) mod feature {
    pub(crate) const BUILD_IDS: u8 = 2;
    pub(crate) const OS_RELEASE: u8 = 4;
    pub(crate) const EVENT_NAMES: u8 = 12;
}

/// What an `EVENT_UPDATE` record says of its event.
pub(super) mod update {
    pub(crate) const NAME: u64 = 2;
    /// evc's own: a `PortableMetric` in JSON. perf skips an update that it does not know, in a pipe too, whereas a
    /// feature or a type of record that it does not know is an error there.
    pub(crate) const METRIC: u64 = u64::from_be_bytes(*b"\0\0\0\0evc1");
    /// evc's own: the event's attr and ids. Those of the header lie behind the records, and are lost if a file is cut.
    pub(crate) const ATTR: u64 = u64::from_be_bytes(*b"\0\0\0\0evc2");
}
