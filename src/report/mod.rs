//! Results, laid out for people and for other programs.
//!
//! Nothing here reads arguments or knows a terminal.

pub(crate) mod perf_data;
