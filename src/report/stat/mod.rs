//! Rows as `evc stat` prints them. Nothing here computes a count or a rate.
//!
//! The `printer` chooses the rows of a `page`, which `table`, `perf_table` or `script` lays out. `entries` puts metrics
//! beside their events; `metric_table` and `metric_only` lay them out apart. `records` and `prometheus` are for dashboards.
//! Top-down is a `tree`, or `tree_rows` if there are many, and ends in a `conclusion`. `report` is the older way in, from counts.

#[cfg(feature = "cli")]
pub(crate) mod conclusion;
mod doubts;
mod entries;
mod footer;
mod metric_only;
mod metric_table;
mod numbers;
pub(crate) mod options;
pub(crate) mod page;
mod perf_table;
pub(crate) mod printer;
mod prometheus;
mod records;
pub(crate) mod report;
mod script;
mod table;
mod tree;
mod tree_rows;
