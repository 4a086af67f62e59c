//! The kernel's records, cut down to what a profile needs, so that they are cheap to hold and to sort.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    CommOrExecRecord, CpuMode, ForkOrExitRecord, Mmap2FileId, Mmap2Record, MmapRecord, RawData, SampleFormat,
};

use super::Fields;
use super::container::RawRecord;
use super::description::RecordedEvent;
use super::programs::{Identity, MappedFile};
use crate::base::attr::abi::read;
use crate::profile::build_id::BuildId;
use crate::profile::format::{kind, misc};

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub process: i32,
    pub thread: i32,
}

pub(super) enum Happening {
    Sample(Sample),
    Change(Box<Change>),
    /// Samples were lost or held back, so the next sample's counts cover more than one period.
    Gap,
}

/// A change to a task.
pub(super) enum Change {
    Mapping { task: Task, start: u64, length: u64, offset: u64, file: MappedFile },
    Name { task: Task, name: String, is_exec: bool },
    Fork { task: Task, parent: Task, was_running: bool },
    Exit(Task),
}

pub(super) struct Sample {
    /// The position of its event in the description.
    pub event: usize,
    pub id: u64,
    pub time: Option<u64>,
    pub task: Task,
    pub mode: CpuMode,
    pub ip: u64,
    pub period: u64,
    /// Under `:S`, the members of its group.
    pub counts: Box<[MemberCount]>,
    /// The call graph, innermost first, with the kernel's marks. It is empty unless stacks are gathered.
    pub call_chain: Box<[u64]>,
}

#[derive(Clone, Copy)]
pub(super) struct MemberCount {
    pub id: u64,
    /// The count so far.
    pub total: u64,
}

impl Sample {
    /// `None` if the record is too short for what its event promises. The library's parser for samples is not used,
    /// because it drops a group's counts, and skips them by the wrong layout.
    pub(super) fn parse(
        record: RawRecord<'_>,
        (position, id): (usize, u64),
        event: &RecordedEvent,
        wants_call_chain: bool,
    ) -> Option<Sample> {
        use SampleFormat as F;
        let (format, mut rest) = (event.layout.sample_format, Fields(record.body));
        let mut word = |field| if format.contains(field) { rest.u64().map(Some) } else { Some(None) };
        let (_id, ip, task, time) = (word(F::IDENTIFIER)?, word(F::IP)?, word(F::TID)?, word(F::TIME)?);
        let _unused = (word(F::ADDR)?, word(F::ID)?, word(F::STREAM_ID)?, word(F::CPU)?);
        let period = word(F::PERIOD)?;

        let counts = if format.contains(F::READ) {
            member_counts(&mut rest, event.read_format)?
        } else {
            Box::default()
        };
        let mut call_chain = Box::default();
        if wants_call_chain && format.contains(F::CALLCHAIN) {
            let depth = usize::try_from(rest.u64()?).ok()?;
            call_chain = Fields(rest.bytes(depth.checked_mul(8)?)?).words().collect();
        }
        let task = task.unwrap_or(u64::MAX).to_ne_bytes();
        let mut task = Fields(&task);
        Some(Sample {
            event: position,
            id,
            time,
            task: Task { process: task.u32()?.cast_signed(), thread: task.u32()?.cast_signed() },
            mode: CpuMode::from_misc(record.misc),
            ip: ip.unwrap_or(0),
            period: period.unwrap_or(event.period),
            counts,
            call_chain,
        })
    }
}

/// The layouts are those of `read(2)` on an event, in `perf_event_open(2)`.
fn member_counts(fields: &mut Fields<'_>, format: u64) -> Option<Box<[MemberCount]>> {
    let is_group = format & read::GROUP != 0;
    let bytes_of = |bits: u64| 8 * (format & bits).count_ones() as usize;
    let (times_before, times_within) =
        if is_group { (bytes_of(read::TIMES), 0) } else { (0, bytes_of(read::TIMES)) };
    let members = if is_group { fields.u64()? } else { 1 };
    fields.bytes(times_before)?;
    let member = |_| {
        let (total, _times) = (fields.u64()?, fields.bytes(times_within)?);
        let id = if format & read::ID != 0 { fields.u64()? } else { 0 };
        fields.bytes(bytes_of(read::LOST)).map(|_| MemberCount { id, total })
    };
    (0..members).map(member).collect()
}

impl Change {
    /// `None` for a record that changes no task's name or code.
    pub(super) fn parse(record: RawRecord<'_>) -> Option<Change> {
        let (data, flags) = (RawData::Single(record.body), record.misc);
        let file = |path: RawData<'_>, identity| {
            let is_kernel = match CpuMode::from_misc(flags) {
                CpuMode::GuestKernel | CpuMode::GuestUser => return None,
                mode => mode == CpuMode::Kernel,
            };
            let path = OsStr::from_bytes(&path.as_slice()).into();
            (flags & misc::IS_DATA == 0).then_some(MappedFile { path, identity, is_kernel })
        };
        match record.kind {
            kind::MMAP => {
                let own = MmapRecord::parse::<NativeEndian>(data, flags).ok()?;
                let (task, file) =
                    (Task { process: own.pid, thread: own.tid }, file(own.path, Identity::Unknown)?);
                Some(Change::Mapping {
                    task,
                    start: own.address,
                    length: own.length,
                    offset: own.page_offset,
                    file,
                })
            }
            // The parser asserts that a build id has at most 20 bytes.
            kind::MMAP2 if flags & misc::HAS_BUILD_ID != 0 && *record.body.get(32)? > 20 => None,
            kind::MMAP2 => {
                let own = Mmap2Record::parse::<NativeEndian>(data, flags).ok()?;
                let identity = match own.file_id {
                    Mmap2FileId::BuildId(id) => BuildId::new(&id).map_or(Identity::Unknown, Identity::Build),
                    Mmap2FileId::InodeAndVersion(id) => {
                        Identity::Inode { number: id.inode, generation: id.inode_generation }
                    }
                };
                let (task, file) = (Task { process: own.pid, thread: own.tid }, file(own.path, identity)?);
                Some(Change::Mapping {
                    task,
                    start: own.address,
                    length: own.length,
                    offset: own.page_offset,
                    file,
                })
            }
            kind::COMM => {
                let own = CommOrExecRecord::parse::<NativeEndian>(data, flags).ok()?;
                let name = String::from_utf8_lossy(&own.name.as_slice()).into_owned();
                Some(Change::Name {
                    task: Task { process: own.pid, thread: own.tid },
                    name,
                    is_exec: own.is_execve,
                })
            }
            kind::FORK | kind::EXIT => {
                let own = ForkOrExitRecord::parse::<NativeEndian>(data).ok()?;
                let (task, parent) = (
                    Task { process: own.pid, thread: own.tid },
                    Task { process: own.ppid, thread: own.ptid },
                );
                let fork = Change::Fork { task, parent, was_running: flags & misc::IS_EXEC != 0 };
                Some(if record.kind == kind::FORK { fork } else { Change::Exit(task) })
            }
            _ => None,
        }
    }
}
