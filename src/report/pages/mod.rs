//! What `evc parse`, `plan`, `list`, `decode` and `check` print: a file for each, with its tables and its JSON.

pub(crate) mod check;
mod decode;
mod list;
mod machines;
pub(crate) mod page;
mod parse;
mod parts;
mod perf_list;
mod plan;
mod survey;
