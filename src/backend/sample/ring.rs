//! One mmapped ring buffer, and its AUX area if it has one.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use crate::sys;
use crate::sys::mapping::Mapping;

/// Offsets in `struct perf_event_mmap_page`, the first page of a ring.
const LOCK: usize = 8;
const CAPABILITIES: usize = 40;
/// The word of `pmc_width`, `time_shift` and `time_mult`.
const TIME_SCALE: usize = 48;
const TIME_ZERO: usize = 64;
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;
const AUX_HEAD: usize = 1056;
const AUX_TAIL: usize = 1064;
const AUX_OFFSET: usize = 1072;
const AUX_SIZE: usize = 1080;

pub(super) struct Ring {
    mapping: Mapping,
    /// Where the data is in the mapping.
    data: Range<usize>,
    /// Whether the kernel writes the ring backwards and overwrites the oldest records, without waiting for the reader.
    pub is_overwritten: bool,
    /// How far it has been read.
    tail: u64,
    trace: Option<AuxArea>,
}

struct AuxArea {
    mapping: Mapping,
    size: usize,
    /// How far the area has been read. `None` if the tracer overwrites it.
    tail: Option<u64>,
    /// The hash of the last snapshot.
    last_snapshot: Option<u64>,
}

/// How the kernel turns the CPU's clock into the times of records: `zero + (ticks * multiplier >> shift)`.
#[derive(Clone, Copy, Default)]
pub(crate) struct TimeConversion {
    pub shift: u16,
    pub multiplier: u32,
    pub zero: u64,
}

/// Appends `length` bytes from position `from` of the ring that lies at `area` of `mapping`.
fn copy_wrapping(mapping: &Mapping, area: Range<usize>, from: u64, length: u64, out: &mut Vec<u8>) {
    let length = length.min(area.len() as u64) as usize;
    let start = area.start + (from % area.len() as u64) as usize;
    let straight = length.min(area.end - start);
    mapping.copy(start..start + straight, out);
    mapping.copy(area.start..area.start + length - straight, out);
}

impl Ring {
    /// `size` is a power of two, and whole pages.
    pub(super) fn new(event: BorrowedFd<'_>, size: usize, is_overwritten: bool) -> io::Result<Self> {
        let data = sys::page_size()..sys::page_size() + size;
        let mapping = Mapping::new(event, 0, data.end, !is_overwritten)?;
        Ok(Ring { mapping, data, is_overwritten, tail: 0, trace: None })
    }

    /// Maps the AUX area. With `is_endless`, the tracer overwrites it without waiting for the reader.
    pub(super) fn map_trace(
        &mut self,
        event: BorrowedFd<'_>,
        size: usize,
        is_endless: bool,
    ) -> io::Result<()> {
        if self.is_overwritten {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "a tracer cannot have the `overwrite` term",
            ));
        }
        self.mapping.store(AUX_OFFSET, self.data.end as u64);
        self.mapping.store(AUX_SIZE, size as u64);
        let mapping = Mapping::new(event, self.data.end, size, !is_endless)?;
        self.trace = Some(AuxArea {
            mapping,
            size,
            tail: if is_endless { None } else { Some(0) },
            last_snapshot: None,
        });
        Ok(())
    }

    /// Appends the new records to `out` and frees their space. Returns whether older records were overwritten. An
    /// overwritten ring gives its newest record first, and must be paused.
    pub(super) fn take(&mut self, out: &mut Vec<u8>) -> bool {
        let head = self.mapping.load(DATA_HEAD);
        let tail = std::mem::replace(&mut self.tail, head);
        let (from, length) = if self.is_overwritten {
            (head, tail.wrapping_sub(head))
        } else {
            (tail, head.wrapping_sub(tail))
        };
        copy_wrapping(&self.mapping, self.data.clone(), from, length, out);
        if !self.is_overwritten {
            self.mapping.store(DATA_TAIL, head);
        }
        length > self.data.len() as u64
    }

    /// Appends the new trace data to `out` and frees its space.
    pub(super) fn take_trace(&mut self, out: &mut Vec<u8>) {
        let Some(AuxArea { mapping, size, tail: Some(tail), .. }) = &mut self.trace else { return };
        let head = self.mapping.load(AUX_HEAD);
        copy_wrapping(mapping, 0..*size, *tail, head.wrapping_sub(*tail), out);
        self.mapping.store(AUX_TAIL, head);
        *tail = head;
    }

    /// Fills `out` with the last `limit` bytes of an area that the tracer overwrites, or with nothing if they are those
    /// of the last snapshot. The tracer must be disabled.
    pub(super) fn take_snapshot(&mut self, limit: usize, out: &mut Vec<u8>) {
        out.clear();
        let Some(area) = &mut self.trace else { return };
        let (head, length) = (self.mapping.load(AUX_HEAD), limit.min(area.size) as u64);
        copy_wrapping(&area.mapping, 0..area.size, head.wrapping_sub(length), length, out);
        // The head does not say whether the area has wrapped. A part that was never written is all zeros.
        out.drain(..out.iter().position(|&byte| byte != 0).unwrap_or(out.len()));
        let mut hasher = DefaultHasher::new();
        hasher.write(out);
        if area.last_snapshot.replace(hasher.finish()) == Some(hasher.finish()) {
            out.clear();
        }
    }

    /// `None` if the kernel does not share the conversion, as when its clock is unstable or the event has its own.
    pub(super) fn time_conversion(&self) -> Option<TimeConversion> {
        const HAS_TIME_ZERO: u64 = 1 << 4;
        loop {
            let version = self.mapping.load(LOCK);
            let [capabilities, scale, zero] =
                [CAPABILITIES, TIME_SCALE, TIME_ZERO].map(|at| self.mapping.load(at));
            if self.mapping.load(LOCK) == version {
                let [_, _, shift @ .., a, b, c, d] = scale.to_ne_bytes();
                let (shift, multiplier) = (u16::from_ne_bytes(shift), u32::from_ne_bytes([a, b, c, d]));
                return (capabilities & HAS_TIME_ZERO != 0).then_some(TimeConversion {
                    shift,
                    multiplier,
                    zero,
                });
            }
        }
    }
}
