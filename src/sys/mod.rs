//! System calls and mappings. All of the crate's `unsafe` is here, for what rustix has no safe wrapper for.

#![allow(unsafe_code)]

pub(crate) mod affinity;
mod child;
#[cfg_attr(not(has_perf_bindings), path = "no_events.rs")]
mod events;
pub(crate) mod lean_exec;
pub(crate) mod mapping;
pub(crate) mod tsc;
pub(crate) mod user_page;

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::time::Duration;

use rustix::event::PollFd;
use rustix::time::{ClockId, DynamicClockId};

pub(crate) use child::{GO, HeldChild, Usage, ended_child, hold_before_exec};
pub(crate) use events::{id, open, pause_output, set_enabled, set_filter, set_output};

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The number by which a file system tells apart the files that have had one inode number, if it keeps one.
#[cfg(feature = "profiles")]
pub(crate) fn inode_generation(file: &File) -> Option<u32> {
    use std::os::fd::AsRawFd;
    // The request is declared for a `long`, but file systems write an `int`.
    let mut generation = [0u32; 2];
    // SAFETY: the request writes at most a `long`, for which `generation` has room.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    checked(result).ok().map(|_| generation[0])
}

pub(crate) fn page_size() -> usize {
    rustix::param::page_size()
}

/// The unit of the times in `/proc`.
pub(crate) fn clock_tick() -> Duration {
    Duration::from_nanos(1_000_000_000 / rustix::param::clock_ticks_per_second().max(1))
}

/// The time on one of the clocks that perf events can use.
pub(crate) fn clock_time(clock: libc::clockid_t) -> io::Result<Duration> {
    let clock = match clock {
        libc::CLOCK_REALTIME => DynamicClockId::Known(ClockId::Realtime),
        libc::CLOCK_MONOTONIC => DynamicClockId::Known(ClockId::Monotonic),
        libc::CLOCK_MONOTONIC_RAW => DynamicClockId::Known(ClockId::MonotonicRaw),
        libc::CLOCK_BOOTTIME => DynamicClockId::Boottime,
        libc::CLOCK_TAI => DynamicClockId::Tai,
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    rustix::time::clock_gettime_dynamic(clock)?.try_into().map_err(io::Error::other)
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether this process may lock any amount of memory.
pub(crate) fn can_lock_freely() -> bool {
    use rustix::process::{Resource, getrlimit};
    use rustix::thread::{CapabilitySet, capabilities};
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK))
        || getrlimit(Resource::Memlock).current.is_none()
}

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// A copy of the descriptor `number`, which the process was started with.
///
/// # Errors
/// If there is none.
pub fn inherited_file(number: RawFd) -> io::Result<File> {
    // SAFETY: the call takes no pointer, and leaves the descriptor as it is.
    let copy = checked(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the copy is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Grows the descriptor table to `count` entries at once, if the limit allows. The kernel doubles the table whenever it
/// fills, and in a process with threads each doubling waits for an RCU grace period of some 10 ms.
pub(crate) fn make_room_for_descriptors(count: usize) {
    drop(File::open("/").and_then(|any| Ok(rustix::io::fcntl_dupfd_cloexec(any, count as RawFd)?)));
}

/// Whether this process was started with `signal` ignored, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: it is a C struct of numbers, for which all zeros is a value.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with no new action, the call only writes one struct behind the pointer.
    let outcome = unsafe { libc::sigaction(signal, std::ptr::null(), &raw mut action) };
    outcome == 0 && action.sa_sigaction == libc::SIG_IGN
}

/// The C library's words for a signal, such as `Killed`.
pub(crate) fn describe_signal(number: i32) -> String {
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

/// Waits until one of `watches` is ready, a signal comes, or `timeout` passes. A day is the longest wait.
pub(crate) fn poll(watches: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    let timeout = timeout.min(Duration::from_secs(86_400)).try_into().map_err(io::Error::other)?;
    match rustix::event::poll(watches, Some(&timeout)) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
