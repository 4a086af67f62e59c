//! Tests of the library on the running kernel. They need no hardware PMU.
//!
//! A test that the system forbids says so and skips, as `common/needs.rs` describes.

#[path = "../common/mod.rs"]
mod common;

mod breakpoint;
mod counting;
mod probes;
mod sampling;
mod this_thread;
