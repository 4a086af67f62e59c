//! A whole measurement: default events, passes, repeats, intervals and a command's life, with rows as its result.
//!
//! A `measurement` holds the choices, and `compile` turns them into events for one target. A `meter` counts a stretch
//! that the caller marks; a `job` counts a `subject` through its `life`, `pass` by pass. Both hand their counts to `rows`, and return a
//! `run`. `compare` runs several commands in turns. Nothing here formats a result.

pub(crate) mod calls;
#[cfg(feature = "compare")]
pub(crate) mod compare;
pub(crate) mod compile;
pub(crate) mod defaults;
pub(crate) mod descriptor_limit;
pub(crate) mod hook;
pub(crate) mod job;
pub(crate) mod life;
pub(crate) mod measurement;
pub(crate) mod meter;
#[cfg(feature = "cli")]
pub(crate) mod next_steps;
pub(crate) mod observer;
mod pass;
pub(crate) mod persona;
pub(crate) mod rows;
pub(crate) mod run;
pub(crate) mod subject;
pub(crate) mod switch;
