//! Measures metrics for a piece of this program:
//!
//! ```text
//! cargo run --example metrics -- TopdownL1,insn_per_cycle
//! ```
//!
//! Without an argument it measures a metric of its own, which needs no hardware counters.

use evc::{Machine, MetricRequest, Plan, Target};

fn main() -> Result<(), evc::Error> {
    let names = std::env::args().nth(1).unwrap_or_else(|| "fault_rate".into());
    let request =
        MetricRequest::new().define("fault_rate[faults/s]=faults:u / duration_time").metrics(&names);
    let target = Target::this_thread();
    let list = Machine::live()?.compile_metrics(&request, &target)?;
    for note in list.notes() {
        eprintln!("{note}");
    }

    let mut counters = Plan::counting(list.events(), &target)?.open()?;
    counters.enable()?;
    let mut numbers: Vec<u64> = (0..2_000_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    numbers.sort_unstable();
    std::hint::black_box(&numbers);

    for value in list.evaluate(&counters.read()?)? {
        println!("{value}");
    }
    Ok(())
}
