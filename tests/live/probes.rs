//! Uprobes in a program that uses the library.
#![cfg(feature = "symbols")]

use std::fs;
use std::hint::black_box;
use std::path::Path;

use evc::{Counters, Plan, State, Target};

use crate::common::needs::{self, PRIVILEGES};

#[inline(never)]
fn nested(depth: u32) -> u32 {
    if depth > 1 { black_box(nested(depth - 1)) + 1 } else { 1 }
}

/// Probes the returns of `nested` for this thread and its children, which takes definitions in tracefs.
fn open() -> Option<Counters> {
    if !Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        needs::skip(PRIVILEGES, "the kernel has no uprobes");
        return None;
    }
    let events = "uprobe/path='/proc/self/exe',symbol=live::probes::nested,retprobe/".parse().unwrap();
    let plan = Plan::counting(&events, &Target::this_thread().with_children(true)).unwrap();
    needs::can_count_tracepoints().then(|| needs::permitted(PRIVILEGES, plan.open()))?
}

#[test]
fn a_probe_leaves_its_host_no_child_to_wait_for() {
    let Some(counters) = open() else { return };
    assert!(counters.notes().iter().all(|note| note.kind() != evc::Kind::Fallback), "{:?}", counters.notes());
    assert_eq!(fs::read_to_string("/proc/thread-self/children").unwrap(), "");
}

#[test]
fn only_the_stretch_in_which_returns_were_dropped_is_marked() {
    let Some(mut counters) = open() else { return };
    counters.enable().unwrap();
    let mut earlier = counters.read().unwrap();
    for (depth, count, state) in [(60, 60, State::Exact), (100, 64, State::Partial), (60, 60, State::Exact)] {
        nested(black_box(depth));
        let now = counters.read().unwrap();
        let reading = now.since(&earlier).totals().next().unwrap().reading();
        assert_eq!((reading.count(), reading.state()), (Some(count), state));
        earlier = now;
    }
    assert_eq!(earlier.totals().next().unwrap().reading().state(), State::Partial);
}
