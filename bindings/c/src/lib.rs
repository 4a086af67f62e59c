//! The C interface. It converts values and decides nothing.
//!
//! `make header` turns the items of these files, and their comments, into `include/evc.h`; so types have their C names.
//!
//! A handle arrives as an `Option` of a reference or a box, which has the layout of a pointer. Every function trusts
//! that a non-null pointer has the type that the header declares.

#![allow(non_camel_case_types)]
#![allow(clippy::missing_safety_doc, reason = "the one condition is above, and comments go into the header")]

#[cfg(panic = "abort")]
compile_error!("a panic would end the host process: build with `make`, or with `--profile bindings`");

mod boundary;
mod own_thread;
mod text;

// In the order of the header.
mod version;

mod error;

mod machine;

mod compile;
mod events;
mod listing;
mod target;

mod counters;
mod counts;
mod run;
