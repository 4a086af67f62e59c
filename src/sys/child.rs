//! Holds a child before its exec, and looks at it after its end.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::checked;
use super::lean_exec::LeanExec;

/// What a process and the children that it waited for have used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The user and the system time.
    pub times: [Duration; 2],
    /// The largest resident size of any of them, in bytes.
    pub peak_memory: u64,
}

impl Usage {
    fn of(usage: &libc::rusage) -> Usage {
        let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Usage {
            times: [usage.ru_utime, usage.ru_stime].map(duration),
            peak_memory: usage.ru_maxrss as u64 * 1024,
        }
    }
}

/// The usage of the child `pid`, if it has ended. It is not reaped.
pub(crate) fn ended_child(pid: u32) -> io::Result<Option<Usage>> {
    // SAFETY: both are C structs of numbers, for which all zeros is a value.
    let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = unsafe { std::mem::zeroed() };
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: the kernel writes one struct behind each pointer. libc's wrapper lacks the last argument.
    checked(unsafe {
        libc::syscall(libc::SYS_waitid, libc::P_PID, pid, &raw mut info, options, &raw mut usage)
    })?;
    Ok((info.si_signo != 0).then(|| Usage::of(&usage)))
}

/// What lets a held child go on to its exec. Any other byte, or none, ends it.
pub(crate) const GO: u8 = 1;

/// What a child tells its parent when it is held.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeldChild {
    pub id: u32,
    /// Its user and system time so far, which are no part of its command's.
    pub times: [Duration; 2],
}

impl HeldChild {
    pub(crate) fn read(report: &mut impl io::Read) -> io::Result<HeldChild> {
        let mut words = [[0; 8]; 3];
        report.read_exact(words.as_flattened_mut())?;
        let [id, user, system] = words.map(u64::from_ne_bytes);
        Ok(HeldChild { id: id as u32, times: [user, system].map(Duration::from_nanos) })
    }
}

/// In a forked child: reports a [`HeldChild`], and returns when the parent sends [`GO`]. It touches only its stack.
fn wait_at_gate(report: RawFd, gate: RawFd) {
    // SAFETY: `rusage` is a C struct of numbers, of which the call writes one. The caller keeps both descriptors open.
    let (usage, report, gate) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        (Usage::of(&usage), BorrowedFd::borrow_raw(report), BorrowedFd::borrow_raw(gate))
    };
    let [user, system] = usage.times.map(|time| time.as_nanos() as u64);
    let words = [std::process::id().into(), user, system].map(u64::to_ne_bytes);
    let mut byte = [!GO];
    if rustix::io::write(report, words.as_flattened()).is_ok() {
        let _ = rustix::io::retry_on_intr(|| rustix::io::read(gate, &mut byte));
    }
    if byte != [GO] {
        // An error would be reported through a pipe, and the child would abort if its parent had died.
        // SAFETY: `_exit` runs no destructor and flushes nothing, as a forked child needs.
        unsafe { libc::_exit(1) };
    }
}

/// Makes the child of `command` write a [`HeldChild`] to `report`, and then wait for a byte from `gate` before its exec.
/// `opener` is the other end of `gate`, which must stay open in this process until the child exists.
pub(crate) fn hold_before_exec(
    command: &mut Command,
    lean: Option<LeanExec>,
    report: PipeWriter,
    gate: PipeReader,
    opener: RawFd,
) {
    let hold = move || {
        // SAFETY: this runs in the child, whose copy of the descriptor nothing else uses. With it closed, the
        // child sees the end of the pipe if its parent dies.
        unsafe { libc::close(opener) };
        let (report, gate) = (report.as_raw_fd(), gate.as_raw_fd());
        match &lean {
            // SAFETY: this is a forked child, and `wait_at_gate` touches only its stack.
            Some(lean) => Err(unsafe { lean.shed_and_exec(|| wait_at_gate(report, gate)) }),
            None => {
                wait_at_gate(report, gate);
                Ok(())
            }
        }
    };
    // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(hold) };
}
