//! A command that waits before its exec, so that events can be opened on it first.

use std::io::{self, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, ExitStatus};
use std::thread::JoinHandle;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Result};
use crate::base::programs::find_program;
use crate::sys::lean_exec::LeanExec;
use crate::sys::{self, HeldChild, Usage};

/// A command that has been forked, and is held before its exec until [`start`](Self::start).
///
/// If it is dropped before that, it never runs. Once started it is as a [`Child`], and runs on when dropped.
#[derive(Debug)]
pub struct Workload {
    program: String,
    at_hold: HeldChild,
    /// Its peak resident size while it was held, if it was forked lean.
    memory_at_hold: Option<u64>,
    /// `Command::spawn` returns only after the exec, so a thread waits in it.
    held: Option<(PipeWriter, JoinHandle<io::Result<Child>>)>,
    child: Option<Child>,
    /// Whether it is no error if the kernel or another thread reaps it, and so takes its status.
    status_is_optional: bool,
}

impl Workload {
    /// Forks `command`.
    ///
    /// # Errors
    /// If no process can be made.
    pub fn new(command: Command) -> Result<Workload> {
        Self::hold(command, None)
    }

    /// As [`new`](Self::new), but the command's time and peak memory do not depend on this process's size. `command`
    /// must not have had `env_clear`.
    pub(crate) fn lean(command: Command) -> Result<Workload> {
        // A preloaded library may wrap a function that the child calls, and would have lost its data.
        let has_preload = std::env::var_os("LD_PRELOAD").is_some_and(|libraries| !libraries.is_empty());
        // For a program that cannot be run, the ordinary way gives the error.
        let path = if has_preload { None } else { find_program(command.get_program()) };
        let lean = path.and_then(|path| LeanExec::new(&path, &command).ok());
        let mut workload = Self::hold(command, lean)?;
        workload.memory_at_hold = peak_memory_of(workload.id());
        Ok(workload)
    }

    /// As [`new`](Self::new), in a process that may be ignoring SIGCHLD; see [`reap`](Self::reap).
    pub(crate) fn with_optional_status(command: Command) -> Result<Workload> {
        let mut workload = Self::new(command)?;
        workload.status_is_optional = true;
        Ok(workload)
    }

    fn hold(mut command: Command, lean: Option<LeanExec>) -> Result<Workload> {
        let program = quote(&command.get_program().to_string_lossy());
        let failure = |error: io::Error| Error::system(format_args!("start {program}"), &error);
        let ((mut reports, report), (gate, opener)) =
            (io::pipe().map_err(failure)?, io::pipe().map_err(failure)?);
        sys::hold_before_exec(&mut command, lean, report, gate, opener.as_raw_fd());
        let spawner = std::thread::Builder::new().spawn(move || command.spawn()).map_err(failure)?;
        match HeldChild::read(&mut reports) {
            Ok(at_hold) => Ok(Workload {
                program,
                at_hold,
                memory_at_hold: None,
                held: Some((opener, spawner)),
                child: None,
                status_is_optional: false,
            }),
            Err(silence) => Err(failure(spawner.join().ok().and_then(io::Result::err).unwrap_or(silence))),
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.at_hold.id
    }

    fn release(&mut self, byte: u8) -> io::Result<()> {
        let Some((mut opener, spawner)) = self.held.take() else { return Ok(()) };
        // If the child is gone, the spawner says why.
        let _ = opener.write_all(&[byte]);
        self.child =
            Some(spawner.join().map_err(|_| io::Error::other("the thread that spawned it panicked"))??);
        Ok(())
    }

    /// Lets it exec, and returns when it has.
    ///
    /// # Errors
    /// If the program cannot be run. [`Error::raw_os_error`] says why.
    pub fn start(&mut self) -> Result<()> {
        self.release(sys::GO).map_err(|error| Error::system(format_args!("run {}", self.program), &error))
    }

    /// Whether it has ended. Unlike [`wait`](Self::wait), this leaves its `user_time` and `system_time` to be read.
    pub fn has_ended(&self) -> bool {
        !matches!(sys::ended_child(self.id()), Ok(None))
    }

    /// The user and system time of it and of the children that it waited for, between its end and [`wait`](Self::wait).
    pub fn cpu_times(&self) -> Option<[std::time::Duration; 2]> {
        Some(sys::ended_child(self.id()).ok()??.times)
    }

    /// What it had used before its exec. A peak of memory that is unknown is the largest possible.
    pub(crate) fn usage_at_hold(&self) -> Usage {
        Usage { times: self.at_hold.times, peak_memory: self.memory_at_hold.unwrap_or(u64::MAX) }
    }

    /// What it has used in all, between its end and [`wait`](Self::wait).
    pub(crate) fn usage_at_end(&self) -> Option<Usage> {
        sys::ended_child(self.id()).ok()?
    }

    /// Starts it if need be, and waits for its end.
    ///
    /// # Errors
    /// If it could not be started.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.start()?;
        let child = self.child.as_mut().ok_or_else(|| io::Error::from_raw_os_error(libc::ECHILD));
        child
            .and_then(Child::wait)
            .map_err(|error| Error::system(format_args!("wait for {}", self.program), &error))
    }

    /// As [`wait`](Self::wait). `None` if its status is optional, and was lost.
    pub(crate) fn reap(&mut self) -> Result<Option<ExitStatus>> {
        match self.wait() {
            Err(error) if self.status_is_optional && error.raw_os_error() == Some(libc::ECHILD) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The running process, with its pipes. `None` until it has started.
    pub fn child(&mut self) -> Option<&mut Child> {
        self.child.as_mut()
    }
}

/// The peak resident size of a running process, in bytes.
fn peak_memory_of(process: u32) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"))?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

impl Drop for Workload {
    fn drop(&mut self) {
        if self.held.is_some() && self.release(!sys::GO).is_ok() {
            // The child exits at once, and is only reaped here.
            let _ = self.wait();
        }
    }
}
