//! The pages that the kernel shares for an event.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// Memory that is shared with the kernel, which may write to it at any time.
pub(crate) struct Mapping {
    pub(super) start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping belongs to no thread, and is only reached through atomics and copies.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// A ring that is not `writable` has no tail, so the kernel writes over its oldest data.
    pub(crate) fn new(event: BorrowedFd<'_>, offset: usize, len: usize, writable: bool) -> io::Result<Self> {
        let access = if writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, event, offset as u64) }?;
        Ok(Mapping { start: NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?, len })
    }

    /// A private, read-only mapping of `file`. Nothing may be read through it, since the file can shrink.
    pub(crate) fn of_file(file: BorrowedFd<'_>, offset: u64, len: usize) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, file, offset) }?;
        Ok(Mapping { start: NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?, len })
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.len);
        // SAFETY: the word is aligned and inside the mapping, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.start.as_ptr().add(offset).cast()) }
    }

    /// What the kernel wrote before it wrote this word can then be copied.
    pub(crate) fn load(&self, offset: usize) -> u64 {
        // Only a relaxed load is sure to work on memory that cannot be written.
        let value = self.word(offset).load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        value
    }

    /// For writable mappings. Earlier copies are complete before the kernel sees the word.
    pub(crate) fn store(&self, offset: usize, value: u64) {
        self.word(offset).store(value, Ordering::Release);
    }

    /// Appends the bytes in `range` to `out`.
    pub(crate) fn copy(&self, range: std::ops::Range<usize>, out: &mut Vec<u8>) {
        assert!(range.start <= range.end && range.end <= self.len);
        out.reserve(range.len());
        // SAFETY: the source is inside the mapping, and `out` has room for the bytes, which are then initialised.
        unsafe {
            std::ptr::copy_nonoverlapping(
                self.start.as_ptr().add(range.start),
                out.as_mut_ptr().add(out.len()),
                range.len(),
            );
            out.set_len(out.len() + range.len());
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `new` made, and no reference into it outlives `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
    }
}
