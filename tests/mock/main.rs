//! Tests that open and read events on a mock kernel, for the hardware and the errors that no test machine has.

#[path = "../common/mod.rs"]
mod common;

mod counts;
mod fallbacks;
mod kernel;
mod laws;
mod machines;
mod refusals;
mod rows;
mod steady;
mod stored;
mod warnings;
