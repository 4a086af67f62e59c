//! `-D` and `--control`, which say when the events of a run are enabled.

use std::time::Duration;

use rustix::event::PollFd;

use super::observer::Observer;
use crate::backend::control::{Control, ControlRequest};
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Result;
use crate::compile::events::EventList;

/// When the events are first enabled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// With the run.
    #[default]
    AtOnce,
    /// This long after the run has begun, unless a control request comes first.
    After(Duration),
    /// At a control request.
    OnRequest,
}

/// What enables and disables the events of all runs.
#[derive(Debug, Default)]
pub struct Switch {
    pub(super) start: Start,
    control: Option<Control>,
    /// The names that requests may use.
    names: Vec<String>,
}

impl Switch {
    /// `channels` is the argument of `--control`.
    ///
    /// # Errors
    /// If a channel cannot be opened.
    pub fn open(start: Start, channels: Option<&str>, events: &EventList) -> Result<Switch> {
        let mut names: Vec<String> = events.events().map(|event| event.written_name()).collect();
        names.dedup();
        Ok(Switch { start, control: channels.map(Control::open).transpose()?, names })
    }

    /// `target`, whose events no exec enables if they are to start later.
    pub fn target(&self, target: Target) -> Target {
        if self.start == Start::AtOnce { target } else { target.delayed() }
    }

    /// Whether the events can be disabled for a part of the run.
    pub(super) fn can_pause(&self) -> bool {
        self.start == Start::OnRequest || self.control.is_some()
    }

    pub(super) fn watches(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.control.iter().flat_map(Control::watches)
    }

    /// Hands each request that has come to `act`, which returns whether it knew the request, and acknowledges it.
    pub(super) fn serve(
        &mut self,
        observer: &mut dyn Observer,
        act: &mut dyn FnMut(&ControlRequest) -> Result<bool>,
    ) -> Result<()> {
        let Some(control) = &mut self.control else { return Ok(()) };
        control.serve(|request| {
            let request = for_all_events(request, &self.names);
            match (act(&request)?, &request) {
                (true, ControlRequest::Enable) => observer.remark("Events enabled"),
                (true, ControlRequest::Disable) => observer.remark("Events disabled"),
                (true, _) => {}
                (false, ControlRequest::Other(line)) if line.starts_with("evlist") => {
                    self.names.iter().for_each(|name| observer.remark(name));
                }
                (false, ControlRequest::Other(line)) if line.contains("able ") => observer.remark(&format!(
                    "warning: the control request `{line}` is ignored; evc switches all events together"
                )),
                (false, _) => {
                    observer.remark(&format!("warning: the control request `{request}` is ignored"))
                }
            }
            Ok(())
        })
    }

    /// Acknowledges requests when there are no events to switch any more, so that their sender goes on.
    pub(super) fn acknowledge_only(&mut self) {
        if let Some(control) = &mut self.control {
            // A channel that cannot be read has closed itself, and has no sender to release.
            let _ = control.serve(|_| Ok(()));
        }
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
