//! Stands in for `events.rs` where perf-event-open-sys has no bindings. evc compiles events there but cannot open them.

use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use crate::base::attr::Attr;

fn absent<T>() -> io::Result<T> {
    Err(io::Error::from_raw_os_error(libc::ENOSYS))
}

pub(crate) fn open(_: &Attr, _: i32, _: i32, _: RawFd, _: u64) -> io::Result<OwnedFd> {
    absent()
}

pub(crate) fn set_enabled(_: BorrowedFd<'_>, _: bool) -> io::Result<()> {
    absent()
}

pub(crate) fn id(_: BorrowedFd<'_>) -> io::Result<u64> {
    absent()
}

pub(crate) fn set_output(_: BorrowedFd<'_>, _: BorrowedFd<'_>) -> io::Result<()> {
    absent()
}

pub(crate) fn set_filter(_: BorrowedFd<'_>, _: &CStr) -> io::Result<()> {
    absent()
}

pub(crate) fn pause_output(_: BorrowedFd<'_>, _: bool) -> io::Result<()> {
    absent()
}
