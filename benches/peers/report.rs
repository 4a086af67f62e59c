//! The time that `evc report` takes for a million samples, and how its memory grows with them.

use std::process::Command;
use std::{env, fs};

use crate::floors;
use crate::timing::{EVC, MODEL, SCRATCH, compare, evc, numbers, perf, processes};

/// The bytes of a sample without a call graph.
const SAMPLE_BYTES: u64 = 48;

/// Records about `samples` samples, and gives the file with their true number. The workload starts evc again and again,
/// so the file has many processes, mappings and functions, and the kernel's too if this user may sample it.
fn recording(samples: u64) -> Option<(String, u64)> {
    let file = format!("{SCRATCH}/{samples}.data");
    let workload = format!("while '{EVC}' list --machine {MODEL} >/dev/null; do :; done");
    // The other records take a few percent of the size.
    let size = (samples * SAMPLE_BYTES * 105 / 100).to_string();
    let options = ["record", "-q", "-N", "-e", "cpu-clock", "-c", "20000", "--max-size", &size, "-o", &file];
    _ = fs::remove_file(&file);
    evc(&options).args(["sh", "-c", &workload]).status().ok()?;
    let json = evc(&["report", "--json", "--sort", "command", "-i", &file]).output().ok()?.stdout;
    let count = serde_json::from_slice::<serde_json::Value>(&json).ok()?["events"][0]["samples"].as_u64()?;
    Some((file, count))
}

fn mebibytes(file: &str) -> f64 {
    let mut parent = Command::new(env::current_exe().unwrap());
    numbers(parent.args(["memory-of", EVC, "report", "-i", file])).unwrap()[0] / 1024.0
}

pub fn report() {
    let (Some((small, few)), Some((large, many))) = (recording(100_000), recording(1_000_000)) else {
        return println!("evc report: skipped, since nothing can be recorded here");
    };
    let commands = [evc(&["report", "-i", &large]), perf(&["report", "--stdio", "-i", &large])];
    compare(&format!("evc report of {many} samples"), processes(5, commands), Some(floors::REPORT));
    let (less, more) = (mebibytes(&small), mebibytes(&large));
    let verdict = floors::at_most(more / less, floors::REPORT_MEMORY_GROWTH);
    println!("  {more:.1} MiB, and {less:.1} MiB for {few} samples ({:.2}x){verdict}", more / less);
    [small, large].into_iter().for_each(|file| _ = fs::remove_file(file));
}
