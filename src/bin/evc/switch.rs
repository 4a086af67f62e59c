//! `-D` and `--control`, which say when the events of `stat` and `record` are on.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use clap::Args;
use evc::for_command::{Control, ControlRequest};
use evc::{Counts, Target};

use crate::output::{self, Outcome};
use crate::run::Run;

#[derive(Args)]
#[command(next_help_heading = "Control")]
pub struct SwitchChoice {
    /// Start the events this long after the command; with -1, leave that to --control
    #[arg(
        short = 'D',
        long,
        value_name = "MILLISECONDS",
        default_value = "0",
        hide_default_value = true,
        allow_negative_numbers = true
    )]
    delay: i64,
    /// Take `enable` and `disable` from fd:COMMANDS[,ACKS] or fifo:COMMANDS[,ACKS]
    #[arg(long, value_name = "CHANNELS")]
    control: Option<String>,
}

pub struct Switch {
    names: Vec<String>,
    delay: i64,
    control: Option<Control>,
}

impl SwitchChoice {
    pub fn open(&self) -> Outcome<Switch> {
        Ok(Switch {
            names: Vec::new(),
            delay: self.delay,
            control: self.control.as_deref().map(Control::open).transpose()?,
        })
    }
}

impl Switch {
    pub fn is_delayed(&self) -> bool {
        self.delay != 0
    }

    /// The time since the start of `run`, which is that of `counts` unless the events can be off.
    pub fn elapsed(&self, run: &Run<'_>, counts: &Counts) -> Duration {
        if self.delay < 0 || self.control.is_some() { run.elapsed() } else { counts.elapsed() }
    }

    /// `target`, whose events no exec enables if they are to start later.
    pub fn target(&self, target: Target) -> Target {
        if self.delay == 0 { target } else { target.delayed() }
    }

    /// Starts `run`, and calls `enable` when the events are due, if they are.
    pub fn start(&self, run: &mut Run<'_>, enable: impl FnOnce() -> Result<(), evc::Error>) -> Outcome<()> {
        if self.delay == 0 {
            enable()?;
            return run.start();
        }
        output::remark("Events disabled");
        run.start()?;
        let Ok(delay) = self.delay.try_into().map(Duration::from_millis) else { return Ok(()) };
        if run.sleep(delay) {
            enable()?;
            run.restart_clock();
            output::remark("Events enabled");
        }
        Ok(())
    }

    /// Tells it the names that requests may use.
    pub fn for_events(self, list: &evc::EventList) -> Self {
        let mut names: Vec<String> = list.events().map(|event| event.written_name()).collect();
        names.dedup();
        Switch { names, ..self }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.control.as_ref()?.descriptor()
    }

    /// Carries out the requests that have come, and says whether one was `stop`.
    pub fn serve(&mut self, mut set_enabled: impl FnMut(bool) -> Result<(), evc::Error>) -> Outcome<bool> {
        let (Some(control), mut is_stopped) = (&mut self.control, false) else { return Ok(false) };
        control.serve(|request| {
            match for_all_events(request, &self.names) {
                ControlRequest::Enable => set_enabled(true).map(|()| output::remark("Events enabled"))?,
                ControlRequest::Disable => set_enabled(false).map(|()| output::remark("Events disabled"))?,
                ControlRequest::Stop => is_stopped = true,
                ControlRequest::Other(line) if line.starts_with("evlist") => {
                    self.names.iter().for_each(output::remark)
                }
                other => output::remark(format!(
                    "warning: the control request `{other}` is ignored; evc switches all events together"
                )),
            }
            Ok(())
        })?;
        Ok(is_stopped)
    }
}

/// To switch the only event is to switch all.
fn for_all_events(request: ControlRequest, names: &[String]) -> ControlRequest {
    let (ControlRequest::Other(line), [only]) = (&request, names) else { return request };
    match line.split_once(' ') {
        Some(("enable", name)) if name == only => ControlRequest::Enable,
        Some(("disable", name)) if name == only => ControlRequest::Disable,
        _ => request,
    }
}
