//! Results, laid out for people and for other programs.
//!
//! Nothing here reads arguments or knows a terminal.

#[cfg(feature = "compare")]
mod compare;
mod json;
#[cfg(feature = "cli")]
pub(crate) mod pages;
#[cfg(feature = "cli")]
pub(crate) mod profile;
pub(crate) mod schema;
pub(crate) mod stat;
mod table;
