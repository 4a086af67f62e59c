//! Holds a child before its exec, and looks at it after its end.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::checked;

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
        let mut byte = [!GO];
        let _ = report.write_all(&std::process::id().to_ne_bytes()).and_then(|()| gate.read_exact(&mut byte));
        if byte != [GO] {
            // An error would be reported through a pipe, and the child would abort if its parent had died.
            // SAFETY: `_exit` runs no destructor and flushes nothing, as a forked child needs.
            unsafe { libc::_exit(1) };
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only calls close, getpid, write, read and _exit, and allocates nothing.
    unsafe { command.pre_exec(hold) };
}
