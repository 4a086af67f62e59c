//! Makes criterion measure an event in place of time:
//!
//! ```text
//! EVENT=instructions:u cargo run --release --example criterion -- --bench
//! ```
//!
//! Without `EVENT` it measures the thread's CPU time, which needs no PMU.

use std::cell::RefCell;
use std::hint::black_box;

use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{Criterion, Throughput};
use evc::{Counts, State, ThreadCounters};

struct Event(RefCell<ThreadCounters>);

impl Measurement for Event {
    type Intermediate = Counts;
    type Value = u64;

    fn start(&self) -> Counts {
        self.0.borrow_mut().read().expect("the counters can be read")
    }

    fn end(&self, start: Counts) -> u64 {
        let counts = self.start().since(&start);
        // On a hybrid CPU, this total is the sum over the core types.
        let reading = counts.totals().next().expect("there is an event").reading();
        assert_eq!(reading.state(), State::Exact, "{counts}");
        reading.raw()
    }

    fn add(&self, one: &u64, other: &u64) -> u64 {
        one + other
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, count: &u64) -> f64 {
        *count as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Event {
    fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str {
        "counts"
    }

    fn scale_throughputs(&self, _: f64, _: &Throughput, _: &mut [f64]) -> &'static str {
        "counts an iteration"
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        "counts"
    }
}

fn main() -> Result<(), evc::Error> {
    let events = std::env::var("EVENT").unwrap_or_else(|_| "task-clock:u".into()).parse()?;
    let event = Event(RefCell::new(ThreadCounters::open(&events)?));
    let mut criterion = Criterion::default().with_measurement(event).configure_from_args();
    criterion.bench_function("sum", |bencher| {
        bencher.iter(|| (0..black_box(1000u64)).map(black_box).sum::<u64>())
    });
    Ok(())
}
