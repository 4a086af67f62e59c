//! Generates the parsers, and packs the vendors' tables and the model machines so that they are searched in place.

mod build {
    pub mod dictionary;
    pub mod events;
    pub mod machines;
    pub mod metrics;
}
#[path = "src/machine/tables/event_corrections.rs"]
mod event_corrections;
#[allow(dead_code)]
#[path = "src/machine/tables/layout.rs"]
mod layout;
#[allow(dead_code)]
#[path = "src/machine/tables/row.rs"]
mod row;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use build::{dictionary, events, machines, metrics};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for input in
        ["grammar", "pmu-events", "machines", "src/machine/tables/layout.rs", "src/machine/tables/row.rs"]
    {
        println!("cargo::rerun-if-changed={input}");
    }
    lalrpop::Configuration::new().set_in_dir("grammar").set_out_dir(&out).process()?;
    events::pack(&out)?;
    metrics::pack(&out)?;
    machines::pack(&out)?;
    note_perf_bindings();
    Ok(())
}

/// Sets `has_perf_bindings` on the architectures for which `Cargo.toml` depends on perf-event-open-sys.
fn note_perf_bindings() {
    println!("cargo::rustc-check-cfg=cfg(has_perf_bindings)");
    let served = ["x86_64", "x86", "aarch64", "riscv64", "powerpc64", "loongarch64", "s390x"];
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| served.contains(&arch.as_str())) {
        println!("cargo::rustc-cfg=has_perf_bindings");
    }
}

/// The files below `folder` that end in `.extension`, sorted.
fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|e| e == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
