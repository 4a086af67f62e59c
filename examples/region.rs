//! Measures a region of one's own code: `cargo run --example region -- cycles:u,instructions:u`

use evc::{EventList, Plan, Target};

fn main() -> Result<(), evc::Error> {
    let events: EventList = std::env::args().nth(1).as_deref().unwrap_or("{task-clock,faults}:u").parse()?;
    let mut counters = Plan::counting(&events, &Target::this_thread())?.open()?;

    counters.enable()?;
    let mut numbers: Vec<u64> = (0..50_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    numbers.sort_unstable();
    counters.disable()?;

    std::hint::black_box(numbers);
    print!("{}", counters.read()?);
    Ok(())
}
