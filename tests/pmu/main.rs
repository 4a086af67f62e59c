//! Tests that need a hardware PMU. `tests/chips` runs them in guests.
//!
//! Without a PMU they say so and skip, or fail if `EVC_REQUIRE_PMU` is set.

#[path = "../common/mod.rs"]
mod common;

mod counting;
mod fast_reads;

/// Each test holds this lock, so that no other test competes for the counters.
static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
