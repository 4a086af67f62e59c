//! Self-monitoring: a thread reads its own counters without a syscall.
//!
//! These files only gather values and times. As for any count, `trust` decides whether they are exact.

pub(crate) mod counters;
mod group;
mod hybrid;
mod measure;
mod stopwatch;
