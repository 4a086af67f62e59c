//! What only the `evc` command needs: its pages, its control channel, and some `unsafe`. This is no part of the API.

pub use crate::backend::control::{Control, ControlRequest};
pub use crate::backend::count::local_reads::LocalReader;
pub use crate::backend::smi::SmiFreeze;
use crate::backend::tasks;
pub use crate::measure::persona::Persona;
pub use crate::report::pages::check::Checked;
pub use crate::report::pages::page::{Form, Page};
pub use crate::sys::{
    describe_signal, inherited_file, is_ignored, local_time_now, make_room_for_descriptors,
};

/// Whether all threads of these processes have ended.
pub fn have_ended(processes: &[u32]) -> bool {
    !processes.iter().flat_map(|&id| tasks::threads_of(id).unwrap_or_default()).any(tasks::is_running)
}
