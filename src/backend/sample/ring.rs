//! One mmapped ring buffer, and its AUX area if it has one.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use crate::sys;
use crate::sys::mapping::Mapping;

/// Offsets in `struct perf_event_mmap_page`, the first page of a ring.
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
    /// How far the area has been read. `None` if only AUX samples copy from it.
    tail: Option<u64>,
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

    /// Maps the AUX area. With `is_sampled`, the kernel overwrites it continuously, and evc does not read it.
    pub(super) fn map_trace(
        &mut self,
        event: BorrowedFd<'_>,
        size: usize,
        is_sampled: bool,
    ) -> io::Result<()> {
        if self.is_overwritten {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "a tracer cannot have the `overwrite` term",
            ));
        }
        self.mapping.store(AUX_OFFSET, self.data.end as u64);
        self.mapping.store(AUX_SIZE, size as u64);
        let mapping = Mapping::new(event, self.data.end, size, !is_sampled)?;
        self.trace = Some(AuxArea { mapping, size, tail: if is_sampled { None } else { Some(0) } });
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
        let Some(AuxArea { mapping, size, tail: Some(tail) }) = &mut self.trace else { return };
        let head = self.mapping.load(AUX_HEAD);
        copy_wrapping(mapping, 0..*size, *tail, head.wrapping_sub(*tail), out);
        self.mapping.store(AUX_TAIL, head);
        *tail = head;
    }
}
