//! Notices when a process of the target runs a set-user-id program, at which the kernel takes its events off it for good.
//!
//! Its children cannot be watched in this way. For them `trust` compares the events' time with the command's CPU time.

use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::backend::tasks::Credentials;
use crate::sys;

pub(super) struct Owners(Vec<(u32, Credentials)>);

impl Owners {
    pub(super) fn watch(plan: &Plan) -> Self {
        let processes = match &plan.target.scope {
            _ if !plan.events.machine.is_live() => &[],
            // Root's command may change its user in other ways, and keep its events.
            Scope::Command(_) if sys::is_root() => &[],
            Scope::Command(id) => std::slice::from_ref(id),
            Scope::Threads { processes, .. } => &processes[..],
            _ => &[],
        };
        let others = processes.iter().filter(|&&id| id != std::process::id());
        let known = others.filter_map(|&id| Some((id, Credentials::of(id)?)));
        Owners(known.filter(|(_, credentials)| credentials.are_plain()).collect())
    }

    pub(super) fn have_changed(&self) -> bool {
        self.0.iter().any(|(id, earlier)| Credentials::of(*id).is_some_and(|now| now != *earlier))
    }
}
