//! A comparison as a table, as Markdown and as JSON. `cells` has the text that the first two share.

pub(crate) mod cells;
mod json;
mod markdown;
mod table;
