//! Compiles text to an event list: `syntax` → `lower` → `ir` → `regroup` → `events`.
//!
//! Files are read only through the machine, and no event is opened.

pub(crate) mod builder;
pub(crate) mod class;
mod derived;
pub(crate) mod events;
pub(crate) mod id;
pub(crate) mod identity;
pub(crate) mod input;
pub(crate) mod ir;
pub(crate) mod lower;
pub(crate) mod regroup;
pub(crate) mod syntax;
