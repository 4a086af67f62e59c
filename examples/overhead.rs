//! What it costs a thread to read a group of its own counters: `cargo run --release --example overhead [EVENTS]`

use std::hint::black_box;
use std::time::Instant;

use evc::{Error, Machine, ThreadCounters};

const HARDWARE: &str = "{cycles,instructions,branches,branch-misses}:u";
const SOFTWARE: &str = "{task-clock,faults,minor-faults,major-faults}:u";

/// The nanoseconds for one call of `read`, in the quickest of several batches.
fn cost(mut read: impl FnMut() -> Result<(), Error>) -> Result<u128, Error> {
    const READS: u32 = 100;
    let mut least = u128::MAX;
    for _ in 0..20 {
        let start = Instant::now();
        for _ in 0..READS {
            read()?;
        }
        least = least.min((start.elapsed() / READS).as_nanos());
    }
    Ok(least)
}

fn main() -> Result<(), Error> {
    let machine = Machine::live()?;
    let default = if machine.core_pmus().next().is_some() { HARDWARE } else { SOFTWARE };
    let events = machine.compile(std::env::args().nth(1).as_deref().unwrap_or(default))?;
    let mut counters = ThreadCounters::open(&events)?;
    let mut counts = counters.read()?;

    println!("fast: {} ns", cost(|| counters.read_into(black_box(&mut counts)))?);
    if !counters.was_fast() {
        eprintln!("note: here these events cannot be read without a system call");
    }
    println!("read: {} ns", cost(|| counters.read_from_kernel(black_box(&mut counts)))?);
    Ok(())
}
