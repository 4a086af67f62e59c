//! Open events, and their readings.
//!
//! `counters` gathers evidence into a `moment`: the kernel's values, and what `task_clocks`, `hotplug` and
//! `probe_watch` saw.
//! `trust` alone decides from that how far a count can be believed, `counts` hands it out, and `notes` says why.

mod addition;
mod cgroup_clocks;
pub(crate) mod counters;
pub(crate) mod counts;
#[cfg(test)]
mod doubt_tests;
#[cfg(test)]
mod ending_tests;
pub(crate) mod fleet;
mod following;
mod hotplug;
pub(crate) mod layout;
pub(crate) mod local_reads;
mod moment;
mod notes;
mod owners;
mod probe_watch;
pub(crate) mod reading;
mod task_clocks;
pub(crate) mod this_thread;
pub(crate) mod tool_events;
mod trust;
