//! `ThreadCounters` with software events, which are read with a system call.

use std::hint::black_box;
use std::time::Duration;

use evc::{Kind, State, ThreadCounters};

use crate::common::needs::can_count;
use crate::common::{assert_in_order, reading};

fn open(expression: &str) -> Option<ThreadCounters> {
    can_count().then(|| ThreadCounters::open(&expression.parse().unwrap()).unwrap())
}

#[test]
fn software_events_come_from_the_kernel() {
    let Some(mut counters) = open("{task-clock,faults}:u,duration_time") else { return };
    let (length, counts) = counters.measure(|| black_box(vec![1u8; 40 << 20]).len()).unwrap();
    assert_eq!(length, 40 << 20);
    assert!(!counters.was_fast());
    let faults = reading(&counts, "faults");
    assert_eq!(faults.state(), State::Exact);
    // Even huge pages take one fault for each 2 MiB.
    assert!(faults.count() >= Some(20), "{counts}");

    let ((), counts) = counters.measure(|| std::thread::sleep(Duration::from_millis(5))).unwrap();
    assert!(reading(&counts, "duration_time").count() >= Some(4_900_000), "{counts}");
    let ((), counts) = counters.measure(|| ()).unwrap();
    assert_eq!(reading(&counts, "faults").count(), Some(0));
}

#[test]
fn any_counts_can_be_read_into() {
    let Some(mut counters) = open("task-clock:u") else { return };
    let mut foreign =
        ThreadCounters::open(&"faults:u,minor-faults:u".parse().unwrap()).unwrap().read().unwrap();
    counters.read_into(&mut foreign).unwrap();
    assert_eq!(foreign.totals().map(|total| total.name()).collect::<Vec<_>>(), ["task-clock:u"]);

    let mut interval = counters.read().unwrap().since(&foreign);
    counters.read_into(&mut interval).unwrap();
    assert_in_order(&foreign, &interval);
}

#[test]
fn what_is_not_for_this_thread_is_refused() {
    let refusal = |events: evc::EventList| ThreadCounters::open(&events).unwrap_err().kind();
    assert_eq!(refusal("faults/inherit/u".parse().unwrap()), Kind::Target);
    assert_eq!(refusal(crate::common::compile("alderlake", "cycles")), Kind::Target);
}
