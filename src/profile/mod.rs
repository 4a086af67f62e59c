//! Profiles in perf's `perf.data` format.
//!
//! Invariant: no earlier layer uses this one, so a program that only counts links none of it.

pub(crate) mod write;
