//! The course of a run of `stat` or `record`: its command, how it ends, and its exit status.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};

use evc::Workload;
use evc::for_command::{Persona, describe_signal, have_ended, make_room_for_descriptors};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use signal_hook::low_level::signal_name;

use crate::output::{self, Failure, Outcome};
use crate::signals::{self, Signals};

/// How often tasks that are not our children are looked at.
const GLANCE: Duration = Duration::from_millis(100);
/// How long a command has to end by itself after Ctrl-C before evc says that it waits.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a command has to end after it was told to.
const GRACE: Duration = Duration::from_secs(3);

/// One run: of a command, or of tasks that were there already, or until a signal.
pub struct Run<'a> {
    signals: &'a Signals,
    program: Option<&'a OsString>,
    workload: Option<Workload>,
    /// With no command, the run ends when these have.
    tasks: &'a [u32],
    limit: Option<Duration>,
    started: Instant,
    interrupt: Cell<Interrupt>,
    is_stopped: bool,
}

/// A Ctrl-C, which ends a command's run only when the command has ended, since that may be tidying up.
#[derive(Clone, Copy, PartialEq)]
enum Interrupt {
    None,
    Since(Instant),
    Handled,
}

impl<'a> Run<'a> {
    /// Forks `command`, if there is one, and holds it.
    pub fn prepare(
        signals: &'a Signals,
        command: &'a [OsString],
        tasks: &'a [u32],
        limit: Option<Duration>,
    ) -> Outcome<Self> {
        let workload = command.split_first().map(|(program, arguments)| {
            let mut command = Command::new(program);
            command.args(arguments);
            Workload::new(command)
        });
        Ok(Run {
            signals,
            program: command.first(),
            workload: workload.transpose()?,
            tasks,
            limit,
            started: Instant::now(),
            interrupt: Cell::new(Interrupt::None),
            is_stopped: false,
        })
    }

    pub fn command_id(&self) -> Option<u32> {
        self.workload.as_ref().map(Workload::id)
    }

    /// The user and system time of a command that has ended.
    pub fn cpu_times(&self) -> Option<[Duration; 2]> {
        self.workload.as_ref()?.cpu_times()
    }

    pub fn start(&mut self) -> Outcome<()> {
        self.restart_clock();
        self.workload.as_mut().map_or(Ok(()), Workload::start).map_err(Failure::Command)
    }

    pub fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Ends the run as its time limit would.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    fn is_out_of_time(&self) -> bool {
        self.is_stopped || self.limit.is_some_and(|limit| self.elapsed() >= limit)
    }

    pub fn is_over(&self) -> bool {
        let has_ended = match &self.workload {
            Some(workload) => workload.has_ended() || self.signals.must_stop(),
            None => self.signals.stop().is_some() || !self.tasks.is_empty() && have_ended(self.tasks),
        };
        has_ended || self.is_out_of_time()
    }

    /// Waits for at most `timeout`, and returns early if the run may be over or one of `others` is ready.
    pub fn wait<'f>(&'f self, others: impl Iterator<Item = BorrowedFd<'f>>, timeout: Duration) {
        let left = self.limit.map_or(Duration::MAX, |limit| limit.saturating_sub(self.elapsed()));
        let must_look = self.follow_interrupt() || self.workload.is_none() && !self.tasks.is_empty();
        self.signals.wait(others, timeout.min(left).min(if must_look { GLANCE } else { Duration::MAX }));
    }

    /// Says whether a Ctrl-C has yet to be dealt with.
    fn follow_interrupt(&self) -> bool {
        let Some(id) = self.command_id() else { return false };
        match self.interrupt.get() {
            Interrupt::None if self.signals.stop().is_some() => {
                self.interrupt.set(Interrupt::Since(Instant::now()))
            }
            Interrupt::Since(since) if since.elapsed() >= PATIENCE => {
                if signals::cannot_have_had_interrupt(id) {
                    send(id, Signal::INT);
                } else {
                    output::remark("waiting for the command to end; another Ctrl-C ends it");
                }
                self.interrupt.set(Interrupt::Handled);
            }
            _ => {}
        }
        matches!(self.interrupt.get(), Interrupt::Since(_))
    }

    /// Waits for `time`, and says whether the run is still going.
    pub fn sleep(&self, time: Duration) -> bool {
        let since = Instant::now();
        while !self.is_over() && since.elapsed() < time {
            self.wait(std::iter::empty(), time.saturating_sub(since.elapsed()));
        }
        !self.is_over()
    }

    /// Lets the command run on to its end, although nothing more is measured.
    pub fn let_command_finish(&self) {
        while self.workload.is_some() && !self.is_over() {
            self.wait(std::iter::empty(), Duration::MAX);
        }
    }

    /// Ends the command if it is still running, and gives the exit status as a shell would.
    pub fn finish(mut self, persona: &Persona) -> Outcome<u8> {
        let (stop, is_out_of_time) = (self.signals.stop(), self.is_out_of_time());
        let Some(workload) = &mut self.workload else {
            return Ok(match stop {
                Some(signal) if persona.signal_is_failure => 128 + signal.as_raw() as u8,
                _ => 0,
            });
        };
        let is_cut_short = !workload.has_ended();
        if is_cut_short {
            let signal = stop.filter(|&signal| signal != Signal::INT).unwrap_or(Signal::TERM);
            send(workload.id(), signal);
            let since = Instant::now();
            while !workload.has_ended() && since.elapsed() < GRACE {
                self.signals.wait(std::iter::empty(), GLANCE);
            }
            if !workload.has_ended() {
                output::remark(format!(
                    "warning: the command, process {}, outlasts {} and is left running",
                    workload.id(),
                    signal_name(signal.as_raw()).unwrap_or("the signal")
                ));
                return Ok(stop.map_or(1, |signal| 128 + signal.as_raw() as u8));
            }
        }
        let status = workload.wait()?;
        if let (Some(number), Some(program)) = (status.signal(), self.program) {
            let (program, description) = (program.to_string_lossy(), describe_signal(number));
            output::remark(match persona.has_perf_layout {
                true => format!("{program}: {description}"),
                false => format!("warning: `{program}` was ended by signal {number} ({description})"),
            });
        }
        Ok(match (stop, status.signal()) {
            (Some(signal), Some(_)) => 128 + signal.as_raw() as u8,
            (None, _) if is_cut_short && is_out_of_time && persona.timeout_is_success => 0,
            (_, Some(number)) => 128 + number as u8,
            (_, None) => status.code().unwrap_or(1) as u8,
        })
    }
}

/// A command that has just ended needs no signal.
fn send(process: u32, signal: Signal) {
    let _ = Pid::from_raw(process as i32).map(|process| kill_process(process, signal));
}

/// A raised limit on descriptors. Dropping it gives later commands the old one back.
pub struct DescriptorLimit(Option<Rlimit>);

impl DescriptorLimit {
    const SPARE: u64 = 16_384;

    /// Besides the plan's own, opening takes some for each CPU and thread, and for threads that are yet to start. If
    /// the limit cannot be raised and that matters, the open says so.
    pub fn raise_for(plan: &evc::Plan) -> Self {
        Self::raise_to(4 * plan.calls().len() as u64 + Self::SPARE)
    }

    /// Call this before any thread is spawned: growing a shared descriptor table waits for an RCU grace period.
    pub fn make_room() {
        let _raised = Self::raise_to(Self::SPARE);
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).clamp(1, Self::SPARE);
        make_room_for_descriptors(limit as usize - 1);
    }

    fn raise_to(wanted: u64) -> Self {
        let old = getrlimit(Resource::Nofile);
        if old.current.is_none_or(|soft| soft >= wanted) {
            return DescriptorLimit(None);
        }
        // Only root may raise the hard limit.
        let raised = Rlimit { current: Some(wanted), maximum: old.maximum.map(|hard| hard.max(wanted)) };
        let _ = setrlimit(Resource::Nofile, raised)
            .or_else(|_| setrlimit(Resource::Nofile, Rlimit { current: old.maximum, ..old }));
        DescriptorLimit(Some(old))
    }
}

impl Drop for DescriptorLimit {
    fn drop(&mut self) {
        if let Some(old) = self.0 {
            let _ = setrlimit(Resource::Nofile, old);
        }
    }
}
