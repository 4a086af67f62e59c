//! Writes samples to a `perf.data`, for `perf report` and other readers.

mod build_id;
mod bytes;
mod cache;
#[cfg(feature = "compression")]
mod compression;
mod destination;
mod events;
mod existing;
mod features;
mod file;
mod hidden;
mod intel_pt;
pub(crate) mod options;
mod output;
mod pipe;
pub(crate) mod recorder;
mod round;
pub(crate) mod summary;
mod topology;
mod traces;
mod tracing;

use super::format::{kind, misc};
