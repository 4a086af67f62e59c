//! An event list to numbers from the kernel: `plan` → `open` → `count`, `sample` or `trial`.
//!
//! Nothing here lays out a result for people or for scripts.

pub(crate) mod cgroup;
pub(crate) mod control;
pub(crate) mod count;
pub(crate) mod open;
pub(crate) mod plan;
pub(crate) mod sample;
#[cfg(feature = "cli")]
pub(crate) mod smi;
pub(crate) mod survey;
pub(crate) mod trial;

pub(crate) mod tasks;
pub(crate) mod workload;
