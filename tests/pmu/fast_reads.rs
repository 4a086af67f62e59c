//! `ThreadCounters` with hardware events, which a thread reads from user space without a system call.
//!
//! Set `EVC_REQUIRE_FAST` where the kernel is known to allow such reads, and a fallback to `read(2)` is a failure.

use std::hint::black_box;
use std::process::Command;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use evc::{Counts, Machine, State, ThreadCounters};

use crate::common::needs::{PMU, can_count, skip};
use crate::common::{assert_in_order, reading};

const PAIR: &str = "{cycles,instructions}:u";

/// Opens the counters, and keeps other tests off the PMU until the guard is dropped.
fn open(expression: &str) -> Option<(ThreadCounters, MutexGuard<'static, ()>)> {
    if Machine::live().unwrap().core_pmus().count() == 0 {
        skip(PMU, "this machine exposes no core PMU");
        return None;
    }
    let turn = crate::TURN.lock().unwrap_or_else(PoisonError::into_inner);
    can_count().then(|| (ThreadCounters::open(&expression.parse().unwrap()).unwrap(), turn))
}

fn must_be_fast() -> bool {
    std::env::var_os("EVC_REQUIRE_FAST").is_some()
}

fn spin(rounds: u64) {
    for round in 0..rounds {
        black_box(round);
    }
}

fn own_id() -> String {
    std::fs::read_link("/proc/thread-self").unwrap().file_name().unwrap().to_str().unwrap().to_owned()
}

fn move_to(thread: &str, cpu: u32) {
    let moved = Command::new("taskset").args(["-pc", &cpu.to_string(), thread]).output().unwrap();
    assert!(moved.status.success(), "{moved:?}");
}

fn cpus() -> Vec<u32> {
    Machine::live().unwrap().online_cpus().unwrap().iter().collect()
}

/// Checks that each fast read lies between the `read(2)` before it and the one after it, while another thread
/// migrates this one between CPUs. Returns the final counts.
fn compare_with_system_calls(counters: &mut ThreadCounters) -> Counts {
    let thread = own_id();
    let [mut before, mut between, mut after] = [(); 3].map(|()| counters.read().unwrap());
    let (mut reads, mut fast_reads) = (0, 0);
    std::thread::scope(|scope| {
        let mover = scope.spawn(|| {
            for cpu in cpus().into_iter().cycle().step_by(3).take(8) {
                move_to(&thread, cpu);
                std::thread::sleep(Duration::from_millis(3));
            }
        });
        while !mover.is_finished() {
            counters.read_from_kernel(&mut before).unwrap();
            spin(reads % 7 * 500);
            if reads % 5 == 0 {
                std::thread::sleep(Duration::from_micros(50));
            }
            counters.read_into(&mut between).unwrap();
            (reads, fast_reads) = (reads + 1, fast_reads + u64::from(counters.was_fast()));
            counters.read_from_kernel(&mut after).unwrap();
            assert_in_order(&before, &between);
            assert_in_order(&between, &after);
        }
    });
    println!("{fast_reads} of {reads} reads were fast");
    assert!(fast_reads > 0 || !must_be_fast());
    counters.read().unwrap()
}

#[test]
fn a_fast_read_lies_between_two_of_the_kernel() {
    let Some((mut counters, _turn)) = open(PAIR) else { return };
    let counts = compare_with_system_calls(&mut counters);
    if must_be_fast() {
        assert_eq!(reading(&counts, "cycles").state(), State::Exact, "{counts}");
    }
}

#[test]
fn fast_reads_stay_in_order_under_multiplexing() {
    let Some((mut counters, _turn)) = open("{instructions,instructions,instructions}:u") else {
        return;
    };
    // These groups need more counters than the PMU has, which forces multiplexing.
    let rivals = ["{instructions,instructions,instructions}:u"; 4].join(",");
    let mut rivals = ThreadCounters::open(&rivals.parse().unwrap()).unwrap();
    let counts = compare_with_system_calls(&mut counters);
    assert_eq!(reading(&counts, "instructions").state(), State::Estimated, "{counts}");

    drop(counters);
    std::thread::sleep(Duration::from_millis(1));
    // Over a very short interval, a group is scheduled either throughout or not at all.
    let mut states = |_| {
        let ((), counts) = rivals.measure(|| spin(100)).unwrap();
        counts.totals().map(|total| total.reading().state()).collect::<Vec<_>>()
    };
    let seen: Vec<State> = (0..3).flat_map(&mut states).collect();
    assert!(seen.contains(&State::Exact) && seen.contains(&State::NeverScheduled), "{seen:?}");
}

#[test]
fn time_asleep_is_not_time_enabled() {
    let Some((mut counters, _turn)) = open(PAIR) else { return };
    let ((), counts) = counters.measure(|| std::thread::sleep(Duration::from_millis(200))).unwrap();
    assert!(counts.elapsed() >= Duration::from_millis(199));
    assert!(reading(&counts, "cycles").time_enabled() < 100_000_000, "{:?}", reading(&counts, "cycles"));
}

#[test]
fn the_time_elapsed_is_the_clocks() {
    let Some((mut counters, _turn)) = open(PAIR) else { return };
    // A little work, and a sleep so short that the time enabled hardly shows it.
    for work in [|| spin(1000), || std::thread::sleep(Duration::from_micros(200))] {
        let (outer, start) = (Instant::now(), counters.read().unwrap());
        let inner = Instant::now();
        work();
        let (least, end, most) = (inner.elapsed(), counters.read().unwrap(), outer.elapsed());
        let (elapsed, slack) = (end.since(&start).elapsed(), Duration::from_micros(2));
        assert!(least <= elapsed + slack && elapsed <= most + slack, "{least:?} {elapsed:?} {most:?}");
    }
}

#[test]
fn a_closure_is_measured_without_the_reads() {
    let Some((mut counters, _turn)) = open("instructions:u") else { return };
    let mut least = |rounds| {
        let mut once = |_| reading(&counters.measure(|| spin(rounds)).unwrap().1, "instructions:u").count();
        (0..5).filter_map(&mut once).min().unwrap()
    };
    let [none, some, twice] = [0, 100, 200].map(&mut least);
    // Entering the loop costs about as much as a round or two of it.
    assert!(none < some / 20, "{none} {some} {twice}");
    assert!((twice - some).abs_diff(some - none) < some / 50, "{none} {some} {twice}");
}

#[test]
fn an_event_of_one_core_type_counts_only_there() {
    let machine = Machine::live().unwrap();
    let [own, other] = machine.core_pmus().collect::<Vec<_>>()[..] else {
        return skip(PMU, "this CPU is not hybrid");
    };
    let name = format!("{own}/cycles/u");
    let Some((mut counters, _turn)) = open(&format!("{name},instructions:u")) else { return };
    let cpu_of =
        |pmu| machine.compile(&format!("{pmu}/cycles/")).unwrap().event(0).cpus().iter().next().unwrap();
    let states = |counts: &Counts| [&name, "instructions:u"].map(|name| reading(counts, name).state());

    let start = counters.read().unwrap();
    for (pmu, state) in [(own, State::Exact), (other, State::NeverScheduled)] {
        move_to(&own_id(), cpu_of(pmu));
        let ((), counts) = counters.measure(|| spin(1000)).unwrap();
        assert_eq!(states(&counts), [state, State::Exact], "on {pmu}");
        assert!(counters.was_fast() || !must_be_fast());
    }
    assert_eq!(states(&counters.read().unwrap().since(&start)), [State::Partial, State::Exact]);
}

#[test]
fn topdown_metrics_come_from_the_kernel() {
    let Ok(events) = Machine::live().unwrap().compile("{slots,topdown-retiring}:u") else {
        return skip(PMU, "this CPU has no topdown events");
    };
    let Some((mut counters, _turn)) = open(events.expression()) else { return };
    move_to(
        &own_id(),
        events.events().find(|event| event.name().contains("slots")).unwrap().cpus().iter().next().unwrap(),
    );
    let ((), counts) = counters.measure(|| spin(10_000)).unwrap();
    assert!(!counters.was_fast());
    let [slots, retiring] = ["slots", "topdown-retiring"].map(|name| reading(&counts, name).raw());
    assert!(0 < retiring && retiring < slots, "{counts}");
}
