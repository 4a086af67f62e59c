//! Open events, and their readings.
//!
//! `counters` gathers evidence into a `moment`: the kernel's values, and what `task_clocks` and `places` saw.
//! `trust` alone decides from that how far a count can be believed, `counts` hands it out, and `notes` says why.

mod cgroup_clocks;
pub(crate) mod counters;
pub(crate) mod counts;
pub(crate) mod figures;
mod following;
mod layout;
mod moment;
mod notes;
mod owners;
mod places;
pub(crate) mod reading;
mod task_clocks;
pub(crate) mod this_thread;
#[cfg(feature = "cli")]
pub(crate) mod tour;
mod trust;
