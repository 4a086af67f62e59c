//! `perf_event_open` and its ioctls.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::{ioctls, perf_event_open};

use super::checked;
use crate::base::attr::Attr;

pub(crate) fn open(attr: &Attr, pid: i32, cpu: i32, group: RawFd, flags: u64) -> io::Result<OwnedFd> {
    let mut copy = attr.clone();
    // SAFETY: `Attr` is aligned as the kernel's struct is, and is as long as its `size` field says, which is
    // all that the kernel reads. On E2BIG it writes to `size`, in our copy.
    let fd = checked(unsafe { perf_event_open((&raw mut copy).cast(), pid, cpu, group, flags as _) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub(crate) fn set_enabled(event: BorrowedFd<'_>, on: bool) -> io::Result<()> {
    let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: the descriptor is open, and the request takes no pointer.
    checked(unsafe { request(event.as_raw_fd(), 0) }).map(drop)
}

pub(crate) fn id(event: BorrowedFd<'_>) -> io::Result<u64> {
    let mut id = 0;
    // SAFETY: the descriptor is open, and the request writes one `u64`.
    checked(unsafe { ioctls::ID(event.as_raw_fd(), &raw mut id) }).map(|_| id)
}

pub(crate) fn set_output(event: BorrowedFd<'_>, ring: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: both descriptors are open, and the request takes no pointer.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.as_raw_fd()) }).map(drop)
}

pub(crate) fn set_filter(event: BorrowedFd<'_>, filter: &CStr) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the request only reads the string, up to its zero.
    checked(unsafe { ioctls::SET_FILTER(event.as_raw_fd(), filter.as_ptr().cast_mut()) }).map(drop)
}

pub(crate) fn pause_output(event: BorrowedFd<'_>, paused: bool) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the request takes no pointer.
    checked(unsafe { ioctls::PAUSE_OUTPUT(event.as_raw_fd(), paused.into()) }).map(drop)
}
