//! Whether a change made a command faster.
//!
//! A `benchmark` runs each `candidate` once in every round, in a fresh random order, so that drift hits all alike.
//! `measures` takes the numbers from each run, and `samples` keeps them. A `comparison` has each `change` against the first
//! command or a baseline, with an interval from `statistics`; `warnings` says what may have disturbed it, and a `gate`
//! holds a change against a limit. `saved` is the file format.

pub(crate) mod benchmark;
pub(crate) mod candidate;
pub(crate) mod change;
pub(crate) mod comparison;
pub(crate) mod gate;
mod measures;
pub(crate) mod samples;
pub(crate) mod saved;
#[cfg(test)]
mod simulations;
mod statistics;
mod warnings;
