//! Metrics: formulas over events.
//!
//! ```text
//! formula ─syntax→ Ast ─resolve→ Formulas ─pack→ EventList        Counts ─evaluate→ values
//!                          ↑ catalog, scope, inputs
//! ```
//!
//! `compile` runs the stages, and `list` is their result. Only `trial` and `survey` open events, and only on request.

mod catalog;
mod compile;
mod definition;
pub(crate) mod evaluate;
mod formula;
mod hidden_slots;
pub(crate) mod hierarchy;
pub(crate) mod input_counts;
mod inputs;
pub(crate) mod list;
#[cfg(feature = "cli")]
pub(crate) mod lookup;
mod missing_topdown;
mod operator;
mod pack;
mod passes;
pub(crate) mod portable;
pub(crate) mod request;
mod resolve;
pub(crate) mod resolved;
mod room;
pub(crate) mod sampled;
mod scope;
mod select;
mod sharing;
pub(crate) mod survey;
mod syntax;
pub(crate) mod topdown;
mod trial;
pub(crate) mod value;
