//! The signals that end a run, and the one that asks for a snapshot of a trace.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use evc::for_command::is_ignored;
use evc::{Observer, Stop};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use rustix::termios::tcgetpgrp;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::output::{self, Failure, Outcome};

/// Catches the signals that end a run, and wakes a waiter for them and for a child's end.
pub struct Signals {
    wakeups: UnixStream,
    waker: UnixStream,
    /// A signal that has come since the last check, or 0.
    arrived: Arc<AtomicUsize>,
    stop: Option<Stop>,
    /// When the first signal came.
    first: Option<Instant>,
}

fn failure(error: io::Error) -> Failure {
    Failure::Io("catch signals".into(), error)
}

impl Signals {
    pub fn catch() -> Outcome<Self> {
        Self::register().map_err(failure)
    }

    fn register() -> io::Result<Self> {
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let signals = Signals { wakeups, waker, arrived: Arc::default(), stop: None, first: None };
        signals.stop_at(SIGINT)?;
        signals.stop_at(SIGTERM)?;
        // Under `nohup` a hangup is to end neither the run nor its command.
        if !is_ignored(SIGHUP) {
            signals.stop_at(SIGHUP)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, signals.waker.try_clone()?)?;
        // A file past its size limit is then a failed write, like a full disk.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(signals)
    }

    fn stop_at(&self, signal: i32) -> io::Result<()> {
        signal_hook::flag::register_usize(signal, Arc::clone(&self.arrived), signal as usize)?;
        signal_hook::low_level::pipe::register(signal, self.waker.try_clone()?).map(drop)
    }

    /// Catches SIGUSR2, which then wakes a waiter and sets the returned flag.
    pub fn catch_snapshot_requests(&self) -> Outcome<Arc<AtomicBool>> {
        let flag = Arc::default();
        let register = || {
            signal_hook::flag::register(libc::SIGUSR2, Arc::clone(&flag))?;
            signal_hook::low_level::pipe::register(libc::SIGUSR2, self.waker.try_clone()?)
        };
        register().map_err(failure)?;
        Ok(flag)
    }

    /// Also ends the run at every other signal that would kill evc and can be caught, so that settings are restored.
    pub fn catch_all_fatal(&self) -> Outcome<()> {
        use libc::{
            SIGABRT, SIGALRM, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGSYS, SIGTRAP, SIGUSR1, SIGUSR2, SIGVTALRM,
            SIGXCPU,
        };
        let named = [
            SIGQUIT, SIGTRAP, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO, SIGPWR,
            SIGSYS,
        ];
        let fatal = named.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        fatal
            .filter(|&signal| !is_ignored(signal))
            .try_for_each(|signal| self.stop_at(signal))
            .map_err(failure)
    }

    /// Waits until `out` has room, and returns whether it has. After a signal to stop, it waits only briefly.
    pub fn wait_for_room(&mut self, out: BorrowedFd<'_>) -> bool {
        loop {
            let is_stopping = self.stop_request().is_some();
            let mut watches = [PollFd::new(&out, PollFlags::OUT), PollFd::new(&self.wakeups, PollFlags::IN)];
            let _ = poll(&mut watches, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
            if !watches[0].revents().is_empty() {
                return true;
            } else if is_stopping {
                return false;
            }
        }
    }
}

impl Observer for Signals {
    fn stop_request(&mut self) -> Option<Stop> {
        /// `timeout` sends its signal twice, to its child and to the group. That is no second Ctrl-C.
        const ECHO: Duration = Duration::from_millis(100);
        let _ = self.wakeups.read(&mut [0; 64]);
        if let signal @ 1.. = self.arrived.swap(0, Ordering::SeqCst) as i32 {
            let is_first = self.first.get_or_insert_with(Instant::now).elapsed() <= ECHO;
            let is_patient = signal == SIGINT && is_first && !matches!(self.stop, Some(Stop::Now(_)));
            self.stop = Some(if is_patient { Stop::AfterCommand(signal) } else { Stop::Now(signal) });
        }
        self.stop
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        Some(self.wakeups.as_fd())
    }

    fn remark(&mut self, line: &str) {
        output::remark(line);
    }

    /// A SIGINT that came from no terminal, and that would have killed the command, was sent to evc alone.
    fn command_lingers(&mut self, process: u32) {
        let is_in_foreground =
            std::fs::File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
        if is_in_foreground || can_survive(process, SIGINT) {
            output::remark("waiting for the command to end; another Ctrl-C ends it");
        } else if let Some(process) = Pid::from_raw(process as i32) {
            // The command may just have ended.
            let _ = kill_process(process, Signal::INT);
        }
    }
}

/// Whether `process` catches, ignores or blocks `signal`.
fn can_survive(process: u32, signal: i32) -> bool {
    let status = std::fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let fields = status.lines().filter_map(|line| line.split_once(':'));
    let sets = fields.filter(|(key, _)| ["SigCgt", "SigIgn", "SigBlk"].contains(key));
    sets.filter_map(|(_, set)| u64::from_str_radix(set.trim(), 16).ok())
        .any(|set| set >> (signal - 1) & 1 == 1)
}
