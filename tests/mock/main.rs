//! Tests that open and read events on a mock kernel, for the hardware and the errors that no test machine has.

#[path = "../common/mod.rs"]
mod common;

mod counts;
mod fallbacks;
mod kernel;
mod refusals;
