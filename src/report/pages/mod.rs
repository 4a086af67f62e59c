//! What `evc parse`, `plan`, `list`, `explain`, `decode` and `check` print: a file for each, with its tables and its JSON.

pub(crate) mod check;
mod decode;
pub(crate) mod descriptions;
mod explain;
mod explanation;
mod list;
mod machines;
pub(crate) mod page;
mod parse;
mod parts;
mod perf_list;
mod plan;
mod survey;
