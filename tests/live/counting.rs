//! Counting, against known answers.

use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use evc::{Counters, Kind, Plan, State, Target, Workload};
use serde_json::{Value, json};

use crate::breakpoint::{store, watching};
use crate::common::needs::{KERNEL, can_count_tracepoints, open_live, permitted};

pub fn counts(counters: &mut Counters) -> Vec<u64> {
    counters.read().unwrap().totals().map(|total| total.reading().count().unwrap()).collect()
}

/// A field of this thread's `/proc` file `name`.
fn own_figure(name: &str, key: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/thread-self/{name}")).unwrap();
    text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok()).unwrap()
}

#[test]
fn enable_disable_and_reset() {
    let cell = AtomicU64::new(0);
    let Some(mut counters) = open_live(&watching(&cell, ""), &Target::this_thread()) else { return };
    store(&cell, 1);
    assert_eq!(counters.read().unwrap().totals().next().unwrap().reading().state(), State::NeverScheduled);
    counters.enable().unwrap();
    store(&cell, 20);
    counters.disable().unwrap();
    store(&cell, 300);
    assert_eq!(counts(&mut counters), [20]);
    counters.enable().unwrap();
    store(&cell, 4000);
    assert_eq!(counts(&mut counters), [4020]);
    counters.reset().unwrap();
    store(&cell, 7);
    assert_eq!(counts(&mut counters), [7]);
}

#[test]
fn children_are_counted_only_if_asked_for() {
    for (with_children, expected) in [(false, 1), (true, 11)] {
        let cell = AtomicU64::new(0);
        let Some(mut counters) =
            open_live(&watching(&cell, ""), &Target::this_thread().with_children(with_children))
        else {
            return;
        };
        counters.enable().unwrap();
        store(&cell, 1);
        std::thread::scope(|scope| drop(scope.spawn(|| store(&cell, 10))));
        assert_eq!(counts(&mut counters), [expected]);
    }
}

#[test]
fn software_events_agree_with_the_kernels_own_books() {
    let Some(mut counters) = open_live("{faults,task-clock}:u,duration_time", &Target::this_thread()) else {
        return;
    };
    // `minflt` is the tenth field of `stat`, and the eighth after `comm`.
    let faults = || {
        std::fs::read_to_string("/proc/thread-self/stat")
            .unwrap()
            .rsplit(')')
            .next()
            .unwrap()
            .split_whitespace()
            .nth(7)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let before = faults();
    counters.enable().unwrap();
    black_box(vec![1u8; 64 << 20]);
    counters.disable().unwrap();
    let (booked, counted) = (faults() - before, counts(&mut counters));
    assert!(counted[0] >= 16 && counted[0].abs_diff(booked) <= 16, "{counted:?} against {booked}");
    assert!(counted[1] > 0 && counted[1] <= counted[2] + counted[2] / 100, "{counted:?}");
}

#[test]
fn a_tracepoint_counts_each_call() {
    if !can_count_tracepoints() {
        return;
    }
    let mut counters =
        open_live("{syscalls:sys_enter_write,syscalls:sys_exit_write}", &Target::this_thread()).unwrap();
    let mut sink = std::fs::File::create("/dev/null").unwrap();
    counters.enable().unwrap();
    (0..123).for_each(|_| sink.write_all(b"x").unwrap());
    assert_eq!(counts(&mut counters), [123, 123]);
}

#[test]
fn a_command_is_counted_from_its_exec_with_its_children() {
    if !can_count_tracepoints() {
        return;
    }
    let mut command = Command::new("sh");
    command.args(["-c", "dd if=/dev/zero of=/dev/null count=100 status=none; exit 3"]);
    let mut workload = Workload::new(command).unwrap();
    let mut counters = open_live("syscalls:sys_enter_write", &Target::command(workload.id())).unwrap();
    counters.enable().unwrap();
    assert_eq!(workload.wait().unwrap().code(), Some(3));
    assert_eq!(counts(&mut counters), [100]);
}

#[test]
fn a_workload_that_is_dropped_never_runs() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("touch");
    command.arg(folder.path().join("ran"));
    drop(Workload::new(command).unwrap());
    assert!(!folder.path().join("ran").exists());
    assert_eq!(
        Workload::new(Command::new("/no/such/program")).unwrap().start().unwrap_err().raw_os_error(),
        Some(libc::ENOENT)
    );
}

#[test]
fn reading_a_group_takes_one_call_and_no_allocation() {
    let Some(mut counters) = open_live("{task-clock,faults,cs}:u", &Target::this_thread()) else { return };
    counters.enable().unwrap();
    let mut counts = counters.read().unwrap();
    let [first, second] = [(); 2].map(|()| own_figure("io", "syscr:"));
    let allocations = allocation_counter::measure(|| {
        for _ in 0..10 {
            counters.read_into(&mut counts).unwrap();
            black_box(counts.totals().map(|total| total.reading().raw()).sum::<u64>());
        }
    });
    assert_eq!((own_figure("io", "syscr:") - second - (second - first), allocations.count_total), (10, 0));
}

#[test]
fn descriptors_close_on_exec() {
    let Some(counters) = open_live("{cs,faults}:u", &Target::this_thread()) else { return };
    for (_, descriptor) in counters.descriptors() {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd())).unwrap();
        let flags = info
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok())
            .unwrap();
        assert_ne!(flags & libc::O_CLOEXEC, 0);
    }
}

#[test]
fn a_group_can_be_opened_on_a_thread_that_keeps_starting_others() {
    let (is_done, (sender, receiver)) = (AtomicBool::new(false), std::sync::mpsc::channel());
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            sender.send(Target::this_thread().with_children(true)).unwrap();
            while !is_done.load(Ordering::SeqCst) {
                std::thread::spawn(|| std::thread::sleep(Duration::from_millis(2)));
                std::thread::sleep(Duration::from_micros(20));
            }
        });
        let plan = Plan::counting(
            &"{task-clock,cs,faults,migrations}:u".parse().unwrap(),
            &receiver.recv().unwrap(),
        )
        .unwrap();
        let outcomes = (0..100)
            .map(|_| {
                plan.open()
                    .and_then(|mut counters| Ok(counters.read()?.totals().len() + counters.notes().len()))
            })
            .collect();
        is_done.store(true, Ordering::SeqCst);
        outcomes
    });
    for outcome in outcomes {
        let Some(totals) = permitted(KERNEL, outcome) else { return };
        assert_eq!(totals, 4);
    }
}

#[test]
fn an_interval_may_span_a_reset() {
    let cell = AtomicU64::new(0);
    let Some(mut counters) = open_live(&watching(&cell, ""), &Target::this_thread()) else { return };
    counters.enable().unwrap();
    store(&cell, 100);
    let earlier = counters.read().unwrap();
    store(&cell, 20);
    counters.reset().unwrap();
    store(&cell, 3);
    let later = counters.read().unwrap();
    let count = |counts: evc::Counts| counts.totals().next().unwrap().reading().count();
    assert_eq!(
        [count(later.since(&earlier)), count(earlier.since(&later)), count(later)],
        [Some(23), None, Some(3)]
    );
}

#[test]
fn a_target_that_had_ended_has_no_count() {
    let mut child = Command::new("sleep").arg("100").spawn().unwrap();
    // The first target waits for `enable_on_exec`, but the exec has already happened.
    let opened = [Target::command(child.id()), Target::threads([child.id()])]
        .map(|target| open_live("faults:u", &target));
    child.kill().unwrap();
    child.wait().unwrap();
    for (counters, kind) in opened.into_iter().zip([Kind::Target, Kind::Ended]) {
        let Some(mut counters) = counters else { return };
        counters.enable().unwrap();
        let counts = counters.read().unwrap();
        assert_eq!(
            (counts.totals().next().unwrap().reading().count(), counts.notes()[0].kind()),
            (None, kind)
        );
    }
}

#[test]
fn descriptors_outlive_their_counters() {
    let Some(counters) = open_live("{faults,cs}:u", &Target::this_thread()) else { return };
    for (call, descriptor) in counters.into_descriptors() {
        let length = std::io::Read::read(&mut std::fs::File::from(descriptor), &mut [0; 64]).unwrap();
        // A leader's read gives the number of members, the two times and the two counts.
        assert_eq!(length, if call.leader().is_none() { 40 } else { 24 });
    }
}

#[test]
fn a_process_that_has_ended_is_told_by_kind() {
    let mut child = std::process::Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    assert_eq!(Target::processes([child.id()]).unwrap_err().kind(), Kind::Ended);
    assert_eq!(Target::processes([u32::MAX]).unwrap_err().kind(), Kind::Target);
}

#[test]
fn counts_serialize() {
    let Some(mut counters) = open_live("task-clock:u", &Target::this_thread()) else {
        return;
    };
    let total = &serde_json::to_value(counters.read().unwrap()).unwrap()["totals"][0];
    assert_eq!(
        (&total["state"], &total["count"], &total["unit"]),
        (&json!("never-scheduled"), &Value::Null, &json!("msec"))
    );
}
