//! The signals that end a run.

use std::cell::Cell;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use evc::for_command::is_ignored;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpgrp};
use rustix::termios::tcgetpgrp;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::output::{Failure, Outcome};

/// Catches the signals that end a run, and wakes a waiter for them and for a child's end.
pub struct Signals {
    wakeups: UnixStream,
    /// A signal that has come since the last look, or 0.
    arrived: Arc<AtomicUsize>,
    /// The latest signal that asked to stop, and when the first did.
    stop: Cell<Option<(Signal, Instant)>>,
    is_repeated: Cell<bool>,
}

/// Whether `signal` is in one of these sets of `/proc/PROCESS/status`.
fn is_in_sets(process: u32, sets: &[&str], signal: i32) -> bool {
    let mut status = String::with_capacity(4096);
    let _ = std::fs::File::open(format!("/proc/{process}/status"))
        .and_then(|mut file| file.read_to_string(&mut status));
    let lines = status.lines().filter_map(|line| line.split_once(':')).filter(|(key, _)| sets.contains(key));
    lines
        .filter_map(|(_, set)| u64::from_str_radix(set.trim(), 16).ok())
        .any(|set| set >> (signal - 1) & 1 == 1)
}

/// Whether a SIGINT was sent to evc alone: it was not a terminal's, and would have killed `process`.
pub fn cannot_have_had_interrupt(process: u32) -> bool {
    let is_in_foreground =
        || std::fs::File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
    !is_in_sets(process, &["SigCgt", "SigIgn", "SigBlk"], SIGINT) && !is_in_foreground()
}

impl Signals {
    pub fn catch() -> Outcome<Self> {
        Self::register().map_err(|error| Failure::Io("catch signals".into(), error))
    }

    fn register() -> io::Result<Self> {
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let arrived = Arc::new(AtomicUsize::new(0));
        // Under `nohup` a hangup is to end neither the run nor its command.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, Arc::clone(&arrived), signal as usize)?;
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, waker)?;
        // A file past its size limit is then a failed write, like a full disk.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(Signals { wakeups, arrived, stop: Cell::new(None), is_repeated: Cell::new(false) })
    }

    /// The signal that asked to stop.
    pub fn stop(&self) -> Option<Signal> {
        /// `timeout` sends its signal twice, to its child and to the group. That is no second Ctrl-C.
        const ECHO: Duration = Duration::from_millis(100);
        if let Some(signal) = Signal::from_named_raw(self.arrived.swap(0, Ordering::SeqCst) as i32) {
            let first = self.stop.get().map_or_else(Instant::now, |(_, first)| first);
            self.is_repeated.set(self.is_repeated.get() || first.elapsed() > ECHO);
            self.stop.set(Some((signal, first)));
        }
        self.stop.get().map(|(signal, _)| signal)
    }

    /// Whether there is to be no waiting for a command: the signal was not Ctrl-C, or not the first.
    pub fn must_stop(&self) -> bool {
        self.stop().is_some_and(|signal| signal != Signal::INT || self.is_repeated.get())
    }

    /// Waits for a signal, for input on one of `others`, or until `timeout` has passed.
    pub fn wait<'a>(&'a self, others: impl Iterator<Item = BorrowedFd<'a>>, timeout: Duration) {
        self.wait_for(others.map(|other| PollFd::from_borrowed_fd(other, PollFlags::IN)).collect(), timeout);
    }

    /// Waits until `out` has room, and says whether it has. After a signal to stop, it waits only briefly.
    pub fn wait_for_room(&self, out: BorrowedFd<'_>) -> bool {
        loop {
            let is_stopping = self.stop().is_some();
            if self.wait_for(vec![PollFd::new(&out, PollFlags::OUT)], Duration::from_secs(1)) {
                return true;
            } else if is_stopping {
                return false;
            }
        }
    }

    /// Says whether the first of `watches` is ready. Whatever ends the wait, the caller looks at everything again.
    fn wait_for<'a>(&'a self, mut watches: Vec<PollFd<'a>>, timeout: Duration) -> bool {
        watches.push(PollFd::new(&self.wakeups, PollFlags::IN));
        let _ = poll(&mut watches, timeout.min(Duration::from_secs(86_400)).try_into().ok().as_ref());
        if watches.last().is_some_and(|wakeups| !wakeups.revents().is_empty()) {
            let _ = (&self.wakeups).read(&mut [0; 64]);
        }
        !watches[0].revents().is_empty()
    }
}
