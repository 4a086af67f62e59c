//! Counting and sampling on the running kernel, against known answers. Where the system forbids that, these tests
//! skip, or fail if `EVC_REQUIRE_KERNEL` is set.

mod common;

use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use common::{open_live, permitted};
use evc::{CallGraph, Counters, Plan, Sampler, Sampling, State, Target, Workload};

/// A breakpoint on `cell`, which counts each store to it.
fn watching(cell: &AtomicU64, terms: &str) -> String {
    format!("mem:{:#x}/8:w/{terms}/u", cell.as_ptr().addr())
}

fn store(cell: &AtomicU64, times: u64) {
    (0..times).for_each(|value| black_box(cell).store(value, Ordering::SeqCst));
}

fn counts(counters: &mut Counters) -> Vec<u64> {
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
    // The tenth field, behind the name in brackets.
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
    let Some(mut counters) =
        open_live("{syscalls:sys_enter_write,syscalls:sys_exit_write}", &Target::this_thread())
    else {
        return;
    };
    let mut sink = std::fs::File::create("/dev/null").unwrap();
    counters.enable().unwrap();
    (0..123).for_each(|_| sink.write_all(b"x").unwrap());
    assert_eq!(counts(&mut counters), [123, 123]);
}

#[test]
fn a_command_is_counted_from_its_exec_with_its_children() {
    let mut command = Command::new("sh");
    command.args(["-c", "dd if=/dev/zero of=/dev/null count=100 status=none; exit 3"]);
    let mut workload = Workload::new(command).unwrap();
    let Some(mut counters) = open_live("syscalls:sys_enter_write", &Target::command(workload.id())) else {
        return;
    };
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
        let Some(totals) = permitted(outcome) else { return };
        assert_eq!(totals, 4);
    }
}

/// A sampler for this thread with rings of one page, enabled.
fn sampling(expression: &str, options: Sampling) -> Option<Sampler> {
    let plan = Plan::sampling(&expression.parse().unwrap(), &Target::this_thread(), &options).unwrap();
    let mut sampler = Sampler::with_size(permitted(plan.open())?, 1).unwrap();
    sampler.counters().enable().unwrap();
    Some(sampler)
}

#[test]
fn every_sample_arrives_whole_and_with_its_event_as_the_ring_goes_round() {
    let cells = [AtomicU64::new(0), AtomicU64::new(0)];
    let expression = format!("{},{}", watching(&cells[0], ""), watching(&cells[1], "call-graph=no"));
    let Some(mut sampler) = sampling(
        &expression,
        Sampling::new().call_graph(CallGraph::FramePointer).max_stack(2).extra_fields(1 << 3),
    ) else {
        return;
    };
    let (thread, mut events) = (sampler.plan().target().tasks()[0], Vec::new());
    for _ in 0..500 {
        store(&cells[0], 3);
        store(&cells[1], 1);
        let keep = |record: evc::Record<'_>| {
            let sample = record.sample().unwrap();
            assert_eq!((sample.process(), sample.thread(), sample.period()), (std::process::id(), thread, 1));
            assert_eq!(sample.call_chain().any(|address| address == sample.ip()), record.event() == Some(0));
            // The kernel's own word for the CPU, behind the header, id, instruction, task, time and address.
            assert_eq!(record.cpu().to_ne_bytes(), record.bytes()[48..52]);
            assert_eq!(sample.address(), Some(cells[record.event().unwrap()].as_ptr().addr() as u64));
            events.push(record.event().unwrap());
        };
        sampler.drain(keep).unwrap();
    }
    let tally = sampler.tally().unwrap();
    assert_eq!(
        (events.len(), &tally.samples[..], tally.lost, tally.unreadable_bytes),
        (2000, &[1500, 500][..], 0, 0)
    );
}

#[test]
fn samples_that_find_no_room_are_counted_as_lost() {
    let cell = AtomicU64::new(0);
    let Some(mut sampler) = sampling(&watching(&cell, ""), Sampling::new()) else { return };
    store(&cell, 50_000);
    sampler.drain(|_| ()).unwrap();
    // Older kernels tell of a loss only with the next record.
    store(&cell, 1);
    sampler.drain(|_| ()).unwrap();
    let tally = sampler.tally().unwrap();
    assert!(tally.lost > 0);
    assert_eq!(tally.samples[0] + tally.lost, 50_001);
}

#[test]
fn an_overwritten_ring_gives_its_latest_samples_in_order() {
    let cell = AtomicU64::new(0);
    let Some(mut sampler) = sampling(&format!("{}S", watching(&cell, "overwrite")), Sampling::new()) else {
        return;
    };
    store(&cell, 50_000);
    let mut latest = std::collections::BTreeMap::new();
    let keep = |record: evc::Record<'_>| {
        let (id, count) = record.sample().unwrap().counts().next().unwrap();
        assert!(latest.insert(id, count).is_none_or(|earlier| earlier + 1 == count));
    };
    sampler.drain_overwritten(keep).unwrap();
    assert_eq!(latest.values().sum::<u64>(), 50_000);
    assert!(latest.keys().all(|&id| sampler.find(id).is_some()) && sampler.tally().unwrap().overwritten > 0);
}

#[test]
fn a_leaders_samples_hold_its_members_counts_and_nr_limits_them() {
    let cells = [AtomicU64::new(0), AtomicU64::new(0)];
    let Some(mut sampler) = sampling(
        &format!("{{{},{}}}:S", watching(&cells[0], "nr=1"), watching(&cells[1], "")),
        Sampling::new(),
    ) else {
        return;
    };
    store(&cells[1], 5);
    store(&cells[0], 3);
    let mut ids = Vec::new();
    sampler.drain(|record| ids.extend(record.sample().unwrap().counts().map(|(id, _)| id))).unwrap();
    assert_eq!(ids.iter().map(|&id| sampler.find(id).unwrap().event()).collect::<Vec<_>>(), [0, 1]);
    let tally = sampler.tally().unwrap();
    assert_eq!((tally.samples, tally.past_limit), (vec![1, 0], 2));
    assert_eq!(counts(sampler.counters()), [3, 5]);
}

#[test]
fn the_id_index_has_each_events_own_cpus() {
    let last = evc::Machine::live().unwrap().online_cpus().unwrap().iter().last().unwrap();
    let Some(sampler) = sampling(&format!("cpu-clock:u,faults/cpu={last}/u"), Sampling::new()) else {
        return;
    };
    let on_last: Vec<_> = sampler
        .index()
        .iter()
        .filter(|entry| entry.cpu() == last)
        .map(|entry| (entry.event(), entry.ring()))
        .collect();
    let ring = sampler.poll_descriptors().count() - 1;
    assert_eq!(on_last, [(0, ring), (1, ring)]);
    assert_eq!(sampler.index().iter().filter(|entry| entry.event() == 1).count(), 1);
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
    // The first waits for an exec that has been.
    let opened = [Target::command(child.id()), Target::threads([child.id()])]
        .map(|target| open_live("faults:u", &target));
    child.kill().unwrap();
    child.wait().unwrap();
    for (counters, kind) in opened.into_iter().zip([evc::Kind::Target, evc::Kind::Ended]) {
        let Some(mut counters) = counters else { return };
        counters.enable().unwrap();
        let counts = counters.read().unwrap();
        assert_eq!(
            (counts.totals().next().unwrap().reading().count(), counts.notes()[0].kind()),
            (None, kind)
        );
    }
}
