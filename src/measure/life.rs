//! The life of one run of `stat` or `record`: its command, how it ends, and its exit status.
//!
//! Invariant: every wait here also serves the control channel, so a command that waits for an `ack` never hangs.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};

use super::observer::{Observer, Stop};
use super::persona::Persona;
use super::run::CommandCost;
use super::switch::{Start, Switch};
use crate::backend::control::ControlRequest;
use crate::backend::plan::target::Target;
use crate::backend::tasks;
use crate::backend::workload::Workload;
use crate::base::diagnostic::{Error, Result};
use crate::sys;

/// How often to poll for what no descriptor reports, such as the end of a task that is not our child.
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// How often to poll for the command's end on a kernel without pidfds.
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(10);
/// How long a command has to end by itself after Ctrl-C, before the observer is told.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a command has to end after it was sent a signal.
const GRACE: Duration = Duration::from_secs(3);

/// One run: of a command, or of tasks that were running already, or until a request to stop.
pub struct Life<'a> {
    /// Who is told of the run's progress, and asked whether to stop.
    pub observer: &'a mut dyn Observer,
    switch: &'a mut Switch,
    command: Option<HeldCommand>,
    /// With no command, the run ends when these processes or threads have.
    tasks: Vec<u32>,
    timeout: Option<Duration>,
    started: Instant,
    interrupt: Interrupt,
    is_stopped: bool,
}

struct HeldCommand {
    program: String,
    workload: Workload,
    /// Readable once the command has ended. Linux has pidfds since 5.3.
    pidfd: Option<OwnedFd>,
    /// When it was let go on to its exec, and when it was first seen to have ended.
    released: Option<Instant>,
    ended: Option<Instant>,
}

/// A Ctrl-C, which ends a command's run only when the command has ended, since the command may be tidying up.
#[derive(Clone, Copy)]
enum Interrupt {
    None,
    Since(Instant),
    Reported,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    /// The command's status, if there was a command and it has ended.
    pub status: Option<ExitStatus>,
    /// The status for evc to exit with.
    pub code: u8,
}

/// Why a run could not go on, with the status for evc to exit with.
#[derive(Clone, Debug)]
pub enum RunFailure {
    /// The command could not be executed.
    Exec(Error),
    /// Anything else.
    Other(Error),
}

impl From<Error> for RunFailure {
    fn from(error: Error) -> Self {
        RunFailure::Other(error)
    }
}

impl RunFailure {
    pub(super) fn code(&self, persona: &Persona) -> u8 {
        match self {
            RunFailure::Exec(error) => persona.statuses.of_failed_exec(error),
            RunFailure::Other(error) => persona.statuses.of_error(error),
        }
    }

    pub(super) fn into_error(self) -> Error {
        let (RunFailure::Exec(error) | RunFailure::Other(error)) = self;
        error
    }
}

/// The status that a shell gives for a process that `signal` ended.
pub(super) fn code_of_signal(signal: i32) -> u8 {
    (128 + signal) as u8
}

impl<'a> Life<'a> {
    /// Forks `command`, if there is one, and holds it before its exec.
    ///
    /// # Errors
    /// If no process can be made.
    pub fn prepare(
        command: Option<Command>,
        timeout: Option<Duration>,
        switch: &'a mut Switch,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        Self::prepare_with(command, Workload::new, timeout, switch, observer)
    }

    pub(super) fn prepare_with(
        command: Option<Command>,
        fork: fn(Command) -> Result<Workload>,
        timeout: Option<Duration>,
        switch: &'a mut Switch,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let hold = |command: Command| {
            let program = command.get_program().to_string_lossy().into_owned();
            let workload = fork(command)?;
            let pidfd =
                Pid::from_raw(workload.id() as i32).and_then(|id| pidfd_open(id, PidfdFlags::empty()).ok());
            Ok::<_, Error>(HeldCommand { program, workload, pidfd, released: None, ended: None })
        };
        Ok(Life {
            observer,
            switch,
            command: command.map(hold).transpose()?,
            tasks: Vec::new(),
            timeout,
            started: Instant::now(),
            interrupt: Interrupt::None,
            is_stopped: false,
        })
    }

    /// `template` as it stands now, with the held command in place of an unstarted one. A run without a command will end
    /// when that target's named tasks have.
    ///
    /// # Errors
    /// If a process has gone, or no cgroup matches.
    pub fn target(&mut self, template: &Target) -> Result<Target> {
        let mut target = template.refreshed()?;
        if let Some(command) = &self.command {
            target = target.with_started_command(command.workload.id());
        }
        self.tasks = target.named_tasks().to_vec();
        Ok(self.switch.target(target))
    }

    /// The user and system time of a command that has ended.
    pub(super) fn cpu_times(&self) -> Option<[Duration; 2]> {
        self.command.as_ref()?.workload.cpu_times()
    }

    /// What a command that has ended cost, from its exec on.
    pub(super) fn cost(&self) -> Option<CommandCost> {
        let command = self.command.as_ref()?;
        let (before, all) = (command.workload.usage_at_hold(), command.workload.usage_at_end()?);
        Some(CommandCost {
            wall_time: command.ended? - command.released?,
            cpu_times: [0, 1].map(|kind| all.times[kind].saturating_sub(before.times[kind])),
            peak_memory: all.peak_memory,
            memory_before_exec: before.peak_memory,
        })
    }

    pub(super) fn can_pause(&self) -> bool {
        self.switch.can_pause()
    }

    /// Whether the run can go on after its target has ended, as in `-p PID -- sleep 10`.
    pub(super) fn can_outlast_target(&self) -> bool {
        self.command.is_some() && !self.tasks.is_empty()
    }

    /// Lets the command exec, and hands `act` an [`Enable`](ControlRequest::Enable) when the events are due. Under a
    /// delay, this returns when that is over. See [`serve`](Self::serve) for `act`.
    ///
    /// # Errors
    /// Those of `act`, or if the command cannot be executed.
    pub fn start(
        &mut self,
        act: &mut dyn FnMut(&ControlRequest) -> Result<bool>,
    ) -> std::result::Result<(), RunFailure> {
        if self.switch.start == Start::AtOnce {
            act(&ControlRequest::Enable)?;
        } else {
            self.observer.remark("Events disabled");
        }
        self.started = Instant::now();
        if let Some(command) = &mut self.command {
            command.released = Some(self.started);
            command.workload.start().map_err(RunFailure::Exec)?;
        }
        if let Start::After(delay) = self.switch.start {
            self.sit_out(delay, act)?;
        }
        Ok(())
    }

    /// Waits for `delay` and then enables the events, unless a control request switches them first.
    fn sit_out(
        &mut self,
        delay: Duration,
        act: &mut dyn FnMut(&ControlRequest) -> Result<bool>,
    ) -> Result<()> {
        let mut was_switched = false;
        while !was_switched && self.elapsed() < delay && !self.is_over() {
            self.wait([], delay.saturating_sub(self.elapsed()));
            self.serve(&mut |request| {
                was_switched |= matches!(request, ControlRequest::Enable | ControlRequest::Disable);
                act(request)
            })?;
        }
        if self.is_over() {
            return Ok(());
        }
        if !was_switched {
            act(&ControlRequest::Enable)?;
            self.observer.remark("Events enabled");
        }
        self.started = Instant::now();
        Ok(())
    }

    /// Hands each control request that has come to `act`, which returns whether it carried the request out.
    ///
    /// # Errors
    /// Those of `act`, or if the channel cannot be read.
    pub fn serve(&mut self, act: &mut dyn FnMut(&ControlRequest) -> Result<bool>) -> Result<()> {
        self.switch.serve(self.observer, &mut |request| {
            let is_done = act(request)?;
            self.is_stopped |= is_done && *request == ControlRequest::Stop;
            Ok(is_done)
        })
    }

    /// The time since the run began, or since its delay ended.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Ends the run as its time limit would.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    fn is_out_of_time(&self) -> bool {
        self.is_stopped || self.timeout.is_some_and(|timeout| self.elapsed() >= timeout)
    }

    /// Whether the command or the tasks have ended, the time is up, or the observer has asked to stop.
    pub fn is_over(&mut self) -> bool {
        if let Some(command) = &mut self.command {
            let now = Instant::now();
            if command.ended.is_none() && command.workload.has_ended() {
                command.ended = Some(now);
            }
        }
        let stop = self.observer.stop_request();
        let has_ended = match &self.command {
            Some(command) => command.ended.is_some() || matches!(stop, Some(Stop::Now(_))),
            None => stop.is_some() || !self.tasks.is_empty() && tasks::have_ended(&self.tasks),
        };
        has_ended || self.is_out_of_time()
    }

    /// Waits for at most `longest`. It returns early if the run may be over, a control request has come, or one of
    /// `others` is readable.
    pub fn wait<'f>(&mut self, others: impl IntoIterator<Item = BorrowedFd<'f>>, longest: Duration) {
        let mut longest = longest.min(self.timeout.unwrap_or(Duration::MAX).saturating_sub(self.elapsed()));
        if self.follow_interrupt() || self.command.is_none() && !self.tasks.is_empty() {
            longest = longest.min(POLL_PERIOD);
        }
        self.poll(others, longest);
    }

    fn poll<'f>(&self, others: impl IntoIterator<Item = BorrowedFd<'f>>, mut longest: Duration) {
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut watches: Vec<PollFd<'_>> = self.switch.watches().collect();
        for other in others {
            watches.push(readable(other));
        }
        match self.observer.wakeup() {
            Some(wakeup) => watches.push(readable(wakeup)),
            None => longest = longest.min(POLL_PERIOD),
        }
        match self.command.as_ref().map(|command| &command.pidfd) {
            Some(Some(pidfd)) => watches.push(PollFd::new(pidfd, PollFlags::IN)),
            Some(None) => longest = longest.min(EXIT_POLL_PERIOD),
            None => {}
        }
        // Whatever ends the wait, the caller checks everything again.
        let _ = sys::poll(&mut watches, longest);
    }

    /// Returns whether the command is still within its time to react to a Ctrl-C.
    fn follow_interrupt(&mut self) -> bool {
        let Some(command) = &self.command else { return false };
        match self.interrupt {
            Interrupt::None if self.observer.stop_request().is_some() => {
                self.interrupt = Interrupt::Since(Instant::now());
            }
            Interrupt::Since(since) if since.elapsed() >= PATIENCE => {
                self.observer.command_lingers(command.workload.id());
                self.interrupt = Interrupt::Reported;
            }
            _ => {}
        }
        matches!(self.interrupt, Interrupt::Since(_))
    }

    /// Lets the command run on to its end, although nothing more is measured.
    pub(super) fn let_command_finish(&mut self) {
        while self.command.is_some() && !self.is_over() {
            self.wait([], Duration::MAX);
            self.switch.acknowledge_only();
        }
    }

    /// Sends `signal` to the command, and returns whether it ended in time.
    fn end_command(&mut self, signal: Signal) -> bool {
        let has_ended =
            |life: &Self| life.command.as_ref().is_none_or(|command| command.workload.has_ended());
        if let Some(id) =
            self.command.as_ref().and_then(|command| Pid::from_raw(command.workload.id() as i32))
        {
            // The command may just have ended.
            let _ = kill_process(id, signal);
        }
        let since = Instant::now();
        while !has_ended(self) && (since.elapsed() < GRACE || signal == Signal::KILL) {
            self.poll([], POLL_PERIOD);
            self.observer.stop_request();
            self.switch.acknowledge_only();
        }
        has_ended(self)
    }

    /// Ends the command if it is still running, and reaps it.
    ///
    /// # Errors
    /// If the command cannot be waited for.
    pub fn finish(mut self, persona: &Persona) -> Result<Ending> {
        let (stop, is_out_of_time) = (self.observer.stop_request().map(Stop::signal), self.is_out_of_time());
        let is_cut_short = self.command.as_ref().is_some_and(|command| !command.workload.has_ended());
        let signal = match stop.and_then(Signal::from_named_raw) {
            Some(signal @ (Signal::HUP | Signal::QUIT | Signal::KILL)) => signal,
            _ => Signal::TERM,
        };
        let has_ended = !is_cut_short || self.end_command(signal);
        let Some(command) = &mut self.command else {
            let code = if persona.signal_is_failure { stop.map_or(0, code_of_signal) } else { 0 };
            return Ok(Ending { status: None, code });
        };
        if !has_ended {
            let (id, number) = (command.workload.id(), signal.as_raw());
            self.observer.remark(&format!(
                "warning: the command, process {id}, outlasts signal {number} and is left running"
            ));
            return Ok(Ending { status: None, code: stop.map_or(1, code_of_signal) });
        }

        let Some(status) = command.workload.reap()? else { return Ok(Ending { status: None, code: 1 }) };
        if let Some(number) = status.signal() {
            let (program, description) = (&command.program, sys::describe_signal(number));
            self.observer.remark(&match persona.has_perf_layout {
                true => format!("{program}: {description}"),
                false => format!("warning: `{program}` was ended by signal {number} ({description})"),
            });
        }
        let code = match (stop, status.signal()) {
            (Some(signal), Some(_)) => code_of_signal(signal),
            (None, _) if is_cut_short && is_out_of_time && persona.timeout_is_success => 0,
            (_, Some(signal)) => code_of_signal(signal),
            (_, None) => status.code().unwrap_or(1) as u8,
        };
        Ok(Ending { status: Some(status), code })
    }
}
