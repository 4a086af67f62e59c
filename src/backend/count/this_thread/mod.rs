//! Counters that the thread which they follow reads for itself, without a system call.
//!
//! These files only gather values and times. As for any count, `trust` decides what they are worth.

pub(crate) mod counters;
mod group;
mod hybrid;
mod measure;
mod stopwatch;
