//! System calls and mappings. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

pub(crate) mod affinity;
mod child;
#[cfg_attr(not(has_perf_bindings), path = "no_events.rs")]
mod events;
pub(crate) mod mapping;
#[cfg(feature = "cli")]
pub(crate) mod tour;
pub(crate) mod user_page;

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::time::Duration;

pub(crate) use child::{GO, ended_child, hold_before_exec};
pub(crate) use events::{id, open, pause_output, set_enabled, set_filter, set_output};

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn configured(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

pub(crate) fn page_size() -> usize {
    configured(libc::_SC_PAGESIZE) as usize
}

/// The unit of the times in `/proc`.
pub(crate) fn clock_tick() -> Duration {
    Duration::from_nanos(1_000_000_000 / configured(libc::_SC_CLK_TCK))
}

/// The time on one of the clocks of `clock_gettime`.
pub(crate) fn clock_time(clock: libc::clockid_t) -> io::Result<Duration> {
    // SAFETY: it is a C struct of numbers, for which all zeros is a value.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes one struct behind the pointer.
    checked(unsafe { libc::clock_gettime(clock, &raw mut time) })?;
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub(crate) fn is_root() -> bool {
    // SAFETY: `geteuid` takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: `gettid` takes no argument and cannot fail.
    unsafe { libc::gettid() as u32 }
}

/// A copy of the descriptor `number`, which the process was started with.
///
/// # Errors
/// If there is none.
pub fn inherited_file(number: RawFd) -> io::Result<File> {
    duplicate(number, 3)
}

/// A copy of the descriptor `number`, under the first free number from `lowest` on.
fn duplicate(number: RawFd, lowest: RawFd) -> io::Result<File> {
    // SAFETY: the call takes no pointer, and leaves the descriptor as it is.
    let copy = checked(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, lowest) })?;
    // SAFETY: the copy is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Makes room for `count` descriptors at once, if the limit allows it. The kernel doubles its table as that fills, and
/// in a process with threads each doubling waits for some 10 ms.
pub fn make_room_for_descriptors(count: usize) {
    drop(File::open("/").and_then(|any| duplicate(any.as_raw_fd(), count as RawFd)));
}

/// Whether this process was started with `signal` ignored, as `nohup` does.
#[cfg(feature = "cli")]
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: it is a C struct of numbers, for which all zeros is a value.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with no new action, the call only writes one struct behind the pointer.
    let outcome = unsafe { libc::sigaction(signal, std::ptr::null(), &raw mut action) };
    outcome == 0 && action.sa_sigaction == libc::SIG_IGN
}

/// The C library's words for a signal, such as `Killed`.
#[cfg(feature = "cli")]
pub fn describe_signal(number: i32) -> String {
    // SAFETY: the call takes no pointer.
    let words = unsafe { libc::strsignal(number) };
    if words.is_null() {
        return String::new();
    }
    // SAFETY: it is a string, which lasts until the next call in this thread and is copied at once.
    unsafe { std::ffi::CStr::from_ptr(words) }.to_string_lossy().into_owned()
}

/// The date and time as `ctime` writes them, without its line break.
#[cfg(feature = "cli")]
pub fn local_time_now() -> String {
    let mut text = [0u8; 64];
    // SAFETY: `time` may be given null, and `ctime_r` writes 26 bytes at most.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), text.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&text).trim_end_matches(['\0', '\n']).to_owned()
}

/// Waits until one of `fds` is readable or hung up, a signal comes, or `timeout` passes.
pub(crate) fn poll(fds: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
    let milliseconds = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the pointer and the count are those of one slice.
    match checked(unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, milliseconds) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}
