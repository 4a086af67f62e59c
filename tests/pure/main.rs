//! Tests that need nothing: they compile and plan for modelled machines, and open no event.

#[path = "../common/mod.rs"]
mod common;

mod expressions;
mod group_fit;
mod layers;
mod libpfm_names;
mod machines;
mod metrics;
mod plans;
mod properties;
mod random;
mod saved_files;
mod several_inputs;
mod vendor_tables;
