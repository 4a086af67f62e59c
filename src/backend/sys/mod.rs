//! System calls and mappings. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
pub(crate) mod user_page;

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use calls::{id, open, pause_output, set_enabled, set_filter, set_output};

use crate::base::attr::Attr;

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[cfg(any(
    target_arch = "x86_64",
    target_arch = "x86",
    target_arch = "aarch64",
    target_arch = "riscv64",
    target_arch = "powerpc64",
    target_arch = "loongarch64",
    target_arch = "s390x"
))]
mod calls {

    use perf_event_open_sys::{ioctls, perf_event_open};

    use super::*;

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
}

/// perf-event-open-sys has no bindings here, so evc compiles events but cannot open them.
#[cfg(not(any(
    target_arch = "x86_64",
    target_arch = "x86",
    target_arch = "aarch64",
    target_arch = "riscv64",
    target_arch = "powerpc64",
    target_arch = "loongarch64",
    target_arch = "s390x"
)))]
mod calls {
    use super::*;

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
    unsafe { CStr::from_ptr(words) }.to_string_lossy().into_owned()
}

/// The date and time as `ctime` writes them, without its line break.
#[cfg(feature = "cli")]
pub fn local_time_now() -> String {
    let mut text = [0u8; 64];
    // SAFETY: `time` may be given null, and `ctime_r` writes 26 bytes at most.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), text.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&text).trim_end_matches(['\0', '\n']).to_owned()
}

/// Keeps the calling thread on `cpu`.
pub(crate) fn pin_thread(cpu: u32) -> io::Result<()> {
    let mut mask: Vec<libc::c_ulong> = vec![0; (cpu / libc::c_ulong::BITS) as usize + 1];
    mask[(cpu / libc::c_ulong::BITS) as usize] = 1 << (cpu % libc::c_ulong::BITS);
    // SAFETY: the kernel reads no more of the mask than the size that is given.
    checked(unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) }).map(drop)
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

/// The user and system time of the child `pid` and of those it waited for, if it has ended. It is not reaped.
pub(crate) fn ended_child(pid: u32) -> io::Result<Option<[Duration; 2]>> {
    // SAFETY: both are C structs of numbers, for which all zeros is a value.
    let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = unsafe { std::mem::zeroed() };
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: the kernel writes one struct behind each pointer. libc's wrapper lacks the last argument.
    checked(unsafe {
        libc::syscall(libc::SYS_waitid, libc::P_PID, pid, &raw mut info, options, &raw mut usage)
    })?;
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((info.si_signo != 0).then(|| [usage.ru_utime, usage.ru_stime].map(duration)))
}

/// What lets a held child go on to its exec. Any other byte, or none, ends it.
pub(crate) const GO: u8 = 1;

/// Makes the child of `command` write its id to `report`, and then wait for a byte from `gate` before its exec.
/// `opener` is the other end of `gate`, which must stay open in this process until the child exists.
pub(crate) fn hold_before_exec(
    command: &mut Command,
    mut report: PipeWriter,
    mut gate: PipeReader,
    opener: RawFd,
) {
    let hold = move || {
        // SAFETY: this runs in the child, whose copy of the descriptor nothing else uses. With it closed, the
        // child sees the end of the pipe if its parent dies.
        unsafe { libc::close(opener) };
        report.write_all(&std::process::id().to_ne_bytes())?;
        let mut byte = [0];
        gate.read_exact(&mut byte)?;
        if byte == [GO] { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ECANCELED)) }
    };
    // SAFETY: between fork and exec the closure only calls close, getpid, write and read, and allocates nothing.
    unsafe { command.pre_exec(hold) };
}

/// Memory that is shared with the kernel, which may write to it at any time.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping belongs to no thread, and is only reached through atomics and copies.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// A ring that is not `writable` has no tail, so the kernel writes over its oldest data.
    pub(crate) fn new(event: BorrowedFd<'_>, offset: usize, len: usize, writable: bool) -> io::Result<Self> {
        let access = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, event.as_raw_fd(), offset as _)
        };
        match NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED) {
            Some(start) => Ok(Mapping { start, len }),
            None => Err(io::Error::last_os_error()),
        }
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
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
