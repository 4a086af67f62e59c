//! Counting on a hardware PMU.
//!
//! These tests need a C compiler, or `spin` built from `workloads/spin.c` on the path.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{MutexGuard, PoisonError};

use evc::{Counters, Counts, Kind, Machine, Plan, State, Target, Verdict, Workload};

use crate::common::needs::{KERNEL, PMU, permitted, skip};

const ROUNDS: u64 = 50_000_000;

/// The machine, the workload, and the lock that gives this test the PMU to itself.
struct Bench {
    machine: Machine,
    spin: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

fn bench() -> Option<Bench> {
    let _turn = crate::TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let machine = Machine::live().unwrap();
    if machine.core_pmus().count() == 0 {
        skip(PMU, "this machine exposes no core PMU");
        return None;
    }
    permitted(
        KERNEL,
        Plan::counting(&machine.compile("instructions:u").unwrap(), &Target::this_thread()).unwrap().open(),
    )?;
    let mut spin = PathBuf::from("spin");
    if Command::new(&spin).status().is_err() {
        spin = Path::new(env!("CARGO_TARGET_TMPDIR")).join("spin");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workloads/spin.c");
        if !Command::new("cc")
            .args(["-O1", source, "-o"])
            .arg(&spin)
            .status()
            .is_ok_and(|status| status.success())
        {
            skip(PMU, "the workload cannot be built");
            return None;
        }
    }
    Some(Bench { machine, spin, _turn })
}

impl Bench {
    fn count(&self, expression: &str, rounds: u64) -> (Counters, Counts) {
        let mut command = Command::new(&self.spin);
        command.arg(rounds.to_string());
        let mut workload = Workload::new(command).unwrap();
        let plan =
            Plan::counting(&self.machine.compile(expression).unwrap(), &Target::command(workload.id()))
                .unwrap();
        let mut counters = plan.open().unwrap();
        counters.enable().unwrap();
        assert!(workload.wait().unwrap().success());
        let counts = counters.read().unwrap();
        (counters, counts)
    }

    /// The state of a group on this thread after some work, or the error from opening it.
    fn outcome(&self, expression: &str) -> Result<(State, Counts), evc::Error> {
        let mut counters =
            Plan::counting(&self.machine.compile(expression).unwrap(), &Target::this_thread())?.open()?;
        counters.enable()?;
        std::hint::black_box((0..3_000_000u64).map(std::hint::black_box).max());
        let counts = counters.read()?;
        let state = counts.totals().next().unwrap().reading().state();
        Ok((state, counts))
    }
}

fn is_near(count: u64, expected: u64, share: f64) -> bool {
    count.abs_diff(expected) as f64 <= expected as f64 * share
}

fn many(event: &str, count: usize) -> String {
    vec![event; count].join(",")
}

#[test]
fn a_loop_of_known_length() {
    let Some(bench) = bench() else { return };
    let instructions = |rounds| bench.count("instructions:u", rounds).1.totals().next().unwrap().reading();
    let (short, long) = (instructions(1), instructions(ROUNDS + 1));
    assert_eq!(long.state(), State::Exact);
    assert!(is_near(long.count().unwrap() - short.count().unwrap(), 2 * ROUNDS, 0.001), "{short} and {long}");
}

#[test]
fn instructions_are_within_half_a_percent_of_perf() {
    let Some(bench) = bench() else { return };
    let perf = Command::new("perf")
        .args(["stat", "-x,", "--hybrid-merge", "--no-scale", "-e", "instructions:u"])
        .arg(&bench.spin)
        .arg(ROUNDS.to_string())
        .output();
    let perf = match perf {
        Ok(perf) if perf.status.success() => perf,
        failure => return skip(PMU, format!("perf cannot run: {failure:?}")),
    };
    let theirs = String::from_utf8(perf.stderr)
        .unwrap()
        .lines()
        .filter_map(|row| row.split(',').next()?.parse::<u64>().ok())
        .sum();
    let ours = bench.count("instructions:u", ROUNDS).1.totals().next().unwrap().reading();
    assert!(is_near(ours.count().unwrap(), theirs, 0.005), "evc {ours}, perf {theirs}");
}

#[test]
fn multiplexed_counts_are_scaled_and_marked() {
    let Some(bench) = bench() else { return };
    let (_, counts) = bench.count(&many("instructions:u", 24), 8 * ROUNDS);
    for reading in counts.totals().map(|total| total.reading()) {
        assert!(reading.state() == State::Estimated && reading.raw() < 14 * ROUNDS, "{counts}");
        assert!(is_near(reading.count().unwrap(), 16 * ROUNDS, 0.15), "{counts}");
    }
}

#[test]
fn a_weak_group_that_is_too_large_breaks_up() {
    let Some(bench) = bench() else { return };
    let (counters, counts) = bench.count(&format!("{{{}}}:uW", many("instructions", 24)), 4 * ROUNDS);
    assert!(counters.notes().iter().any(|note| note.kind() == Kind::Fallback));
    assert!(counts.totals().all(|total| total.reading().state() == State::Estimated), "{counts}");
    // On Arm, a group with one member too many would open and never run.
    for size in 1..=9 {
        assert_ne!(
            bench.outcome(&format!("{{{}}}:uW", many("instructions", size))).unwrap().0,
            State::NeverScheduled,
            "{size}"
        );
    }
}

#[test]
fn a_group_that_opens_and_never_runs_has_no_count() {
    let Some(bench) = bench() else { return };
    let (_, counts) =
        bench.outcome(&format!("{},{{instructions,instructions}}:u", many("instructions:uD", 24))).unwrap();
    let starved = counts.totals().last().unwrap().reading();
    assert_eq!((starved.state(), starved.count()), (State::NeverScheduled, None));
    assert!(!counts.notes().is_empty());
    // The last pinned events get no counter either, and the kernel stops reporting that once the command exits.
    let (_, counts) = bench.count(&many("instructions:uD", 24), ROUNDS);
    assert_eq!(counts.totals().last().unwrap().reading().count(), None);
}

#[test]
fn the_model_the_probe_and_the_run_agree_for_every_group_size() {
    let Some(bench) = bench() else { return };
    if bench.machine.core_pmus().count() > 1
        || bench.machine.compile("instructions").unwrap().check().verdict() == Verdict::Unknown
    {
        return skip(PMU, "this CPU is hybrid, or evc has no facts about it");
    }
    for (size, leader) in (1..=9).flat_map(|size| [(size, "instructions"), (size, "cycles")]) {
        let expression = format!("{{{leader},{}}}:u", many("instructions", size - 1));
        let list = bench.machine.compile(&expression).unwrap();
        let ran = bench.outcome(&expression).is_ok_and(|(state, _)| state != State::NeverScheduled);
        let real = if ran { Verdict::Fits } else { Verdict::DoesNotFit };
        assert_eq!((list.check().verdict(), list.probe().unwrap().verdict()), (real, real), "{expression}");
    }
}
