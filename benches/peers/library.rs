//! Calls of the library.

use std::hint::black_box;
use std::process::Command;
use std::{env, fs};

use evc::{Machine, MetricRequest, Plan, Target};

use crate::floors;
use crate::timing::{HERE, MODEL, SCRATCH, against, best, median, numbers, on_model, peer, with};

/// Each row has a label, an event in perf's spelling, and that event in libpfm4's spelling.
const STRINGS: [[&str; 3]; 3] = [
    ["generic name", "cycles", "cycles"],
    ["vendor name", "mem_load_retired.l3_miss", "MEM_LOAD_RETIRED:L3_MISS"],
    ["term list", "cpu/event=0xd1,umask=0x20,cmask=1/u", "MEM_LOAD_RETIRED:L3_MISS:c=1:u"],
];

/// Each row has a label, a piece that is repeated to make a long expression, and the piece's number of events.
const LISTS: [(&str, &str, usize); 3] = [
    ("a list", "cycles,instructions,", 2),
    ("groups", "{cycles,instructions},", 2),
    ("topdown metrics", "{instructions,slots},topdown-retiring,cycles,", 4),
];

/// In a fresh process: prints the nanoseconds that `expression` takes to become an attr.
pub fn compile_short(expression: &str) {
    let machine = Machine::model(MODEL).unwrap();
    let compile = || _ = black_box(machine.compile(black_box(expression)).unwrap().event(0).attr());
    println!("{}", best(40, 5000, compile));
}

pub fn strings() {
    let program = format!("{SCRATCH}/pfm");
    let built = numbers(Command::new("cc").args(["-O2", &format!("{HERE}/pfm.c"), "-lpfm", "-o", &program]));
    let pfm = |force: Option<&str>, name| {
        let mut command = Command::new(&program);
        command.envs(force.map(|pmu| ("LIBPFM_FORCE_PMU", pmu))).arg(name);
        Some(built.as_ref().and_then(|_| numbers(&mut command))?[0] / 1e3)
    };
    for [what, ours, pfms] in STRINGS {
        let mut evc = with(Command::new(env::current_exe().unwrap()), &["compile", ours]);
        let mut perf =
            with(on_model(peer("EVC_BENCH_PYTHON", "python3")), &[&format!("{HERE}/parse_events.py"), ours]);
        // The programs alternate, because a shared machine has slow spells that outlast one measurement.
        let turns: Vec<[Option<f64>; 3]> = (0..15)
            .map(|_| {
                let [evc, perf] =
                    [&mut evc, &mut perf].map(|command| numbers(command).map(|times| times[0] / 1e3));
                [evc, pfm((ours != pfms).then_some("spr"), pfms), perf]
            })
            .collect();
        let [evc, pfm, perf] =
            [0, 1, 2].map(|who| turns.iter().filter_map(|turn| turn[who]).reduce(f64::min));
        let evc = evc.unwrap();
        println!(
            "string to attr, {what}: evc {evc:.3} us, {}, {}",
            against(evc, "libpfm4", pfm, "us", Some(floors::OVER_LIBPFM4)),
            against(evc, "perf", perf, "us", None)
        );
    }
}

/// In a fresh process: prints the nanoseconds and the KiB that compiling `count` events takes.
pub fn compile_long(piece: &str, count: usize) {
    let peak = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().trim_end_matches(" kB").parse::<u64>().ok())
            .unwrap()
    };
    let (machine, expression) = (Machine::model(MODEL).unwrap(), piece.repeat(count));
    machine.compile(piece).unwrap();
    let before = peak();
    let time = best(1, 1, || drop(black_box(machine.compile(&expression).unwrap())));
    println!("{time} {}", peak() - before);
}

pub fn scaling() {
    for (what, piece, events) in LISTS {
        let once = |count: usize| {
            numbers(Command::new(env::current_exe().unwrap()).args([
                "compile",
                piece,
                &(count / events).to_string(),
            ]))
            .unwrap()
        };
        let runs: Vec<[Vec<f64>; 2]> = (0..41).map(|_| [4000, 40_000].map(once)).collect();
        let ratio = |kind: usize| median(runs.iter().map(|[few, many]| many[kind] / few[kind]).collect());
        let (time, memory) = (ratio(0), ratio(1));
        println!(
            "40,000 events against 4,000, {what}: {time:.1}x the time ({:.1} ms), {memory:.1}x the memory",
            median(runs.iter().map(|[_, many]| many[0]).collect()) / 1e6
        );
    }
}

pub fn reading() {
    let events = "{task-clock,faults,cs,migrations}:u".parse().unwrap();
    let Ok(mut counters) = Plan::counting(&events, &Target::this_thread()).unwrap().open() else {
        return println!("reading a group: skipped, since this user may not count");
    };
    counters.enable().unwrap();
    let mut counts = counters.read().unwrap();
    println!(
        "reading a group of four: {:.2} us",
        best(30, 5000, || counters.read_into(&mut counts).unwrap()) / 1e3
    );
}

pub fn metrics() {
    let request = MetricRequest::new().metrics("all");
    let compile = || {
        let list = Machine::model(MODEL).unwrap().compile_metrics(&request, &Target::system()).unwrap();
        black_box(list.events());
    };
    println!("resolving and packing every metric: {:.1} ms", best(15, 1, compile) / 1e6);
}
