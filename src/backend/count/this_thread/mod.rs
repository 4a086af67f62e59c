//! Self-monitoring: a thread reads its own counters without a syscall.
//!
//! These files only gather values and times. As for any count, `trust` decides whether they are exact;
//! `shortcut` only spares it the plainest case.

pub(crate) mod counters;
mod group;
mod hybrid;
mod measure;
pub(crate) mod pages;
pub(crate) mod raw_reads;
mod shortcut;
mod stopwatch;
