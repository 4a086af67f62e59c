//! Profiles in perf's `perf.data` format.
//!
//! Invariant: no earlier layer uses this one, so a program that only counts links none of it.

mod build_id;
mod format;
#[cfg(feature = "profiles")]
pub(crate) mod read;
pub(crate) mod write;
