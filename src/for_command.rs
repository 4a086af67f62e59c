//! What the `evc` command needs of `unsafe` and `/proc`, which only the library touches. This is no part of the API.

pub use crate::backend::smi::SmiFreeze;
pub use crate::backend::sys::{describe_signal, inherited_file, local_time_now, make_room_for_descriptors};
use crate::backend::tasks;

/// Whether all threads of these processes have ended.
pub fn have_ended(processes: &[u32]) -> bool {
    !processes.iter().flat_map(|&id| tasks::threads_of(id).unwrap_or_default()).any(tasks::is_running)
}
