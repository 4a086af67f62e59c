//! Tests that run the `evc` command. Those of `stat` and `record` also need the running kernel.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod compare;
mod explain;
mod offline;
mod probes;
mod record;
mod report;
mod run;
mod stat;
mod stat_dashboards;
mod stat_life;
mod stat_metrics;
mod stat_output;
mod stat_topdown;
mod stat_warnings;
